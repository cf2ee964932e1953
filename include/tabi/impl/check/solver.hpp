// Holds a number to a dim that is an expression, and tests conditions. Bare names have been bound
// by then. The expression is evaluated as far as the bound names allow. With no unknown left, it is
// checked. If it can be inverted for its one unknown, the number binds that. Otherwise it stays
// open, and at most its lower bound and a factor are checked here. check/search.hpp goes on with
// those that have one unknown.
#pragma once

#include <numeric>

#include "tabi/check/arithmetic.hpp"
#include "tabi/check/rule.hpp"

namespace tabi::inline v3::detail {

// `known + factor * unknown`. An open unknown is any whole number from 0 up, and an opaque one any
// at all.
struct Partial {
  enum : i32 { none = -1, open = -2, opaque = -3 };

  bool is_known() const { return unknown == none; }
  // Two expressions agree on this if they depend on their unknowns in the same way.
  u64 fingerprint() const { return sample - static_cast<u64>(known); }

  i64 known = 0;
  i64 factor = 0;
  i32 unknown = none;    // a symbol
  bool divided = false;  // the unknown is inside a quotient, so `factor` means nothing
  bool complete = true;  // every name is bound. Zero times an unknown is known, and not complete
  Undefined undefined = Undefined::no;
  u64 sample = 0;  // the value modulo 2^64, with a hash for each unknown
};

constexpr u64 scrambled(u64 bits) {
  bits = (bits + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  return (bits ^ (bits >> 27U)) | 1U;
}

constexpr Partial known_as(i64 value) {
  return {.known = value, .sample = static_cast<u64>(value)};
}
constexpr Partial unknown_as(i32 unknown, u64 sample) {
  return {.factor = 1, .unknown = unknown, .complete = false, .sample = sample};
}

TABI_SMALL inline Partial combine(Op op, const Partial& a, const Partial& b) {
  if (a.undefined != Undefined::no || b.undefined != Undefined::no) {
    return a.undefined != Undefined::no ? a : b;
  }
  Partial out;
  const auto of = [&out](Op step, i64 x, i64 y) {
    i64 value = 0;
    if (const Undefined undefined = apply(step, x, y, value); undefined != Undefined::no)
      out.undefined = undefined;
    return out.undefined == Undefined::no ? value : 0;
  };
  const auto is_zero = [](const Partial& p) { return p.is_known() && p.known == 0; };
  const bool divides = op >= Op::divide && op <= Op::ceil_div;
  const bool both_unknown = !a.is_known() && !b.is_known();
  const Partial& only = a.is_known() ? b : a;
  out.complete = a.complete && b.complete;
  if ((a.is_known() && b.is_known()) || (divides && is_zero(b))) {
    out.sample = static_cast<u64>(out.known = of(op, a.known, b.known));
    return out;
  }
  if ((op == Op::multiply || divides) && (is_zero(a) || is_zero(b))) return out;
  if (op > Op::multiply) {
    const bool inverts = op == Op::divide && !both_unknown && only.unknown >= 0;
    out = unknown_as(inverts ? only.unknown : Partial::opaque,
                     scrambled(scrambled(a.sample + static_cast<u64>(op)) ^ (b.sample * 3)));
    out.divided = inverts;
    return out;
  }

  out.known = of(op, a.known, b.known);
  out.unknown = only.unknown;
  out.divided = a.divided || b.divided;
  const bool rises = (a.factor | b.factor) >= 0 && op != Op::subtract;
  bool mixed = both_unknown && (a.unknown != b.unknown || a.unknown < 0 || out.divided);
  if (op == Op::multiply) {
    out.sample = a.sample * b.sample;
    const i64 left = of(op, a.factor, b.known);
    const i64 right = of(op, a.known, b.factor);
    mixed = both_unknown;
    out.factor = a.is_known() ? right : left;
    if (mixed && rises && (left | right) >= 0)
      out.factor = std::gcd(std::gcd(left, right), of(op, a.factor, b.factor));
    if (mixed && (left | right) < 0) out.factor = -1;
  } else {
    out.sample = op == Op::add ? a.sample + b.sample : a.sample - b.sample;
    out.factor = !mixed ? of(op, a.factor, b.factor) : (rises ? std::gcd(a.factor, b.factor) : -1);
  }
  if (mixed) out.unknown = Partial::open;
  if (out.unknown == Partial::open &&
      (out.factor <= 0 || out.divided || (mixed && !rises) || a.unknown == Partial::opaque ||
       b.unknown == Partial::opaque)) {
    out.unknown = Partial::opaque;
  }
  if (out.unknown == Partial::opaque) out.factor = 1;
  if (out.factor == 0) out.unknown = Partial::none;
  out.divided = out.divided && out.unknown >= 0;
  return out;
}

TABI_OUTLINE Partial evaluate(Expression e, const i64* values) {
  if (e.op() == Op::number) return known_as(e.top().number);
  if (is_operator(e.op()) && !takes_name(e.op())) {
    return combine(e.op(), evaluate(e.left(), values), evaluate(e.right(), values));
  }
  const u32 symbol = e.terms[0].index;
  if (values[symbol] >= 0)
    return known_as(e.size == 1 ? values[symbol] : measure(e.op(), values, symbol));
  return unknown_as(e.size == 1 ? static_cast<i32>(symbol) : Partial::opaque,
                    scrambled((u64{symbol} << 8U) + static_cast<u64>(e.op())));
}

// Binds the unknown of `dim`, which is the value of `e`.
TABI_SMALL inline Problem bind_unknown(Expression e, const Partial& dim, i64 found, i64* values) {
  if (dim.divided) {
    const Partial left = evaluate(e.left(), values);
    const Partial right = evaluate(e.right(), values);
    const bool finds_left = right.is_known();
    i64 operand = 0;
    const bool bound =
        invert(e.op(), finds_left, finds_left ? right.known : left.known, found, operand) &&
        bind_unknown(finds_left ? e.left() : e.right(), finds_left ? left : right, operand,
                     values) == Problem::none;
    return bound ? Problem::none : Problem::expression_not_whole;
  }
  if (found != dim.known && (found < dim.known) == (dim.factor > 0)) {
    return dim.factor > 0 ? Problem::expression_too_small : Problem::expression_too_large;
  }
  i64 rest = 0;
  i64 value = 0;
  if (!invert(Op::add, true, dim.known, found, rest) ||
      !invert(Op::multiply, true, dim.factor, rest, value)) {
    return Problem::expression_not_whole;
  }
  if (dim.unknown == Partial::open) return Problem::undecided;
  values[dim.unknown] = value;
  return Problem::none;
}

// Problem::undecided while a name in it has no value. `dim` becomes what it was evaluated as.
TABI_OUTLINE Problem solve(Expression e, i64 found, i64* values, Partial& dim) {
  dim = evaluate(e, values);
  if (dim.undefined != Undefined::no) return Problem::undefined;
  if (dim.is_known() && found != dim.known) return Problem::expression;
  if (dim.is_known() || dim.unknown == Partial::opaque)
    return dim.complete ? Problem::none : Problem::undecided;
  const Problem problem = bind_unknown(e, dim, found, values);
  if (problem != Problem::none) return problem;
  // What the unknown hid may overflow, or have other unknowns.
  const Partial whole = evaluate(e, values);
  dim.undefined = whole.undefined;
  if (dim.undefined != Undefined::no) return Problem::undefined;
  return whole.complete ? Problem::none : Problem::undecided;
}

// Conditions

struct Tester {
  TABI_OUTLINE Truth test(Expression e) {
    if (e.op() == Op::has) return is_final ? truth(values[e.terms[0].index] >= 0) : Truth::unknown;
    if (takes_conditions(e.op()))
      return connect(e.op(), test(e.left()), [&] { return test(e.right()); });
    i64 subject = 0;
    Truth answer = Truth::no;
    bool first = true;
    e.each_operand([&](Expression operand) {
      i64 value = 0;
      if (!compute(operand, values, value)) answer = Truth::undefined;
      if (std::exchange(first, false)) {
        subject = value;
      } else if (answer == Truth::no) {
        answer = truth(compare(e.op(), subject, value));
      }
    });
    return answer == Truth::undefined ? without_value(e) : answer;
  }

  // Of a comparison in which an operand has no value.
  TABI_COLD Truth without_value(Expression e) {
    for (u32 i = 0; i < e.size; ++i) {
      if (e.terms[i].op == Op::name && values[e.terms[i].index] < 0) return Truth::unknown;
    }
    e.each_operand([&](Expression operand) {
      const Partial value = evaluate(operand, values);
      if (value.undefined != Undefined::no) undefined = value.undefined;
    });
    return Truth::undefined;
  }

  // The first condition that is false or undefined, or null. A bare name is no condition.
  const Axis* first_failure(const Table& table) {
    for (const Axis* each = table.conditions; each != table.conditions + table.sizes.conditions;
         ++each) {
      const Truth answer = each->is_name() ? Truth::yes : test(table.expression(*each));
      if (answer == Truth::no) undefined = Undefined::no;
      if (answer == Truth::no || answer == Truth::undefined) return each;
    }
    return nullptr;
  }

  const i64* values;
  bool is_final;  // the arguments have bound all that they will, and nothing else has
  Undefined undefined = Undefined::no;
};

}  // namespace tabi::inline v3::detail
