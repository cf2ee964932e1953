// Sizes and new arrays for a rule that is constant, so that little is left of the arithmetic.
#pragma once

#include "tabi/check/fast_leaves.hpp"
#include "tabi/core/overlap.hpp"
#include "tabi/core/tensor.hpp"

namespace tabi::inline v3::detail {

// Whether the rule bounds an array's size, and that size says which bytes it has.
constexpr bool is_dense(const ArrayRule& rule) {
  return rule.spare_bits >= 0 && rule.options.layout == Layout::row_major &&
         (rule.barred_flags & TABI_PADDED) == 0;
}

// The rule is dense, and the shape is within its bounds.
TABI_INLINE u64 dense_bytes(const ArrayRule& rule, DType dtype, const i64* shape) {
  u64 bytes = (rule.choice_count == 1 ? rule.first.dtype.bits : dtype.bits) / 8U;
  for_all(rule.first.rank, [&](i32 i) TABI_INLINE_LAMBDA {
    return bytes *= static_cast<u64>(rule.axes[i].is_static() ? rule.axes[i].constant : shape[i]),
           true;
  });
  return bytes;
}

// Of a tensor that fits the rule.
TABI_INLINE Footprint footprint_for(const ArrayRule& rule, const DLTensor& t) {
  if (!is_dense(rule)) return footprint_of(t);
  const u64 begin = reinterpret_cast<std::uintptr_t>(address_of(t));
  return {begin, begin + dense_bytes(rule, t.dtype, t.shape)};
}

// The usual new array: on the host's heap, of a size that needs no second look, and of an element
// type that the rule admits. False if it is any other.
TABI_INLINE bool is_usual_array(const ArrayRule& rule, const TabiAllocator* allocator,
                                const i64* shape) {
  return is_dense(rule) && rule.options.device == DeviceRule::host && allocator == nullptr &&
         has_bounded_size(rule, shape);
}

// Of such an array. False when memory runs out.
TABI_INLINE bool make_usual_array(TabiValue& out, const ArrayRule& rule, DType dtype,
                                  const i64* shape) {
  const DLTensor like{nullptr, cpu(), rule.first.rank, dtype.dl(), const_cast<i64*>(shape),
                      nullptr, 0};
  return make_host_tensor(out, like, dense_bytes(rule, dtype, shape),
                          (rule.alignment_mask | (host_alignment - 1U)) + size_t{1});
}

}  // namespace tabi::inline v3::detail
