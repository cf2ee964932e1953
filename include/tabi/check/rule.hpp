// Whether a value fits its slot. Each array slot lowers to a flat ArrayRule, and `fits` is the one
// function that holds a tensor to one. A typed entry gives it a constant rule, which the compiler
// folds to a few comparisons. The runtime path, Python and wide signatures loop over the same
// rules. It says which part failed, so the Checker's messages and the converter act on the same
// answer.
#pragma once

#include <cstdint>
#include <cstring>

#include "tabi/check/arithmetic.hpp"
#include "tabi/core/cell.hpp"
#include "tabi/core/overlap.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// Why a value does not fit.
enum class Problem : u8 {
  none,
  undecided,  // a quick check gave up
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

// The kind of cell that carries a slot; null for one that takes several.
constexpr u32 cell_kind_of(const Node& node) {
  switch (node.kind) {
    case Kind::null:
    case Kind::any:
    case Kind::either: return TABI_NULL;
    case Kind::dtype: return TABI_INT;
    case Kind::scalar:
      if (is_integer(node.dtype)) return TABI_INT;
      return is_float(node.dtype) ? TABI_FLOAT : TABI_BOOL;
    case Kind::string: return TABI_STRING;
    case Kind::handle: return TABI_HANDLE;
    case Kind::array: return TABI_TENSOR;
    case Kind::dict_of: return TABI_DICT;
    case Kind::list_of:
    case Kind::list:
    case Kind::tuple:
    case Kind::dict:
    case Kind::kwargs:
    case Kind::args:
    case Kind::results: break;
  }
  return TABI_LIST;
}

// Whether a OneOf or a Choice lists the cell, which is of its kind.
TABI_INLINE bool is_listed(Slot slot, const TabiValue& cell) {
  return !for_all(slot->values.count, [&](u32 i) TABI_INLINE_LAMBDA {
    if (slot->kind == Kind::string)
      return string_in(cell) != slot.table->string(slot.value(i).items);
    return cell.as.integer != slot.value(i).bits;
  });
}

// Arrays

constexpr bool is_on(DLDevice device, DeviceRule rule) {
  return rule == DeviceRule::any ||
         (rule == DeviceRule::host ? host_can_read(device) : cuda_can_read(device));
}

constexpr u32 alignment_of(const Options& options, DType dtype) {
  return options.alignment > alignment_of(dtype) ? options.alignment : alignment_of(dtype);
}

struct ArrayRule {
  RankAndType first{-1, {0, 0, 1}};  // the rank, or -1 for any; and the first choice of element
  const DType* choices = nullptr;
  const Axis* axes = nullptr;
  const Term* terms = nullptr;  // that the axes refer to
  u32 choice_count = 0;         // 0 for any element type
  i32 variable = no_symbol;     // the element type's
  Options options{};
  u32 alignment_mask = 0;  // enough for each choice
  u32 barred_flags = 0;    // of the cell
  // For check_soundness alone. Within these bounds the array's size cannot overflow.
  i32 spare_bits = -1;  // for all the dynamic extents together; negative if there is no such bound
  i32 dynamic_axes = 0;
};

constexpr ArrayRule rule_of(Slot slot) {
  ArrayRule rule;
  rule.first.rank = slot->any_rank ? -1 : static_cast<i32>(slot.size());
  rule.choice_count = slot.choice_count();
  rule.choices = slot.choices();
  rule.axes = slot.table->axes + slot->items.first;
  rule.terms = slot.table->terms;
  rule.variable = slot->variable;
  rule.options = slot->options;
  rule.barred_flags = slot->options.writable ? u32{TABI_READ_ONLY} : 0;
  if (rule.choice_count != 0) rule.first.dtype = slot.choice(0).dl();
  for (u32 i = 0; i < rule.choice_count; ++i) {
    rule.alignment_mask |= alignment_of(slot->options, slot.choice(i)) - 1;
    if (is_packed(slot.choice(i))) rule.barred_flags |= TABI_PADDED;
  }
  if (rule.choice_count == 0) {
    rule.alignment_mask = alignment_of(slot->options, dtype_of<f64>) - 1;
    rule.barred_flags |= TABI_PADDED;
  }
  return rule;
}

// The same, for tensors that nothing has looked at yet.
constexpr ArrayRule bounded_rule_of(Slot slot) {
  ArrayRule rule = rule_of(slot);
  if (slot->any_rank || rule.choice_count == 0) return rule;
  rule.spare_bits = 62 - 7;  // no element has more than 2^7 bits
  for (u32 i = 0; i < slot.size(); ++i) {
    if (!slot.axis(i).is_static()) ++rule.dynamic_axes;
    for (i64 rest = slot.axis(i).constant - 1; rest > 0; rest /= 2) --rule.spare_bits;
  }
  return rule;
}

// The parts of a rule. A caller asks only for those that it does not know to hold.
enum Checks : u16 {
  check_element = 1U << 0U,  // and the rank
  check_shape = 1U << 1U,    // the rank, and the extents that are numbers
  check_memory = 1U << 2U,   // kind of device, strides, alignment, packing and access
  // What the tensor shares with the call. These need Bindings.
  check_dims = 1U << 3U,  // that are bare names; the solver has the others
  check_variable = 1U << 4U,
  check_device = 1U << 5U,
  // With this, an unusual tensor such as an empty one may be refused although it fits.
  check_quickly = 1U << 6U,
  // That the tensor has no Defect, which is otherwise taken for granted. It needs check_quickly.
  check_soundness = 1U << 7U,
  // Quicker still, for a rule that is not constant: only a row-major tensor on the host passes, of
  // the first choice of element. The rule must allow the host.
  check_plainly = 1U << 8U,

  check_own = check_element | check_shape | check_memory,
  check_shared = check_dims | check_variable | check_device,
};

// What a call has bound so far.
struct Bindings {
  i64* values = nullptr;       // by symbol; negative while it has none
  DLDevice* device = nullptr;  // of the tensors off the host; unset while there are none
};

TABI_INLINE bool bind(i64& value, i64 found) {
  if (value == found) [[likely]] {
    return true;
  }
  return value < 0 && (value = found, true);
}

// Multiplies `size` by an extent. False if that is negative, or the product needs more than 64
// bits.
TABI_INLINE bool grow(u64& size, i64 extent) {
#if defined(__GNUC__) || defined(__clang__)
  return !__builtin_mul_overflow(size, static_cast<u64>(extent), &size);
#else
  return (size == 0 || static_cast<u64>(extent) <= UINT64_MAX / size) &&
         (size *= static_cast<u64>(extent), true);
#endif
}

TABI_INLINE bool has_bounded_size(const ArrayRule& rule, const i64* shape) {
  if (rule.dynamic_axes > 2) {
    // An extent of 0 would hide those after it, so an empty array is gone over again.
    const auto size_with = [&](i64 least) TABI_INLINE_LAMBDA {
      u64 size = u64{1} << (63 - rule.spare_bits);
      const bool bounded = for_all(rule.first.rank, [&](i32 axis) TABI_INLINE_LAMBDA {
        return rule.axes[axis].is_static() || grow(size, shape[axis] | least);
      });
      return bounded ? size : 0;
    };
    if (size_with(0) != 0) [[likely]] {
      return true;
    }
    return size_with(1) != 0;
  }
  u64 all = 0;
  for_all(rule.first.rank, [&](i32 axis) TABI_INLINE_LAMBDA {
    if (!rule.axes[axis].is_static()) all |= static_cast<u64>(shape[axis]);
    return true;
  });
  // 31 bits make an immediate operand.
  const i32 bits = rule.dynamic_axes == 2 ? rule.spare_bits / 2 : rule.spare_bits;
  return all <= (u64{1} << (bits < 31 ? bits : 31)) - 1;
}

// The same for a tensor of any rank, whose extents must not be 0.
inline bool has_bounded_size(const DLTensor& t) {
  if (static_cast<u32>(t.ndim) > max_rank || (t.shape == nullptr && t.ndim != 0)) return false;
  i64 bits = 128;
  for (int axis = 0; axis < t.ndim; ++axis) {
    if (t.shape[axis] <= 0 || !multiply(bits, t.shape[axis])) return false;
  }
  return true;
}

// Small strides and extents spare the exact test.
TABI_INLINE bool has_bounded_reach(const DLTensor& t, int rank) {
  i64 all = 0;
  for_all(rank, [&](int axis)
                    TABI_INLINE_LAMBDA { return all |= t.strides[axis] | t.shape[axis], true; });
  return static_cast<u64>(all) >> (rank <= 8 ? 26 : 24) == 0 || !strides_overflow(t);
}

TABI_INLINE Misfit element_fits(const ArrayRule& rule, const DLTensor& t, Bindings bound,
                                u32 checks) {
  u64 first = 0;
  std::memcpy(&first, &rule.first, sizeof first);
  const bool is_first = (checks & (check_element | check_shape)) == 0 || rank_and_type(t) == first;
  if (!is_first && (checks & check_plainly) != 0) return {Problem::undecided};
  if (!is_first && (checks & check_element) != 0) {
    bool admitted = rule.choice_count == 0;
    for (u32 i = 0; i < rule.choice_count; ++i) admitted = admitted || rule.choices[i] == t.dtype;
    if (!admitted) return {Problem::dtype};
    if (rule.choice_count == 1 && rule.first.rank >= 0) return {Problem::rank};
  }
  if ((checks & check_variable) != 0 && rule.variable != no_symbol &&
      !bind(bound.values[rule.variable], dtype_value(t.dtype))) {
    return {Problem::shared_dtype};
  }
  if (!is_first && rule.first.rank >= 0 && t.ndim != rule.first.rank) return {Problem::rank};
  return {};
}

TABI_INLINE Misfit shape_fits(const ArrayRule& rule, const DLTensor& t, Bindings bound,
                              u32 checks) {
  const i64* shape = t.shape;
  const bool bounds = (checks & check_soundness) != 0 && rule.first.rank > 0;
  // With few extents that comes last, where those that equal an earlier one need no test.
  const bool bounds_first = rule.dynamic_axes > 2;
  if (bounds && (((checks & check_shape) != 0 && shape == nullptr) ||
                 (bounds_first && !has_bounded_size(rule, shape)))) {
    return {Problem::undecided};
  }
  Misfit misfit;
  for_all((checks & (check_shape | check_dims)) != 0 ? rule.first.rank : 0,
          [&](i32 i) TABI_INLINE_LAMBDA {
            const Axis& axis = rule.axes[i];
            if (bounds && bounds_first && !axis.is_static()) TABI_ASSUME(shape[i] >= 0);
            if (axis.is_static()) {
              if ((checks & check_shape) == 0 || shape[i] == axis.constant) return true;
            } else if ((checks & check_dims) == 0 || !axis.is_name() ||
                       bind(bound.values[rule.terms[axis.terms.first].index], shape[i])) {
              return true;
            }
            misfit = {axis.is_static() ? Problem::extent : Problem::shared_extent,
                      static_cast<u32>(i)};
            return false;
          });
  if (!misfit && bounds && !bounds_first && !has_bounded_size(rule, shape))
    return {Problem::undecided};
  return misfit;
}

TABI_INLINE Misfit device_fits(DeviceRule rule, DLDevice found, Bindings bound, u32 checks) {
  // A type proves that its data is on the host, but not which device has it.
  const bool asked =
      (checks & check_memory) != 0 || ((checks & check_device) != 0 && rule != DeviceRule::host);
  if (!asked || (found.device_type == kDLCPU && rule != DeviceRule::cuda)) [[likely]] {
    return {};
  }
  if ((checks & check_quickly) != 0 && (rule == DeviceRule::host || !is_set(found))) {
    return {Problem::undecided};
  }
  if (!is_on(found, rule)) return {Problem::device};
  if ((checks & check_device) == 0 || host_can_read(found)) return {};
  if (!is_set(*bound.device)) *bound.device = found;
  return {same_device(*bound.device, found) ? Problem::none : Problem::shared_device};
}

TABI_INLINE Misfit memory_fits(const ArrayRule& rule, const TabiValue& cell, const DLTensor& t,
                               u32 checks) {
  const bool quickly = (checks & check_quickly) != 0;
  const Layout layout = rule.options.layout;
  if ((checks & check_plainly) != 0) {
    if (!has_row_major_strides(t)) return {Problem::undecided};
  } else if (t.strides != nullptr) {
    const int rank = rule.first.rank >= 0 ? rule.first.rank : t.ndim;
    const int dense = layout == Layout::row_major ? rank : (layout == Layout::strided ? 0 : 1);
    const int axis = (checks & check_memory) != 0 ? misplaced_axis(t, rank, dense) : -1;
    if (axis >= 0 && (quickly || element_count(t) != 0))
      return {Problem::stride, static_cast<u32>(axis)};
    if ((checks & check_soundness) != 0 && layout != Layout::row_major &&
        !has_bounded_reach(t, rank)) {
      return {Problem::undecided};
    }
    // No type proves this.
    if ((checks & (check_memory | check_soundness)) != 0 && rule.options.writable &&
        layout != Layout::row_major && !has_nested_strides(t, rank) && may_overlap_itself(t)) {
      return {Problem::overlap};
    }
  }
  const auto data = reinterpret_cast<std::uintptr_t>(t.data);
  if ((checks & check_soundness) != 0) {
    // The offset is aligned, and far from overflow. A typed value on the host has none.
    const bool has_none = (checks & check_memory) == 0 && rule.options.device == DeviceRule::host;
    const u64 offset_mask = has_none ? ~u64{0} : rule.alignment_mask | (~u64{0} << 31U);
    if (data == 0 || (data & rule.alignment_mask) != 0 || (t.byte_offset & offset_mask) != 0) {
      return {Problem::undecided};
    }
  } else if ((checks & check_memory) != 0 && ((data | t.byte_offset) & rule.alignment_mask) != 0 &&
             (quickly || misalignment(t, alignment_of(rule.options, t.dtype)) != 0)) {
    return {Problem::alignment};
  }
  if ((checks & check_memory) == 0 || (cell.flags & rule.barred_flags) == 0) return {};
  if (quickly || is_padded(cell)) return {Problem::padded};
  return {(cell.flags & rule.barred_flags & TABI_READ_ONLY) != 0 ? Problem::read_only
                                                                 : Problem::none};
}

// The first thing that is wrong with the cell, which is a tensor. check/pattern.hpp goes on from
// here for the few slots that say more.
TABI_INLINE Misfit fits(const ArrayRule& rule, const TabiValue& cell, u32 checks,
                        Bindings bound = {}) {
  const DLTensor& t = *cell.as.tensor;
  if ((checks & check_soundness) != 0 && rule.spare_bits < 0 &&
      (rule.first.rank >= 0 || rule.choice_count == 0 || !has_bounded_size(t))) {
    return {Problem::undecided};
  }
  if (const Misfit misfit = element_fits(rule, t, bound, checks)) return misfit;
  if (const Misfit misfit = shape_fits(rule, t, bound, checks)) return misfit;
  const DeviceRule device = (checks & check_plainly) != 0 ? DeviceRule::host : rule.options.device;
  if (const Misfit misfit = device_fits(device, t.device, bound, checks)) return misfit;
  return memory_fits(rule, cell, t, checks);
}

// The same out of line, for code that is not hot.
TABI_SMALL TABI_OUTLINE Misfit misfit_of(const ArrayRule& rule, const TabiValue& cell, u32 checks,
                                         Bindings bound = {}) {
  return fits(rule, cell, checks & (check_own | check_shared), bound);
}

}  // namespace tabi::inline v3::detail
