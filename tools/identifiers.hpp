// C++ identifiers for a model's names, which may be any text.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace tool {

// Whether it is a valid identifier, and no keyword.
bool is_usable(std::string_view name);

// The nearest that is usable, and not likely to be a macro.
std::string identifier_for(std::string_view name);
// The same for a type: `past_key_values` gives `PastKeyValues`.
std::string type_name_for(std::string_view name);

// Identifiers that must all differ.
class Scope {
 public:
  // `wanted` itself if it is free, and otherwise that with a number.
  std::string take(const std::string& wanted);
  void reserve(const std::string& name) { taken_.insert(name); }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> last_number_;
};

}  // namespace tool
