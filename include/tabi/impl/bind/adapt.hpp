// Matches the two signatures, and chooses the entries.
#pragma once

#include <string>
#include <utility>

#include "tabi/bind/adapt.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/impl/bind/adapter.hpp"
#include "tabi/impl/bind/inherited_defaults.hpp"
#include "tabi/impl/bind/match.hpp"
#include "tabi/impl/bind/unchecked_names.hpp"
#include "tabi/impl/signature/rewrite.hpp"
#include "tabi/reflect/parse.hpp"
#include "tabi/reflect/to_cpp.hpp"

namespace tabi::inline v3::detail {

TABI_SMALL inline TabiError* refuse_match(const Matcher& matcher, const Signature& declared,
                                          const Signature& offered) {
  constexpr size_t most_bytes = 1900;
  Text text;
  text << matcher.path() << ": " << matcher.cause()
       << "\n  declared: " << Brief{args_of(table_of(declared)), true}
       << "\n  callee:   " << Brief{args_of(table_of(offered)), true} << "\n  in C++:   ";
  const std::string type = to_cpp(offered);
  text << (text.view().size() + type.size() <= most_bytes
               ? type.c_str()
               : "too long to show; `tabi header` writes it, and so does to_cpp");
  return fail(ErrorCode::signature, text, matcher.path());
}

TABI_SMALL inline TabiError* find_spread(Adapter& adapter) {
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
             << Brief{results} << ", but the callee returns "
             << Count{function.result_count, "result"},
      "results");
}

TABI_COLD_API Signature enforced_part(const Callee& callee, const Signature& own) {
  const bool loose =
      callee.abi().signature != nullptr && (callee.abi().flags & TABI_FUNCTION_LOOSE_DIMS) != 0;
  return loose ? without_dim_names(table_of(own)) : own;
}

TABI_SMALL inline Entries choose_entries(Adapter& adapter, const Matcher& matcher,
                                         const Mapping& args, const Mapping& results,
                                         Entries guards) {
  const Entries general{Adapter::entry, Adapter::entry};
  Mapping returning;
  Mapping inverse;
  if (adapter.spread != Adapter::Spread::no || results.path.size() != 0 ||
      !invert(args, returning) || !invert(results, inverse)) {
    return general;
  }
  adapter.layout = Permutation(inverse);
  if (!adapter.args.is_small() || !adapter.layout.is_small()) return general;
  if (!args.is_direct() || !results.is_direct()) adapter.inner = Adapter::reorder<false>;
  if (!adapter.check_declared && !adapter.check_offered)
    return {Adapter::reorder<false>,
            matcher.allows_trusted_entry() ? Adapter::reorder<true> : Adapter::reorder<false>};
  // Lists from a callee that is not checked must be moved to where the caller laid them out.
  const Slot declared = results_of(table_of(adapter.declared));
  bool leaves = true;
  for (u32 i = 0; i < declared.size(); ++i) leaves = leaves && !has_items(declared[i]->kind);
  const bool suffice =
      adapter.check_offered ? matcher.declared_implies_callee() && leaves : matcher.lists_agree();
  return guards.call != nullptr && suffice ? guards : general;
}

// Whether the callee has overloads, and a call that fits any of them is sure to fit `declared`.
TABI_SMALL inline bool each_overload_implies(const Table& callee, const Table& declared) {
  return callee.overload_count != 0 && for_all(callee.overload_count, [&](u32 i) {
           Matcher matcher(declared, false);
           Mapping args;
           Mapping results;
           return matcher.match(callee.overloads[i], args, results) &&
                  matcher.callee_implies_declared();
         });
}

TABI_COLD_API Result<Bound> adapt_as_is(const Signature& declared, const Callee& callee,
                                        const Signature* own, Entries guards,
                                        AssumedOrder* assumed) {
  const TabiFunction& function = callee.abi();
  const Signature offered =
      own != nullptr ? *own : with_sorted_keys(table_of(declared), function.result_count);
  Adapter adapter{{Adapter::entry, function.call, function.state},
                  declared,
                  enforced_part(callee, offered),
                  callee};
  Matcher matcher(table_of(declared),
                  own != nullptr && (function.flags & TABI_FUNCTION_SIGNLESS) != 0);
  Mapping args;
  Mapping results;
  if (!matcher.match(table_of(adapter.offered), args, results)) {
    return Failure{refuse_match(matcher, declared, offered)};
  }
  if (TabiError* error = find_spread(adapter)) return Failure{error};
  if (assumed != nullptr) *assumed = matcher.assumed_order();
  if (TabiError* error = inherit_defaults(adapter.declared, table_of(offered), args))
    return Failure{error};
  const bool inherits = &table_of(adapter.declared) != &table_of(declared);

  adapter.check_declared = !matcher.callee_implies_declared() &&
                           !each_overload_implies(table_of(adapter.offered), table_of(declared));
  adapter.check_offered = own == nullptr || (function.flags & TABI_FUNCTION_CHECKED) == 0 ||
                          adapter.spread == Adapter::Spread::yes;
  if (!adapter.check_declared && !adapter.check_offered && args.is_direct() &&
      results.is_direct()) {
    const Table& theirs = table_of(adapter.offered);
    const TabiCall trusted = matcher.allows_trusted_entry() ? function.trusted : function.call;
    const bool same_results = proves(results_of(table_of(declared)), results_of(theirs));
    return Bound{.callee = callee,
                 .trusted = trusted,
                 .own = &theirs,
                 .own_owner = owner_of(adapter.offered),
                 .own_says_more = adapter.offered != declared,
                 .adapter = Adapter::in(callee),
                 .first_out = takes_tentative_calls(callee) ? first_out(theirs) : ~0U,
                 .trusted_into = same_results ? trusted : function.call,
                 .defaults = inherits ? &theirs : nullptr};
  }

  adapter.offered_table = &table_of(adapter.offered);
  adapter.next = Adapter::in(callee);
  adapter.translate = Adapter::translate_cells;
  adapter.args = Permutation(args);
  adapter.results = Permutation(results);
  const Entries entries = choose_entries(adapter, matcher, args, results, guards);
  const std::string json = to_json(adapter.declared);
  auto* made_adapter = new Adapter(std::move(adapter));
  AdapterHead* state = made_adapter;
  if (!args.is_direct() || !results.is_direct()) state->inner_state = state;
  constexpr u64 kept = TABI_FUNCTION_WRITES_IN_PLACE | TABI_FUNCTION_MAY_ALIAS |
                       TABI_FUNCTION_THREADS | TABI_FUNCTION_CAPTURABLE;
  const TabiFunctionEx record{
      {sizeof record, function.name, json.c_str(), entries.call, state, declared.result_count(),
       TABI_FUNCTION_CHECKED | (function.flags & kept), entries.trusted},
      Adapter::prepare};
  const Result<Callee> made = Callee::adopt(Unchecked{}, record.base, Adapter::destroy);
  if (!made) return failure_of(made);
  return Bound{.callee = *made,
               .trusted = entries.trusted,
               .adapter = state,
               .defaults = inherits ? &table_of(made_adapter->declared) : nullptr};
}

TABI_COLD_API Result<Bound> adapt(const Signature& declared, const Callee& callee,
                                  UncheckedNames names, Entries guards) {
  const Result<Callee> fitted = specialised(callee, to_json(declared));
  if (!fitted) return failure_of(fitted);
  const Result<Signature> own = parse_signature(fitted->reflection());
  if (!own && fitted->abi().signature != nullptr) return failure_of(own);
  AssumedOrder assumed;
  Result<Bound> bound = adapt_as_is(declared, *fitted, own ? &*own : nullptr, guards, &assumed);
  if (!bound) return bound;
  // An engine's function may take on the declared names, so only its first ones can confirm them.
  const Result<Signature> first =
      &fitted->abi() == &callee.abi() ? own : parse_signature(callee.reflection());
  // The message shows the order in which the values would travel.
  const Signature ordered =
      first ? declared : with_sorted_keys(table_of(declared), callee.abi().result_count);
  TabiError* error = report_unchecked_names(table_of(ordered), callee,
                                            first ? &table_of(*first) : nullptr, assumed, names);
  return error != nullptr ? Failure{error} : bound;
}

}  // namespace tabi::inline v3::detail
