// Runs a C++ callable on the cells of a call that has been checked.
#pragma once

#include <type_traits>
#include <utility>

#include "tabi/call/prepared_entry.hpp"
#include "tabi/check/fast_check.hpp"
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

// `Target::get(state)` gives the callable, whose type is Sig. Data is the Lowered of that, with its
// annotations.
template <class Target, class Sig, class Data>
class TABI_HIDDEN Kernel {
  using Call = CallOf<Sig>;
  using Parameters = typename Call::Parameters;
  using Each = std::make_index_sequence<count_of(Parameters{})>;
  static constexpr size_t arg_count = Descriptor<typename Call::Args>::size;

 public:
  // Whether it gets more from the check than a yes.
  static constexpr bool reads_values =
      count_of(Parameters{}) != arg_count || has_kind(args_of(Data::table), Kind::either);

  TABI_INLINE static TabiError* run(void* state, const TabiContext* context, CallCells cells) {
    if constexpr (Data::table.scratch.count != 0) {
      Arena arena;
      TabiError* error = provide_scratch(Data::table, context, cells, arena);
      return error != nullptr ? error : run_with_scratch(state, context, cells);
    } else {
      return run_with_scratch(state, context, cells);
    }
  }

  // Reads the parameters of a prepared call, and makes it ready to run.
  TABI_INLINE static void keep(TabiPrepared& prepared) {
    prepared.state = keep(*static_cast<const CheckedEntry*>(prepared.state), Each{});
    prepared.state_size = sizeof(Ready);
    prepared.run = run_prepared;
  }

  static constexpr size_t kept_bytes() { return sizeof(Ready); }

 private:
  // A view or a number is read once. Whatever else a parameter is, each run makes it anew.
  template <class P>
  static constexpr bool is_kept =
      std::is_trivially_copyable_v<P> && alignof(P) <= 8 && !runs_user_code<P>();
  template <class... P>
  static Parts<std::conditional_t<is_kept<P>, P, Null>...> kept_parts(TypeList<P...> parameters);
  using Kept = decltype(kept_parts(Parameters{}));

  struct Ready;
  template <size_t... I>
  TABI_INLINE static Ready* keep(const CheckedEntry& entry, std::index_sequence<I...> /*each*/) {
    auto* ready = ::new (entry.room) Ready{
        entry.state, &entry.cells, entry.cells.results, {}, {{first_reading<I>(entry.cells)}...}};
    if constexpr (Call::wants_context) ready->own = entry.context;
    return ready;
  }

  template <size_t I>
  TABI_INLINE static auto first_reading([[maybe_unused]] const CallCells& cells) {
    if constexpr (is_kept<type_at<I, Parameters>>) {
      return parameter<I>(cells);
    } else {
      return Null{};
    }
  }

  struct FromCells {
    template <size_t I>
    TABI_INLINE auto get() const {
      return parameter<I>(cells);
    }
    TABI_INLINE Context context() const {
      Context context = context_for_kernel(abi);
      if (!is_set(context.device))
        context.device = has_devices ? first_device(cells.args, arg_count) : cpu();
      return context;
    }
    TABI_INLINE bool is_cancelled() const { return detail::is_cancelled(abi); }

    const TabiContext* abi;
    CallCells cells;
  };

  // All that a usual run reads.
  struct Ready {
    template <size_t I>
    TABI_INLINE auto get() const {
      if constexpr (is_kept<type_at<I, Parameters>>) {
        return part<I>(parameters);
      } else {
        return parameter<I>(*cells);
      }
    }
    TABI_INLINE Context context() const { return own; }
    TABI_INLINE bool is_cancelled() const { return own.cancelled(); }

    void* state;
    const CallCells* cells;
    TabiValue* results;
    std::conditional_t<Call::wants_context, Context, Null> own;
    Kept parameters;
  };

  TABI_INLINE static TabiError* run_with_scratch(void* state, const TabiContext* context,
                                                 const CallCells& cells) {
    return run(state, FromCells{context, cells}, cells.results);
  }

  static TabiError* run_prepared(void* state) noexcept {
    const auto& ready = *std::launder(static_cast<const Ready*>(state));
    return run(ready.state, ready, ready.results);
  }

  template <class Source>
  TABI_INLINE static TabiError* run(void* state, const Source& source, TabiValue* results) {
    TabiError* error = guarded([&]() TABI_INLINE_LAMBDA { return finish(state, source, results); });
    // A kernel that can ask may have stopped halfway.
    if constexpr (Call::wants_context) {
      if (error == nullptr && source.is_cancelled()) return cancelled();
    }
    return error;
  }

  template <class Source>
  TABI_INLINE static TabiError* finish(void* state, const Source& source, TabiValue* results) {
    using R = decltype(invoke(state, source, Each{}));
    if constexpr (std::is_void_v<R>) {
      invoke(state, source, Each{});
      return nullptr;
    } else if constexpr (IsResult<std::remove_cvref_t<R>>::value) {
      R result = invoke(state, source, Each{});
      if (!result) [[unlikely]] {
        return failure_of(result).error;
      }
      if constexpr (std::is_void_v<typename Call::OwnReturn>) {
        return nullptr;
      } else {
        return store_results(results, std::forward<R>(result).value());
      }
    } else {
      return store_results(results, invoke(state, source, Each{}));
    }
  }

  // A reference is copied, because it may be to a parameter.
  template <class Source, size_t... I>
  TABI_INLINE static auto invoke(void* state, [[maybe_unused]] const Source& source,
                                 std::index_sequence<I...> /*each*/) {
    if constexpr (Call::wants_context) {
      Context context = source.context();
      return Target::get(state)(context, source.template get<I>()...);
    } else {
      return Target::get(state)(source.template get<I>()...);
    }
  }

  // For each parameter, its place among the arguments, the Outs or the scratch.
  static constexpr auto places = []<class... P>(TypeList<P...> /*all*/) {
    const int sorts[] = {(TakesArgument<P>                    ? 0
                          : Descriptor<unnamed_t<P>>::out     ? 1
                          : Descriptor<unnamed_t<P>>::scratch ? 2
                                                              : 3)...,
                         3};
    size_t counts[] = {0, returned_count(Data::table), 0, 0};
    std::array<size_t, sizeof...(P) + 1> found{};
    for (size_t i = 0; i < sizeof...(P); ++i) found[i] = counts[sorts[i]]++;
    return found;
  }(Parameters{});

  template <size_t I, class P = type_at<I, Parameters>>
  TABI_INLINE static P parameter([[maybe_unused]] const CallCells& cells) {
    constexpr size_t at = places[I];
    if constexpr (!reads_values) {
      return read<P>(From<Hold::lend>{cells.args[I]});
    } else if constexpr (TakesArgument<P>) {
      constexpr Node node = *args_of(Data::table)[at].node;
      return read<P>(From<Hold::lend>{
          cells.args[at], node.kind == Kind::either ? cells.values[node.variable] : -1});
    } else if constexpr (form_of<P> == Form::where) {
      return P(std::type_identity<Data>{}, cells.values);
    } else {
      return read<P>(
          From<Hold::lend>{(Descriptor<P>::scratch ? cells.scratch : cells.results)[at]});
    }
  }

  static constexpr bool has_devices = may_hold_device(args_of(Data::table));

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
