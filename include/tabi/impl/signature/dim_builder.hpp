// Makes DimExprs from a Table: as they are written, or with each name solved for in terms of the
// arguments, in the order of solve_order.hpp.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tabi/signature/dim_expr.hpp"
#include "tabi/signature/signature.hpp"
#include "tabi/signature/solve_order.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3::detail {

class DimBuilder {
 public:
  // `order` is null to keep the names.
  DimBuilder(const Table& table, const SolveOrder* order) : table_(table), order_(order) {}

  TABI_SMALL DimExpr dim(const Axis& axis) {
    const Expression e = table_.expression(axis);
    if (e.size != 0 && (order_ == nullptr || order_->is_bound(e))) return expression(e);
    return axis.is_static() ? number(axis.constant) : DimExpr();
  }

  // What an argument has for one of its dims or strides. `axis` is the index in the table.
  TABI_SMALL DimExpr found_at(Slot slot, u32 axis) const {
    DimExpr made;
    find(args_of(table_), slot, made.arg_);
    made.kind_ = DimKind::arg_value;
    if (slot->kind != Kind::array) return made;
    const bool is_stride = axis - slot->strides.first < slot->strides.count;
    const u32 i = axis - (is_stride ? slot->strides : slot->items).first;
    const u32 dims = slot.variadic_axis();
    made.kind_ =
        is_stride ? DimKind::arg_stride : (i == dims ? DimKind::arg_axes : DimKind::arg_axis);
    const bool from_end = i > dims || (is_stride && i == dims);
    made.axis_ = static_cast<int>(i) - (from_end ? static_cast<int>(slot.size()) : 0);
    if (made.kind_ == DimKind::arg_axes) made.number_ = slot.size() - i - 1;
    return made;
  }

  static DimExpr comparison(Op op, DimExpr left, DimExpr right) {
    return operation(op, std::move(left), std::move(right));
  }

  TABI_SMALL static std::string text(const DimExpr& dim) {
    if (dim.kind_ == DimKind::any) return "?";
    Builder flat;
    flatten(dim, flat);
    const Table table = flat.table();
    return take_string(Text() << AxisText{&table, {dynamic, {0, flat.terms.size()}}, " "});
  }

 private:
  // A symbol that counts as a number for now.
  struct Given {
    u32 symbol;
    i64 value;
  };

  static DimExpr number(i64 value) {
    DimExpr made;
    made.kind_ = DimKind::number;
    made.number_ = value;
    return made;
  }

  static DimExpr operation(Op op) {
    DimExpr made;
    made.kind_ = DimKind::operation;
    made.name_ = operator_for(op).json;
    return made;
  }
  static DimExpr operation(Op op, DimExpr left, DimExpr right) {
    DimExpr made = operation(op);
    made.operands_.push_back(std::move(left));
    made.operands_.push_back(std::move(right));
    return folded(op, std::move(made));
  }

  // Without the arithmetic on 0 and 1 that solving leaves.
  TABI_SMALL static DimExpr folded(Op op, DimExpr made) {
    if (op > Op::divide) return made;
    const i64 neutral = op <= Op::subtract ? 0 : 1;
    std::vector<DimExpr> kept;
    for (DimExpr& next : made.operands_) {
      const bool is_number = next.kind_ == DimKind::number && next.number_ <= INT32_MAX;
      if (is_number && op == Op::multiply && next.number_ == 0) return next;
      if (is_number && next.number_ == neutral &&
          (operator_for(op).commutes || &next != made.operands_.data()))
        continue;
      DimExpr* last =
          !kept.empty() && kept.back().kind_ == DimKind::number && kept.back().number_ <= INT32_MAX
              ? &kept.back()
              : nullptr;
      if (!is_number || last == nullptr || op == Op::divide ||
          (op == Op::subtract && last->number_ < next.number_)) {
        kept.push_back(std::move(next));
      } else {
        last->number_ = op == Op::multiply
                            ? last->number_ * next.number_
                            : last->number_ + (op == Op::add ? next.number_ : -next.number_);
      }
    }
    if (kept.size() <= 1) return kept.empty() ? number(neutral) : kept[0];
    return made.operands_ = std::move(kept), made;
  }

  TABI_SMALL DimExpr expression(Expression e, const Given* given = nullptr) {
    if (++terms_ > max_solved_terms) {
      raise(fail(ErrorCode::limit, Text() << "a dim in terms of the arguments must have at most "
                                          << Count{max_solved_terms, "term"} << ", found more"));
    }
    if (e.op() == Op::number) return number(e.top().number);
    if (e.op() == Op::name)
      return given != nullptr && given->symbol == e.top().index ? number(given->value)
                                                                : name(e.top().index);
    DimExpr made = operation(e.op());
    e.each_operand(
        [&](Expression operand) { made.operands_.push_back(expression(operand, given)); });
    return given != nullptr ? folded(e.op(), std::move(made)) : made;
  }

  TABI_SMALL DimExpr name(u32 symbol) {
    const Symbol::Sort sort = table_.symbols[symbol].sort;
    DimExpr made;
    if (order_ == nullptr) {
      made.kind_ = sort == Symbol::Sort::dims ? DimKind::dims : DimKind::name;
      made.name_ = table_.symbol_name(symbol);
      return made;
    }
    const auto& [time, node, axis] = order_->bindings[symbol];
    const Slot slot{&table_, table_.nodes + node};
    if (sort == Symbol::Sort::type) {
      find(args_of(table_), slot, made.arg_);
      return made.kind_ = DimKind::arg_dtype, made;
    }
    return inverted(table_.expression(table_.axes[axis]), symbol, found_at(slot, axis));
  }

  // The symbol, given that `e` is `found`.
  TABI_SMALL DimExpr inverted(Expression e, u32 symbol, DimExpr found) {
    if (e.size == 1) return found;
    const bool in_left = e.left().mentions(symbol);
    if (in_left && e.right().mentions(symbol)) {
      const Given zero{symbol, 0};
      const Given one{symbol, 1};
      return operation(Op::divide, operation(Op::subtract, std::move(found), expression(e, &zero)),
                       operation(Op::subtract, expression(e, &one), expression(e, &zero)));
    }
    DimExpr other = expression(in_left ? e.right() : e.left());
    const bool swaps = !in_left && !operator_for(e.op()).commutes;
    if (swaps) std::swap(found, other);
    return inverted(
        in_left ? e.left() : e.right(), symbol,
        operation(swaps ? e.op() : inverse_of(e.op()), std::move(found), std::move(other)));
  }

  static bool find(Slot slot, Slot target, std::vector<size_t>& indices) {
    for (u32 i = 0; has_children(slot->kind) && i < slot.size(); ++i) {
      indices.push_back(i);
      if (find(slot[i], target, indices)) return true;
      indices.pop_back();
    }
    return slot.node == target.node;
  }

  TABI_SMALL static void flatten(const DimExpr& dim, Builder& out) {
    if (dim.kind_ == DimKind::number)
      return static_cast<void>(out.terms.push({Op::number, 0, dim.number_}));
    if (dim.kind_ != DimKind::operation)
      return static_cast<void>(out.add_axis(out.add_symbol(leaf_text(dim))));
    const Op op = op_tagged(dim.name_);
    for (const DimExpr& operand : dim.operands_) {
      const u32 start = out.terms.size();
      flatten(operand, out);
      if (&operand != dim.operands_.data()) out.terms.push({op, out.terms.size() - start, 0});
    }
    if (dim.operands_.size() == 1) out.terms.push({op, 0, 0});
  }

  TABI_SMALL static std::string leaf_text(const DimExpr& dim) {
    if (dim.kind_ <= DimKind::dims) return dim.name_ + (dim.kind_ == DimKind::dims ? "..." : "");
    Text text;
    text << "args";
    for (const size_t i : dim.arg_) text << '[' << i << ']';
    if (dim.kind_ == DimKind::arg_value || dim.kind_ == DimKind::arg_dtype) {
      return take_string(text << (dim.kind_ == DimKind::arg_dtype ? ".dtype" : ""));
    }
    text << (dim.kind_ == DimKind::arg_stride ? ".strides[" : ".shape[") << dim.axis_;
    if (dim.kind_ == DimKind::arg_axes) text << ':';
    if (dim.number_ != 0) text << -dim.number_;
    return take_string(text << ']');
  }

  const Table& table_;
  const SolveOrder* order_;
  u32 terms_ = 0;
};

}  // namespace tabi::inline v3::detail
