// Sorts the parts of a function type into arguments, results and conditions.
#pragma once

#include <type_traits>

#include "tabi/core/context.hpp"
#include "tabi/core/result.hpp"
#include "tabi/descriptors/lower.hpp"

namespace tabi::inline v3 {
namespace detail {

template <class R>
struct Returned {
  using type = R;
};
template <class R>
struct Returned<Result<R>> {
  using type = R;
};

// The results that a return type stands for.
template <class R>
using results_t =
    std::conditional_t<std::is_void_v<R>, Results<>,
                       std::conditional_t<is_record_of<R>(Kind::results), R, Results<R>>>;

// What one parameter adds to a call.
struct AddsNothing {
  using args = TypeList<>;
  using outs = TypeList<>;
  using aliases = TypeList<>;  // a MayAlias for each Out
  using conditions = TypeList<>;
  using scratch = TypeList<>;
};
template <class P>
struct Parameter : AddsNothing {
  using args = TypeList<P>;
};
template <class D, class Aliases>
struct Parameter<Out<D, Aliases>> : AddsNothing {
  using outs = TypeList<typename OutOf<D>::type>;
  using aliases = TypeList<Aliases>;
};
template <class K, class D, class Aliases>
struct Parameter<BasicNamed<K, Out<D, Aliases>>> : Parameter<Out<D, Aliases>> {
  using outs = TypeList<BasicNamed<K, typename OutOf<D>::type>>;
};
template <class... C>
struct Parameter<BasicWhere<C...>> : AddsNothing {
  using conditions = TypeList<C...>;
};
template <class D>
struct Parameter<Scratch<D>> : AddsNothing {
  using scratch = TypeList<typename ScratchOf<D>::view>;
};

template <class P>
concept TakesArgument = std::is_same_v<typename Parameter<P>::args, TypeList<P>>;

template <class R, class Args, class Outs, class Rest>
struct SortedCall;
template <class R, class... A, class... O, class Rest>
struct SortedCall<R, TypeList<A...>, TypeList<O...>, Rest> {
  template <class... Own>
  static Results<Own..., O...>* with_outs(Results<Own...>* own);

  using Args = Arguments<A...>;
  // What the callee returns, and the results that this is.
  using OwnReturn = R;
  using OwnReturns = results_t<R>;
  using Returns = std::remove_pointer_t<decltype(with_outs(static_cast<OwnReturns*>(nullptr)))>;
  // What the caller gets.
  using Return = std::conditional_t<sizeof...(O) == 0, R,
                                    std::conditional_t<std::is_void_v<R> && sizeof...(O) == 1,
                                                       type_at<0, TypeList<O..., R>>, Returns>>;
  // Whether Return is the list of results, and not one of them.
  static constexpr bool spread = is_record_of<Return>(Kind::results);
  using Data = Lowered<Args, Returns, Rest>;
};

template <bool Plain, class R, class... P>
struct SortParameters : SortedCall<R, TypeList<P...>, TypeList<>, NoContract> {};
template <class R, class... P>
struct SortParameters<false, R, P...>
    : SortedCall<R, decltype((TypeList<>{} + ... + typename Parameter<P>::args{})),
                 decltype((TypeList<>{} + ... + typename Parameter<P>::outs{})),
                 Contract<decltype((TypeList<>{} + ... + typename Parameter<P>::aliases{})),
                          decltype((TypeList<>{} + ... + typename Parameter<P>::conditions{})),
                          decltype((TypeList<>{} + ... + typename Parameter<P>::scratch{}))>> {};

template <class R, class... A>
struct CallParts
    : SortParameters<all_of({TakesArgument<std::remove_cvref_t<A>>..., true}),
                     std::remove_cvref_t<typename Returned<std::remove_cvref_t<R>>::type>,
                     std::remove_cvref_t<A>...> {
  using Parameters = TypeList<std::remove_cvref_t<A>...>;
  static constexpr bool has_defaults =
      !all_of({!Descriptor<std::remove_cvref_t<A>>::has_default..., true});
  static constexpr bool wants_context = false;
};

template <class Sig>
struct CallOf : CallParts<void> {
  static_assert(never<Sig>, "tabi: a signature is a function type, such as f32(Ndarray<f32, Dyn>)");
};
template <class R, class... A>
struct CallOf<R(A...)> : CallParts<R, A...> {};
template <class R, class First, class... A>
  requires std::is_same_v<std::remove_cvref_t<First>, Context>
struct CallOf<R(First, A...)> : CallParts<R, A...> {
  static constexpr bool wants_context = true;
};

}  // namespace detail

/// Gives the signature of a function type. A first parameter `Context&`, and a `Result` around the
/// return type, are no part of it.
template <class Sig>
Signature signature_of() {
  return {{}, detail::CallOf<Sig>::Data::table};
}

}  // namespace tabi::inline v3
