// The sizes that the kernels of both plugins name.
#pragma once

#include <tabi/typed.hpp>

namespace dims {

inline constexpr auto T = tabi::Dim<"tokens">;
inline constexpr auto K = tabi::Dim<"width">;
inline constexpr auto N = tabi::Dim<"rows">;
inline constexpr auto C = tabi::Dim<"capacity">;
inline constexpr auto H = tabi::Dim<"heads">;
inline constexpr auto G = tabi::Dim<"kv_heads">;
inline constexpr auto E = tabi::Dim<"head_size">;

}  // namespace dims
