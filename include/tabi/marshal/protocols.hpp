// How tabi knows the standard library's types, and others like them, without including their
// headers.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "tabi/descriptors/descriptor.hpp"

namespace tabi::inline v3::detail {

template <class T>
concept HasPack = requires(T& value) { Marshal<std::remove_cv_t<T>>::pack(value); };

template <class T>
concept StringLike =
    std::is_convertible_v<const T&, std::string_view> && !std::is_null_pointer_v<T>;

template <class T>
concept SizedRange = requires(T& range) {
  std::begin(range) != std::end(range);
  std::size(range);
};

template <class T>
using range_item_t = decltype(*std::begin(std::declval<T&>()));

template <class T>
concept MapLike = SizedRange<T> && requires(range_item_t<T> entry) {
  { entry.first } -> std::convertible_to<std::string_view>;
  entry.second;
};

template <class... A>
std::integral_constant<size_t, sizeof...(A)> count_alternatives(const std::variant<A...>* variant);

// A std::variant, or a class derived from one.
template <class T>
concept VariantLike = requires(const T* value) { count_alternatives(value); };
template <class T>
TABI_HIDDEN inline constexpr size_t variant_size =
    decltype(count_alternatives(std::declval<const T*>()))::value;

// The element and the static extents of T, which may be a nest of arrays.
template <class T>
struct Nest {
  using Leaf = T;
  using Extents = Shape<>;
};
template <class T, size_t N>
struct Nest<T[N]> {
  using Leaf = typename Nest<T>::Leaf;
  using Extents = decltype(Shape<AxisType<N>>{} + typename Nest<T>::Extents{});
};
template <class T, size_t N>
  requires(sizeof(std::array<T, N>) == N * sizeof(T))
struct Nest<std::array<T, N>> : Nest<T[N]> {};

template <class T>
struct OuterExtent {
  using type = AxisType<dynamic>;
};
template <class T, size_t N>
struct OuterExtent<T[N]> {
  using type = AxisType<N>;
};
template <class T, size_t N>
struct OuterExtent<std::array<T, N>> {
  using type = AxisType<N>;
};
template <class T, size_t N>
  requires(N != std::dynamic_extent)
struct OuterExtent<std::span<T, N>> {
  using type = AxisType<N>;
};

template <class T>
using range_data_t = std::remove_pointer_t<decltype(std::data(std::declval<T&>()))>;

// Numbers that lie side by side. A type with `data` and `size` but no iterators, as tensor classes
// often are, may have strides or a device, so it needs a Marshal.
template <class T>
concept NumberRange = SizedRange<T> && requires(T& range) { std::data(range); } &&
                      std::contiguous_iterator<decltype(std::begin(std::declval<T&>()))> &&
                      Element<typename Nest<std::remove_cv_t<range_data_t<T>>>::Leaf> &&
                      !PackedElement<typename Nest<std::remove_cv_t<range_data_t<T>>>::Leaf>;

// A NumberRange as an array.
template <NumberRange T>
struct RangeView {
  using Inner = Nest<std::remove_cv_t<range_data_t<T>>>;
  using Outer = typename OuterExtent<std::remove_cv_t<T>>::type;
  static constexpr bool writable = !std::is_const_v<std::remove_all_extents_t<range_data_t<T>>>;
  using type =
      BasicNdarray<typename Inner::Leaf, decltype(Shape<Outer>{} + typename Inner::Extents{}),
                   writable ? static_cast<u64>(Writable) : 0>;

  TABI_INLINE static type of(T& range) {
    auto* data = reinterpret_cast<typename type::pointer>(std::data(range));
    if constexpr (Outer::is_static) {
      return type(data);
    } else {
      return type(data, std::size(range));
    }
  }
};

}  // namespace tabi::inline v3::detail
