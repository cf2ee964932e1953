// `"scale"_a = value`: a value with its key.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/descriptors/descriptor.hpp"

namespace tabi::inline v3 {
namespace detail {

// T is a value, or a reference to an lvalue that is not small.
template <class K, class T>
struct Keyword {
  T value;
};

// For a small variable: its value at that time, and the variable itself in case it is an output.
template <class K, class T>
struct CopiedKeyword {
  T value;
  T* variable;
};

template <class T>
struct KeyOfValue {
  using type = NoKey;
};
template <class K, class T>
struct KeyOfValue<Keyword<K, T>> {
  using type = Key<K>;
};
template <class K, class T>
struct KeyOfValue<CopiedKeyword<K, T>> {
  using type = Key<K>;
};
template <class T>
using key_of_value = typename KeyOfValue<std::remove_cvref_t<T>>::type;
template <class T>
concept IsKeyword = !std::is_same_v<key_of_value<T>, NoKey>;

template <class T>
constexpr bool has_no_identity();
template <class... T>
constexpr bool have_no_identity(TypeList<T...> /*parts*/) {
  return (has_no_identity<std::remove_cv_t<T>>() && ...);
}

// Whether a copy does in a call all that the original would: it is made of numbers and views, and
// no array lies in the object itself.
template <class T>
constexpr bool has_no_identity() {
  if constexpr (!std::is_class_v<T>) {
    return std::is_scalar_v<T> || std::is_reference_v<T>;
  } else if constexpr (IsKeyword<T>) {
    return has_no_identity<decltype(T::value)>();
  } else if constexpr (Native<T, Form::record> || Native<T, Form::either>) {
    return have_no_identity(typename Own<T>::Items{});
  } else if constexpr (Native<T, Form::optional> || Native<T, Form::named>) {
    return has_no_identity<typename Own<T>::Item>();
  } else if constexpr (requires { typename Marshal<T>::tabi_parts; }) {
    return have_no_identity(typename Marshal<T>::tabi_parts{});
  } else {
    return Own<T>::form != Form::none;
  }
}

// Copying one costs an optimised call nothing.
template <class T>
concept SmallValue =
    std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T> &&
    !std::is_volatile_v<T> && sizeof(T) <= 128 && has_no_identity<std::remove_const_t<T>>();

// An output's variable may have no value yet. Its copy is then never read.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

// NOLINTBEGIN(*-assign*, *-assignment*)
template <class K>
struct Key {
  static constexpr std::string_view view() { return K::view(); }

  template <class T>
    requires(!std::is_lvalue_reference_v<T>)
  constexpr Keyword<K, T> operator=(T&& temporary) const {
    return {std::forward<T>(temporary)};
  }
  template <SmallValue T>
  TABI_MAY_COPY_UNSET constexpr auto operator=(T& variable) const {
    if constexpr (std::is_const_v<T>) {
      return Keyword<K, std::remove_const_t<T>>{variable};
    } else {
      return CopiedKeyword<K, T>{variable, &variable};
    }
  }
  template <class T>
  constexpr Keyword<K, T&> operator=(T& variable TABI_LIFETIMEBOUND) const {
    return {variable};
  }
};
// NOLINTEND(*-assign*, *-assignment*)

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

// What a keyword gives to its slot, which may be an output.
template <bool Output, class W>
TABI_INLINE decltype(auto) keyword_value(W&& keyword) {
  using Held = decltype(keyword.value);
  if constexpr (Output && requires { keyword.variable; }) {
    return *keyword.variable;
  } else if constexpr (std::is_rvalue_reference_v<W&&> && !std::is_lvalue_reference_v<Held>) {
    return static_cast<Held&&>(keyword.value);
  } else {
    auto& value = keyword.value;
    return value;
  }
}

}  // namespace detail

inline namespace literals {

/// `"name"_a = value` passes an argument, an output or an item of a record by its name. In
/// `TABI_EXPORT` and `make_function`, `"name"_a` names a parameter, and `= value` gives it a
/// default. It is in the inline namespace `tabi::literals`.
///
/// A keyword keeps a value that is a temporary. It copies a number, a view, or a record of those of
/// at most 128 bytes. It refers to any other variable, such as a vector, a string or a `Tensor`,
/// which must then outlive it.
/// @show template <Name Key> auto operator""_a()
template <detail::Name K>
constexpr detail::Key<detail::chars_t<K>> operator""_a() {
  return {};
}

}  // namespace literals
}  // namespace tabi::inline v3
