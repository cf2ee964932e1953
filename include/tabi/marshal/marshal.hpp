// Marshal for the standard library's types, DLPack's, and plain structs. Those without a `pack` go
// in as they are, because what they mean depends on the slot: a vector<f32> is an array or a
// ListOf.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/call/tensor_spec.hpp"
#include "tabi/marshal/containers.hpp"
#include "tabi/marshal/structs.hpp"

namespace tabi::inline v3 {
class Value;
}  // namespace tabi::inline v3

namespace tabi::inline v3::detail {

// `tabi_copies` lists all that may still borrow once a value is unpacked, where that is less than
// its descriptor says. `tabi_parts` lists what lies in the object itself, for has_no_identity.

template <>
struct Builtin<DLTensor> {
  using descriptor = AnyArray;
  static DLTensor unpack(const AnyArray& array) { return Described<AnyArray>(array).tensor; }
};

template <>
struct Builtin<Tensor> {
  using descriptor = Owned<AnyArray>;
  static Tensor unpack(descriptor array) {
    return Access::make<Tensor>(std::move(Access::cell(array)));
  }
};

template <>
struct Builtin<std::string_view> {
  using descriptor = Str;
  using tabi_parts = TypeList<>;
  static std::string_view unpack(Str text) { return {text.data(), text.size()}; }
};

template <>
struct Builtin<std::string> {
  using descriptor = Str;
  using tabi_copies = TypeList<>;
  static std::string unpack(Str text) { return std::string(text); }
};

template <class T, size_t N>
  requires NumberRange<std::span<T, N>>
struct Builtin<std::span<T, N>> {
  using descriptor = typename RangeView<std::span<T, N>>::type;
  using tabi_parts = TypeList<>;
  static std::span<T, N> unpack(descriptor array) {
    return std::span<T, N>(reinterpret_cast<T*>(array.data()),
                           static_cast<size_t>(array.extent(0)));
  }
};

template <class T>
struct Builtin<std::optional<T>> {
  using descriptor = Optional<T>;
  using tabi_parts = TypeList<T>;
  static std::optional<T> unpack(Optional<T> value) {
    return std::move(static_cast<std::optional<T>&>(value));
  }
};

template <class... T>
struct Builtin<std::variant<T...>> {
  using descriptor = Either<T...>;
  using tabi_parts = TypeList<T...>;
  static std::variant<T...> unpack(descriptor value) {
    return std::move(static_cast<std::variant<T...>&>(value));
  }
};

template <>
struct Builtin<std::monostate> {
  using descriptor = Null;
  using tabi_parts = TypeList<>;
  static Null pack(std::monostate /*nothing*/) { return {}; }
  static std::monostate unpack(Null /*nothing*/) { return {}; }
};

template <>
struct Builtin<TensorSpec> {
  static DLTensor pack(const TensorSpec& spec) { return spec.dl(); }
};

template <class T>
  requires std::is_enum_v<T> && Scalar<std::underlying_type_t<T>>
struct Builtin<T> {
  using descriptor = std::underlying_type_t<T>;
  static descriptor pack(T value) { return static_cast<descriptor>(value); }
  static T unpack(descriptor value) { return static_cast<T>(value); }
};

// What indexing a std::vector<bool> gives.
template <class T>
  requires(std::is_class_v<T> && std::is_convertible_v<T, bool> && requires(T bit) { bit.flip(); })
struct Builtin<T> {
  static bool pack(T bit) { return bit; }
};

// These two are their own descriptors.
struct Unwrapping {
  template <class V>
  TABI_INLINE static decltype(auto) pack(V&& wrapper) {
    return *std::forward<V>(wrapper);
  }
};
template <class K, class D>
struct Builtin<BasicNamed<K, D>> : Unwrapping {};
template <class D>
  requires(form_of<D> == Form::named || form_of<D> == Form::scalar)
struct Builtin<Owned<D>> : Unwrapping {};

template <class T, class Axis>
struct Builtin<BasicExtent<T, Axis>> {
  static T pack(T value) { return value; }
};
template <auto... Values>
struct Builtin<OneOf<Values...>> {
  static auto pack(OneOf<Values...> value) { return value.value(); }
};

template <class T>
concept Growable = !StringLike<T> && requires(T& range, typename T::value_type item) {
  typename T::allocator_type;
  range.push_back(std::move(item));
};

template <Growable T>
struct Builtin<T> {
  using descriptor = ListOf<typename T::value_type>;
  using tabi_copies = TypeList<typename T::value_type>;
  static T unpack(descriptor items) {
    T out;
    if constexpr (requires { out.reserve(items.size()); }) out.reserve(items.size());
    for (size_t i = 0; i < items.size(); ++i) out.push_back(items[i]);
    return out;
  }
};

template <class T>
  requires requires { typename T::mapped_type; } &&
           std::is_constructible_v<typename T::key_type, std::string_view>
struct Builtin<T> {
  using descriptor = DictOf<typename T::mapped_type>;
  using tabi_copies = TypeList<typename T::key_type, typename T::mapped_type>;
  static T unpack(descriptor entries) {
    T out;
    for (auto&& [key, value] : entries) out.emplace(typename T::key_type(key), std::move(value));
    return out;
  }
};

template <class T, class Indices = std::make_index_sequence<std::tuple_size_v<T>>>
struct TupleMarshal;
template <class T, size_t... I>
struct TupleMarshal<T, std::index_sequence<I...>> {
  using descriptor = STuple<std::remove_cvref_t<std::tuple_element_t<I, T>>...>;
  using tabi_parts =
      std::conditional_t<SizedRange<T>, TypeList<char[1]>, TypeList<std::tuple_element_t<I, T>...>>;
  TABI_INLINE static T unpack([[maybe_unused]] descriptor items) {
    static_assert(!(std::is_reference_v<std::tuple_element_t<I, T>> || ...),
                  "tabi: a tuple of references would dangle; receive a tuple of values");
    return T{std::move(get<I>(items))...};
  }
};

template <class T>
  requires(TupleLike<T> && !IsOwnRecord<T>::value)
struct Builtin<T> : TupleMarshal<T> {};

template <class T, class Indices = std::make_index_sequence<member_count<T>()>>
struct StructMarshal;
template <class T, size_t... I>
struct StructMarshal<T, std::index_sequence<I...>> {
  using descriptor = SDict<Field<member_name<T, I>(), member_t<T, I>>...>;
  using tabi_parts = TypeList<member_t<T, I>...>;

  template <class V>
  TABI_INLINE static auto pack(V&& object) {
    const auto members = members_of(object);
    return Parts<Keyword<chars_t<member_name<T, I>()>, Like<V, I>>...>{
        {{static_cast<Like<V, I>>(part<I>(members))}}...};
  }

  // A template, so that a struct which is only ever passed may have members without descriptors.
  template <class Fields>
  TABI_INLINE static T unpack(Fields fields) {
    return T{std::move(get<I>(fields))...};
  }

 private:
  template <class V, size_t J,
            class M = std::remove_reference_t<decltype(part<J>(members_of(std::declval<V&>())))>>
  using Like = std::conditional_t<std::is_lvalue_reference_v<V>, M&, M&&>;
};

template <class T>
concept OwnAggregate = Element<T> || std::is_same_v<T, Context> || SizedRange<T>;

template <class T>
  requires(std::is_aggregate_v<T> && !OwnAggregate<T> && PlainStruct<T>)
struct Builtin<T> : StructMarshal<T> {};

template <class T, int Depth>
constexpr bool holds_owner();
template <int Depth, class... T>
constexpr bool any_holds_owner(TypeList<T...> /*parts*/) {
  return (holds_owner<std::remove_cv_t<T>, Depth>() || ...);
}

// `Depth` ends the search in a type that contains itself.
template <class T, int Depth>
constexpr bool holds_owner() {
  if constexpr (IsOwned<T>::value || std::is_same_v<T, Tensor> || std::is_same_v<T, Value>) {
    return Depth != 0;
  } else if constexpr (!std::is_class_v<T> || std::is_trivially_destructible_v<T> || Depth == 8) {
    return false;
  } else if constexpr (requires { typename T::value_type; } &&
                       (Own<T>::form == Form::none ||
                        (Own<T>::form == Form::optional && Depth != 0))) {
    return any_holds_owner<Depth + 1>(TypeList<typename T::value_type>{});
  } else if constexpr (requires { typename Marshal<T>::tabi_parts; }) {
    return any_holds_owner<Depth + 1>(typename Marshal<T>::tabi_parts{});
  } else {
    return false;
  }
}

template <class T>
  requires(holds_owner<T, 0>())
struct ExposesOwner<T> : std::true_type {};

}  // namespace tabi::inline v3::detail
