// Copying a tensor into one that has other strides.
#pragma once

#include "tabi/core/copy.hpp"
#include "tabi/impl/convert/cast.hpp"

namespace tabi::inline v3::detail {

// For a target on the host whose rows are not dense, with elements of whole bytes.
inline void scatter(const Sweep& sweep, const u8* from, u8* to, i64 size) {
  const Sweep::Axis& inner = sweep.axes[0];
  for (i64 i = 0; i * inner.extent < sweep.count; ++i) {
    const Sweep::Offsets at = sweep.locate(i, 1);
    move_tile({from + (at.from * size), inner.from * size, size, to + (at.to * size),
               inner.to * size, inner.extent, 1},
              size, Isa::portable);
  }
}

// As copy_tensor. Once the axes of both are in the order of the strides of `to`, a target on the
// host usually has dense rows, and so the kernels for transposes apply.
TABI_OUTLINE TabiError* relayout(const Context& context, const DLTensor& from, const DLTensor& to) {
  const auto length = [](i64 stride) {
    return stride < 0 ? 0 - static_cast<u64>(stride) : static_cast<u64>(stride);
  };
  i64 shape[max_rank];
  i64 source[max_rank];
  i64 target[max_rank];
  for (int axis = 0; axis < to.ndim; ++axis) {
    int at = axis;
    for (; at > 0 && length(target[at - 1]) < length(stride_of(to, axis)); --at) {
      shape[at] = shape[at - 1], source[at] = source[at - 1], target[at] = target[at - 1];
    }
    shape[at] = to.shape[axis], source[at] = stride_of(from, axis),
    target[at] = stride_of(to, axis);
  }
  const DLTensor in{from.data, from.device, from.ndim, from.dtype, shape, source, from.byte_offset};
  const DLTensor out{to.data, to.device, to.ndim, to.dtype, shape, target, to.byte_offset};
  if (!host_can_read(from.device) || !host_can_read(to.device) ||
      (is_packed(to.dtype) && !is_row_major(out)))
    return copy_tensor(context, in, out);
  if (const Sweep sweep(in, out); sweep.axes[0].to != 1) {
    scatter(sweep, static_cast<const u8*>(address_of(in)), static_cast<u8*>(address_of(out)),
            to.dtype.bits / 8);
  } else {
    cast(in, 0, out, false);
  }
  return nullptr;
}

}  // namespace tabi::inline v3::detail
