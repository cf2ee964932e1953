// A dim or a condition as an expression of names and numbers, in postfix order: `past + 1` is the
// terms past, 1, add. One table has each operator's spellings, for every reader and writer.
#pragma once

#include <cstdint>

#include "tabi/core/text.hpp"
#include "tabi/signature/buffer.hpp"

namespace tabi::inline v3::detail {

enum class Op : u32 {
  name,
  number,
  // From numbers to a number:
  add,
  subtract,
  multiply,
  divide,
  modulo,
  floor_div,
  ceil_div,
  min,
  max,
  // From a name to a number:
  rank_of,
  size_of,
  bits_of,
  // From a name, or from numbers, to a condition:
  has,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  one_of,
  // From conditions to a condition:
  logical_not,
  logical_and,
  logical_or,
  logical_equal,
  logical_not_equal,
};

constexpr bool is_operator(Op op) { return op >= Op::add; }
constexpr bool is_condition(Op op) { return op >= Op::has; }
constexpr bool takes_name(Op op) { return op >= Op::rank_of && op <= Op::has; }
constexpr bool takes_conditions(Op op) { return op >= Op::logical_not; }

struct Term {
  Op op = Op::number;
  u32 index = 0;   // a name's symbol; for an operator, how many terms its right operand has
  i64 number = 0;  // never negative
};

struct Operator {
  char json[11];
  char cpp[10];
  u8 precedence;  // as in C++; 0 if it is written as a call
  u8 operands;    // 0 for any number of them, joined from the left
  bool commutes = false;
};

// In the order of Op.
TABI_HIDDEN inline constexpr Operator operators[] = {
    {"sum", "+", 5, 0, true},
    {"difference", "-", 5, 2},
    {"product", "*", 6, 0, true},
    {"quotient", "/", 6, 2},
    {"mod", "%", 6, 2},
    {"floor_div", "floor_div", 0, 2},
    {"ceil_div", "ceil_div", 0, 2},
    {"min", "min_of", 0, 0, true},
    {"max", "max_of", 0, 0, true},
    {"rank_of", "rank_of", 0, 1},
    {"size_of", "size_of", 0, 1},
    {"bits_of", "bits_of", 0, 1},
    {"has", "has", 0, 1},
    {"==", "==", 3, 2, true},
    {"!=", "!=", 3, 2, true},
    {"<", "<", 4, 2},
    {"<=", "<=", 4, 2},
    {">", ">", 4, 2},
    {">=", ">=", 4, 2},
    {"one_of", "one_of", 0, 0},
    {"not", "!", 7, 1},
    {"and", "&&", 2, 0, true},
    {"or", "||", 1, 0, true},
    {"iff", "==", 3, 2, true},
    {"xor", "!=", 3, 2, true},
};

constexpr const Operator& operator_for(Op op) {
  return operators[static_cast<u32>(op) - static_cast<u32>(Op::add)];
}

// By its tag in JSON; Op::name if there is none.
constexpr Op op_tagged(std::string_view tag) {
  for (const Operator& each : operators) {
    if (tag == each.json)
      return static_cast<Op>(static_cast<u32>(Op::add) + static_cast<u32>(&each - operators));
  }
  return Op::name;
}

// Of add, subtract, multiply and divide: what gives the left operand back.
constexpr Op inverse_of(Op op) {
  if (op <= Op::subtract) return op == Op::add ? Op::subtract : Op::add;
  return op == Op::multiply ? Op::divide : Op::multiply;
}

struct Expression {
  constexpr const Term& top() const { return terms[size - 1]; }
  constexpr Op op() const { return top().op; }
  // An only operand is the left one.
  constexpr Expression left() const { return {terms, size - 1 - top().index}; }
  constexpr Expression right() const { return {terms + (size - 1 - top().index), top().index}; }
  // Whether the left operand goes on with this operator's list, as in `a + b + c`.
  constexpr bool runs_on() const { return left().op() == op() && operator_for(op()).operands == 0; }

  // Of an operator: a, b and c for `a + b + c`.
  template <class Visit>
  constexpr void each_operand(const Visit& visit) const {
    runs_on() ? left().each_operand(visit) : static_cast<void>(visit(left()));
    if (top().index != 0) visit(right());
  }

  // A run of one operator counts once.
  constexpr int depth() const {
    if (!is_operator(op())) return 0;
    const int first = left().depth() + (runs_on() ? 0 : 1);
    const int second = top().index != 0 ? right().depth() + 1 : 0;
    return first > second ? first : second;
  }

  constexpr u32 count(Op which) const {
    u32 found = 0;
    for (u32 i = 0; i < size; ++i) found += terms[i].op == which ? 1 : 0;
    return found;
  }
  constexpr u32 leaves() const { return count(Op::name) + count(Op::number); }
  // Of names and numbers alone, or one of those.
  constexpr bool is_plain_sum() const { return leaves() + count(Op::add) == size; }

  constexpr bool mentions(u32 symbol) const {
    for (u32 i = 0; i < size; ++i) {
      if (terms[i].op == Op::name && terms[i].index == symbol) return true;
    }
    return false;
  }

  const Term* terms;
  u32 size;
};

// Joins operands with one operator, as they were written. Only a plain sum is tidied: it is flat,
// and its numbers come last, as one. So `1 + (a + b)` is `a + b + 1`.
class Chain {
 public:
  constexpr explicit Chain(Op op) : op_(op), tidies_(op == Op::add) {}

  // False if a sum's numbers overflow.
  constexpr bool add(Expression operand) {
    if (!operand.is_plain_sum()) stop_tidying();
    if (!tidies_) return append(operand), true;
    for (u32 i = 0; i < operand.size; ++i) {
      const Term& term = operand.terms[i];
      if (term.op == Op::name) append({&term, 1});
      if (term.op != Op::number) continue;
      if (term.number > 0 && number_ > INT64_MAX - term.number) return false;
      number_ += term.number;
    }
    return true;
  }

  constexpr bool has_names() const { return so_far().count(Op::name) != 0; }
  constexpr u32 leaves() const { return so_far().leaves() + (tidies_ && number_ != 0 ? 1 : 0); }

  // It is valid for as long as the chain.
  constexpr Expression finish() {
    stop_tidying();
    if (operator_for(op_).operands == 1) terms_.push({op_, 0, 0});
    return so_far();
  }

 private:
  constexpr Expression so_far() const { return {terms_.data(), terms_.size()}; }

  constexpr void stop_tidying() {
    const Term number{Op::number, 0, number_};
    if (std::exchange(tidies_, false) && number_ != 0) append({&number, 1});
  }

  constexpr void append(Expression operand) {
    if (terms_.append(operand.terms, operand.size).first != 0) terms_.push({op_, operand.size, 0});
  }

  Op op_;
  bool tidies_;
  i64 number_ = 0;
  Buffer<Term> terms_;
};

struct Table;

// As C++ and people write it.
class InfixWriter {
 public:
  // `write_leaf` writes each term that is no operator and no number. `space` goes around operators.
  using WriteLeaf = void (*)(Text& out, const Term& leaf, const Table& table);
  InfixWriter(Text& out, const char* space, WriteLeaf write_leaf, const Table& table)
      : out_(out), space_(space), write_leaf_(write_leaf), table_(table) {}

  TABI_COLD void write(Expression e, int outer = 0) const {
    if (!is_operator(e.op())) {
      e.op() == Op::number ? static_cast<void>(out_ << e.top().number)
                           : write_leaf_(out_, e.top(), table_);
      return;
    }
    const Operator& op = operator_for(e.op());
    if (op.precedence == 0) return call(e);
    out_ << (op.precedence < outer ? "(" : "") << (op.operands == 1 ? op.cpp : "");
    // Among conditions it keeps the parentheses that compilers ask for.
    const auto least = [&](Expression operand, int usual) {
      if (e.op() >= Op::logical_equal) return 5;
      return e.op() == Op::logical_or && operand.op() == Op::logical_and ? 3 : usual;
    };
    write(e.left(), least(e.left(), op.precedence));
    if (op.operands != 1) {
      out_ << space_ << op.cpp << space_;
      write(e.right(), least(e.right(), op.precedence + 1));
    }
    out_ << (op.precedence < outer ? ")" : "");
  }

 private:
  TABI_COLD void call(Expression e, bool closes = true) const {
    // Its operand is a type.
    const bool angled = e.op() == Op::bits_of;
    if (e.runs_on()) {
      call(e.left(), false);
    } else {
      out_ << operator_for(e.op()).cpp << (angled ? '<' : '(');
      write(e.left());
    }
    if (e.top().index != 0) {
      out_ << ',' << space_;
      write(e.right());
    }
    if (closes) out_ << (angled ? '>' : ')');
  }

  Text& out_;
  const char* space_;
  WriteLeaf write_leaf_;
  const Table& table_;
};

}  // namespace tabi::inline v3::detail
