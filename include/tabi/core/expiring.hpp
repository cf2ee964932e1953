// What `->` on a temporary Result points to.
//
// A pointer cannot say that its object is about to go, so `for (f32 v : f(x)->flat())` would read
// freed memory. A Result therefore stores its T as an Expiring<T>, where that is specialised. It is
// a T whose functions keep the object alive in what they give, or else warn.
#pragma once

#include <span>
#include <type_traits>
#include <utility>

#include "tabi/core/config.hpp"

// For what is right only if the view is used up within the statement.
#define TABI_VIEW_OF_TEMPORARY                                                               \
  [[deprecated(                                                                              \
      "tabi: this view of a temporary dangles once the statement ends; keep the owner in a " \
      "variable")]]

namespace tabi::inline v3::detail {

template <class T>
struct Expiring {};

template <class T>
struct ExpiringBase : T {
  TABI_INLINE explicit ExpiringBase(T&& value) : T(std::move(value)) {}
};

// Whether a T has an owner among its plain members. Through `->` that would pass for a variable,
// and so convert to a view.
template <class T>
struct ExposesOwner : std::false_type {};

template <class T>
using expiring_t = std::conditional_t<std::is_base_of_v<T, Expiring<T>>, Expiring<T>, T>;

// A span, and the owner of its elements.
template <class T, class Owner>
class RetainedSpan : public std::span<T> {
 public:
  RetainedSpan(std::span<T> elements, Owner owner)
      : std::span<T>(elements), owner_(std::move(owner)) {}
  using std::span<T>::operator=;

  using std::span<T>::first, std::span<T>::last, std::span<T>::subspan;
  RetainedSpan first(size_t count) const { return subspan(0, count); }
  RetainedSpan last(size_t count) const { return subspan(this->size() - count); }
  RetainedSpan subspan(size_t offset, size_t count = std::dynamic_extent) const {
    return {std::span<T>::subspan(offset, count), owner_};
  }

 private:
  Owner owner_;
};

}  // namespace tabi::inline v3::detail

// As for a span, so that an algorithm may give an iterator into a temporary one.
template <class T, class Owner>
inline constexpr bool std::ranges::enable_borrowed_range<tabi::detail::RetainedSpan<T, Owner>> =
    true;
