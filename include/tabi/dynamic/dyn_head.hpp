// What a DynFunction and its target both need.
#pragma once

#include "tabi/core/callee.hpp"

namespace tabi::inline v3 {

/// Whether a `DynFunction` may convert an argument that does not fit its array.
enum class Convert : u8 {
  /// It casts, gathers, builds from lists and uploads, by the rules of docs/runtime.md. This is the
  /// default.
  as_needed,
  /// It refuses such an argument, as the typed path does.
  never,
};

namespace detail {

// The start of a DynTarget, which a DynFunction shares with its copies.
struct DynHead : TabiObject {
  Callee original;
  // The callee, if it takes tentative calls; and its number of arguments, if those and its result
  // can be Values just as they are.
  const TabiFunction* tentative = nullptr;
  size_t direct_count = ~size_t{0};
};

}  // namespace detail
}  // namespace tabi::inline v3
