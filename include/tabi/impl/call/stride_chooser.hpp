// Strides for a new array whose slot has Strides. Those that the call fixes are kept. From the last
// axis to the first, each of the others is the least that steps over the axes so far, and that its
// expression and the conditions allow.
#pragma once

#include "tabi/check/pattern.hpp"
#include "tabi/core/overlap.hpp"
#include "tabi/impl/check/solver.hpp"

namespace tabi::inline v3::detail {

class StrideChooser {
 public:
  // `like` is not empty.
  StrideChooser(Slot slot, const DLTensor& like, i64* values)
      : table_(*slot.table), pattern_(pattern_of(slot)), like_(like), values_(values) {}

  // False if it finds none by which the array does not overlap itself.
  TABI_SMALL bool choose(i64* strides) {
    for (u32 i = 0; i < pattern_.count; ++i) {
      extents_[i] = pattern_.folded(like_, i).extent;
      steps_[i] = fixed(i);
    }
    for (u32 i = pattern_.count; i-- != 0;) {
      if (steps_[i] == free) steps_[i] = fixed(i);
      if (steps_[i] == free) steps_[i] = least(i);
      // No stride is wrong on an axis of 1, but a kernel may hand it to a library that looks.
      i64 step = extents_[i] == 1 && steps_[i] <= 0 ? 1 : steps_[i];
      const int end = i + 1 < pattern_.count ? pattern_.axis_in(like_, i + 1) : like_.ndim;
      for (int axis = end; axis-- > pattern_.axis_in(like_, i);) {
        strides[axis] = step;
        if (step <= 0 || !multiply(step, like_.shape[axis])) return false;
      }
    }
    DLTensor t = like_;
    t.strides = strides;
    return !strides_overflow(t) && !may_overlap_itself(t);
  }

 private:
  enum : i64 { free = -1, most_padding = 4096 };

  // 0 if it has no value above that.
  i64 fixed(u32 i) const {
    const Axis& stride = pattern_.strides[i];
    if (stride.terms.count == 0) return stride.is_static() ? stride.constant : free;
    const Partial value = evaluate(table_.expression(stride), values_);
    if (value.undefined != Undefined::no) return 0;
    return value.is_known() ? (value.known > 0 ? value.known : 0) : free;
  }

  i64 least(u32 i) const {
    i64 step = 1;
    for (bool moved = true; std::exchange(moved, false);) {
      for (u32 other = 0; other < pattern_.count; ++other) {
        i64 end = steps_[other];
        if (end <= 0 || extents_[other] == 1) continue;
        if (!multiply(end, extents_[other]) || end > INT64_MAX / 2) return 0;
        const bool is_inside = extents_[i] == 1 ? other > i : steps_[other] / extents_[i] < step;
        if (end > step && is_inside) step = end, moved = true;
      }
    }
    if (pattern_.strides[i].terms.count == 0) return step;
    for (i64 tried = step; tried <= step + most_padding; ++tried) {
      Partial dim;
      const bool solved =
          solve(table_.expression(pattern_.strides[i]), tried, values_, dim) <= Problem::undecided;
      const bool allowed = solved && Tester{values_, false}.first_failure(table_) == nullptr;
      if (dim.unknown >= 0 && (!allowed || extents_[i] == 1)) values_[dim.unknown] = -1;
      if (allowed) return tried;
    }
    return 0;
  }

  const Table& table_;
  Pattern pattern_;
  const DLTensor& like_;
  i64* values_;
  // By the slot's dims, of which a Dims is one.
  i64 extents_[max_rank];
  i64 steps_[max_rank];
};

}  // namespace tabi::inline v3::detail
