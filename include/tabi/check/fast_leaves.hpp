// The unrolled check of one value, for a slot that is a constant, so that the compiler folds it to
// a few comparisons. It accepts only what the Checker does, and nearly all of that; "no" means that
// the Checker must decide.
#pragma once

#include <cstdint>

#include "tabi/check/rule.hpp"

namespace tabi::inline v3::detail {

enum class Pass : u8 {
  argument,
  trusted,  // of an argument, only what types cannot show; abi.h says what that is
  result,
  typed,   // of a result that was an Owned value, only what it shares with the call
  output,  // of the caller's buffer for a result
  out,     // of that for an Out, which binds nothing
  trusted_out,
  expressions,   // once the rest has passed
  alternatives,  // of each Either, after that
};

constexpr bool is_output(Pass pass) { return pass == Pass::output || pass == Pass::out; }
constexpr bool is_out(Pass pass) { return pass == Pass::out || pass == Pass::trusted_out; }
// Whether nothing is known of the value yet.
constexpr bool is_untyped(Pass pass) {
  return pass == Pass::argument || pass == Pass::result || is_output(pass);
}

// Arrays

// All that an array's slot says, with no table to go through.
struct ArrayRule : Rule {
  const DType* choices = nullptr;
  const Axis* axes = nullptr;
  const Term* terms = nullptr;  // that the axes refer to
  u32 choice_count = 0;         // 0 for any element type
  i32 variable = no_symbol;     // the element type's
  Options options{};
  i32 spare_bits = -1;
  i32 dynamic_axes = 0;
  u64 aliases = 0;  // as in the Node of an Out; of an argument, its own bit
};

constexpr ArrayRule rule_of(Slot slot) {
  const Slot args = args_of(*slot.table);
  const u32 position = slot.index() - args->items.first;
  const bool is_listable = position < args.size() && position < max_alias_positions;
  return {slot->rule,
          slot.choices(),
          slot.table->axes + slot->items.first,
          slot.table->terms,
          slot.choice_count(),
          slot->variable,
          slot->options,
          spare_bits_of(slot),
          dynamic_axes_of(slot),
          is_listable ? u64{1} << position : slot->aliases};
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
  if (!can_read_shape(t)) return false;
  i64 bits = 128;
  for (int axis = 0; axis < t.ndim; ++axis) {
    if (t.shape[axis] <= 0 || !multiply(bits, t.shape[axis])) return false;
  }
  return true;
}

TABI_INLINE bool type_passes(const ArrayRule& rule, const DLTensor& t) {
  if (has_rank_and_type(t, rule.first)) return true;
  if (rule.choice_count == 1 && rule.first.rank >= 0) return false;
  bool admitted = rule.choice_count == 0;
  for (u32 i = 0; i < rule.choice_count; ++i) admitted = admitted || rule.choices[i] == t.dtype;
  return admitted && (rule.first.rank < 0 || t.ndim == rule.first.rank);
}

TABI_INLINE bool variable_passes(const ArrayRule& rule, const DLTensor& t, i64* values) {
  return rule.variable == no_symbol || bind(values[rule.variable], dtype_value(t.dtype));
}

// Of the bare names; and unless the tensor `is_typed`, of the numbers.
TABI_INLINE bool dims_pass(const ArrayRule& rule, const i64* shape, bool is_typed, i64* values,
                           bool is_bounded = false) {
  return for_all(rule.first.rank, [&](i32 i) TABI_INLINE_LAMBDA {
    const Axis& axis = rule.axes[i];
    if (axis.is_static()) return is_typed || shape[i] == axis.constant;
    if (is_bounded) TABI_ASSUME(shape[i] >= 0);
    return !axis.is_name() || bind(values[rule.terms[axis.terms.first].index], shape[i]);
  });
}

TABI_INLINE bool shape_passes(const ArrayRule& rule, const i64* shape, Pass pass, i64* values) {
  if (rule.first.rank <= 0) return true;
  if (pass == Pass::typed) return dims_pass(rule, shape, true, values);
  // With few extents the bound comes last, where those that equal an earlier one need no test.
  const bool bounds_first = rule.dynamic_axes > 2;
  return (!is_untyped(pass) || shape != nullptr) &&
         (!bounds_first || has_bounded_size(rule, shape)) &&
         dims_pass(rule, shape, !is_untyped(pass), values, bounds_first) &&
         (bounds_first || has_bounded_size(rule, shape));
}

// `shared` is the device of the call's tensors off the host, and is unset while there are none.
TABI_INLINE bool device_passes(DeviceRule rule, DLDevice found, Pass pass, DLDevice& shared) {
  // A type proves that its data is on the host, but not which device has it.
  if (rule == DeviceRule::host && !is_untyped(pass)) return true;
  if (found.device_type == kDLCPU && rule != DeviceRule::cuda) [[likely]] {
    return true;
  }
  if (rule == DeviceRule::host || !is_set(found) || !is_on(found, rule)) return false;
  if (host_can_read(found)) return true;
  if (!is_set(shared)) shared = found;
  return same_device(shared, found);
}

// It reads the shape again, so that the usual call need not keep that in registers.
TABI_INLINE bool is_empty(const volatile DLTensor& t, int rank) {
  return !for_all(rank, [&t](int axis) TABI_INLINE_LAMBDA { return t.shape[axis] != 0; });
}

TABI_INLINE bool memory_passes(const ArrayRule& rule, const TabiValue& cell, const DLTensor& t,
                               Pass pass) {
  const Layout layout = rule.options.layout;
  const int rank = rule.first.rank >= 0 ? rule.first.rank : t.ndim;
  if (t.strides != nullptr) {
    const int dense = layout == Layout::row_major ? rank : (layout == Layout::strided ? 0 : 1);
    if (is_untyped(pass) && misplaced_axis(t, rank, dense) >= 0) return false;
    // No type proves these.
    if (layout != Layout::row_major &&
        (!has_bounded_reach(t, rank) ||
         (rule.options.writable && !has_nested_strides(t, rank) && may_overlap_itself(t)))) {
      return false;
    }
  }
  const auto data = reinterpret_cast<std::uintptr_t>(t.data);
  if (data == 0) [[unlikely]] {
    if (!is_empty(t, rank)) return false;
  }
  // The offset is aligned, and far from overflow. A typed value on the host has none.
  const bool has_none = !is_untyped(pass) && rule.options.device == DeviceRule::host;
  const u64 offset_mask = has_none ? ~u64{0} : rule.alignment_mask | (~u64{0} << 31U);
  if ((data & rule.alignment_mask) != 0 || (t.byte_offset & offset_mask) != 0) return false;
  return !is_untyped(pass) || (cell.flags & rule.barred_flags) == 0;
}

// check/pattern.hpp goes on from here for the few slots that say more.
TABI_INLINE bool array_passes(const ArrayRule& rule, bool owned, const TabiValue& cell, Pass pass,
                              i64* values, DLDevice& device) {
  if (cell.kind != TABI_TENSOR) return false;
  if (is_untyped(pass)) {
    if (is_output(pass) && (cell.flags & TABI_READ_ONLY) != 0) return false;
    const bool must_own = owned || pass == Pass::result;
    if (cell.as.tensor == nullptr) return false;
    if (must_own && !owns_data(cell) && !(pass == Pass::result && cell.flags == TABI_DESTINATION))
      return false;
  }
  const DLTensor& t = *cell.as.tensor;
  if (pass != Pass::typed) {
    if (rule.spare_bits < 0 && (rule.first.rank >= 0 || !has_bounded_size(t))) return false;
    if (rule.choice_count == 0 && !is_known(t.dtype)) return false;
  }
  return (!is_untyped(pass) || type_passes(rule, t)) && variable_passes(rule, t, values) &&
         shape_passes(rule, t.shape, pass, values) &&
         device_passes(rule.options.device, t.device, pass, device) &&
         (pass == Pass::typed || memory_passes(rule, cell, t, pass));
}

// Other values

// `kind` is that of the slot's cells.
TABI_INLINE bool number_passes(u32 kind, DType dtype, const TabiValue& cell) {
  return cell.kind == kind && cell.flags == 0 &&
         (kind == TABI_NULL || is_in_range(cell, kind, dtype));
}

// Whether a string, a handle or a container has its record, and lasts if it must.
TABI_INLINE bool record_passes(u32 kind, const TabiValue& cell, Pass pass) {
  return cell.kind == kind && cell.as.record != nullptr &&
         (pass != Pass::result || (cell.flags & (TABI_COUNTED | TABI_DESTINATION)) != 0);
}

// Of an Any, a string or a handle.
TABI_INLINE bool leaf_passes(Slot slot, const TabiValue& cell, Pass pass) {
  if (slot->kind == Kind::any) {
    const bool must_last = slot->owned || pass == Pass::result || pass == Pass::typed;
    return is_well_formed(cell) && !(has_record(cell) && must_last);
  }
  if (slot->kind == Kind::string)
    return record_passes(TABI_STRING, cell, pass) && is_well_formed(cell);
  if (pass == Pass::typed) return cell.kind == TABI_HANDLE;
  return cell.kind == TABI_HANDLE && is_well_formed(cell) && slot.label() == cell.as.handle->type;
}

TABI_INLINE bool has_items_of(u32 count, const TabiList& list) {
  return list.size == count && list.items != nullptr;
}

// `item(cell)` checks each value of a ListOf or DictOf.
template <class Item>
TABI_INLINE bool each_passes(const TabiList& list, bool keyed, Pass pass, Item item) {
  if (list.items == nullptr) return list.size == 0;
  if (keyed && list.size % 2 != 0) return false;
  for (const TabiValue *cell = list.items, *end = cell + list.size; cell != end; ++cell) {
    if (keyed && (!is_next_key(list, static_cast<size_t>(cell - list.items)) ||
                  (pass == Pass::result && !is_counted(*cell)))) {
      return false;
    }
    if (!item(keyed ? *++cell : *cell)) return false;
  }
  return true;
}

}  // namespace tabi::inline v3::detail
