// A signature, compiled for calls with Values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tabi/check/check.hpp"
#include "tabi/core/value.hpp"
#include "tabi/signature/name_index.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {

// A named item of a record.
struct NamedItem {
  std::string_view name;
  u32 index;
  Value key;  // the name again, for the dicts of results
};

// What a call would otherwise work out each time, by the index of the node. The table must outlive
// it.
class Plan {
 public:
  explicit Plan(const Table& table) : table_(table) {
    add(args_of(table));
    add(results_of(table));
  }

  const Table& table() const { return table_; }

  // Sorted by name, as a Dict's keys are.
  std::span<const NamedItem> names(Slot record) const {
    const Range range = step(record).names;
    return std::span(names_).subspan(range.first, range.count);
  }

  // Null if the record has no such item.
  const NamedItem* find(Slot record, std::string_view name) const {
    const std::span<const NamedItem> all = names(record);
    const auto found = std::partition_point(
        all.begin(), all.end(), [name](const NamedItem& item) { return item.name < name; });
    return found != all.end() && found->name == name ? &*found : nullptr;
  }

  bool holds_arrays(Slot slot) const { return step(slot).holds_arrays; }

  // Whether Values can go to the record's slots just as they are. It knows the usual ones only, as
  // the typed path's FastCheck does; "no" means that the Packer must look.
  TABI_INLINE bool are_usual(Slot record, const TabiValue* cells) const {
    return are_usual(step(record), cells);
  }
  TABI_INLINE bool is_usual(Slot slot, const TabiValue& cell) const {
    return is_usual(step(slot), cell);
  }

 private:
  enum class Usual : u8 { never, anything, integer, floating, array, record, list_of };

  struct Step {
    Usual usual = Usual::never;
    bool holds_arrays = false;
    bool optional = false;
    Range names;
    Range items;
    u64 rank_and_type = 0;
    u64 alignment_mask = 0;
    u64 highest = 0;
  };

  TABI_INLINE bool is_usual(const Step& wanted, const TabiValue& cell) const {
    if (wanted.usual != Usual::array || cell.kind != TABI_TENSOR) {
      return is_usual_other(wanted, cell);
    }
    const DLTensor& t = *cell.as.tensor;
    if (rank_and_type(t) != wanted.rank_and_type || t.device.device_type != kDLCPU ||
        (cell.flags & TABI_PADDED) != 0 ||
        (reinterpret_cast<std::uintptr_t>(address_of(t)) & wanted.alignment_mask) != 0) {
      return false;
    }
    i64 stride = 1;
    for (i64 axis = t.strides != nullptr ? t.ndim : 0; axis-- > 0; stride *= t.shape[axis]) {
      if (t.strides[axis] != stride) return false;
    }
    return true;
  }

  TABI_INLINE bool are_usual(const Step& record, const TabiValue* cells) const {
    const Step* item = steps_.data() + record.items.first;
    for (const Step* end = item + record.items.count; item != end; ++item, ++cells) {
      if (!is_usual(*item, *cells)) return false;
    }
    return true;
  }

  TABI_OUTLINE bool is_usual_other(const Step& wanted, const TabiValue& cell) const {
    if (cell.kind != TABI_LIST) {
      return wanted.usual == Usual::anything || (cell.kind == TABI_NULL && wanted.optional) ||
             (wanted.usual == Usual::floating && cell.kind == TABI_FLOAT) ||
             (wanted.usual == Usual::integer && cell.kind == TABI_INT &&
              cell.as.uinteger <= wanted.highest);
    }
    const TabiList& list = *cell.as.list;
    if (wanted.usual == Usual::record) {
      return list.size == wanted.items.count && are_usual(wanted, list.items);
    }
    if (wanted.usual != Usual::list_of) return wanted.usual == Usual::anything;
    for (size_t i = 0; i < list.size; ++i) {
      if (!is_usual(steps_[wanted.items.first], list.items[i])) return false;
    }
    return true;
  }

  static Step usual_for(Slot slot) {
    Step made;
    made.optional = slot->optional;
    made.items = slot->items;
    if (slot->kind == Kind::array) {
      made.holds_arrays = true;
      if (slot->any_rank || slot.choice_count() != 1 || slot->options.device == DeviceRule::cuda) {
        return made;
      }
      made.usual = Usual::array;
      made.rank_and_type = rank_and_type(slot.size(), slot.choice(0));
      made.alignment_mask = alignment_of(slot->options, slot.choice(0)) - 1;
    } else if (slot->kind == Kind::scalar && slot->dtype.code != kDLBool) {
      made.usual = is_float(slot->dtype) ? Usual::floating : Usual::integer;
      made.highest = is_float(slot->dtype) ? 0 : highest_of(slot->dtype);
    } else if (!has_items(slot->kind)) {
      made.usual = Usual::anything;
    } else if (!is_keyed(slot->kind) && slot->kind != Kind::dict_of) {
      made.usual = is_record(slot->kind) ? Usual::record : Usual::list_of;
    }
    return made;
  }

  size_t index_of(Slot slot) const { return static_cast<size_t>(slot.node - table_.nodes); }
  const Step& step(Slot slot) const { return steps_[index_of(slot)]; }

  void add(Slot slot) {
    const u32 items = has_items(slot->kind) ? slot.size() : 0;
    Step made = usual_for(slot);
    made.names.first = static_cast<u32>(names_.size());
    for (const auto& [name, i] : names_in(slot)) {
      names_.push_back({name, i, is_keyed(slot->kind) ? Value(name) : Value()});
      ++made.names.count;
    }
    for (u32 i = 0; i < items; ++i) {
      add(slot[i]);
      made.holds_arrays = made.holds_arrays || holds_arrays(slot[i]);
    }
    if (index_of(slot) >= steps_.size()) steps_.resize(index_of(slot) + 1);
    steps_[index_of(slot)] = made;
  }

  const Table& table_;
  std::vector<Step> steps_;
  std::vector<NamedItem> names_;
};

}  // namespace tabi::inline v2::detail
