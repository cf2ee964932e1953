#pragma once

#include <algorithm>

#include "tabi/core/overlap.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3::detail {

template <class Range>
void sort_by_address(Range* first, Range* last) {
  const auto less = [](const Range& a, const Range& b) { return a.begin < b.begin; };
  // Large blocks are mapped from the top down.
  if (less(last[-1], *first)) std::reverse(first, last);
  if (!std::is_sorted(first, last, less)) std::sort(first, last, less);
}

TABI_API bool OutputRanges::sort() {
  Footprint* all = begin();
  sort_by_address(all, end_);
  return for_all(end_ - all - 1, [all](auto i) { return all[i].end <= all[i + 1].begin; });
}

TABI_API void MemoryIndex::order() {
  sort_by_address(regions_, regions_ + size_);
  for (size_t i = 1; i < size_; ++i) {
    Region& own = regions_[i];
    const Region& before = regions_[i - 1];
    if (own.end > before.end) {
      own.second_end = before.end;
    } else {
      own = {own.begin, before.furthest, before.end,
             own.end > before.second_end ? own.end : before.second_end};
    }
  }
}

}  // namespace tabi::inline v3::detail
