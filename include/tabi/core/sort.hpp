#pragma once

#include "tabi/core/config.hpp"

namespace tabi::inline v1::detail {

// Heapsort over indices: in place, without <algorithm>, and linear if they are in order already.
template <class Less, class Swap>
void sort_indices(size_t count, Less less, Swap swap) {
  size_t sorted = 1;
  while (sorted < count && !less(sorted, sorted - 1)) ++sorted;
  if (sorted >= count) return;
  for (size_t start = count / 2, end = count; end > 1;) {
    if (start > 0) {
      --start;
    } else {
      swap(0, --end);
    }
    for (size_t at = start, child = 0; (child = (2 * at) + 1) < end; at = child) {
      if (child + 1 < end && less(child, child + 1)) ++child;
      if (!less(at, child)) break;
      swap(at, child);
    }
  }
}

}  // namespace tabi::inline v1::detail
