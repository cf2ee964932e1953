#pragma once

#include <string>

#include "tabi/typed/export.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3::detail {

TABI_COLD_API Exported export_as(const Signature& signature, TabiFunctionEx function) {
  // Both last as long as the library.
  const std::string json = to_json(signature);
  auto* text = new char[json.size() + 1]();
  json.copy(text, json.size());
  function.base.signature = text;
  static_cast<void>(Ref<>(owner_of(signature)).leak());
  return {function, &table_of(signature), abi_minor_for(table_of(signature))};
}

}  // namespace tabi::inline v3::detail
