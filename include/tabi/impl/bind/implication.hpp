// Whether what one signature says with its names follows from what another does. Names are local to
// each, so each of the weak one's is paired with one of the strong one's. Expressions are then
// compared in a normal form: the order and the grouping of operands that commute do not count.
#pragma once

#include <utility>

#include "tabi/check/arithmetic.hpp"

namespace tabi::inline v3::detail {

class Implication {
 public:
  Implication() = default;
  Implication(const Table& weak, const Table& strong) : weak_(&weak), strong_(&strong) {
    partners_.extend(weak.sizes.symbols);
    taken_.extend(strong.sizes.symbols);
  }

  // Two leaves that take the same value. All but the names of `b` is known to prove `a`.
  TABI_SMALL bool add(Slot a, Slot b) {
    if (a.has_variable() &&
        !(b.has_variable() ? pair(a.variable(), b.variable())
                           : b->dtype.bits != 0 && fix(a.variable(), dtype_value(b->dtype))))
      return false;
    for (const OptionField& field : option_fields) {
      if (field.is_shared &&
          field.in(encode_options(a->options)) > field.in(encode_options(b->options)))
        return false;
    }
    if (a.has_dims() && (a.size() != b.size() || a.variadic_axis() != b.variadic_axis()))
      return false;
    for (u32 i = 0; i < a.size() + a->strides.count; ++i) {
      const bool is_stride = i >= a.size();
      const Axis& own = is_stride ? a.stride(i - a.size()) : a.axis(i);
      if (own.terms.count == 0) continue;
      if (is_stride && b->strides.count == 0) return false;
      const Axis& other = is_stride ? b.stride(i - a.size()) : b.axis(i);
      if (own.is_name() && other.is_static() && !b->any_rank && !is_stride) {
        if (!fix(weak_->expression(own).top().index, other.constant)) return false;
        continue;
      }
      if (other.terms.count == 0 || own.is_name() != other.is_name()) return false;
      if (own.is_expression())
        expressions_.push({weak_->expression(own), strong_->expression(other)});
      if (own.is_name() &&
          !pair(weak_->expression(own).top().index, strong_->expression(other).top().index))
        return false;
    }
    return true;
  }

  // Once all the leaves have been added.
  TABI_SMALL bool holds_for_dims() {
    for (const auto& [a, b] : expressions_) {
      pair_rest(a, b, true);
      pair_rest(a, b, false);
      if (!same(a, b)) return false;
    }
    return true;
  }

  // `same_dims` says that the converse holds for dims too, so that both bind a name or neither
  // does.
  TABI_SMALL bool holds_for_conditions(bool same_dims) const {
    for (u32 i = 0; i < weak_->sizes.conditions; ++i) {
      const Expression own = weak_->expression(weak_->conditions[i]);
      bool found = false;
      for (u32 j = 0; !found && j < strong_->sizes.conditions; ++j)
        found = same(own, strong_->expression(strong_->conditions[j]));
      if (!found || (!same_dims && (own.size == 1 || own.count(Op::has) != 0))) return false;
    }
    return true;
  }

 private:
  struct Operand {
    Expression expression;
    bool negated;
  };
  // Those of a run of one operator, of which a difference is part if it is a sum.
  struct Operands {
    TABI_SMALL void add(Op op, Expression e, bool negated) {
      if (e.op() == op || (op == Op::add && e.op() == Op::subtract)) {
        add(op, e.left(), negated);
        add(op, e.right(), negated != (e.op() == Op::subtract));
      } else if (e.op() == Op::number && op <= Op::multiply) {
        const auto value = static_cast<u64>(e.top().number);
        number = op == Op::add ? number + (negated ? 0 - value : value) : number * value;
      } else {
        others.push({e, negated});
      }
    }

    Buffer<Operand> others;
    u64 number = 1;
  };

  bool pair(u32 symbol, u32 partner) {
    if (partners_[symbol] == 0) partners_[symbol] = i64{partner} + 1, taken_[partner] = 1;
    return partners_[symbol] == i64{partner} + 1;
  }

  // The strong signature has a number, or one element type, in the place of the name.
  bool fix(u32 symbol, i64 value) {
    if (partners_[symbol] == 0) partners_[symbol] = -1 - value;
    return partners_[symbol] == -1 - value;
  }

  // Any pairing under which the expressions are the same will do, so this guesses.
  TABI_SMALL void pair_rest(Expression a, Expression b, bool by_name) {
    for (const Term* x = a.terms; x != a.terms + a.size; ++x) {
      for (const Term* y = b.terms;
           x->op == Op::name && partners_[x->index] == 0 && y != b.terms + b.size; ++y) {
        if (y->op != Op::name || taken_[y->index] != 0 ||
            weak_->symbols[x->index].sort != strong_->symbols[y->index].sort)
          continue;
        if (!by_name || weak_->symbol_name(x->index) == strong_->symbol_name(y->index))
          pair(x->index, y->index);
      }
    }
  }

  static Op normal(Op op) {
    if (op == Op::greater || op == Op::greater_equal)
      return op == Op::greater ? Op::less : Op::less_equal;
    return op == Op::subtract ? Op::add : op;
  }

  TABI_SMALL bool same(Expression a, Expression b) const {
    const Op op = normal(a.op());
    if (op != normal(b.op())) return false;
    if (op == Op::name) return partners_[a.top().index] == i64{b.top().index} + 1;
    if (op == Op::number) return a.top().number == b.top().number;
    if (!operator_for(op).commutes) {
      if (a.top().index == 0) return same(a.left(), b.left());
      const bool swapped = a.op() != b.op();
      return same(a.left(), swapped ? b.right() : b.left()) &&
             same(a.right(), swapped ? b.left() : b.right());
    }
    Operands mine;
    Operands theirs;
    mine.add(op, a, false);
    theirs.add(op, b, false);
    if (mine.number != theirs.number || mine.others.size() != theirs.others.size()) return false;
    for (u32 i = 0; i < mine.others.size(); ++i) {
      u32 j = i;
      while (j < theirs.others.size() &&
             !(mine.others[i].negated == theirs.others[j].negated &&
               same(mine.others[i].expression, theirs.others[j].expression)))
        ++j;
      if (j == theirs.others.size()) return false;
      std::swap(theirs.others[i], theirs.others[j]);
    }
    return true;
  }

  const Table* weak_ = nullptr;
  const Table* strong_ = nullptr;
  Buffer<i64> partners_;  // for each weak symbol: a strong one from 1, a value from -1 down, or 0
  Buffer<u32> taken_;     // each strong symbol that is a partner, as 1
  Buffer<std::pair<Expression, Expression>> expressions_;
};

}  // namespace tabi::inline v3::detail
