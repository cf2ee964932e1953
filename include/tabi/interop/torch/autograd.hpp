// What autograd must be told of a call, which it cannot see.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "tabi/core/config.hpp"

namespace tabi::inline v3::detail {

struct IncompleteGradient final : torch::autograd::FunctionPreHook {
  torch::autograd::variable_list operator()(
      const torch::autograd::variable_list& /*gradients*/) override {
    TORCH_CHECK(false,
                "this tensor, or one made from it, was given to a tabi function, which has no "
                "gradient; make that call with detach() or with grad mode off");
  }
};

// Makes a backward pass throw if it reaches `tensor`, or any that it was made from. The mark is on
// them and not on the results, which may become at::Tensors long after the call.
TABI_HIDDEN TABI_COLD void forbid_gradient(const at::Tensor& tensor) {
  static std::mutex mutex;  // threads may share a model's parameters
  const std::lock_guard lock(mutex);
  const torch::autograd::Edge root = torch::autograd::impl::gradient_edge(tensor);
  for (std::vector<torch::autograd::Node*> left{root.function.get()}; !left.empty();) {
    torch::autograd::Node* node = left.back();
    left.pop_back();
    if (node == nullptr || std::ranges::any_of(node->tensor_pre_hooks(), [](const auto& hook) {
          return dynamic_cast<const IncompleteGradient*>(hook.get()) != nullptr;
        })) {
      continue;
    }
    node->tensor_pre_hooks().push_back(std::make_unique<IncompleteGradient>());
    for (const torch::autograd::Edge& edge : node->next_edges())
      left.push_back(edge.function.get());
  }
}

// An array that a call on this thread may keep or return. It lives on the stack.
class SharedArgument {
 public:
  explicit SharedArgument(const at::Tensor& tensor)
      : tensor_(tensor), previous_(std::exchange(last(), this)) {}
  SharedArgument(const SharedArgument&) = delete;
  SharedArgument& operator=(const SharedArgument&) = delete;
  ~SharedArgument() {
    SharedArgument** link = &last();
    while (*link != this) link = &(*link)->previous_;
    *link = previous_;
  }

  // `result` as a view of the argument that it lies in, so that they have one version; or else as
  // it is.
  static at::Tensor relate(const at::Tensor& result) {
    for (const SharedArgument* each = last(); each != nullptr; each = each->previous_) {
      if (const i64 offset = each->offset_of(result); offset >= 0)
        return each->tensor_.as_strided(result.sizes(), result.strides(), offset);
    }
    return result;
  }

 private:
  TABI_HIDDEN static SharedArgument*& last() {
    static thread_local SharedArgument* argument = nullptr;
    return argument;
  }

  // In elements of this tensor's storage; negative if `part` is no such part of it.
  i64 offset_of(const at::Tensor& part) const {
    if (part.numel() == 0 || !tensor_.defined() || !tensor_.has_storage() ||
        part.dtype() != tensor_.dtype() || part.device() != tensor_.device())
      return -1;
    const auto bytes = reinterpret_cast<std::uintptr_t>(part.const_data_ptr()) -
                       reinterpret_cast<std::uintptr_t>(tensor_.storage().data());
    const bool is_inside = bytes < tensor_.storage().nbytes() && bytes % part.itemsize() == 0;
    return is_inside ? static_cast<i64>(bytes / part.itemsize()) : -1;
  }

  const at::Tensor& tensor_;
  SharedArgument* previous_;
};

}  // namespace tabi::inline v3::detail
