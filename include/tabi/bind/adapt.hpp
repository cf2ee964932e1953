// Binds a declared signature to a callee, by the cheapest means that holds calls to both.
#pragma once

#include <string>
#include <utility>

#include "tabi/bind/adapter.hpp"
#include "tabi/bind/match.hpp"
#include "tabi/bind/unchecked_names.hpp"
#include "tabi/reflect/cpp_writer.hpp"
#include "tabi/reflect/parse.hpp"
#include "tabi/signature/rewrite.hpp"

namespace tabi::inline v2::detail {

TABI_COLD TabiError* refuse_match(const Matcher& matcher, const Signature& declared,
                                  const Signature& offered) {
  return fail(
      ErrorCode::signature,
      Text() << matcher.path() << ": " << matcher.cause() << "\n  declared: " << table_of(declared)
             << "\n  callee:   " << table_of(offered) << "\n  in C++:   " << to_cpp(offered),
      matcher.path());
}

TABI_COLD TabiError* find_spread(Adapter& adapter) {
  const TabiFunction& function = adapter.callee.abi();
  const Slot results = results_of(table_of(adapter.offered));
  if (is_lone_record(results) && results[0].size() == function.result_count) {
    adapter.spread = function.result_count == 1 ? Adapter::Spread::either : Adapter::Spread::yes;
    return nullptr;
  }
  if (results.size() == function.result_count) return nullptr;
  return fail(
      ErrorCode::signature,
      Text() << "results: "
             << (function.signature != nullptr ? "its own signature has " : "the declaration has ")
             << results << ", but the callee returns " << Count{function.result_count, "result"},
      "results");
}

// What calls are held to, of a callee's own signature.
inline Signature enforced_part(const Callee& callee, const Signature& own) {
  const bool loose =
      callee.abi().signature != nullptr && (callee.abi().flags & TABI_FUNCTION_LOOSE_DIMS) != 0;
  return loose ? without_dim_names(table_of(own)) : own;
}

// A function's checked entry, and its trusted one.
struct Entries {
  TabiCall call = nullptr;
  TabiCall trusted = nullptr;
};

// `guards` are the declared signature's compiled checks, if it has any.
TABI_COLD Entries choose_entries(Adapter& adapter, const Matcher& matcher, Entries guards) {
  const Entries general{Adapter::entry, Adapter::entry};
  const Slot results = results_of(table_of(adapter.declared));
  if (adapter.spread != Adapter::Spread::no ||
      !adapter.args_order.plan(adapter.args, args_of(table_of(adapter.declared)).size(), false) ||
      !adapter.results_order.plan(adapter.results, results.size(), true)) {
    return general;
  }
  Entries shuffling{Adapter::shuffle_all<false>, Adapter::shuffle_all<true>};
  adapter.inner.call = shuffling.call;
  if (adapter.results_order.is_identity() && adapter.args_order.is_identity()) {
    adapter.inner.call = adapter.callee.abi().call;
  } else if (adapter.results_order.is_identity() && adapter.args_order.is_flat()) {
    shuffling = {Adapter::shuffle_args<false>, Adapter::shuffle_args<true>};
    adapter.inner.call = shuffling.call;
  }
  if (!adapter.check_declared && !adapter.check_offered) {
    return {shuffling.call, matcher.vouches() ? shuffling.trusted : shuffling.call};
  }
  // Lists from a callee that is not checked must be moved to where the caller laid them out.
  bool leaves = true;
  for (u32 i = 0; i < results.size(); ++i) leaves = leaves && !has_items(results[i]->kind);
  const bool suffice = adapter.check_offered ? matcher.covers() && leaves : matcher.lists_agree();
  return guards.call != nullptr && suffice ? guards : general;
}

// `callee` is specialised already. `parsed` is its signature, if that is at hand.
TABI_COLD Result<Bound> adapt_as_is(const Signature& declared, const Callee& callee, Entries guards,
                                    const Signature* parsed = nullptr) {
  const TabiFunction& function = callee.abi();
  const bool has_signature = function.signature != nullptr;
  const Result<Signature> offered = [&]() -> Result<Signature> {
    if (!has_signature) return with_sorted_keys(table_of(declared));
    return parsed != nullptr ? *parsed : parse_signature(function.signature);
  }();
  if (!offered) return failure_of(offered);

  Adapter adapter{declared, enforced_part(callee, *offered), callee};
  Matcher matcher(table_of(declared),
                  has_signature && (function.flags & TABI_FUNCTION_SIGNLESS) != 0);
  if (!matcher.match(table_of(adapter.offered), adapter.args, adapter.results)) {
    return Failure{refuse_match(matcher, declared, *offered)};
  }
  if (TabiError* error = find_spread(adapter)) return Failure{error};

  adapter.check_declared = !matcher.implied();
  adapter.check_offered = !has_signature || (function.flags & TABI_FUNCTION_CHECKED) == 0 ||
                          adapter.spread == Adapter::Spread::yes;
  if (!adapter.check_declared && !adapter.check_offered && adapter.args.is_direct() &&
      adapter.results.is_direct()) {
    return Bound{callee, matcher.vouches() ? function.trusted : function.call};
  }

  const std::string json = to_json(declared);
  const Entries entries = choose_entries(adapter, matcher, guards);
  auto* state = new Adapter(std::move(adapter));
  const bool direct = state->args.is_direct() && state->results.is_direct();
  state->inner.state = direct ? function.state : state;
  const Result<Callee> made =
      Callee::adopt({sizeof(TabiFunction), function.name, json.c_str(), entries.call, state,
                     declared.result_count(), TABI_FUNCTION_CHECKED, entries.trusted},
                    Adapter::destroy);
  if (!made) return failure_of(made);
  return Bound{*made, entries.trusted};
}

// A checked callee with the declared signature: `callee` itself if it is that already. Errors do
// not start with its name.
TABI_COLD Result<Bound> adapt(const Signature& declared, const Callee& callee, UncheckedNames names,
                              Entries guards = {}) {
  const Result<Callee> fitted = specialised(callee, to_json(declared));
  if (!fitted) return failure_of(fitted);
  // An engine's function may take on the declared names, so only its own can confirm them.
  const Result<Signature> own = parse_signature(callee.reflection());
  const bool unchanged = own && &fitted->abi() == &callee.abi();
  Result<Bound> bound = adapt_as_is(declared, *fitted, guards, unchanged ? &*own : nullptr);
  if (!bound) return bound;
  if (TabiError* error = report_unchecked_names(table_of(declared), callee,
                                                own ? &table_of(*own) : nullptr, names)) {
    return Failure{error};
  }
  return bound;
}

}  // namespace tabi::inline v2::detail
