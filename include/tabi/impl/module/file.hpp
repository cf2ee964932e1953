// What tabi needs to know of a file before it maps that, or gives it to a loader.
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

// `owner` keeps them alive.
struct FileBytes {
  std::string_view bytes;
  Ref<> owner;
};

struct FileMapping {
  TabiObject object;
  void* data;
  size_t size;
};

// Takes over a mapping, which `Unmap(data, size)` ends: now, if memory runs out.
template <auto Unmap>
Result<FileBytes> adopt_mapping(void* data, size_t size) {
  auto* made = new_object<FileMapping>(0, [](TabiObject* object) {
    const auto* mapping = reinterpret_cast<FileMapping*>(object);
    Unmap(mapping->data, mapping->size);
    free_object(object);
  });
  if (made == nullptr) return Unmap(data, size), Failure{no_memory()};
  made->data = data;
  made->size = size;
  return FileBytes{{static_cast<const char*>(data), size}, Ref<>(&made->object)};
}

TABI_COLD Failure refuse_missing(std::string_view cause) {
  return {fail(ErrorCode::not_found, Text() << "cannot open the file: " << cause)};
}

TABI_COLD Failure refuse_irregular(bool is_folder) {
  return {fail(ErrorCode::not_plugin, Text() << "expected a regular file, found "
                                             << (is_folder ? "a folder" : "something else"))};
}

TABI_COLD Failure refuse_unmappable(std::string_view cause) {
  return {fail(ErrorCode::failed, Text() << "cannot map the file: " << Escaped{cause})};
}

// A clone made without Git LFS has a few lines of text in place of each large file.
TABI_COLD TabiError* check_not_lfs_pointer(std::string_view start) {
  if (!start.starts_with("version https://git-lfs.github.com/spec/")) return nullptr;
  return fail(ErrorCode::not_plugin,
              Text() << "is a Git LFS pointer; get the file itself with `git lfs pull`");
}

TABI_COLD Result<LocatedFile> unless_lfs_pointer(LocatedFile file) {
  char start[64] = {};
  size_t count = 0;
  if (std::FILE* opened = file.stamp.size < 1024 ? std::fopen(file.path.c_str(), "rb") : nullptr) {
    count = std::fread(start, 1, sizeof start, opened);
    static_cast<void>(std::fclose(opened));
  }
  if (TabiError* error = check_not_lfs_pointer({start, count})) return Failure{error};
  return file;
}

TABI_COLD Failure refuse_unloadable(std::string_view cause) {
  return {fail(ErrorCode::not_plugin,
               Text() << "cannot be loaded as a shared library: " << Escaped{cause})};
}

}  // namespace tabi::inline v3::detail
