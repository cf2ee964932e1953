#pragma once

#include <algorithm>

#include "tabi/core/heap.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3::detail {

TABI_API void sort_by_key(TabiList& dict) {
  struct Entry {
    TabiValue key;
    TabiValue value;
  };
  auto* first = reinterpret_cast<Entry*>(dict.items);
  Entry* last = first + (dict.size / 2);
  const auto less = [](const Entry& a, const Entry& b) {
    return string_in(a.key) < string_in(b.key);
  };
  if (!std::is_sorted(first, last, less)) std::sort(first, last, less);
}

}  // namespace tabi::inline v3::detail
