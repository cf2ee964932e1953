// What tabi asks of a tensor that libtorch's stable ABI cannot say. The C++ symbols are found at
// run time, so this needs none of its headers. Without them each answer is "not surely".
#pragma once

#include <cstdint>

#include "tabi/core/dlpack.hpp"
#include "tabi/core/threads.hpp"

// Elsewhere, dlsym does not give a thread's own copy of a variable.
#if defined(__ELF__) && defined(__cpp_exceptions)
#include <dlfcn.h>
#endif

namespace tabi::inline v3::detail {

class TABI_HIDDEN TorchInternals {
 public:
  // An at::Tensor is one pointer, to its TensorImpl.
  using Handle = const void* const*;

  // In a library, or in those that it needs. False unless all are there.
  TABI_COLD bool find_symbols(void* library) {
    library_ = library;
    return has_symbols_ =
               find_symbol(is_neg_, "_ZN2at6native6is_negERKNS_6TensorE") &&
               find_symbol(is_conj_, "_ZN2at6native7is_conjERKNS_6TensorE") &&
               find_symbol(is_inference_, "_ZN2at6native12is_inferenceERKNS_6TensorE") &&
               find_symbol(in_inference_mode_, "_ZN3c1013InferenceMode10is_enabledEv") &&
               find_symbol(requires_grad_, "_ZNK3c1010TensorImpl13requires_gradEv") &&
               find_symbol(is_grad_enabled_, "aoti_torch_grad_mode_is_enabled") &&
               find_symbol(bump_version_, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE");
  }
  bool has_symbols() const { return has_symbols_; }

  template <class T>
  bool find_symbol(T*& found, [[maybe_unused]] const char* name) const {
#if defined(__ELF__) && defined(__cpp_exceptions)
    found = library_ != nullptr ? reinterpret_cast<T*>(dlsym(library_, name)) : nullptr;
#endif
    return found != nullptr;
  }

  // PyTorch gives a tensor that has none as null plus its offset.
  TABI_INLINE static bool has_storage(const DLTensor& t, i64 offset) {
    return reinterpret_cast<std::uintptr_t>(address_of(t)) !=
           static_cast<u64>(offset) * ((t.dtype.bits + 7U) / 8U);
  }

  // Whether it surely has a negation or a conjugation pending.
  bool is_unresolved(Handle tensor) const {
    return has_symbols_ && (is_neg_(tensor) || is_conj_(tensor));
  }

  // Whether it surely is an inference tensor outside inference mode, which nothing may write.
  bool is_frozen(Handle tensor) const {
    return has_symbols_ && is_inference_(tensor) && !in_inference_mode_();
  }

  // Whether autograd is surely recording what is done with it.
  TABI_INLINE bool is_recorded(Handle tensor) const {
    return has_symbols_ && requires_grad_(*tensor) && is_grad_enabled_();
  }

  // False for an inference tensor, which has no version. Nor has one that was given other data,
  // and that throws.
  TABI_INLINE bool bump_version(Handle tensor) const {
    if (!has_symbols_ || is_inference_(tensor)) return false;
    succeeds([&]() TABI_INLINE_LAMBDA { bump_version_(tensor); });
    return true;
  }

 protected:
  template <class Body>
  TABI_INLINE static bool succeeds(Body body) {
    return !Ref<TabiError>(
        guarded([&]() TABI_INLINE_LAMBDA -> TabiError* { return body(), nullptr; }));
  }

  bool (*is_neg_)(Handle) = nullptr;
  bool (*is_conj_)(Handle) = nullptr;
  bool (*is_inference_)(Handle) = nullptr;
  bool (*in_inference_mode_)() = nullptr;

 private:
  void* library_ = nullptr;
  bool has_symbols_ = false;
  bool (*requires_grad_)(const void* impl) = nullptr;
  bool (*is_grad_enabled_)() = nullptr;
  void (*bump_version_)(Handle) = nullptr;
};

// As torch_parallel_for calls it.
inline void run_torch_tasks(i64 begin, i64 end, void* task) {
  for (i64 i = begin; i != end; ++i) (*static_cast<const ParallelLoop::Task*>(task))(i);
}

}  // namespace tabi::inline v3::detail
