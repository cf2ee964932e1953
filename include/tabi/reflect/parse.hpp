#pragma once

#include <string_view>

#include "tabi/core/result.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3 {

/// Reads JSON reflection in either `Dialect`, or an `iree.abi.declaration`. The text may be escaped
/// as in an MLIR file, and need not outlive the result. Fails with `parse`, and gives the line, the
/// column and the cause. Fails with `version` for an unknown version of the format, and with
/// `limit` for text that is too large or too deep.
TABI_COLD_API Result<Signature> parse_signature(std::string_view text);

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/reflect/parse.hpp"
#endif
