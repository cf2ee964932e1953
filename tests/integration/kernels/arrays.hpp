// What the contracts share.
#pragma once

#include <tabi/typed.hpp>

namespace test::kernels {

using namespace tabi;

inline constexpr auto B = Dim<"batch">;
inline constexpr auto N = Dim<"n">;

template <class T, auto... More>
using Dense = Ndarray<T, More..., Cuda>;
template <class T, auto... More>
using Rows = Ndarray<T, More..., InnerContiguous, Cuda>;
template <class T, auto... More>
using Loose = Ndarray<T, More..., Strided, Cuda>;
using Half = TypeVar<"T", f16, bf16>;
using Real = TypeVar<"T", f32, f16, bf16>;

}  // namespace test::kernels
