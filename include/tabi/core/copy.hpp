// Copying the elements of one tensor into another of the same type and shape.
#pragma once

#include <cstring>

#include "tabi/core/context.hpp"
#include "tabi/core/dlpack.hpp"
#include "tabi/core/element.hpp"

namespace tabi::inline v3::detail {

// `from_at` and `to_at` count elements from each tensor's first.
inline void copy_axis(const DLTensor& from, i64 from_at, const DLTensor& to, i64 to_at, int axis) {
  i64 count = 1;
  if (axis < from.ndim) {
    const i64 from_stride = stride_of(from, axis);
    const i64 to_stride = stride_of(to, axis);
    count = from.shape[axis];
    if (axis + 1 < from.ndim || from_stride != 1 || to_stride != 1 || is_packed(from.dtype)) {
      for (i64 i = 0; i < count; ++i) {
        copy_axis(from, from_at + (i * from_stride), to, to_at + (i * to_stride), axis + 1);
      }
      return;
    }
  }
  const auto* source = static_cast<const u8*>(address_of(from));
  auto* target = static_cast<u8*>(address_of(to));
  const int bits = from.dtype.bits;
  if (is_packed(from.dtype)) {
    store_bits(target, to_at * bits, bits, load_bits(source, from_at * bits, bits));
  } else {
    std::memcpy(target + (to_at * bits / 8), source + (from_at * bits / 8),
                static_cast<size_t>(count * bits / 8));
  }
}

// The tensors do not overlap, and neither is padded.
TABI_OUTLINE TabiError* copy_tensor(const Context& context, const DLTensor& from,
                                    const DLTensor& to) {
  if (element_count(from) == 0) return nullptr;
  if (!host_can_read(from.device) || !host_can_read(to.device)) {
    if (!can_copy(context.allocator)) {
      return fail(ErrorCode::unsupported, Text() << "copying from " << DeviceName{from.device}
                                                 << " to " << DeviceName{to.device}
                                                 << " needs an allocator in the Context");
    }
    const TabiContextEx2 abi = to_abi(context);
    return context.allocator->copy(context.allocator, &abi.base, &from, &to);
  }
  if (is_row_major(from) && is_row_major(to) && !is_packed(from.dtype)) {
    std::memcpy(address_of(to), address_of(from), static_cast<size_t>(byte_count(from, 0)));
  } else {
    copy_axis(from, 0, to, 0, 0);
  }
  return nullptr;
}

}  // namespace tabi::inline v3::detail
