#pragma once

#include <string>
#include <string_view>
#include <tabi/core/warning.hpp>
#include <vector>

namespace test {

// Collects warnings while it lives.
struct Warnings {
  Warnings() { all.clear(); }
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings() { tabi::set_warning_handler(before); }

  static inline std::vector<std::string> all;
  tabi::WarningHandler before =
      tabi::set_warning_handler([](std::string_view text) { all.emplace_back(text); });
};

}  // namespace test
