// Descriptors with a fixed number of items.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "tabi/descriptors/keyword_plan.hpp"
#include "tabi/views/read.hpp"

namespace tabi::inline v3 {
namespace detail {

template <class From, class To>
constexpr bool loses_digits() {
  if constexpr (Native<To, Form::optional>) {
    return loses_digits<From, typename Descriptor<To>::Item>();
  } else if constexpr (Scalar<From> && Scalar<To>) {
    constexpr DType from = dtype_of<From>;
    constexpr DType to = dtype_of<To>;
    if (is_float(to) || from == to) return false;
    return !is_integer(from) || !is_integer(to) || lowest_of(from) < lowest_of(to) ||
           highest_of(from) > highest_of(to);
  } else {
    return false;
  }
}

// Outside a call nothing checks a range, so an integer may not narrow.
template <class From, class To>
concept Converts =
    std::is_convertible_v<From, To> && !loses_digits<std::remove_cvref_t<From>, To>();

template <class Self, class Indices, class... Items>
class RecordOf;

template <class Self, size_t... I, class... Items>
class RecordOf<Self, std::index_sequence<I...>, Items...> {
  template <class V>
  static constexpr bool converts_from() {
    if constexpr (Placed<Self, std::remove_cvref_t<V>>::ok) {
      const bool each[] = {
          Converts<decltype(value_for<Self, I>(std::declval<V>())), unnamed_t<Items>>..., true};
      for (const bool one : each) {
        if (!one) return false;
      }
      return true;
    }
    return false;
  }

 public:
  RecordOf() = default;

  /// Takes a value for each item, in order.
  TABI_INLINE RecordOf(unnamed_t<Items>... values)
    requires(sizeof...(Items) != 0)
      : parts_{{std::move(values)}...} {}

  /// Takes the items by name, as in `{"ids"_a = x, "mask"_a = y}`. `Optional` items may be left
  /// out.
  template <class... K>
    requires(IsKeyword<K> || ...)
  TABI_INLINE RecordOf(K&&... values)
      : RecordOf(std::bool_constant<require_placed<Self, Parts<K&&...>>()>{},
                 Parts<K&&...>{{std::forward<K>(values)}...}) {}

  /// Converts another record item by item: by name where both have names, and otherwise by
  /// position. A conversion that could narrow an integer does not compile.
  template <class V>
    requires(Native<std::remove_cvref_t<V>, Form::record> &&
             !std::is_same_v<std::remove_cvref_t<V>, Self> &&
             !std::is_same_v<std::remove_cvref_t<V>, RecordOf> && converts_from<V>())
  TABI_INLINE RecordOf(V&& other)
      : RecordOf(std::true_type{}, std::forward<V>(other)) {
  }  // NOLINT(*-forwarding-reference-overload)

  template <Hold H>
  TABI_INLINE explicit RecordOf([[maybe_unused]] From<H> from)
      : parts_{{read<unnamed_t<Items>>(from.item(I))}...} {}

 private:
  friend Access;

  template <class V, class Placed>
    requires std::is_same_v<Placed, std::true_type>
  TABI_INLINE RecordOf(Placed /*tag*/, [[maybe_unused]] V&& values)
      // NOLINTNEXTLINE(bugprone-use-after-move): each item is forwarded once
      : parts_{{convert<unnamed_t<Items>>(value_for<Self, I>(std::forward<V>(values)))}...} {}
  template <class V, class Placed>
    requires std::is_same_v<Placed, std::false_type>
  RecordOf(Placed /*tag*/, V&& /*values*/);

  template <class T, class V>
  TABI_INLINE static T convert(V&& value) {
    static_assert(!loses_digits<std::remove_cvref_t<V>, T>(),
                  "tabi: this number may not fit its slot; cast it to the slot's type");
    return std::forward<V>(value);
  }

  Parts<unnamed_t<Items>...> parts_{};
};

template <class Self, class... Items>
using Record = RecordOf<Self, std::index_sequence_for<Items...>, Items...>;

template <class T>
concept IsRecordValue = Native<std::remove_cvref_t<T>, Form::record>;

}  // namespace detail

// Some of these repeat the constructor from a cell, because GCC may not inline an inherited one.

/// A record: a fixed number of items, each with its own descriptor. Read it with `get` or a
/// structured binding. Python sees a `list`.
/// @members RecordOf
template <class... D>
class SList : public detail::Record<SList<D...>, D...> {
  using Base = detail::Record<SList, D...>;

 public:
  using Base::Base;
  SList() = default;
  template <detail::Hold H>
  TABI_INLINE explicit SList(detail::From<H> from) : Base(from) {}
};

/// The same as `SList`, with the same members, except that Python sees a `tuple`.
/// @members -STuple
template <class... D>
class STuple : public detail::Record<STuple<D...>, D...> {
  using Base = detail::Record<STuple, D...>;

 public:
  using Base::Base;
  STuple() = default;
  template <detail::Hold H>
  TABI_INLINE explicit STuple(detail::From<H> from) : Base(from) {}
};

/// A record whose items have keys, such as `SDict<Field<"key", K>, Field<"value", V>>`. It has the
/// members of `SList`. The keys are in the signature, so only the values travel. A plain struct can
/// stand for one.
/// @members -SDict
template <class... Fields>
class SDict : public detail::Record<SDict<Fields...>, Fields...> {
  using Base = detail::Record<SDict, Fields...>;

 public:
  using Base::Base;
  SDict() = default;
  template <detail::Hold H>
  TABI_INLINE explicit SDict(detail::From<H> from) : Base(from) {}
};

/// An `SDict` as the last parameter, which takes the keywords that no `Named` parameter takes.
template <class... Fields>
class Kwargs : public detail::Record<Kwargs<Fields...>, Fields...> {
  using Base = detail::Record<Kwargs, Fields...>;

 public:
  using Base::Base;
};

/// As a return type, several results, which may be `Named`. It is a record with the members of
/// `SList`. A function with no results returns `void`.
template <class... D>
class Results : public detail::Record<Results<D...>, D...> {
  using Base = detail::Record<Results, D...>;

 public:
  using Base::Base;
};

/// Gives an item of a record, by its position from 0 or by its key. One that is not there does not
/// compile. It gives a reference, or a value if the record is a temporary.
template <std::size_t I, detail::IsRecordValue R>
TABI_INLINE decltype(auto) get(R&& record) {
  constexpr bool exists = I < detail::Descriptor<std::remove_cvref_t<R>>::size;
  static_assert(exists, "tabi: no item has this index; they count from 0");
  if constexpr (exists && std::is_lvalue_reference_v<R>) {
    return detail::part<I>(detail::Access::parts(record));
  } else if constexpr (exists) {
    auto item = detail::part<I>(detail::Access::parts(std::forward<R>(record)));
    return item;
  }
}

template <detail::Name K, detail::IsRecordValue R>
TABI_INLINE decltype(auto) get(R&& record) {
  using D = std::remove_cvref_t<R>;
  constexpr std::size_t index = detail::key_table(detail::slot_keys<D>{})
                                    .find(detail::key_info<detail::Key<detail::chars_t<K>>>());
  constexpr bool exists = index < detail::Descriptor<D>::size;
  static_assert(exists, "tabi: unknown key; get takes the name of a Field or of a Named item");
  if constexpr (exists) return get<index>(std::forward<R>(record));
}

namespace detail {

// Safe to ask of any type, even an incomplete one.
template <class R>
struct IsOwnRecord : std::false_type {};
template <class... D>
struct IsOwnRecord<SList<D...>> : std::true_type {};
template <class... D>
struct IsOwnRecord<STuple<D...>> : std::true_type {};
template <class... D>
struct IsOwnRecord<SDict<D...>> : std::true_type {};
template <class... D>
struct IsOwnRecord<Kwargs<D...>> : std::true_type {};
template <class... D>
struct IsOwnRecord<Results<D...>> : std::true_type {};
template <class D>
struct IsOwnRecord<Owned<D>> : std::bool_constant<form_of<D> == Form::record> {};
template <class D, class Aliases>
struct IsOwnRecord<Out<D, Aliases>> : IsOwnRecord<D> {};

}  // namespace detail
}  // namespace tabi::inline v3

// NOLINTBEGIN(cert-dcl58-cpp): the tuple protocol
template <class R>
  requires tabi::detail::IsOwnRecord<R>::value
struct std::tuple_size<R> : std::integral_constant<std::size_t, tabi::detail::Descriptor<R>::size> {
};

template <std::size_t I, class R>
  requires tabi::detail::IsOwnRecord<R>::value
struct std::tuple_element<I, R> {
  using type = tabi::detail::unnamed_t<tabi::detail::item_at<R, I>>;
};
// NOLINTEND(cert-dcl58-cpp)
