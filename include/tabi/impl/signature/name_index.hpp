#pragma once

#include <map>
#include <string_view>

#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// One type for every set or order of names, since each file that includes it pays for each type.
// A tree, so that no choice of names is slow.
using NameIndex = std::map<std::string_view, u32>;

// The items of a record that have names.
TABI_OUTLINE NameIndex names_in(Slot record) {
  NameIndex names;
  for (u32 i = 0; has_items(record->kind) && i < record.size(); ++i) {
    if (record[i]->named) names.try_emplace(record[i].name(), i);
  }
  return names;
}

}  // namespace tabi::inline v3::detail
