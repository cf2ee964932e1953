// Whether values fit a signature, and if not, why. The fast path comes here with all that it does
// not accept.
#pragma once

#include <span>

#include "tabi/check/path.hpp"

namespace tabi::inline v2::detail {

// The sides are of one signature, and share its names and the context's device.
TABI_API TabiError* check_sides(std::span<const Side> sides, const TabiContext* context) noexcept;

// What any callee checks before it looks at its arguments.
TABI_API TabiError* check_counts(const TabiContext* context, const TabiValue* results, size_t count,
                                 size_t wanted) noexcept;

TABI_OUTLINE TabiError* check_value(const Side& side) { return check_sides({&side, 1}, nullptr); }

TABI_OUTLINE TabiError* check_args(const Table& table, const TabiContext* context,
                                   const TabiValue* args, size_t count) noexcept {
  const Cells list(args, count);
  const Side side{"args", Role::argument, args_of(table), &list.cell()};
  return check_sides({&side, 1}, context);
}

// The arguments are read again, because they share their dims and device with the results.
TABI_OUTLINE TabiError* check_results(const Table& table, const TabiContext* context,
                                      const TabiValue* args, const TabiValue& results,
                                      Role role = Role::result) {
  const Cells list(args, args_of(table).size());
  const Side sides[] = {
      {"args", Role::argument, args_of(table), &list.cell()},
      {role == Role::result ? "results" : "into", role, results_of(table), &results}};
  return check_sides(sides, context);
}

}  // namespace tabi::inline v2::detail

#ifdef TABI_DEFINITIONS
#include "tabi/check/checker.hpp"
#endif
