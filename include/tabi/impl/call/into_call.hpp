#pragma once

#include "tabi/call/into_call.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/impl/call/into_call_state.hpp"

namespace tabi::inline v3::detail {

TABI_API TabiError* call_into(const TabiFunction& function, const Table& table,
                              const TabiContext* context, const TabiValue* args,
                              const TabiValue* outputs, InPlaceArgs::Needs needs) {
  return IntoCall(table, context, outputs).call(function, args, needs);
}

TABI_API TabiError* deliver(const Table& table, const TabiContext* context, TabiValue* results,
                            const TabiValue* outputs) {
  return IntoCall(table, context, outputs).deliver(results);
}

}  // namespace tabi::inline v3::detail
