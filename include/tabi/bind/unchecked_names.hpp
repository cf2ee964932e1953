// Names that a caller declares, and that the callee has no reflection to confirm.
#pragma once

#include "tabi/bind/entries.hpp"
#include "tabi/core/callee.hpp"
#include "tabi/core/warning.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v2::detail {

// Whether a record has names that could be in the wrong order. Keys that travel cannot be.
inline bool order_is_assumed(Slot record, bool keys_travel) {
  if (!is_record(record->kind) || record.size() < 2) return false;
  if (keys_travel && is_keyed(record->kind)) return false;
  for (u32 i = 0; i < record.size(); ++i) {
    if (record[i]->named) return true;
  }
  return false;
}

// `own` is the signature of `callee`, or null if it has none.
TABI_SMALL inline TabiError* report_unchecked_names(const Table& declared, const Callee& callee,
                                                    const Table* own, UncheckedNames policy) {
  const bool keys_travel = (callee.abi().flags & TABI_FUNCTION_TAKES_DICTS) != 0;
  Text cause;
  const char* path = nullptr;
  for (const auto side : {args_of, results_of}) {
    if (own != nullptr && any_slot(side(*own), [](Slot slot) { return slot->named; })) continue;
    if (!any_slot(side(declared), [=](Slot slot) { return order_is_assumed(slot, keys_travel); })) {
      continue;
    }
    const char* label = side == args_of ? "args" : "results";
    cause << (path != nullptr ? " and " : "") << label << ' ' << side(declared);
    if (path == nullptr) path = label;
  }
  if (path == nullptr || policy == UncheckedNames::allow) return nullptr;
  cause << ": the callee has no names to check these against";
  if (policy == UncheckedNames::refuse) return fail(ErrorCode::signature, cause, path);
  warn(Text() << Escaped{callee.name()} << (callee.name().empty() ? "" : ": ") << cause.view()
              << ", so they go by position; check the order, then bind with UncheckedNames::allow");
  return nullptr;
}

}  // namespace tabi::inline v2::detail
