// Arguments that share memory, with each other or with themselves. A write to one shows in the
// others, so a replay must lay them out as they were. They are all given places in one block.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "tabi/core/copy.hpp"
#include "tabi/core/overlap.hpp"

namespace tabi::inline v3::detail {

// Recording

// Of a tensor's first element, in bytes; or `unshared`.
using BlockOffset = i64;
enum : BlockOffset { unshared = -1 };

// One for each tensor; null when memory runs out. Each keeps its address modulo host_alignment.
inline const BlockOffset* place_shared(std::span<const TabiValue> tensors, Arena& arena) {
  struct Region {
    Footprint range;
    size_t index;
  };
  auto* offsets = arena.take<BlockOffset>(tensors.size());
  auto* regions = arena.take<Region>(tensors.size());
  if (offsets == nullptr || regions == nullptr) return nullptr;
  size_t count = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DLTensor& t = *tensors[i].as.tensor;
    offsets[i] = unshared;
    if (element_count(t) == 0 || !data_is_address(t.device) || is_padded(tensors[i])) continue;
    regions[count++] = {footprint_of(t), i};
  }
  std::sort(regions, regions + count,
            [](const Region& a, const Region& b) { return a.range.begin < b.range.begin; });

  u64 used = 0;
  for (size_t first = 0, last = 0; first < count; first = last) {
    u64 end = regions[first].range.end;
    for (last = first + 1; last < count && regions[last].range.begin < end; ++last) {
      if (regions[last].range.end > end) end = regions[last].range.end;
    }
    if (last == first + 1 && !may_overlap_itself(*tensors[regions[first].index].as.tensor))
      continue;
    const u64 shift = used - (regions[first].range.begin & ~u64{host_alignment - 1});
    for (const Region& region : std::span(regions + first, regions + last)) {
      const auto start =
          reinterpret_cast<std::uintptr_t>(address_of(*tensors[region.index].as.tensor));
      offsets[region.index] = static_cast<BlockOffset>(start + shift);
    }
    used = (end + shift + host_alignment - 1) & ~u64{host_alignment - 1};
  }
  return offsets;
}

// Replaying

// Behind a loaded tensor, which is row-major as all are: where it lay in the block.
struct SharedArgument {
  // As it lies in a block at `data`.
  DLTensor in_block(void* data) const {
    DLTensor t = *values.raw().as.tensor;
    t.data = data;
    t.byte_offset = static_cast<u64>(offset);
    t.strides = const_cast<i64*>(strides.data());
    return t;
  }
  // Whether it is a tensor, and starts within the block.
  bool is_valid() const {
    char somewhere = 0;
    return std::ssize(strides) == values.raw().as.tensor->ndim &&
           defect_of(in_block(&somewhere)) == Defect::none &&
           footprint_of(in_block(nullptr)).begin <= static_cast<u64>(offset);
  }

  Cell values;
  BlockOffset offset;
  std::vector<i64> strides;
};
using SharedArgumentBox = Box<SharedArgument, TabiTensorObject>;

class SharedBlock {
 public:
  TabiError* allocate_for(const TabiValue& args) {
    u64 size = 0;
    each_tensor(&args, 1, [&size](const TabiValue& cell) {
      const SharedArgumentBox* box = SharedArgumentBox::in(cell);
      const u64 end = box != nullptr ? footprint_of(box->value.in_block(nullptr)).end : 0;
      size = end > size ? end : size;
      return true;
    });
    const auto bytes = static_cast<i64>(size);
    return allocate(block_, {}, blank_tensor(cpu(), dtype_of<u8>, {&bytes, 1}), host_alignment);
  }

  // Makes `out` a view of the block that has the argument's values.
  TabiError* place(const SharedArgument& argument, TabiValue& out) const {
    const DLTensor t = argument.in_block(block_.raw().as.tensor->data);
    const TabiValue owner = Cell(block_).leak();
    TabiError* error = new_tensor(out, t, 0, tabi_object_of(&owner), release_object);
    return error != nullptr ? error : copy_tensor({}, *argument.values.raw().as.tensor, t);
  }

 private:
  Cell block_;
};

}  // namespace tabi::inline v3::detail
