// Binds a declared signature to a callee, by the cheapest means that holds calls to both.
#pragma once

#include "tabi/bind/entries.hpp"
#include "tabi/core/callee.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3::detail {

// A checked callee with the declared signature: `callee` itself if it is that already. Errors
// do not start with the callee's name.
TABI_COLD_API Result<Bound> adapt(const Signature& declared, const Callee& callee,
                                  UncheckedNames names, Entries guards = {});

// The same for a callee that is specialised already, and whose signature is `own`, or null.
TABI_COLD_API Result<Bound> adapt_as_is(const Signature& declared, const Callee& callee,
                                        const Signature* own, Entries guards = {},
                                        AssumedOrder* assumed = nullptr);

// What calls are held to, of a callee's own signature.
TABI_COLD_API Signature enforced_part(const Callee& callee, const Signature& own);

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/bind/adapt.hpp"
#endif
