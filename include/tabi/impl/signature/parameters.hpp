// What the overloads of one name must have in common.
#pragma once

#include "tabi/core/element.hpp"
#include "tabi/signature/brief.hpp"
#include "tabi/signature/plan.hpp"

namespace tabi::inline v3::detail {

// Whether a caller gives both the same kind of value, by the same name, and may leave it out to the
// same effect.
TABI_SMALL inline bool is_same_parameter(Slot a, Slot b) {
  const auto default_of = [](Text& out, Slot slot) {
    if (slot.has_default()) print_default(out, slot);
    return out.view();
  };
  Text first;
  Text second;
  return a->kind == b->kind && cell_kind_of(*a.node) == cell_kind_of(*b.node) &&
         (a->kind != Kind::scalar || (a->dtype == dtype_of<u64>) == (b->dtype == dtype_of<u64>)) &&
         a->named == b->named && a.name() == b.name() && a.label() == b.label() &&
         a->owned == b->owned && a->options.writable == b->options.writable &&
         (!has_children(a->kind) || a.size() == b.size()) &&
         default_of(first, a) == default_of(second, b);
}

// `out` has the path so far.
TABI_SMALL inline bool parameters_differ(Text& out, Slot a, Slot b) {
  if (!is_same_parameter(a, b)) {
    out << ": overloads must have the same parameters, found ";
    for (const Slot slot : {a, b}) {
      if (slot->named) out << Escaped{slot.name()} << ": ";
      out << Brief{slot};
      if (slot.has_default()) print_default(out, slot);
      out << (slot.table == a.table ? " and " : "");
    }
    return true;
  }
  for (u32 i = 0; has_children(a->kind) && i < a.size(); ++i) {
    const size_t length = out.view().size();
    if (parameters_differ(out << PathStep{a, i}, a[i], b[i])) return true;
    out.truncate(length);
  }
  return false;
}

// If so, `out` says where and how.
inline bool parameters_differ(Text& out, const Table& a, const Table& b) {
  if (parameters_differ(out << "args", args_of(a), args_of(b))) return true;
  out.clear();
  return parameters_differ(out << "results", results_of(a), results_of(b));
}

}  // namespace tabi::inline v3::detail
