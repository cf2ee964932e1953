// Holds an extent to a dim that is an expression. Bare names have been bound by then. The
// expression is evaluated as far as the bound names allow: if it is linear in one unknown, the
// extent binds that; with none left, it is checked; and otherwise it stays open, and only its
// lower bound and a factor are.
#pragma once

#include <utility>

#include "tabi/check/rule.hpp"

namespace tabi::inline v2::detail {

// `known + factor * unknown`. If it is open, that is any whole number from 0 up.
struct Partial {
  enum : i32 { none = -1, open = -2 };

  // Two expressions agree on this if they depend on their unknowns in the same way.
  u64 fingerprint() const { return sample - static_cast<u64>(known); }

  i64 known = 0;
  i64 factor = 0;
  i32 unknown = none;  // a symbol
  u64 sample = 0;      // the value modulo 2^64, with a hash of its symbol for each unknown
};

TABI_INLINE Partial partial_of(const Term& leaf, const i64* values) {
  const i64 value = leaf.op == Op::name ? values[leaf.index] : leaf.number;
  if (value >= 0) return {value, 0, Partial::none, static_cast<u64>(value)};
  u64 hash = (leaf.index + u64{1}) * 0x9e3779b97f4a7c15U;
  hash = (hash ^ (hash >> 30U)) * 0xbf58476d1ce4e5b9U;
  return {0, 1, static_cast<i32>(leaf.index), (hash ^ (hash >> 27U)) | 1U};
}

// Without <numeric>, which is slow to compile.
constexpr i64 gcd(i64 a, i64 b) {
  while (b != 0) a = std::exchange(b, a % b);
  return a;
}

TABI_INLINE Partial combine(Op op, const Partial& a, const Partial& b) {
  Partial out{apply(op, a.known, b.known), 0, a.unknown != Partial::none ? a.unknown : b.unknown};
  const bool both_unknown = a.unknown != Partial::none && b.unknown != Partial::none;
  switch (op) {
    case Op::add:
      if (both_unknown && a.unknown != b.unknown) out.unknown = Partial::open;
      out.factor =
          out.unknown == Partial::open ? gcd(a.factor, b.factor) : apply(op, a.factor, b.factor);
      out.sample = a.sample + b.sample;
      break;
    case Op::multiply:
      out.factor = gcd(apply(op, a.factor, b.known), apply(op, a.known, b.factor));
      if (both_unknown) {
        out.factor = gcd(out.factor, apply(op, a.factor, b.factor));
        out.unknown = Partial::open;
      }
      if (out.factor == 0) out.unknown = Partial::none;
      out.sample = a.sample * b.sample;
      break;
    case Op::name:
    case Op::number: break;
  }
  return out;
}

TABI_INLINE Partial evaluate(Expression expression, const i64* values) {
  Partial stack[max_expression_depth + 1];
  size_t size = 0;
  for_all(expression.size, [&](u32 i) TABI_INLINE_LAMBDA {
    const Term& term = expression.terms[i];
    if (is_operator(term.op)) {
      --size;
      stack[size - 1] = combine(term.op, stack[size - 1], stack[size]);
    } else {
      stack[size++] = partial_of(term, values);
    }
    return true;
  });
  return stack[0];
}

// Problem::undecided if it stays open.
TABI_INLINE Problem solve(const Partial& dim, i64 extent, i64* values) {
  const i64 rest = extent - dim.known;
  if (dim.unknown == Partial::none) return rest == 0 ? Problem::none : Problem::expression;
  if (rest < 0) return Problem::expression_too_small;
  if (dim.factor != 1 && rest % dim.factor != 0) return Problem::expression_not_whole;
  if (dim.unknown == Partial::open) return Problem::undecided;
  values[dim.unknown] = dim.factor != 1 ? rest / dim.factor : rest;
  return Problem::none;
}

}  // namespace tabi::inline v2::detail
