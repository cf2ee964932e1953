#pragma once

#include "tabi/core/arena.hpp"
#include "tabi/core/tensor.hpp"

namespace tabi::inline v3::detail {

// The same bits, read with the other sign. False when memory runs out.
inline bool reinterpret_sign(DType dtype, const TabiValue& from, TabiValue& target, Arena& arena) {
  if (from.kind != TABI_TENSOR) {
    if (dtype.code == kDLInt) {
      set_scalar(target, sign_extend(from.as.uinteger, dtype.bits));
    } else {
      set_scalar(target, from.as.uinteger & highest_of(dtype));
    }
    return true;
  }
  DLTensor relabelled = *from.as.tensor;
  relabelled.dtype = dtype.dl();
  if (is_counted(from)) {
    TabiValue made;
    retain(from);
    const Ref<TabiError> error(
        new_tensor(made, relabelled, from.flags, tabi_object_of(&from), release_object));
    return !error && arena.hold(Cell(made), target);
  }
  auto* copy = arena.take<DLTensor>();
  if (copy == nullptr) return false;
  *copy = relabelled;
  set_pointer(target, TABI_TENSOR, from.flags, copy);
  return true;
}

}  // namespace tabi::inline v3::detail
