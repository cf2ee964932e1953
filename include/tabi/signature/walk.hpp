// A signature as a tree to walk. Each node keeps the signature alive.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tabi/signature/dim_expr.hpp"
#include "tabi/signature/signature.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3 {

/// What a `SignatureNode` is. `list`, `tuple`, `dict` and `kwargs` are `SList`, `STuple`, `SDict`
/// and `Kwargs`, and `dtype` is `DTypeOf`. `Optional`, `Named`, `Owned` and `Out` are properties of
/// a node, and not kinds.
/// @show enum class NodeKind
/// @members Kind -args -results
using NodeKind = detail::Kind;
/// The strides that an array may have: the default, `InnerContiguous` or `Strided`.
/// @show enum class ArrayLayout
/// @members Layout
using ArrayLayout = detail::Layout;
/// Where an array may be: the default, `Cuda` or `AnyDevice`.
/// @show enum class DeviceKind
/// @members DeviceRule
using DeviceKind = detail::DeviceRule;

/// An argument or a result of a `Signature`, or an item of one. It keeps the signature alive. A
/// member that does not apply to its kind gives empty, false or 0.
class SignatureNode {
 public:
  SignatureNode(detail::Unchecked /*tag*/, const Signature& signature, u32 index)
      : signature_(signature), index_(index) {}

  NodeKind kind() const { return slot()->kind; }
  /// Its name or its key, or empty.
  std::string name() const { return std::string(slot().name()); }
  /// The items of a container, or the alternatives of an `Either`.
  TABI_COLD_API std::vector<SignatureNode> items() const;

  bool is_optional() const { return slot()->optional; }
  bool is_owned() const { return slot()->owned; }
  bool is_out() const { return slot()->out; }
  /// Whether its `MayAlias` lists that argument.
  bool may_alias(std::size_t arg) const {
    return arg < detail::max_alias_positions && (slot()->aliases >> arg) % 2 != 0;
  }
  /// Its default as JSON, or empty if it has none.
  TABI_COLD_API std::string default_json() const;

  /// The type of a number, or of an array's elements. It has zero bits for a `TypeVar` or `Any`.
  DType dtype() const { return slot()->dtype; }
  /// The name of its `TypeVar`.
  std::string type_variable() const {
    return std::string(
        has_element() && slot().has_variable() ? slot().table->symbol_name(slot().variable()) : "");
  }
  /// The element types that it admits. It is empty if it admits all.
  TABI_COLD_API std::vector<DType> dtypes() const;
  /// The name of a `Handle`.
  std::string handle_type() const { return std::string(slot().label()); }
  /// The values of a `OneOf`, and the words of a `Choice`.
  TABI_COLD_API std::vector<i64> integers() const;
  /// @ditto
  TABI_COLD_API std::vector<std::string> strings() const;

  /// It is -1 with `AnyRank` or a `Dims`.
  int rank() const { return slot()->any_rank ? -1 : (kind() == NodeKind::array ? dim_count() : 0); }
  /// The number of an array's dims, in which a `Dims` counts as one. An `Extent` or a `Flag` has
  /// one.
  int dim_count() const {
    return detail::has_children(kind()) ? 0 : static_cast<int>(slot().size());
  }
  /// A dim as it was written. This and the next two throw an Error with the code `range` unless
  /// `axis` is at least 0 and below `dim_count()`.
  TABI_COLD_API DimExpr dim(int axis) const;
  /// The dim with each name solved for in terms of the arguments. Its kind is `any` if they do not
  /// fix it, or if only an `Either` does. It uses an argument that a call may lack only where it
  /// must.
  TABI_COLD_API DimExpr dim_from_args(int axis) const;
  /// What `Strides` says of the axis. Without that option, its kind is `any`.
  TABI_COLD_API DimExpr stride(int axis) const;
  /// The axes of its `AxisOrder`.
  TABI_COLD_API std::vector<i64> axis_order() const;
  /// With `Strides` or an `AxisOrder`, this is the layout that they imply.
  ArrayLayout layout() const { return slot()->options.layout; }
  DeviceKind device() const { return slot()->options.device; }
  /// The bytes of its `Aligned`, or 0.
  std::size_t alignment() const { return slot()->options.alignment; }
  bool is_writable() const { return slot()->options.writable; }
  bool is_disjoint() const { return slot()->options.disjoint; }

  /// @private
  friend std::string to_string(const SignatureNode& node) {
    return detail::take_string(detail::Text() << node.slot());
  }

 private:
  detail::Slot slot() const {
    const detail::Table& table = detail::table_of(signature_);
    return {&table, table.nodes + index_};
  }
  bool has_element() const { return kind() == NodeKind::array || kind() == NodeKind::dtype; }

  TABI_COLD_API std::vector<i64> numbers() const;

  u32 checked(int axis) const {
    using namespace detail;
    if (axis >= 0 && axis < dim_count()) return static_cast<u32>(axis);
    raise(fail(ErrorCode::range, Text() << slot() << " has "
                                        << Count{static_cast<size_t>(dim_count()), "dim"}
                                        << ", and none is " << axis));
  }

  Signature signature_;
  u32 index_;
};

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/signature/walk.hpp"
#endif
