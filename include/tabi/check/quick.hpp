// The fast path's checks of one value. They accept only what the Checker does, and nearly all of
// that; "no" means that the Checker must decide. descriptors/fast_check.hpp unrolls them over a
// signature while compiling, and QuickLoop runs them over a wide one.
#pragma once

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

// The keys before cell `at` are known to be in order.
inline bool is_next_key(const TabiList& dict, size_t at) {
  const TabiValue& key = dict.items[at];
  return key.kind == TABI_STRING && is_well_formed(key) &&
         (at == 0 || string_in(dict.items[at - 2]) < string_in(key));
}

TABI_INLINE bool array_passes(const ArrayRule& rule, bool owned, const TabiValue& cell, Pass pass,
                              Bindings bound) {
  if (cell.kind != TABI_TENSOR) return false;
  u32 checks = check_quickly | check_shared;
  if (pass != Pass::typed) checks |= check_soundness;
  if (pass == Pass::argument || pass == Pass::result || is_output(pass)) {
    if (is_output(pass) && (cell.flags & TABI_READ_ONLY) != 0) return false;
    const bool must_own = owned || pass == Pass::result;
    if (cell.as.tensor == nullptr) return false;
    if (must_own && !owns_data(cell) && !(pass == Pass::result && cell.flags == TABI_DESTINATION))
      return false;
    checks |= check_own;
  }
  return !fits(rule, cell, checks, bound);
}

// Of a plain sum, with at most one unknown that stands in it once.
TABI_INLINE bool sum_passes(Expression sum, i64 extent, i64* values) {
  i64* unknown = nullptr;
  for (const Term* term = sum.terms; term != sum.terms + sum.size; ++term) {
    if (term->op == Op::name && values[term->index] < 0) {
      if (std::exchange(unknown, values + term->index) != nullptr) return false;
    } else {
      extent -= term->op == Op::name ? values[term->index] : term->number;
      if (extent < 0) return false;
    }
  }
  return unknown != nullptr ? (*unknown = extent, true) : extent == 0;
}

TABI_INLINE bool expressions_pass(const ArrayRule& rule, const TabiValue& cell, i64* values) {
  return for_all(rule.first.rank, [&](i32 i) TABI_INLINE_LAMBDA {
    const Range terms = rule.axes[i].terms;
    return terms.count <= 1 ||
           sum_passes({rule.terms + terms.first, terms.count}, cell.as.tensor->shape[i], values);
  });
}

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

// For a signature that a host of ABI 1.0 could read. It trusts nothing, so its pass is `argument`,
// `result` or `expressions`.
struct QuickLoop {
  TABI_OUTLINE bool items(Slot record, const TabiValue* cells) const {
    for (u32 i = 0; i < record.size(); ++i) {
      if (!value(record[i], cells[i])) return false;
    }
    return true;
  }

  const ArrayRule* rules;  // by the index of the node
  Bindings bound;
  Pass pass;

 private:
  bool value(Slot slot, const TabiValue& cell) const {
    if (slot->optional && cell.kind == TABI_NULL) return !is_counted(cell);
    if (slot->kind == Kind::array) {
      const ArrayRule& rule = rules[slot.index()];
      if (pass == Pass::expressions) return expressions_pass(rule, cell, bound.values);
      return array_passes(rule, slot->owned || pass == Pass::result, cell, Pass::argument, bound);
    }
    const u32 kind = cell_kind_of(*slot.node);
    if (slot->kind == Kind::null || slot->kind == Kind::scalar)
      return number_passes(kind, slot->dtype, cell);
    if (!has_items(slot->kind)) return leaf_passes(slot, cell, pass);
    if (!record_passes(kind, cell, pass)) return false;
    const TabiList& list = *cell.as.list;
    if (is_record(slot->kind)) return has_items_of(slot.size(), list) && items(slot, list.items);
    return each_passes(list, kind == TABI_DICT, pass,
                       [&](const TabiValue& item) { return items(slot, &item); });
  }
};

}  // namespace tabi::inline v3::detail
