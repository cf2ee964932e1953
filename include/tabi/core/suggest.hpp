#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "tabi/core/text.hpp"

namespace tabi::inline v3::detail {

// Keeps the name that is nearest to an unknown one, if any is near.
class Suggestion {
 public:
  explicit Suggestion(std::string_view unknown)
      : unknown_(unknown), distance_((unknown.size() / 2) + 2) {}

  TABI_COLD void consider(std::string_view name) {
    if (name.size() > longest || unknown_.size() > longest) return;
    const bool is_nested = has_prefix_before(name, unknown_) || has_prefix_before(unknown_, name);
    const size_t distance = is_nested ? 1 : edits_to(name);
    if (distance >= distance_ || distance >= (std::max)(name.size(), unknown_.size())) return;
    // Another layer's weight is spelt much the same, and would pass every check.
    const std::string theirs = numbers_in(name);
    const std::string own = numbers_in(unknown_);
    if (theirs != own && (is_nested || !(theirs.empty() || own.empty()))) return;
    distance_ = distance;
    nearest_ = name;
  }

  // Prints nothing if no name is near.
  friend void print(Text& out, const Suggestion& suggestion) {
    if (!suggestion.nearest_.empty()) {
      out << " (did you mean " << Quoted{suggestion.nearest_} << "?)";
    }
  }

 private:
  enum : size_t { longest = 128 };

  // As "model.head" has before "head".
  static bool has_prefix_before(std::string_view name, std::string_view end) {
    return name.size() > end.size() && name.ends_with(end) &&
           name[name.size() - end.size() - 1] == '.';
  }

  // Each run of digits, after a space.
  static std::string numbers_in(std::string_view name) {
    std::string numbers;
    bool in_number = false;
    for (const char c : name) {
      const bool was_in_number = std::exchange(in_number, c >= '0' && c <= '9');
      if (in_number) numbers.append(was_in_number ? "" : " ") += c;
    }
    return numbers;
  }

  // Levenshtein's, by one row.
  size_t edits_to(std::string_view name) const {
    size_t row[longest + 1];
    for (size_t j = 0; j <= name.size(); ++j) row[j] = j;
    for (const char c : unknown_) {
      size_t diagonal = row[0]++;
      for (size_t j = 1; j <= name.size(); ++j) {
        const size_t best =
            (std::min)({row[j] + 1, row[j - 1] + 1, diagonal + (c == name[j - 1] ? 0 : 1)});
        diagonal = std::exchange(row[j], best);
      }
    }
    return row[name.size()];
  }

  std::string_view unknown_;
  size_t distance_;
  std::string_view nearest_;
};

}  // namespace tabi::inline v3::detail
