// A dim as an integer expression of names and numbers, in postfix order: `past + 1` is the terms
// past, 1, add. One table has each operator's spellings, for every reader and writer.
#pragma once

#include <cstdint>

#include "tabi/core/text.hpp"
#include "tabi/signature/buffer.hpp"

namespace tabi::inline v2::detail {

enum class Op : u32 { name, number, add, multiply };

struct Term {
  Op op = Op::number;
  u32 index = 0;   // a name's symbol; for an operator, how many terms its right operand has
  i64 number = 0;  // never negative
};

// All are associative and commutative.
struct Operator {
  Op op;
  char json[8];
  char symbol;
  int precedence;
  i64 identity;
};

TABI_HIDDEN inline constexpr Operator operators[] = {
    {Op::add, "sum", '+', 1, 0},
    {Op::multiply, "product", '*', 2, 1},
};

constexpr bool is_operator(Op op) { return op >= Op::add; }
constexpr const Operator& operator_for(Op op) {
  return operators[static_cast<u32>(op) - static_cast<u32>(Op::add)];
}

// Of numbers from 0 up. What would overflow becomes this, which no extent is.
enum : i64 { overflowed = INT64_MAX };

// False if it overflows.
TABI_INLINE constexpr bool apply(Op op, i64 a, i64 b, i64& out) {
  switch (op) {
    case Op::add: return a <= overflowed - b && (out = a + b, true);
    case Op::multiply:
      // Small factors need no division.
      return (((a | b) >> 31) == 0 || b == 0 || a <= overflowed / b) && (out = a * b, true);
    case Op::name:
    case Op::number: break;
  }
  return false;
}

TABI_INLINE constexpr i64 apply(Op op, i64 a, i64 b) {
  i64 out = overflowed;
  apply(op, a, b, out);
  return out;
}

// How deep operators may nest, which bounds the stack that evaluates them.
enum : int { max_expression_depth = 8 };

struct Expression {
  constexpr const Term& top() const { return terms[size - 1]; }
  constexpr Expression left() const { return {terms, size - 1 - top().index}; }
  constexpr Expression right() const { return {terms + (size - 1 - top().index), top().index}; }

  // Calls `visit` on each operand of a run of `op`: on a, b and c for `a + b + c`.
  template <class Visit>
  constexpr void each_operand(Op op, const Visit& visit) const {
    if (top().op != op) return visit(*this);
    left().each_operand(op, visit);
    visit(right());
  }

  // A run of one operator counts once.
  constexpr int depth() const {
    int inner = -1;
    if (!is_operator(top().op)) return 0;
    each_operand(top().op,
                 [&inner](Expression e) { inner = e.depth() > inner ? e.depth() : inner; });
    return inner + 1;
  }

  const Term* terms;
  u32 size;
};

// Joins operands with one operator, in a normal form: runs of it are flat, and its numbers come
// last, as one. So `1 + (a + b)` is `a + b + 1`.
class Chain {
 public:
  constexpr explicit Chain(Op op) : op_(op), number_(operator_for(op).identity) {}

  // False if the numbers so far overflow.
  constexpr bool add(Expression operand) {
    operand.each_operand(op_, [this](Expression e) {
      e.top().op == Op::number ? combine(e.top().number) : append(e);
    });
    return in_range_;
  }

  constexpr bool has_names() const { return terms_.size() != 0; }

  // There are names. It is valid for as long as the chain.
  constexpr Expression finish() {
    const Term number{Op::number, 0, number_};
    if (number_ != operator_for(op_).identity) append({&number, 1});
    return {terms_.data(), terms_.size()};
  }

 private:
  // A negative number is kept for the caller to refuse, unless a sum makes up for it.
  constexpr void combine(i64 number) {
    if (number_ < 0 || number < 0) {
      number_ = op_ == Op::add ? number_ + number : -1;
    } else if (!apply(op_, number_, number, number_)) {
      number_ = overflowed;
      in_range_ = false;
    }
  }

  constexpr void append(Expression operand) {
    const Term join{op_, operand.size, 0};
    if (terms_.append(operand.terms, operand.size).first != 0) terms_.append(&join, 1);
  }

  Op op_;
  i64 number_;
  bool in_range_ = true;
  Buffer<Term> terms_;
};

// As C++ and people write it. `name(symbol)` writes a name, and `space` goes around operators.
template <class Name>
void print_infix(Text& out, Expression e, const char* space, const Name& name, int outer = 0) {
  if (e.top().op == Op::name) name(e.top().index);
  if (e.top().op == Op::number) out << e.top().number;
  if (!is_operator(e.top().op)) return;
  const Operator& op = operator_for(e.top().op);
  out << (op.precedence < outer ? "(" : "");
  print_infix(out, e.left(), space, name, op.precedence);
  print_infix(out << space << op.symbol << space, e.right(), space, name, op.precedence);
  out << (op.precedence < outer ? ")" : "");
}

}  // namespace tabi::inline v2::detail
