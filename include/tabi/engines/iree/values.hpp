// The VM's numbers and references, as cells.
#pragma once

#include <string>
#include <utility>

#include "tabi/engines/iree/reflection.hpp"

namespace tabi::inline v3::detail {

// Any other reference of the VM's, as the object of a Handle.
struct IreeObject {
  IreeObject(iree_vm_ref_t shared, Ref<IreeShared> its_runtime)
      : runtime(std::move(its_runtime)), type(view_of(iree_vm_ref_type_name(shared.type))) {
    iree_vm_ref_retain(&shared, &ref);
  }
  IreeObject(const IreeObject&) = delete;
  IreeObject& operator=(const IreeObject&) = delete;
  ~IreeObject() { iree_vm_ref_release(&ref); }

  Ref<IreeShared> runtime;
  std::string type;
  iree_vm_ref_t ref{};
};
using IreeHandle = Box<IreeObject, TabiHandleObject>;

inline iree_vm_value_t to_vm_value(const Node& node, const TabiValue& cell) {
  const char type = vm_type_of(node);
  if (cell.kind != TABI_FLOAT) {
    return type == 'i' ? iree_vm_value_make_i32(static_cast<i32>(cell.as.integer))
                       : iree_vm_value_make_i64(cell.as.integer);
  }
  if (type == 'i') {
    return iree_vm_value_make_i32(node.dtype.code == kDLBfloat ? bf16(cell.as.real).bits()
                                                               : f16(cell.as.real).bits());
  }
  return type == 'f' ? iree_vm_value_make_f32(static_cast<f32>(cell.as.real))
                     : iree_vm_value_make_f64(cell.as.real);
}

inline void read_vm_value(const iree_vm_value_t& value, const Node& node, TabiValue& out) {
  switch (value.type) {
    case IREE_VM_VALUE_TYPE_F32: set_scalar(out, value.f32); return;
    case IREE_VM_VALUE_TYPE_F64: set_scalar(out, value.f64); return;
    case IREE_VM_VALUE_TYPE_I8: set_scalar(out, value.i8); break;
    case IREE_VM_VALUE_TYPE_I16: set_scalar(out, value.i16); break;
    case IREE_VM_VALUE_TYPE_I32: set_scalar(out, value.i32); break;
    default: set_scalar(out, value.i64);
  }
  // The bits above a narrow scalar's are not defined.
  const DType dtype = node.kind == Kind::scalar ? node.dtype : dtype_of<i64>;
  const u64 bits = out.as.uinteger;
  if (dtype.code == kDLBool) set_scalar(out, (bits & 1U) != 0);
  if (dtype.code == kDLInt) set_scalar(out, sign_extend(bits, dtype.bits));
  if (dtype.code == kDLUInt) set_scalar(out, bits & highest_of(dtype));
  if (dtype == dtype_of<f16>) set_scalar(out, f16::from_bits(static_cast<u16>(bits)));
  if (dtype == dtype_of<bf16>) set_scalar(out, bf16::from_bits(static_cast<u16>(bits)));
}

}  // namespace tabi::inline v3::detail
