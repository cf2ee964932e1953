// What a signature must keep to as a whole, which shows only once it has been lowered.
#pragma once

#include "tabi/check/compare.hpp"
#include "tabi/signature/solve_order.hpp"

namespace tabi::inline v3::detail {

enum class Breach : u8 {
  none,
  open_out,
  open_out_list,
  unbound_out,
  open_scratch,
  stray_thread_count,
  bad_alias,
  unbound_condition,
  nested_either,
  unclear_either
};

constexpr bool has_names(Slot root) {
  return any_slot(root, [](Slot slot) {
    bool found = slot.has_variable();
    each_axis(slot, [&found](const Axis& axis) { found = found || axis.terms.count != 0; });
    return found;
  });
}

// Whether one value could fit both.
constexpr bool may_share_value(Slot a, Slot b) {
  if (a->kind == Kind::any || b->kind == Kind::any) return true;
  if (cell_kind_of(*a.node) != cell_kind_of(*b.node)) return false;
  if (a->kind == Kind::array) return conflict_of(a, b).in == Conflict::In::nothing;
  if (!is_record(a->kind) || !is_record(b->kind)) return true;
  for (u32 i = 0; a.size() == b.size() && i < a.size(); ++i) {
    if (!a[i]->optional && !b[i]->optional && !may_share_value(a[i], b[i])) return false;
  }
  return a.size() == b.size();
}

// Whether names would say the same of both arrays.
constexpr bool differ_in_layout_alone(Slot a, Slot b) {
  bool alike = a->kind == Kind::array && b->kind == Kind::array && a->variable == b->variable &&
               a.size() == b.size();
  for (u32 i = 0; alike && i < a.size(); ++i) {
    // The axes that are one name share its term.
    alike = a.axis(i).constant == b.axis(i).constant &&
            a.axis(i).terms.first == b.axis(i).terms.first &&
            a.axis(i).terms.count == b.axis(i).terms.count &&
            (a->strides.count == 0 || a.stride(i).terms.count == 0);
  }
  return alike;
}

// Only a parameter's choice is kept. Any other Either is read by its value alone.
constexpr Breach breach_in_either(Slot either) {
  for (u32 i = 0; i < either.size(); ++i) {
    if (any_slot(either[i], [](Slot slot) { return slot->kind == Kind::either; }))
      return Breach::nested_either;
    for (u32 j = i + 1; !either.has_variable() && j < either.size(); ++j) {
      if (has_names(either[i]) && may_share_value(either[i], either[j]) &&
          !differ_in_layout_alone(either[i], either[j]))
        return Breach::unclear_either;
    }
  }
  return Breach::none;
}

// `order` has solved the arguments.
constexpr Breach breach_in_out(Slot out, const SolveOrder& order) {
  if (has_items(out->kind)) {
    const Slot args = args_of(*out.table);
    Breach breach =
        is_open(out->kind) && sole_list(args) == args.size() ? Breach::open_out_list : Breach::none;
    for (u32 i = 0; breach == Breach::none && i < out.size(); ++i)
      breach = breach_in_out(out[i], order);
    return breach;
  }
  if ((out->any_rank && !out.has_dims()) || (!out.has_variable() && out.choice_count() == 0))
    return Breach::open_out;
  for (u32 i = 0; i < out.size(); ++i) {
    if (!out.axis(i).is_static() && out.axis(i).terms.count == 0) return Breach::open_out;
    if (!order.is_bound(out.table->expression(out.axis(i)))) return Breach::unbound_out;
  }
  return out.has_variable() && !order.is_bound(out.variable()) ? Breach::unbound_out : Breach::none;
}

constexpr Breach breach_in(const Table& table) {
  Breach breach = Breach::none;
  const auto note = [&breach](Breach found) { breach = breach == Breach::none ? found : breach; };
  bool solves = (table.sizes.conditions | table.scratch.count) != 0;
  for (const Node* node = table.nodes; node != table.nodes + table.sizes.nodes; ++node) {
    if (node->kind == Kind::either) note(breach_in_either({&table, node}));
    solves = solves || node->out;
    for (u64 i = 0, rest = node->aliases; rest != 0; ++i, rest /= 2) {
      if (rest % 2 != 0 && (node->kind != Kind::array || !can_be_aliased(args_of(table), i)))
        note(Breach::bad_alias);
    }
  }
  if (!solves) return breach;

  SolveOrder order(table);
  order.solve(args_of(table), Presence::alternatives);
  for (u32 i = 0; i < results_of(table).size(); ++i) {
    if (results_of(table)[i]->out) note(breach_in_out(results_of(table)[i], order));
  }
  if (const u32 threads = find_symbol(table, thread_count_name, Symbol::Sort::dim);
      threads != table.sizes.symbols)
    order.bindings[threads].time = 0;
  for (u32 i = 0; i < table.scratch.count; ++i) {
    if (breach_in_out(scratch_of(table, i), order) != Breach::none) note(Breach::open_scratch);
  }
  // A name that is listed, or asked about, needs the arguments. Others may wait for the results.
  for (const bool with_results : {false, true}) {
    if (with_results) order.solve(results_of(table), Presence::alternatives);
    for (u32 i = 0; i < table.sizes.conditions; ++i) {
      const Expression condition = table.expression(table.conditions[i]);
      const bool due = with_results || condition.size == 1 || condition.count(Op::has) != 0;
      if (due && !order.is_bound(condition)) note(Breach::unbound_condition);
    }
  }
  return breach;
}

template <Breach B>
constexpr bool report() {
  static_assert(
      B != Breach::open_out,
      "tabi: the arguments must fix an Out; give it a named dim in place of each Dyn, Dims "
      "in place of AnyRank, and a TypeVar in place of Any");
  static_assert(B != Breach::open_out_list,
                "tabi: a ListOf in an Out is as long as the ListOf parameter, so there must be "
                "just one of those");
  static_assert(
      B != Breach::unbound_out,
      "tabi: an Out has a name that no argument binds; check its spelling, or add an Extent "
      "or a DTypeOf for it");
  static_assert(
      B != Breach::unbound_condition,
      "tabi: a Where has a name that nothing binds; check its spelling, and that it stands "
      "bare in some slot, or in an expression that can be inverted");
  static_assert(B != Breach::open_scratch,
                "tabi: the arguments must fix a Scratch; give it only numbers, ThreadCount and "
                "names that an argument binds");
  static_assert(B != Breach::stray_thread_count, "tabi: only a Scratch may have ThreadCount");
  static_assert(B != Breach::bad_alias,
                "tabi: MayAlias is for an Out of one array, and lists the positions, from 0, of "
                "array arguments that are not Disjoint");
  static_assert(B != Breach::nested_either,
                "tabi: an Either cannot be inside another; list all the alternatives in one");
  static_assert(B != Breach::unclear_either,
                "tabi: only names tell the alternatives of this Either apart, so it must be a "
                "parameter itself, and no item or result");
  return true;
}

}  // namespace tabi::inline v3::detail
