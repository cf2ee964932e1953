#pragma once

#include <vector>

#include "header.hpp"

namespace tool {

// The functions as a caller is to declare them, with the options applied. One that matches nothing
// is an error.
tabi::Result<std::vector<Function>> as_declared(const std::vector<Function>& functions,
                                                const HeaderOptions& options);

}  // namespace tool
