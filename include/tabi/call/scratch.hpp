// The arrays that a callee works in.
#pragma once

#include "tabi/core/arena.hpp"
#include "tabi/core/context.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// A call's arguments and results, and what those have bound.
struct CallCells {
  const TabiValue* args;
  TabiValue* results;
  const i64* values;
  const TabiValue* scratch = nullptr;
};

// Sets `call.scratch` to a cell for each of the table's, which last as long as the arena. The
// arguments have been checked, and the Outs have their memory.
TABI_API TabiError* provide_scratch(const Table& table, const TabiContext* context, CallCells& call,
                                    Arena& arena) noexcept;

// The size of the workspace that this would need. It reads no results.
TABI_API TabiError* measure_scratch(const Table& table, const TabiContext* context,
                                    const CallCells& call, size_t& bytes) noexcept;

// If there is a workspace.
TABI_API TabiError* check_workspace_size(TabiWorkspace workspace, size_t bytes) noexcept;

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/call/scratch.hpp"
#endif
