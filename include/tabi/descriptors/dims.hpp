// What can follow the element type in Ndarray<T, ...>: dims, then the options of
// signature/options.hpp.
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

// The value of `Dim<"past"> + Dim<"seq"> + 1`. A name's term has its index in `Names`. Numbers do
// not change its type, so `bias ? N + 1 : N` compiles.
template <class... Names>
struct DimValue {
  constexpr Expression expression() const { return {terms, size}; }

  // Each name and each number comes with an operator.
  Term terms[(4 * sizeof...(Names)) + (size_t{2} * max_expression_depth)];
  u32 size;
};

template <class... Names>
void is_dim(DimValue<Names...> dim);
template <class T>
concept DimLike = requires(T dim) { is_dim(dim); };
template <class A, class B>
concept DimOperands =
    (DimLike<A> && (DimLike<B> || std::integral<B>)) || (std::integral<A> && DimLike<B>);

template <class T>
constexpr auto as_dim(T operand) {
  if constexpr (DimLike<T>) {
    return operand;
  } else {
    return DimValue<>{{{Op::number, 0, static_cast<i64>(operand)}}, 1};
  }
}

template <class... A, class... B>
constexpr auto join_dims(Op op, DimValue<A...> a, DimValue<B...> b) {
  for (u32 i = 0; i < b.size; ++i)
    b.terms[i].index += b.terms[i].op == Op::name ? u32{sizeof...(A)} : 0;
  Chain chain(op);
  chain.add(a.expression());
  chain.add(b.expression());
  const Expression joined = chain.finish();
  DimValue<A..., B...> out{{}, joined.size};
  for (u32 i = 0; i < joined.size; ++i) out.terms[i] = joined.terms[i];
  return out;
}

template <class A, class B>
  requires DimOperands<A, B>
constexpr auto operator+(A a, B b) {
  return join_dims(Op::add, as_dim(a), as_dim(b));
}

template <class A, class B>
  requires DimOperands<A, B>
constexpr auto operator*(A a, B b) {
  return join_dims(Op::multiply, as_dim(a), as_dim(b));
}

template <class A, class B>
  requires(DimLike<A> || DimLike<B>)
constexpr DimValue<> operator-(A /*a*/, B /*b*/) {
  static_assert(never<A>,
                "tabi: dims can only be added and multiplied; for N and N - 1, write M + 1 and M");
  return as_dim(0);
}

// Dims are lowered to types, so that 4 and 4u make the same array. Each of `Terms` is the Chars of
// a name, or a TermType.
template <i64 Constant, class... Terms>
struct AxisType {
  static constexpr bool is_static = Constant != dynamic;
  static constexpr i64 constant = Constant;
};

template <Op O, u32 Index, i64 Number>
struct TermType {};

template <Op O, u32 Index, i64 Number, class Names>
struct TypeOfTerm {
  using type = TermType<O, Index, Number>;
};
template <u32 Index, class Names>
struct TypeOfTerm<Op::name, Index, 0, Names> {
  using type = type_at<Index, Names>;
};

template <auto Value, class Names, class Indices = std::make_index_sequence<Value.size>>
struct AxisOf;
template <auto Value, class Names, size_t... I>
struct AxisOf<Value, Names, std::index_sequence<I...>> {
  static_assert(((Value.terms[I].number >= 0) && ...),
                "tabi: a sum cannot subtract; name the smaller dim, and add to it in the other");
  static_assert(Value.expression().depth() <= max_expression_depth,
                "tabi: operators in a dim nest at most 8 deep");
  using type = AxisType<dynamic, typename TypeOfTerm<Value.terms[I].op, Value.terms[I].index,
                                                     Value.terms[I].number, Names>::type...>;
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
  static_assert(
      never<Type>,
      "tabi: a dim is an integer, Dyn, Dim<\"name\">, a sum or product of those, or AnyRank");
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
  static constexpr int dims = static_cast<int>(sizeof...(S)) - count<Option>;

  static_assert(count<AnyRankTag> == 0 || dims == 1,
                "tabi: AnyRank stands alone; remove the other dims");
  static_assert(dims <= max_rank, "tabi: an Ndarray has at most 64 dims");
  static_assert(sets_each_field_once(bits_in(S)...),
                "tabi: repeated or conflicting options; give at most one Writable, one Aligned, "
                "one Disjoint, one "
                "of Strided and InnerContiguous, and one of Cuda and AnyDevice");

  using shape = typename Respelled<
      std::conditional_t<count<AnyRankTag> != 0, AnyShape,
                         decltype((Shape<>{} + ... + typename Spec<S>::shape{}))>>::type;
  using options = typename BitsOf<(u64{0} | ... | bits_in(S))>::type;
};

template <Name N>
constexpr auto named_dim() {
  static_assert(!N.view().empty(), "tabi: a Dim needs a name; write Dyn for one without");
  return DimValue<chars_t<N>>{{{Op::name, 0, 0}}, 1};
}

}  // namespace detail

// Any extent.
TABI_HIDDEN inline constexpr detail::DynTag Dyn{};
// Any extent, but the same one wherever the name stands in a call. Dims and integers can be
// added and multiplied.
template <detail::Name N>
TABI_HIDDEN inline constexpr auto Dim = detail::named_dim<N>();
TABI_HIDDEN inline constexpr detail::AnyRankTag AnyRank{};

}  // namespace tabi::inline v2
