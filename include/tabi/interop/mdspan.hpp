// Marshal for std::mdspan and the types shaped like it. It includes no mdspan of its own.
#pragma once

#include <limits>
#include <type_traits>
#include <utility>

#include "tabi/typed.hpp"

namespace tabi::inline v3 {
namespace detail {

template <class M>
concept MdspanLike = requires(const M& view) {
  typename M::element_type;
  typename M::extents_type;
  typename M::mapping_type;
  typename M::accessor_type;
  view.data_handle();
  view.mapping();
  M::is_always_strided();
};

// Other accessors, such as those that wrap one, may scale elements or stand for device memory.
template <class Policy, class T>
struct IsDefaultAccessor : std::false_type {};
template <template <class> class Policy, class T>
struct IsDefaultAccessor<Policy<T>, T>
    : std::bool_constant<std::is_same_v<typename Policy<T>::reference, T&> &&
                         std::is_same_v<typename Policy<T>::data_handle_type, T*>> {};

template <class M, class Axes = std::make_index_sequence<M::rank()>>
class MdspanMarshal;

template <class M, size_t... Axis>
class MdspanMarshal<M, std::index_sequence<Axis...>> {
  using T = typename M::element_type;
  using Value = std::remove_cv_t<T>;
  using Index = typename M::index_type;
  using Extents = typename M::extents_type;
  using Mapping = typename M::mapping_type;

  static_assert(Element<Value> && !PackedElement<Value>,
                "tabi: an mdspan's elements must be numbers that fill whole bytes");
  static_assert(M::is_always_strided(), "tabi: an mdspan's layout must be strided");
  static_assert(IsDefaultAccessor<typename M::accessor_type::offset_policy, T>::value,
                "tabi: an mdspan must have the default accessor, over host memory; make an Ndarray "
                "from the pointer of any other");

  static constexpr bool is_dynamic(size_t axis) {
    return M::static_extent(axis) == std::dynamic_extent;
  }

  // Layouts have no common name, so this asks one what it makes of some extents.
  static constexpr bool is_always_row_major() {
    if constexpr (sizeof...(Axis) == 0) {
      return true;
    } else if constexpr (std::is_constructible_v<Mapping, Extents> && M::is_always_exhaustive()) {
      const Mapping sample(
          Extents(static_cast<Index>(is_dynamic(Axis) ? 2 : M::static_extent(Axis))...));
      size_t wanted = 1;
      for (size_t axis = M::rank(); axis-- > 0;) {
        const auto extent = static_cast<size_t>(sample.extents().extent(axis));
        if (extent != 1 && static_cast<size_t>(sample.stride(axis)) != wanted) return false;
        wanted *= extent;
      }
      return true;
    } else {
      return false;
    }
  }

 public:
  using descriptor =
      BasicNdarray<Value,
                   Shape<AxisType<is_dynamic(Axis) ? i64{dynamic}
                                                   : static_cast<i64>(M::static_extent(Axis))>...>,
                   (std::is_const_v<T> ? 0 : static_cast<u64>(Writable)) |
                       (is_always_row_major() ? 0 : static_cast<u64>(Strided))>;
  using tabi_parts = TypeList<>;

  TABI_INLINE static descriptor pack(const M& view) {
    i64 shape[] = {static_cast<i64>(view.extent(Axis))..., 0};
    i64 strides[] = {static_cast<i64>(view.stride(Axis))..., 0};
    DLTensor t = blank_tensor(cpu(), dtype_of<Value>, {shape, M::rank()});
    t.strides = strides;
    t.data = const_cast<Value*>(view.data_handle());
    // A layout of the user's own need not start at the handle.
    if (!view.empty()) t.data = static_cast<Value*>(t.data) + view.mapping()(Index{Axis * 0}...);
    return {Unchecked{}, t};
  }

  TABI_INLINE static M unpack(const descriptor& array) {
    const Described<descriptor> described(array);
    const DLTensor& t = described.tensor;
    if (!is_indexable(t)) [[unlikely]] {
      refuse(t, ErrorCode::range,
             Text() << "extents and offsets must be at most " << highest << " for its index type");
    }
    const Extents extents(static_cast<Index>(t.shape[Axis])...);
    if constexpr (is_always_row_major()) {
      return M(array.data(), Mapping(extents));
    } else if constexpr (std::is_constructible_v<Mapping, Extents>) {
      const Mapping mapping(extents);
      (require_stride(t, Axis, static_cast<i64>(mapping.stride(Axis))), ...);
      return M(array.data(), mapping);
    } else {
      using Strides = decltype(std::declval<Mapping>().strides());
      return M(array.data(), Mapping(extents, Strides{positive_stride(t, Axis)...}));
    }
  }

 private:
  // NOLINTNEXTLINE(readability-redundant-parentheses): <windows.h> has a macro max
  static constexpr auto highest = static_cast<u64>((std::numeric_limits<Index>::max)());

  // With no elements, the strides that an mdspan works out must fit too.
  static bool is_indexable([[maybe_unused]] DLTensor t) {
    if constexpr (highest >= INT64_MAX) {
      return true;
    } else {
      if (element_count(t) == 0) t.strides = nullptr;
      u64 count = 1;
      u64 span = 1;
      for (int axis = 0; axis < t.ndim; ++axis) {
        if (t.shape[axis] <= 1) continue;
        count *= static_cast<u64>(t.shape[axis]);
        if (const i64 stride = stride_of(t, axis); stride > 0) {
          span += static_cast<u64>(stride * (t.shape[axis] - 1));
        }
      }
      return count <= highest && span <= highest;
    }
  }

  static bool is_stepped(const DLTensor& t, int axis) {
    return t.shape[axis] > 1 && element_count(t) != 0;
  }

  static void require_stride(const DLTensor& t, int axis, i64 wanted) {
    if (!is_stepped(t, axis) || t.strides[axis] == wanted) return;
    refuse(t, ErrorCode::layout,
           Text() << "axis " << axis << " must have stride " << wanted << ", found "
                  << t.strides[axis]);
  }

  static Index positive_stride(DLTensor t, int axis) {
    if (element_count(t) == 0) t.strides = nullptr;
    if (t.strides != nullptr && t.shape[axis] == 1) return 1;
    const i64 stride = stride_of(t, axis);
    if (stride <= 0) {
      refuse(t, ErrorCode::layout,
             Text() << "axis " << axis << " must have a positive stride, found " << stride);
    }
    return static_cast<Index>(stride);
  }

  [[noreturn]] TABI_COLD static void refuse(const DLTensor& t, ErrorCode code, const Text& cause) {
    raise(fail(code, Text() << "mdspan: " << cause.view() << "; got " << TensorType{t}));
  }
};

}  // namespace detail

/// Lets `M` be passed for an array and stand in a signature, with no copy. `M` is `std::mdspan` or
/// any type shaped like it, and the header includes none of them. It is a view of host memory, and
/// is `Writable` unless its elements are const. A layout other than `layout_right` is `Strided`.
///
/// Receiving one fails with `layout` if its layout cannot hold the array's strides, and with
/// `range` if its index type cannot hold the offsets.
template <detail::MdspanLike M>
struct Marshal<M> : detail::MdspanMarshal<M> {};

/// The result for an mdspan in a signature. It is an owned array, with the members of
/// `Owned<Ndarray>`.
/// @members -Owned
template <detail::MdspanLike M>
class Owned<M> : public Owned<typename Marshal<M>::descriptor> {
  using Array = Owned<typename Marshal<M>::descriptor>;

 public:
  using Array::Array;
  Owned() = default;
  Owned(Array array) : Array(std::move(array)) {}

  /// These give the mdspan, which is valid while the owner lives. They throw an Error if `M` cannot
  /// hold the array's strides or offsets.
  M view() const& { return Marshal<M>::unpack(Array::view()); }
  M view() const&& = delete;
  /// @ditto
  operator M() const& { return view(); }
  operator M() const&& = delete;
};

}  // namespace tabi::inline v3
