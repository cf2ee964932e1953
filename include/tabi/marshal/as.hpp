#pragma once

#include <type_traits>

#include "tabi/marshal/marshal.hpp"

namespace tabi::inline v3 {
namespace detail {

// Reading a dict by its keys is the runtime path's work; dynamic/bridge.hpp defines this.
template <class D>
struct KeyedReader;

// Whether a view of type D would point into the storage that `as` packs a T in.
template <class D, class T>
constexpr bool points_into_storage() {
  using U = std::remove_cv_t<T>;
  if constexpr (Native<U, Form::any> || !borrows<D>()) {
    return false;
  } else if constexpr (HasPack<T>) {
    using Packed = decltype(Marshal<U>::pack(std::declval<T&>()));
    using Next = std::remove_reference_t<Packed>;
    return !(std::is_reference_v<Packed> || borrows<std::remove_cv_t<Next>>()) ||
           points_into_storage<D, Next>();
  } else if constexpr (form_of<D> == Form::either) {
    return []<class... A>(TypeList<A...>) {
      return ((suits<A, T>() && points_into_storage<A, T>()) || ...);
    }(typename Descriptor<D>::Items{}) ||
           VariantLike<U>;
  } else if constexpr (form_of<D> == Form::array) {
    return OpenRank<typename Descriptor<D>::Extents> && !std::is_same_v<U, Tensor> &&
           !IsOwned<U>::value && !DLTensorLike<U>;
  } else {
    return form_of<D> != Form::string && (form_of<D> == Form::record || !PassesWhole<D, U>);
  }
}

// Reads a cell that has been checked. What a Marshal throws becomes the error.
template <class D>
TABI_INLINE Result<D> read_checked(const TabiValue& cell) {
  const auto make = [&cell] { return read_shared<D>(cell); };
  if constexpr (runs_user_code<D>()) {
    return guarded([&make] { return Result<D>(Unchecked{}, make); },
                   [](TabiError* error) { return Failure{error}; });
  } else {
    return {Unchecked{}, make};
  }
}

}  // namespace detail

/// Checks `value` as a call would check it for a parameter of type `D`, and gives it as a `D`. It
/// fails with the code that such a call would. This is how an `Any` is read, and how a `Tensor` or
/// a `DLTensor` becomes an `Ndarray`. It never converts an array.
///
/// A view that it gives refers into `value`. Asking for one that would dangle does not compile, so
/// ask for `Owned<D>` to check a container or a temporary. Reading an `Any` as a struct or an
/// `SDict` needs `<tabi/tabi.hpp>`.
template <class D, class T>
Result<D> as(T&& value) {
  using namespace detail;
  using V = std::remove_reference_t<T>;
  using U = std::remove_cv_t<V>;
  // A Marshal's descriptor may be a view of what the type itself holds.
  constexpr bool temporary_owner = !std::is_lvalue_reference_v<T> && !DLTensorLike<U> &&
                                   !std::is_pointer_v<U> &&
                                   (!borrows<U>() || !has_no_identity<U>());
  static_assert(
      !borrows<D>() || !temporary_owner,
      "tabi: a view of a temporary would dangle; keep it in a variable, or ask for Owned<D>");
  static_assert(temporary_owner || !points_into_storage<D, V>(),
                "tabi: as<D> has nothing lasting for this view to refer to; ask for Owned<D>");

  if constexpr (Native<U, Form::any> && slot_of<D>()->rule.has_keys) {
    constexpr bool included = requires { sizeof(KeyedReader<D>); };
    static_assert(included,
                  "tabi: to read an Any as a struct or an SDict, include <tabi/tabi.hpp>");
    if constexpr (included) return KeyedReader<D>::read(raw(Access::cell(value)));
  } else {
    TabiValue cell;
    bool ok = true;
    const ArgStorage<std::conditional_t<Native<U, Form::any>, Any, D>, V> storage(cell, value, ok);
    if (!ok) return Failure{no_memory()};
    if (TabiError* error = verify<D>(cell, "value", Role::argument)) return Failure{error};
    return read_checked<D>(cell);
  }
}

}  // namespace tabi::inline v3
