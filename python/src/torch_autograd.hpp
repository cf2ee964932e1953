// An operator's kernel at the key Autograd. One in Python would triple the cost of a call, so it is
// libtorch's own where that can be had. Only speed depends on it: _torch_autograd.py can do it all.
#pragma once

#include "torch_tensors.hpp"
// Python.h must come first.
#include <array>
#include <utility>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class TorchAutograd {
 public:
  // Gives an operator libtorch's kernel for those that have no gradient. While grad mode is on, the
  // kernel `in_grad_mode` runs in its place, unless that is null. False if it has done nothing.
  static bool register_fallback(size_t index, const char* space, const char* name,
                                PyObject* in_grad_mode) {
    return libtorch.register_fallback(name, [&](Kernel& fallback) -> void* {
      if (in_grad_mode != nullptr) {
        const Kernel* other = Libtorch::kernel_in(in_grad_mode);
        if (other == nullptr || !other->is_boxed() || other->functor == nullptr ||
            !fallback.is_boxed() || fallback.functor != nullptr) {
          return nullptr;
        }
        Py_INCREF(in_grad_mode);  // it owns the functor
        by_mode.at(index) = {fallback, *other};
        fallback.boxed = switches(std::make_index_sequence<most_operators>())[index];
      }
      return new_library(space, "Autograd");
    });
  }

 private:
  using Kernel = Libtorch::Kernel;

  TABI_OUTLINE static void call(size_t index, const void* op, u64 keys, void* stack) {
    const Kernel& kernel = by_mode[index][torch.aoti_torch_grad_mode_is_enabled() ? 1 : 0];
    kernel.boxed(kernel.functor, op, keys, stack);
  }

  template <size_t... I>
  static std::array<Kernel::Boxed, sizeof...(I)> switches(std::index_sequence<I...> /*all*/) {
    return {+[](void* /*functor*/, const void* op, u64 keys, void* stack) {
      call(I, op, keys, stack);
    }...};
  }

  static inline std::array<std::array<Kernel, 2>, most_operators> by_mode;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
