// What an array's slot says beyond its Rule: the axes beside a Dims, Strides and an AxisOrder.
// To its rule such an array has any rank, or free strides, so the others pay nothing for these.
// A scalar that is a dim or an element type is checked in the same way.
#pragma once

#include <cstdint>

#include "tabi/check/rule.hpp"

namespace tabi::inline v3::detail {

struct Pattern {
  constexpr bool has_dims() const { return variadic != count; }

  // The tensor's axis for dim `i`; for the Dims, its first.
  TABI_INLINE int axis_in(const DLTensor& t, u32 i) const {
    return static_cast<int>(i) + (i > variadic ? t.ndim - static_cast<int>(count) : 0);
  }

  // Dim `i` as the tensor has it.
  TABI_INLINE FoldedAxes folded(const DLTensor& t, u32 i) const {
    const int axis = axis_in(t, i);
    if (i == variadic) return fold_axes(t, axis, t.ndim + 1 - static_cast<int>(count));
    if (t.strides != nullptr) return {t.shape[axis], t.strides[axis]};
    i64 dense = 1;
    for_all((has_dims() ? t.ndim : static_cast<int>(count)) - axis - 1,
            [&](int inner) TABI_INLINE_LAMBDA { return dense *= t.shape[axis + 1 + inner], true; });
    return {t.shape[axis], dense};
  }

  const Axis* axes;
  const Axis* strides;   // if it has them
  const Literal* order;  // likewise
  const Term* terms;
  u32 count;     // of dims
  u32 variadic;  // the place of the Dims, or `count`
  bool has_strides;
  bool has_order;
};

constexpr Pattern pattern_of(Slot slot) {
  const Table& table = *slot.table;
  return {table.axes + slot->items.first,
          table.axes + slot->strides.first,
          table.literals + slot->values.first,
          table.terms,
          slot.size(),
          slot.variadic_axis(),
          slot->strides.count != 0,
          slot->values.count != 0};
}

// Below, `values` has what the call has bound, by symbol. With null, names are passed over.

// A number is compared and a bare name is bound. The solver has the expressions.
TABI_INLINE Problem dim_fits(const Axis& dim, const Term* terms, i64 found, i64* values) {
  if (dim.is_static()) return found == dim.constant ? Problem::none : Problem::extent;
  if (!dim.is_name() || values == nullptr) return Problem::none;
  if (found < 0) return Problem::expression_too_small;
  return bind(values[terms[dim.terms.first].index], found) ? Problem::none : Problem::shared_extent;
}

// Of an Extent or a Flag.
TABI_INLINE Problem extent_fits(const Axis& dim, const Term* terms, i64 found, i64* values) {
  if (found < 0 && !dim.is_static()) return Problem::expression_too_small;
  return dim_fits(dim, terms, found, values);
}

// Of a DTypeOf.
TABI_INLINE Problem dtype_fits(Slot slot, DType found, i64* values) {
  if (slot.choice_count() != 0 ? !slot.admits(found) : !is_known(found)) return Problem::dtype;
  const bool agrees = values == nullptr || bind(values[slot.variable()], dtype_value(found));
  return agrees ? Problem::none : Problem::shared_dtype;
}

TABI_INLINE bool bind_dims(i64* values, u32 symbol, const i64* extents, int rank) {
  if (values[symbol] < 0) {
    values[symbol] = rank;
    values[symbol + 1] = reinterpret_cast<std::intptr_t>(extents);
    return true;
  }
  if (values[symbol] != rank) return false;
  for (int i = 0; i < rank; ++i) {
    if (extents_in(values, symbol)[i] != extents[i]) return false;
  }
  return true;
}

// Of an array with a Dims.
TABI_INLINE Misfit axes_fit(const Pattern& pattern, const DLTensor& t, i64* values) {
  const int rank = t.ndim + 1 - static_cast<int>(pattern.count);
  if (rank < 0) return {Problem::rank};
  Misfit misfit;
  for_all(pattern.count, [&](u32 i) TABI_INLINE_LAMBDA {
    const Axis& dim = pattern.axes[i];
    const i64* extent = t.shape + pattern.axis_in(t, i);
    if (i != pattern.variadic) {
      misfit = {dim_fits(dim, pattern.terms, *extent, values), i};
    } else if (values != nullptr &&
               !bind_dims(values, pattern.terms[dim.terms.first].index, extent, rank)) {
      misfit = {Problem::shared_extent, i};
    }
    return !misfit;
  });
  return misfit;
}

// Whether a tensor with no Defect has the slot's rank, and the extents that are numbers.
inline bool has_shape_of(Slot slot, const DLTensor& t) {
  if (slot->any_rank ? !slot.has_dims() : t.ndim != slot->rule.first.rank) return slot->any_rank;
  return !axes_fit(pattern_of(slot), t, nullptr);
}

// The strides of a dense array with its axes in the pattern's order.
inline void ordered_strides(const Pattern& pattern, const i64* shape, i64* strides) {
  i64 dense = 1;
  for (u32 i = pattern.count; i-- != 0;) {
    const i64 axis = pattern.order[i].bits;
    strides[axis] = dense;
    dense *= shape[axis] != 0 ? shape[axis] : 1;
  }
}

// Of an array with Strides or an AxisOrder, whose axes fit. A stride means nothing on an axis of 1.
// Nor does it in an empty array, for which this must not be believed.
TABI_INLINE Misfit strides_fit(const Pattern& pattern, const DLTensor& t, i64* values) {
  Misfit misfit;
  i64 dense = 1;
  for_all(pattern.count, [&](u32 step) TABI_INLINE_LAMBDA {
    const u32 i =
        pattern.has_order ? static_cast<u32>(pattern.order[pattern.count - 1 - step].bits) : step;
    const FoldedAxes axis = pattern.folded(t, i);
    if (axis.extent <= 1) {
      misfit = {axis.extent == 0 ? Problem::undecided : Problem::none};
    } else if (pattern.has_order) {
      misfit = {axis.stride == dense ? Problem::none : Problem::stride, i};
      dense *= axis.extent;
    } else if (!axis.is_even) {
      misfit = {Problem::uneven, i};
    } else {
      misfit = {dim_fits(pattern.strides[i], pattern.terms, axis.stride, values), i};
    }
    return !misfit;
  });
  return misfit;
}

}  // namespace tabi::inline v3::detail
