// Warnings, for what tabi cannot check and has no right to refuse.
#pragma once

#include <atomic>
#include <cstdio>
#include <string_view>

#include "tabi/core/text.hpp"

namespace tabi::inline v2 {

// It may run on any thread. The message is valid until it returns.
using WarningHandler = void (*)(std::string_view message);

namespace detail {

TABI_HIDDEN inline std::atomic<WarningHandler> warning_handler{nullptr};

TABI_HIDDEN TABI_COLD void warn(const Text& text) {
  const std::string_view message = text.view();
  if (const WarningHandler handler = warning_handler.load()) {
    handler(message);
  } else {
    static_cast<void>(std::fprintf(stderr, "tabi: warning: %.*s\n",
                                   static_cast<int>(message.size()), message.data()));
  }
}

}  // namespace detail

// Replaces the handler of this program or shared library, and gives the one before. With null,
// warnings are printed to standard error.
TABI_HIDDEN inline WarningHandler set_warning_handler(WarningHandler handler) noexcept {
  return detail::warning_handler.exchange(handler);
}

}  // namespace tabi::inline v2
