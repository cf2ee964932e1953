#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "tabi/core/value.hpp"
#include "tabi/impl/signature/name_index.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// A named item of a record.
struct NamedItem {
  // Names are short, so a call of memcmp would cost more.
  TABI_INLINE bool is(std::string_view text) const {
    size_t left = text.size();
    if (left != name.size()) return false;
    const char* own = name.data();
    while (left != 0 && text[left - 1] == own[left - 1]) --left;
    return left == 0;
  }

  std::string_view name;
  u32 index;
  Value key;  // the name again, for the dicts of results
};

// A Table, with the places of its keys and keywords, for calls with Values. The table must outlive
// it.
class Plan {
 public:
  explicit Plan(const Table& table) : table_(table), ranges_(table.sizes.nodes) {
    add(args_of(table));
    add(results_of(table));
  }

  const Table& table() const { return table_; }

  // Sorted by name, as a Dict's keys are.
  std::span<const NamedItem> names(Slot record) const {
    const Range range = ranges_[record.index()];
    return std::span(names_).subspan(range.first, range.count);
  }

  // Null if the record has no such item.
  TABI_INLINE const NamedItem* find(Slot record, std::string_view name) const {
    const std::span<const NamedItem> all = names(record);
    if (all.size() > 16) return search(all, name);
    for (const NamedItem& item : all) {
      if (item.is(name)) return &item;
    }
    return nullptr;
  }

 private:
  TABI_OUTLINE static const NamedItem* search(std::span<const NamedItem> all,
                                              std::string_view name) {
    const auto found = std::partition_point(
        all.begin(), all.end(), [name](const NamedItem& item) { return item.name < name; });
    return found != all.end() && found->name == name ? &*found : nullptr;
  }

  void add(Slot slot) {
    const auto first = static_cast<u32>(names_.size());
    for (const auto& [name, i] : names_in(slot))
      names_.push_back({name, i, is_keyed(slot->kind) ? Value(name) : Value()});
    ranges_[slot.index()] = {first, static_cast<u32>(names_.size()) - first};
    for (u32 i = 0; has_children(slot->kind) && i < slot.size(); ++i) add(slot[i]);
  }

  const Table& table_;
  std::vector<Range> ranges_;  // of names_, by the index of a node
  std::vector<NamedItem> names_;
};

}  // namespace tabi::inline v3::detail
