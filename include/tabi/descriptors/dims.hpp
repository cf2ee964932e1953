// What can follow the element type in Ndarray<T, ...>: dims, then options.
#pragma once

#include <concepts>
#include <type_traits>

#include "tabi/core/limits.hpp"
#include "tabi/descriptors/meta.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2 {
namespace detail {

// Enums, because nvcc garbles the values of empty classes in template arguments.
enum class DynTag : u8 {};
enum class AnyRankTag : u8 {};

// The value of `Dim<"past"> + Dim<"seq"> + 1`.
template <class... Names>
struct DimSum {
  i64 constant;
};

template <class... A, class... B>
constexpr DimSum<A..., B...> operator+(DimSum<A...> a, DimSum<B...> b) {
  return {a.constant + b.constant};
}
template <class... A, std::integral N>
constexpr DimSum<A...> operator+(DimSum<A...> a, N number) {
  return {a.constant + static_cast<i64>(number)};
}
template <class... A, std::integral N>
constexpr DimSum<A...> operator+(N number, DimSum<A...> a) {
  return a + number;
}

template <class... A>
void is_dim(DimSum<A...> dim);
template <class T>
concept DimLike = requires(T dim) { is_dim(dim); };

template <class A, class B>
  requires(DimLike<A> || DimLike<B>)
constexpr DimSum<> operator-(A /*a*/, B /*b*/) {
  static_assert(never<A>, "tabi: dims can only be added; for N and N - 1, write M + 1 and M");
  return {};
}
template <class A, class B>
  requires(DimLike<A> || DimLike<B>)
constexpr DimSum<> operator*(A /*a*/, B /*b*/) {
  static_assert(never<A>,
                "tabi: dims can only be added; write N + N, or Dyn and a check of your own");
  return {};
}

// Options, as the bits of one template argument. An array takes one from each field.
enum class Option : u64 {};
enum : u64 {
  writable_field = 1,
  layout_shift = 1,
  layout_field = 3U << layout_shift,
  device_shift = 3,
  device_field = 3U << device_shift,
  alignment_shift = 8,
  alignment_field = ~u64{0} << alignment_shift,
};

constexpr Option option(Layout layout) { return Option{static_cast<u64>(layout) << layout_shift}; }
constexpr Option option(DeviceRule place) {
  return Option{static_cast<u64>(place) << device_shift};
}

template <u64 Bytes>
constexpr Option alignment_option() {
  static_assert(is_valid_alignment(Bytes),
                "tabi: Aligned takes a power of two, in bytes, up to 2^30");
  return Option{Bytes << alignment_shift};
}

constexpr Options decode_options(u64 bits) {
  return {(bits & writable_field) != 0, static_cast<Layout>((bits & layout_field) >> layout_shift),
          static_cast<DeviceRule>((bits & device_field) >> device_shift),
          static_cast<u32>(bits >> alignment_shift)};
}

// Dims are lowered to types, so that 4 and 4u make the same array.
template <i64 Constant, class... Names>
struct AxisType {
  static constexpr bool is_static = sizeof...(Names) == 0 && Constant != dynamic;
  static constexpr i64 constant = Constant;
};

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

template <u64 Bits>
struct BitsOf {
  using type = BitsOf;
  static constexpr u64 value = Bits;
};
template <class T>
TABI_HIDDEN inline constexpr u64 bits_of = T::value;

// What one template argument of Ndarray adds.
template <auto Value, class Type = std::remove_cvref_t<decltype(Value)>>
struct Spec {
  static_assert(never<Type>,
                "tabi: a dim is an integer, Dyn, Dim<\"name\">, a sum of those, or AnyRank");
  using shape = Shape<>;
};
template <auto Value, std::integral Type>
struct Spec<Value, Type> {
  static_assert(static_cast<i64>(Value) >= 0,
                "tabi: a dim cannot be negative; write Dyn for one that varies");
  using shape = Shape<AxisType<static_cast<i64>(Value)>>;
};
template <auto Value, class... Names>
struct Spec<Value, DimSum<Names...>> {
  static_assert(Value.constant >= 0,
                "tabi: a sum cannot subtract; name the smaller dim, and add to it in the other");
  using shape = Shape<AxisType<Value.constant, Names...>>;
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

template <class T>
constexpr u64 option_bits(T value) {
  if constexpr (std::is_same_v<T, Option>) {
    return static_cast<u64>(value);
  } else {
    return 0;
  }
}

template <auto... S>
struct ArraySpec {
  template <class T>
  static constexpr int count =
      (0 + ... + (std::is_same_v<std::remove_cvref_t<decltype(S)>, T> ? 1 : 0));
  template <u64 Field>
  static constexpr bool once = (0 + ... + ((option_bits(S) & Field) != 0 ? 1 : 0)) <= 1;
  static constexpr int dims = static_cast<int>(sizeof...(S)) - count<Option>;

  static_assert(count<AnyRankTag> == 0 || dims == 1,
                "tabi: AnyRank stands alone; remove the other dims");
  static_assert(dims <= max_rank, "tabi: an Ndarray has at most 64 dims");
  static_assert(
      once<writable_field> && once<layout_field> && once<device_field> && once<alignment_field>,
      "tabi: repeated or conflicting options; give at most one Writable, one Aligned, one "
      "of Strided and InnerContiguous, and one of Cuda and AnyDevice");

  using shape = typename Respelled<
      std::conditional_t<count<AnyRankTag> != 0, AnyShape,
                         decltype((Shape<>{} + ... + typename Spec<S>::shape{}))>>::type;
  using options = typename BitsOf<(u64{0} | ... | option_bits(S))>::type;
};

template <Name N>
constexpr auto named_dim() {
  static_assert(!N.view().empty(), "tabi: a Dim needs a name; write Dyn for one without");
  return DimSum<chars_t<N>>{0};
}

}  // namespace detail

// Any extent.
TABI_HIDDEN inline constexpr detail::DynTag Dyn{};
// Any extent, but the same one wherever the name stands in a call. Dims and integers can be added.
template <detail::Name N>
TABI_HIDDEN inline constexpr auto Dim = detail::named_dim<N>();
TABI_HIDDEN inline constexpr detail::AnyRankTag AnyRank{};

TABI_HIDDEN inline constexpr detail::Option Writable{detail::writable_field};
TABI_HIDDEN inline constexpr auto Strided = detail::option(detail::Layout::strided);
// The last axis has stride 1, and the others any.
TABI_HIDDEN inline constexpr auto InnerContiguous =
    detail::option(detail::Layout::inner_contiguous);
template <u64 Bytes>
TABI_HIDDEN inline constexpr auto Aligned = detail::alignment_option<Bytes>();
TABI_HIDDEN inline constexpr auto Cuda = detail::option(detail::DeviceRule::cuda);
TABI_HIDDEN inline constexpr auto AnyDevice = detail::option(detail::DeviceRule::any);

}  // namespace tabi::inline v2
