// Scalars and strings that the signature says more about: Extent, Flag, OneOf, Choice and DTypeOf.
// Their constructors trust a number; a call checks it.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "tabi/views/read.hpp"

namespace tabi::inline v3 {
namespace detail {

// Reads as a T.
template <class T>
class Constrained {
 public:
  /// @private
  using value_type = T;

  Constrained() = default;
  /// Does not check the value. A call does.
  TABI_HOST_DEVICE constexpr Constrained(T value) : value_(value) {}
  template <Hold H>
  TABI_INLINE explicit Constrained(From<H> from) : value_(static_cast<T>(from.cell.as.integer)) {}

  TABI_HOST_DEVICE constexpr operator T() const { return value_; }
  /// @private
  TABI_HOST_DEVICE constexpr T value() const { return value_; }

 private:
  T value_{};
};

template <class... T>
struct ListedType {
  static_assert(never<T...>, "tabi: OneOf takes integers, or the enumerators of one enum");
  using type = i64;
};
template <std::integral... T>
  requires(sizeof...(T) != 0 && !(std::is_same_v<T, bool> || ...))
struct ListedType<T...> : std::common_type<T...> {};
template <class First, std::same_as<First>... Rest>
  requires std::is_enum_v<First>
struct ListedType<First, Rest...> : std::type_identity<First> {};

[[noreturn]] TABI_COLD void refuse_choice(Slot slot, std::string_view text) {
  raise(fail(ErrorCode::range, Text() << "a Choice must be one of " << ValuesText{slot, ", "}
                                      << ", found " << Quoted{text.substr(0, 60)}));
}

}  // namespace detail

/// An integer parameter or result that is the value of the dim `D`. It gives a name its value, or
/// is checked against it, as an array's axis is. A call in which they differ, or in which it is
/// negative, fails with `shape`. `T` is `i64`.
/// @members Constrained
template <class T, class Axis>
class BasicExtent : public detail::Constrained<T> {
 public:
  using detail::Constrained<T>::Constrained;
};

// GCC does not see that an enumerator from an unnamed namespace gives the class no linkage either.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif
/// An integer that must be one of `Values`, or the call fails with `range`. They are integers, or
/// enumerators of one enum, and `T` is their type.
/// @members Constrained
template <auto... Values>
class OneOf : public detail::Constrained<
                  typename detail::ListedType<std::remove_cv_t<decltype(Values)>...>::type> {
  using Base =
      detail::Constrained<typename detail::ListedType<std::remove_cv_t<decltype(Values)>...>::type>;

 public:
  using Base::Base;
};

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

/// A string that must be one of `Words`, such as `Choice<"none", "causal">`, or the call fails with
/// `range`. It refers to a constant, so it may outlive the call.
template <class... Words>
class BasicChoice : public std::string_view {
 public:
  /// Makes the first of the words.
  BasicChoice() : std::string_view(word(0)) {}
  /// Takes anything that converts to `std::string_view`. It throws an Error with the code `range`
  /// if that is none of the words.
  template <class T>
    requires(std::is_convertible_v<const T&, std::string_view> &&
             !std::is_base_of_v<BasicChoice, T>)
  BasicChoice(const T& text) : std::string_view(word(place_of(text))) {}
  template <detail::Hold H>
  explicit BasicChoice(detail::From<H> from) : BasicChoice(detail::string_in(from.cell)) {}

  /// Its position among the words, from 0.
  std::size_t index() const { return place_of(*this); }

 private:
  static std::string_view word(std::size_t index) {
    const std::string_view words[] = {Words::view()..., {}};
    return words[index];
  }

  static std::size_t place_of(std::string_view text) {
    std::size_t index = 0;
    if (((text != Words::view() && ++index != 0) && ...))
      detail::refuse_choice(detail::slot_of<BasicChoice>(), text);
    return index;
  }
};

/// A parameter that is an element type, and gives that type to the `TypeVar` `V`. A caller passes a
/// `DType`. The runtime path also takes a name, such as `"f16"`.
template <class V>
class DTypeOf : public DType {
 public:
  DTypeOf() = default;
  TABI_HOST_DEVICE constexpr DTypeOf(DType dtype) : DType(dtype) {}
  template <detail::Hold H>
  TABI_INLINE explicit DTypeOf(detail::From<H> from) : DType(detail::dtype_in(from.cell)) {}
};

}  // namespace tabi::inline v3
