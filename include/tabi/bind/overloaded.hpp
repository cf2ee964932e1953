#pragma once

#include <span>

#include "tabi/core/callee.hpp"

namespace tabi::inline v3::detail {

// A callee that runs the first of these that fits a call. One that has overloads of its own stands
// for those. There is at least one, and they have one name, which starts the errors.
TABI_COLD_API Result<Callee> overloaded(std::span<const Callee> overloads);

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/bind/overloaded.hpp"
#endif
