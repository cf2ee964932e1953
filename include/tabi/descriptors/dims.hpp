// What can follow the element type in Ndarray<T, ...>: dims, then the options of
// signature/options.hpp, Strides or an AxisOrder.
#pragma once

#include <concepts>
#include <type_traits>

#include "tabi/descriptors/dim_value.hpp"

namespace tabi::inline v3 {
namespace detail {

// Enums, because nvcc garbles the values of empty classes in template arguments.
enum class DynTag : u8 {};
enum class AnyRankTag : u8 {};

enum class NamedOrder : u8 { column_major, channels_last };

template <class... Extents>
struct Shape {};
using AnyShape = Shape<AnyRankTag>;

template <class... A, class... B>
Shape<A..., B...> operator+(Shape<A...>, Shape<B...>);

// The same type without its decltype, for nvcc's sake, as in CharsOf.
template <class S>
struct Respelled;
template <class... E>
struct Respelled<Shape<E...>> {
  using type = Shape<E...>;
};

// A Shape with Strides, or with an AxisOrder.
template <class S, class... Steps>
struct WithStrides {};
template <class S, int... Order>
struct WithOrder {};

template <class S>
struct ShapeTraits;
template <>
struct ShapeTraits<AnyShape> {
  using shape = AnyShape;
  static constexpr bool any_rank = true;
  static constexpr bool has_dims = false;
};
template <class... E>
struct ShapeTraits<Shape<E...>> {
  using shape = Shape<E...>;
  static constexpr bool has_dims = ((E::constant == variadic) || ...);
  static constexpr bool any_rank = has_dims;
};
template <class S, class... Steps>
struct ShapeTraits<WithStrides<S, Steps...>> : ShapeTraits<S> {};
template <class S, int... Order>
struct ShapeTraits<WithOrder<S, Order...>> : ShapeTraits<S> {};

// Whether a view of this shape refers to extents that lie elsewhere.
template <class S>
concept OpenRank = ShapeTraits<S>::any_rank;

// The values of Strides and AxisOrder. They have a member for nvcc's sake, as DimsValue does.
template <class... Steps>
struct StridesValue {
  u8 unused = 0;
};
template <int... Order>
struct OrderValue {
  u8 unused = 0;
};

template <u64 Bits>
struct BitsOf {
  using type = BitsOf;
  static constexpr u64 value = Bits;
};
template <class T>
TABI_HIDDEN inline constexpr u64 value_of = T::value;

// What one template argument of Ndarray adds.
template <auto Value, class Type = std::remove_cvref_t<decltype(Value)>>
struct Spec {
  static_assert(never<Type>,
                "tabi: a dim is an integer, Dyn, Dim<\"name\">, an expression of those, "
                "Dims<\"name\"> or AnyRank; a condition goes in a Where");
  using shape = Shape<>;
};
template <auto Value, std::integral Type>
struct Spec<Value, Type> {
  static_assert(static_cast<i64>(Value) >= 0,
                "tabi: a dim cannot be negative; write Dyn for one that varies");
  using shape = Shape<AxisType<static_cast<i64>(Value)>>;
};
template <auto Value, class... Names>
struct Spec<Value, DimValue<Names...>> {
  using shape = Shape<typename AxisOf<Value, TypeList<Names...>>::type>;
};
template <auto Value>
struct Spec<Value, DynTag> {
  using shape = Shape<AxisType<dynamic>>;
};
template <auto Value>
struct Spec<Value, AnyRankTag> {
  using shape = AnyShape;
};
template <auto Value>
struct Spec<Value, Option> {
  using shape = Shape<>;
};

template <auto Value, class Name>
struct Spec<Value, DimsValue<Name>> {
  using shape = Shape<AxisType<variadic, DimsName<Name>>>;
};

template <class T>
struct IsLayout : std::is_same<T, NamedOrder> {};
template <class... Steps>
struct IsLayout<StridesValue<Steps...>> : std::true_type {};
template <int... Order>
struct IsLayout<OrderValue<Order...>> : std::true_type {};

template <auto Value, class Type>
  requires IsLayout<Type>::value
struct Spec<Value, Type> {
  using shape = Shape<>;
};

// The one dim that a stride or an Extent is.
template <class S>
struct OneAxis {
  static_assert(
      never<S>,
      "tabi: expected a dim here: an integer, Dyn, Dim<\"name\"> or an expression of those");
  using type = AxisType<dynamic>;
};
template <i64 Constant, class... Terms>
  requires(Constant != variadic)
struct OneAxis<Shape<AxisType<Constant, Terms...>>> {
  using type = AxisType<Constant, Terms...>;
};

template <auto... Steps>
constexpr auto strides_value() {
  return StridesValue<typename OneAxis<typename Spec<Steps>::shape>::type...>{};
}

// A shape and the option bits, once Strides or an AxisOrder have had their say.
template <class S, Layout L = Layout::row_major>
struct LaidOut {
  using shape = S;
  static constexpr u64 bits = option_bits(L, layout_shift);
};

template <class S, class... Steps>
constexpr auto with_layout(S /*shape*/, StridesValue<Steps...> /*strides*/) {
  static_assert(never<S>,
                "tabi: Strides takes one for each dim, and AnyRank has none; write Strided");
  return LaidOut<S>{};
}
template <class... E, class... Steps>
  requires(sizeof...(E) == sizeof...(Steps) && sizeof...(E) != 0 &&
           !std::is_same_v<Shape<E...>, AnyShape>)
constexpr auto with_layout(Shape<E...> /*shape*/, StridesValue<Steps...> /*strides*/) {
  constexpr bool dense[] = {(Steps::constant == 1 && E::constant != variadic)...};
  return LaidOut<WithStrides<Shape<E...>, Steps...>,
                 dense[sizeof...(E) - 1] ? Layout::inner_contiguous : Layout::strided>{};
}

template <class... E, int... Order>
constexpr auto with_layout(Shape<E...> /*shape*/, OrderValue<Order...> /*order*/) {
  constexpr int rank = sizeof...(E);
  constexpr bool valid =
      !OpenRank<Shape<E...>> && sizeof...(Order) == rank && ((Order >= 0 && Order < rank) && ...) &&
      (u64{0} | ... | (u64{1} << (Order & 63))) == (rank == 0 ? 0 : ~u64{0} >> (64 - rank));
  static_assert(valid,
                "tabi: AxisOrder lists each axis once, ChannelsLast needs 3 or more, and the rank "
                "must be fixed");
  if constexpr (!valid || std::is_same_v<std::integer_sequence<int, Order...>,
                                         std::make_integer_sequence<int, rank>>) {
    return LaidOut<Shape<E...>>{};
  } else {
    constexpr int order[] = {Order...};
    return LaidOut<WithOrder<Shape<E...>, Order...>,
                   order[rank - 1] == rank - 1 ? Layout::inner_contiguous : Layout::strided>{};
  }
}

template <NamedOrder O, int... I>
constexpr auto order_named(std::integer_sequence<int, I...> /*axes*/) {
  constexpr int last = static_cast<int>(sizeof...(I)) - 1;
  if constexpr (O == NamedOrder::column_major) {
    return OrderValue<(last - I)...>{};
  } else {
    return OrderValue<(last < 2 ? -1 : (I == 0 ? 0 : (I == last ? 1 : I + 1)))...>{};
  }
}

// With the first of `Values` that is a layout, if there is one.
template <class S, auto... Values>
struct FindLayout : LaidOut<S> {};
template <class S, auto First, auto... Rest>
struct FindLayout<S, First, Rest...> : FindLayout<S, Rest...> {};
template <class S, auto First, auto... Rest>
  requires(IsLayout<std::remove_cvref_t<decltype(First)>>::value &&
           !std::is_enum_v<decltype(First)>)
struct FindLayout<S, First, Rest...> : decltype(with_layout(S{}, First)){};
template <class... E, auto First, auto... Rest>
  requires std::is_same_v<std::remove_cvref_t<decltype(First)>, NamedOrder>
struct FindLayout<Shape<E...>, First, Rest...>
    : decltype(with_layout(Shape<E...>{},
                           order_named<First>(std::make_integer_sequence<int, sizeof...(E)>{}))){};

template <class T>
constexpr u64 bits_in(T value) {
  if constexpr (std::is_same_v<T, Option>) {
    return static_cast<u64>(value);
  } else {
    return 0;
  }
}

template <class... Bits>
constexpr bool sets_each_field_once(Bits... each) {
  for ([[maybe_unused]] const OptionField& field : option_fields) {
    if ((0 + ... + (field.in(each) != 0 ? 1 : 0)) > 1) return false;
  }
  return true;
}

template <auto... S>
struct ArraySpec {
  template <class T>
  static constexpr int count =
      (0 + ... + (std::is_same_v<std::remove_cvref_t<decltype(S)>, T> ? 1 : 0));
  static constexpr int layouts =
      (0 + ... + (IsLayout<std::remove_cvref_t<decltype(S)>>::value ? 1 : 0));
  static constexpr int dims = static_cast<int>(sizeof...(S)) - count<Option> - layouts;
  static constexpr u64 bits = (u64{0} | ... | bits_in(S));

  static_assert(count<AnyRankTag> == 0 || dims == 1,
                "tabi: AnyRank stands alone; remove the other dims, or write Dims<\"name\">");
  static_assert(dims <= max_rank, "tabi: an Ndarray has at most 64 dims");
  static_assert(sets_each_field_once(bits_in(S)...) &&
                    layouts <= (decode_options(bits).layout == Layout::row_major ? 1 : 0),
                "tabi: repeated or conflicting options; give at most one Writable, one Aligned, "
                "one Disjoint, one of Strided, InnerContiguous, Strides and AxisOrder, and one of "
                "Cuda and AnyDevice");

  using Axes = typename Respelled<
      std::conditional_t<count<AnyRankTag> != 0, AnyShape,
                         decltype((Shape<>{} + ... + typename Spec<S>::shape{}))>>::type;
  using Whole = std::conditional_t<layouts != 0, FindLayout<Axes, S...>, LaidOut<Axes>>;
  using shape = typename Whole::shape;
  using options = typename BitsOf<bits | Whole::bits>::type;
};

}  // namespace detail

/// An axis of any extent.
TABI_HIDDEN inline constexpr detail::DynTag Dyn{};
/// Any number of axes, of any extents. It must be the array's only dim.
TABI_HIDDEN inline constexpr detail::AnyRankTag AnyRank{};

/// The array has these strides, in elements, one for each dim. Each is a number, a `Dim`, an
/// expression, or `Dyn` for any stride. A `Dims` takes one stride, so its axes must fold into one.
/// An axis of extent 1 is not checked, and nor is an empty array.
template <auto... Steps>
// NOLINTNEXTLINE(*-c-style-cast): the compiler's own, for an enumerator among the steps
TABI_HIDDEN inline constexpr auto Strides = detail::strides_value<Steps...>();

/// The array is dense, with its axes in this order in memory. The last one varies fastest. It lists
/// each axis once, and needs a fixed rank.
template <int... Order>
TABI_HIDDEN inline constexpr detail::OrderValue<Order...> AxisOrder{};
/// The array is dense, with its axes in reverse order in memory.
TABI_HIDDEN inline constexpr auto ColumnMajor = detail::NamedOrder::column_major;
/// The array is dense, and axis 1 varies fastest. At rank 4 that is `AxisOrder<0, 2, 3, 1>`. It
/// needs a rank of 3 or more.
TABI_HIDDEN inline constexpr auto ChannelsLast = detail::NamedOrder::channels_last;

}  // namespace tabi::inline v3
