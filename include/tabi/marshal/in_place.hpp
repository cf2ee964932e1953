#pragma once

#include <type_traits>
#include <utility>

#include "tabi/marshal/arg_storage.hpp"

namespace tabi::inline v3 {
namespace detail {

// T is a reference to a variable, or else a temporary that it keeps.
template <class T>
struct InPlace {
  explicit InPlace(T&& its_output) : output(std::forward<T>(its_output)) {}
  T output;
};

template <class T>
struct IsInPlace : std::false_type {};
template <class T>
struct IsInPlace<InPlace<T>> : std::true_type {};
template <class K, class T>
struct IsInPlace<Keyword<K, T>> : IsInPlace<std::remove_cvref_t<T>> {};

template <class D, class T>
struct InPlaceStorage {
  static_assert(Descriptor<D>::output,
                "tabi: in_place marks an output of into(); pass the argument as it is");
  using Inner = ChooseStorageFor<D, decltype((std::declval<T&>().output))>;
  static constexpr bool statically_checked = Inner::statically_checked;

  TABI_INLINE InPlaceStorage(TabiValue& cell, T& marked, bool& ok)
      : storage(cell, marked.output, ok) {
    if (cell.kind != TABI_NULL) cell.flags |= TABI_IN_PLACE;
  }

  typename Inner::type storage;
};

}  // namespace detail

/// Marks an output of `into` that is also a `Writable` argument of the call, or a container of
/// those. The callee then writes its result over that argument where that is safe, and otherwise
/// the result is copied there. docs/reference/rules/engines.md says which callees need no copy.
///
/// The output must start where exactly one `Writable` argument starts, and share memory with no
/// other. It may be longer than the argument. The marker keeps a temporary, and refers to a
/// variable.
/// @show template <class T> auto in_place(T&& output)
template <class T>
detail::InPlace<T> in_place(T&& output) {
  return detail::InPlace<T>(std::forward<T>(output));
}

}  // namespace tabi::inline v3
