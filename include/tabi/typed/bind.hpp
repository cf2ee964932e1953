#pragma once

#include "tabi/signature/adapter.hpp"
#include "tabi/typed/function.hpp"

namespace tabi::inline v1 {

// Matches Sig to the callee's signature, once. An exact match adds nothing to a call.
template <class Sig>
Result<Function<Sig>> bind_function(const Callee& callee) {
  const Result<Callee> checked = detail::adapt(signature_of<Sig>(), callee);
  if (!checked) return detail::blame(callee, detail::failure_of(checked).error);
  return Function<Sig>(detail::Unchecked{}, *checked);
}

}  // namespace tabi::inline v1
