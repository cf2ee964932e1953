// Numbers from text, whatever the locale.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "tabi/core/config.hpp"

namespace tabi::inline v3::detail {

// The value of a string of decimal digits; -1 if it is anything else, or above INT64_MAX.
inline i64 whole_number(std::string_view digits) {
  i64 value = -1;
  const char* begin = digits.data();
  const char* end = begin + digits.size();
  const bool whole = std::from_chars(begin, end, value).ptr == end;
  return whole && !digits.starts_with('-') ? value : -1;
}

// A JSON number. The point is moved into the exponent, because strtod takes the C locale's.
inline f64 real_number(std::string_view text) {
  const size_t e = text.substr(0, text.find_first_of("eE")).size();
  std::string digits(text.substr(0, e));
  i64 exponent = 0;
  if (e < text.size()) {
    const i64 size = whole_number(text.substr(text.find_first_not_of("+-", e + 1)));
    exponent = (size < 0 || size > INT32_MAX ? INT32_MAX : size) * (text[e + 1] == '-' ? -1 : 1);
  }
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    exponent -= static_cast<i64>(digits.erase(point, 1).size() - point);
  }
  return std::strtod((digits + 'e' + std::to_string(exponent)).c_str(), nullptr);
}

}  // namespace tabi::inline v3::detail
