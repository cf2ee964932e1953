#pragma once

#include <string>
#include <vector>

#include "load.hpp"

namespace tool {

struct HeaderOptions {
  std::string name_space;
  // These two have names of the model's, or the paths that those start with.
  std::vector<std::string> outputs;   // the only ones to declare, unless there are none
  std::vector<std::string> writable;  // inputs
  std::vector<std::string> dynamic;   // dims that are to have no name, and so are not checked
};

// The text of a header with a function type for each function. `origin` is for its first comment.
tabi::Result<std::string> header_for(const std::string& origin,
                                     const std::vector<Function>& functions,
                                     const HeaderOptions& options);

}  // namespace tool
