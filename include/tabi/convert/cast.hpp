// Casting and gathering a host tensor into a row-major one, in one pass.
#pragma once

#include "tabi/convert/any_cast.hpp"
#include "tabi/convert/gather.hpp"
#include "tabi/convert/pages.hpp"
#include "tabi/core/context.hpp"
#include "tabi/core/tensor.hpp"

namespace tabi::inline v2 {
namespace detail {

// `to` is row-major, packed and of the same shape. After a refusal its elements mean nothing.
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

}  // namespace detail

// A new row-major copy of a host tensor, with no check of the values. Floats round to nearest even.
// Into an integer, integers wrap and floats go toward zero and saturate, with NaN as 0.
inline Result<Tensor> astype(const Tensor& tensor, DType dtype) {
  using namespace detail;
  const TabiValue& source = Access::cell(tensor).raw();
  if (!tensor || !host_can_read(tensor.device())) {
    return Failure{
        fail(tensor ? ErrorCode::device : ErrorCode::type,
             Text() << "astype: expected a tensor in host memory, got " << Summary{source})};
  }
  Result<Tensor> out = Tensor::empty(dtype, tensor.shape());
  if (!out) return out;
  prefer_huge_pages(out->dl());
  cast(tensor.dl(), source.flags, out->dl(), false);
  return out;
}

}  // namespace tabi::inline v2
