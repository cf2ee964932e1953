// Making a shared library a plugin.
#pragma once

#include <new>

#include "tabi/abi.h"
#include "tabi/typed/entry.hpp"

namespace tabi::inline v2::detail {

// One exported function. Each library links its own into a list as it loads.
struct TABI_HIDDEN Export {
  // Holding the entry point's address makes the compiler emit it, in libraries that export only.
  Export(const TabiFunction& exported, TabiModuleEntry entry_point) noexcept
      : function(exported), entry(entry_point), next(std::exchange(last, this)) {}

  static inline const Export* last = nullptr;

  TabiFunction function;
  TabiModuleEntry entry;
  const Export* next;
};

// Null if memory runs out, or if there are none: on Windows every library has the entry point.
TABI_HIDDEN inline const TabiModule* list_exports() {
  static const TabiModule module = [] {
    size_t count = 0;
    for (const Export* each = Export::last; each != nullptr; each = each->next) ++count;
    auto* functions = new (std::nothrow) const TabiFunction*[count];
    size_t at = 0;
    for (const Export* each = Export::last; functions != nullptr && each != nullptr;
         each = each->next) {
      functions[at++] = &each->function;
    }
    return TabiModule{sizeof(TabiModule), TABI_ABI_MAJOR, TABI_ABI_MINOR, functions, count};
  }();
  return module.functions != nullptr && module.function_count != 0 ? &module : nullptr;
}

// `Make` is a lambda that returns the callable. Its type belongs to one file, and so does the
// entry.
template <class Make>
struct Constant {
  TABI_INLINE static auto get(void* /*state*/) { return Make{}(); }
};

template <class Make>
constexpr TabiFunction describe_export(const char* name, Make /*make*/) {
  using Deduced = SigOf<decltype(Make{}())>;
  if constexpr (Deduced::found) {
    return Entry<Constant<Make>, typename Deduced::type>::describe(name, nullptr);
  } else {
    return {};
  }
}

}  // namespace tabi::inline v2::detail

extern "C" TABI_PLUGIN_API inline const TabiModule* tabi_module() {
  return tabi::detail::list_exports();
}

// At namespace scope, in any source file of a shared library: exports a function under its own
// name.
#define TABI_EXPORT(function) TABI_EXPORT_AS(#function, function)

// The same under another name, for a function in a namespace, an instance of a template, or a
// lambda without captures.
#if defined(__clang__) && !defined(__apple_build_version__) && __clang_major__ >= 22
#define TABI_EXPORT_AS(name, ...)                                                           \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc2y-extensions\"") \
      TABI_EXPORT_NUMBERED(__COUNTER__, name, __VA_ARGS__) _Pragma("clang diagnostic pop")
#else
#define TABI_EXPORT_AS(name, ...) TABI_EXPORT_NUMBERED(__COUNTER__, name, __VA_ARGS__)
#endif

#define TABI_EXPORT_NUMBERED(number, ...) TABI_EXPORT_PASTED(number, __VA_ARGS__)
#define TABI_EXPORT_PASTED(number, name, ...)               \
  static const ::tabi::detail::Export tabi_export_##number( \
      ::tabi::detail::describe_export(name, [] { return __VA_ARGS__; }), &::tabi_module)
