// The storage for a TensorSpec that stands for a record or a container.
#pragma once

#include "tabi/call/tensor_spec.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/descriptors/lower.hpp"

namespace tabi::inline v3::detail {

// What the spec does not know becomes null, for the check to refuse.
class SpecStorage {
 protected:
  // False when memory runs out.
  TABI_OUTLINE bool pack(Slot slot, const TensorSpec& spec, TabiValue& cell) {
    cell = {};
    if (spec.length() < 0) {
      auto* t = arena_.take<DLTensor>();
      if (t != nullptr && spec.rank() >= 0) set_pointer(cell, TABI_TENSOR, 0, &(*t = spec.dl()));
      return t != nullptr;
    }
    const size_t size = spec.items_.size();
    const bool has_places = is_open(slot->kind) || (is_record(slot->kind) && slot.size() == size);
    TabiValue* items = arena_.container(cell, TABI_LIST, 0, size);
    for (size_t i = 0; items != nullptr && i < size; ++i) {
      size_t from = is_keyed(slot->kind) ? 0 : i;
      while (has_places && is_keyed(slot->kind) && from < size &&
             (spec.keys_.empty() || spec.keys_[from] != slot[i].name()))
        ++from;
      items[i] = {};
      if (has_places && from != size && !pack(slot.item(i), spec.items_[from], items[i]))
        return false;
    }
    return items != nullptr;
  }

 private:
  Arena arena_;
};

template <class D>
struct SpecStorageFor : SpecStorage {
  SpecStorageFor(TabiValue& cell, const TensorSpec& spec, bool& ok) {
    if (!pack(slot_of<D>(), spec, cell)) ok = false;
  }
};

}  // namespace tabi::inline v3::detail
