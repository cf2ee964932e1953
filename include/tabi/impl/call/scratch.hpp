#pragma once

#include "tabi/call/new_array.hpp"
#include "tabi/call/scratch.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/core/overlap.hpp"
#include "tabi/impl/call/result_shape.hpp"

namespace tabi::inline v3::detail {

// The arrays that are on the call's device lie in the workspace in order. Each starts at a multiple
// of 64 bytes from its start, or of its own alignment if that is greater.
class ScratchPlan {
 public:
  ScratchPlan(const Table& table, const TabiContext* context, const CallCells& call, Arena& arena)
      : table_(table), abi_(context), context_(from_abi(context)), call_(call), arena_(arena) {}

  // Describes each array, and gives it its offset if it belongs in the workspace.
  TabiError* lay_out() {
    values_ = arena_.take<i64>(table_.sizes.symbols);
    arrays_ = arena_.take<Array>(table_.scratch.count);
    if (values_ == nullptr || arrays_ == nullptr) return no_memory();
    for (u32 i = 0; i < table_.sizes.symbols; ++i) {
      const bool is_count = call_.values[i] < 0 && table_.symbol_name(i) == thread_count_name;
      values_[i] = is_count ? context_.thread_count() : call_.values[i];
    }
    if (!is_set(context_.device))
      context_.device = first_device(call_.args, args_of(table_).size());
    for (u32 i = 0; i < table_.scratch.count; ++i) {
      if (TabiError* error = lay_out(scratch_of(table_, i), arrays_[i])) return refuse(i, error);
    }
    return nullptr;
  }

  size_t bytes() const { return static_cast<size_t>(bytes_); }

  TabiError* provide(TabiValue* cells) {
    const bool has_workspace = context_.workspace.data != nullptr;
    if (TabiError* error = has_workspace ? check_workspace() : nullptr) return error;
    for (u32 i = 0; i < table_.scratch.count; ++i) {
      DLTensor& t = arrays_[i].tensor;
      TabiError* error = has_workspace && arrays_[i].is_local
                             ? cut(scratch_of(table_, i), t, cells[i])
                             : allocate(scratch_of(table_, i), t, cells[i]);
      if (error != nullptr) return refuse(i, error);
    }
    return nullptr;
  }

 private:
  struct Array {
    DLTensor tensor;
    bool is_local;  // to the call's device
  };

  TabiError* lay_out(Slot slot, Array& array) {
    const size_t room = slot.size() + (slot->any_rank ? size_t{max_rank} : 0);
    i64* shape = arena_.take<i64>(2 * room);
    if (shape == nullptr) return no_memory();
    DLTensor& t = array.tensor;
    if (!describe_result(slot, values_, shape, t)) return refuse_unknown(slot, t);
    t.device = result_device(slot, abi_, call_.args);
    if (TabiError* error = check_new_array(slot, t)) return error;
    if (slot.has_own_layout() && element_count(t) != 0) {
      t.strides = shape + room;
      if (TabiError* error = choose_strides(slot, t, values_, t.strides)) return error;
    }
    array.is_local = host_can_read(t.device) == host_can_read(context_.device);
    const u64 size = footprint_of(t).end;
    if (!array.is_local || size == 0) return nullptr;
    const u64 step = slot->options.alignment > host_alignment ? slot->options.alignment : 64;
    t.byte_offset = (bytes_ + step - 1) / step * step;
    bytes_ = t.byte_offset + size;
    if (bytes_ <= static_cast<u64>(PTRDIFF_MAX)) return nullptr;
    return fail(ErrorCode::limit, Text() << "all the scratch together must be below 2^63 bytes");
  }

  TabiError* check_workspace() const {
    if (TabiError* error = check_workspace_size(context_.workspace, bytes())) return error;
    const u64 start = reinterpret_cast<std::uintptr_t>(context_.workspace.data);
    const Footprint used{start, start + bytes_};
    const u32 first = returned_count(table_);
    const bool meets_args = !are_apart_from(used, call_.args, args_of(table_).size());
    if (bytes_ == 0 || (!meets_args && are_apart_from(used, call_.results + first,
                                                      results_of(table_).size() - first)))
      return nullptr;
    return refuse_at(ErrorCode::layout, Text() << "workspace",
                     Text() << "its first " << Count{bytes(), "byte"}
                            << " must overlap no array of the call, found "
                            << (meets_args ? "an argument" : "an output") << " there");
  }

  TabiError* cut(Slot slot, DLTensor& t, TabiValue& cell) const {
    t.data = context_.workspace.data;
    set_pointer(cell, TABI_TENSOR, 0, &t);
    const u32 alignment = alignment_of(slot->options, t.dtype);
    const u64 excess = misalignment(t, alignment);
    if (excess == 0) return nullptr;
    return fail(ErrorCode::layout, Text() << "the workspace must be aligned to "
                                          << Count{alignment, "byte"} << ", found an address "
                                          << excess << " past that");
  }

  TabiError* allocate(Slot slot, DLTensor t, TabiValue& cell) {
    t.strides = nullptr;
    t.byte_offset = 0;
    // An allocator for a device need not serve the host.
    Cell made;
    const bool is_apart = host_can_read(t.device) && !host_can_read(context_.device);
    if (TabiError* error = new_array(made, slot, is_apart ? Context() : context_, t, values_))
      return error;
    return arena_.hold(std::move(made), cell) ? nullptr : no_memory();
  }

  TABI_COLD TabiError* refuse_unknown(Slot slot, const DLTensor& t) const {
    Text cause;
    cause << slot << " must be known before the call, but ";
    for (u32 i = 0; t.dtype.bits != 0 && i < slot.size(); ++i) {
      if (!slot.axis(i).is_expression()) continue;
      const Partial dim = evaluate(table_.expression(slot.axis(i)), values_);
      if (dim.undefined == Undefined::no && !(dim.is_known() && dim.known < 0)) continue;
      cause << AxisText{&table_, slot.axis(i), " "} << ' ';
      dim.undefined != Undefined::no ? cause << describe(dim.undefined)
                                     : cause << "is " << dim.known;
      return fail(ErrorCode::shape, cause);
    }
    return fail(ErrorCode::shape, cause << "no argument of this call binds one of its names");
  }

  // Consumes `cause`.
  TABI_COLD static TabiError* refuse(u32 index, TabiError* cause) {
    const Trail trail{nullptr, {{}, index}, nullptr};
    return refuse_new_array({"scratch", &trail}, cause);
  }

  const Table& table_;
  const TabiContext* abi_;
  Context context_;  // with the call's device
  const CallCells& call_;
  Arena& arena_;
  i64* values_ = nullptr;
  Array* arrays_ = nullptr;
  u64 bytes_ = 0;
};

TABI_API TabiError* check_workspace_size(TabiWorkspace workspace, size_t bytes) noexcept {
  if (workspace.data == nullptr || workspace.size >= bytes) return nullptr;
  return refuse_at(
      ErrorCode::range, Text() << "workspace",
      Text() << "must have at least " << Count{bytes, "byte"} << ", found " << workspace.size);
}

TABI_API TabiError* provide_scratch(const Table& table, const TabiContext* context, CallCells& call,
                                    Arena& arena) noexcept {
  auto* cells = arena.take<TabiValue>(table.scratch.count);
  if (cells == nullptr) return no_memory();
  call.scratch = cells;
  ScratchPlan plan(table, context, call, arena);
  TabiError* error = plan.lay_out();
  return error != nullptr ? error : plan.provide(cells);
}

TABI_API TabiError* measure_scratch(const Table& table, const TabiContext* context,
                                    const CallCells& call, size_t& bytes) noexcept {
  Arena arena;
  ScratchPlan plan(table, context, call, arena);
  TabiError* error = plan.lay_out();
  return bytes = plan.bytes(), error;
}

}  // namespace tabi::inline v3::detail
