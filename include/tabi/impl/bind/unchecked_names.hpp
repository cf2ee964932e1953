// Names that a caller declares, and that the callee has no reflection to confirm.
#pragma once

#include "tabi/bind/entries.hpp"
#include "tabi/core/callee.hpp"
#include "tabi/core/warning.hpp"
#include "tabi/signature/brief.hpp"

namespace tabi::inline v3::detail {

// Whether it has a record whose names could be in the wrong order. Keys that travel cannot be.
inline bool has_ordered_names(Slot root, bool keys_travel = false) {
  return any_slot(root, [keys_travel](Slot record) {
    return is_record(record->kind) && record.size() > 1 &&
           !(keys_travel && is_keyed(record->kind)) &&
           !for_all(record.size(), [record](u32 i) { return !record[i]->named; });
  });
}

// `own` is the signature of `callee`, or null if it has none. `matched` is what matching has found.
TABI_SMALL inline TabiError* report_unchecked_names(const Table& declared, const Callee& callee,
                                                    const Table* own, AssumedOrder matched,
                                                    UncheckedNames policy) {
  const bool keys_travel = (callee.abi().flags & TABI_FUNCTION_TAKES_DICTS) != 0;
  Text cause;
  const char* path = nullptr;
  for (const auto side : {args_of, results_of}) {
    // Such a side may have been matched to the declaration itself.
    const bool nameless =
        own == nullptr || !any_slot(side(*own), [](Slot slot) { return slot->named; });
    if (!(side == args_of ? matched.of_args : matched.of_results) &&
        !(nameless && has_ordered_names(side(declared), keys_travel))) {
      continue;
    }
    const char* label = side == args_of ? "args" : "results";
    cause << (path != nullptr ? " and " : "") << label << ' ' << Brief{side(declared)};
    if (path == nullptr) path = label;
  }
  if (path == nullptr || policy == UncheckedNames::allow) return nullptr;
  cause << ": the callee has no names to check these against; check the order, then bind with "
           "UncheckedNames::allow";
  if (policy == UncheckedNames::refuse) return fail(ErrorCode::signature, cause, path);
  warn(Text() << Escaped{callee.name()} << (callee.name().empty() ? "" : ": ") << cause.view());
  return nullptr;
}

}  // namespace tabi::inline v3::detail
