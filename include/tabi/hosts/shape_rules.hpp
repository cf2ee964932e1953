// The shapes of an operator's outputs and the conditions on its inputs, as expressions that a host
// can evaluate on its own symbolic sizes.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "tabi/hosts/arguments.hpp"
#include "tabi/impl/signature/dim_builder.hpp"

namespace tabi::inline v3::detail {

// For one call. In its expressions, `arg()` has one number: a position among the values. Strides
// have no part in them.
class ShapeRules {
 public:
  // With the operand of each value that is not null: an input, or an item of a list. Outputs may
  // follow, for the dims that only they show.
  ShapeRules(const HostOp& op, std::span<const Operand* const> values)
      : builder_(with_values_as_args(op, values)), table_(builder_.table()), order_(table_) {
    order_.solve(args_of(table_), Presence::always);
  }
  ShapeRules(const ShapeRules&) = delete;
  ShapeRules& operator=(const ShapeRules&) = delete;
  ~ShapeRules() = default;

  // A Dims is one of them. One that the call does not fix is DimKind::any.
  std::vector<DimExpr> dims_of(const Operand& output) const {
    std::vector<DimExpr> all;
    for (u32 i = 0; output.is_array() && i < output.slot.size(); ++i)
      all.push_back(dim(output.slot.axis(i)));
    return all;
  }

  // That each axis is what its dim says, or leaves no negative number for the name that it binds;
  // that no Extent is negative; and the conditions of each Where. One with a name that the call
  // does not bind is left out.
  std::vector<DimExpr> conditions() const {
    std::vector<DimExpr> all;
    each_dim([&](Slot slot, u32 axis) {
      const Axis& written = table_.axes[axis];
      if (slot->kind == Kind::scalar) all.push_back(not_negative(solver().found_at(slot, axis)));
      if (const Axis name = name_bound_at(slot, axis); name.is_name()) {
        if (written.is_expression()) all.push_back(not_negative(solver().dim(name)));
        // Solving has made it equal, but has hidden a divisor that may be zero.
        if (table_.expression(written).count(Op::divide) == 0) return;
      }
      if (DimExpr wanted = solver().dim(written); wanted.kind() != DimKind::any) {
        all.push_back(
            DimBuilder::comparison(Op::equal, solver().found_at(slot, axis), std::move(wanted)));
      }
    });
    for (u32 i = 0; i < table_.sizes.conditions; ++i) {
      DimExpr condition = solver().dim(table_.conditions[i]);
      if (!table_.conditions[i].is_name() && condition.kind() != DimKind::any)
        all.push_back(std::move(condition));
    }
    return all;
  }

  // Each Dim of the signature.
  std::map<std::string_view, DimExpr> named_dims() const {
    std::map<std::string_view, DimExpr> all;
    for (u32 i = 0; i < table_.sizes.terms; ++i) {
      const Term& term = table_.terms[i];
      if (term.op == Op::name && table_.symbols[term.index].sort == Symbol::Sort::dim)
        all.try_emplace(table_.symbol_name(term.index), solver().dim({dynamic, {i, 1}}));
    }
    return all;
  }

 private:
  static Builder with_values_as_args(const HostOp& op, std::span<const Operand* const> values) {
    Builder flat = copy_of(op.table());
    flat.nodes[Builder::args_node].items = {flat.nodes.size(), static_cast<u32>(values.size())};
    for (const Operand* operand : values) {
      Node node = *operand->slot.node;
      node.optional = false;
      node.strides = {};
      flat.nodes.push(node);
    }
    return flat;
  }

  DimBuilder solver() const { return {table_, &order_}; }

  DimExpr not_negative(DimExpr dim) const {
    return DimBuilder::comparison(Op::greater_equal, std::move(dim), solver().dim({0, {}}));
  }

  template <class Visit>
  void each_dim(const Visit& visit) const {
    for (u32 arg = 0; arg < args_of(table_).size(); ++arg) {
      const Slot slot = args_of(table_)[arg];
      for (u32 i = 0; i < slot.size(); ++i) visit(slot, slot->items.first + i);
    }
  }

  // A dim with no terms if that axis binds none.
  Axis name_bound_at(Slot slot, u32 axis) const {
    const Range terms = table_.axes[axis].terms;
    for (u32 i = terms.first; i != terms.first + terms.count; ++i) {
      if (table_.terms[i].op != Op::name) continue;
      const SolveOrder::Binding& binding = order_.bindings[table_.terms[i].index];
      if (binding.node == slot.index() && binding.axis == axis) return {dynamic, {i, 1}};
    }
    return {};
  }

  // If an input has the same expression, its own size is simpler than what solving gives.
  DimExpr dim(const Axis& wanted) const {
    const Expression a = table_.expression(wanted);
    DimExpr found;
    each_dim([&](Slot slot, u32 axis) {
      const Expression b = table_.expression(table_.axes[axis]);
      const auto same = [](const Term& x, const Term& y) {
        return x.op == y.op && x.index == y.index && x.number == y.number;
      };
      if (found.kind() == DimKind::any && a.size > 1 &&
          std::equal(a.terms, a.terms + a.size, b.terms, b.terms + b.size, same)) {
        found = solver().found_at(slot, axis);
      }
    });
    return found.kind() != DimKind::any ? found : solver().dim(wanted);
  }

  Builder builder_;
  Table table_;
  SolveOrder order_;
};

}  // namespace tabi::inline v3::detail
