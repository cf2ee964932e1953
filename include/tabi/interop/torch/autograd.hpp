// Autograd cannot see a call. So what a call makes or writes, from tensors that require a gradient,
// gets a node that throws in a backward pass.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/functions/basic_ops.h>

#include <utility>

#include "tabi/core/config.hpp"

namespace tabi::inline v3::detail {

inline at::Tensor base_of(const at::Tensor& tensor) {
  return tensor.is_view() ? at::Tensor(tensor._base()) : tensor;
}

// Whether autograd allows no write to it.
inline bool is_leaf_with_gradient(const at::Tensor& tensor) {
  return tensor.requires_grad() && (!base_of(tensor).requires_grad() || base_of(tensor).is_leaf());
}

// An array argument or an output of a call that this thread is making. It lives on the stack.
class TorchArgument {
 public:
  TorchArgument(const at::Tensor& tensor, bool is_written)
      : tensor_(tensor), is_written_(is_written), previous_(std::exchange(last(), this)) {}
  TorchArgument(const TorchArgument&) = delete;
  TorchArgument& operator=(const TorchArgument&) = delete;
  // The first to go finds all the others still there.
  ~TorchArgument() {
    for (TorchArgument* each = last(); each != nullptr && !each->is_settled_;
         each = each->previous_)
      each->settle();
    TorchArgument** link = &last();
    while (*link != this) link = &(*link)->previous_;
    *link = previous_;
  }

  // A result as autograd should know it: as a view if it lies in an argument, and otherwise as made
  // from all the arguments.
  static at::Tensor result(const at::Tensor& made) {
    for (const TorchArgument* each = last(); each != nullptr; each = each->previous_) {
      if (each->tensor_.is_same(made)) return made;
    }
    for (const TorchArgument* each = last(); each != nullptr; each = each->previous_) {
      if (const i64 offset = each->offset_of(made); offset >= 0)
        return each->tensor_.as_strided(made.sizes(), made.strides(), offset);
    }
    return made.requires_grad() ? made : without_gradient(made);
  }

 private:
  TABI_HIDDEN static TorchArgument*& last() {
    static thread_local TorchArgument* argument = nullptr;
    return argument;
  }

  // In elements of this tensor's storage; negative if `made` is no such part of it.
  i64 offset_of(const at::Tensor& made) const {
    if (made.requires_grad() || made.numel() == 0 || !tensor_.defined() || !tensor_.has_storage() ||
        made.dtype() != tensor_.dtype() || made.device() != tensor_.device())
      return -1;
    const auto bytes = reinterpret_cast<std::uintptr_t>(made.const_data_ptr()) -
                       reinterpret_cast<std::uintptr_t>(tensor_.storage().data());
    const bool is_inside = bytes < tensor_.storage().nbytes() && bytes % made.itemsize() == 0;
    return is_inside ? static_cast<i64>(bytes / made.itemsize()) : -1;
  }

  // An alias with the node, or the tensor itself if it needs none.
  static at::Tensor without_gradient(const at::Tensor& tensor) {
    if (!c10::GradMode::is_enabled() || tensor.is_inference() ||
        !(tensor.is_floating_point() || tensor.is_complex()))
      return tensor;
    torch::autograd::variable_list inputs;
    for (const TorchArgument* each = last(); each != nullptr; each = each->previous_) {
      if (!each->tensor_.defined() || !each->tensor_.requires_grad()) continue;
      if (inputs.empty()) inputs.push_back(tensor);
      inputs.push_back(each->tensor_);
    }
    if (inputs.empty()) return tensor;
    torch::autograd::DelayedError node(
        "a call of a tabi function has no gradient; wrap it in a torch::autograd::Function, or "
        "turn off grad mode",
        static_cast<i64>(inputs.size()));
    return node.apply(std::move(inputs))[0];
  }

  void settle() noexcept {
    is_settled_ = true;
    if (!is_written_) return;
    try {
      // A copy between two aliases moves no data. Unlike some views, a base may always be written.
      const at::Tensor base = base_of(tensor_);
      if (const at::Tensor alias = without_gradient(base); !alias.is_same(base)) base.copy_(alias);
    } catch (...) {  // NOLINT(bugprone-empty-catch): its version has gone up all the same
    }
  }

  const at::Tensor& tensor_;
  bool is_written_;
  bool is_settled_ = false;
  TorchArgument* previous_;
};

}  // namespace tabi::inline v3::detail
