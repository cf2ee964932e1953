#pragma once

#include "tabi/convert/astype.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/impl/convert/cast.hpp"

namespace tabi::inline v3 {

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

}  // namespace tabi::inline v3
