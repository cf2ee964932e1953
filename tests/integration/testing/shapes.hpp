// The types that the right kernels and the wrong ones share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tabi/typed.hpp>
#include <vector>

using namespace tabi;  // NOLINT(*-using-namespace)

inline constexpr auto M = Dim<"m">;
inline constexpr auto N = Dim<"n">;
inline constexpr auto K = Dim<"k">;

using Vector = Ndarray<f32, N>;
using Column = Ndarray<f32, M>;
using Matrix = Ndarray<f32, M, N>;
using Spaced = Ndarray<f32, M, N, InnerContiguous>;
using Loose = Ndarray<f32, M, N, Strided>;
using Indices = Ndarray<i32, M>;
using Table = Ndarray<f32, K, N>;
using Real = TypeVar<"T", f32, f16, bf16>;
