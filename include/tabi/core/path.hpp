// Paths are strings: UTF-8 on Windows, and any bytes elsewhere.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tabi/core/text.hpp"

namespace tabi::inline v3::detail {

// Whether the text could name a file.
inline bool is_path(std::string_view text) {
#ifdef _WIN32
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(utf8_length(rest))) {
    if (utf8_length(rest) == 0) return false;
  }
#endif
  return text.find('\0') == std::string_view::npos;
}

// `text` is a path.
inline std::filesystem::path native_path(std::string_view text) {
#ifdef _WIN32
  return std::u8string(text.begin(), text.end());
#else
  return text;
#endif
}

inline std::string text_of(const std::filesystem::path& path) {
#ifdef _WIN32
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
#else
  return path.native();
#endif
}

}  // namespace tabi::inline v3::detail
