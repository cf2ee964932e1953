// A copy of a call's cells that outlives those, and that nobody else can change.
#pragma once

#include <cstring>

#include "tabi/call/into_call.hpp"
#include "tabi/call/store_owned.hpp"

namespace tabi::inline v3::detail {

// It shares what has an owner, and copies all else but a tensor's data. A container in an Any keeps
// its identity. What is malformed or too deep becomes a cell that a check is sure to refuse.
class KeptCells {
 public:
  // Of the items of a record. Null when memory runs out.
  TABI_SMALL TabiValue* keep(Slot record, const TabiValue* cells) {
    auto* kept = arena_.take<TabiValue>(record.size());
    const bool is_whole = kept != nullptr && for_all(record.size(), [&](u32 i) {
                            Walk walk;
                            return keep(record[i], cells[i], kept[i], walk);
                          });
    return is_whole ? kept : nullptr;
  }

 private:
  TABI_SMALL bool keep(Slot slot, const TabiValue& from, TabiValue& to, Depth depth) {
    to = from;
    if (from.kind == Assignment::kind)
      return (to.as.record = copy(static_cast<const Assignment*>(from.as.record), 1)) != nullptr;
    if (!has_record(from)) return true;
    if (!is_well_formed(from)) return to.as.record = nullptr, true;
    if (is_counted(from) && (!is_container(from) || slot->kind == Kind::any))
      return arena_.hold(Cell::share(from), to);
    to.flags &= ~u32{TABI_COUNTED};
    if (from.kind == TABI_STRING) {
      to.as.string = copy(from.as.string, 1);
      return to.as.string != nullptr &&
             (to.as.string->data = copy(from.as.string->data, from.as.string->size)) != nullptr;
    }
    if (from.kind == TABI_TENSOR) return (to.as.tensor = copy(*from.as.tensor)) != nullptr;
    const TabiList& list = *from.as.list;
    if (!has_items(slot->kind) && !depth.admits(list.size)) return to.as.record = nullptr, true;
    TabiValue* items = arena_.container(to, from.kind, to.flags, list.size);
    return items != nullptr && for_all(list.size, [&](size_t i) {
             const bool has_slot =
                 is_open(slot->kind) || (is_record(slot->kind) && i < slot.size());
             return has_slot ? keep(slot.item(i), list.items[i], items[i], depth)
                             : keep({slot.table, slot->kind == Kind::any ? slot.node : &no_node},
                                    list.items[i], items[i], depth.inner());
           });
  }

  DLTensor* copy(const DLTensor& from) {
    DLTensor* t = copy(&from, 1);
    if (t == nullptr) return nullptr;
    const size_t rank = can_read_shape(from) ? static_cast<size_t>(from.ndim) : 0;
    for (i64** numbers : {&t->shape, &t->strides}) {
      if (*numbers == nullptr) continue;
      *numbers = copy(*numbers, rank);
      if (*numbers == nullptr) return nullptr;
    }
    return t;
  }

  template <class T>
  T* copy(const T* from, size_t count) {
    T* to = arena_.take<T>(count);
    if (to != nullptr && count != 0) std::memcpy(to, from, count * sizeof(T));
    return to;
  }

  // For what lies in an Either, or where the signature has no container.
  TABI_HIDDEN static constexpr Node no_node{};

  Arena arena_;
};

}  // namespace tabi::inline v3::detail
