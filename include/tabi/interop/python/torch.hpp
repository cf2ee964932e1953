// What DLPack does not say of a PyTorch tensor. Python's methods cost more than a whole call, so
// the usual answers come from functions that libtorch exports. They are found at run time, and
// nothing depends on them but speed.
#pragma once

#include <cstdint>

#include "tabi/core/dlpack.hpp"
#include "tabi/interop/python/dispatch.hpp"

#if __has_include(<dlfcn.h>)
#include <dlfcn.h>
#endif

namespace tabi::inline v2::detail {
namespace py TABI_HIDDEN {

class Libtorch {
 public:
  // An at::Tensor is one pointer, to its TensorImpl.
  using Handle = const void* const*;

  // Looks for the functions, the first time. `object` is a torch.Tensor here and below.
  TABI_INLINE void find(PyObject* object) {
    if (!searched_) search(object);
  }
  bool is_found() const { return place_ != 0; }

  // As `table.describe`, for any object. PyTorch's spends most of its time on finding the
  // at::Tensor.
  TABI_INLINE bool describe(const Dispatch& how, PyObject* object, DLTensor& t) const {
    const ExchangeTable* table = how.framework.table;
    if (table != table_ || !how.is_torch) return table->describe(object, &t) == 0;
    return succeeds([&]() TABI_INLINE_LAMBDA { describe_(handle_of(object), &t); });
  }

  // Whether it surely has storage, and no negation or conjugation pending. `t` describes it.
  TABI_INLINE bool is_plain(PyObject* object, const DLTensor& t) const {
    if (!is_found()) return false;
    const Handle tensor = handle_of(object);
    i64 offset;
    return !is_neg_(tensor) && (t.dtype.code != kDLComplex || !is_conj_(tensor)) &&
           storage_offset_(tensor, &offset) == 0 && has_storage(t, offset);
  }

  // PyTorch gives a tensor that has none as null plus its offset.
  TABI_INLINE static bool has_storage(const DLTensor& t, i64 offset) {
    return reinterpret_cast<std::uintptr_t>(address_of(t)) !=
           static_cast<u64>(offset) * ((t.dtype.bits + 7U) / 8U);
  }

  // Counts a write in its version. False if autograd may need to hear more than that.
  TABI_INLINE bool note_write(PyObject* object) const {
    if (!is_found()) return false;
    const Handle tensor = handle_of(object);
    return !is_recorded(tensor) && (bump_version(tensor), true);
  }

  // Whether autograd is surely recording what is done with it.
  TABI_INLINE bool is_recorded(Handle tensor) const {
    return is_found() && requires_grad_(*tensor) && is_grad_enabled_();
  }

  // An inference tensor has no version. Nor has one that was given other data, and that throws.
  TABI_INLINE void bump_version(Handle tensor) const {
    if (is_found() && !is_inference_(tensor))
      succeeds([&]() TABI_INLINE_LAMBDA { bump_version_(tensor); });
  }

  // Whether torch.jit.trace is surely recording this thread.
  TABI_INLINE bool is_tracing() const { return is_found() && *tracing_state_() != nullptr; }

 private:
  Handle handle_of(PyObject* object) const { return reinterpret_cast<Handle>(object) + place_; }

  template <class Body>
  TABI_INLINE static bool succeeds(Body body) {
    return !Ref<TabiError>(
        guarded([&]() TABI_INLINE_LAMBDA -> TabiError* { return body(), nullptr; }));
  }

  TABI_COLD void search(PyObject* object) {
    searched_ = true;
    if (!find_functions()) return;
    const Object impl = find_attribute(object, "_cdata");
    const void* address = impl ? PyLong_AsVoidPtr(impl.get()) : nullptr;
    PyErr_Clear();
    // It follows the object's head, in older versions after a flag.
    for (const size_t flags : {0U, 1U}) {
      const size_t place = (sizeof(PyObject) / sizeof(void*)) + flags;
      if (address != nullptr && reinterpret_cast<Handle>(object)[place] == address) {
        place_ = place;
        const Object type = describe_ != nullptr ? find_loaded("torch", "Tensor") : Object();
        if (type) table_ = exchange_table_of(reinterpret_cast<PyTypeObject*>(type.get()));
        return;
      }
    }
  }

  bool find_functions() {
#if __has_include(<dlfcn.h>) && defined(__cpp_exceptions)
    const Object file = find_loaded("torch._C", "__file__");
    const Object path(file ? PyUnicode_EncodeFSDefault(file.get()) : nullptr);
    PyErr_Clear();
    void* library = path ? dlopen(PyBytes_AS_STRING(path.get()), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    const auto find = [library]<class F>(F*& function, const char* name) {
      function = reinterpret_cast<F*>(dlsym(library, name));
      return function != nullptr;
    };
    if (library == nullptr) return false;
    find(describe_, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor");
    return find(is_neg_, "_ZN2at6native6is_negERKNS_6TensorE") &&
           find(is_conj_, "_ZN2at6native7is_conjERKNS_6TensorE") &&
           find(is_inference_, "_ZN2at6native12is_inferenceERKNS_6TensorE") &&
           find(storage_offset_, "aoti_torch_get_storage_offset") &&
           find(requires_grad_, "_ZNK3c1010TensorImpl13requires_gradEv") &&
           find(is_grad_enabled_, "_ZN3c108GradMode10is_enabledEv") &&
           find(bump_version_, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") &&
           find(tracing_state_, "_ZN5torch3jit6tracer15getTracingStateEv");
#else
    return false;
#endif
  }

  bool searched_ = false;
  size_t place_ = 0;                      // of the at::Tensor in its object, in pointers
  const ExchangeTable* table_ = nullptr;  // the one that `describe_` stands in for
  void (*describe_)(Handle, DLTensor*) = nullptr;
  bool (*is_neg_)(Handle) = nullptr;
  bool (*is_conj_)(Handle) = nullptr;
  bool (*is_inference_)(Handle) = nullptr;
  i32 (*storage_offset_)(Handle, i64*) = nullptr;
  bool (*requires_grad_)(const void* impl) = nullptr;
  bool (*is_grad_enabled_)() = nullptr;
  void (*bump_version_)(Handle) = nullptr;
  const void* const* (*tracing_state_)() = nullptr;  // a shared_ptr
};

TABI_HIDDEN inline constinit Libtorch libtorch;

}  // namespace py
}  // namespace tabi::inline v2::detail
