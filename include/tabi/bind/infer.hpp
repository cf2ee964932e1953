// `infer`: checks arguments against each signature on the way to a callee, and gathers what those
// say of the results. Nothing is called, and no data is read.
#pragma once

#include <vector>

#include "tabi/bind/entries.hpp"
#include "tabi/call/tensor_spec.hpp"
#include "tabi/check/check.hpp"
#include "tabi/core/callee.hpp"

namespace tabi::inline v3::detail {

// `args` is the list for `declared`, which `bound` has. Errors start with the callee's name.
TABI_API Result<std::vector<TensorSpec>> infer(const Table& declared, const Bound& bound,
                                               const TabiContext* context, const TabiValue& args);

// Of the workspace for such a call.
TABI_API Result<size_t> scratch_bytes(const Table& declared, const Bound& bound,
                                      const TabiContext* context, const TabiValue& args);

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/bind/infer.hpp"
#endif
