// A dim or a condition, for a program to read.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tabi/core/config.hpp"

namespace tabi::inline v3 {
namespace detail {
class DimBuilder;
}  // namespace detail

/// What a `DimExpr` is. The kinds that start with `arg` come from `dim_from_args` in place of
/// names, and each is about the argument `arg()`.
enum class DimKind : u8 {
  /// `Dyn`, or a dim that is not known.
  any,
  /// The integer `number()`.
  number,
  /// The `Dim` called `name()`.
  name,
  /// The `Dims` called `name()`.
  dims,
  /// The operator `name()`, applied to `operands()`.
  operation,
  /// The extent of `axis()`, which counts from the end if it is negative.
  arg_axis,
  /// The extents from `axis()` on, except for the last `number()`.
  arg_axes,
  /// The stride of `axis()`.
  arg_stride,
  /// The integer or the bool itself.
  arg_value,
  /// Its element type.
  arg_dtype,
};

/// A dim or a condition of a `Signature`, as a tree that owns its contents. `DimKind` says which
/// members apply.
class DimExpr {
 public:
  DimKind kind() const { return kind_; }
  i64 number() const { return number_; }
  /// For an operation, this is its tag in JSON, such as `sum`.
  const std::string& name() const TABI_LIFETIMEBOUND { return name_; }
  const std::vector<DimExpr>& operands() const& TABI_LIFETIMEBOUND { return operands_; }
  std::vector<DimExpr> operands() && { return std::move(operands_); }
  /// The argument's position, and then the position of each item on the way down to the value.
  const std::vector<std::size_t>& arg() const TABI_LIFETIMEBOUND { return arg_; }
  int axis() const { return axis_; }

 private:
  friend detail::DimBuilder;

  DimKind kind_ = DimKind::any;
  int axis_ = 0;
  i64 number_ = 0;
  std::string name_;
  std::vector<DimExpr> operands_;
  std::vector<std::size_t> arg_;
};

/// A dim or a condition, such as `past + seq` or `args[0].shape[1] / 2`.
TABI_COLD_API std::string to_string(const DimExpr& dim);

}  // namespace tabi::inline v3
