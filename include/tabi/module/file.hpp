// What tabi needs to know of a file before it gives that to a loader.
#pragma once

#include <string>

#include "tabi/core/result.hpp"

namespace tabi::inline v2::detail {

// Tells one version of a file from another.
struct FileStamp {
  u64 device;
  u64 inode;  // 0 if unknown
  i64 size;
  i64 seconds;
  i64 nanoseconds;

  bool operator==(const FileStamp&) const = default;
};

struct LocatedFile {
  std::string path;  // absolute, with no symbolic link
  FileStamp stamp;
};

TABI_COLD Failure refuse_missing(std::string_view cause) {
  return {fail(ErrorCode::not_found, Text() << "cannot open the file: " << cause)};
}

TABI_COLD Failure refuse_irregular() {
  return {fail(ErrorCode::not_plugin, Text() << "expected a regular file, found something else")};
}

TABI_COLD Failure refuse_unloadable(std::string_view cause) {
  return {fail(ErrorCode::not_plugin,
               Text() << "cannot be loaded as a shared library: " << Escaped{cause})};
}

}  // namespace tabi::inline v2::detail
