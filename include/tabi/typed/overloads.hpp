#pragma once

#include <utility>

#include "tabi/descriptors/meta.hpp"

namespace tabi::inline v3 {
namespace detail {

template <class Predicate, class F>
struct When {
  Predicate predicate;
  F callable;
};

template <class... F>
struct Overloads {
  static constexpr size_t overload_count = sizeof...(F);

  Parts<F...> each;  // each is a When
};

struct Always {
  constexpr bool operator()() const { return true; }
};

template <class F>
TABI_INLINE constexpr When<Always, F> as_when(F callable) {
  return {{}, std::move(callable)};
}
template <class Predicate, class F>
TABI_INLINE constexpr When<Predicate, F> as_when(When<Predicate, F> conditional) {
  return conditional;
}

}  // namespace detail

/// Several implementations of one function, for `TABI_EXPORT_AS`. A call runs the first whose
/// contract fits its arguments, and if none does, its error says why each failed.
///
///     TABI_EXPORT_AS("matmul", overloads(matmul_cuda, when(has_avx512, wide), any), "a"_a, "b"_a);
///
/// They must have the same parameters and results, by the rules of docs/engine.md, or
/// `Module::load` fails with `signature`. There may be up to 64.
/// @show template <class... F> auto overloads(F... functions)
template <class First, class... Rest>
TABI_INLINE constexpr auto overloads(First first, Rest... rest) {
  using namespace detail;
  return Overloads<decltype(as_when(std::move(first))), decltype(as_when(std::move(rest)))...>{
      {{as_when(std::move(first))}, {as_when(std::move(rest))}...}};
}

/// One of `overloads` that exists only if `predicate()` is true. That is asked once, when the
/// plugin is loaded, and what throws counts as false. A name with no overload left is not exported.
/// @show template <class Predicate, class F> auto when(Predicate predicate, F function)
template <class Predicate, class F>
TABI_INLINE constexpr detail::When<Predicate, F> when(Predicate predicate, F function) {
  return {std::move(predicate), std::move(function)};
}

}  // namespace tabi::inline v3
