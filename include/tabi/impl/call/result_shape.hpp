// What the arguments of a call say of an array among its results.
#pragma once

#include "tabi/check/path.hpp"
#include "tabi/core/context.hpp"
#include "tabi/impl/check/solver.hpp"

namespace tabi::inline v3::detail {

// Gives `t` its element type, of zero bits if that is not known; its rank, or -1; and its extents,
// or -1 for each. `shape` has room for twice the greatest rank. False if any is not known.
TABI_OUTLINE bool describe_result(Slot slot, const i64* values, i64* shape, DLTensor& t) {
  DType dtype = slot.choice_count() == 1 ? slot.choice(0) : DType();
  if (slot.has_variable() && values[slot.variable()] >= 0)
    dtype = dtype_in(values[slot.variable()]);
  t = {nullptr, cpu(), slot->any_rank && !slot.has_dims() ? -1 : 0, dtype.dl(), shape, nullptr, 0};
  bool known = dtype.bits != 0;
  for (u32 i = 0; i < slot.size(); ++i) {
    const Axis& axis = slot.axis(i);
    i64 extent = axis.constant;
    if (axis.is_name()) extent = values[slot.table->expression(axis).top().index];
    if (axis.is_variadic()) {
      if (extent < 0) return t.ndim = -1, false;
      const i64* extents = extents_in(values, slot.table->expression(axis).top().index);
      for (i64 each = 0; each < extent; ++each) shape[t.ndim++] = extents[each];
      continue;
    }
    if (axis.is_expression()) {
      const Partial dim = evaluate(slot.table->expression(axis), values);
      if (dim.is_known() && dim.undefined == Undefined::no && dim.known >= 0) extent = dim.known;
    }
    known = known && extent >= 0;
    shape[t.ndim++] = extent;
  }
  return known && t.ndim >= 0;
}

// The context's device, or else that of the first argument off the host.
inline DLDevice result_device(Slot slot, const TabiContext* context, const TabiValue* args) {
  if (slot->options.device == DeviceRule::host) return cpu();
  return context != nullptr && is_set(context->device)
             ? context->device
             : first_device(args, args_of(*slot.table).size());
}

// Whether an array like that can be made for the slot, given memory.
TABI_OUTLINE TabiError* check_new_array(Slot slot, const DLTensor& like) {
  if (const Defect defect = shape_defect(like); defect != Defect::none)
    return refuse_tensor(defect, like);
  if (is_on(like.device, slot->options.device)) return nullptr;
  return fail(ErrorCode::device, Text() << slot << " needs a CUDA device in the Context, found "
                                        << DeviceName{like.device});
}

// Consumes `cause`.
TABI_COLD TabiError* refuse_new_array(const Path& path, TabiError* cause) {
  const Ref<TabiError> held(cause);
  return refuse_at(static_cast<ErrorCode>(cause->code), Text() << path,
                   Text() << message_of(*cause));
}

}  // namespace tabi::inline v3::detail
