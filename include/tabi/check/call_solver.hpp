// Solves the dims of one call for the Checker, in whatever order the values that came allow, and
// tests its conditions. It notes where each name was bound, so that a refusal can say so.
#pragma once

#include <utility>

#include "tabi/check/fault.hpp"
#include "tabi/check/solver.hpp"
#include "tabi/core/arena.hpp"

namespace tabi::inline v2::detail {

// What fails gives false, and says why in the Fault.
class CallSolver {
  // An expression that has not been checked yet, because bare names bind first.
  struct Pending {
    Origin at;
    Partial dim;
    Pending* next;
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

  bool start() {
    const u32 count = call_.table().sizes.symbols;
    call_.values = arena_.take<i64>(count);
    call_.origins = arena_.take<Origin>(count);
    bound_ = arena_.take<u32>(count);
    if (call_.values == nullptr || call_.origins == nullptr || bound_ == nullptr)
      return refuse({Problem::no_memory});
    for (u32 i = 0; i < count; ++i) call_.values[i] = -1, call_.origins[i] = {};
    return true;
  }

  // If the symbol has just been bound.
  void note(u32 symbol, const Origin& at) {
    if (call_.values[symbol] < 0 || call_.origins[symbol].cell != nullptr) return;
    call_.origins[symbol] = at;
    bound_[bound_count_++] = symbol;
  }

  // Notes a bare name, and keeps an expression for later.
  TABI_OUTLINE bool note(const Origin& at) {
    const Axis& dim = call_.dim_at(at);
    if (dim.is_name()) note(call_.table().expression(dim).top().index, at);
    if (!dim.is_expression()) return true;
    auto* pending = arena_.take<Pending>();
    if (pending == nullptr) return refuse({Problem::no_memory});
    *pending = {at, {}, nullptr};
    *std::exchange(last_, &pending->next) = pending;
    return true;
  }

  bool has_pending() const { return pending_ != nullptr; }

  // Leaves only the open ones pending.
  TABI_COLD bool solve_all() {
    for (u32 before = ~0U; std::exchange(before, bound_count_) != bound_count_;) {
      for (last_ = &pending_; *last_ != nullptr;) {
        auto& [at, dim, next] = **last_;
        const Expression expression = call_.table().expression(call_.dim_at(at));
        const Problem problem = solve(expression, call_.found_at(at), call_.values, dim);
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

  // Expressions of the same unknowns must leave them the same total. This comes last.
  TABI_COLD bool compare_open() {
    Pending* firsts = nullptr;  // of each fingerprint
    for (Pending* rest = pending_; rest != nullptr;) {
      Pending* own = std::exchange(rest, rest->next);
      const Pending* first = firsts;
      while (first != nullptr && first->dim.fingerprint() != own->dim.fingerprint())
        first = first->next;
      if (first == nullptr) {
        own->next = std::exchange(firsts, own);
        continue;
      }
      const auto wanted =
          static_cast<i64>(static_cast<u64>(call_.found_at(first->at)) -
                           static_cast<u64>(first->dim.known) + static_cast<u64>(own->dim.known));
      if (call_.found_at(own->at) != wanted)
        return refuse({Problem::shared_extent, own->at, wanted, first->at});
    }
    return true;
  }

  TABI_COLD bool test(bool is_final) {
    Tester tester{call_.values, is_final};
    const Axis* failed = tester.first_failure(call_.table());
    return failed == nullptr ||
           refuse(
               {.problem = Problem::condition, .condition = failed, .undefined = tester.undefined});
  }

  // Whether the arguments give the callee each name that it lists, and a shape for each Out.
  TABI_COLD bool has_needs() {
    const Table& table = call_.table();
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
    while (has_bound_since(mark)) {
      const u32 symbol = bound_[--bound_count_];
      call_.values[symbol] = -1;
      call_.origins[symbol] = {};
    }
    pending_ = mark.pending;
    last_ = mark.last;
  }

 private:
  bool refuse(const Fault& fault) { return fault_ = fault, false; }

  TABI_COLD bool is_fixed(Slot out) {
    if (has_items(out->kind)) {
      const bool is_empty = out_size(out, call_.sides[0].cell->as.list->items) == 0;
      return is_empty || for_all(out.size(), [&](u32 i) { return is_fixed(out[i]); });
    }
    if (out.has_variable() && call_.values[out.variable()] < 0) {
      return refuse({Problem::unbound, {nullptr, out.node, 0}});
    }
    for (u32 axis = 0; axis < out.size(); ++axis) {
      if (out.axis(axis).is_static()) continue;
      const Partial dim = evaluate(out.table->expression(out.axis(axis)), call_.values);
      const bool defined = dim.undefined == Undefined::no;
      if (defined && dim.is_known() && dim.known >= 0) continue;
      return refuse({defined && !dim.is_known() ? Problem::unbound : Problem::no_result,
                     {nullptr, out.node, axis},
                     dim.known,
                     {},
                     nullptr,
                     &out.axis(axis),
                     dim.undefined});
    }
    return true;
  }

  CheckedCall& call_;
  Fault& fault_;
  Arena& arena_;
  u32* bound_ = nullptr;  // the symbols that have values, in the order in which they got them
  u32 bound_count_ = 0;
  Pending* pending_ = nullptr;
  Pending** last_ = &pending_;
};

}  // namespace tabi::inline v2::detail
