// Making checked values outlive their call.
#pragma once

#include "tabi/check/check.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/cell.hpp"
#include "tabi/core/heap.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

TABI_HIDDEN inline constexpr Node any_node = [] {
  Node node;
  node.kind = Kind::any;
  return node;
}();

// The slot that describes a container's items: for an Either, the alternative that it fits, or
// Any if there is none.
TABI_OUTLINE Slot resolved(Slot slot, const TabiValue& container) {
  if (slot->kind != Kind::either) return slot;
  const u32 chosen = first_fit(slot, container);
  return chosen < slot.size() ? slot[chosen] : Slot{slot.table, &any_node};
}

// A list in a typed slot is read without checks, so nobody else may be able to change it. What lies
// in an Any keeps its identity.
TABI_OUTLINE bool can_share(Slot slot, const TabiValue& cell) {
  if (!has_record(cell) || cell.kind == TABI_TENSOR) return true;
  if (!is_counted(cell)) return false;
  if (!is_container(cell)) return true;
  if (!has_items(slot->kind))
    return slot->kind == Kind::any || can_share(resolved(slot, cell), cell);
  if (can_change(cell)) return false;
  for (size_t i = 0; i < cell.as.list->size; ++i) {
    if (!can_share(slot.item(i), cell.as.list->items[i])) return false;
  }
  return true;
}

// Stores a counted `from` in `to`, filling the lists that are laid out there. It shares what it can
// and copies other strings and lists, never tensors. False when memory runs out; `to` is then still
// the caller's to release.
TABI_OUTLINE bool store_owned(Slot slot, const TabiValue& from, TabiValue& to) noexcept {
  const bool in_place =
      from.kind == TABI_LIST && is_record(slot->kind) && is_laid_out(to, slot.size());
  if (!in_place) {
    if (can_share(slot, from)) {
      to = Cell::share(from).leak();
      return true;
    }
    if (from.kind == TABI_STRING) return new_string(to, string_in(from));
    if (slot->kind == Kind::either) return store_owned(resolved(slot, from), from, to);
    if (!new_container(to, from.kind, from.as.list->size)) return false;
  }
  for (size_t i = 0; i < from.as.list->size; ++i) {
    const Slot item = slot->kind == Kind::any ? slot : slot.item(i);
    if (!store_owned(item, from.as.list->items[i], to.as.list->items[i])) return false;
  }
  return true;
}

// These prepare cells to receive the results for a record. False when memory runs out.
inline bool lay_out(Slot slot, TabiValue& cell, Arena& arena);

TABI_INLINE bool lay_out_items(Slot slot, TabiValue* item, Arena& arena) {
  const Node* node = slot.table->nodes + slot->items.first;
  for (const Node* end = node + slot.size(); node != end; ++node, ++item) {
    set_null(*item);
    if (is_record(node->kind) && !lay_out({slot.table, node}, *item, arena)) return false;
  }
  return true;
}

inline bool lay_out(Slot slot, TabiValue& cell, Arena& arena) {
  TabiValue* items = arena.container(cell, TABI_LIST, TABI_DESTINATION, slot.size());
  return items != nullptr && lay_out_items(slot, items, arena);
}

// Allocates a list for each record that the slot is sure to have, unless one is laid out.
TABI_OUTLINE bool make_room(Slot slot, TabiValue& cell) noexcept {
  if (!is_record(slot->kind) || slot->optional) return true;
  if (!is_laid_out(cell, slot.size()) && !new_container(cell, TABI_LIST, slot.size())) return false;
  for (u32 i = 0; i < slot.size(); ++i) {
    if (!make_room(slot[i], cell.as.list->items[i])) return false;
  }
  return true;
}

// Copies the lists laid out in `from`, and the buffers on offer in them.
TABI_OUTLINE bool copy_layout(const TabiValue& from, TabiValue& to, Arena& arena) {
  if ((from.flags & (TABI_DESTINATION | TABI_IN_PLACE | TABI_ALIASED)) == 0) return true;
  if (from.kind != TABI_LIST) {
    to = from;
    return true;
  }
  const size_t size = from.as.list->size;
  if (!is_laid_out(to, size)) {
    if (to.kind != TABI_NULL) return true;
    TabiValue* items = arena.container(to, TABI_LIST, TABI_DESTINATION, size);
    if (items == nullptr) return false;
    for (size_t i = 0; i < size; ++i) set_null(items[i]);
  }
  for (size_t i = 0; i < size; ++i) {
    if (!copy_layout(from.as.list->items[i], to.as.list->items[i], arena)) return false;
  }
  return true;
}

}  // namespace tabi::inline v3::detail
