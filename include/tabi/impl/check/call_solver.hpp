// Solves the dims of one call for the Checker, in whatever order the values that came allow, and
// tests its conditions. It notes where each name was bound, so that a refusal can say so.
#pragma once

#include <utility>

#include "tabi/core/arena.hpp"
#include "tabi/impl/check/fault.hpp"
#include "tabi/impl/check/search.hpp"

namespace tabi::inline v3::detail {

// What fails gives false, and says why in the Fault.
class CallSolver {
  // An expression that has not been checked yet, because bare names bind first.
  struct Pending {
    Origin at;
    Expression e;
    i64 found;
    Partial dim;
    Pending* next;
    i32 unknown = no_symbol;  // its only one, until that has been searched for
  };

 public:
  // The state before an Either tries an alternative.
  struct Mark {
    Pending* pending;
    Pending** last;
    u32 bound;
  };

  CallSolver(CheckedCall& call, Fault& fault, Arena& arena)
      : call_(call), fault_(fault), arena_(arena) {}

  // With `only`, the names that neither that slot nor a condition has are left uninitialised.
  TABI_INLINE bool start(const Slot* only) {
    const u32 count = call_.table->sizes.symbols;
    i64* room = arena_.take<i64>(1 + (size_t{count} * (2 + (sizeof(Origin) / sizeof(i64)))));
    if (room == nullptr) return refuse({Problem::no_memory});
    call_.values = room + 1;
    call_.values[no_symbol] = -1;
    call_.origins = reinterpret_cast<Origin*>(call_.values + count);
    bound_ = reinterpret_cast<u32*>(call_.origins + count);
    if (only != nullptr) return unbind_names_in(*only), true;
    for (u32 i = 0; i < count; ++i) unbind(i);
    return true;
  }

  // If the symbol has just been bound.
  TABI_INLINE void note(u32 symbol, const Origin& at) {
    if (call_.values[symbol] < 0 || call_.origins[symbol].cell != nullptr) return;
    call_.origins[symbol] = at;
    bound_[bound_count_++] = symbol;
  }

  // Notes a bare name, and keeps an expression for later unless it is seen to be `found`.
  TABI_INLINE bool note(const Origin& at, const Axis& dim, i64 found) {
    const Expression e = call_.table->expression(dim);
    if (dim.is_name()) note(e.terms->index, at);
    if (!dim.is_expression() || is_seen_to_be(e, found)) return true;
    auto* pending = arena_.take<Pending>();
    if (pending == nullptr) return refuse({Problem::no_memory});
    *pending = {at, e, found, {}, nullptr};
    *std::exchange(last_, &pending->next) = pending;
    return true;
  }

  bool has_pending() const { return pending_ != nullptr; }

  // Leaves only the open ones pending.
  TABI_INLINE bool solve_all() { return pending_ == nullptr || solve_pending(); }

  // Checks what `solve_all` has left pending, once nothing more will bind its names.
  TABI_COLD bool check_open() {
    if (!compare_open()) return false;
    for (Pending* each = pending_; each != nullptr; each = each->next)
      each->unknown = sole_unknown(*call_.table, each->e, call_.values);
    for (Pending* first = pending_; first != nullptr; first = first->next) {
      const i32 unknown = first->unknown;
      if (unknown == no_symbol) continue;
      if (search(first, nullptr) != Truth::yes) return refuse_unsolved(first);
      for (Pending* each = first; each != nullptr; each = each->next) {
        if (each->unknown == unknown) each->unknown = no_symbol;
      }
    }
    return true;
  }

  bool test(bool is_final) {
    Tester tester{call_.values, is_final};
    const Axis* failed = tester.first_failure(*call_.table);
    return failed == nullptr ||
           refuse(
               {.problem = Problem::condition, .condition = failed, .undefined = tester.undefined});
  }

  // Whether the arguments give the callee each name that it lists, and a shape for each Out.
  bool has_needs() {
    const Table& table = *call_.table;
    for (u32 i = 0; i < table.sizes.conditions; ++i) {
      const Axis& name = table.conditions[i];
      if (name.is_name() && call_.values[table.expression(name).top().index] < 0) {
        return refuse({.problem = Problem::unbound, .condition = &name});
      }
    }
    for (u32 i = returned_count(table); i < results_of(table).size(); ++i) {
      if (!is_fixed(results_of(table)[i])) return false;
    }
    return true;
  }

  // Trials. Until one is kept or undone, only its own expressions are pending.

  Mark begin_trial() {
    const Mark mark{pending_, last_, bound_count_};
    pending_ = nullptr;
    last_ = &pending_;
    return mark;
  }
  bool has_bound_since(const Mark& mark) const { return bound_count_ != mark.bound; }

  void keep(const Mark& mark) {
    if (mark.pending == nullptr) return;
    *mark.last = pending_;
    if (pending_ == nullptr) last_ = mark.last;
    pending_ = mark.pending;
  }
  void undo(const Mark& mark) {
    while (has_bound_since(mark)) unbind(bound_[--bound_count_]);
    pending_ = mark.pending;
    last_ = mark.last;
  }

 private:
  bool refuse(const Fault& fault) { return fault_ = fault, false; }

  void unbind(u32 symbol) const { call_.values[symbol] = -1, call_.origins[symbol].cell = nullptr; }

  TABI_OUTLINE void unbind_names_in(Slot root) {
    const Table& table = *call_.table;
    const auto names_in = [&](const Axis& dim) {
      const Expression e = table.expression(dim);
      for (const Term* term = e.terms; term != e.terms + e.size; ++term) {
        if (term->op == Op::name) unbind(term->index);
      }
    };
    for (u32 i = 0; i < table.sizes.conditions; ++i) names_in(table.conditions[i]);
    any_slot(root, [&](Slot slot) {
      if (slot.has_variable()) unbind(slot.variable());
      return each_axis(slot, names_in), false;
    });
  }

  TABI_INLINE bool is_seen_to_be(Expression e, i64 found) const {
    i64 value = 0;
    return compute(e, call_.values, value) && value == found;
  }

  TABI_OUTLINE bool solve_pending() {
    for (u32 before = ~0U; std::exchange(before, bound_count_) != bound_count_;) {
      for (last_ = &pending_; *last_ != nullptr;) {
        auto& [at, e, found, dim, next, unknown] = **last_;
        if (is_seen_to_be(e, found)) {
          *last_ = next;
          continue;
        }
        const Problem problem = solve(e, found, call_.values, dim);
        if (dim.unknown >= 0) note(static_cast<u32>(dim.unknown), at);
        if (problem == Problem::undecided) {
          last_ = &next;
        } else if (problem == Problem::none) {
          *last_ = next;
        } else {
          return refuse(
              {.problem = problem, .at = at, .wanted = dim.known, .undefined = dim.undefined});
        }
      }
    }
    return true;
  }

  // Expressions of the same unknowns must leave them the same total. The first of each kind stays.
  TABI_COLD bool compare_open() {
    for (last_ = &pending_; *last_ != nullptr;) {
      Pending* own = *last_;
      const Pending* first = pending_;
      while (first->dim.fingerprint() != own->dim.fingerprint()) first = first->next;
      if (first == own) {
        last_ = &own->next;
        continue;
      }
      const auto wanted =
          static_cast<i64>(static_cast<u64>(first->found) - static_cast<u64>(first->dim.known) +
                           static_cast<u64>(own->dim.known));
      if (own->found != wanted) return refuse({Problem::shared_extent, own->at, wanted, first->at});
      *last_ = own->next;
    }
    return true;
  }

  // For the unknown of `first`, in the expressions from there up to `end`.
  TABI_COLD Truth search(const Pending* first, const Pending* end) const {
    Search search(*call_.table, call_.values, first->unknown);
    return search.run([&] {
      const Pending* each = first;
      while (each != end &&
             (each->unknown != first->unknown || search.bounds(each->e).has(each->found)))
        each = each->next;
      return each == end;
    });
  }

  // Blames the expression at which the solutions run out.
  TABI_COLD bool refuse_unsolved(const Pending* first) {
    for (const Pending* last = first;; last = last->next) {
      const Truth solved = last->unknown == first->unknown ? search(first, last->next) : Truth::yes;
      if (solved == Truth::yes) continue;
      return refuse({solved == Truth::no ? Problem::no_solution : Problem::search_limit, last->at,
                     first->unknown, last != first ? first->at : Origin{}});
    }
  }

  TABI_OUTLINE bool are_fixed(Slot out) {
    const bool is_empty = out_size(out, call_.sides[0].cell->as.list->items) == 0;
    return is_empty || for_all(out.size(), [&](u32 i) { return is_fixed(out[i]); });
  }

  bool is_fixed(Slot out) {
    if (has_items(out->kind)) return are_fixed(out);
    if (out.has_variable() && call_.values[out.variable()] < 0) {
      return refuse({Problem::unbound, {nullptr, out.node, 0}});
    }
    for (u32 axis = 0; axis < out.size(); ++axis) {
      if (out.axis(axis).is_static()) continue;
      const Expression e = out.table->expression(out.axis(axis));
      i64 extent = 0;
      if (!(compute(e, call_.values, extent) && extent >= 0) && !is_fixed(out, axis)) return false;
    }
    return true;
  }

  // Of an axis whose value is not plain to see.
  TABI_COLD bool is_fixed(Slot out, u32 axis) {
    const Partial dim = evaluate(out.table->expression(out.axis(axis)), call_.values);
    const bool defined = dim.undefined == Undefined::no;
    return (defined && dim.is_known() && dim.known >= 0) ||
           refuse({.problem = defined && !dim.is_known() ? Problem::unbound : Problem::no_result,
                   .at = {nullptr, out.node, axis},
                   .wanted = dim.known,
                   .condition = &out.axis(axis),
                   .undefined = dim.undefined});
  }

  CheckedCall& call_;
  Fault& fault_;
  Arena& arena_;
  u32* bound_ = nullptr;  // the symbols that have values, in the order in which they got them
  u32 bound_count_ = 0;
  Pending* pending_ = nullptr;
  Pending** last_ = &pending_;
};

}  // namespace tabi::inline v3::detail
