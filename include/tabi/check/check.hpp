// Whether values fit a signature, and if not, why. The fast path comes here with all that it does
// not accept.
#pragma once

#include <span>

#include "tabi/check/path.hpp"

namespace tabi::inline v3::detail {

// The sides are of one signature, and share its names and the context's device. If they fit,
// `values` gets what they bind, by symbol, unless it is null.
TABI_API TabiError* check_sides(std::span<const Side> sides, const TabiContext* context,
                                i64* values = nullptr) noexcept;

// Whether one side, in which there is no Either, fits. It makes no message.
TABI_COLD_API bool fits_alone(const Side& side) noexcept;

// What any callee checks before it looks at its arguments.
TABI_API TabiError* check_counts(const TabiContext* context, const TabiValue* results, size_t count,
                                 size_t wanted) noexcept;

TABI_OUTLINE TabiError* check_value(const Side& side) { return check_sides({&side, 1}, nullptr); }

TABI_OUTLINE TabiError* check_args(const Table& table, const TabiContext* context,
                                   const TabiValue* args, size_t count,
                                   i64* values = nullptr) noexcept {
  const Cells list(args, count);
  const Side side{"args", Role::argument, args_of(table), &list.cell()};
  return check_sides({&side, 1}, context, values);
}

// The first alternative of an Either that the cell fits on its own, or their number if none.
TABI_OUTLINE u32 first_fit(Slot either, const TabiValue& cell) {
  u32 i = 0;
  while (i < either.size() && !fits_alone({"", Role::argument, either[i], &cell})) ++i;
  return i;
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

}  // namespace tabi::inline v3::detail

#ifdef TABI_DEFINITIONS
#include "tabi/check/checker.hpp"
#endif
