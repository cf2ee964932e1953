#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tabi/core/overlap.hpp"
#include "tabi/core/tensor.hpp"

namespace tabi::inline v3 {

namespace detail {
class Inference;
struct ValueOrSpec;
class SpecStorage;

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
        alignment_(dtype.bits != 0 ? detail::alignment_of(dtype) : 1),
        rank_(static_cast<int>(shape_.size())) {
    detail::row_major_strides(shape_.data(), rank_, strides_.data());
  }

  /// It has -1 for an axis that is not known.
  const std::vector<i64>& shape() const& TABI_LIFETIMEBOUND { return shape_; }
  std::vector<i64> shape() && { return std::move(shape_); }
  /// In elements. It has -1 for a stride that is not known, and `infer` judges it as that
  /// number.
  const std::vector<i64>& strides() const& TABI_LIFETIMEBOUND { return strides_; }
  std::vector<i64> strides() && { return std::move(strides_); }
  /// It is -1 if the rank is not known, or if the value is not an array.
  int rank() const { return rank_; }
  /// The type of a number, or of an array's elements. It has zero bits if it is not known.
  DType dtype() const { return dtype_; }
  DLDevice device() const { return device_; }
  /// The array's address must be a multiple of this many bytes.
  std::size_t alignment() const { return alignment_; }
  /// The bytes from the array's first element to the end of its last, with any gaps that its
  /// strides leave. It is -1 unless its type, shape and strides are known, and none is negative.
  i64 byte_size() const {
    using namespace detail;
    const DLTensor t = dl();
    if (shape_defect(t) != Defect::none) return -1;
    if (element_count(t) == 0) return 0;
    const bool is_known =
        for_all(rank_, [&t](int axis) { return t.strides[axis] >= 0 || t.shape[axis] == 1; });
    return is_known && !strides_overflow(t) ? static_cast<i64>(footprint_of(t).end) : -1;
  }
  /// Gives a writable tensor like this at `data`, which must have room for `byte_size()` and
  /// outlive it. Fails with `shape` if that size is not known, with `layout` for an address that is
  /// not aligned, and with `malformed` for a null one.
  Result<Tensor> at(void* data) const {
    using namespace detail;
    DLTensor t = dl();
    t.data = data;
    if (byte_size() < 0) {
      return Failure{fail(ErrorCode::shape,
                          Text() << "at: a TensorSpec must describe an array whose type, shape and "
                                    "strides are known, found "
                                 << TensorType{t})};
    }
    if (const u64 excess = misalignment(t, alignment_); excess != 0) {
      return Failure{
          fail(ErrorCode::layout, Text() << "at: " << TensorType{t} << " must be aligned to "
                                         << Count{alignment_, "byte"} << ", found an address "
                                         << excess << " past that")};
    }
    return Tensor::borrow(t);
  }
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
  friend detail::SpecStorage;
  std::vector<i64> shape_;
  std::vector<i64> strides_;
  std::vector<TensorSpec> items_;
  std::vector<std::string> keys_;  // of an SDict's items
  i64 length_ = -1;
  DType dtype_;
  DLDevice device_ = detail::cpu();
  u32 alignment_ = 1;
  int rank_ = -1;
};

}  // namespace tabi::inline v3
