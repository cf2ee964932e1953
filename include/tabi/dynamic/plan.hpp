// A signature, compiled for calls with Values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tabi/check/rule.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/value.hpp"
#include "tabi/signature/name_index.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// The parts of a rule that a conversion can mend.
enum : u16 { convertible_checks = check_element | check_memory };

// A named item of a record.
struct NamedItem {
  // Names are short, so a call of memcmp would cost more.
  TABI_INLINE bool is(std::string_view text) const {
    size_t left = text.size();
    if (left != name.size()) return false;
    while (left != 0 && text[left - 1] == name[left - 1]) --left;
    return left == 0;
  }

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
  bool has_keys(Slot slot) const { return step(slot).has_keys; }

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

  // The way to a tentative call: copies the arguments, with each dict as the list of its values,
  // and looks at nothing else. Null unless each has just its slot's keys.
  TABI_INLINE const TabiValue* without_keys(const TabiValue* args, size_t count,
                                            Arena& arena) const {
    if (!steps_[Builder::args_node].has_keys) return args;
    auto* copy = arena.take<TabiValue>(count);
    const Step* item = steps_.data() + steps_[Builder::args_node].items.first;
    for (size_t i = 0; copy != nullptr && i != count; ++i, ++item) {
      copy[i] = args[i];
      if (item->has_keys && !drop_keys(*item, copy[i], arena)) return nullptr;
    }
    return copy;
  }

 private:
  // Which Values are ready.
  enum class Ready : u8 { none, all, integer, floating, array, cuda_array, record, list_of, dict };

  struct Step {
    Ready ready = Ready::none;
    bool holds_arrays = false;
    bool has_keys = false;  // at any depth
    bool has_inner_keys = false;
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

  TABI_OUTLINE bool drop_keys(const Step& wanted, TabiValue& cell, Arena& arena) const {
    const bool keyed = wanted.ready == Ready::dict;
    if (wanted.ready == Ready::none || cell.kind != (keyed ? TABI_DICT : TABI_LIST))
      return cell.kind == TABI_NULL;
    const TabiList given = *cell.as.list;
    const size_t size = wanted.ready == Ready::list_of ? given.size : wanted.items.count;
    TabiValue* to = given.size == (keyed ? 2 * size : size)
                        ? arena.container(cell, TABI_LIST, 0, size)
                        : nullptr;
    if (to == nullptr) return false;
    const TabiValue* from = given.items;
    if (keyed) {
      const NamedItem* name = names_.data() + wanted.names.first;
      for (const NamedItem* end = name + size; name != end; ++name, from += 2) {
        if (from->kind != TABI_STRING || !name->is(string_in(*from))) return false;
        to[name->index] = from[1];
      }
    }
    for (size_t i = 0; !keyed && i != size; ++i) to[i] = from[i];
    for (size_t i = 0; wanted.has_inner_keys && i != size; ++i) {
      const Step& item = steps_[wanted.items.first + (wanted.ready == Ready::list_of ? 0 : i)];
      if (item.has_keys && !drop_keys(item, to[i], arena)) return false;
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
    } else if (is_keyed(slot->kind)) {
      made.ready = Ready::dict;
    } else if (slot->kind != Kind::either && slot->kind != Kind::dict_of) {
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
      made.has_inner_keys = made.has_inner_keys || has_keys(slot[i]);
      made.holds_arrays = made.holds_arrays || (has_items(slot->kind) && holds_arrays(slot[i]));
    }
    made.has_keys = is_keyed(slot->kind) || made.has_inner_keys;
    if (slot.index() >= steps_.size()) steps_.resize(slot.index() + 1);
    steps_[slot.index()] = made;
  }

  const Table& table_;
  std::vector<Step> steps_;
  std::vector<NamedItem> names_;
};

}  // namespace tabi::inline v3::detail
