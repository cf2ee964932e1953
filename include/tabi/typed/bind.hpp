#pragma once

#include "tabi/bind/adapt.hpp"
#include "tabi/typed/function.hpp"

namespace tabi::inline v3 {
namespace detail {

// For a call with the right counts that the unrolled check has not accepted.
TABI_OUTLINE TabiError* guard_by_checker(const Table& table, AdapterHead& adapter,
                                         const TabiContext* context, const TabiValue* args,
                                         TabiValue* results) noexcept {
  const size_t arg_count = args_of(table).size();
  const size_t result_count = results_of(table).size();
  if (check_args(table, context, args, arg_count, nullptr, Refusal::decline) != nullptr)
    return adapter.general(&adapter, context, args, arg_count, results, result_count);
  TabiError* error = call_unchecked(adapter.inner, adapter.inner_state, context, args, arg_count,
                                    results, result_count);
  return error != nullptr ? error : conclude_call(table, context, args, results);
}

// An Adapter's entry with the declared signature's fast path.
template <class Sig, bool Trusted>
TABI_HIDDEN TabiError* guard(void* state, const TabiContext* context, const TabiValue* args,
                             size_t arg_count, TabiValue* results, size_t result_count) noexcept {
  using Data = typename CallOf<Sig>::Data;
  auto& adapter = *static_cast<AdapterHead*>(state);
  FastCheck<Data> fast_check;
  if (!(Trusted || has_valid_counts<Data, true>(context, args, arg_count, results, result_count)))
      [[unlikely]] {
    return adapter.general(state, context, args, arg_count, results, result_count);
  }
  if (!fast_check.template args<Trusted>(context, args)) [[unlikely]] {
    return guard_by_checker(Data::table, adapter, context, args, results);
  }
  TabiError* error = call_unchecked(adapter.inner, adapter.inner_state, context, args, arg_count,
                                    results, result_count);
  if (error != nullptr || fast_check.template results<false>(results)) [[likely]] {
    return error;
  }
  return conclude_call(Data::table, context, args, results);
}

}  // namespace detail

/// Compares `Sig` with the callee's signature, once, and gives a function to call on the typed
/// path. An exact match adds nothing to a call. Otherwise each call is reordered or checked as
/// needed, and is held to both signatures.
///
/// Fails with `signature` if they do not match by the rules of docs/binding.md. The message has the
/// first difference, both signatures, and the C++ type to paste. It fails as `parse_signature` does
/// if the callee's reflection cannot be read.
template <class Sig>
Result<Function<Sig>> bind_function(const Callee& callee,
                                    UncheckedNames names = UncheckedNames::refuse) {
  using namespace detail;
  static_assert(
      !CallOf<Sig>::has_defaults,
      "tabi: write the signature out; one from make_function has that function's defaults");
  const Result<Bound> bound =
      adapt(signature_of<Sig>(), callee, names, {guard<Sig, false>, guard<Sig, true>});
  if (!bound) return failure_in(callee, failure_of(bound).error);
  return Function<Sig>(Unchecked{}, *bound);
}

}  // namespace tabi::inline v3
