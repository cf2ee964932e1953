#pragma once

#include <type_traits>

#include "tabi/typed/marshal.hpp"

namespace tabi::inline v1 {
namespace detail {

// A view of these would point into the frame that `as` packs them in.
template <class D, class T>
constexpr bool points_into_frame() {
  using U = std::remove_cv_t<T>;
  if constexpr (Native<U, Form::any> || !borrows<D>()) {
    return false;
  } else if constexpr (form_of<D> == Form::array) {
    return std::is_same_v<typename Descriptor<D>::Extents, AnyShape> &&
           !std::is_same_v<U, Tensor> && !IsOwned<U>::value && !DLTensorLike<U>;
  } else {
    return !PassesWhole<D, U>;
  }
}

}  // namespace detail

// Checks `value` as an argument for a slot of type D would be, and reads it as a D. It never
// converts an array. A view that it gives borrows from `value`.
template <class D, class T>
Result<D> as(T&& value) {
  using namespace detail;
  using V = std::remove_reference_t<T>;
  using U = std::remove_cv_t<V>;
  constexpr bool temporary_owner =
      !std::is_lvalue_reference_v<T> && !borrows<U>() && !DLTensorLike<U>;
  static_assert(
      !borrows<D>() || !temporary_owner,
      "tabi: a view of a temporary would dangle; keep it in a variable, or ask for Owned<D>");
  static_assert(temporary_owner || !points_into_frame<D, V>(),
                "tabi: as<D> has nothing lasting for this view to refer to; ask for Owned<D>");

  TabiValue cell;
  bool ok = true;
  const Frame<std::conditional_t<Native<U, Form::any>, Any, D>, V> frame(cell, value, ok);
  if (!ok) return Failure{no_memory()};
  if (TabiError* error = verify<D>(cell, "value", Role::argument)) return Failure{error};
  return {Unchecked{}, [&cell] { return read_shared<D>(cell); }};
}

}  // namespace tabi::inline v1
