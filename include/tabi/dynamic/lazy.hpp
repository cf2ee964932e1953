#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <utility>

#include "tabi/dynamic/bridge.hpp"

namespace tabi::inline v3 {

/// A `Value` whose tensors, at any depth, come out as `T`, such as `at::Tensor`. `T` is any type
/// that `Value::as` reads, except a view. It shares the container and follows changes to it, and
/// converts a tensor only when that one is read.
///
/// A step that fails shows in whatever is read after it, so `lazy["cache"][3].tensor()` needs one
/// check. It can stand in a signature for `Any`, and can be passed to a call. Passing one whose
/// step failed throws the Error.
template <class T>
class Lazy {
  static_assert(!detail::borrows<T>(),
                "tabi: a view could outlive its tensor; write Lazy<Owned<D>>");

 public:
  /// Takes the result of a call, or anything that converts to a `Value`.
  explicit Lazy(Result<Value> value) : value_(std::move(value)) {}
  template <class V>
    requires(std::is_convertible_v<const V&, Value> && !std::is_same_v<V, Lazy>)
  explicit Lazy(const V& value) : value_(Value(value)) {}

  /// Steps into a list or a dict. The step fails with `type` for another kind of value, and with
  /// `not_found` for an index or key that is not there.
  template <std::integral I>
  Lazy operator[](I index) const {
    return step<List>(static_cast<std::size_t>(index));
  }
  Lazy operator[](std::string_view key) const { return step<Dict>(key); }

  /// Reads the value as a `T`, sharing its data. It fails as `Value::as` does.
  Result<T> tensor() const {
    if (!value_) return value_.error();
    return value_->template as<T>();
  }
  /// Gives the value as it is. A `List` or a `Dict` is the same object, to change or to pass back.
  Result<Value> value() const { return value_; }

  /// It is null after a step that failed.
  ValueKind kind() const { return value_ ? value_->kind() : ValueKind::null; }
  /// The number of items that a list or dict has now, and 0 for any other value.
  std::size_t size() const {
    if (kind() == ValueKind::dict) return value_->template as<Dict>()->size();
    return kind() == ValueKind::list ? value_->template as<List>()->size() : 0;
  }

 private:
  template <class Container, class Key>
  Lazy step(Key key) const {
    if (!value_) return *this;
    const Result<Container> container = value_->template as<Container>();
    return Lazy(container ? container->at(key) : container.error());
  }

  Result<Value> value_;
};

template <class T>
struct detail::ValueFrom<Lazy<T>> {
  static Value make(const Lazy<T>& lazy) { return lazy.value().value(); }
};

// In a signature it is an Owned<Any>, so a typed call can give one and take it back.
template <class T>
struct detail::Builtin<Lazy<T>> {
  using descriptor = Owned<Any>;
  // The Lazy keeps the cell alive.
  static Any pack(const Lazy<T>& lazy) { return Builtin<Value>::pack(lazy.value().value()); }
  static Lazy<T> unpack(const descriptor& any) { return Lazy<T>(to_value(any)); }
};

}  // namespace tabi::inline v3
