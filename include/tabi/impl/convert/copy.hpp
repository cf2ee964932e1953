#pragma once

#include <cstring>

#include "tabi/convert/copy.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/core/overlap.hpp"
#include "tabi/core/stream_order.hpp"
#include "tabi/impl/convert/relayout.hpp"

namespace tabi::inline v3::detail {

TABI_OUTLINE TabiError* check_copy(const TabiValue& from, const TabiValue& to) {
  const auto refuse = [&](ErrorCode code, const char* cause) {
    return fail(code, Text() << "copy: " << cause << "; the source is " << Summary{from}
                             << ", and the target is " << Summary{to});
  };
  for (const TabiValue* cell : {&from, &to}) {
    if (cell->kind != TABI_TENSOR || !is_well_formed(*cell))
      return refuse(ErrorCode::type, "both must be arrays");
    if (const Defect defect = defect_of(*cell->as.tensor); defect != Defect::none) {
      return fail_in(cell == &from ? "copy: the source" : "copy: the target",
                     refuse_tensor(defect, *cell->as.tensor));
    }
    if (is_padded(*cell))
      return refuse(ErrorCode::layout, "elements must be packed, found them padded");
  }
  const DLTensor& target = *to.as.tensor;
  if (DType(from.as.tensor->dtype) != target.dtype)
    return refuse(ErrorCode::type, "the element types must be equal");
  if (!same_shape(*from.as.tensor, target))
    return refuse(ErrorCode::shape, "the shapes must be equal");
  if ((to.flags & TABI_READ_ONLY) != 0)
    return refuse(ErrorCode::access, "the target must be writable, found it read-only");
  if (!may_overlap_itself(target)) return nullptr;
  return fail(ErrorCode::layout,
              Text() << "copy: the target must not overlap itself, found strides "
                     << Numbers{target.strides, target.ndim} << " in " << TensorType{target});
}

// Of two tensors of one type and shape whose footprints meet. Those with equal strides, such as two
// columns, have no element in common if they make one tensor that does not overlap itself.
inline bool only_interleave(const DLTensor& a, const DLTensor& b) {
  const auto apart = static_cast<i64>(footprint_of(b).begin - footprint_of(a).begin);
  if (is_packed(a.dtype) || a.ndim == max_rank || apart % (a.dtype.bits / 8) != 0) return false;
  i64 shape[max_rank] = {2};
  i64 strides[max_rank] = {apart / (a.dtype.bits / 8)};
  for (int axis = 0; axis < a.ndim; ++axis) {
    shape[axis + 1] = a.shape[axis];
    strides[axis + 1] = stride_of(a, axis);
    if (a.shape[axis] != 1 && strides[axis + 1] != stride_of(b, axis)) return false;
  }
  return !may_overlap_itself({a.data, a.device, a.ndim + 1, a.dtype, shape, strides, 0});
}

TABI_API TabiError* copy_cells(const Context& context, const TabiValue& from, const TabiValue& to) {
  if (TabiError* error = check_copy(from, to)) return error;
  const DLTensor& source = *from.as.tensor;
  const DLTensor& target = *to.as.tensor;
  const i64 bits = element_count(source) * source.dtype.bits;
  if (bits == 0) return nullptr;
  const bool on_host = host_can_read(source.device) && host_can_read(target.device);
  if (on_host && is_row_major(source) && is_row_major(target)) {
    // The rest of a last byte may belong to another view.
    const int spare = static_cast<int>(bits % 8);
    const u64 last = load_bits(static_cast<const u8*>(address_of(source)), bits - spare, spare);
    std::memmove(address_of(target), address_of(source), static_cast<size_t>(bits / 8));
    store_bits(static_cast<u8*>(address_of(target)), bits - spare, spare, last);
    return nullptr;
  }
  const TabiContextEx2 abi = to_abi(context);
  StreamUses uses(&abi.base);
  TabiError* error = uses.add(from, false);
  if (error == nullptr) error = uses.add(to, true);
  if (error != nullptr) return fail_in("copy", error);
  if (!share_memory(from, to) || only_interleave(source, target)) {
    error = relayout(context, source, target);
  } else {
    Cell between;
    error = allocate(between, on_host ? Context{} : context,
                     blank_tensor(on_host ? cpu() : source.device, source.dtype,
                                  {source.shape, static_cast<size_t>(source.ndim)}),
                     host_alignment);
    if (error == nullptr) error = relayout(context, source, *between.raw().as.tensor);
    if (error == nullptr) error = relayout(context, *between.raw().as.tensor, target);
  }
  return error != nullptr ? fail_in("copy", error) : nullptr;
}

}  // namespace tabi::inline v3::detail
