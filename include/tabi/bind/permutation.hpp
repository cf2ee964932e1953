// A route that only changes the order of records' items, flattened so that it costs a copy a slot.
#pragma once

#include <span>

#include "tabi/bind/mapping.hpp"

namespace tabi::inline v2::detail {

class Permutation {
 public:
  enum : u8 { max_cells = 128, max_records = 32 };

  // Uninitialised, for one call.
  struct Scratch {
    TabiValue cells[max_cells];  // the root's come first
    TabiList heads[max_records];
    TabiList* sources[max_records];
  };

  // False if the route does more than that, or is too large. A route for results runs from the
  // callee's to the caller's, so it is `reversed` to lay the former out like the latter.
  bool plan(const Mapping& route, u32 size, bool reversed) {
    size_ = size;
    return route.hops.empty() && (route.op == Mapping::Op::pass || add(route, reversed)) &&
           (cells_ == 0 || route.items.size() == size);
  }

  bool is_identity() const { return cells_ == 0; }
  bool is_flat() const { return record_count_ == 0; }

  TABI_INLINE void gather_root(const TabiValue* from, TabiValue* to) const {
    gather_items(from, to, order_, size_);
  }

  // Fills `scratch` from the root's cells. False if a record is not there.
  TABI_INLINE bool gather(const TabiValue* from, u32 wanted_flags, Scratch& scratch) const {
    gather_root(from, scratch.cells);
    size_t at = 0;
    for (const Record& record : std::span(records_, record_count_)) {
      TabiValue& cell = scratch.cells[record.cell];
      TabiList* source = cell.as.list;
      if (cell.kind != TABI_LIST || (cell.flags & wanted_flags) != wanted_flags ||
          source == nullptr || source->size != record.size || source->items == nullptr) {
        return false;
      }
      gather_items(source->items, scratch.cells + record.first, order_ + record.first, record.size);
      scratch.heads[at] = {scratch.cells + record.first, record.size};
      scratch.sources[at] = source;
      set_pointer(cell, TABI_LIST, wanted_flags, scratch.heads + at++);
    }
    return true;
  }

  // Puts back what a callee stored after `gather`.
  TABI_INLINE void scatter(Scratch& scratch, TabiValue* to) const {
    for (size_t at = record_count_; at-- != 0;) {
      const Record& record = records_[at];
      scatter_items(scratch.cells + record.first, scratch.sources[at]->items, order_ + record.first,
                    record.size);
      TabiValue& cell = scratch.cells[record.cell];
      if (cell.kind == TABI_LIST) cell.as.list = scratch.sources[at];
    }
    scatter_items(scratch.cells, to, order_, size_);
  }

 private:
  // One below the root: the cell that refers to it, and its items.
  struct Record {
    size_t cell;
    size_t first;
    size_t size;
  };

  // `size` is not 0. The order is in bytes, which spares a shift.
  TABI_INLINE static void gather_items(const TabiValue* from, TabiValue* to, const u16* order,
                                       size_t size) {
    for (const u16* end = order + size;; ++to) {
      *to = *reinterpret_cast<const TabiValue*>(reinterpret_cast<const char*>(from) + *order);
      if (++order == end) break;
    }
  }
  TABI_INLINE static void scatter_items(const TabiValue* from, TabiValue* to, const u16* order,
                                        size_t size) {
    for (const u16* end = order + size;; ++from) {
      *reinterpret_cast<TabiValue*>(reinterpret_cast<char*>(to) + *order) = *from;
      if (++order == end) break;
    }
  }

  bool add(const Mapping& route, bool reversed) {
    const size_t first = cells_;
    const auto size = static_cast<u32>(route.items.size());
    if (route.op != Mapping::Op::gather || size == 0 || first + size > max_cells) return false;
    cells_ += size;
    for (u32 i = 0; i < size; ++i) {
      const Mapping& item = route.items[i];
      if (item.hops.size() != 1 || item.hops[0].size != size) return false;
      const size_t cell = first + (reversed ? item.hops[0].index : i);
      order_[cell] = static_cast<u16>(sizeof(TabiValue) * (reversed ? i : item.hops[0].index));
      if (item.op == Mapping::Op::pass) continue;
      if (record_count_ == max_records) return false;
      records_[record_count_++] = {cell, cells_, item.items.size()};
      if (!add(item, reversed)) return false;
    }
    return true;
  }

  size_t size_ = 0;  // of the root
  size_t cells_ = 0;
  size_t record_count_ = 0;
  u16 order_[max_cells]{};  // for each cell of the scratch, where it lies in its source
  Record records_[max_records]{};
};

}  // namespace tabi::inline v2::detail
