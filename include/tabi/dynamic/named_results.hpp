// The definitions for choosing and reading a DynFunction's results by their names.
#pragma once

#include <string>
#include <vector>

#include "tabi/dynamic/target.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/signature/rewrite.hpp"

namespace tabi::inline v3::detail {

TABI_COLD_API Result<Ref<DynHead>> with_results(const DynHead& target,
                                                std::span<const std::string_view> names) {
  const auto& whole = static_cast<const DynTarget&>(target);
  const Slot all = results_of(whole.plan.table());
  std::vector<u32> places;
  std::vector<u32> is_chosen(all.size());
  for (const std::string_view name : names) {
    const NamedItem* found = whole.plan.find(all, name);
    if (found == nullptr) {
      Suggestion suggestion(name);
      for (const NamedItem& known : whole.plan.names(all)) suggestion.consider(known.name);
      return Failure{fail(ErrorCode::not_found,
                          Text() << "only: no result is named " << Quoted{name} << suggestion)};
    }
    if (is_chosen[found->index] != 0)
      return Failure{
          fail(ErrorCode::arity, Text() << "only: " << Quoted{name} << " is given twice")};
    is_chosen[found->index] = 1;
    places.push_back(found->index);
  }
  if (places.empty() || !whole.shown)
    return Error(ErrorCode::arity, "only: expected the name of a result, got none");
  const Signature enforced = only_results(whole.plan.table(), places);
  const Signature shown = only_results(table_of(*whole.shown), places);
  const Result<Bound> bound = adapt(enforced, whole.original, UncheckedNames::allow);
  if (!bound) return failure_of(bound);
  return Ref<DynHead>(new DynTarget(whole.original, *bound, enforced, &shown));
}

TABI_API TabiError* name_results(const DynHead& target, Value& results) {
  const Slot all = results_of(static_cast<const DynTarget&>(target).plan.table());
  return guarded([&]() -> TabiError* {
    Dict named;
    for (u32 i = 0; i < all.size(); ++i) {
      std::string key = all[i]->named ? std::string(all[i].name()) : std::to_string(i);
      // A name comes before a position that is spelled the same.
      if (!all[i]->named && named.contains(key)) continue;
      named.set(key, all.size() == 1 ? results
                                     : share_value(Access::cell(results).raw().as.list->items[i]));
    }
    results = named;
    return nullptr;
  });
}

}  // namespace tabi::inline v3::detail
