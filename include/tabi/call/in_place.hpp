// Which argument's memory a result may be written over.
#pragma once

#include "tabi/core/overlap.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

class InPlaceArgs {
 public:
  // What it takes for an argument to be overwritten, beyond that its value is not read-only.
  enum class Needs : u8 { nothing, writable_slot, writable_and_not_disjoint };

  explicit InPlaceArgs(Needs needs) : needs_(needs) {}

  // Of arguments that have been checked. Only the first call does anything. False when memory runs
  // out.
  TABI_OUTLINE bool note(const Table& table, const TabiValue* args, Arena& arena) {
    if (tensors_ != nullptr) return true;
    const Slot root = args_of(table);
    size_t most = 1;
    each_tensor(args, root.size(), [&most](const TabiValue& /*cell*/) { return ++most != 0; });
    tensors_ = arena.take<TabiValue>(most);
    if (tensors_ == nullptr) return false;
    for (u32 i = 0; i < root.size(); ++i) add(root[i], args[i], most);
    return memory_.build(tensors_, count_, arena);
  }

  // Why a result may not be written to `output`, or null.
  TABI_OUTLINE const char* obstacle(const DLTensor& output) const {
    const Footprint range = footprint_of(output);
    const TabiValue* arg = memory_.find(range);
    // A cache starts empty, and then has no memory to be found by.
    if (arg == nullptr) return has_empty_ ? nullptr : "none that shares its memory";
    if (memory_.has_several(range)) return "several that share its memory";
    if (address_of(*arg->as.tensor) != address_of(output)) return "one that starts elsewhere in it";
    if ((arg->flags & barred_flag) != 0) return "one that the signature does not declare Writable";
    return (arg->flags & TABI_READ_ONLY) != 0 ? "one that is read-only" : nullptr;
  }

  // Whether an output with no obstacle has each element where its argument has the one of the same
  // index. Unless `may_resize`, it must have just those elements.
  TABI_OUTLINE bool lines_up(const DLTensor& output, bool may_resize) const {
    const TabiValue* found = memory_.find(footprint_of(output));
    if (found == nullptr) return true;
    const DLTensor& arg = *found->as.tensor;
    return arg.ndim == output.ndim && arg.dtype.bits == output.dtype.bits &&
           (may_resize || same_shape(arg, output)) && for_all(arg.ndim, [&](int axis) {
             return arg.shape[axis] == 1 || stride_of(arg, axis) == stride_of(output, axis);
           });
  }

 private:
  enum : u32 { barred_flag = 1U << 31U };  // in `tensors_` alone: the slot lacks what it needs

  void add(Slot slot, const TabiValue& cell, size_t most) {
    if (has_items(slot->kind) && is_container(cell)) {
      for (size_t i = 0; i < cell.as.list->size; ++i)
        add(slot.item(i), cell.as.list->items[i], most);
      return;
    }
    const bool barred = needs_ != Needs::nothing &&
                        (!slot->options.writable ||
                         (needs_ == Needs::writable_and_not_disjoint && slot->options.disjoint));
    each_tensor(&cell, 1, [&](const TabiValue& tensor) {
      if (count_ == most) return false;
      tensors_[count_] = tensor;
      tensors_[count_].flags |= barred ? u32{barred_flag} : 0;
      const bool is_writable =
          (tensors_[count_++].flags & (u32{TABI_READ_ONLY} | barred_flag)) == 0;
      has_empty_ = has_empty_ || (is_writable && slot->kind == Kind::array &&
                                  element_count(*tensor.as.tensor) == 0);
      return true;
    });
  }

  Needs needs_;
  TabiValue* tensors_ = nullptr;
  size_t count_ = 0;
  bool has_empty_ = false;
  MemoryIndex memory_;
};

}  // namespace tabi::inline v3::detail
