// Copying a tensor into one that has other strides.
#pragma once

#include "tabi/core/copy.hpp"
#include "tabi/impl/convert/cast.hpp"

namespace tabi::inline v3::detail {

// As copy_tensor. Where `to` is dense on the host, it is row-major once the axes of both are in the
// order of its strides, and so the kernels for transposes apply.
TABI_OUTLINE TabiError* relayout(const Context& context, const DLTensor& from, const DLTensor& to) {
  i64 shape[max_rank];
  i64 source[max_rank];
  i64 target[max_rank];
  for (int axis = 0; axis < to.ndim; ++axis) {
    int at = axis;
    for (; at > 0 && target[at - 1] < stride_of(to, axis); --at) {
      shape[at] = shape[at - 1], source[at] = source[at - 1], target[at] = target[at - 1];
    }
    shape[at] = to.shape[axis], source[at] = stride_of(from, axis),
    target[at] = stride_of(to, axis);
  }
  const DLTensor in{from.data, from.device, from.ndim, from.dtype, shape, source, from.byte_offset};
  const DLTensor out{to.data, to.device, to.ndim, to.dtype, shape, target, to.byte_offset};
  if (!host_can_read(from.device) || !host_can_read(to.device) || !is_row_major(out))
    return copy_tensor(context, in, out);
  cast(in, 0, out, false);
  return nullptr;
}

}  // namespace tabi::inline v3::detail
