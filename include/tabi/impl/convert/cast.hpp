// Casting and gathering a host tensor into a row-major one, in one pass.
#pragma once

#include "tabi/core/context.hpp"
#include "tabi/core/tensor.hpp"
#include "tabi/impl/convert/any_cast.hpp"
#include "tabi/impl/convert/gather.hpp"
#include "tabi/impl/convert/loss.hpp"
#include "tabi/impl/convert/pages.hpp"

namespace tabi::inline v3::detail {

// `to` is row-major, packed and of the same shape. After a refusal its elements mean nothing. For
// an unchecked cast of whole bytes, it is enough that its rows are dense.
TABI_OUTLINE Inexact cast(const DLTensor& from, u32 flags, const DLTensor& to, bool checked,
                          Tuning tuning = {}) {
  const Sweep sweep(from, to);
  if (sweep.count == 0) return {};
  const Elements in = elements_of(from, flags);
  const Elements out = elements_of(to, 0);
  const AnyCast any(in, out);
  if (is_packed(in.dtype) || is_packed(out.dtype)) return any.run_in_order(sweep, checked);

  // Tiles are not in order, so it takes a second pass to find the first refusal.
  if (Gather(in, out, any, tuning).run(sweep) || !checked) return {};
  return any.run_in_order(sweep, true);
}

}  // namespace tabi::inline v3::detail
