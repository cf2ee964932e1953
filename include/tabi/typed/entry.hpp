// The callee's side: a TabiCall that checks its cells, and runs a C++ callable on them.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "tabi/call/fast_outputs.hpp"
#include "tabi/call/new_array.hpp"
#include "tabi/typed/kernel.hpp"

namespace tabi::inline v3::detail {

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

constexpr bool returns_plain_scalars(const Table& table) {
  u32 i = 0;
  while (i != returned_count(table) && is_plain_scalar(results_of(table)[i])) ++i;
  return i == returned_count(table);
}

// Whether a callee's fast path can take the caller's own buffers for its Outs.
constexpr bool takes_outs_as_given(const Table& table) {
  const Slot results = results_of(table);
  return returns_plain_scalars(table) && is_unrolled(args_of(table)) && shows_arrays(results) &&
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
  using Returns = typename Call::Returns;
  using Data = typename CallOf<Shown>::Data;
  using Body = Kernel<Target, Sig, Data>;
  using Values = typename FastCheck<Data>::Values;
  static constexpr size_t result_count = Descriptor<Returns>::size;
  static constexpr size_t returned_count = Descriptor<typename Call::OwnReturns>::size;
  static constexpr bool has_outs = result_count != returned_count;
  static constexpr bool has_scratch = Data::table.scratch.count != 0;
  static constexpr bool reads_values = Body::reads_values;
  static constexpr bool keeps_solution =
      reads_values ||
      (result_count != 0 && (Data::sizes.symbols != 0 || FastCheck<Data>::uses_device));
  static constexpr bool reads_context =
      Call::wants_context || FastCheck<Data>::uses_device || has_outs || has_scratch;
  static constexpr bool typed = !runs_user_code<Returns>();
  static constexpr bool returns_view = borrows<typename Call::OwnReturns>();

  static_assert(!returns_view,
                "tabi: a view returned as a result would dangle; return Owned<D>, from empty<D>() "
                "or from an Owned parameter, and make the descriptor in a Marshal Owned");
  static_assert(TakesValues<Sig>::value,
                "tabi: take parameters by value or by const reference; to write to an array, make "
                "it Writable");
  static constexpr bool is_valid = !returns_view && TakesValues<Sig>::value;

 public:
  static constexpr TabiFunctionEx describe(const char* name, void* state) {
    const u64 flags = TABI_FUNCTION_CHECKED | TABI_FUNCTION_TENTATIVE |
                      (has_outs ? u64{TABI_FUNCTION_WRITES_IN_PLACE} : 0) |
                      (has_aliases(Data::table) ? u64{TABI_FUNCTION_MAY_ALIAS} : 0) |
                      (Call::wants_context || has_scratch ? u64{TABI_FUNCTION_THREADS} : 0);
    return {{sizeof(TabiFunctionEx), name, Reflection<Data>::json.data(), call<false>, state,
             result_count, flags, call<true>},
            preparer()};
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
    if constexpr (is_valid) return Body::run(state, context, {args, results, values});
    return nullptr;
  }

  TABI_SMALL static TabiError* prepare(void* state, const TabiContext* context,
                                       const TabiValue* args, size_t args_given, TabiValue* results,
                                       size_t results_given, TabiPrepared** prepared) noexcept {
    Providers providers{};
    if constexpr (has_outs) providers.outs = provide_outs;
    if constexpr (has_scratch) providers.scratch = provide_scratch;
    TabiError* error = prepare_entry(Data::table, providers, Body::kept_bytes(), state, context,
                                     {args, args_given}, {results, results_given}, prepared);
    if (error == nullptr) Body::keep(**prepared);
    return error;
  }

  // Null for a kernel that returns what must be checked or released after each run.
  static constexpr TabiPrepare preparer() {
    if constexpr (is_valid && typed && returns_plain_scalars(Data::table)) return prepare;
    return nullptr;
  }
};

}  // namespace tabi::inline v3::detail
