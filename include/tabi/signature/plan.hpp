// Makes a Table the plan of its calls: each node gets the Rule that a check would otherwise work
// out every time.
#pragma once

#include "tabi/signature/solve_order.hpp"

namespace tabi::inline v3::detail {

// The kind of cell that carries a slot; null for one that takes several.
constexpr u32 cell_kind_of(const Node& node) {
  switch (node.kind) {
    case Kind::null:
    case Kind::any:
    case Kind::either: return TABI_NULL;
    case Kind::dtype: return TABI_INT;
    case Kind::scalar:
      if (is_integer(node.dtype)) return TABI_INT;
      return is_float(node.dtype) ? TABI_FLOAT : TABI_BOOL;
    case Kind::string: return TABI_STRING;
    case Kind::handle: return TABI_HANDLE;
    case Kind::array: return TABI_TENSOR;
    case Kind::dict_of: return TABI_DICT;
    case Kind::list_of:
    case Kind::list:
    case Kind::tuple:
    case Kind::dict:
    case Kind::kwargs:
    case Kind::args:
    case Kind::results: break;
  }
  return TABI_LIST;
}

constexpr u32 alignment_of(const Options& options, DType dtype) {
  return options.alignment > alignment_of(dtype) ? options.alignment : alignment_of(dtype);
}

// No tensor's size overflows if all its dynamic extents together have this many bits. It is
// negative if the slot sets no such bound.
constexpr i32 spare_bits_of(Slot array) {
  if (array->any_rank) return -1;
  i32 bits = 62 - 7;  // no element has more than 2^7 bits
  for (u32 i = 0; i < array.size(); ++i) {
    for (i64 rest = array.axis(i).constant - 1; rest > 0; rest /= 2) --bits;
  }
  return bits;
}

constexpr i32 dynamic_axes_of(Slot array) {
  i32 count = 0;
  for (u32 i = 0; i < array.size(); ++i) count += array.axis(i).is_static() ? 0 : 1;
  return count;
}

constexpr Rule array_rule(Slot slot) {
  Rule rule{.first = {slot->any_rank ? -1 : static_cast<i32>(slot.size()), {0, 0, 1}},
            .barred_flags = slot->options.writable ? u32{TABI_READ_ONLY} : 0,
            .says_more = slot->options.disjoint || slot.has_dims() || slot.has_own_layout(),
            .takes_buffers = true};
  for (u32 i = slot.choice_count(); i-- != 0;) {
    rule.first.dtype = slot.choice(i).dl();
    rule.alignment_mask |= alignment_of(slot->options, slot.choice(i)) - 1;
    if (is_packed(slot.choice(i))) rule.barred_flags |= TABI_PADDED;
  }
  if (slot.choice_count() == 0) {
    rule.alignment_mask = alignment_of(slot->options, DType(kDLFloat, 64)) - 1;
    rule.barred_flags |= TABI_PADDED;
  }
  for (u32 i = 0; i < slot.size(); ++i)
    rule.says_more = rule.says_more || slot.axis(i).is_expression();
  if (!slot->owned && slot->options.device != DeviceRule::cuda) rule.usual_device = kDLCPU;
  if (const i32 bits = spare_bits_of(slot); bits >= 0 && slot.choice_count() != 0) {
    const i32 axes = dynamic_axes_of(slot);
    rule.extent_limit = u64{1} << (axes != 0 ? bits / axes : bits);
  }
  return rule;
}

constexpr void make_plan(Slot slot, Node* nodes) {
  Rule rule = slot->kind == Kind::array ? array_rule(slot) : Rule{};
  rule.cell_kind = static_cast<u8>(cell_kind_of(*slot.node));
  rule.has_keys = is_keyed(slot->kind);
  for (u32 i = 0; has_children(slot->kind) && i < slot.size(); ++i) {
    make_plan(slot[i], nodes);
    rule.has_keys = rule.has_keys || slot[i]->rule.has_keys;
    // What is in an Either has no place of its own.
    if (has_items(slot->kind) && slot[i]->rule.takes_buffers) rule.takes_buffers = true;
  }
  nodes[slot.index()].rule = rule;
}

// Whether each Out has only numbers, and bare names that every call's arguments bind.
constexpr bool has_plain_outs(const Table& table) {
  if (returned_count(table) == results_of(table).size()) return true;
  Buffer<bool> is_bound;
  is_bound.extend(table.sizes.symbols);
  each_slot(args_of(table), Presence::always, [&](Slot slot) {
    if (slot.has_variable()) is_bound[slot.variable()] = true;
    each_dim(slot, false, [&](const Axis& dim) {
      if (dim.is_name()) is_bound[static_cast<u32>(dim.symbol)] = true;
    });
  });
  bool is_plain = true;
  for (u32 i = returned_count(table); i < results_of(table).size(); ++i) {
    each_slot(results_of(table)[i], Presence::alternatives, [&](Slot slot) {
      is_plain = is_plain && (!slot.has_variable() || is_bound[slot.variable()]);
      each_dim(slot, false, [&](const Axis& dim) {
        is_plain = is_plain &&
                   (dim.is_static() || (dim.is_name() && is_bound[static_cast<u32>(dim.symbol)]));
      });
    });
  }
  return is_plain;
}

// The last step in building a Table.
constexpr Table make_plan(Builder& built) {
  const Table table = built.table();
  for (Axis& axis : built.axes) {
    axis.symbol = axis.is_name() ? static_cast<i32>(table.expression(axis).top().index) : no_symbol;
  }
  make_plan(args_of(table), built.nodes.data());
  make_plan(results_of(table), built.nodes.data());
  for (u32 i = 0; i < table.scratch.count; ++i) make_plan(scratch_of(table, i), built.nodes.data());
  built.nodes[Builder::args_node].rule.says_more =
      table.sizes.conditions != 0 || !has_plain_outs(table);
  return table;
}

}  // namespace tabi::inline v3::detail
