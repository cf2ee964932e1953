// Calls that put their results in the caller's own buffers.
#pragma once

#include "tabi/call/in_place.hpp"
#include "tabi/check/check.hpp"
#include "tabi/core/copy.hpp"

namespace tabi::inline v3::detail {

// In a tree of outputs, the place for a result that holds no array. It never crosses the ABI.
struct Assignment {
  enum : u16 { kind = 0x100 };

  void* target;
  bool (*assign)(void* target, const TabiValue& result);  // false when memory runs out
};

// Makes `out` a row-major copy of `t` on the same device.
inline TabiError* duplicate(Cell& out, const Context& context, const DLTensor& t) {
  const DLTensor like = blank_tensor(host_can_read(t.device) ? cpu() : t.device, t.dtype,
                                     {t.shape, static_cast<size_t>(t.ndim)});
  if (TabiError* error = allocate(out, context, like, host_alignment)) return error;
  return copy_tensor(context, t, *out.raw().as.tensor);
}

// `function` is checked, and has the signature `table`. An output with TABI_IN_PLACE, and all in
// it, is an argument too, which must be as `needs` says.
TABI_API TabiError* call_into(const TabiFunction& function, const Table& table,
                              const TabiContext* context, const TabiValue* args,
                              const TabiValue* outputs,
                              InPlaceArgs::Needs needs = InPlaceArgs::Needs::writable_slot);

// The end of such a call: puts `results` in the outputs, and releases them.
TABI_API TabiError* deliver(const Table& table, const TabiContext* context, TabiValue* results,
                            const TabiValue* outputs);

// Of a result that holds no array, unless its output is null. False when memory runs out.
TABI_INLINE bool assign(const TabiValue& result, const TabiValue& output) {
  const auto* assignment = static_cast<const Assignment*>(output.as.record);
  return output.kind == TABI_NULL || assignment->assign(assignment->target, result);
}

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/call/into_call.hpp"
#endif
