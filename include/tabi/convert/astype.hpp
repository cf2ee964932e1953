#pragma once

#include "tabi/core/tensor.hpp"

namespace tabi::inline v3 {

/// Casts a host tensor into a new row-major one, and refuses no value. Floats round to nearest
/// even. Into an integer type, integers wrap, and floats go toward zero and saturate, with NaN as
/// 0. Fails with `device` for a tensor that the host cannot read, with `type` for a null one, and
/// with `malformed` for an unknown `dtype`.
TABI_API Result<Tensor> astype(const Tensor& tensor, DType dtype);

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/convert/astype.hpp"
#endif
