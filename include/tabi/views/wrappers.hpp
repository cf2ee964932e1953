// Named and Optional, and Owned for all that is made of other descriptors.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "tabi/views/either.hpp"
#include "tabi/views/read.hpp"
#include "tabi/views/records.hpp"

namespace tabi::inline v3 {
namespace detail {

template <class T>
concept NullLike = std::is_same_v<T, Null> || std::is_same_v<T, std::nullptr_t> ||
                   std::is_same_v<T, std::nullopt_t>;

template <class T>
concept OptionalLike = requires(T& value) {
  value.has_value();
  *value;
  value.reset();
};

template <class T>
concept OptionalBool = OptionalLike<T> && std::is_same_v<typename T::value_type, bool>;

// A V that the view D would refer into, such as a std::string for a Str.
template <class V, class D>
concept OwnerFor =
    (form_of<D> == Form::string || form_of<D> == Form::array) && borrows<D>() &&
    !std::is_trivially_destructible_v<std::remove_cvref_t<V>> && std::is_convertible_v<V, D>;

// The built-in type that a D computes as, if it is not one itself.
template <class D>
struct NumberIn {
  struct type {};
  static constexpr bool exists = false;
};
template <class D>
  requires(std::is_class_v<D> && Native<D, Form::scalar> && !IsOwned<D>::value)
struct NumberIn<D> {
  static auto number(D value) {
    if constexpr (Scalar<D>) {
      return +value;
    } else {
      return value.value();
    }
  }
  using type = decltype(number(std::declval<D>()));
  static constexpr bool exists = true;
};

template <class... T>
constexpr f32 needs_unwrapping() {
  static_assert(never<T...>,
                "tabi: this is an Optional; test it, and then write one more * for its value: a "
                "Named Optional takes **x");
  return 0;
}

template <class D>
class Wrapper {
 public:
  Wrapper() = default;
  /// Takes anything that converts to `D`.
  TABI_INLINE Wrapper(D value) : value_(std::move(value)) {}
  template <class V>
    requires(!std::is_same_v<std::remove_cvref_t<V>, D> &&
             !std::is_base_of_v<Wrapper, std::remove_cvref_t<V>> && std::is_class_v<D> &&
             std::is_convertible_v<V, D> && !OwnerFor<V, D>)
  TABI_INLINE Wrapper(V&& value)
      : value_(std::forward<V>(value)) {}  // NOLINT(*-forwarding-reference-overload)
  /// @private
  template <OwnerFor<D> V>
  TABI_INLINE Wrapper(V&& owner TABI_LIFETIMEBOUND)
      : value_(std::forward<V>(owner)) {}  // NOLINT(*-forwarding-reference-overload)
  template <Hold H>
  TABI_INLINE explicit Wrapper(From<H> from) : value_(read<D>(from)) {}

  /// These give the value.
  D& operator*() & TABI_LIFETIMEBOUND { return value_; }
  const D& operator*() const& TABI_LIFETIMEBOUND { return value_; }
  D operator*() && { return std::move(value_); }
  /// @ditto
  D* operator->() TABI_LIFETIMEBOUND { return &value_; }
  const D* operator->() const TABI_LIFETIMEBOUND { return &value_; }
  /// @ditto
  operator const D&() const& { return value_; }
  /// @ditto
  operator D() && { return std::move(value_); }
  // For a number that is a class, such as an f16 or an Extent.
  /// @private
  TABI_INLINE operator typename NumberIn<D>::type() const
    requires(NumberIn<D>::exists)
  {
    return value_;
  }

  /// These act on the value, if `D` has them. So do `at()`, `begin()`, `contains()`, `data()`,
  /// `device()`, `dtype()`, `empty()`, `end()`, `extent()`, `flat()`, `has_value()`, `index()`,
  /// `rank()`, `rows()`, `shape()`, `size()`, `stride()` and `value_or()`.
  template <class... I>
    requires std::is_invocable_v<const D&, I...>
  TABI_INLINE decltype(auto) operator()(I... index) const {
    return value_(index...);
  }
#define TABI_FORWARD(member)                                                       \
  template <class... A, class Inner = D>                                           \
  TABI_INLINE auto member(A&&... args) const                                       \
      -> decltype(std::declval<const Inner&>().member(std::forward<A>(args)...)) { \
    return value_.member(std::forward<A>(args)...);                                \
  }
  TABI_FORWARD(data)
  TABI_FORWARD(device)
  TABI_FORWARD(dtype)
  TABI_FORWARD(extent)
  TABI_FORWARD(flat)
  TABI_FORWARD(rank)
  TABI_FORWARD(rows)
  TABI_FORWARD(shape)
  TABI_FORWARD(size)
  TABI_FORWARD(stride)
  TABI_FORWARD(at)
  TABI_FORWARD(begin)
  TABI_FORWARD(contains)
  TABI_FORWARD(empty)
  TABI_FORWARD(end)
  TABI_FORWARD(has_value)
  TABI_FORWARD(index)
  TABI_FORWARD(value_or)
#undef TABI_FORWARD
  /// @ditto
  /// @show decltype(auto) operator[](std::size_t index) const
  template <class Inner = D>
  TABI_INLINE auto operator[](size_t index) const -> decltype(std::declval<const Inner&>()[index]) {
    return value_[index];
  }
  /// @ditto
  bool operator==(std::string_view text) const
    requires(form_of<D> == Form::string)
  {
    return std::string_view(value_) == text;
  }

  /// For an `Optional`, whether it has a value. For an `Optional<bool>` that gives a warning: write
  /// `flag->has_value()` or `flag->value_or(false)`.
  /// @show explicit operator bool() const
  template <class Bool>
    requires(std::is_same_v<Bool, bool> && OptionalLike<D> && !OptionalBool<D>)
  explicit operator Bool() const {
    return value_.has_value();
  }
  // `flag && *flag` would ask twice whether it is there.
  /// @private
  template <class Bool>
    requires(std::is_same_v<Bool, bool> && OptionalBool<D>)
  [[deprecated(
      "tabi: this tests only whether the bool was given; write flag->has_value(), or "
      "flag->value_or(false) for its value")]]
  explicit operator Bool() const {
    return value_.has_value();
  }

 private:
  D value_{};
};

}  // namespace detail

/// A parameter, a result or an item of a list that has a name. A caller may pass it by position, or
/// as `"key"_a = value`. Read it with `*` or `->`, or use it as the number, the array or the
/// container itself.
/// @members Wrapper
template <class Key, class D>
class BasicNamed : public detail::Wrapper<D> {
 public:
  using detail::Wrapper<D>::Wrapper;
};

/// A `D`, or null. A caller passes a value, a `std::optional` or `nullptr`, or leaves the argument
/// out. It is a `std::optional`, except that `*` and `value()` on a temporary give the value
/// itself, and not a reference to it.
/// @members -operator* -operator-> -value
template <class D>
class Optional : public std::optional<D> {
  using Base = std::optional<D>;

  template <class V>
  static constexpr bool unwraps = detail::OptionalLike<std::remove_cvref_t<V>>;

 public:
  /// Makes null. `N` is `Null`, `std::nullptr_t` or `std::nullopt_t`.
  Optional() = default;
  template <detail::NullLike N>
  Optional(N /*null*/) {}
  /// Takes anything that converts to `D`, or an optional of that.
  Optional(D value) : Base(std::move(value)) {}

  template <class V>
    requires(!unwraps<V> && !detail::NullLike<std::remove_cvref_t<V>> &&
             !std::is_same_v<std::remove_cvref_t<V>, D> && std::is_class_v<D> &&
             std::is_convertible_v<V, D> && !detail::OwnerFor<V, D>)
  Optional(V&& value)
      : Base(std::in_place, std::forward<V>(value)) {}  // NOLINT(*-forwarding-reference-overload)
  /// @private
  template <class V>
    requires(!unwraps<V> && detail::OwnerFor<V, D>)
  Optional(V&& owner TABI_LIFETIMEBOUND)
      : Base(std::in_place, std::forward<V>(owner)) {}  // NOLINT(*-forwarding-reference-overload)

  /// @private
  template <class V>
    requires(unwraps<V> && !std::is_base_of_v<Optional, std::remove_cvref_t<V>> &&
             detail::Converts<decltype(*std::declval<V>()), D>)
  Optional(V&& other) {  // NOLINT(*-forwarding-reference-overload)
    if (other.has_value()) this->emplace(*std::forward<V>(other));
  }

  template <detail::Hold H>
  TABI_INLINE explicit Optional(detail::From<H> from) {
    if (from.cell.kind != TABI_NULL) this->emplace(detail::read<D>(from));
  }

  // A temporary gives its value by value, so that no reference outlives it.
  using Base::operator*;
  using Base::value;
  D operator*() && { return std::move(**this); }
  D value() && { return std::move(this->value()); }
  // As std::optional's, but marked.
  constexpr D& operator*() & TABI_LIFETIMEBOUND { return Base::operator*(); }
  constexpr const D& operator*() const& TABI_LIFETIMEBOUND { return Base::operator*(); }
  constexpr D& value() & TABI_LIFETIMEBOUND { return Base::value(); }
  constexpr const D& value() const& TABI_LIFETIMEBOUND { return Base::value(); }
  constexpr D* operator->() TABI_LIFETIMEBOUND { return Base::operator->(); }
  constexpr const D* operator->() const TABI_LIFETIMEBOUND { return Base::operator->(); }

  // For the message alone.
  /// @private
  template <std::integral... I>
  f32 operator()(I... /*index*/) const {
    return detail::needs_unwrapping<D, I...>();
  }
  /// @private
  template <class I>
  f32 extent(I /*axis*/) const {
    return detail::needs_unwrapping<D, I>();
  }

  // std::optional's own conversion would make the view without a word.
  /// @private
  template <class View>
    requires(detail::borrows<View>() && !detail::borrows<D>() &&
             std::is_convertible_v<const D&, View>)
  TABI_VIEW_OF_TEMPORARY operator std::optional<View>() const&& {
    return this->has_value() ? std::optional<View>(**this) : std::nullopt;
  }
};

// For the message alone.
#define TABI_REFUSE_OPTIONAL(symbol)                       \
  template <class D, detail::Scalar T>                     \
  f32 operator symbol(const Optional<D>& /*a*/, T /*b*/) { \
    return detail::needs_unwrapping<D, T>();               \
  }                                                        \
  template <detail::Scalar T, class D>                     \
  f32 operator symbol(T /*a*/, const Optional<D>& /*b*/) { \
    return detail::needs_unwrapping<D, T>();               \
  }
TABI_REFUSE_OPTIONAL(+)
TABI_REFUSE_OPTIONAL(-)
TABI_REFUSE_OPTIONAL(*)
TABI_REFUSE_OPTIONAL(/)
#undef TABI_REFUSE_OPTIONAL

/// These reach through the name of a `Named` record.
template <std::size_t Index, class K, detail::IsRecordValue D>
decltype(auto) get(const BasicNamed<K, D>& named TABI_LIFETIMEBOUND) {
  return get<Index>(*named);
}
template <detail::Name Key, class K, detail::IsRecordValue D>
decltype(auto) get(const BasicNamed<K, D>& named TABI_LIFETIMEBOUND) {
  return get<Key>(*named);
}

namespace detail {

// The class that Owned<D> extends.
template <class D>
struct OwnedBase {
  using type =
      std::conditional_t<std::is_class_v<D> && !std::is_final_v<D> && !Scalar<D>, D, Wrapper<D>>;
};
template <class D>
  requires(Descriptor<D>::marshalled && !IsOwned<D>::value)
struct OwnedBase<D> {
  using type = Owned<typename Marshal<D>::descriptor>;
};
template <template <class...> class Record, class... D>
  requires(IsOwnRecord<Record<D...>>::value && !IsOwned<Record<D...>>::value)
struct OwnedBase<Record<D...>> {
  using type = Record<owned_t<D>...>;
};
template <class D>
struct OwnedBase<Optional<D>> {
  using type = Optional<owned_t<D>>;
};
template <class... D>
struct OwnedBase<Either<D...>> {
  using type = Either<owned_t<D>...>;
};
template <class K, class D>
struct OwnedBase<BasicNamed<K, D>> {
  using type = BasicNamed<K, owned_t<D>>;
};

template <class D>
struct Expiring<Owned<Optional<D>>> : ExpiringBase<Owned<Optional<D>>> {
  using ExpiringBase<Owned<Optional<D>>>::ExpiringBase;

  // A copy, of which no view can be taken in silence.
  expiring_t<owned_t<D>> value() const {
    return expiring_t<owned_t<D>>(owned_t<D>(Owned<Optional<D>>::value()));
  }
};

}  // namespace detail

/// The descriptor `D`, with all that it refers to kept alive. Copies share the data. The results of
/// a call have this type. A callee that keeps or returns an argument declares it `Owned`, which
/// shares the caller's owner. The call then fails with `access` for an array that has no owner.
///
/// An owned record, `Optional`, `Either` or `Named` has the members of `D`, and its parts are
/// `Owned` too. Numbers and handles need no owner, so they stay as they are, here and wherever a
/// declaration shows `Owned<D>`. An `Owned<D>` converts to the view `D` unless it is a temporary.
/// Owned arrays, lists, dicts, strings and `Any` have the members shown for their specialisations.
/// @members -Owned
template <class D>
class Owned : public detail::OwnedBase<D>::type {
  using Base = typename detail::OwnedBase<D>::type;

 public:
  using Base::Base;
  Owned() = default;
  TABI_INLINE Owned(Base&& value) : Base(std::move(value)) {}
  Owned(const Base& value) : Base(value) {}
};

}  // namespace tabi::inline v3
