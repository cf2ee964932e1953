// Warnings, for what is worth knowing and changes no result.
#pragma once

#include <cstdio>
#include <string_view>

#include "tabi/core/object.hpp"
#include "tabi/core/text.hpp"

namespace tabi::inline v3 {

/// A function that receives warnings. It may run on any thread. The message is valid until it
/// returns.
using WarningHandler = void (*)(std::string_view message);

namespace detail {

TABI_HIDDEN inline size_t warning_handler = 0;

inline WarningHandler as_handler(size_t address) {
  return reinterpret_cast<WarningHandler>(address);  // NOLINT(performance-no-int-to-ptr)
}

TABI_HIDDEN TABI_COLD void warn(const Text& text) {
  const std::string_view message = text.view();
  if (const WarningHandler handler = as_handler(atomic_read(warning_handler))) {
    handler(message);
  } else {
    static_cast<void>(std::fprintf(stderr, "tabi: warning: %.*s\n",
                                   static_cast<int>(message.size()), message.data()));
  }
}

}  // namespace detail

/// Sends warnings to `handler`, and returns the handler that was there before. With null, which is
/// the default, they are printed to standard error. Each program and each shared library has its
/// own handler.
TABI_HIDDEN inline WarningHandler set_warning_handler(WarningHandler handler) noexcept {
  return detail::as_handler(
      detail::atomic_swap(detail::warning_handler, reinterpret_cast<std::size_t>(handler)));
}

}  // namespace tabi::inline v3
