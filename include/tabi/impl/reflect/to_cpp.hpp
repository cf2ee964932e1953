#pragma once

#include <string>

#include "tabi/impl/reflect/cpp_writer.hpp"
#include "tabi/reflect/to_cpp.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3 {

TABI_COLD_API std::string to_cpp(const Signature& signature) {
  detail::Text text;
  detail::CppWriter(text).signature(detail::table_of(signature));
  return detail::take_string(text);
}

}  // namespace tabi::inline v3
