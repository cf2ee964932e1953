// The callee's side: a TabiCall that checks its cells, and runs a C++ callable on them.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "tabi/call/fast_outputs.hpp"
#include "tabi/call/new_array.hpp"
#include "tabi/marshal/marshal.hpp"
#include "tabi/views/where.hpp"

namespace tabi::inline v3::detail {

// The function type of a function pointer, or of a class with one operator().
template <class F>
struct SigOf {
  static_assert(
      never<F>,
      "tabi: cannot deduce a signature; give a function, or a lambda with no auto parameters");
  using type = void();
  static constexpr bool found = false;
};
template <class R, class... A, bool NoExcept>
struct SigOf<R (*)(A...) noexcept(NoExcept)> {
  using type = R(A...);
  static constexpr bool found = true;
};
template <class R, class C, class... A, bool NoExcept>
struct SigOf<R (C::*)(A...) noexcept(NoExcept)> : SigOf<R (*)(A...)> {};
template <class R, class C, class... A, bool NoExcept>
struct SigOf<R (C::*)(A...) const noexcept(NoExcept)> : SigOf<R (*)(A...)> {};
template <class F>
  requires requires { &F::operator(); }
struct SigOf<F> : SigOf<decltype(&F::operator())> {};

template <class Sig>
struct TakesValues;
template <class R, class... A>
struct TakesValues<R(A...)> : std::bool_constant<((!std::is_lvalue_reference_v<A> ||
                                                   std::is_const_v<std::remove_reference_t<A>> ||
                                                   std::is_same_v<A, Context&>) &&
                                                  ...)> {};

// Whether a call has the counts of the Lowered L, and pointers that can be read.
template <class L, bool ReadsContext>
TABI_INLINE bool has_valid_counts(const TabiContext* context, const TabiValue* args,
                                  std::unsigned_integral auto arg_count, const TabiValue* results,
                                  size_t result_count) {
  constexpr size_t wanted_args = args_of(L::table).size();
  constexpr size_t wanted_results = results_of(L::table).size();
  return arg_count == wanted_args && result_count == wanted_results &&
         (wanted_args == 0 || args != nullptr) && (wanted_results == 0 || results != nullptr) &&
         (!ReadsContext || context == nullptr || context->struct_size >= sizeof(TabiContext));
}

// Whether a callee's fast path can take the caller's own buffers for its Outs.
constexpr bool takes_outs_as_given(const Table& table) {
  const Slot results = results_of(table);
  for (u32 i = 0; i < returned_count(table); ++i) {
    if (!is_plain_scalar(results[i])) return false;
  }
  return is_unrolled(args_of(table)) && shows_arrays(results) &&
         !any_slot(results, [](Slot slot) { return slot->strides.count != 0; });
}

// All but the fast path, out of line and shared by every signature

// For a call with a null pointer or a wrong count.
TABI_COLD TabiError* refuse_call(const Table& table, const TabiContext* context,
                                 const TabiValue* args, size_t arg_count, const TabiValue* results,
                                 size_t result_count) noexcept {
  TabiError* error = check_counts(context, results, result_count, results_of(table).size());
  return error != nullptr ? error : check_args(table, context, args, arg_count);
}

// A callee that fails leaves no results behind.
TABI_COLD TabiError* abandon(const Table& table, TabiValue* results, TabiError* error) noexcept {
  release_results(results, results_of(table).size());
  return error;
}

TABI_OUTLINE TabiError* prepare_call(const Table& table, const TabiContext* context,
                                     const TabiValue* args, size_t args_given, TabiValue* results,
                                     Solution* solution) noexcept {
  const Refusal refusal = args_given >= TABI_TENTATIVE ? Refusal::decline : Refusal::explain;
  if (TabiError* error = check_args(table, context, args, args_of(table).size(), solution, refusal))
    return error;
  for (u32 i = 0; i < results_of(table).size(); ++i) {
    if (!make_room(results_of(table)[i], results[i])) return abandon(table, results, no_memory());
  }
  return nullptr;
}

// The same, marked as cold. The compiler would optimise for size all that only it leads to.
TABI_SMALL TABI_OUTLINE TabiError* prepare_unusual_call(const Table& table,
                                                        const TabiContext* context,
                                                        const TabiValue* args, size_t args_given,
                                                        TabiValue* results,
                                                        Solution* solution) noexcept {
  return prepare_call(table, context, args, args_given, results, solution);
}

TABI_OUTLINE TabiError* conclude_call(const Table& table, const TabiContext* context,
                                      const TabiValue* args, TabiValue* results) noexcept {
  TabiError* error =
      check_results(table, context, args, Cells(results, results_of(table).size()).cell());
  return error != nullptr ? abandon(table, results, error) : nullptr;
}

// A Target whose state is the callable.
template <class F>
struct Stored {
  static F& get(void* state) { return *static_cast<F*>(state); }
  TABI_HIDDEN static void destroy(void* state) { delete static_cast<F*>(state); }
};

// `Target::get(state)` gives the callable, whose type is Sig. `Shown` is that with its annotations.
template <class Target, class Sig, class Shown = Sig>
class TABI_HIDDEN Entry {
  using Call = CallOf<Sig>;
  using Parameters = typename Call::Parameters;
  using Args = typename Call::Args;
  using Returns = typename Call::Returns;
  using Data = typename CallOf<Shown>::Data;
  using Values = typename FastCheck<Data>::Values;
  static constexpr size_t arg_count = Descriptor<Args>::size;
  static constexpr size_t result_count = Descriptor<Returns>::size;
  static constexpr size_t returned_count = Descriptor<typename Call::OwnReturns>::size;
  static constexpr bool has_outs = result_count != returned_count;
  // Whether the callee gets more from the check than a yes.
  static constexpr bool reads_values =
      count_of(Parameters{}) != arg_count || has_kind(args_of(Data::table), Kind::either);
  static constexpr bool keeps_solution =
      reads_values ||
      (result_count != 0 && (Data::sizes.symbols != 0 || FastCheck<Data>::uses_device));
  static constexpr bool reads_context =
      Call::wants_context || FastCheck<Data>::uses_device || has_outs;
  static constexpr bool typed = !runs_user_code<Returns>();
  static constexpr bool returns_view = borrows<typename Call::OwnReturns>();

  static_assert(!returns_view,
                "tabi: a view returned as a result would dangle; return Owned<D>, from empty<D>() "
                "or from an Owned parameter, and make the descriptor in a Marshal Owned");
  static_assert(TakesValues<Sig>::value,
                "tabi: take parameters by value or by const reference; to write to an array, make "
                "it Writable");

 public:
  static constexpr TabiFunction describe(const char* name, void* state) {
    return {sizeof(TabiFunction),
            name,
            Reflection<Data>::json.data(),
            call<false>,
            state,
            result_count,
            TABI_FUNCTION_CHECKED | TABI_FUNCTION_TENTATIVE |
                (has_outs ? u64{TABI_FUNCTION_WRITES_IN_PLACE} : 0),
            call<true>};
  }

 private:
  template <bool Trusted>
  static TabiError* call(void* state, const TabiContext* context, const TabiValue* args,
                         size_t args_given, TabiValue* results, size_t results_given) noexcept {
    const auto count = static_cast<u32>(args_given);
    if (!Trusted && !has_valid_counts<Data, reads_context>(context, args, count, results,
                                                           results_given)) [[unlikely]] {
      return refuse_call(Data::table, context, args, count, results, results_given);
    }
    if constexpr (has_outs) {
      const bool into = (args_given & (TABI_TENTATIVE_INTO - TABI_TENTATIVE)) != 0;
      return into ? call_into<Trusted>(state, context, args, results)
                  : call_apart<Trusted>(state, context, args, args_given, results);
    } else {
      return call_here<Trusted>(state, reads_context ? context : nullptr, args, args_given,
                                result_count != 0 ? results : nullptr);
    }
  }

  // Out of line, so that call_into saves no registers for it.
  template <bool Trusted>
  TABI_OUTLINE static TabiError* call_apart(void* state, const TabiContext* context,
                                            const TabiValue* args, size_t args_given,
                                            TabiValue* results) noexcept {
    return call_here<Trusted>(state, context, args, args_given, results);
  }

  template <bool Trusted>
  TABI_INLINE static TabiError* call_here(void* state, const TabiContext* context,
                                          const TabiValue* args, size_t args_given,
                                          TabiValue* results) noexcept {
    FastCheck<Data> fast_check;
    const bool fast =
        fast_check.template args<Trusted>(context, args) &&
        (Trusted || items_have_room<Returns>(results, std::make_index_sequence<returned_count>{}));
    bool is_whole = true;
    if (!fast) [[unlikely]] {
      // The Checker gets a copy, so that the unrolled check's values can stay in registers.
      [[maybe_unused]] Values solved;
      [[maybe_unused]] Solution solution{solved.of};
      constexpr auto prepare =
          is_unrolled(args_of(Data::table)) ? prepare_unusual_call : prepare_call;
      if (TabiError* error = prepare(Data::table, context, args, Trusted ? 0 : args_given, results,
                                     keeps_solution ? &solution : nullptr))
        return error;
      if constexpr (keeps_solution) fast_check.resume(solved, solution.device);
      if constexpr (has_expressions(args_of(Data::table))) is_whole = solution.is_whole;
    }
    if constexpr (has_outs) {
      if (!FastOutputs<Data>::allocate_outs(fast_check, context, results)) {
        Values solved;
        fast_check.copy(fast_check.bound, solved);
        if (TabiError* error = provide_outs(Data::table, context, args, solved.of, results))
            [[unlikely]] {
          return abandon(Data::table, results, error);
        }
        fast_check.copy(solved, fast_check.bound);
      }
    }
    if (TabiError* error = run(state, context, args, results,
                               reads_values ? fast_check.bound.of : nullptr)) [[unlikely]] {
      return abandon(Data::table, results, error);
    }

    if (result_count == 0 || (is_whole && fast_check.template results<typed>(results))) {
      [[likely]] return nullptr;
    }
    return conclude_call(Data::table, context, args, results);
  }

  // No result of this needs a check or a release.
  template <bool Trusted>
  TABI_OUTLINE static TabiError* call_into([[maybe_unused]] void* state,
                                           [[maybe_unused]] const TabiContext* context,
                                           [[maybe_unused]] const TabiValue* args,
                                           [[maybe_unused]] TabiValue* results) noexcept {
    if constexpr (typed && takes_outs_as_given(Data::table)) {
      FastCheck<Data> fast_check;
      if (fast_check.template args<Trusted>(context, args) &&
          fast_check.template outs<Trusted>(context, args, results) &&
          FastOutputs<Data>::template are_apart<returned_count>(args, results)) [[likely]] {
        return run(state, context, args, results, fast_check.bound.of);
      }
    }
    return TABI_DECLINED;
  }

  TABI_INLINE static TabiError* run(void* state, const TabiContext* context, const TabiValue* args,
                                    TabiValue* results, const i64* values) {
    if constexpr (returns_view || !TakesValues<Sig>::value) {
      return nullptr;
    } else {
      TabiError* error = guarded(
          [=]() TABI_INLINE_LAMBDA { return finish(state, context, args, results, values); });
      // A kernel that can ask may have stopped halfway.
      return Call::wants_context && error == nullptr && is_cancelled(context) ? cancelled() : error;
    }
  }

  TABI_INLINE static TabiError* finish(void* state, const TabiContext* context,
                                       const TabiValue* args, TabiValue* results,
                                       const i64* values) {
    constexpr std::make_index_sequence<count_of(Parameters{})> each;
    using R = decltype(invoke(state, context, args, results, values, each));
    if constexpr (std::is_void_v<R>) {
      invoke(state, context, args, results, values, each);
      return nullptr;
    } else if constexpr (IsResult<std::remove_cvref_t<R>>::value) {
      R result = invoke(state, context, args, results, values, each);
      if constexpr (!std::is_void_v<typename Call::OwnReturn>) {
        if (result) return store_results(results, std::forward<R>(result).value());
      }
      return failure_of(result).error;
    } else {
      return store_results(results, invoke(state, context, args, results, values, each));
    }
  }

  // A reference is copied, because it may be to a parameter.
  template <size_t... I>
  TABI_INLINE static auto invoke(void* state, [[maybe_unused]] const TabiContext* abi,
                                 [[maybe_unused]] const TabiValue* args,
                                 [[maybe_unused]] TabiValue* results,
                                 [[maybe_unused]] const i64* values,
                                 std::index_sequence<I...> /*each*/) {
    const auto call = [&](auto&... context) TABI_INLINE_LAMBDA {
      if constexpr (reads_values) {
        return Target::get(state)(context..., parameter<I>(args, results, values)...);
      } else {
        return Target::get(state)(context..., read<item_at<Args, I>>(From<Hold::lend>{args[I]})...);
      }
    };
    if constexpr (Call::wants_context) {
      Context context = from_abi(abi);
      if (!is_set(context.device)) {
        context.device = may_hold_device ? first_device(args, arg_count) : cpu();
      }
      return call(context);
    } else {
      return call();
    }
  }

  // How many of the parameters before `end` are arguments, or else Outs.
  template <class... P>
  static constexpr size_t count_before(TypeList<P...> /*all*/, size_t end, bool arguments) {
    const bool counts[] = {(arguments ? TakesArgument<P> : Descriptor<unnamed_t<P>>::out)...};
    size_t count = 0;
    for (size_t i = 0; i < end; ++i) count += counts[i] ? 1 : 0;
    return count;
  }

  template <size_t I, class P = type_at<I, Parameters>>
  TABI_INLINE static P parameter([[maybe_unused]] const TabiValue* args,
                                 [[maybe_unused]] TabiValue* results,
                                 [[maybe_unused]] const i64* values) {
    constexpr size_t at = count_before(Parameters{}, I, TakesArgument<P>);
    if constexpr (TakesArgument<P>) {
      constexpr Node node = *args_of(Data::table)[at].node;
      return read<P>(
          From<Hold::lend>{args[at], node.kind == Kind::either ? values[node.variable] : -1});
    } else if constexpr (form_of<P> == Form::where) {
      return P(std::type_identity<Data>{}, values);
    } else {
      return read<P>(From<Hold::lend>{results[returned_count + at]});
    }
  }

  static constexpr bool may_hold_device =
      may_leave_host(args_of(Data::table)) ||
      any_slot(args_of(Data::table), [](Slot slot) { return slot->kind == Kind::any; });

  template <class T>
  TABI_INLINE static TabiError* store_results(TabiValue* results, T&& value) {
    bool stored = false;
    if constexpr (is_record_of<typename Call::OwnReturn>(Kind::results)) {
      stored = store_items<stored_t<typename Call::OwnReturns>>(results, std::forward<T>(value));
    } else {
      stored =
          store<stored_t<unnamed_t<typename Call::OwnReturn>>>(*results, std::forward<T>(value));
    }
    return stored ? nullptr : no_memory();
  }
};

}  // namespace tabi::inline v3::detail
