#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tabi/core/dlpack.hpp"

namespace tabi::inline v3 {

namespace detail {
class Inference;
struct ValueOrSpec;

// An extent of -1 is not known, and then nor are the strides before it.
inline void row_major_strides(const i64* shape, int rank, i64* strides) {
  i64 dense = 1;
  for (int axis = rank; axis-- > 0;) {
    strides[axis] = dense;
    if (dense < 0 || shape[axis] < 0 || !multiply(dense, shape[axis] != 0 ? shape[axis] : 1))
      dense = -1;
  }
}

}  // namespace detail

/// What is known of a value before there is one. `infer` gives one for each result, and takes one
/// in place of an argument.
class TensorSpec {
 public:
  /// Describes a value that is not an array.
  TensorSpec() = default;
  /// Describes a row-major array.
  TensorSpec(DType dtype, std::vector<i64> shape, DLDevice device = detail::cpu())
      : shape_(std::move(shape)),
        strides_(shape_.size()),
        dtype_(dtype),
        device_(device),
        rank_(static_cast<int>(shape_.size())) {
    detail::row_major_strides(shape_.data(), rank_, strides_.data());
  }

  /// It has -1 for an axis that is not known.
  const std::vector<i64>& shape() const& TABI_LIFETIMEBOUND { return shape_; }
  std::vector<i64> shape() && { return std::move(shape_); }
  /// In elements. It has -1 for a stride that is not known, which only a slot that takes any stride
  /// accepts.
  const std::vector<i64>& strides() const& TABI_LIFETIMEBOUND { return strides_; }
  std::vector<i64> strides() && { return std::move(strides_); }
  /// It is -1 if the rank is not known, or if the value is not an array.
  int rank() const { return rank_; }
  /// The type of a number, or of an array's elements. It has zero bits if it is not known.
  DType dtype() const { return dtype_; }
  DLDevice device() const { return device_; }
  /// The number of items in a record or a container. It is -1 if that is not known, or if the value
  /// is neither.
  i64 length() const { return length_; }
  /// Those items. A container whose length is not known has one, which describes them all.
  const std::vector<TensorSpec>& items() const& TABI_LIFETIMEBOUND { return items_; }
  std::vector<TensorSpec> items() && { return std::move(items_); }

  // With null data. It refers to this.
  /// @private
  DLTensor dl() const TABI_LIFETIMEBOUND {
    return {nullptr,
            device_,
            rank_,
            dtype_.dl(),
            const_cast<i64*>(shape_.data()),
            const_cast<i64*>(strides_.data()),
            0};
  }

 private:
  friend class detail::Inference;
  friend detail::ValueOrSpec;
  std::vector<i64> shape_;
  std::vector<i64> strides_;
  std::vector<TensorSpec> items_;
  std::vector<std::string> keys_;  // of an SDict's items
  i64 length_ = -1;
  DType dtype_;
  DLDevice device_ = detail::cpu();
  int rank_ = -1;
};

}  // namespace tabi::inline v3
