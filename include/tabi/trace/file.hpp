// The operating system's part in recordings.
#pragma once

#ifdef _WIN32
#include <io.h>
#include <process.h>
#else
#include <unistd.h>
#endif

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <utility>

#include "tabi/core/error.hpp"
#include "tabi/core/path.hpp"

// Microsoft's library deprecates strerror and _wfopen, and /sdl makes that an error.
#ifdef _MSC_VER
#pragma warning(push)
#pragma warning(disable : 4996)
#endif

namespace tabi::inline v3::detail {

#ifdef _WIN32
// Making one may throw, so that is done before any file is touched.
struct FileName {
  explicit FileName(const char* text) : path(native_path(text)) {}
  std::filesystem::path path;
};

inline int process_id() { return ::_getpid(); }
inline bool reach_disk(std::FILE* file) { return ::_commit(::_fileno(file)) == 0; }
inline std::FILE* open_file(const FileName& name, bool create) {
  return ::_wfopen(name.path.c_str(), create ? L"wb" : L"rb");
}
inline int rename_file(const FileName& from, const FileName& to) {
  return ::_wrename(from.path.c_str(), to.path.c_str());
}
inline int remove_file(const FileName& name) { return ::_wremove(name.path.c_str()); }
#else
using FileName = const char*;

inline int process_id() { return ::getpid(); }
inline bool reach_disk(std::FILE* file) { return ::fsync(::fileno(file)) == 0; }
inline std::FILE* open_file(FileName name, bool create) {
  return std::fopen(name, create ? "wbx" : "rb");
}
inline int rename_file(FileName from, FileName to) { return std::rename(from, to); }
inline int remove_file(FileName name) { return std::remove(name); }
#endif

// About `errno`.
TABI_COLD TabiError* refuse_file(const char* verb, ErrorCode code = ErrorCode::failed) {
  const char* cause = std::strerror(errno);  // NOLINT(concurrency-mt-unsafe)
  return fail(code, Text() << "cannot " << verb << " the file: " << cause);
}

class File {
 public:
  enum Mode : bool { existing, fresh };

  File(const FileName& name, Mode mode) : file_(open_file(name, mode == fresh)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (file_ != nullptr) static_cast<void>(std::fclose(file_));
  }

  explicit operator bool() const { return file_ != nullptr; }

  TabiError* read(void* to, size_t size) {
    if (std::fread(to, 1, size, file_) == size) return nullptr;
    if (std::ferror(file_) != 0) return refuse_file("read");
    return fail(ErrorCode::malformed, Text() << "the file was truncated while it was read");
  }

  TabiError* write(std::string_view bytes) {
    const bool whole = std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size();
    return whole ? nullptr : refuse_file("write");
  }

  // Some file systems find out only now that they are full.
  TabiError* finish() {
    const bool safe = std::fflush(file_) == 0 && reach_disk(file_) &&
                      std::fclose(std::exchange(file_, nullptr)) == 0;
    return safe ? nullptr : refuse_file("write");
  }

 private:
  std::FILE* file_;
};

// The file that `fill(File&)` writes appears at `path` whole, or not at all.
template <class Fill>
TabiError* write_whole(const char* path, const Fill& fill) {
  Text draft;
  if (!(draft << path << ".partial" << '\0').complete()) return no_memory();
  const FileName partial(draft.view().data());
  const FileName whole(path);
  TabiError* error = nullptr;
  {
    File file(partial, File::fresh);
    if (!file) return refuse_file("create");
    error = fill(file);
    if (error == nullptr) error = file.finish();
  }
  if (error == nullptr && rename_file(partial, whole) != 0) error = refuse_file("rename");
  if (error != nullptr) static_cast<void>(remove_file(partial));
  return error;
}

}  // namespace tabi::inline v3::detail

#ifdef _MSC_VER
#pragma warning(pop)
#endif
