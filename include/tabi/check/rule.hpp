// Whether one value fits its slot, apart from what it shares with the rest of a call. Each answer
// says which part failed, so the Checker's messages and the converter act on the same one.
#pragma once

#include <cstdint>
#include <cstring>

#include "tabi/check/arithmetic.hpp"
#include "tabi/core/cell.hpp"
#include "tabi/core/overlap.hpp"
#include "tabi/signature/plan.hpp"

namespace tabi::inline v3::detail {

// Why a value does not fit.
enum class Problem : u8 {
  none,
  undecided,  // as yet
  // Of any value:
  malformed,
  kind,
  count,
  keys,
  range,
  not_listed,
  handle_type,
  unowned,
  dangling,
  too_deep,

  no_memory,
  // Of an array, or of a scalar that is a dim or an element type:
  defect,
  dtype,
  shared_dtype,
  rank,
  extent,
  shared_extent,
  expression,
  expression_too_small,
  expression_too_large,
  expression_not_whole,
  no_solution,
  search_limit,
  undefined,
  device,
  shared_device,
  stride,
  alignment,
  padded,
  read_only,
  uneven,
  overlap,
  // Of the whole call:
  condition,
  unbound,
  no_result,
};

struct Misfit {
  TABI_INLINE explicit operator bool() const { return problem != Problem::none; }

  Problem problem = Problem::none;
  u32 axis = 0;  // of the slot
};

// `value` is a symbol's, and is negative while that has none.
TABI_INLINE bool bind(i64& value, i64 found) {
  if (value == found) [[likely]] {
    return true;
  }
  return value < 0 && (value = found, true);
}

// Scalars and containers

// Without <cmath>, which is slow to compile.
TABI_INLINE f64 magnitude_of(f64 x) {
#if defined(__GNUC__) || defined(__clang__)
  return __builtin_fabs(x);
#else
  return x < 0 ? -x : x;
#endif
}

inline bool is_infinite(const TabiValue& cell) {
  // DBL_MAX, which on macOS can be missing from a <cfloat> that comes after <cmath>.
  constexpr f64 largest = 0x1.fffffffffffffp+1023;
  return cell.kind == TABI_FLOAT && magnitude_of(cell.as.real) > largest;
}

// The cell is a number of kind `kind`, which `dtype` can travel as. Infinity is left to the caller.
TABI_INLINE bool is_in_range(const TabiValue& cell, u32 kind, DType dtype) {
  if (kind == TABI_FLOAT) {
    return dtype.bits == 64 || !(magnitude_of(cell.as.real) >= overflow_of(dtype));
  }
  if (kind == TABI_BOOL) return cell.as.uinteger <= 1;
  if (kind == TABI_INT && dtype.code == kDLInt) {
    return sign_extend(cell.as.uinteger, dtype.bits) == cell.as.integer;
  }
  return cell.as.uinteger <= highest_of(dtype) && (kind == TABI_UINT || cell.as.integer >= 0);
}

// Whether a OneOf or a Choice lists the cell, which is of its kind.
TABI_INLINE bool is_listed(Slot slot, const TabiValue& cell) {
  return !for_all(slot->values.count, [&](u32 i) TABI_INLINE_LAMBDA {
    if (slot->kind == Kind::string)
      return string_in(cell) != slot.table->string(slot.value(i).items);
    return cell.as.integer != slot.value(i).bits;
  });
}

// The keys before cell `at` are known to be in order.
inline bool is_next_key(const TabiList& dict, size_t at) {
  const TabiValue& key = dict.items[at];
  return key.kind == TABI_STRING && is_well_formed(key) &&
         (at == 0 || string_in(dict.items[at - 2]) < string_in(key));
}

// Arrays

constexpr bool is_on(DLDevice device, DeviceRule rule) {
  return rule == DeviceRule::any ||
         (rule == DeviceRule::host ? host_can_read(device) : cuda_can_read(device));
}

TABI_INLINE bool has_rank_and_type(const DLTensor& t, const RankAndType& wanted) {
  u64 both = 0;
  std::memcpy(&both, &wanted, sizeof both);
  return rank_and_type(t) == both;
}

// Of the element type, and then of the rank.
TABI_INLINE Problem type_misfit(Slot slot, const DLTensor& t) {
  if (has_rank_and_type(t, slot->rule.first)) [[likely]] {
    return Problem::none;
  }
  if (!slot.admits(t.dtype)) return Problem::dtype;
  return slot->any_rank || t.ndim == slot->rule.first.rank ? Problem::none : Problem::rank;
}

// Of the device, the strides, the alignment and the flags, for a tensor with no Defect. `written`
// is TABI_READ_ONLY for one that is written although its slot is not Writable.
TABI_INLINE Misfit memory_misfit(const Node& slot, const TabiValue& cell, u32 written = 0) {
  const DLTensor& t = *cell.as.tensor;
  const Options& options = slot.options;
  if (t.device.device_type != kDLCPU || options.device == DeviceRule::cuda) [[unlikely]] {
    if (!is_on(t.device, options.device)) return {Problem::device};
  }
  if (!has_row_major_strides(t) &&
      (options.layout != Layout::strided || options.writable || written != 0)) [[unlikely]] {
    const int dense =
        options.layout == Layout::row_major ? t.ndim : (options.layout == Layout::strided ? 0 : 1);
    const int axis = misplaced_axis(t, t.ndim, dense);
    if (axis >= 0 && element_count(t) != 0) return {Problem::stride, static_cast<u32>(axis)};
    if ((options.writable || written != 0) && dense != t.ndim && !has_nested_strides(t, t.ndim) &&
        may_overlap_itself(t)) {
      return {Problem::overlap};
    }
  }
  const u64 start = reinterpret_cast<std::uintptr_t>(t.data) | t.byte_offset;
  if ((start & slot.rule.alignment_mask) != 0) [[unlikely]] {
    if (misalignment(t, alignment_of(options, t.dtype)) != 0) return {Problem::alignment};
  }
  if (const u32 barred = cell.flags & (slot.rule.barred_flags | written); barred != 0)
      [[unlikely]] {
    if (is_padded(cell)) return {Problem::padded};
    if ((barred & TABI_READ_ONLY) != 0) return {Problem::read_only};
  }
  return {};
}

}  // namespace tabi::inline v3::detail
