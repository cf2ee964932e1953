#pragma once

#include <ostream>
#include <span>

#include "load.hpp"

namespace tool {

// Prints a line for each function, and under it the callers of the old one that the new one would
// fail. Gives whether there are none.
bool print_differences(std::span<const Function> before, std::span<const Function> after,
                       std::ostream& out);

}  // namespace tool
