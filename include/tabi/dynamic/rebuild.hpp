// From a call's results to Values.
#pragma once

#include "tabi/call/store_owned.hpp"
#include "tabi/check/path.hpp"
#include "tabi/core/value.hpp"
#include "tabi/dynamic/own.hpp"
#include "tabi/dynamic/plan.hpp"

namespace tabi::inline v2::detail {

// As `own`, for a result that has been checked. Its dicts get their keys back.
TABI_OUTLINE TabiError* rebuild(const Plan& plan, Slot slot, const TabiValue& from, TabiValue& to) {
  if (!is_container(from)) return own(from, to);
  if (!has_items(slot->kind))
    return slot->kind == Kind::either ? rebuild(plan, resolved(slot, from), from, to)
                                      : own(from, to);
  const TabiList& list = *from.as.list;
  const bool keyed = is_keyed(slot->kind);
  if (!new_shared_container(to, keyed ? u32{TABI_DICT} : from.kind,
                            keyed ? 2 * list.size : list.size)) {
    return no_memory();
  }
  TabiValue* out = to.as.list->items;
  for (size_t i = 0; i < list.size; ++i) {
    size_t index = i;
    if (keyed) {
      const NamedItem& named = plan.names(slot)[i];
      Cell(Access::cell(named.key)).leak_to(*out++);
      index = named.index;
    }
    if (TabiError* error = rebuild(plan, slot.item(index), list.items[index], *out++)) return error;
  }
  return nullptr;
}

// Null, the one result, or a List of several.
inline TabiError* rebuild_results(const Plan& plan, const TabiValue& results, Value& out) {
  const Slot root = results_of(plan.table());
  if (root.size() == 0) return nullptr;
  TabiValue cell{};
  TabiError* error = root.size() == 1 ? rebuild(plan, root[0], results.as.list->items[0], cell)
                                      : rebuild(plan, root, results, cell);
  Access::cell(out) = Cell(cell);
  return error;
}

}  // namespace tabi::inline v2::detail
