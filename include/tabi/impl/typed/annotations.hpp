#pragma once

#include <string_view>
#include <utility>

#include "tabi/impl/signature/defaults.hpp"
#include "tabi/typed/annotations.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3::detail {

TABI_COLD_API Signature with_default(const Signature& signature, u32 argument,
                                     const TabiValue& value) {
  Builder copy = copy_of(table_of(signature));
  raise_if(add_default(copy, argument, value));
  return {{}, std::move(copy)};
}

TABI_COLD_API Signature with_doc(const Signature& signature, std::string_view doc) {
  Builder copy = copy_of(table_of(signature));
  copy.doc = copy.add_text(doc);
  return {{}, std::move(copy)};
}

}  // namespace tabi::inline v3::detail
