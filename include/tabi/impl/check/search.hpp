// Decides expressions in one unknown that cannot be inverted for it, such as `n * n` and `n % 4`.
// It goes up from 0, and skips each range of values that interval arithmetic rules out.
#pragma once

#include <cstdint>

#include "tabi/impl/check/solver.hpp"

namespace tabi::inline v3::detail {

// Whole numbers, both ends included. It is empty until it is given some.
struct Interval {
  bool is_empty() const { return low > high; }
  bool is_point() const { return low == high; }
  bool has(i64 value) const { return low <= value && value <= high; }

  void add(Interval more) {
    if (more.is_empty()) return;
    if (more.low < low) low = more.low;
    if (more.high > high) high = more.high;
  }

  i64 low = INT64_MAX;
  i64 high = INT64_MIN;
};

// Of an operator that only rises or only falls with each operand, so that the corners bound it.
TABI_SMALL inline Interval apply_at_corners(Op op, Interval a, Interval b) {
  Interval out;
  int beyond = 0;  // the corners that overflow upward, less those that do downward
  for (int corner = 0; corner < 4 && !b.is_empty(); ++corner) {
    const i64 x = corner < 2 ? a.low : a.high;
    const i64 y = corner % 2 == 0 ? b.low : b.high;
    i64 value = 0;
    if (apply(op, x, y, value) == Undefined::overflow) {
      const bool upward = op <= Op::subtract ? x >= 0 : (x < 0) == (y < 0);
      value = upward ? INT64_MAX : INT64_MIN;
      beyond += upward ? 1 : -1;
    }
    out.add({value, value});
  }
  return beyond == 4 || beyond == -4 ? Interval{} : out;
}

// The divisors all have one sign.
TABI_SMALL inline Interval divide(Op op, Interval a, Interval b) {
  if (b.is_empty()) return {};
  if (op != Op::divide && op != Op::modulo) return apply_at_corners(op, a, b);
  const Interval floors = apply_at_corners(Op::floor_div, a, b);
  if (op == Op::divide) return {apply_at_corners(Op::ceil_div, a, b).low, floors.high};
  if (floors.is_point() && floors.low == 0) return a;
  if (floors.is_point() && b.is_point()) return apply_at_corners(op, a, b);
  return b.low > 0 ? Interval{0, b.high - 1} : Interval{b.low + 1, 0};
}

// Has every value that the operator gives, and is exact if both operands are points.
TABI_SMALL inline Interval apply(Op op, Interval a, Interval b) {
  if (a.is_empty() || b.is_empty()) return {};
  if (i64 value = 0; a.is_point() && b.is_point())
    return apply(op, a.low, b.low, value) == Undefined::no ? Interval{value, value} : Interval{};
  if (op < Op::divide || op > Op::ceil_div) return apply_at_corners(op, a, b);
  Interval out;
  out.add(divide(op, a, {b.low, b.high < 0 ? b.high : -1}));
  out.add(divide(op, a, {b.low > 0 ? b.low : 1, b.high}));
  return out;
}

// The only name in `e` that has no value, if that is a dim; otherwise no_symbol.
inline i32 sole_unknown(const Table& table, Expression e, const i64* values) {
  i32 unknown = no_symbol;
  for (const Term* term = e.terms; term != e.terms + e.size; ++term) {
    const auto symbol = static_cast<i32>(term->index);
    if (term->op != Op::name || values[symbol] >= 0 || symbol == unknown) continue;
    if (std::exchange(unknown, symbol) != no_symbol) return no_symbol;
    if (table.symbols[symbol].sort != Symbol::Sort::dim) return no_symbol;
  }
  return unknown;
}

class Search {
 public:
  Search(const Table& table, const i64* values, i32 unknown)
      : table_(table), values_(values), unknown_(unknown) {}

  // Whether a value of the unknown passes `may_fit()` and breaks no condition. That asks `bounds`
  // about the range that is being tried.
  template <class Test>
  Truth run(const Test& may_fit) {
    i64 width = 0;  // of the range, less 1
    range_.low = 0;
    for (int step = 0; step < max_search_steps; ++step) {
      if (width > INT64_MAX - range_.low) width = INT64_MAX - range_.low;
      range_.high = range_.low + width;
      if (may_fit() && conditions_may_hold()) {
        if (width == 0) return Truth::yes;
        width /= 2;
      } else {
        if (range_.high == INT64_MAX) return Truth::no;
        range_.low = range_.high + 1;
        if (width < INT64_MAX / 2) width = (2 * width) + 1;
      }
    }
    return Truth::unknown;
  }

  // Of an expression that has no other unknown.
  TABI_SMALL Interval bounds(Expression e) const {
    if (is_operator(e.op()) && !takes_name(e.op()))
      return apply(e.op(), bounds(e.left()), bounds(e.right()));
    const Partial leaf = evaluate(e, values_);
    return leaf.is_known() ? Interval{leaf.known, leaf.known} : range_;
  }

 private:
  // What a condition may be in the range. One that is undefined is neither.
  struct Outcomes {
    bool yes = true;
    bool no = true;
  };

  bool conditions_may_hold() const {
    return for_all(table_.sizes.conditions, [this](u32 i) {
      return table_.conditions[i].is_name() || test(table_.expression(table_.conditions[i])).yes;
    });
  }

  TABI_SMALL Outcomes test(Expression e) const {
    if (e.op() == Op::has) return {};
    if (!takes_conditions(e.op())) return compare_each(e);
    const Outcomes a = test(e.left());
    if (e.op() == Op::logical_not) return {a.no, a.yes};
    const Outcomes b = test(e.right());
    if (e.op() == Op::logical_and) return {a.yes && b.yes, a.no || (a.yes && b.no)};
    if (e.op() == Op::logical_or) return {a.yes || (a.no && b.yes), a.no && b.no};
    const bool same = (a.yes && b.yes) || (a.no && b.no);
    const bool different = (a.yes && b.no) || (a.no && b.yes);
    return e.op() == Op::logical_equal ? Outcomes{same, different} : Outcomes{different, same};
  }

  // A comparison that is not about the unknown alone could be either.
  TABI_SMALL Outcomes compare_each(Expression e) const {
    if (sole_unknown(table_, e, values_) != unknown_) {
      const Truth known = Tester{values_, false}.test(e);
      return {known == Truth::yes || known == Truth::unknown,
              known == Truth::no || known == Truth::unknown};
    }
    const Op op = e.op();
    Interval a;
    Outcomes out{false, true};
    bool first = true;
    bool defined = true;
    e.each_operand([&](Expression operand) {
      const Interval b = bounds(operand);
      defined = defined && !b.is_empty();
      if (std::exchange(first, false)) return static_cast<void>(a = b);
      // The least difference, the greatest, and none.
      const bool least = compare(op, a.low, b.high);
      const bool greatest = compare(op, a.high, b.low);
      const bool equal = a.has(b.low) || b.has(a.low) ? compare(op, 0, 0) : least;
      out = {out.yes || least || greatest || equal, out.no && !(least && greatest && equal)};
    });
    return defined ? out : Outcomes{false, false};
  }

  const Table& table_;
  const i64* values_;
  i32 unknown_;
  Interval range_;
};

}  // namespace tabi::inline v3::detail
