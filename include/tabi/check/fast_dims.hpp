// The unrolled solver: each expression of a signature that is known while compiling, as straight
// code in the order of signature/solve_order.hpp. "No" means that the Checker must decide.
#pragma once

#include <array>

#include "tabi/check/arithmetic.hpp"
#include "tabi/signature/solve_order.hpp"

namespace tabi::inline v3::detail {

// L is a Lowered. An expression is known by its first term and its size, and a dim by its index
// among the table's axes.
template <class L>
class TABI_HIDDEN FastDims {
  struct Order {
    std::array<SolveOrder::Binding, L::sizes.symbols + 1> bindings;
    std::array<SolveOrder::Step, L::sizes.axes + 1> steps;
    // By the root's node:
    u32 last_round[2];
    u32 end_time[2];
  };

 public:
  static constexpr Order order = [] {
    SolveOrder made(L::table);
    const u32 of_args = made.solve(args_of(L::table), Presence::always);
    const u32 after_args = made.time();
    const u32 of_results = made.solve(results_of(L::table), Presence::always);
    return Order{first_of<L::sizes.symbols>(made.bindings.data()),
                 first_of<L::sizes.axes>(made.steps.data()),
                 {of_args, of_results},
                 {after_args, made.time()}};
  }();

  // Checks `found` against dim A, or binds its one unknown. The names before term `From` are bound.
  template <u32 A, u32 From = 0>
  TABI_INLINE static bool solve(i64 found, i64* values) {
    constexpr Range terms = L::table.axes[A].terms;
    constexpr Expression whole = expression(terms.first, terms.count);
    constexpr u32 at = next_unsure(whole, From, order.steps[A].time);
    if constexpr (at == terms.count) {
      i64 wanted = 0;
      return value<terms.first, terms.count>(values, wanted) && wanted == found;
    } else {
      constexpr u32 symbol = whole.terms[at].index;
      if (values[symbol] >= 0) return solve<A, at + 1>(found, values);
      if constexpr (!is_invertible(whole, symbol)) {
        return false;
      } else {
        return are_bound<terms.first, terms.count, order.steps[A].time, at + 1>(values) &&
               bind<terms.first, terms.count, symbol>(found, values);
      }
    }
  }

  // The value of dim A, if the arguments have fixed it.
  template <u32 A>
  TABI_INLINE static bool evaluate([[maybe_unused]] const i64* values, i64& out) {
    constexpr Axis dim = L::table.axes[A];
    if constexpr (dim.is_static()) {
      return out = dim.constant, true;
    } else {
      return are_bound<dim.terms.first, dim.terms.count, order.end_time[Builder::args_node]>(
                 values) &&
             value<dim.terms.first, dim.terms.count>(values, out);
    }
  }

  // Condition C, once the root with that node has been solved.
  template <u32 C, u32 Root>
  TABI_INLINE static bool holds([[maybe_unused]] const i64* values) {
    constexpr Range terms = L::table.conditions[C].terms;
    constexpr u32 after_args = order.end_time[Builder::args_node];
    if constexpr (Root == Builder::results_node &&
                  (terms.count == 1 || next_unsure(expression(terms.first, terms.count), 0,
                                                   after_args) == terms.count)) {
      return true;
    } else if constexpr (terms.count == 1) {
      return are_bound<terms.first, 1, after_args>(values);
    } else {
      const Truth answer = test<terms.first, terms.count, Root>(values);
      return answer == Truth::yes || answer == Truth::unknown;
    }
  }

 private:
  static constexpr Expression expression(u32 first, u32 size) {
    return {L::table.terms + first, size};
  }

  // The next term that is the first mention of a name which may have no value at that time.
  static constexpr u32 next_unsure(Expression e, u32 from, u32 time) {
    while (from != e.size &&
           (e.terms[from].op != Op::name || order.bindings[e.terms[from].index].time <= time ||
            Expression{e.terms, from}.mentions(e.terms[from].index))) {
      ++from;
    }
    return from;
  }

  template <u32 First, u32 Size, u32 Time, u32 From = 0>
  TABI_INLINE static bool are_bound([[maybe_unused]] const i64* values) {
    constexpr u32 at = next_unsure(expression(First, Size), From, Time);
    if constexpr (at == Size) {
      return true;
    } else {
      constexpr u32 symbol = L::table.terms[First + at].index;
      return values[symbol] >= 0 && are_bound<First, Size, Time, at + 1>(values);
    }
  }

  // Its names are bound.
  template <u32 First, u32 Size>
  TABI_INLINE static bool value([[maybe_unused]] const i64* values, i64& out) {
    constexpr Term top = expression(First, Size).top();
    constexpr u32 left = Size - 1 - top.index;
    if constexpr (top.op == Op::number) {
      return out = top.number, true;
    } else if constexpr (top.op == Op::name) {
      TABI_ASSUME(values[top.index] >= 0);
      return out = values[top.index], true;
    } else if constexpr (takes_name(top.op)) {
      return out = measure(top.op, values, L::table.terms[First].index), true;
    } else {
      i64 a = 0;
      i64 b = 0;
      return value<First, left>(values, a) && value<First + left, top.index>(values, b) &&
             apply(top.op, a, b, out) == Undefined::no;
    }
  }

  // Gives the symbol S the value that makes the expression `found`.
  template <u32 First, u32 Size, u32 S>
  TABI_INLINE static bool bind(i64 found, i64* values) {
    constexpr Expression e = expression(First, Size);
    if constexpr (Size == 1) {
      return found >= 0 && (values[S] = found, true);
    } else if constexpr (e.left().mentions(S) && e.right().mentions(S)) {
      // It is linear, so two points give the line.
      i64 base = 0;
      i64 slope = 0;
      i64 rest = 0;
      return (values[S] = 0, value<First, Size>(values, base)) &&
             (values[S] = 1, value<First, Size>(values, slope)) &&
             invert(Op::add, true, base, slope, slope) &&
             invert(Op::add, true, base, found, rest) &&
             invert(Op::multiply, true, slope, rest, values[S]) && values[S] >= 0 &&
             (e.is_plain_sum() || value<First, Size>(values, rest));
    } else {
      constexpr bool in_left = e.left().mentions(S);
      constexpr u32 left = e.left().size;
      constexpr u32 right = e.right().size;
      i64 other = 0;
      i64 operand = 0;
      return value<in_left ? First + left : First, in_left ? right : left>(values, other) &&
             invert(e.op(), in_left, other, found, operand) &&
             bind<in_left ? First : First + left, in_left ? left : right, S>(operand, values);
    }
  }

  template <u32 First, u32 Size, u32 Root>
  TABI_INLINE static Truth test([[maybe_unused]] const i64* values) {
    constexpr Term top = expression(First, Size).top();
    constexpr u32 left = Size - 1 - top.index;
    if constexpr (top.op == Op::has) {
      return Root == Builder::args_node ? truth(values[L::table.terms[First].index] >= 0)
                                        : Truth::unknown;
    } else if constexpr (top.op == Op::logical_not) {
      return connect(top.op, test<First, left, Root>(values), [] { return Truth::unknown; });
    } else if constexpr (takes_conditions(top.op)) {
      return connect(top.op, test<First, left, Root>(values), [values]() TABI_INLINE_LAMBDA {
        return test<First + left, top.index, Root>(values);
      });
    } else {
      if (!are_bound<First, Size, order.end_time[Root]>(values)) return Truth::unknown;
      i64 subject = 0;
      bool found = false;
      return compare_each<First, Size>(values, subject, found) ? truth(found) : Truth::undefined;
    }
  }

  // The first operand with each of the others. False if one is undefined.
  template <u32 First, u32 Size>
  TABI_INLINE static bool compare_each(const i64* values, i64& subject, bool& found) {
    constexpr Expression e = expression(First, Size);
    constexpr u32 left = e.left().size;
    if constexpr (e.runs_on()) {
      if (!compare_each<First, left>(values, subject, found)) return false;
    } else {
      if (!value<First, left>(values, subject)) return false;
    }
    i64 other = 0;
    if (!value<First + left, e.right().size>(values, other)) return false;
    found = found || compare(e.op(), subject, other);
    return true;
  }
};

}  // namespace tabi::inline v3::detail
