#pragma once

#include <new>
#include <type_traits>
#include <utility>

#include "tabi/core/error.hpp"
#include "tabi/core/expiring.hpp"

namespace tabi::inline v3 {

template <class T>
class Result;

namespace detail {

template <class T>
struct IsResult : std::false_type {};
template <class T>
struct IsResult<Result<T>> : std::true_type {};

// How tabi's own code returns an error as a Result.
struct Failure {
  TabiError* error;
};

class ResultBase {
 public:
  /// It is true on success.
  explicit operator bool() const noexcept { return !error_; }

  /// On success there is no error, and this gives one that says so.
  Error error() const {
    return error_ ? Error(Ref<TabiError>(error_).leak()) : Error("the Result holds no error");
  }

 protected:
  ResultBase() = default;
  explicit ResultBase(TabiError* error) noexcept : error_(error) {}
  // With no move, a failed Result stays failed.
  ResultBase(const ResultBase&) noexcept = default;
  ResultBase& operator=(const ResultBase&) noexcept = default;
  TABI_INLINE ~ResultBase() = default;

  TABI_INLINE void require_value() const {
    if (error_) [[unlikely]] {
      raise(Ref<TabiError>(error_).leak());
    }
  }

 private:
  friend Failure failure_of(const ResultBase& result) noexcept;

  Ref<TabiError> error_;
};

// A new reference to the result's error; null on success.
inline Failure failure_of(const ResultBase& result) noexcept {
  return {Ref<TabiError>(result.error_).leak()};
}

}  // namespace detail

/// A `T`, or the `Error` that prevented it. Ignoring one gives a compiler warning. A callee may
/// return one to fail its call.
/// @members ResultBase
template <class T>
class [[nodiscard]] Result : public detail::ResultBase {
  using Stored = detail::expiring_t<T>;

 public:
  /// @private
  using value_type = T;

  /// Succeeds with anything that converts to `T`.
  template <class U = T>
    requires(!detail::IsResult<std::remove_cvref_t<U>>::value &&
             !std::is_same_v<std::remove_cvref_t<U>, Error> &&
             !std::is_same_v<std::remove_cvref_t<U>, detail::Failure> &&
             std::is_convertible_v<U, T>)
  Result(U&& value)  // NOLINT(*-forwarding-reference-overload)
      : value_(static_cast<T>(std::forward<U>(value))) {}
  /// Fails with `error`.
  Result(const Error& error) noexcept : ResultBase(error.to_abi()) {}
  Result(detail::Failure failure) noexcept : ResultBase(failure.error) {}
  /// Succeeds with `T{a, b, rest...}`, so that a function can `return {a, b};`.
  template <class A, class B, class... Rest>
    requires(!std::is_same_v<std::remove_cvref_t<A>, detail::Unchecked>)
  Result(A&& a, B&& b, Rest&&... rest)
      : value_(T{std::forward<A>(a), std::forward<B>(b), std::forward<Rest>(rest)...}) {}
  // Builds the value in place.
  template <class Make>
  TABI_INLINE Result(detail::Unchecked /*tag*/, Make make) : value_(make()) {}

  /// Converts the other's value to `T`, or takes its error.
  template <class U>
    requires(!std::is_same_v<U, T> && std::is_convertible_v<U, T>)
  Result(Result<U>&& other) : ResultBase(other) {
    if (other) emplace(std::move(other).value());
  }

  Result(const Result& other)
    requires std::is_copy_constructible_v<T>
      : ResultBase(other) {
    if (other) emplace(other.get());
  }
  Result(Result&& other) noexcept(std::is_nothrow_move_constructible_v<T>) : ResultBase(other) {
    if (other) emplace(std::move(other.get()));
  }
  Result& operator=(Result other) {
    if (*this && other) {
      get() = std::move(other.get());
    } else if (other) {
      emplace(std::move(other.get()));
    } else if (*this) {
      value_.~Stored();
    }
    ResultBase::operator=(other);
    return *this;
  }
  TABI_INLINE ~Result() {
    if (*this) value_.~Stored();
  }

  /// These give the value, or throw the Error if there is none. A temporary `Result` gives it by
  /// value, so that no reference outlives it.
  TABI_INLINE T& value() & TABI_LIFETIMEBOUND { return require_value(), value_; }
  TABI_INLINE const T& value() const& TABI_LIFETIMEBOUND { return require_value(), value_; }
  TABI_INLINE T value() && { return require_value(), std::move(get()); }

  /// @ditto
  T& operator*() & TABI_LIFETIMEBOUND { return value(); }
  const T& operator*() const& TABI_LIFETIMEBOUND { return value(); }
  T operator*() && { return std::move(*this).value(); }
  /// @ditto
  T* operator->() & TABI_LIFETIMEBOUND { return &value(); }
  const T* operator->() const& TABI_LIFETIMEBOUND { return &value(); }
  /// On a temporary, it does not compile for a struct, a pair or a standard container of `Owned`.
  /// @show T* operator->() &&
  Stored* operator->() && TABI_LIFETIMEBOUND {
    static_assert(!detail::ExposesOwner<T>::value,
                  "tabi: a view of a member of this temporary would dangle; write .value().member, "
                  "or keep the Result in a variable");
    return require_value(), &value_;
  }

 private:
  TABI_INLINE T& get() { return value_; }
  TABI_INLINE const T& get() const { return value_; }

  template <class U>
  void emplace(U&& value) {
    ::new (static_cast<void*>(&value_)) Stored(static_cast<T>(std::forward<U>(value)));
  }

  union {
    Stored value_;
  };
};

/// Success, or an `Error`.
/// @members ResultBase
template <>
class [[nodiscard]] Result<void> : public detail::ResultBase {
 public:
  /// @private
  using value_type = void;

  /// Succeeds.
  Result() = default;
  /// Fails with `error`.
  Result(const Error& error) noexcept : ResultBase(error.to_abi()) {}
  // A null error is success.
  Result(detail::Failure failure) noexcept : ResultBase(failure.error) {}
  Result(const Result&) = default;
  Result& operator=(const Result&) = default;
  TABI_INLINE ~Result() = default;

  /// Throws the Error if there is one.
  void value() const { require_value(); }
};

}  // namespace tabi::inline v3
