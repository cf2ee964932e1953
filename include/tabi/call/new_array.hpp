// New arrays in the layout that a slot asks for: those of `empty`, of an Out and of a conversion.
#pragma once

#include "tabi/check/check.hpp"
#include "tabi/core/context.hpp"

namespace tabi::inline v3::detail {

// Makes `out` an array for the slot, with the device, type and shape of `like`. `values` has what
// the call has bound, and gains the names of the strides that were free; null if there is no call.
TABI_API TabiError* new_array(Cell& out, Slot slot, const Context& context, const DLTensor& like,
                              i64* values);

// The strides that such an array gets, if its slot has its own layout and it is not empty.
TABI_COLD_API TabiError* choose_strides(Slot slot, const DLTensor& like, i64* values, i64* strides);

// Whether an array's strides fit a slot that has its own layout. Only then do they bind their
// names. The array has the rank of the slot.
TABI_COLD_API bool takes_strides(Slot slot, const DLTensor& t, i64* values);

// Whether, taken on its own, the array has the rank of such a slot and not its strides.
inline bool is_misplaced(Slot slot, const DLTensor& t) {
  const auto rank = static_cast<u32>(t.ndim);
  return (slot->any_rank ? rank + 1 >= slot.size() : rank == slot.size()) &&
         !takes_strides(slot, t, nullptr);
}

// Gives each array of the Outs that has none yet the buffer on offer in its cell, or a new one. The
// arguments have been checked, and have bound `values`. After an error the cells are the caller's
// to release.
TABI_API TabiError* provide_outs(const Table& table, const TabiContext* context,
                                 const TabiValue* args, i64* values, TabiValue* results) noexcept;

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/call/new_array.hpp"
#endif
