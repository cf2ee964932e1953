// The order in which a signature's dims can be solved, worked out from the signature alone. Bare
// names bind first. Then, round after round, an expression is checked if all its names are bound,
// and binds the only other one if it can be inverted for that.
#pragma once

#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// Whether `e` is `a + b * symbol`, with the symbol in neither a nor b.
constexpr bool is_linear(Expression e, u32 symbol) {
  if (!is_operator(e.op()) || !e.mentions(symbol)) return true;
  if (e.op() > Op::multiply) return false;
  return is_linear(e.left(), symbol) && is_linear(e.right(), symbol) &&
         !(e.op() == Op::multiply && e.left().mentions(symbol) && e.right().mentions(symbol));
}

// `e` mentions the symbol.
constexpr bool is_invertible(Expression e, u32 symbol) {
  if (!is_operator(e.op()) || e.op() > Op::divide) return e.op() == Op::name;
  const bool in_left = e.left().mentions(symbol);
  if (in_left && e.right().mentions(symbol)) return is_linear(e, symbol);
  return is_invertible(in_left ? e.left() : e.right(), symbol);
}

// Which slots count.
enum class Presence : u8 {
  always,
  maybe,         // also an Optional, a list's items and a stride, which a call may lack
  alternatives,  // also those of an Either
};

template <class Visit>
constexpr void each_slot(Slot slot, Presence presence, const Visit& visit) {
  if (slot->optional && presence == Presence::always) return;
  visit(slot);
  const Kind first = presence == Presence::always
                         ? Kind::list
                         : (presence == Presence::maybe ? Kind::list_of : Kind::either);
  for (u32 i = 0; slot->kind >= first && i < slot.size(); ++i) each_slot(slot[i], presence, visit);
}

template <class Visit>
constexpr void each_dim(Slot slot, bool with_strides, const Visit& visit) {
  u32 seen = 0;
  each_axis(slot, [&](const Axis& dim) {
    if (seen++ < slot.size() || with_strides) visit(dim);
  });
}

class SolveOrder {
 public:
  enum : u32 { never = ~0U };

  // Of a symbol. It is bound for every step whose time is not before its own.
  struct Binding {
    u32 time = never;
    u32 node = 0;
    u32 axis = 0;  // in the table, unless it is a type variable
  };
  // Of an axis in the table that is an expression. The last round has those that must be solved
  // during the call, because what they need may not be there.
  struct Step {
    u32 round = never;
    u32 time = 0;
  };

  constexpr explicit SolveOrder(const Table& table) : table_(table) {
    bindings.extend(table.sizes.symbols);
    steps.extend(table.sizes.axes);
  }

  // Goes on with the arguments or the results, and gives their last round.
  constexpr u32 solve(Slot root, Presence presence) {
    const bool all_present = presence != Presence::always;
    ++time_;
    each_slot(root, presence, [&](Slot slot) {
      if (slot.has_variable() && slot->kind != Kind::either) bind(slot.variable(), slot, 0);
      each_dim(slot, all_present, [&](const Axis& dim) {
        if (dim.is_name()) bind(table_.expression(dim).top().index, slot, index_of(dim));
      });
    });
    u32 round = 0;
    for (bool progress = true; std::exchange(progress, false); round += progress ? 1 : 0) {
      each_slot(root, presence, [&](Slot slot) {
        each_dim(slot, all_present,
                 [&](const Axis& dim) { progress = place(slot, dim, round) || progress; });
      });
    }
    ++time_;
    each_slot(root, Presence::alternatives, [&](Slot slot) {
      each_axis(slot, [&](const Axis& dim) {
        if (Step& step = steps[index_of(dim)]; step.round == never && !all_present)
          step = {round, time_};
      });
    });
    return round;
  }

  constexpr bool is_bound(u32 symbol) const { return bindings[symbol].time != never; }
  constexpr bool is_bound(Expression e) const {
    for (u32 i = 0; i < e.size; ++i) {
      if (e.terms[i].op == Op::name && !is_bound(e.terms[i].index)) return false;
    }
    return true;
  }
  constexpr u32 time() const { return time_; }

  Buffer<Binding> bindings;
  Buffer<Step> steps;

 private:
  constexpr u32 index_of(const Axis& dim) const { return static_cast<u32>(&dim - table_.axes); }

  constexpr void bind(u32 symbol, Slot slot, u32 axis) {
    if (!is_bound(symbol)) bindings[symbol] = {time_, slot.index(), axis};
  }

  constexpr bool place(Slot slot, const Axis& dim, u32 round) {
    if (!dim.is_expression()) return false;
    const Expression e = table_.expression(dim);
    u32 unknown = never;
    for (u32 i = 0; i < e.size; ++i) {
      const u32 symbol = e.terms[i].index;
      if (e.terms[i].op != Op::name || is_bound(symbol) || symbol == unknown) continue;
      if (std::exchange(unknown, symbol) != never) return false;
    }
    Step& step = steps[index_of(dim)];
    if (unknown == never ? step.round != never : !is_invertible(e, unknown)) return false;
    step = {round, time_++};
    if (unknown != never) bind(unknown, slot, index_of(dim));
    return true;
  }

  const Table& table_;
  u32 time_ = 0;
};

}  // namespace tabi::inline v3::detail
