// Strings as template arguments, lists of types, and a flat tuple.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/core/config.hpp"

namespace tabi::inline v3::detail {

template <size_t N>
struct Name {
  constexpr Name(const char (&literal)[N]) {
    for (size_t i = 0; i < N; ++i) text[i] = literal[i];
  }
  constexpr std::string_view view() const { return {text, N - 1}; }

  char text[N]{};
};

// A Name as a type that nvcc can put in a kernel's signature.
template <char... C>
struct Chars {
  TABI_HIDDEN static constexpr char text[] = {C..., '\0'};
  static constexpr std::string_view view() { return {text, sizeof...(C)}; }
};

// Not by decltype, whose text nvcc would copy into the host code, with the Name garbled.
template <Name N>
struct CharsOf {
  template <class Indices>
  struct Spell;
  template <size_t... I>
  struct Spell<std::index_sequence<I...>> {
    using type = Chars<N.text[I]...>;
  };
};
template <Name N>
using chars_t =
    typename CharsOf<N>::template Spell<std::make_index_sequence<N.view().size()>>::type;

template <class... T>
struct TypeList {};

template <class... A, class... B>
TypeList<A..., B...> operator+(TypeList<A...>, TypeList<B...>);

// In place of a fold, which Clang limits to 256 operands.
template <size_t N>
constexpr bool all_of(const bool (&each)[N]) {
  for (const bool one : each) {
    if (!one) return false;
  }
  return true;
}

template <size_t I, class T>
struct Part {
  T value;
};

template <class Indices, class... T>
struct PartsOf;
template <size_t... I, class... T>
struct PartsOf<std::index_sequence<I...>, T...> : Part<I, T>... {};

// An aggregate, so that parts which cannot move are built in place.
template <class... T>
using Parts = PartsOf<std::index_sequence_for<T...>, T...>;

template <class... T>
TABI_INLINE constexpr auto refer_to(T&... values) {
  return Parts<T&...>{{values}...};
}

template <class T>
struct IsParts : std::false_type {};
template <class Indices, class... T>
struct IsParts<PartsOf<Indices, T...>> : std::true_type {};

template <size_t I, class T>
TABI_INLINE constexpr T& part(Part<I, T>& holder) {
  return holder.value;
}
template <size_t I, class T>
TABI_INLINE constexpr const T& part(const Part<I, T>& holder) {
  return holder.value;
}
template <size_t I, class T>
TABI_INLINE constexpr T&& part(Part<I, T>&& holder) {
  return static_cast<T&&>(holder.value);
}

template <size_t I, class T>
TABI_INLINE constexpr const T&& part(const Part<I, T>&& holder) {
  return static_cast<const T&&>(holder.value);
}

template <size_t I, class T>
T type_in(const Part<I, T>*);
template <class L>
struct Indexed;
template <class... T>
struct Indexed<TypeList<T...>> : Parts<std::type_identity<T>...> {};
template <size_t I, class L>
using type_at = typename decltype(type_in<I>(static_cast<const Indexed<L>*>(nullptr)))::type;

}  // namespace tabi::inline v3::detail
