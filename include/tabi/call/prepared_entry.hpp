// What the `prepare` of every typed callee shares.
#pragma once

#include <new>
#include <span>

#include "tabi/call/scratch.hpp"

namespace tabi::inline v3::detail {

// A call that has been checked, and has its memory.
struct CheckedEntry {
  CallCells cells;
  void* state;
  void* room;       // for the callee to keep its parameters in
  Context context;  // as the kernel sees it
  Arena arena;
};

// What only some signatures need, so that the others do not compile it.
struct Providers {
  TabiError* (*outs)(const Table&, const TabiContext*, const TabiValue*, i64*, TabiValue*) noexcept;
  TabiError* (*scratch)(const Table&, const TabiContext*, CallCells&, Arena&) noexcept;
};

// A kernel's own. With no device in `abi`, its caller must still look for one.
TABI_INLINE Context context_for_kernel(const TabiContext* abi) {
  Context context = from_abi(abi);
  context.workspace = {};
  return context;
}

// As a TabiPrepare, for a table whose returned results are plain numbers. The state of `*prepared`
// is a CheckedEntry, and its `run` is left to set.
TABI_COLD_API TabiError* prepare_entry(const Table& table, Providers providers,
                                       size_t parameter_bytes, void* state,
                                       const TabiContext* context, std::span<const TabiValue> args,
                                       std::span<TabiValue> results,
                                       TabiPrepared** prepared) noexcept;

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/call/prepared_entry.hpp"
#endif
