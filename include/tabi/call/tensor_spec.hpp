#pragma once

#include <utility>
#include <vector>

#include "tabi/core/dlpack.hpp"

namespace tabi::inline v2 {

namespace detail {
class Inference;
}  // namespace detail

/// What is known of a value before there is one. `infer` gives one for each result, and takes one
/// in place of an array.
class TensorSpec {
 public:
  /// Describes a value that is not an array.
  TensorSpec() = default;
  /// Describes a row-major array.
  TensorSpec(DType dtype, std::vector<i64> shape, DLDevice device = detail::cpu())
      : shape_(std::move(shape)),
        dtype_(dtype),
        device_(device),
        rank_(static_cast<int>(shape_.size())) {}

  /// It has -1 for an axis that is not known.
  const std::vector<i64>& shape() const& TABI_LIFETIMEBOUND { return shape_; }
  std::vector<i64> shape() && { return std::move(shape_); }
  /// It is -1 if the rank is not known, or if the value is not an array.
  int rank() const { return rank_; }
  /// The type of a number, or of an array's elements. It has zero bits if it is not known.
  DType dtype() const { return dtype_; }
  DLDevice device() const { return device_; }
  /// The items of a record. For a `ListOf` or a `DictOf` it has one, which describes them all.
  const std::vector<TensorSpec>& items() const& TABI_LIFETIMEBOUND { return items_; }
  std::vector<TensorSpec> items() && { return std::move(items_); }

  // With null data. It refers to this.
  /// @private
  DLTensor dl() const TABI_LIFETIMEBOUND {
    return {nullptr, device_, rank_, dtype_.dl(), const_cast<i64*>(shape_.data()), nullptr, 0};
  }

 private:
  friend class detail::Inference;
  std::vector<i64> shape_;
  std::vector<TensorSpec> items_;
  DType dtype_;
  DLDevice device_ = detail::cpu();
  int rank_ = -1;
};

}  // namespace tabi::inline v2
