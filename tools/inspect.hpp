#pragma once

#include <ostream>

#include "load.hpp"

namespace tool {

enum class Format : tabi::u8 { tree, text, json, iree, cpp };

// A tree has a function's inputs, outputs and conditions, one to a line. The other formats take one
// line. It fails, and prints nothing, if the format cannot hold the signature.
tabi::Result<void> print_function(const std::string& name, const tabi::Signature& signature,
                                  Format format, std::ostream& out);

}  // namespace tool
