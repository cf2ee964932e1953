// An RMS norm over the last axis of an array of any rank, and its gradient. The rows may lie apart,
// as those of a slice do.
#pragma once

#include <cmath>
#include <tabi/typed.hpp>

namespace kernels {

using namespace tabi;

inline constexpr auto Batch = Dims<"batch">;
inline constexpr auto W = Dim<"width">;
using Rows = Ndarray<f32, Batch, W>;
using SpacedRows = Ndarray<f32, Batch, W, Strides<Dyn, 1>>;
using Weight = Ndarray<f32, W>;

inline f32 inverse_rms(const f32* row, i64 width, f32 eps) {
  f32 squares = 0;
  for (i64 i = 0; i < width; ++i) squares += row[i] * row[i];
  return 1 / std::sqrt((squares / static_cast<f32>(width)) + eps);
}

inline void rms_norm(SpacedRows x, Weight weight, f32 eps, Named<"y", Out<Rows>> y) {
  if (y.size() == 0) return;
  const auto in = x.rows();
  const auto out = y.rows();
  for (i64 row = 0; row < in.extent(0); ++row) {
    const f32 scale = inverse_rms(&in(row, 0), weight.size(), eps);
    for (i64 i = 0; i < weight.size(); ++i) out(row, i) = in(row, i) * scale * weight(i);
  }
}

// PyTorch matches these names to those of `rms_norm`.
inline void rms_norm_gradient(Rows dy, SpacedRows x, Weight weight, f32 eps,
                              Named<"grad_x", Out<Rows>> dx,
                              Named<"grad_weight", Out<Weight>> dweight) {
  for (f32& each : dweight.flat()) each = 0;
  if (dx.size() == 0) return;
  const auto in = x.rows();
  const auto given = dy.rows();
  const auto out = dx.rows();
  const i64 width = weight.size();
  for (i64 row = 0; row < in.extent(0); ++row) {
    const f32 scale = inverse_rms(&in(row, 0), width, eps);
    f32 dot = 0;
    for (i64 i = 0; i < width; ++i) dot += given(row, i) * weight(i) * in(row, i);
    const f32 pull = dot * scale * scale / static_cast<f32>(width);
    for (i64 i = 0; i < width; ++i) {
      out(row, i) = scale * ((given(row, i) * weight(i)) - (in(row, i) * pull));
      dweight(i) += given(row, i) * in(row, i) * scale;
    }
  }
}

}  // namespace kernels
