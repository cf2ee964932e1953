// The members of a plain struct, and their names, found while compiling.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/descriptors/keyword_plan.hpp"
#include "tabi/descriptors/meta.hpp"

namespace tabi::inline v3::detail {

enum : size_t { max_members = 32 };

// Initialises a member of any type. It loses to the member's own converting constructors, and does
// not make that choice ambiguous.
template <size_t>
struct AnyMember {
  template <class T>
  operator T() const&&;
};

template <class T, size_t... I>
constexpr bool takes(std::index_sequence<I...> /*members*/) {
  return requires { T{AnyMember<I>{}...}; };
}

// From the top, because members without a default leave the smaller counts invalid too.
template <class T, size_t N = max_members + 1>
constexpr size_t member_count() {
  if constexpr (N == 0) {
    return 0;
  } else if constexpr (takes<T>(std::make_index_sequence<N>{})) {
    return N;
  } else {
    return member_count<T, N - 1>();
  }
}

template <class T>
struct AnyBase {
  template <class Base>
    requires(std::is_base_of_v<Base, T> && !std::is_same_v<Base, T>)
  operator Base() const&&;
};

// Whether it has no base class and no C array. Only braces let the values run on into an array.
template <class T, size_t... I>
constexpr bool is_flat(std::index_sequence<0, I...> /*members*/) {
#if defined(__cpp_aggregate_paren_init) && !defined(__CUDACC__)
  return sizeof...(I) == 0 || (requires { T(AnyMember<0>{}, AnyMember<I>{}...); } &&
                               !requires { T(AnyBase<T>{}, AnyMember<I>{}...); });
#else
  return true;
#endif
}

template <class T>
concept PlainStruct =
    std::is_class_v<T> && std::is_aggregate_v<T> && !TupleLike<T> && !IsParts<T>::value &&
    !IsKeyword<T> && member_count<T>() > 0 &&
    member_count<T>() <= max_members&& is_flat<T>(std::make_index_sequence<member_count<T>()>{});

// References to the members. The language has no way to bind a pack of them.
template <class T>
TABI_INLINE constexpr auto members_of(T& object) {
  constexpr size_t count = member_count<std::remove_cv_t<T>>();
#define TABI_MEMBERS(n, ...)      \
  if constexpr (count == (n)) {   \
    auto& [__VA_ARGS__] = object; \
    return refer_to(__VA_ARGS__); \
  }
#define TABI_EIGHT(x) x##1, x##2, x##3, x##4, x##5, x##6, x##7, x##8
#define TABI_UP_TO_EIGHT_MORE(n, ...)                        \
  TABI_MEMBERS((n) + 1, __VA_ARGS__)                         \
  TABI_MEMBERS((n) + 2, __VA_ARGS__, m2)                     \
  TABI_MEMBERS((n) + 3, __VA_ARGS__, m2, m3)                 \
  TABI_MEMBERS((n) + 4, __VA_ARGS__, m2, m3, m4)             \
  TABI_MEMBERS((n) + 5, __VA_ARGS__, m2, m3, m4, m5)         \
  TABI_MEMBERS((n) + 6, __VA_ARGS__, m2, m3, m4, m5, m6)     \
  TABI_MEMBERS((n) + 7, __VA_ARGS__, m2, m3, m4, m5, m6, m7) \
  TABI_MEMBERS((n) + 8, __VA_ARGS__, m2, m3, m4, m5, m6, m7, m8)
  TABI_UP_TO_EIGHT_MORE(0, m1)
  TABI_UP_TO_EIGHT_MORE(8, TABI_EIGHT(a), m1)
  TABI_UP_TO_EIGHT_MORE(16, TABI_EIGHT(a), TABI_EIGHT(b), m1)
  TABI_UP_TO_EIGHT_MORE(24, TABI_EIGHT(a), TABI_EIGHT(b), TABI_EIGHT(c), m1)
#undef TABI_UP_TO_EIGHT_MORE
#undef TABI_EIGHT
#undef TABI_MEMBERS
}

// Gives the members of a T addresses that are constants, without ever making one.
template <class T>
union Specimen {
  constexpr Specimen() : none() {}
  Specimen(const Specimen&) = delete;
  Specimen& operator=(const Specimen&) = delete;
  constexpr ~Specimen() {}  // NOLINT(*-use-equals-default): that would be deleted

  char none;
  T object;
};

template <class T>
struct TABI_HIDDEN SpecimenOf {
  static constexpr Specimen<T> value{};
};

template <class M>
struct Address {
  const M* pointer;
};

// Compilers spell the member's name in the template argument, last before its closing punctuation.
constexpr std::string_view last_name_in(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(")]} ") + 1);
  return text.substr(text.find_last_of(":.>") + 1);
}

// `T` is there for MSVC, which can take the members of two structs for one argument.
template <class T, auto Member>
constexpr std::string_view spelled_member() {
#if defined(_MSC_VER) && !defined(__clang__)
  const std::string_view text = __FUNCSIG__;
  return last_name_in(text.substr(0, text.rfind(">(void)")));
#else
  const std::string_view text = __PRETTY_FUNCTION__;
  return last_name_in(text.substr(0, text.find("; std::string_view")));
#endif
}

template <size_t I, class M>
constexpr Address<M> address_in(const Part<I, M&>& reference) {
  return {&reference.value};
}

template <class T, size_t I>
constexpr std::string_view declared_name() {
  constexpr auto address = address_in<I>(members_of(SpecimenOf<T>::value.object));
#if defined(_MSC_VER) && !defined(__clang__)
  return spelled_member<T, address.pointer>();  // the form that Boost.PFR reads there
#else
  return spelled_member<T, address>();
#endif
}

#ifdef _MSC_VER
// Nothing documents the spelling, so it is tried on names that are known.
template <class Unused>
struct KnownNames {
  int first;
  int second;
};
#endif

// `tabi_keys` is for keys that no member could be named.
template <class T, size_t I>
constexpr std::string_view member_key() {
  if constexpr (requires { T::tabi_keys; }) {
    static_assert(std::extent_v<decltype(T::tabi_keys)> == member_count<T>(),
                  "tabi: tabi_keys must have one key for each member");
    return T::tabi_keys[I];
  } else {
#ifdef _MSC_VER
    static_assert(declared_name<KnownNames<T>, 1>() == "second",
                  "tabi: this compiler does not show the names of members; list them in tabi_keys");
#endif
    return declared_name<T, I>();
  }
}

template <class T, size_t I>
constexpr auto member_name() {
  constexpr std::string_view spelled = member_key<T, I>();
  char text[spelled.size() + 1]{};
  for (size_t i = 0; i < spelled.size(); ++i) text[i] = spelled[i];
  return Name<spelled.size() + 1>(text);
}

template <class T, size_t I>
using member_t = std::remove_cvref_t<decltype(part<I>(members_of(std::declval<T&>())))>;

}  // namespace tabi::inline v3::detail
