// Changed copies of a signature.
#pragma once

#include <utility>

#include "tabi/signature/name_index.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v2::detail {

// The copy has every node and axis at its old index.
inline Builder copy_of(const Table& table) {
  Builder copy;
  const auto reach = [](auto& buffer, const auto* source, Range range) {
    const u32 end = range.first + range.count;
    if (end > buffer.size()) buffer.append(source + buffer.size(), end - buffer.size());
  };
  const auto visit = [&](Slot slot) {
    reach(copy.text, table.text, slot->name);
    reach(copy.text, table.text, slot->label);
    if (has_items(slot->kind)) reach(copy.nodes, table.nodes, slot->items);
    if (slot->kind != Kind::array) return false;
    reach(copy.axes, table.axes, slot->items);
    for (u32 i = 0; i < slot.size(); ++i) reach(copy.terms, table.terms, slot.axis(i).terms);
    return false;
  };
  for (const u32 root : {Builder::args_node, Builder::results_node}) {
    copy.nodes[root] = table.nodes[root];
    any_slot(Slot{&table, table.nodes + root}, visit);
  }
  copy.symbols.append(table.symbols, table.symbol_count);
  for (u32 i = 0; i < table.symbol_count; ++i) {
    reach(copy.text, table.text, table.symbols[i].name);
    reach(copy.choices, table.choices, table.symbols[i].choices);
  }
  return copy;
}

// The order in which dict values travel when the other side does not name them.
inline Signature with_sorted_keys(const Table& table) {
  Builder copy = copy_of(table);
  // By the original's nodes, because sorting moves the copy's.
  for (u32 i = 0; i < copy.nodes.size(); ++i) {
    const Slot record{&table, table.nodes + i};
    if (!is_keyed(record->kind)) continue;
    u32 next = record->items.first;
    for (const auto& [name, item] : names_in(record)) copy.nodes[next++] = *record[item].node;
  }
  return {{}, std::move(copy)};
}

inline void forget_dim_names(Builder& builder) {
  for (Axis& axis : builder.axes) {
    if (!axis.is_static()) axis = {};
  }
}

inline Signature without_dim_names(const Table& table) {
  Builder copy = copy_of(table);
  forget_dim_names(copy);
  return {{}, std::move(copy)};
}

}  // namespace tabi::inline v2::detail
