#pragma once

#include <utility>

#include "tabi/core/config.hpp"

namespace tabi::inline v3::detail {

template <class Less, class Swap>
void heapsort(size_t first, size_t count, const Less& less, const Swap& swap) {
  for (size_t start = count / 2, end = count; end > 1;) {
    if (start > 0) {
      --start;
    } else {
      swap(first, first + --end);
    }
    for (size_t at = start, child = 0; (child = (2 * at) + 1) < end; at = child) {
      if (child + 1 < end && less(first + child, first + child + 1)) ++child;
      if (!less(first + at, first + child)) break;
      swap(first + at, first + child);
    }
  }
}

// Quicksort is kinder to the caches, and heapsort bounds the time once `splits` are used up.
template <class Less, class Swap>
void introsort(size_t first, size_t end, int splits, const Less& less, const Swap& swap) {
  for (; end - first > 16 && splits > 0; --splits) {
    swap(first, (first + end) / 2);
    size_t low = first;
    size_t high = end;
    for (;; swap(low, high)) {
      ++low;
      while (low < end && less(low, first)) ++low;
      while (less(first, --high)) continue;
      if (low >= high) break;
    }
    swap(first, high);
    introsort(high + 1, std::exchange(end, high), splits - 1, less, swap);
  }
  heapsort(first, end - first, less, swap);
}

// By `less(i, j)` and `swap(i, j)`: in place, without <algorithm>, and linear if already in order.
template <class Less, class Swap>
void sort_indices(size_t count, Less less, Swap swap) {
  size_t sorted = 1;
  while (sorted < count && !less(sorted, sorted - 1)) ++sorted;
  if (sorted < count) introsort(0, count, 48, less, swap);
}

}  // namespace tabi::inline v3::detail
