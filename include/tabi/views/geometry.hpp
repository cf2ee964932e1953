// The extents and the strides of a view.
#pragma once

#include <span>

#include "tabi/core/dlpack.hpp"
#include "tabi/descriptors/dims.hpp"

namespace tabi::inline v3::detail {

template <int N>
struct Integers {
  TABI_HOST_DEVICE constexpr i64 integer_at(int i) const { return integers_[i]; }
  TABI_HOST_DEVICE constexpr void set_integer(int i, i64 value) { integers_[i] = value; }
  i64 integers_[static_cast<size_t>(N)]{};
};
template <>
struct Integers<0> {
  TABI_HOST_DEVICE static constexpr i64 integer_at(int /*i*/) { return 0; }
  TABI_HOST_DEVICE static constexpr void set_integer(int /*i*/, i64 /*value*/) {}
};

constexpr int stored_stride_count(Layout layout, int rank) {
  return layout == Layout::row_major || rank == 0 ? 0 : rank - (layout == Layout::strided ? 0 : 1);
}

// The open extents, and then the open strides.
template <Layout L, class... E>
using StoredSizes = Integers<(stored_stride_count(L, sizeof...(E)) + ... + (E::is_static ? 0 : 1))>;

// Extents and strides, of which only those that the type leaves open are stored. They are a single
// base, which takes no room in any ABI when it is empty. MSVC ignores [[no_unique_address]], and
// nvcc can lay its own version out differently on the host and the device.
template <class S, Layout L>
class Geometry;

template <class... E, Layout L>
  requires(!OpenRank<Shape<E...>>)
class Geometry<Shape<E...>, L> : StoredSizes<L, E...> {
  using Open = StoredSizes<L, E...>;

 public:
  /// @private
  static constexpr int static_rank = sizeof...(E);
  /// @private
  static constexpr int dynamic_count = (0 + ... + (E::is_static ? 0 : 1));
  /// @private
  using Dynamic = Integers<dynamic_count>;

  Geometry() = default;
  // The strides are row-major.
  TABI_HOST_DEVICE
  TABI_INLINE constexpr explicit Geometry([[maybe_unused]] const Dynamic& extents) {
    [[maybe_unused]] int next = 0;
    ((E::is_static ? void() : Open::set_integer(next, extents.integer_at(next)),
      next += E::is_static ? 0 : 1),
     ...);
    for (int i = 0; i < stored_strides; ++i)
      Open::set_integer(dynamic_count + i, row_major_stride(i));
  }
  // `strides` may be null.
  TABI_HOST_DEVICE TABI_INLINE constexpr Geometry(int /*rank*/, [[maybe_unused]] const i64* shape,
                                                  const i64* strides) {
    [[maybe_unused]] int axis = 0;
    [[maybe_unused]] int next = 0;
    ((E::is_static ? void() : Open::set_integer(next++, shape[axis]), ++axis), ...);
    for (int i = 0; i < stored_strides; ++i) {
      Open::set_integer(dynamic_count + i, strides != nullptr ? strides[i] : row_major_stride(i));
    }
  }

  /// The number of axes. It is static only if the type fixes the rank.
  TABI_HOST_DEVICE static constexpr int rank() { return static_rank; }

  /// The axis is not checked.
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 extent([[maybe_unused]] int axis) const {
    i64 found = 0;
    [[maybe_unused]] int at = 0;
    [[maybe_unused]] int next = 0;
    ((found = at++ != axis ? found : (E::is_static ? E::constant : Open::integer_at(next)),
      next += E::is_static ? 0 : 1),
     ...);
    return found;
  }

  /// The number of elements.
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 size() const { return row_major_stride(-1); }

  /// A stride counts elements, not bytes. The axis is not checked.
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 stride(int axis) const {
    return axis < stored_strides ? Open::integer_at(dynamic_count + axis) : row_major_stride(axis);
  }

 protected:
  template <class... I>
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 offset_of(I... index) const {
    static_assert(sizeof...(I) == static_rank, "tabi: give one index for each axis of the array");
    i64 offset = 0;
    [[maybe_unused]] int axis = 0;
    if constexpr (L == Layout::row_major) {
      ((offset = (offset * extent(axis++)) + index), ...);
    } else {
      ((offset += stride(axis++) * index), ...);
    }
    return offset;
  }

  // `room` has space for the shape and the strides.
  TABI_INLINE void describe(DLTensor& t, i64* room) const {
    t.shape = room;
    t.strides = L == Layout::row_major ? nullptr : room + static_rank;
    [[maybe_unused]] int axis = 0;
    [[maybe_unused]] int next = 0;
    ((room[axis++] = E::is_static ? E::constant : Open::integer_at(next++)), ...);
    for (int i = 0; L != Layout::row_major && i < static_rank; ++i) {
      room[static_rank + i] = stride(i);
    }
  }

 private:
  static constexpr int stored_strides = stored_stride_count(L, static_rank);

  // Wraps for extents that no call would accept.
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 row_major_stride(int axis) const {
    u64 stride = 1;
    for (int inner = axis + 1; inner < static_rank; ++inner) {
      stride *= static_cast<u64>(extent(inner));
    }
    return static_cast<i64>(stride);
  }
};

// Refers to a shape and strides that lie elsewhere, in host memory.
template <Layout L>
class Geometry<AnyShape, L> {
 public:
  /// @private
  static constexpr int static_rank = 0;
  /// @private
  static constexpr int dynamic_count = -1;

  Geometry() = default;
  Geometry(int rank, const i64* shape, const i64* strides)
      : shape_(shape), strides_(strides), rank_(rank) {}

  int rank() const { return rank_; }
  i64 extent(int axis) const { return shape_[axis]; }
  i64 size() const {
    i64 count = 1;
    for (const i64 each : shape()) count *= each;
    return count;
  }
  /// This exists only with `AnyRank` or a `Dims`.
  std::span<const i64> shape() const { return {shape_, static_cast<size_t>(rank_)}; }
  i64 stride(int axis) const {
    DLTensor t{};
    t.ndim = rank_;
    describe(t, nullptr);
    if (L == Layout::row_major || (L == Layout::inner_contiguous && axis == rank_ - 1)) {
      t.strides = nullptr;
    }
    return stride_of(t, axis);
  }

 protected:
  template <class... I>
  i64 offset_of(I... index) const {
    if (sizeof...(I) != shape().size()) {
      raise(fail(ErrorCode::shape, Text() << "an array of rank " << rank_
                                          << " needs as many indices, found " << sizeof...(I)));
    }
    i64 offset = 0;
    [[maybe_unused]] int axis = 0;
    ((offset += stride(axis++) * index), ...);
    return offset;
  }

  void describe(DLTensor& t, i64* /*room*/) const {
    t.shape = const_cast<i64*>(shape_);
    t.strides = const_cast<i64*>(strides_);
  }

 private:
  const i64* shape_ = nullptr;
  const i64* strides_ = nullptr;
  int rank_ = 0;
};

template <class... E, Layout L>
  requires ShapeTraits<Shape<E...>>::has_dims
class Geometry<Shape<E...>, L> : public Geometry<AnyShape, L> {
 public:
  using Geometry<AnyShape, L>::Geometry;
};

template <class S, class... Steps, Layout L>
class Geometry<WithStrides<S, Steps...>, L> : public Geometry<S, L> {
 public:
  using Geometry<S, L>::Geometry;
};

// The strides follow from the extents.
template <class S, int... Order, Layout L>
class Geometry<WithOrder<S, Order...>, L> : public Geometry<S, Layout::row_major> {
 public:
  using Geometry<S, Layout::row_major>::Geometry;

  TABI_HOST_DEVICE TABI_INLINE constexpr i64 stride(int axis) const {
    u64 step = 1;
    bool inside = false;
    ((step *= inside ? static_cast<u64>(this->extent(Order)) : 1, inside = inside || Order == axis),
     ...);
    return static_cast<i64>(step);
  }

 protected:
  template <class... I>
  TABI_HOST_DEVICE TABI_INLINE constexpr i64 offset_of(I... index) const {
    static_assert(sizeof...(I) == sizeof...(Order),
                  "tabi: give one index for each axis of the array");
    const i64 at[sizeof...(I) + sizeof...(Order)] = {index...};
    i64 offset = 0;
    ((offset = (offset * this->extent(Order)) + at[Order]), ...);
    return offset;
  }

  TABI_INLINE void describe(DLTensor& t, i64* room) const {
    Geometry<S, Layout::row_major>::describe(t, room);
    t.strides = room + sizeof...(Order);
    ((t.strides[Order] = stride(Order)), ...);
  }
};

}  // namespace tabi::inline v3::detail
