#pragma once

#include <string>

#include "tabi/core/result.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3 {

/// The kind of JSON that `to_json` writes: tabi's own, or the subset that IREE reads as `iree.abi`.
enum class Dialect : u8 { tabi, iree };

/// For IREE, this drops what its reflection lacks, such as names of dims, signs, options and names
/// of results. It fails with `unsupported` for what has no weaker form there, such as a string, an
/// `Optional` or a `Writable` array.
TABI_COLD_API Result<std::string> to_json(const Signature& signature, Dialect dialect);

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/reflect/dialect.hpp"
#endif
