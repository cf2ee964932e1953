// Files and shared libraries on Windows. Paths are UTF-8, and errors do not repeat them.
#pragma once

#ifdef _WIN32

#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>
#include <type_traits>

#include "tabi/core/path.hpp"
#include "tabi/impl/module/file.hpp"

// As <windows.h> has them, which would bring its macros to every user.
struct HINSTANCE__;
struct _SECURITY_ATTRIBUTES;
extern "C" {
__declspec(dllimport) HINSTANCE__* __stdcall LoadLibraryExW(const wchar_t*, void*, unsigned long);
__declspec(dllimport) std::intptr_t(__stdcall* __stdcall GetProcAddress(HINSTANCE__*,
                                                                        const char*))();
__declspec(dllimport) HINSTANCE__* __stdcall GetModuleHandleA(const char*);
__declspec(dllimport) unsigned long __stdcall GetLastError();
__declspec(dllimport) int __stdcall SetThreadErrorMode(unsigned long, unsigned long*);
__declspec(dllimport) void* __stdcall CreateFileW(const wchar_t*, unsigned long, unsigned long,
                                                  _SECURITY_ATTRIBUTES*, unsigned long,
                                                  unsigned long, void*);
__declspec(dllimport) void* __stdcall CreateFileMappingW(void*, _SECURITY_ATTRIBUTES*,
                                                         unsigned long, unsigned long,
                                                         unsigned long, const wchar_t*);
__declspec(dllimport) void* __stdcall MapViewOfFile(
    void*, unsigned long, unsigned long, unsigned long,
    std::conditional_t<sizeof(void*) == 8, unsigned long long, unsigned long>);
__declspec(dllimport) int __stdcall UnmapViewOfFile(const void*);
__declspec(dllimport) int __stdcall CloseHandle(void*);
}

namespace tabi::inline v3::detail {

TABI_COLD Result<LocatedFile> locate_file(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code code = std::make_error_code(std::errc::no_such_file_or_directory);
  fs::path file;
  if (!path.empty() && is_path(path)) file = fs::canonical(native_path(path), code);
  // Microsoft's library has other words for it.
  if (code == std::errc::no_such_file_or_directory)
    return refuse_missing("No such file or directory");
  if (code) return refuse_missing(code.message());
  if (!fs::is_regular_file(file, code)) return refuse_irregular(fs::is_directory(file, code));
  const auto size = static_cast<i64>(fs::file_size(file, code));
  const i64 modified = fs::last_write_time(file, code).time_since_epoch().count();
  if (code) return refuse_missing(code.message());
  return unless_lfs_pointer({text_of(file), {0, 0, size, 0, modified}});
}

// What can end the folder in a path.
inline constexpr char folder_ends[] = "/\\:";

inline void unmap_file(void* data, size_t /*size*/) { ::UnmapViewOfFile(data); }

// Read-only. `size` is not 0. It fails if the file has become shorter.
TABI_COLD Result<FileBytes> map_file(const std::string& path, size_t size) {
  constexpr unsigned long to_read = 0x80000000;   // GENERIC_READ
  constexpr unsigned long sharing = 0x1 | 0x4;    // FILE_SHARE_READ, FILE_SHARE_DELETE
  constexpr unsigned long existing = 3;           // OPEN_EXISTING
  constexpr unsigned long read_only_pages = 0x2;  // PAGE_READONLY
  constexpr unsigned long read_only_view = 0x4;   // FILE_MAP_READ
  const std::filesystem::path name = native_path(path);
  void* file = ::CreateFileW(name.c_str(), to_read, sharing, nullptr, existing, 0, nullptr);
  if (reinterpret_cast<std::intptr_t>(file) == -1)
    return refuse_missing(std::system_category().message(static_cast<int>(::GetLastError())));
  void* mapping = ::CreateFileMappingW(file, nullptr, read_only_pages, 0, 0, nullptr);
  void* data = mapping != nullptr ? ::MapViewOfFile(mapping, read_only_view, 0, 0, size) : nullptr;
  const auto cause = static_cast<int>(::GetLastError());
  // The view holds on to both.
  if (mapping != nullptr) ::CloseHandle(mapping);
  ::CloseHandle(file);
  if (data != nullptr) return adopt_mapping<unmap_file>(data, size);
  return refuse_unmappable(std::system_category().message(cause));
}

TABI_COLD Result<void*> open_library(const LocatedFile& file) {
  constexpr unsigned long no_dialog = 0x1;         // SEM_FAILCRITICALERRORS
  constexpr unsigned long search_beside_it = 0x8;  // LOAD_WITH_ALTERED_SEARCH_PATH
  std::filesystem::path path = native_path(file.path).make_preferred();
  // Without an extension the loader would add .dll.
  if (!path.has_extension()) path += L'.';
  unsigned long mode = 0;
  ::SetThreadErrorMode(no_dialog, &mode);
  void* handle = ::LoadLibraryExW(path.c_str(), nullptr, search_beside_it);
  const auto cause = static_cast<int>(::GetLastError());
  ::SetThreadErrorMode(mode, nullptr);
  if (handle != nullptr) return handle;
  return refuse_unloadable(std::system_category().message(cause));
}

inline void* loaded_library(const char* name) { return ::GetModuleHandleA(name); }

inline void* own_symbol_in(void* library, const char* name) {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HINSTANCE__*>(library), name));
}

}  // namespace tabi::inline v3::detail

#endif
