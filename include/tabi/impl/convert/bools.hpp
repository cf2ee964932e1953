// NumPy and PyTorch read any byte but 0 as true. For C++, a bool that is not 0 or 1 is undefined.
#pragma once

#include <cstring>

#include "tabi/convert/astype.hpp"
#include "tabi/core/arena.hpp"

namespace tabi::inline v3::detail {

// Calls `visit(first, count, stride)` for runs that cover a tensor of bytes, which has elements.
template <class Visit>
void each_run(const DLTensor& t, u8* first, int axis, Visit visit) {
  if (axis == 0 && is_row_major(t)) return visit(first, element_count(t), 1);
  const i64 stride = t.strides[axis];
  const i64 count = stride != 0 ? t.shape[axis] : 1;
  if (axis == t.ndim - 1) return visit(first, count, stride);
  for (i64 i = 0; i < count; ++i) each_run(t, first + (i * stride), axis + 1, visit);
}

// A device's memory is not looked at, nor managed memory, which a stream may still be writing.
TABI_OUTLINE bool has_odd_bools(const DLTensor& t) {
  if (t.dtype.code != kDLBool || !host_can_read(t.device) ||
      t.device.device_type == kDLCUDAManaged || defect_of(t) != Defect::none ||
      element_count(t) == 0) {
    return false;
  }
  u64 seen = 0;
  each_run(t, static_cast<u8*>(address_of(t)), 0, [&seen](const u8* bytes, i64 count, i64 stride) {
    u64 bits = 0;
    i64 i = 0;
    for (u64 words[4]; stride == 1 && count - i >= 32; i += 32) {
      std::memcpy(words, bytes + i, sizeof words);
      bits |= words[0] | words[1] | words[2] | words[3];
    }
    for (; i < count; ++i) bits |= bytes[i * stride];
    seen |= bits;
  });
  return (seen & 0xfefe'fefe'fefe'fefeU) != 0;
}

// In place, for a tensor that has them. What the framework reads stays the same.
inline void normalise_bools(const DLTensor& t) {
  each_run(t, static_cast<u8*>(address_of(t)), 0, [](u8* bytes, i64 count, i64 stride) {
    for (i64 i = 0; i < count; ++i) bytes[i * stride] = bytes[i * stride] != 0 ? 1 : 0;
  });
}

// Makes `cell` a read-only copy that has none, and lasts as long as the arena.
TABI_COLD TabiError* copy_bools(TabiValue& cell, Arena& arena) {
  DLTensor bytes = *cell.as.tensor;
  bytes.dtype = dtype_of<u8>.dl();
  const Result<Tensor> view = Tensor::borrow(bytes);
  Result<Tensor> copy = view ? astype(*view, dtype_of<bool>) : view;
  if (!copy) return failure_of(copy).error;
  if (!arena.hold(std::move(Access::cell(*copy)), cell)) return no_memory();
  cell.flags |= TABI_READ_ONLY;
  return nullptr;
}

TABI_HIDDEN inline constexpr char odd_bools[] = "bools must be the bytes 0 and 1, found others";

}  // namespace tabi::inline v3::detail
