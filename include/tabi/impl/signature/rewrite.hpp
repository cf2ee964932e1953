// Changed copies of a signature.
#pragma once

#include <utility>

#include "tabi/impl/signature/name_index.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3::detail {

// The order in which dict values travel when the other side does not name them. A dict that the
// callee spreads over its `result_count` results never travels, and stays as it is.
inline Signature with_sorted_keys(const Table& table, size_t result_count) {
  const Slot results = results_of(table);
  const Node* spread =
      results.size() == 1 && results[0].size() == result_count ? results[0].node : nullptr;
  Builder copy = copy_of(table);
  // By the original's nodes, because sorting moves the copy's.
  for (u32 i = 0; i < copy.nodes.size(); ++i) {
    const Slot record{&table, table.nodes + i};
    if (!is_keyed(record->kind) || record.node == spread) continue;
    u32 next = record->items.first;
    for (const auto& [name, item] : names_in(record)) copy.nodes[next++] = *record[item].node;
  }
  return {{}, std::move(copy)};
}

// With the results at `places` alone, which the callee then returns whether or not they were Outs.
template <class Places>
Signature only_results(const Table& table, const Places& places) {
  Builder copy = copy_of(table);
  u32 next = copy.add_items(Builder::results_node, places.size());
  for (const auto place : places) {
    copy.nodes[next] = *results_of(table)[place].node;
    copy.nodes[next].aliases = 0;
    copy.nodes[next++].out = false;
  }
  return {{}, std::move(copy)};
}

// With them go the conditions, the scratch, and what a Dims says of the axes beside it.
inline void forget_dim_names(Builder& builder) {
  const Table table = builder.table();
  for (Node& node : builder.nodes) {
    if (Slot{&table, &node}.has_dims()) node.items = node.strides = {};
    if (node.kind == Kind::scalar) node.items = {};
    node.out = false;
    node.aliases = 0;
  }
  for (Axis& axis : builder.axes) {
    if (!axis.is_static()) axis = {};
  }
  builder.conditions = {};
  builder.scratch = {};
}

inline Signature without_dim_names(const Table& table) {
  Builder copy = copy_of(table);
  forget_dim_names(copy);
  return {{}, std::move(copy)};
}

}  // namespace tabi::inline v3::detail
