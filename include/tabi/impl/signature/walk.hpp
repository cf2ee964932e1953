#pragma once

#include <string>
#include <vector>

#include "tabi/impl/signature/dim_builder.hpp"
#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/walk.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3 {

TABI_COLD_API std::vector<SignatureNode> Signature::args() const {
  return SignatureNode({}, *this, detail::Builder::args_node).items();
}
TABI_COLD_API std::vector<SignatureNode> Signature::results() const {
  return SignatureNode({}, *this, detail::Builder::results_node).items();
}
TABI_COLD_API std::vector<SignatureNode> Signature::scratch() const {
  std::vector<SignatureNode> all;
  all.reserve(table_->scratch.count);
  for (u32 i = 0; i < table_->scratch.count; ++i)
    all.emplace_back(detail::Unchecked{}, *this, table_->scratch.first + i);
  return all;
}

TABI_COLD_API std::vector<DimExpr> Signature::conditions() const {
  std::vector<DimExpr> all(table_->sizes.conditions);
  for (std::size_t i = 0; i < all.size(); ++i)
    all[i] = detail::DimBuilder(*table_, nullptr).dim(table_->conditions[i]);
  return all;
}

TABI_COLD_API std::vector<SignatureNode> SignatureNode::items() const {
  std::vector<SignatureNode> all;
  for (u32 i = 0; detail::has_children(kind()) && i < slot().size(); ++i)
    all.emplace_back(detail::Unchecked{}, signature_, slot()[i].index());
  return all;
}

TABI_COLD_API std::string SignatureNode::default_json() const {
  const detail::Table& table = *slot().table;
  detail::Text text;
  if (slot().has_default())
    detail::JsonWriter(text).literal(table, table.literals[slot()->default_value]);
  return detail::take_string(text);
}

TABI_COLD_API std::vector<DType> SignatureNode::dtypes() const {
  return {slot().choices(), slot().choices() + (has_element() ? slot().choice_count() : 0)};
}

TABI_COLD_API std::vector<i64> SignatureNode::integers() const {
  return kind() == NodeKind::scalar ? numbers() : std::vector<i64>();
}
TABI_COLD_API std::vector<i64> SignatureNode::axis_order() const {
  return kind() == NodeKind::array ? numbers() : std::vector<i64>();
}
TABI_COLD_API std::vector<i64> SignatureNode::numbers() const {
  std::vector<i64> all(slot()->values.count);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = slot().value(i).bits;
  return all;
}

TABI_COLD_API std::vector<std::string> SignatureNode::strings() const {
  std::vector<std::string> all(kind() == NodeKind::string ? slot()->values.count : 0);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = slot().table->string(slot().value(i).items);
  return all;
}

TABI_COLD_API DimExpr SignatureNode::dim(int axis) const {
  return detail::DimBuilder(*slot().table, nullptr).dim(slot().axis(checked(axis)));
}

TABI_COLD_API DimExpr SignatureNode::dim_from_args(int axis) const {
  const detail::Table& table = *slot().table;
  detail::SolveOrder order(table);
  for (const auto presence : {detail::Presence::always, detail::Presence::maybe})
    order.solve(detail::args_of(table), presence);
  return detail::DimBuilder(table, &order).dim(slot().axis(checked(axis)));
}

TABI_COLD_API DimExpr SignatureNode::stride(int axis) const {
  const u32 at = checked(axis);
  return slot()->strides.count != 0
             ? detail::DimBuilder(*slot().table, nullptr).dim(slot().stride(at))
             : DimExpr();
}

TABI_COLD_API std::string to_string(const DimExpr& dim) { return detail::DimBuilder::text(dim); }

}  // namespace tabi::inline v3
