// The words for a dim or a condition that does not hold: what it is, and where its names were
// bound.
#pragma once

#include <span>
#include <string_view>

#include "tabi/impl/check/fault.hpp"

namespace tabi::inline v3::detail {

class DimExplainer {
 public:
  DimExplainer(Text& out, const CheckedCall& call, const Fault& fault)
      : out_(out), call_(call), table_(*call.table), fault_(fault) {}

  // Of an axis, a stride or an integer.
  TABI_COLD ErrorCode dim() {
    const Axis& axis = call_.dim_at(fault_.at);
    const Expression expression = table_.expression(axis);
    const Problem problem = fault_.problem;
    if (axis.is_variadic() && !fault_.at.is_stride) return dims(expression.top().index);
    fault_.at.node->kind == Kind::array ? part(out_, fault_.at, "")
                                        : static_cast<void>(out_ << "value");
    if (axis.terms.count != 0) out_ << " (" << AxisText{&table_, axis} << ')';

    i64 wanted = axis.is_static() ? axis.constant : fault_.wanted;
    if (axis.is_name() && problem == Problem::shared_extent)
      wanted = call_.values[expression.top().index];
    if (problem == Problem::undefined) {
      out_ << ' ' << undefined();
    } else if (problem == Problem::expression_not_whole) {
      out_ << " must leave a whole number for its dim";
    } else if (problem == Problem::no_solution || problem == Problem::search_limit) {
      out_ << " must leave a whole number for " << name(static_cast<u32>(fault_.wanted));
      if (fault_.other.cell != nullptr) origin(out_ << " that also suits ", fault_.other);
      if (table_.sizes.conditions != 0) out_ << " within the conditions";
    } else {
      out_ << " must be " << (problem == Problem::expression_too_small ? "at least " : "")
           << (problem == Problem::expression_too_large ? "at most " : "") << wanted;
    }
    if (problem == Problem::shared_extent) {
      origin(out_ << " as in ",
             axis.is_name() ? call_.origins[expression.top().index] : fault_.other);
    } else if (axis.is_expression()) {
      names(expression, " with ", " and ", " from ");
    }
    if (problem != Problem::undefined) out_ << ", found " << call_.found_at(fault_.at);
    if (problem == Problem::search_limit) {
      out_ << ", and " << +max_search_steps
           << " steps of search gave none; if there is one, pass it as an Extent";
    }
    return fault_.at.is_stride ? ErrorCode::layout : ErrorCode::shape;
  }

  // Of a fault that is about the whole call. `path` becomes the place that it has most to do with.
  TABI_COLD ErrorCode whole_call(Text& path) {
    const Expression expression =
        fault_.condition != nullptr ? table_.expression(*fault_.condition) : Expression{};
    if (fault_.problem == Problem::condition) {
      out_ << AxisText{&table_, *fault_.condition, " "} << " fails"
           << (fault_.undefined != Undefined::no ? ", because it " : "") << undefined();
      const Origin* first = names(expression, ": ", "; ", ", from ", true);
      first != nullptr ? static_cast<void>(call_.locate(path, *first))
                       : static_cast<void>(path << "args");
      return has_stride_ ? ErrorCode::layout : ErrorCode::shape;
    }
    if (fault_.at.node == nullptr) {
      path << "args";
      out_ << "args: the callee needs " << AxisText{&table_, *fault_.condition};
    } else {
      path << "results";
      print_steps(path, results_of(table_), fault_.at.node);
      out_ << path.view() << ": ";
      if (fault_.condition != nullptr)
        out_ << "axis " << fault_.at.axis << " (" << AxisText{&table_, *fault_.condition} << ')';
      if (fault_.condition == nullptr)
        out_ << "element type (" << name(call_.slot_at(fault_.at).variable()) << ')';
      if (fault_.problem == Problem::unbound) out_ << " must be known before the call";
    }
    if (fault_.problem == Problem::unbound)
      return out_ << ", but no argument of this call binds it", ErrorCode::shape;
    fault_.undefined != Undefined::no ? out_ << ' ' << undefined()
                                      : out_ << " must be at least 0, found " << fault_.wanted;
    names(expression, " with ", " and ", " from ");
    return ErrorCode::shape;
  }

 private:
  Escaped name(u32 symbol) const { return {table_.symbol_name(symbol)}; }

  const char* undefined() const { return describe(fault_.undefined); }

  // "axis 2" or "stride 0", if the place is one of those.
  TABI_COLD void part(Text& out, const Origin& at, const char* before) const {
    if (at.node->kind != Kind::array) return;
    out << before << (at.is_stride ? "stride " : "axis ")
        << pattern_of(call_.slot_at(at)).axis_in(*at.cell->as.tensor, at.axis);
  }

  TABI_COLD void origin(Text& out, const Origin& at) const {
    call_.locate(out, at);
    part(out, at, " ");
  }

  TABI_COLD void value(u32 symbol) {
    const i64 bound = call_.values[symbol];
    switch (table_.symbols[symbol].sort) {
      case Symbol::Sort::type: out_ << DTypeText{dtype_in(bound)}; break;
      case Symbol::Sort::dims:
        out_ << Numbers{extents_in(call_.values, symbol), static_cast<int>(bound)};
        break;
      case Symbol::Sort::dim:
      case Symbol::Sort::hidden: out_ << bound;
    }
  }

  // Each name's value and origin. Gives the first origin, or null. `of_condition` also lists the
  // names that have no value, and calls an argument by its name alone.
  TABI_COLD const Origin* names(Expression e, const char* separator, const char* next,
                                const char* from, bool of_condition = false) {
    const Origin* first = nullptr;
    for (u32 i = 0; i < e.size; ++i) {
      const u32 symbol = e.terms[i].index;
      if (e.terms[i].op != Op::name || Expression{e.terms, i}.mentions(symbol)) continue;
      const Origin& at = call_.origins[symbol];
      if (at.cell == nullptr) {
        if (of_condition)
          out_ << std::exchange(separator, next) << "no argument binds " << name(symbol);
        continue;
      }
      out_ << std::exchange(separator, next) << name(symbol) << " = ";
      value(symbol);
      Text place;
      table_.symbols[symbol].sort == Symbol::Sort::dim ? origin(place, at)
                                                       : static_cast<void>(call_.locate(place, at));
      out_ << from
           << place.view().substr(of_condition && place.view().starts_with("args.") ? 5 : 0);
      has_stride_ = has_stride_ || at.is_stride;
      if (first == nullptr) first = &at;
    }
    return first;
  }

  TABI_COLD ErrorCode dims(u32 symbol) {
    const DLTensor& t = *fault_.at.cell->as.tensor;
    out_ << "axes (" << name(symbol) << "...) must be ";
    value(symbol);
    call_.locate(out_ << " as in ", call_.origins[symbol]);
    out_ << ", found "
         << Numbers{t.shape + fault_.at.axis,
                    t.ndim + 1 - static_cast<int>(fault_.at.node->items.count)};
    return ErrorCode::shape;
  }

  Text& out_;
  const CheckedCall& call_;
  const Table& table_;
  const Fault& fault_;
  bool has_stride_ = false;
};

}  // namespace tabi::inline v3::detail
