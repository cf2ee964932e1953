// Opening a shared library once, and noticing when its file has changed.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "tabi/impl/module/posix.hpp"
#include "tabi/impl/module/windows.hpp"

namespace tabi::inline v3::detail {

// A library is never closed, because the deleters of its results live in it.
class Library {
 public:
  // `path` names a file; no search path is used. Errors do not repeat it.
  TABI_HIDDEN TABI_SMALL static Result<Library> open(const std::string& path) {
    const Result<LocatedFile> file = locate_file(path);
    if (!file) return failure_of(file);

    // Recursive, because a plugin may load another as it starts.
    static std::recursive_mutex mutex;
    static auto& opened = *new std::vector<Opened>;
    const std::lock_guard lock(mutex);
    for (const Opened& earlier : opened) {
      if (!look_alike(earlier.file, *file)) continue;
      if (earlier.file.stamp == file->stamp) return Library(earlier.handle);
      return Failure{
          fail(ErrorCode::replaced,
               Text() << "the file has changed since it was loaded, and a plugin is never "
                         "unloaded; load the new version from a new file")};
    }
    Opened entry{*file, nullptr};
    const Result<void*> handle = open_library(*file);
    if (!handle) return failure_of(handle);
    entry.handle = *handle;
    opened.push_back(std::move(entry));
    return Library(*handle);
  }

  // Null unless the library defines the symbol itself.
  void* own_symbol(const char* name) const { return own_symbol_in(handle_, name); }

 private:
  struct Opened {
    LocatedFile file;
    void* handle;
  };

  explicit Library(void* handle) : handle_(handle) {}

  // The loader knows a library by its path and by its inode, and would give the old code.
  static bool look_alike(const LocatedFile& a, const LocatedFile& b) {
    return a.path == b.path || (a.stamp.inode != 0 && a.stamp.inode == b.stamp.inode &&
                                a.stamp.device == b.stamp.device);
  }

  void* handle_;
};

}  // namespace tabi::inline v3::detail
