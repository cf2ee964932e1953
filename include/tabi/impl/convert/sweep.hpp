// Where each element lies in two tensors of one shape.
#pragma once

#include "tabi/core/dlpack.hpp"

namespace tabi::inline v3::detail {

TABI_HOST_DEVICE constexpr i64 lesser(i64 a, i64 b) { return a < b ? a : b; }

// The axes, innermost first, without those of 1 and with those that lie end to end made one. It is
// plain data, so that a device can be given a copy.
struct Sweep {
  // Strides and offsets count elements.
  struct Axis {
    i64 extent;
    i64 from;
    i64 to;
  };
  struct Offsets {
    i64 from;
    i64 to;
  };

  Sweep(const DLTensor& from, const DLTensor& to) : count(element_count(from)) {
    // There are always two, so that any tensor is a stack of matrices.
    axes[0] = {1, 1, 1};
    axes[1] = {1, 0, 0};
    for (int axis = count != 0 ? from.ndim : 0; axis-- > 0;) {
      const Axis next{from.shape[axis], stride_of(from, axis), stride_of(to, axis)};
      if (next.extent == 1) continue;
      Axis& last = axes[rank > 0 ? rank - 1 : 0];
      if (next.from == last.from * last.extent && next.to == last.to * last.extent && rank > 0) {
        last.extent *= next.extent;
      } else {
        axes[rank++] = next;
      }
    }
    if (rank < 2) rank = 2;
  }

  // Of the element with a row-major `index` among the axes from `first` outward.
  TABI_HOST_DEVICE Offsets locate(i64 index, int first = 0) const {
    Offsets at{0, 0};
    for (int i = first; index != 0; ++i) {
      const Axis& axis = axes[i];
      const i64 outer = index < axis.extent ? 0 : index / axis.extent;
      at.from += (index - (outer * axis.extent)) * axis.from;
      at.to += (index - (outer * axis.extent)) * axis.to;
      index = outer;
    }
    return at;
  }

  i64 count;
  int rank = 0;
  Axis axes[max_rank];
};

}  // namespace tabi::inline v3::detail
