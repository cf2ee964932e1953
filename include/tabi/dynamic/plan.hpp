// A signature, compiled for calls with Values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tabi/check/rule.hpp"
#include "tabi/core/value.hpp"
#include "tabi/signature/name_index.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {

// The parts of a rule that a conversion can mend.
enum : u16 { convertible_checks = check_element | check_memory };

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

  // As takes_buffers.
  bool holds_arrays(Slot slot) const { return step(slot).holds_arrays; }

  const ArrayRule& rule(Slot slot) const { return step(slot).rule; }

  // The fast path: whether Values can go to the slots just as they are, for the callee to check.
  // "No" means that the Packer must look.
  TABI_INLINE bool are_ready(Slot record, const TabiValue* cells) const {
    return are_ready(step(record), cells);
  }
  TABI_INLINE bool is_ready(Slot slot, const TabiValue& cell) const {
    return is_ready(step(slot), cell);
  }
  // Whether a tensor is ready for an array slot, and on the host. "No" means only "look again".
  TABI_INLINE bool is_plain(Slot slot, const TabiValue& cell) const {
    return step(slot).ready == Ready::array && is_plain(step(slot), cell);
  }

 private:
  // Which Values are ready.
  enum class Ready : u8 { none, all, integer, floating, array, cuda_array, record, list_of };

  struct Step {
    Ready ready = Ready::none;
    bool holds_arrays = false;
    bool optional = false;
    Range names;      // of names_
    Range items;      // of steps_
    u64 highest = 0;  // of an integer that needs no second look
    ArrayRule rule;
  };

  TABI_INLINE bool is_ready(const Step& wanted, const TabiValue& cell) const {
    if (cell.kind != TABI_TENSOR) return is_ready_otherwise(wanted, cell);
    if (wanted.ready == Ready::array && is_plain(wanted, cell)) [[likely]] {
      return true;
    }
    return is_ready_tensor(wanted, cell);
  }

  TABI_INLINE static bool is_plain(const Step& wanted, const TabiValue& cell) {
    return !fits(wanted.rule, cell, u32{convertible_checks} | check_quickly | check_plainly);
  }

  TABI_INLINE bool are_ready(const Step& record, const TabiValue* cells) const {
    const Step* item = steps_.data() + record.items.first;
    for (const Step* end = item + record.items.count; item != end; ++item, ++cells) {
      if (!is_ready(*item, *cells)) return false;
    }
    return true;
  }

  TABI_INLINE bool is_ready_otherwise(const Step& wanted, const TabiValue& cell) const {
    if (cell.kind == TABI_LIST) return is_ready_list(wanted, *cell.as.list);
    return wanted.ready == Ready::all || (cell.kind == TABI_NULL && wanted.optional) ||
           (wanted.ready == Ready::floating && cell.kind == TABI_FLOAT) ||
           (wanted.ready == Ready::integer && cell.kind == TABI_INT &&
            cell.as.uinteger <= wanted.highest);
  }

  TABI_OUTLINE bool is_ready_list(const Step& wanted, const TabiList& list) const {
    if (wanted.ready == Ready::record) {
      return list.size == wanted.items.count && are_ready(wanted, list.items);
    }
    if (wanted.ready != Ready::list_of) return wanted.ready == Ready::all;
    const Step& item = steps_[wanted.items.first];
    for (const TabiValue *cell = list.items, *end = cell + list.size; cell != end; ++cell) {
      if (!is_ready(item, *cell)) return false;
    }
    return true;
  }

  TABI_OUTLINE static bool is_ready_tensor(const Step& wanted, const TabiValue& cell) {
    if (wanted.ready != Ready::array && wanted.ready != Ready::cuda_array) {
      return wanted.ready == Ready::all;
    }
    return !fits(wanted.rule, cell, u32{convertible_checks} | check_quickly);
  }

  static Step step_for(Slot slot) {
    Step made;
    made.optional = slot->optional;
    made.items = slot->items;
    if (slot->kind == Kind::array) {
      made.ready = slot->options.device == DeviceRule::cuda ? Ready::cuda_array : Ready::array;
      if (slot.has_own_layout()) made.ready = Ready::none;
      made.holds_arrays = true;
      made.rule = rule_of(slot);
    } else if (slot->kind == Kind::scalar && slot->dtype.code != kDLBool) {
      made.ready = is_float(slot->dtype) ? Ready::floating : Ready::integer;
      made.highest = is_float(slot->dtype) ? 0 : highest_of(slot->dtype);
    } else if (slot->kind == Kind::dtype) {
      made.ready = Ready::integer;
      made.highest = UINT32_MAX;
    } else if (!has_children(slot->kind)) {
      made.ready = Ready::all;
    } else if (slot->kind != Kind::either && !is_keyed(slot->kind) && slot->kind != Kind::dict_of) {
      made.ready = is_record(slot->kind) ? Ready::record : Ready::list_of;
    }
    return made;
  }

  const Step& step(Slot slot) const { return steps_[slot.index()]; }

  void add(Slot slot) {
    const u32 items = has_children(slot->kind) ? slot.size() : 0;
    Step made = step_for(slot);
    made.names.first = static_cast<u32>(names_.size());
    for (const auto& [name, i] : names_in(slot)) {
      names_.push_back({name, i, is_keyed(slot->kind) ? Value(name) : Value()});
      ++made.names.count;
    }
    for (u32 i = 0; i < items; ++i) {
      add(slot[i]);
      made.holds_arrays = made.holds_arrays || (has_items(slot->kind) && holds_arrays(slot[i]));
    }
    if (slot.index() >= steps_.size()) steps_.resize(slot.index() + 1);
    steps_[slot.index()] = made;
  }

  const Table& table_;
  std::vector<Step> steps_;
  std::vector<NamedItem> names_;
};

}  // namespace tabi::inline v2::detail
