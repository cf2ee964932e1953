// Whether a temporary can be let go while the cells that were packed from it are still in use.
#pragma once

#include <type_traits>

#include "tabi/marshal/marshal.hpp"

namespace tabi::inline v3::detail {

template <class T>
constexpr bool lends_elements();

template <class... T>
constexpr bool any_lends_elements(TypeList<T...> /*parts*/) {
  return (lends_elements<T>() || ...);
}

template <class Indices, class... T>
TypeList<T...> types_of_parts(const PartsOf<Indices, T...>& parts);

// Whether an array that is packed from a T may lie in memory that goes when the T does. A reference
// is to a variable, which stays. A type that says nothing of itself may.
template <class Given>
constexpr bool lends_elements() {
  using T = std::remove_cv_t<Given>;
  if constexpr (!std::is_class_v<T>) {
    return false;
  } else if constexpr (IsKeyword<T>) {
    return lends_elements<decltype(T::value)>();
  } else if constexpr (IsInPlace<T>::value) {
    return lends_elements<decltype(T::output)>();
  } else if constexpr (IsParts<T>::value) {
    return any_lends_elements(decltype(types_of_parts(std::declval<T>())){});
  } else if constexpr (Own<T>::form != Form::none || DLTensorLike<T> || StringLike<T> ||
                       NullLike<T> || std::is_same_v<T, Tensor> || std::is_base_of_v<DType, T> ||
                       requires(T& value) { Access::cell(value); }) {
    return false;
  } else if constexpr (NumberRange<T>) {
    return !std::ranges::enable_borrowed_range<T>;
  } else if constexpr (SizedRange<T>) {
    // One that holds no items gives references to what lies elsewhere, or makes each item anew.
    if constexpr (requires { typename T::value_type; }) {
      return !std::ranges::enable_borrowed_range<T> && lends_elements<typename T::value_type>();
    } else {
      return lends_elements<range_item_t<T>>();
    }
  } else if constexpr (requires { typename Marshal<T>::tabi_parts; }) {
    return any_lends_elements(typename Marshal<T>::tabi_parts{});
  } else {
    return true;
  }
}

}  // namespace tabi::inline v3::detail
