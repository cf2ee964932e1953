// What tabi needs to know of a file before it gives that to a loader.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "tabi/core/result.hpp"

namespace tabi::inline v3::detail {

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

// A clone made without Git LFS has a few lines of text in place of each large file.
TABI_COLD Result<LocatedFile> unless_lfs_pointer(LocatedFile file) {
  constexpr std::string_view mark = "version https://git-lfs.github.com/spec/";
  char start[mark.size()] = {};
  if (std::FILE* opened = file.stamp.size < 1024 ? std::fopen(file.path.c_str(), "rb") : nullptr) {
    if (std::fread(start, sizeof start, 1, opened) != 1) start[0] = '\0';
    static_cast<void>(std::fclose(opened));
  }
  if (std::string_view(start, sizeof start) != mark) return file;
  return Failure{fail(ErrorCode::not_plugin,
                      Text() << "is a Git LFS pointer; get the file itself with `git lfs pull`")};
}

TABI_COLD Failure refuse_unloadable(std::string_view cause) {
  return {fail(ErrorCode::not_plugin,
               Text() << "cannot be loaded as a shared library: " << Escaped{cause})};
}

}  // namespace tabi::inline v3::detail
