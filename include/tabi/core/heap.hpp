// Counted strings, lists and dicts.
#pragma once

#include <cstring>
#include <new>
#include <string_view>
#include <utility>

#include "tabi/core/cell.hpp"
#include "tabi/core/object.hpp"

namespace tabi::inline v3::detail {

// These return false when memory runs out, and then leave the cell alone.

inline bool new_string(TabiValue& cell, std::string_view text) {
  auto* object = new_object<TabiStringObject>(text.size(), free_object);
  if (object == nullptr) return false;
  char* bytes = bytes_behind<char>(object);
  object->string = {bytes, text.copy(bytes, text.size())};
  set_pointer(cell, TABI_STRING, TABI_COUNTED, &object->string);
  return true;
}

// Its items lie behind it until they outgrow that room.
struct HeapList {
  TabiListObject head;
  size_t capacity;
  HeapList* next_to_destroy;
};

inline TabiListObject* list_object_of(const TabiValue& cell) {
  return reinterpret_cast<TabiListObject*>(tabi_object_of(&cell));
}

inline bool can_change(const TabiValue& container) {
  return is_counted(container) && list_object_of(container)->reserve != nullptr;
}

inline void free_items(HeapList* list) {
  TabiValue* items = list->head.list.items;
  if (items != bytes_behind<TabiValue>(list)) ::operator delete(items);
}

TABI_HIDDEN inline void destroy_list(TabiObject* object);

// The list, if this library made it and nothing else refers to it.
inline HeapList* unique_heap_list(const TabiValue& cell) {
  if (!is_container(cell) || !is_counted(cell)) return nullptr;
  TabiObject* object = tabi_object_of(&cell);
  const bool ours = object->destroy == &destroy_list && is_unique(object);
  return ours ? reinterpret_cast<HeapList*>(object) : nullptr;
}

// Inner lists join a queue, so that depth costs no stack.
TABI_HIDDEN inline void destroy_list(TabiObject* object) {
  auto* queue = reinterpret_cast<HeapList*>(object);
  queue->next_to_destroy = nullptr;
  while (queue != nullptr) {
    HeapList* list = std::exchange(queue, queue->next_to_destroy);
    const TabiValue* item = list->head.list.items;
    for (const TabiValue* end = item + list->head.list.size; item != end; ++item) {
      if (!is_counted(*item)) continue;
      if (HeapList* inner = unique_heap_list(*item)) {
        inner->next_to_destroy = std::exchange(queue, inner);
      } else {
        release(*item);
      }
    }
    free_items(list);
    free_object(&list->head.object);
  }
}

constexpr bool too_many_cells(size_t count) { return count > PTRDIFF_MAX / 4 / sizeof(TabiValue); }

// A list or dict of `size` null cells that never changes once shared.
TABI_OUTLINE bool new_container(TabiValue& cell, u32 kind, size_t size) noexcept {
  if (too_many_cells(size)) return false;
  // At least one cell, so that no other allocation can start where the items would.
  const size_t capacity = size != 0 ? size : 1;
  auto* list = new_object<HeapList>(capacity * sizeof(TabiValue), destroy_list);
  if (list == nullptr) return false;
  list->head.list = {bytes_behind<TabiValue>(list), size};
  list->head.reserve = nullptr;
  list->capacity = capacity;
  for (size_t i = 0; i < size; ++i) set_null(list->head.list.items[i]);
  set_pointer(cell, kind, TABI_COUNTED, &list->head.list);
  return true;
}

// TabiListObject::reserve for a HeapList.
inline int reserve_items(TabiListObject* object, size_t cells) {
  auto* list = reinterpret_cast<HeapList*>(object);
  if (cells <= list->capacity) return 1;
  if (too_many_cells(cells)) return 0;
  const size_t capacity = cells > 2 * list->capacity ? cells : 2 * list->capacity;
  void* items = ::operator new(capacity * sizeof(TabiValue), std::nothrow);
  if (items == nullptr) return 0;
  std::memcpy(items, object->list.items, object->list.size * sizeof(TabiValue));
  free_items(list);
  object->list.items = static_cast<TabiValue*>(items);
  list->capacity = capacity;
  return 1;
}

// Makes `held`, which is null or a counted container, an unshared one with room for `cells`.
inline bool unshare(Cell& held, u32 kind, size_t cells) {
  if (HeapList* list = unique_heap_list(held.raw())) return reserve_items(&list->head, cells) != 0;
  const TabiList old = held.raw().kind == kind ? *held.raw().as.list : TabiList{};
  TabiValue copy;
  if (!new_container(copy, kind, cells > old.size ? cells : old.size)) return false;
  copy.as.list->size = old.size;
  for (size_t i = 0; i < old.size; ++i) copy.as.list->items[i] = Cell::share(old.items[i]).leak();
  held = Cell(copy);
  return true;
}

// Dicts

// Without a call, for the keys that their first byte settles.
TABI_INLINE int compare_keys(std::string_view a, std::string_view b) {
  if (a.empty() || b.empty()) return a.compare(b);
  if (a[0] != b[0]) return static_cast<u8>(a[0]) - static_cast<u8>(b[0]);
  return a.size() == 1 && b.size() == 1 ? 0 : a.compare(b);
}

// The first cell whose key is not below `key`.
inline size_t key_position(const TabiList& dict, std::string_view key) {
  size_t low = 0;
  for (size_t high = dict.size / 2; low < high;) {
    const size_t middle = (low + high) / 2;
    if (compare_keys(string_in(dict.items[2 * middle]), key) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return 2 * low;
}

TABI_INLINE TabiValue* find_value(const TabiList& dict, std::string_view key) {
  for (size_t low = 0, high = dict.size / 2; low < high;) {
    const size_t middle = (low + high) / 2;
    const int order = compare_keys(string_in(dict.items[2 * middle]), key);
    if (order == 0) return &dict.items[(2 * middle) + 1];
    order < 0 ? low = middle + 1 : high = middle;
  }
  return nullptr;
}

// Swaps `value` with the key's, which is null if the key is new. There must be room for a new one.
// False when memory runs out.
TABI_OUTLINE bool swap_entry(TabiList& dict, std::string_view key, Cell& value) {
  const size_t at = key_position(dict, key);
  TabiValue* entry = dict.items + at;
  if (at == dict.size || string_in(entry[0]) != key) {
    TabiValue name;
    if (!new_string(name, key)) return false;
    std::memmove(entry + 2, entry, (dict.size - at) * sizeof(TabiValue));
    dict.size += 2;
    entry[0] = name;
    set_null(entry[1]);
  }
  value = Cell(std::exchange(entry[1], value.leak()));
  return true;
}

// Gives the value of the key, which is there. Releasing that may run code which looks at the dict.
TABI_OUTLINE Cell erase_entry(TabiList& dict, std::string_view key) {
  const size_t at = key_position(dict, key);
  TabiValue* entry = dict.items + at;
  release(entry[0]);
  Cell value(entry[1]);
  dict.size -= 2;
  std::memmove(entry, entry + 2, (dict.size - at) * sizeof(TabiValue));
  return value;
}

TABI_API void sort_by_key(TabiList& dict);

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/core/heap.hpp"
#endif
