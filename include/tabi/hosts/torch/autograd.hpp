// An operator's kernel at the key Autograd. One in Python would triple the cost of a call, so it is
// libtorch's own where that can be had. The stable ABI has no part in autograd, so this uses three
// C++ symbols and two layouts. Only speed depends on them: tabi/_operators/autograd.py can do it
// all.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "tabi/hosts/torch/call.hpp"

namespace tabi::inline v3::detail {

// A c10::KernelFunction.
struct TorchKernel {
  using Boxed = void (*)(void* functor, const void* op, u64 keys, void* stack);

  bool is_boxed() const {
    return boxed != nullptr && unboxed[0] == nullptr && unboxed[1] == nullptr;
  }

  void* functor;
  Boxed boxed;
  void* unboxed[2];
};

class TABI_HIDDEN TorchAutograd {
 public:
  // Gives an operator libtorch's kernel for those that have no gradient. False if it cannot.
  static bool add(const TorchOperator& op, const char* space, const char* name) {
    CppFunction (*make)() = nullptr;
    void* (*implement)(void* library, const char* name, CppFunction*, int registers) = nullptr;
    void (*destroy)(CppFunction*) = nullptr;
    const TorchInternals& libtorch = torch_runtime.internals;
    if (!libtorch.has_symbols() ||
        !libtorch.find_symbol(make, "_ZN5torch8autograd30autogradNotImplementedFallbackEv") ||
        !libtorch.find_symbol(
            implement, "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE") ||
        !libtorch.find_symbol(destroy, "_ZN5torch11CppFunctionD1Ev")) {
      return false;
    }
    CppFunction fallback = make();
    const bool is_known = fallback.kernel.is_boxed() && fallback.kernel.functor == nullptr;
    TabiError* error = guarded([&]() -> TabiError* {
      if (!is_known) return nullptr;
      kernels.at(op.index) = {&op, fallback.kernel, {}};
      fallback.kernel.boxed =
          switch_for(op.index, std::make_index_sequence<most_torch_operators>());
      return implement(new_torch_library(space, "Autograd"), name, &fallback, 0), nullptr;
    });
    destroy(&fallback);
    return raise_if(error), is_known;
  }

  static bool has(size_t index) { return kernels.at(index).op != nullptr; }

  // Has a kernel from Python run in its place in a call that may be recorded, or always. That
  // kernel lasts for ever. False if it cannot.
  static bool replace(size_t index, const TorchKernel& other, bool always) {
    if (!has(index) || !other.is_boxed() || other.functor == nullptr) return false;
    (always ? kernels[index].usual : kernels[index].recorded) = other;
    return true;
  }

 private:
  // Room for a torch::CppFunction, which takes about 100 bytes.
  struct CppFunction {
    ~CppFunction() {}  // NOLINT(*-use-equals-default): so it is returned in place, as that is
    u64 dispatch_key;
    TorchKernel kernel;
    alignas(16) char rest[1024];
  };

  struct Kernels {
    const TorchOperator* op;
    TorchKernel usual;
    TorchKernel recorded;  // or none
  };

  // A c10::IValue. A stack is a vector of those, which ends with the inputs.
  struct Boxed {
    enum : u8 { none, tensor };

    const void* payload;
    u32 tag;
  };

  // A list may be, and so may whatever is not as expected.
  static bool may_be_recorded(const TorchOperator& op, void* stack) {
    if (!torch_runtime.aoti_torch_grad_mode_is_enabled()) return false;
    const Boxed* value = static_cast<const Boxed* const*>(stack)[1] - op.inputs.size();
    return std::any_of(op.inputs.begin(), op.inputs.end(), [&](const TorchOperator::Input& input) {
      const Boxed& each = *value++;
      return input.operand->is_array() && each.tag != Boxed::none &&
             (each.tag != Boxed::tensor || torch_runtime.internals.is_recorded(&each.payload));
    });
  }

  TABI_OUTLINE static void call(size_t index, const void* op, u64 keys, void* stack) {
    const Kernels& own = kernels[index];
    const TorchKernel& kernel =
        own.recorded.boxed != nullptr && may_be_recorded(*own.op, stack) ? own.recorded : own.usual;
    kernel.boxed(kernel.functor, op, keys, stack);
  }

  template <size_t I>
  static void call_at(void* /*functor*/, const void* op, u64 keys, void* stack) {
    call(I, op, keys, stack);
  }
  template <size_t... I>
  static TorchKernel::Boxed switch_for(size_t index, std::index_sequence<I...> /*all*/) {
    return std::array<TorchKernel::Boxed, sizeof...(I)>{call_at<I>...}[index];
  }

  static inline constinit std::array<Kernels, most_torch_operators> kernels{};
};

}  // namespace tabi::inline v3::detail
