// Dims and conditions as values that C++ can compute with, and as the types that they lower to.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "tabi/core/limits.hpp"
#include "tabi/descriptors/meta.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3 {
namespace detail {

// A name is the Chars of a dim, or one of these.
template <class Name, class... Choices>
struct Variable {};
template <class Name>
struct DimsName {};

// The value of `Dim<"past"> + Dim<"seq"> + 1`. A name's term has its index in `Names`. Numbers do
// not change its type, so `bias ? N + 1 : N` compiles.
template <class... Names>
struct DimValue {
  constexpr Expression expression() const { return {terms, size}; }

  // Each name and each number comes with an operator.
  Term terms[(4 * sizeof...(Names)) + 24];
  u32 size;
};

// The value of `Dim<"head"> % 8 == 0`.
template <size_t Room, class... Names>
struct Condition {
  constexpr Expression expression() const { return {terms, size}; }

  Term terms[Room];
  u32 size;
};

// The value of `Dims<"batch">`. It has a member because nvcc garbles the values of empty classes in
// template arguments.
template <class Name>
struct DimsValue {
  u8 unused = 0;
};

template <class... Names>
TypeList<Names...> names_of_dim(DimValue<Names...> dim);
template <size_t Room, class... Names>
TypeList<Names...> names_of_condition(Condition<Room, Names...> condition);
template <class T>
concept DimLike = requires(T dim) { names_of_dim(dim); };
template <class T>
concept ConditionLike = requires(T condition) { names_of_condition(condition); };
template <class... T>
concept DimOperands = (DimLike<T> || ...) && ((DimLike<T> || std::integral<T>) && ...);

template <class T>
constexpr auto as_operand(T operand) {
  if constexpr (std::integral<T>) {
    return DimValue<>{{{Op::number, 0, static_cast<i64>(operand)}}, 1};
  } else {
    return operand;
  }
}

template <class... Names>
TypeList<Names...> names_of(DimValue<Names...> dim);
template <size_t Room, class... Names>
TypeList<Names...> names_of(Condition<Room, Names...> condition);

template <class... Names>
constexpr u32 count_of(TypeList<Names...> /*names*/) {
  return sizeof...(Names);
}

template <class Value>
constexpr void fill(Value& value, Expression e) {
  value.size = e.size;
  for (u32 i = 0; i < e.size; ++i) value.terms[i] = e.terms[i];
}

// The types are spelled out, because nvcc drops an alias from the values that it prints.
template <size_t Room, class... Names>
constexpr DimValue<Names...> value_from(std::false_type /*is_condition*/,
                                        TypeList<Names...> /*names*/, Expression e) {
  DimValue<Names...> value{};
  return fill(value, e), value;
}
template <size_t Room, class... Names>
constexpr Condition<Room, Names...> value_from(std::true_type /*is_condition*/,
                                               TypeList<Names...> /*names*/, Expression e) {
  Condition<Room, Names...> value{};
  return fill(value, e), value;
}

template <Op O, class... T>
constexpr auto join_operands(T... operands) {
  Chain chain(O);
  u32 names = 0;
  const auto add = [&](auto operand) {
    for (u32 i = 0; i < operand.size; ++i)
      operand.terms[i].index += operand.terms[i].op == Op::name ? names : 0;
    names += count_of(decltype(names_of(operand)){});
    chain.add(operand.expression());
  };
  (add(as_operand(operands)), ...);
  using Names = decltype((TypeList<>{} + ... + decltype(names_of(as_operand(operands))){}));
  // NOLINTNEXTLINE(*-sizeof-expression, cert-arr39-c): at least the terms that T holds
  constexpr size_t room = (1 + ... + (std::integral<T> ? 2 : (sizeof(T) / sizeof(Term)) + 1));
  return value_from<room>(std::bool_constant<is_condition(O)>{}, Names{}, chain.finish());
}

#define TABI_DIM_OPERATOR(symbol, op)        \
  template <class A, class B>                \
    requires DimOperands<A, B>               \
  constexpr auto operator symbol(A a, B b) { \
    return join_operands<Op::op>(a, b);      \
  }
TABI_DIM_OPERATOR(+, add)
TABI_DIM_OPERATOR(-, subtract)
TABI_DIM_OPERATOR(*, multiply)
TABI_DIM_OPERATOR(/, divide)
TABI_DIM_OPERATOR(%, modulo)
TABI_DIM_OPERATOR(==, equal)
TABI_DIM_OPERATOR(!=, not_equal)
TABI_DIM_OPERATOR(<, less)
TABI_DIM_OPERATOR(<=, less_equal)
TABI_DIM_OPERATOR(>, greater)
TABI_DIM_OPERATOR(>=, greater_equal)
#undef TABI_DIM_OPERATOR

// A dim is true unless it is 0, as an integer is.
template <class T>
concept Testable = ConditionLike<T> || DimLike<T>;
template <Testable T>
constexpr auto as_condition(T operand) {
  if constexpr (DimLike<T>) {
    return operand != 0;
  } else {
    return operand;
  }
}

template <Testable A>
constexpr auto operator!(A a) {
  if constexpr (DimLike<A>) {
    return a == 0;
  } else {
    return join_operands<Op::logical_not>(a);
  }
}
template <Testable A, Testable B>
constexpr auto operator&&(A a, B b) {
  return join_operands<Op::logical_and>(as_condition(a), as_condition(b));
}
template <Testable A, Testable B>
constexpr auto operator||(A a, B b) {
  return join_operands<Op::logical_or>(as_condition(a), as_condition(b));
}
template <ConditionLike A, ConditionLike B>
constexpr auto operator==(A a, B b) {
  return join_operands<Op::logical_equal>(a, b);
}
template <ConditionLike A, ConditionLike B>
constexpr auto operator!=(A a, B b) {
  return join_operands<Op::logical_not_equal>(a, b);
}

// For their messages alone.
#define TABI_CHAINED_COMPARISON(symbol)                                               \
  template <ConditionLike A, class B>                                                 \
  constexpr A operator symbol(A a, B /*b*/) {                                         \
    static_assert(never<A>, "tabi: comparisons do not chain; write 0 < K && K <= N"); \
    return a;                                                                         \
  }
TABI_CHAINED_COMPARISON(<)
TABI_CHAINED_COMPARISON(<=)
TABI_CHAINED_COMPARISON(>)
TABI_CHAINED_COMPARISON(>=)
#undef TABI_CHAINED_COMPARISON

template <DimLike A, class B>
constexpr A operator&(A a, B /*b*/) {
  static_assert(never<A>,
                "tabi: dims have no bit operators; write N % 8 == 0, or one_of(N, 1, 2, 4, 8)");
  return a;
}

template <class Name>
constexpr DimValue<Name> bare_name() {
  return {{{Op::name, 0, 0}}, 1};
}

template <class V>
constexpr auto bits_of_variable(V /*variable*/) {
  static_assert(never<V>, "tabi: bits_of takes a TypeVar");
  return 0;
}
template <class Name, class... Choices>
constexpr auto bits_of_variable(Variable<Name, Choices...> /*variable*/) {
  return join_operands<Op::bits_of>(bare_name<Variable<Name, Choices...>>());
}

// Values are lowered to types, so that 4 and 4u make the same array. Each of `Terms` is a name or a
// TermType.
template <i64 Constant, class... Terms>
struct AxisType {
  static constexpr bool is_static = Constant >= 0;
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
  static_assert(all_of({(Value.terms[I].number >= 0)...}),
                "tabi: a number in a dim cannot be negative; subtract it, as in N - 1, or add it "
                "to the other side");
  static_assert(Value.expression().depth() <= int{max_expression_depth} &&
                    Value.expression().leaves() <= max_operands,
                "tabi: a dim or a condition has at most 128 operands, and nests at most 32 deep");
  using type = AxisType<dynamic, typename TypeOfTerm<Value.terms[I].op, Value.terms[I].index,
                                                     Value.terms[I].number, Names>::type...>;
};

template <Name N>
constexpr auto named_dim() {
  static_assert(!N.view().empty(), "tabi: a Dim needs a name; write Dyn for one without");
  return bare_name<chars_t<N>>();
}

template <Name N>
constexpr auto named_dims() {
  static_assert(!N.view().empty(), "tabi: a Dims needs a name; write AnyRank for one without");
  return DimsValue<chars_t<N>>{};
}

}  // namespace detail

/// An axis of any extent, which must be the same wherever the name stands in a call's arguments and
/// results. Otherwise the call fails with `shape`.
///
/// Dims and integers make expressions with `+`, `-`, `*`, `%` and `/`, as in `Past + Seq`. A call
/// fails if `/` leaves a remainder, if a divisor is zero, or on overflow. Comparing expressions
/// makes a condition for `Where`. Conditions combine with `&&`, `||` and `!`. docs/signatures.md
/// says how names get their values.
template <detail::Name N>
TABI_HIDDEN inline constexpr auto Dim = detail::named_dim<N>();

/// The dim whose value is the context's `thread_count()`. Only a `Scratch` may have it.
TABI_HIDDEN inline constexpr auto ThreadCount = Dim<detail::thread_count_name>;

/// Any number of axes, which must be the same wherever the name stands in a call. An array has at
/// most one `Dims`, and may have other dims beside it.
template <detail::Name N>
TABI_HIDDEN inline constexpr auto Dims = detail::named_dims<N>();

/// The dim `a / b`, rounded down. The operands are dims or integers, and at least one is a dim.
template <class A, class B>
  requires detail::DimOperands<A, B>
constexpr auto floor_div(A a, B b) {
  return detail::join_operands<detail::Op::floor_div>(a, b);
}
/// The dim `a / b`, rounded up, with operands as for `floor_div`.
template <class A, class B>
  requires detail::DimOperands<A, B>
constexpr auto ceil_div(A a, B b) {
  return detail::join_operands<detail::Op::ceil_div>(a, b);
}
/// The least of the operands, which are as for `floor_div`.
template <class A, class B, class... Rest>
  requires detail::DimOperands<A, B, Rest...>
constexpr auto min_of(A a, B b, Rest... rest) {
  return detail::join_operands<detail::Op::min>(a, b, rest...);
}
/// The greatest of the operands, which are as for `floor_div`.
template <class A, class B, class... Rest>
  requires detail::DimOperands<A, B, Rest...>
constexpr auto max_of(A a, B b, Rest... rest) {
  return detail::join_operands<detail::Op::max>(a, b, rest...);
}

/// The number of axes that a `Dims` stands for, as a dim.
/// @show auto rank_of(auto dims)
template <class Name>
constexpr auto rank_of(detail::DimsValue<Name> /*dims*/) {
  return detail::join_operands<detail::Op::rank_of>(detail::bare_name<detail::DimsName<Name>>());
}
/// The product of the extents that a `Dims` stands for, as a dim.
/// @show auto size_of(auto dims)
template <class Name>
constexpr auto size_of(detail::DimsValue<Name> /*dims*/) {
  return detail::join_operands<detail::Op::size_of>(detail::bare_name<detail::DimsName<Name>>());
}

/// The width in bits of the element type that the `TypeVar` `V` has in the call, as a dim.
template <class V>
TABI_HIDDEN inline constexpr auto bits_of = detail::bits_of_variable(V{});

/// The condition that `subject` equals one of the others, as in `Where<one_of(D, 64, 128)>`.
template <class Subject, class First, class... Rest>
  requires detail::DimOperands<Subject, First, Rest...>
constexpr auto one_of(Subject subject, First first, Rest... rest) {
  return detail::join_operands<detail::Op::one_of>(subject, first, rest...);
}

/// The condition that the call's arguments give a value to the `Dim`. It is false when the name
/// stands only in an `Optional` that is absent, or in an alternative of an `Either` that was not
/// taken.
/// @show auto has(auto dim)
template <char... C>
constexpr auto has(detail::DimValue<detail::Chars<C...>> /*name*/) {
  return detail::join_operands<detail::Op::has>(detail::bare_name<detail::Chars<C...>>());
}

}  // namespace tabi::inline v3
