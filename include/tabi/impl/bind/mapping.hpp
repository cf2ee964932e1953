// What matching finds: how to make each value of one signature from those of another. It exists
// only while binding, which flattens it into a Permutation.
#pragma once

#include "tabi/core/dtype.hpp"
#include "tabi/signature/buffer.hpp"

namespace tabi::inline v3::detail {

// Into item `index` of a list that must have `size` items.
struct PathIndex {
  u32 index = 0;
  u32 size = 0;
};

struct Mapping {
  enum class Op : u8 {
    pass,
    null,
    constant,          // `value`
    gather,            // a list, each item by its own mapping from the same source
    each,              // a list or dict, every item by the one mapping
    reinterpret_sign,  // the same bits as `dtype`
  };

  bool is_direct() const { return op == Op::pass && path.size() == 0; }

  // Makes it the list of the source's own `size` items, and gives those.
  Buffer<Mapping>& gather_each(u32 size) {
    op = Op::gather;
    items.extend(size);
    for (u32 i = 0; i < size; ++i) items[i].path.push({i, size});
    return items;
  }

  Op op = Op::pass;
  Buffer<PathIndex> path;  // followed first
  Buffer<Mapping> items;
  DType dtype;
  const TabiValue* value = nullptr;
};

// Makes `inverse` undo the mapping, whose own path plays no part. False if that does more than
// change the order of records' items.
TABI_SMALL inline bool invert(const Mapping& mapping, Mapping& inverse) {
  if (mapping.op == Mapping::Op::pass) return true;
  const u32 size = mapping.items.size();
  if (mapping.op != Mapping::Op::gather || size == 0) return false;
  inverse.gather_each(size);
  for (u32 i = 0; i < size; ++i) {
    const Mapping& item = mapping.items[i];
    if (item.path.size() != 1 || item.path[0].size != size) return false;
    Mapping& back = inverse.items[item.path[0].index];
    back.path[0].index = i;
    if (!invert(item, back)) return false;
  }
  return true;
}

}  // namespace tabi::inline v3::detail
