#pragma once

#include "tabi/core/tensor.hpp"

#ifdef TABI_DEFINITIONS
#include "tabi/convert/cast.hpp"
#endif

namespace tabi::inline v3 {

/// Casts a host tensor into a new row-major one, and refuses no value. Floats round to nearest
/// even. Into an integer type, integers wrap, and floats go toward zero and saturate, with NaN as
/// 0. Fails with `device` for a tensor that the host cannot read, with `type` for a null one, and
/// with `malformed` for an unknown `dtype`.
TABI_API Result<Tensor> astype(const Tensor& tensor, DType dtype);

#ifdef TABI_DEFINITIONS
TABI_API Result<Tensor> astype(const Tensor& tensor, DType dtype) {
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
#endif

}  // namespace tabi::inline v3
