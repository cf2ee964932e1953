#pragma once

#include <span>

#include "tabi/check/check.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/impl/check/checker.hpp"

namespace tabi::inline v3::detail {

TABI_API TabiError* check_sides(std::span<const Side> sides, const TabiContext* context,
                                Solution* solution, Refusal refusal) noexcept {
  Checker checker(sides, context);
  if (!checker.accepts()) return checker.error(refusal);
  if (solution != nullptr) checker.give(*solution);
  return nullptr;
}

TABI_API TabiError* check_counts(const TabiContext* context, const TabiValue* results, size_t count,
                                 size_t wanted) noexcept {
  const bool whole = context == nullptr || context->struct_size >= sizeof(TabiContext);
  if (whole && count == wanted && (results != nullptr || count == 0)) return nullptr;
  return refuse_counts(whole ? nullptr : context, count, wanted);
}

TABI_API const Table* first_overload(const Table& table, const TabiContext* context,
                                     const TabiValue& args, bool has_data) noexcept {
  for (const Table& each : std::span(table.overloads, table.overload_count)) {
    const Side side{"args", Role::argument, args_of(each), &args, has_data};
    if (check_sides({&side, 1}, context, nullptr, Refusal::decline) == nullptr) return &each;
  }
  return nullptr;
}

TABI_COLD_API TabiError* refuse_overloads(const Table& table, const TabiContext* context,
                                          const TabiValue& args, bool has_data) noexcept {
  OverloadErrors errors(no_overload_fits);
  for (const Table& each : std::span(table.overloads, table.overload_count)) {
    const Side side{"args", Role::argument, args_of(each), &args, has_data};
    errors.add(check_sides({&side, 1}, context));
  }
  return errors.error();
}

TABI_COLD_API TabiError* check_defaults(const Table& table) {
  for (u32 i = 0; i < args_of(table).size(); ++i) {
    const Slot slot = args_of(table)[i];
    if (!slot.has_default()) continue;
    Text label;
    label << "the default of args" << PathStep{args_of(table), i} << '\0';
    if (!label.complete()) return no_memory();
    const char* text = label.view().data();  // NOLINT(*-stringview-data-usage): it has a terminator
    if (TabiError* error = check_value({text, Role::item, slot, &slot.default_cell()}))
      return error;
  }
  return nullptr;
}

}  // namespace tabi::inline v3::detail
