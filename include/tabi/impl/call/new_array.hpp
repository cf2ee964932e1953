#pragma once

#include "tabi/call/in_place.hpp"
#include "tabi/call/new_array.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/core/arena.hpp"
#include "tabi/core/heap.hpp"
#include "tabi/impl/call/result_shape.hpp"
#include "tabi/impl/call/stride_chooser.hpp"

namespace tabi::inline v3::detail {

// A copy of `values`; or if that is null, what the array's own extents bind. Null when memory runs
// out.
TABI_SMALL inline i64* values_for(Slot slot, const DLTensor& t, const i64* values, Arena& arena) {
  const u32 count = slot.table->sizes.symbols;
  i64* copy = arena.take<i64>(count);
  for (u32 i = 0; copy != nullptr && i < count; ++i) copy[i] = values != nullptr ? values[i] : -1;
  if (copy == nullptr || values != nullptr) return copy;
  const Pattern pattern = pattern_of(slot);
  if (slot.has_variable()) copy[slot.variable()] = dtype_value(t.dtype);
  for (const bool bare : {true, false}) {
    for (u32 i = 0; i < slot.size(); ++i) {
      if (i == pattern.variadic || !(bare ? slot.axis(i).is_name() : slot.axis(i).is_expression()))
        continue;
      Partial dim;
      solve(slot.table->expression(slot.axis(i)), pattern.folded(t, i).extent, copy, dim);
    }
  }
  return copy;
}

TABI_COLD_API TabiError* choose_strides(Slot slot, const DLTensor& like, i64* values,
                                        i64* strides) {
  if (slot->values.count != 0)
    return ordered_strides(pattern_of(slot), like.shape, strides), nullptr;
  Arena arena;
  i64* known = values != nullptr ? values : values_for(slot, like, nullptr, arena);
  if (known == nullptr) return no_memory();
  if (StrideChooser(slot, like, known).choose(strides)) return nullptr;
  return fail(ErrorCode::layout, Text() << "found no strides with which a new " << TensorType{like}
                                        << " fits " << slot << " and does not overlap itself");
}

// An allocator gives only row-major arrays, so this is a view of one that has a single axis.
TABI_SMALL inline TabiError* new_laid_out(Cell& out, Slot slot, const Context& context,
                                          DLTensor like, i64* values) {
  i64 strides[max_rank];
  if (TabiError* error = choose_strides(slot, like, values, strides)) return error;
  i64 span = 1;
  for (int axis = 0; axis < like.ndim; ++axis) span += strides[axis] * (like.shape[axis] - 1);
  Cell buffer;
  if (TabiError* error =
          allocate(buffer, context, blank_tensor(like.device, like.dtype, {&span, 1}),
                   slot->options.alignment)) {
    return error;
  }
  const TabiValue owner = buffer.leak();
  like = {owner.as.tensor->data,
          owner.as.tensor->device,
          like.ndim,
          like.dtype,
          like.shape,
          strides,
          owner.as.tensor->byte_offset};
  TabiValue made;
  TabiError* error = new_tensor(made, like, 0, tabi_object_of(&owner), release_object);
  if (error == nullptr) out = Cell(made);
  return error;
}

TABI_API TabiError* new_array(Cell& out, Slot slot, const Context& context, const DLTensor& like,
                              i64* values) {
  if (slot.has_own_layout() && shape_defect(like) == Defect::none && element_count(like) != 0) {
    return new_laid_out(out, slot, context, like, values);
  }
  return allocate(out, context, like, slot->options.alignment);
}

TABI_COLD_API bool takes_strides(Slot slot, const DLTensor& t, i64* values) {
  const bool is_empty = element_count(t) == 0;
  Arena arena;
  i64* trial = values_for(slot, t, values, arena);
  const Pattern pattern = pattern_of(slot);
  if (trial == nullptr || (!is_empty && strides_fit(pattern, t, trial))) return false;
  for (u32 i = 0; i < slot->strides.count && !is_empty; ++i) {
    const FoldedAxes axis = pattern.folded(t, i);
    if (axis.extent == 1 || !slot.stride(i).is_expression()) continue;
    if (Partial dim;
        solve(slot.table->expression(slot.stride(i)), axis.stride, trial, dim) > Problem::undecided)
      return false;
  }
  if (Tester{trial, false}.first_failure(*slot.table) != nullptr) return false;
  for (u32 i = 0; values != nullptr && i < slot.table->sizes.symbols; ++i) values[i] = trial[i];
  return true;
}

inline bool takes_offer(Slot slot, const TabiValue& cell, const DLTensor& like, i64* values) {
  const bool is_aliased = cell.kind == TABI_NULL && cell.flags == TABI_ALIASED;
  if (!(is_on_offer(cell) || is_aliased) || cell.as.tensor == nullptr) return false;
  const DLTensor& t = *cell.as.tensor;
  // With no device in the call, a Cuda result may be on any.
  const bool placed =
      host_can_read(like.device)
          ? host_can_read(t.device) || slot->options.device == DeviceRule::cuda
          : same_device(t.device, like.device) ||
                (cuda_can_read(like.device) && t.device.device_type == kDLCUDAManaged);
  return placed && defect_of(t) == Defect::none && DType(t.dtype) == like.dtype &&
         same_shape(t, like) && !memory_misfit(*slot.node, cell) &&
         (!slot.has_own_layout() || takes_strides(slot, t, values));
}

struct OutProvider {
  TabiError* provide(Slot slot, TabiValue& cell, const Path& path) {
    const size_t size = has_items(slot->kind) ? out_size(slot, args) : 0;
    if (!has_items(slot->kind)) return cell.kind == TABI_TENSOR ? nullptr : array(slot, cell, path);
    if (cell.kind == TABI_LIST && cell.as.list->size != size) {
      return refuse_at(ErrorCode::arity, Text() << path,
                       Text() << "would have " << Count{size, "item"}
                              << ", but the caller has places for " << cell.as.list->size);
    }
    if (cell.kind != TABI_LIST && !new_container(cell, TABI_LIST, size)) return no_memory();
    return items(slot, cell.as.list->items, 0, size, path);
  }

  TabiError* items(Slot slot, TabiValue* cells, size_t first, size_t end, const Path& path) {
    for (size_t i = first; i < end; ++i) {
      const Trail trail{path.trail, {slot, i}, nullptr};
      if (TabiError* error = provide(slot.item(i), cells[i], {path.label, &trail})) return error;
    }
    return nullptr;
  }

  TabiError* array(Slot slot, TabiValue& cell, const Path& path) {
    i64 shape[2 * max_rank];
    DLTensor like;
    if (!describe_result(slot, values, shape, like))
      return check_args(*slot.table, context, args, args_of(*slot.table).size());
    like.device = result_device(slot, context, args);
    if (takes_offer(slot, cell, like, values) && suits_args(slot, cell))
      return take_offer(cell), nullptr;
    Context placed = from_abi(context);
    if (!is_set(placed.device)) placed.device = like.device;
    Cell made;
    TabiError* error = check_new_array(slot, like);
    if (error == nullptr) error = new_array(made, slot, placed, like, values);
    if (error != nullptr) return refuse_new_array(path, error);
    return made.leak_to(cell), nullptr;
  }

  // Whether the output that is on offer overlaps only what the kernel allows it to.
  bool suits_args(Slot slot, const TabiValue& cell) {
    if (cell.flags != TABI_ALIASED && cell.flags != TABI_IN_PLACE) return true;
    return (cell.flags == TABI_IN_PLACE && may_overwrite(*slot.table, *cell.as.tensor)) ||
           may_alias(slot, *cell.as.tensor);
  }

  TABI_OUTLINE bool may_alias(Slot slot, const DLTensor& output) const {
    const Footprint range = footprint_of(output);
    return for_all(args_of(*slot.table).size(), [&](u32 i) {
      const bool is_listed = i < max_alias_positions && (slot->aliases >> i) % 2 != 0;
      return (is_listed && args[i].kind == TABI_TENSOR && !is_padded(args[i]) &&
              is_same_view(*args[i].as.tensor, output)) ||
             are_apart_from(range, args + i, 1);
    });
  }

  // The kernel has said which arguments it expects to change.
  TABI_SMALL bool may_overwrite(const Table& table, const DLTensor& output) {
    return in_place.note(table, args, arena) && in_place.obstacle(output) == nullptr;
  }

  const TabiContext* context;
  const TabiValue* args;
  i64* values;
  Arena& arena;
  InPlaceArgs in_place{InPlaceArgs::Needs::writable_and_not_disjoint};
};

// NOLINTBEGIN(readability-non-const-parameter): the provider writes to `values`
TABI_API TabiError* provide_outs(const Table& table, const TabiContext* context,
                                 const TabiValue* args, i64* values, TabiValue* results) noexcept {
  Arena arena;
  return OutProvider{context, args, values, arena}.items(
      results_of(table), results, returned_count(table), results_of(table).size(),
      {"results", nullptr});
}
// NOLINTEND(readability-non-const-parameter)

}  // namespace tabi::inline v3::detail
