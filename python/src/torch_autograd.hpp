// The stable ABI has no part in autograd, and a kernel in Python would triple the cost of a call.
// So this uses some of libtorch's C++ functions, if they are there and their records lie as it
// expects. Only speed depends on that: _torch_autograd.py can do it all.
#pragma once

#include "torch_tensors.hpp"
// Python.h must come first.
#include <array>
#include <memory>
#include <string_view>
#include <utility>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class TorchAutograd {
 public:
  void find(PyObject* finder) {
    is_found_ =
        libtorch.is_found() &&
        look_up(finder, "_ZN5torch8autograd30autogradNotImplementedFallbackEv", new_fallback_) &&
        look_up(finder, "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE",
                implement_) &&
        look_up(finder, "_ZN5torch11CppFunctionD1Ev", destroy_) &&
        look_up(finder, "_ZN2at6native12is_inferenceERKNS_6TensorE", is_inference_) &&
        look_up(finder, "_ZN3c1013InferenceMode10is_enabledEv", in_inference_mode_);
  }

  // An inference tensor has no version, by which autograd could hear of a write.
  bool forbids_writing(const void* tensor) const {
    return is_found_ && is_inference_(tensor) && !in_inference_mode_();
  }

  // Gives an operator libtorch's kernel for those that have no gradient. While grad mode is on, the
  // kernel `in_grad_mode` runs in its place, unless that is null. False if it has done nothing.
  bool register_fallback(size_t index, const char* space, const char* name,
                         PyObject* in_grad_mode) const {
    if (!is_found_) return false;
    CppFunction fallback = new_fallback_();
    const std::unique_ptr<CppFunction, void (*)(CppFunction*)> held(&fallback, destroy_);
    if (in_grad_mode != nullptr) {
      const Kernel* other = kernel_in(in_grad_mode);
      if (other == nullptr || !other->is_boxed() || other->functor == nullptr ||
          !fallback.kernel.is_boxed() || fallback.kernel.functor != nullptr) {
        return false;
      }
      Py_INCREF(in_grad_mode);  // it owns the functor
      by_mode.at(index) = {fallback.kernel, *other};
      fallback.kernel.boxed = switches(std::make_index_sequence<most_operators>())[index];
    }
    implement_(new_library(space, "Autograd"), name, &fallback, 0);
    return true;
  }

 private:
  using Boxed = void (*)(void* functor, const void* op, u64 keys, void* stack);

  // A c10::KernelFunction.
  struct Kernel {
    bool is_boxed() const {
      return boxed != nullptr && unboxed[0] == nullptr && unboxed[1] == nullptr;
    }

    void* functor;
    Boxed boxed;
    void* unboxed[2];
  };

  // Room for a torch::CppFunction, which takes about 100 bytes.
  struct CppFunction {
    ~CppFunction() {}  // NOLINT(*-use-equals-default): so it is returned in place, as that is
    u64 dispatch_key;
    Kernel kernel;
    alignas(16) char rest[1024];
  };

  // Of what torch.library.get_kernel gives, or null. pybind11 keeps the address of the C++ object
  // behind the Python object's head.
  static const Kernel* kernel_in(PyObject* object) {
    if (std::string_view(Py_TYPE(Py_TYPE(object))->tp_name) != "pybind11_type") return nullptr;
    return *reinterpret_cast<const Kernel* const*>(object + 1);
  }

  TABI_OUTLINE static void call(size_t index, const void* op, u64 keys, void* stack) {
    const Kernel& kernel = by_mode[index][torch.aoti_torch_grad_mode_is_enabled() ? 1 : 0];
    kernel.boxed(kernel.functor, op, keys, stack);
  }

  template <size_t... I>
  static std::array<Boxed, sizeof...(I)> switches(std::index_sequence<I...> /*all*/) {
    return {+[](void* /*functor*/, const void* op, u64 keys, void* stack) {
      call(I, op, keys, stack);
    }...};
  }

  static inline std::array<std::array<Kernel, 2>, most_operators> by_mode;

  bool is_found_ = false;
  CppFunction (*new_fallback_)() = nullptr;
  void* (*implement_)(void* library, const char* name, CppFunction*, int registers) = nullptr;
  void (*destroy_)(CppFunction*) = nullptr;
  bool (*is_inference_)(const void* tensor) = nullptr;
  bool (*in_inference_mode_)() = nullptr;
};

// `torch_start` fills it in.
inline TorchAutograd autograd;

}  // namespace py
}  // namespace tabi::inline v3::detail
