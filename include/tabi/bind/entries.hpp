// What binding and a signature's fast path know of each other.
#pragma once

#include "tabi/core/cell.hpp"
#include "tabi/core/error.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3 {

/// What binding does when you declare names and the callee has none to compare them with. Position
/// alone then decides, so a wrong order of like types gives wrong numbers.
enum class UncheckedNames : u8 {
  /// Fails with `signature`. This is the default.
  refuse,
  /// Binds them in the order that the refusal shows, which you have checked.
  allow,
  /// The same, and gives one warning.
  warn,
};

namespace detail {

// The sides on which a name was paired by position, and could have gone elsewhere.
struct AssumedOrder {
  bool of_args = false;
  bool of_results = false;
};

// A function's checked entry, and its trusted one.
struct Entries {
  TabiCall call = nullptr;
  TabiCall trusted = nullptr;
};

class Arena;

// The start of an Adapter's state, which is all that a declared signature's fast path and `infer`
// need.
struct AdapterHead {
  TabiCall general;  // for whatever the fast path does not accept; it takes the Adapter's state
  TabiCall inner;    // for the rest: the callee, or an entry that only reorders
  void* inner_state;

  const Table* offered_table = nullptr;
  const AdapterHead* next = nullptr;  // the callee's state, if that is an Adapter too
  // Makes the callee's arguments from the declared ones, or the declared results from the callee's.
  bool (*translate)(const AdapterHead& self, bool results, const TabiValue& from, TabiValue& to,
                    Arena& arena) = nullptr;
};

// A callee must not throw. One that does has not released its results either.
TABI_INLINE TabiError* call_unchecked(TabiCall call, void* state, const TabiContext* context,
                                      const TabiValue* args, size_t arg_count, TabiValue* results,
                                      size_t result_count) noexcept {
  return guarded(
      [=]() TABI_INLINE_LAMBDA {
        return call(state, context, args, arg_count, results, result_count);
      },
      [=](TabiError* error) { return release_results(results, result_count), error; });
}

}  // namespace detail
}  // namespace tabi::inline v3
