#pragma once

#include <string>

#include "tabi/signature/signature.hpp"

namespace tabi::inline v3 {

/// Writes the C++ function type that has this signature, ready to paste after `using namespace
/// tabi`. A type has no room for defaults or a doc string, so those are lost.
TABI_COLD_API std::string to_cpp(const Signature& signature);

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/reflect/to_cpp.hpp"
#endif
