// Files and shared libraries on Linux, macOS and the like. Errors do not repeat the path.
#pragma once

#ifndef _WIN32

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#ifdef __GLIBC__
#include <link.h>
#endif

#include "tabi/impl/module/file.hpp"

namespace tabi::inline v3::detail {

inline FileStamp stamp_of(const struct stat& status) {
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  return {static_cast<u64>(status.st_dev), status.st_ino, status.st_size, modified.tv_sec,
          modified.tv_nsec};
}

TABI_SMALL inline Result<LocatedFile> locate_file(const std::string& path) {
  const struct Free {
    char* text;
    ~Free() { std::free(text); }
  } file{path.find('\0') == std::string::npos ? ::realpath(path.c_str(), nullptr)
                                              : (errno = ENOENT, nullptr)};
  struct stat status{};
  if (file.text == nullptr || ::stat(file.text, &status) != 0) {
    return refuse_missing(std::strerror(errno));  // NOLINT(concurrency-mt-unsafe)
  }
  if (!S_ISREG(status.st_mode)) return refuse_irregular(S_ISDIR(status.st_mode));
  return unless_lfs_pointer({file.text, stamp_of(status)});
}

// What can end the folder in a path.
TABI_HIDDEN inline constexpr char folder_ends[] = "/";

inline void unmap_file(void* data, size_t size) { ::munmap(data, size); }

// Read-only. `size` is not 0.
TABI_SMALL inline Result<FileBytes> map_file(const std::string& path, size_t size) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr)
    return refuse_missing(std::strerror(errno));  // NOLINT(concurrency-mt-unsafe)
  // Another file may have taken its place, and to read past the end of that is SIGBUS.
  struct stat status{};
  const bool same =
      ::fstat(::fileno(file), &status) == 0 && static_cast<u64>(status.st_size) == size;
  void* data = same ? ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, ::fileno(file), 0) : MAP_FAILED;
  const int cause = errno;
  static_cast<void>(std::fclose(file));
  if (data != MAP_FAILED) return adopt_mapping<unmap_file>(data, size);
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  return refuse_unmappable(same ? std::strerror(cause) : "it changed while it was opened");
}

// How long the file must be for the loader to map it; 0 if unknown. glibc takes a shorter one on
// trust, and the process dies of SIGBUS.
inline u64 mapped_size([[maybe_unused]] const char* path) {
  u64 needed = 0;
#ifdef __GLIBC__
  std::FILE* file = std::fopen(path, "rbe");
  if (file == nullptr) return 0;
  ElfW(Ehdr) header;
  ElfW(Phdr) segment;
  if (std::fread(&header, sizeof header, 1, file) == 1 &&
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_phentsize == sizeof segment &&
      std::fseek(file, static_cast<long>(header.e_phoff), SEEK_SET) == 0) {
    for (int i = 0; i < header.e_phnum && std::fread(&segment, sizeof segment, 1, file) == 1; ++i) {
      const u64 end = segment.p_offset + segment.p_filesz;
      if (segment.p_type == PT_LOAD && end > needed) needed = end;
    }
  }
  static_cast<void>(std::fclose(file));
#endif
  return needed;
}

TABI_SMALL inline Result<void*> open_library(const LocatedFile& file) {
  const i64 size = file.stamp.size;
  if (const u64 needed = mapped_size(file.path.c_str()); needed > static_cast<u64>(size)) {
    return Failure{fail(ErrorCode::not_plugin, Text()
                                                   << "the library is truncated: expected at least "
                                                   << needed << " bytes, found " << size)};
  }
  if (void* handle = ::dlopen(file.path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  return refuse_unloadable(::dlerror());  // NOLINT(concurrency-mt-unsafe): it is per thread
}

// Null unless the process has loaded a library of that name. It then stays loaded.
inline void* loaded_library(const char* name) {
  return ::dlopen(name, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
}

// dlsym also searches what the library depends on.
inline void* own_symbol_in(void* library, const char* name) {
  void* address = ::dlsym(library, name);
  Dl_info info{};
  if (address == nullptr || ::dladdr(address, &info) == 0) return nullptr;
  // The default on macOS is RTLD_GLOBAL, which would lend this library's symbols to later ones.
  void* definer = ::dlopen(info.dli_fname, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  if (definer != nullptr) ::dlclose(definer);
  return definer == library ? address : nullptr;
}

}  // namespace tabi::inline v3::detail

#endif
