// Which tensors share memory. Two are taken to, if the ranges of bytes that they span meet.
#pragma once

#include <cstdint>
#include <utility>

#include "tabi/core/arena.hpp"
#include "tabi/core/context.hpp"
#include "tabi/core/limits.hpp"

namespace tabi::inline v3::detail {

// The bytes from a tensor's lowest element to its highest.
struct Footprint {
  TABI_INLINE bool meets(const Footprint& other) const {
    return begin < other.end && other.begin < end;
  }
  TABI_INLINE bool holds(const Footprint& other) const {
    return begin <= other.begin && other.end <= end;
  }

  u64 begin;
  u64 end;
};

// It means nothing for a tensor with a Defect, but is safe if the shape can be read.
inline Footprint footprint_of(const DLTensor& t, u32 flags = 0) {
  u64 count = 1;
  u64 low = 0;  // in elements before the first
  u64 high = 0;
  for (int axis = 0; axis < t.ndim; ++axis) {
    const auto extent = static_cast<u64>(t.shape[axis]);
    count *= extent;
    if (t.strides == nullptr) continue;
    const u64 reach = static_cast<u64>(t.strides[axis]) * (extent - 1);
    t.strides[axis] < 0 ? low -= reach : high += reach;
  }
  if (count == 0) return {0, 0};
  const u64 start = reinterpret_cast<std::uintptr_t>(address_of(t));
  const auto bits = static_cast<u64>(bits_per_element(t.dtype, flags));
  return {start - (((low * bits) + 7) / 8),
          start + ((((t.strides != nullptr ? high + 1 : count) * bits) + 7) / 8)};
}

// Footprints alone can only rule this out, since on some devices `data` is a handle.
TABI_COLD bool share_memory(const TabiValue& a, const TabiValue& b) {
  const DLTensor& x = *a.as.tensor;
  const DLTensor& y = *b.as.tensor;
  const bool comparable = (data_is_address(x.device) && data_is_address(y.device)) ||
                          (same_device(x.device, y.device) && x.data == y.data);
  return comparable && footprint_of(x, a.flags).meets(footprint_of(y, b.flags));
}

// Whether each element of one lies where the other has the element of the same index.
inline bool is_same_view(const DLTensor& a, const DLTensor& b) {
  return address_of(a) == address_of(b) && same_device(a.device, b.device) && a.ndim == b.ndim &&
         a.dtype.bits == b.dtype.bits && for_all(a.ndim, [&](int i) {
           return a.shape[i] == b.shape[i] &&
                  (a.strides == b.strides || a.shape[i] == 1 || stride_of(a, i) == stride_of(b, i));
         });
}

// Whether each axis steps over the whole of the next, as in any slice of a row-major array.
TABI_INLINE bool has_nested_strides(const DLTensor& t, int rank) {
  return for_all(rank, [&](int axis) TABI_INLINE_LAMBDA {
    if (axis + 1 == rank) return t.strides[axis] > 0;
    i64 inner = t.strides[axis + 1];
    return multiply(inner, t.shape[axis + 1]) && t.strides[axis] >= inner;
  });
}

// Whether moves along the axes from `axis` on, of which there must be one unless `has_moved`, can
// add up to `distance`. Those axes span `reach`. It says yes once it has run out of `steps`.
TABI_SMALL inline bool can_span(const DLTensor& t, int axis, i64 reach, i64 distance,
                                bool has_moved, int& steps) {
  if (axis == t.ndim) return has_moved;
  const i64 last = t.shape[axis] - 1;
  const i64 stride = last == 0 ? 1 : (t.strides[axis] < 0 ? -t.strides[axis] : t.strides[axis]);
  if (stride == 0) return true;
  const i64 rest = reach - (stride * last);
  // Up to the sign, so that the first move is forward.
  i64 count = has_moved ? (distance - rest) / stride : 0;
  for (count = count < -last ? -last : count; count <= last; ++count) {
    const i64 left = distance - (count * stride);
    if (left < -rest) break;
    if (--steps < 0) return true;
    if (left <= rest && can_span(t, axis + 1, rest, left, has_moved || count != 0, steps))
      return true;
  }
  return false;
}

// False if each axis steps over all that the axes of smaller strides reach, as in any slice or
// transpose of a dense array, or if a short search shows that no two elements meet.
TABI_OUTLINE bool may_overlap_itself(const DLTensor& t) {
  if (t.strides == nullptr || element_count(t) == 0) return false;
  const auto step = [&t](int axis) {
    return t.strides[axis] < 0 ? -t.strides[axis] : t.strides[axis];
  };
  bool interleaves = false;
  i64 whole = 0;
  for (int axis = 0; axis < t.ndim; ++axis) {
    if (t.shape[axis] == 1) continue;
    i64 reach = 0;
    for (int other = 0; other < t.ndim; ++other) {
      if (other == axis || t.shape[other] == 1 || step(other) > step(axis)) continue;
      reach += step(other) * (t.shape[other] - 1);
    }
    interleaves = interleaves || step(axis) <= reach;
    whole += step(axis) * (t.shape[axis] - 1);
  }
  int steps = max_search_steps;
  return interleaves && can_span(t, 0, whole, 0, false, steps);
}

// Whether no tensor among the cells meets the range. Nothing need have checked them.
inline bool are_apart_from(Footprint range, const TabiValue* cells, size_t count) {
  return each_tensor(cells, count, [range](const TabiValue& cell) {
    return !can_read_shape(*cell.as.tensor) ||
           !footprint_of(*cell.as.tensor, cell.flags).meets(range);
  });
}

// The outputs of a call, to test that nothing else meets them. That is linear if they lie in order
// in memory, rising or falling, and the arguments lie apart from them or in turn with them.
class OutputRanges {
 public:
  enum : u16 { capacity = 512 };

  OutputRanges() {}  // NOLINT(*-use-equals-default): leaves the room as it is

  // They are written from here up to `end`. False if they meet each other.
  Footprint* begin() { return all_ + 1; }
  TABI_INLINE bool finish(Footprint* end, bool ascending) {
    all_[0] = {0, 0};
    *(end_ = end) = {~u64{0}, ~u64{0}};
    return ascending || sort();
  }

  // The free bytes before the first output that ends past `address`.
  TABI_OUTLINE Footprint gap_at(u64 address) {
    const Footprint* next = next_;
    if (next->end <= address && next != end_) {
      ++next;
      if (next->end <= address && next != end_) ++next;
    }
    if (next->end <= address || next[-1].end > address) {
      next = begin();
      for (auto count = static_cast<size_t>(end_ - next); count != 0; count /= 2) {
        if (next[(count - 1) / 2].end <= address) next += (count + 1) / 2;
      }
    }
    next_ = next;
    return {next[-1].end, next->begin};
  }

 private:
  TABI_API bool sort();

  Footprint all_[capacity + 2];
  Footprint* end_ = nullptr;
  const Footprint* next_ = all_ + 1;  // where the last search ended
};

// The tensors in a tree of cells, sorted by address so that a search is logarithmic.
class MemoryIndex {
 public:
  // Of those that `wanted(cell)` accepts. False when memory runs out, or they nest too deep.
  template <class Wanted>
  bool build(const TabiValue* cells, size_t count, Arena& arena, Wanted wanted) {
    size_t most = 0;
    if (!each_tensor(cells, count, [&most](const TabiValue& /*cell*/) { return ++most != 0; })) {
      return false;
    }
    regions_ = arena.take<Region>(most);
    if (regions_ == nullptr) return false;
    each_tensor(cells, count, [&](const TabiValue& cell) {
      // Nothing has checked one inside an Any.
      const DLTensor& t = *cell.as.tensor;
      const Footprint own = can_read_shape(t) ? footprint_of(t, cell.flags) : Footprint{0, 0};
      if (own.begin < own.end && t.data != nullptr && wanted(cell))
        regions_[size_++] = {own.begin, &cell, own.end, 0};
      return true;
    });
    if (size_ > 1) order();
    return true;
  }
  bool build(const TabiValue* cells, size_t count, Arena& arena) {
    return build(cells, count, arena, [](const TabiValue& /*cell*/) { return true; });
  }

  // A tensor that meets the range, or null.
  const TabiValue* find(Footprint range) const {
    const Region* last = last_before(range.end);
    return last != nullptr && last->end > range.begin ? last->furthest : nullptr;
  }
  bool has_several(Footprint range) const {
    const Region* last = last_before(range.end);
    return last != nullptr && last->second_end > range.begin;
  }

 private:
  struct Region {
    u64 begin;
    // Once in order, these are of all the regions up to this one.
    const TabiValue* furthest;
    u64 end;
    u64 second_end;
  };

  TABI_API void order();

  const Region* last_before(u64 address) const {
    size_t low = 0;
    for (size_t high = size_; low < high;) {
      const size_t middle = (low + high) / 2;
      if (regions_[middle].begin < address) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low != 0 ? regions_ + (low - 1) : nullptr;
  }

  Region* regions_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/core/overlap.hpp"
#endif
