// The baselines' checks of a tensor: device, rank, element type, shape, strides, null data and
// alignment.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <cstring>

namespace bench {

// Rank and element type lie side by side, so one comparison does for both. Little-endian.
[[gnu::always_inline]] inline bool is_host(const DLTensor* t, std::uint64_t rank,
                                           std::uint64_t code, std::uint64_t bits) {
  std::uint64_t both = 0;
  std::memcpy(&both, reinterpret_cast<const char*>(t) + offsetof(DLTensor, ndim), sizeof both);
  const auto address = reinterpret_cast<std::uintptr_t>(t->data);
  return both == (rank | code << 32U | bits << 40U | std::uint64_t{1} << 48U) &&
         t->device.device_type == kDLCPU && address != 0 &&
         (address + t->byte_offset) % (bits / 8) == 0;
}

[[gnu::always_inline]] inline bool has_stride(const DLTensor* t, int axis, std::int64_t stride) {
  return t->strides[axis] == stride || t->shape[axis] == 1;
}

[[gnu::always_inline]] inline bool is_below(std::int64_t extents, int bits) {
  return static_cast<std::uint64_t>(extents) < std::uint64_t{1} << bits;
}

// f32[?]
[[gnu::always_inline]] inline bool is_vector(const DLTensor* t) {
  return is_host(t, 1, kDLFloat, 32) && (t->strides == nullptr || has_stride(t, 0, 1));
}

// f32[?,4]
[[gnu::always_inline]] inline bool is_rows(const DLTensor* t) {
  return is_host(t, 2, kDLFloat, 32) && t->shape[0] >= 0 && t->shape[1] == 4 &&
         (t->strides == nullptr || (t->strides[1] == 1 && has_stride(t, 0, 4)));
}

// i64[?,?]
[[gnu::always_inline]] inline bool is_ids(const DLTensor* t) {
  return is_host(t, 2, kDLInt, 64) && (t->shape[0] | t->shape[1]) >= 0 &&
         (t->strides == nullptr || (has_stride(t, 1, 1) && has_stride(t, 0, t->shape[1])));
}

// f16[?,8,?,128]
[[gnu::always_inline]] inline bool is_heads(const DLTensor* t) {
  return is_host(t, 4, kDLFloat, 16) && (t->shape[0] | t->shape[2]) >= 0 && t->shape[1] == 8 &&
         t->shape[3] == 128 &&
         (t->strides == nullptr ||
          (t->strides[3] == 1 && has_stride(t, 2, 128) && t->strides[1] == 128 * t->shape[2] &&
           has_stride(t, 0, 1024 * t->shape[2])));
}

}  // namespace bench
