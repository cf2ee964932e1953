#pragma once

#include <ostream>

#include "load.hpp"

namespace tool {

// A function's inputs, outputs and conditions, one to a line.
void print_tree(const std::string& name, const tabi::Signature& signature, std::ostream& out);

}  // namespace tool
