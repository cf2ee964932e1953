// Putting the tensors of several requests in one batch.
#pragma once

#include <cstring>
#include <initializer_list>
#include <span>

#include "tabi/core/copy.hpp"

namespace tabi::inline v3 {
namespace detail {

// What keeps a tensor from being stacked with the first, or null.
inline const char* stack_obstacle(const Tensor& each, const Tensor& first, bool pads,
                                  ErrorCode& code) {
  code = ErrorCode::type;
  if (!each) return "must be a tensor";
  if (each.dtype() != first.dtype()) return "must have the element type of the first";
  code = ErrorCode::shape;
  if (each.rank() >= max_rank) return "must have room for another axis";
  if (each.rank() != first.rank()) return "must have the rank of the first";
  if (!pads && !same_shape(each.dl(), first.dl()))
    return "must have the shape of the first, unless stack_padded is to fill the gaps";
  code = ErrorCode::device;
  const bool on_host = host_can_read(each.device()) && host_can_read(first.device());
  if (!on_host && (pads || is_packed(each.dtype())))
    return "must be in host memory, to be padded or packed";
  if (!on_host && !same_device(each.device(), first.device()))
    return "must be on the device of the first";
  code = ErrorCode::layout;
  return is_padded(Access::cell(each).raw()) ? "must have its elements packed" : nullptr;
}

TABI_OUTLINE Result<Tensor> stack_tensors(std::span<const Tensor> tensors, const Context& context,
                                          bool pads) {
  if (tensors.empty()) return Error(ErrorCode::arity, "stack: expected a tensor, got none");
  const Tensor& first = tensors[0];
  i64 shape[max_rank] = {static_cast<i64>(tensors.size())};
  for (size_t i = 0; i < tensors.size(); ++i) {
    ErrorCode code{};
    if (const char* obstacle = stack_obstacle(tensors[i], first, pads, code)) {
      return Failure{fail(code, Text() << "stack: tensor " << i << ' ' << obstacle << "; it is "
                                       << Summary{Access::cell(tensors[i]).raw()}
                                       << ", and the first is "
                                       << Summary{Access::cell(first).raw()})};
    }
    for (int axis = 0; axis < first.rank(); ++axis) {
      if (tensors[i].extent(axis) > shape[axis + 1]) shape[axis + 1] = tensors[i].extent(axis);
    }
  }
  const bool on_host = host_can_read(first.device());
  Cell made;
  TabiError* error = allocate(made, context,
                              blank_tensor(on_host ? cpu() : first.device(), first.dtype(),
                                           {shape, static_cast<size_t>(first.rank()) + 1}),
                              host_alignment);
  if (error != nullptr) return Failure{fail_in("stack", error)};
  auto batch = Access::make<Tensor>(std::move(made));
  if (batch.size() == 0) return batch;
  if (pads) std::memset(batch.data(), 0, static_cast<size_t>(batch.byte_size()));

  i64 strides[max_rank];
  for (int axis = 0; axis < first.rank(); ++axis) strides[axis] = batch.stride(axis + 1);
  for (size_t i = 0; error == nullptr && i < tensors.size(); ++i) {
    const DLTensor& from = tensors[i].dl();
    DLTensor to{batch.dl().data, batch.device(),        from.ndim, from.dtype, from.shape,
                strides,         batch.dl().byte_offset};
    const i64 at = static_cast<i64>(i) * batch.stride(0);
    if (is_packed(from.dtype)) {
      if (tensors[i].size() != 0) copy_axis(from, 0, to, at, 0);
    } else {
      to.byte_offset += static_cast<u64>(at) * (from.dtype.bits / 8U);
      error = copy_tensor(context, from, to);
    }
  }
  if (error != nullptr) return Failure{fail_in("stack", error)};
  return batch;
}

}  // namespace detail

/// Copies the tensors into a new row-major one that has a first axis more, so that `select(0, i)`
/// equals tensor `i`. They may have any strides. The context's allocator makes the result, and is
/// needed only for tensors on a device.
///
/// Fails with `type`, `shape` or `device` unless all have one element type, shape and device, and
/// with `arity` if there are none. Padded elements fail with `layout`, and packed ones on a device
/// with `device`.
inline Result<Tensor> stack(std::span<const Tensor> tensors, const Context& context = {}) {
  return detail::stack_tensors(tensors, context, false);
}
inline Result<Tensor> stack(std::initializer_list<Tensor> tensors, const Context& context = {}) {
  return detail::stack_tensors({tensors.begin(), tensors.size()}, context, false);
}

/// This is `stack` for host tensors that have one rank but different shapes. Each axis gets its
/// greatest extent, and zeros fill the end of it. Fails as `stack` does, and with `device` for a
/// tensor that the host cannot read.
inline Result<Tensor> stack_padded(std::span<const Tensor> tensors, const Context& context = {}) {
  return detail::stack_tensors(tensors, context, true);
}
inline Result<Tensor> stack_padded(std::initializer_list<Tensor> tensors,
                                   const Context& context = {}) {
  return detail::stack_tensors({tensors.begin(), tensors.size()}, context, true);
}

}  // namespace tabi::inline v3
