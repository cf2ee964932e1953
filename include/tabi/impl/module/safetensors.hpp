#pragma once

#include <bit>
#include <string>

#include "tabi/impl/module/checkpoint.hpp"
#include "tabi/impl/module/posix.hpp"
#include "tabi/impl/module/windows.hpp"
#include "tabi/module/safetensors.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3 {
namespace detail {

TABI_SMALL inline Result<FileBytes> open_checkpoint(const std::string& path) {
  const Result<LocatedFile> file = locate_file(path);
  if (!file) return Error(ErrorCode::not_found, file.error().what());
  const auto size = static_cast<size_t>(file->stamp.size);
  if (static_cast<i64>(size) != file->stamp.size) return refuse_unmappable("it is too large");
  return size != 0 ? map_file(file->path, size) : FileBytes{};
}

}  // namespace detail

TABI_COLD_API Result<Dict> load_safetensors(const std::string& path) {
  using namespace detail;
  if constexpr (std::endian::native != std::endian::little)
    return Error(ErrorCode::unsupported, "safetensors files need a little-endian machine");
  const auto load = [&path]() -> Result<Dict> {
    const Result<FileBytes> file = open_checkpoint(path);
    if (!file) return failure_of(file);
    // Beside the path as it is given, and not beside what that links to.
    const auto open = [&path](const std::string& shard) {
      return open_checkpoint(path.substr(0, path.find_last_of(folder_ends) + 1) + shard);
    };
    Dict all;
    TabiError* error = path.ends_with(".json") ? read_shards(file->bytes, open, all)
                                               : Checkpoint::read(*file, nullptr, all);
    if (error != nullptr) return Failure{error};
    return all;
  };
  Result<Dict> loaded = guarded(load, [](TabiError* error) { return Failure{error}; });
  if (loaded) return loaded;
  return Failure{fail_in(path.empty() ? "\"\"" : path, failure_of(loaded).error)};
}

}  // namespace tabi::inline v3
