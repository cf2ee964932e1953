// What the operators of an expression compute, and how those that can be are undone. The solver
// and the fast path both work from these.
#pragma once

#include <cstdint>

#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// Why an expression has no value.
enum class Undefined : u8 { no, overflow, division_by_zero, remainder };

// "overflows", for "n * n overflows".
constexpr const char* describe(Undefined undefined) {
  switch (undefined) {
    case Undefined::overflow: return "overflows";
    case Undefined::division_by_zero: return "divides by zero";
    case Undefined::remainder: return "leaves a remainder";
    case Undefined::no: break;
  }
  return "";
}

// For add, subtract and multiply.
TABI_INLINE bool overflows(Op op, i64 a, i64 b, i64& out) {
#if defined(__GNUC__) || defined(__clang__)
  if (op == Op::multiply) return __builtin_mul_overflow(a, b, &out);
  return op == Op::add ? __builtin_add_overflow(a, b, &out) : __builtin_sub_overflow(a, b, &out);
#else
  const auto x = static_cast<u64>(a);
  const auto y = static_cast<u64>(b);
  out = static_cast<i64>(op == Op::multiply ? x * y : (op == Op::add ? x + y : x - y));
  if (op == Op::multiply) return b == -1 ? a == INT64_MIN : b != 0 && out / b != a;
  return ((op == Op::add ? ~(a ^ b) : a ^ b) & (a ^ out)) < 0;
#endif
}

// The remainder has the sign of the divisor, as in Python.
TABI_INLINE Undefined divide(Op op, i64 a, i64 b, i64& out) {
  i64 quotient = 0;
  i64 rest = 0;
  if (a >= 0 && b > 0) [[likely]] {
    quotient = static_cast<i64>(static_cast<u64>(a) / static_cast<u64>(b));
    rest = static_cast<i64>(static_cast<u64>(a) % static_cast<u64>(b));
  } else {
    if (b == 0) return Undefined::division_by_zero;
    if (a == INT64_MIN && b == -1) return Undefined::overflow;
    quotient = a / b;
    rest = a % b;
    if (rest != 0 && (rest < 0) != (b < 0)) --quotient, rest += b;
  }
  out = op == Op::modulo ? rest : quotient + (op == Op::ceil_div && rest != 0 ? 1 : 0);
  return op == Op::divide && rest != 0 ? Undefined::remainder : Undefined::no;
}

// An operator from numbers to a number.
TABI_INLINE Undefined apply(Op op, i64 a, i64 b, i64& out) {
  if (op == Op::min || op == Op::max)
    return out = (a < b) == (op == Op::min) ? a : b, Undefined::no;
  if (op > Op::multiply) return divide(op, a, b, out);
  return overflows(op, a, b, out) ? Undefined::overflow : Undefined::no;
}

// The one operand that makes `op` give `total` beside `other`. False if there is none, or several.
TABI_INLINE bool invert(Op op, bool finds_left, i64 other, i64 total, i64& operand) {
  const bool swaps = !finds_left && (op == Op::subtract || op == Op::divide);
  const Undefined undefined =
      swaps ? apply(op, other, total, operand) : apply(inverse_of(op), total, other, operand);
  return undefined == Undefined::no && (op != Op::divide || other != 0);
}

// Values hold a type variable as this, and a Dims as its rank and then the address of its extents.
constexpr i64 dtype_value(DType dtype) { return dtype.code | (dtype.bits << 8); }
constexpr DType dtype_in(i64 value) {
  return {static_cast<int>(value & 0xff), static_cast<int>(value >> 8)};
}
TABI_INLINE const i64* extents_in(const i64* values, u32 symbol) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const i64*>(static_cast<std::intptr_t>(values[symbol + 1]));
}

// rank_of, size_of or bits_of, of a symbol that is bound.
TABI_INLINE i64 measure(Op op, const i64* values, u32 symbol) {
  if (op != Op::size_of) return op == Op::rank_of ? values[symbol] : dtype_in(values[symbol]).bits;
  i64 size = 1;
  for (i64 i = 0; i < values[symbol]; ++i) size *= extents_in(values, symbol)[i];
  return size;
}

inline bool compute_operator(Expression e, const i64* values, i64& out);

// False if a name in it has no value, or if it is undefined.
TABI_INLINE bool compute(Expression e, const i64* values, i64& out) {
  if (e.size != 1) return compute_operator(e, values, out);
  out = e.terms->op == Op::name ? values[e.terms->index] : e.terms->number;
  return out >= 0;
}

inline bool compute_operator(Expression e, const i64* values, i64& out) {
  i64 left = 0;
  i64 right = 0;
  if (!compute(e.left(), values, left)) return false;
  if (takes_name(e.op())) return out = measure(e.op(), values, e.terms->index), true;
  return compute(e.right(), values, right) && apply(e.op(), left, right, out) == Undefined::no;
}

// Conditions

enum class Truth : u8 { no, yes, unknown, undefined };

constexpr Truth truth(bool holds) { return holds ? Truth::yes : Truth::no; }

// one_of is `equal` for each of its values.
TABI_INLINE bool compare(Op op, i64 a, i64 b) {
  if (op == Op::less || op == Op::greater_equal) return (a < b) == (op == Op::less);
  if (op == Op::greater || op == Op::less_equal) return (a > b) == (op == Op::greater);
  return (a == b) == (op != Op::not_equal);
}

// `right()` is asked only if it can matter, as in C++. What is unknown could be either.
template <class Right>
TABI_INLINE Truth connect(Op op, Truth left, const Right& right) {
  if (left == Truth::undefined) return left;
  if (op == Op::logical_not) return left == Truth::unknown ? left : truth(left == Truth::no);
  if (op >= Op::logical_equal) {
    const Truth other = left == Truth::unknown ? left : right();
    return other >= Truth::unknown ? other : truth((left == other) == (op == Op::logical_equal));
  }
  const Truth decisive = truth(op != Op::logical_and);
  if (left == decisive) return left;
  const Truth other = right();
  return left == Truth::unknown && other != decisive ? left : other;
}

}  // namespace tabi::inline v3::detail
