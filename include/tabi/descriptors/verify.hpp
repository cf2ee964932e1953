#pragma once

#include "tabi/check/fast_check.hpp"
#include "tabi/descriptors/lower.hpp"

namespace tabi::inline v3::detail {

// Checks one value on its own. `label` starts the path of an error.
template <class D>
TABI_INLINE TabiError* verify(const TabiValue& cell, const char* label, Role role) {
  if (FastCheck<Alone<D>>().args(nullptr, &cell)) [[likely]] {
    return nullptr;
  }
  return check_value({label, role, slot_of<D>(), &cell});
}

}  // namespace tabi::inline v3::detail
