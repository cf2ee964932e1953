#pragma once

#include "tabi/dynamic/bridge.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/impl/dynamic/packer.hpp"

namespace tabi::inline v3::detail {

TABI_COLD_API const Plan& new_plan(const Table& table) { return *new Plan(table); }

TABI_API TabiError* pack_by_keys(const Plan& plan, const TabiValue& keyed, TabiValue& cell,
                                 Arena& arena) {
  return Packer(plan, arena, {}).value(args_of(plan.table())[0], keyed, cell, {"value", nullptr});
}

}  // namespace tabi::inline v3::detail
