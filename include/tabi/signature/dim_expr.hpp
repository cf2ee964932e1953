// A dim or a condition, for a program to read.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tabi/core/config.hpp"

namespace tabi::inline v2 {
namespace detail {
class DimBuilder;
}  // namespace detail

enum class DimKind : u8 {
  any,
  number,
  name,
  dims,
  operation,
  // In place of names, where a dim is given by the arguments. Each is of the argument `arg()`:
  arg_axis,    // the extent of `axis()`, which counts from the end if it is negative
  arg_axes,    // the extents from `axis()` on, but for the last `number()`
  arg_stride,  // the stride of `axis()`
  arg_value,   // the integer or the bool itself
  arg_dtype,   // its element type
};

class DimExpr {
 public:
  DimKind kind() const { return kind_; }
  i64 number() const { return number_; }
  // That of a name or a Dims. An operation's is its tag in JSON, such as "sum".
  const std::string& name() const TABI_LIFETIMEBOUND { return name_; }
  const std::vector<DimExpr>& operands() const& TABI_LIFETIMEBOUND { return operands_; }
  std::vector<DimExpr> operands() && { return std::move(operands_); }
  // The argument's position, and then that of each item on the way down.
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

// Such as "past + seq", or "args[0].shape[1] / 2".
TABI_COLD_API std::string to_string(const DimExpr& dim);

}  // namespace tabi::inline v2
