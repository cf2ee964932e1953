// From a call's results to Values.
#pragma once

#include "tabi/call/store_owned.hpp"
#include "tabi/check/path.hpp"
#include "tabi/core/value.hpp"
#include "tabi/dynamic/own.hpp"
#include "tabi/impl/dynamic/plan.hpp"

namespace tabi::inline v3::detail {

// As `own`, for a result that has been checked. Its dicts get their keys back. With `Takes`, the
// references in lists that the caller laid out are moved, and `from` has none left after a success.
template <bool Takes>
TabiError* rebuild_items(const Plan& plan, Slot slot, const TabiValue& from, TabiValue& to);

template <bool Takes>
TABI_INLINE TabiError* rebuild_value(const Plan& plan, Slot slot, TabiValue& from, TabiValue& to) {
  if (Takes && !is_container(from) && (is_counted(from) || !has_record(from))) [[likely]] {
    return to = from, set_null(from), nullptr;
  }
  if (from.kind == TABI_TENSOR && is_counted(from)) return share(from, to), nullptr;
  if (!is_container(from)) return own(from, to);
  if (Takes && !is_counted(from)) return rebuild_items<Takes>(plan, slot, from, to);
  const Cell taken(Takes ? std::exchange(from, TabiValue{}) : TabiValue{});
  return rebuild_items<false>(plan, slot, Takes ? taken.raw() : from, to);
}

template <bool Takes>
TabiError* rebuild_items(const Plan& plan, Slot slot, const TabiValue& from, TabiValue& to) {
  if (slot->kind == Kind::either) slot = resolved(slot, from);
  if (!has_items(slot->kind)) return own(from, to);
  const TabiList list = *from.as.list;
  const bool keyed = is_keyed(slot->kind);
  if (!new_shared_container(to, keyed ? u32{TABI_DICT} : from.kind,
                            keyed ? 2 * list.size : list.size)) {
    return no_memory();
  }
  TabiValue* out = to.as.list->items;
  const NamedItem* named = plan.names(slot).data();
  for (size_t i = 0; i < list.size; ++i) {
    const size_t index = keyed ? named[i].index : i;
    if (keyed) retain(*out++ = Access::cell(named[i].key).raw());
    if (TabiError* error = rebuild_value<Takes>(plan, slot.item(index), list.items[index], *out++))
      return error;
  }
  return nullptr;
}

inline TabiError* rebuild(const Plan& plan, Slot slot, TabiValue from, TabiValue& to) {
  return rebuild_value<false>(plan, slot, from, to);
}

// Null, the one result, or a List of several.
template <bool Takes = false>
TABI_INLINE TabiError* rebuild_results(const Plan& plan, TabiValue* results, Value& out) {
  const Slot root = results_of(plan.table());
  if (root.size() == 0) return nullptr;
  // It is null, and takes over whatever is built.
  auto& cell = const_cast<TabiValue&>(Access::cell(out).raw());
  return root.size() == 1
             ? rebuild_value<Takes>(plan, root[0], *results, cell)
             : rebuild_items<Takes>(plan, root, Cells(results, root.size()).cell(), cell);
}

}  // namespace tabi::inline v3::detail
