// From cells to Values.
#pragma once

#include "tabi/check/explain.hpp"
#include "tabi/core/value.hpp"
#include "tabi/dynamic/plan.hpp"

namespace tabi::inline v2::detail {

// These leave `to` for the caller to release, also when they fail.

// Shares tensors, handles and the containers that can change. The other containers become ones that
// can, and what is borrowed is copied, though never a tensor's data.
TABI_OUTLINE TabiError* own(const TabiValue& from, TabiValue& to, Depth depth = Walk()) {
  if (!is_well_formed(from)) {
    return fail(ErrorCode::malformed, Text()
                                          << "expected a well-formed value, got " << Summary{from});
  }
  if (!has_record(from) || (is_counted(from) && (!is_container(from) || can_change(from)))) {
    Cell::share(from).leak_to(to);
    return nullptr;
  }
  if (from.kind == TABI_STRING) return new_string(to, string_in(from)) ? nullptr : no_memory();
  if (from.kind == TABI_TENSOR) {
    return new_tensor(to, *from.as.tensor,
                      (from.flags & (TABI_READ_ONLY | TABI_PADDED)) | TABI_UNOWNED, nullptr,
                      nullptr);
  }
  if (!depth.admits(from.as.list->size))
    return fail(ErrorCode::limit, Text() << "a value " << TooDeep{});
  const TabiList& list = *from.as.list;
  if (!new_shared_container(to, from.kind, list.size)) return no_memory();
  for (size_t i = 0; i < list.size; ++i) {
    if (from.kind == TABI_DICT && i % 2 == 0 && !is_next_key(list, i)) {
      return fail(
          ErrorCode::malformed,
          Text() << "expected a dict whose keys are strings, each once, got " << Summary{from});
    }
    if (TabiError* error = own(list.items[i], to.as.list->items[i], depth.inner())) return error;
  }
  return nullptr;
}

// The same for a result that has been checked, whose dicts get their keys back.
TABI_OUTLINE TabiError* rebuild(const Plan& plan, Slot slot, const TabiValue& from, TabiValue& to) {
  if (!has_items(slot->kind) || !is_container(from)) return own(from, to);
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
