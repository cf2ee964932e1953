#pragma once

#include <type_traits>

#include "tabi/check/arithmetic.hpp"
#include "tabi/views/read.hpp"

namespace tabi::inline v3 {
namespace detail {

// The names of dims among some terms, each once.
template <class Found, class... Terms>
struct DimNames {
  using type = Found;
};
template <class... Found, class Term>
struct DimNames<TypeList<Found...>, Term> {
  using type = TypeList<Found...>;
};
template <class... Found, char... C>
  requires(!(std::is_same_v<Found, Chars<C...>> || ...))
struct DimNames<TypeList<Found...>, Chars<C...>> {
  using type = TypeList<Found..., Chars<C...>>;
};

template <class Found>
struct NameSet {
  using type = Found;
  template <class Term>
  NameSet<typename DimNames<Found, Term>::type> operator+(TypeList<Term> term) const;
  template <i64 Constant, class... Terms>
  auto operator+(AxisType<Constant, Terms...> condition) const
      -> decltype((std::declval<NameSet>() + ... + TypeList<Terms>{}));
};

[[noreturn]] TABI_COLD void refuse_unbound(std::string_view name) {
  raise(fail(ErrorCode::shape,
             Text() << "args: the callee needs " << Escaped{name}
                    << ", but no argument of this call binds it",
             "args"));
}

// Throws if it is undefined.
TABI_API i64 value_of_dim(Expression dim, const i64* values);

template <class Names>
class DimValues;
template <class... Names>
class DimValues<TypeList<Names...>> {
 public:
  DimValues() = default;
  // `values` are those of a call, by the symbols of the Lowered L.
  template <class L>
  TABI_INLINE DimValues(std::type_identity<L> /*call*/, [[maybe_unused]] const i64* values)
      : values_{values[std::integral_constant<u32, find_symbol(L::table, Names::view(),
                                                               Symbol::Sort::dim)>::value]...,
                0} {}

  /// Gives the value in this call of a `Dim` that the `Where` mentions, or of an expression of
  /// those. It throws an Error with the code `shape` if no argument gave the name a value, or if
  /// the expression has none. The first cannot happen to a name that is listed bare.
  /// @show i64 operator[](auto dim) const
  template <class... Read>
  TABI_INLINE i64 operator[](const DimValue<Read...>& dim) const {
    constexpr bool mentioned = ((index_of<Read>() != sizeof...(Names)) && ...);
    constexpr bool measures =
        !(std::is_same_v<typename DimNames<TypeList<>, Read>::type, TypeList<Read>> && ...);
    static_assert(!measures,
                  "tabi: a Where gives only names of one axis; read size_of, rank_of and bits_of "
                  "from the array");
    static_assert(mentioned || measures,
                  "tabi: this Where does not mention that name; list it there, as in Where<N>");
    if constexpr (mentioned) {
      const i64 values[] = {read<Read>()...};
      return sizeof...(Read) == 1 && dim.size == 1 ? values[0]
                                                   : value_of_dim(dim.expression(), values);
    } else {
      return 0;
    }
  }

 private:
  template <class Name>
  static constexpr size_t index_of() {
    size_t at = 0;
    static_cast<void>(((!std::is_same_v<Name, Names> && ++at != 0) && ...));
    return at;
  }

  template <class Name>
  TABI_INLINE i64 read() const {
    constexpr size_t at = index_of<Name>();
    if (values_[at] < 0) [[unlikely]] {
      refuse_unbound(Name::view());
    }
    return values_[at];
  }

  i64 values_[sizeof...(Names) + 1]{};
};

template <class... Conditions>
using WhereBase = DimValues<typename decltype((NameSet<TypeList<>>{} + ... + Conditions{}))::type>;

}  // namespace detail

/// A parameter that takes no argument and states conditions on dims, such as `Where<D % 8 == 0,
/// G>`. It may stand anywhere among the parameters. A call fails with `shape` unless each condition
/// holds, and each bare name gets a value. The code is `layout` for a condition on a stride. Put
/// parentheses around a condition that has `>`. docs/signatures.md has the rules.
/// @members DimValues -DimValues
template <class... Conditions>
class BasicWhere : public detail::WhereBase<Conditions...> {
  using Base = detail::WhereBase<Conditions...>;

 public:
  using Base::Base;
};

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/views/where.hpp"
#endif
