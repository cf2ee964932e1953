#pragma once

#include <string>

#include "tabi/core/value.hpp"

namespace tabi::inline v3 {

/// Gives the tensors of a safetensors file by their names. A path that ends in `.json` is the index
/// of a sharded set, and gives the tensors that its `weight_map` lists.
///
/// They are read-only, row-major and in host memory. The file is mapped and not copied, so it must
/// not change while any of them lives, and each keeps the mapping alive. Only a tensor whose data
/// is not aligned to its element type is copied.
///
/// Fails with `not_found` if a file cannot be opened, is a folder or is a Git LFS pointer. Fails
/// with `malformed` if one is truncated or breaks the format's rules, or if an index names a file
/// outside its folder or a tensor that the file lacks. Fails with `unsupported` for an unknown
/// element type, and with `limit` for a header or an index of more than 100,000,000 bytes.
TABI_COLD_API Result<Dict> load_safetensors(const std::string& path);

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/module/safetensors.hpp"
#endif
