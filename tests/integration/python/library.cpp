// A library for PyTorch, with kernels for schemas that others have defined.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tabi/hosts/torch.hpp>
#include <tabi/typed.hpp>
#include <vector>

namespace {

using namespace tabi;

constexpr auto N = Dim<"n">;
constexpr auto K = Dim<"count">;
using Vector = Ndarray<f32, N>;

// torchvision::nms

Owned<Ndarray<i64, Dyn>> nms(Ndarray<f32, N, 4> boxes, Vector scores, f64 threshold) {
  const auto area = [&](i64 a, i64 b) {  // that the two share
    const auto side = [&](int axis) {
      return std::max(0.0F, std::min(boxes(a, axis + 2), boxes(b, axis + 2)) -
                                std::max(boxes(a, axis), boxes(b, axis)));
    };
    return side(0) * side(1);
  };
  std::vector<i64> order(static_cast<std::size_t>(scores.size()));
  std::vector<i64> kept;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](i64 a, i64 b) { return scores(a) > scores(b); });
  for (const i64 a : order) {
    const auto covers = [&](i64 b) {
      return area(a, b) / (area(a, a) + area(b, b) - area(a, b)) > threshold;
    };
    if (std::ranges::none_of(kept, covers)) kept.push_back(a);
  }
  auto indices = empty<Ndarray<i64, Dyn>>(kept.size());
  std::ranges::copy(kept, indices.data());
  return indices;
}

// vLLM's fused_add_rms_norm

using Written = Ndarray<f32, K, N, Writable>;

void add_norm(Written x, Written residual, Vector weight, f32 epsilon) {
  for (i64 row = 0; row < x.extent(0); ++row) {
    f32 squares = 0;
    for (i64 i = 0; i < weight.size(); ++i) {
      residual(row, i) += x(row, i);
      squares += residual(row, i) * residual(row, i);
    }
    const f32 scale = 1 / std::sqrt((squares / static_cast<f32>(weight.size())) + epsilon);
    for (i64 i = 0; i < weight.size(); ++i) x(row, i) = residual(row, i) * scale * weight(i);
  }
}

// torchvision::roi_align and its backward pass, with one sample in the middle of each bin

constexpr auto B = Dim<"batch_size">;
constexpr auto C = Dim<"channels">;
constexpr auto H = Dim<"height">;
constexpr auto W = Dim<"width">;
constexpr auto P = Dim<"pooled_height">;
constexpr auto Q = Dim<"pooled_width">;
using Images = Ndarray<f64, B, C, H, W>;
using Regions = Ndarray<f64, K, 5>;
using Pooled = Ndarray<f64, K, C, P, Q>;

// Calls `visit(pixel, bin, weight)` for each pixel that a bin samples.
void each_sample(auto images, Regions rois, f64 scale, bool aligned, auto bins, auto visit) {
  for (i64 n = 0; n < bins.size(); ++n) {
    const i64 q = n % bins.extent(3);
    const i64 p = n / bins.extent(3) % bins.extent(2);
    const i64 plane = n / bins.extent(3) / bins.extent(2);
    const i64 c = plane % bins.extent(1);
    const i64 k = plane / bins.extent(1);
    const auto middle = [&](int axis, i64 bin, i64 count) {
      const f64 part = (static_cast<f64>(bin) + 0.5) / static_cast<f64>(count);
      return (std::lerp(rois(k, axis), rois(k, axis + 2), part) * scale) - (aligned ? 0.5 : 0);
    };
    const f64 x = middle(1, q, bins.extent(3));
    const f64 y = middle(2, p, bins.extent(2));
    for (i64 i = 0; i < images.extent(2) * images.extent(3); ++i) {
      const i64 row = i / images.extent(3);
      const i64 column = i % images.extent(3);
      const f64 weight = std::max(0.0, 1 - std::abs(y - static_cast<f64>(row))) *
                         std::max(0.0, 1 - std::abs(x - static_cast<f64>(column)));
      visit(images(static_cast<i64>(rois(k, 0)), c, row, column), bins(k, c, p, q), weight);
    }
  }
}

void roi_align(Images x, Regions rois, f64 scale, Extent<P> /*height*/, Extent<Q> /*width*/,
               OneOf<1> /*samples*/, bool aligned, Named<"y", Out<Pooled>> y) {
  std::ranges::fill(y->flat(), 0);
  each_sample(x, rois, scale, aligned, *y, [](f64 pixel, f64& bin, f64 w) { bin += w * pixel; });
}

void roi_align_backward(Pooled dy, Regions rois, f64 scale, Extent<P> /*p*/, Extent<Q> /*q*/,
                        Extent<B> /*b*/, Extent<C> /*c*/, Extent<H> /*h*/, Extent<W> /*w*/,
                        OneOf<1> /*samples*/, bool aligned, Named<"grad_input", Out<Images>> dx) {
  std::ranges::fill(dx->flat(), 0);
  each_sample(*dx, rois, scale, aligned, dy, [](f64& pixel, f64 bin, f64 w) { pixel += w * bin; });
}

// A norm whose gradient needs `rstd`, and not `y`.

void norm(Vector x, Named<"y", Out<Vector>> y, Named<"rstd", Out<Ndarray<f32, 1>>> rstd) {
  rstd(0) = 1 / std::sqrt(std::inner_product(x.data(), x.data() + x.size(), x.data(), 0.0F));
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(i) * rstd(0);
}

void norm_gradient(Ndarray<f32, 1> rstd, Vector x, Vector dy, Named<"grad_x", Out<Vector>> dx) {
  const f32 dot = std::inner_product(x.data(), x.data() + x.size(), dy.data(), 0.0F);
  for (i64 i = 0; i < x.size(); ++i) dx(i) = rstd(0) * (dy(i) - (x(i) * dot * rstd(0) * rstd(0)));
}

Results<bool, i64, f64> summary(Vector x, u64 limit) {
  const f64 sum = std::accumulate(x.data(), x.data() + x.size(), 0.0);
  return {sum > static_cast<f64>(limit), -x.size(), sum};
}

void fill(Ndarray<f32, N, Writable> x, f32 value, DTypeOf<TypeVar<"T", f32, f16>> /*dtype*/) {
  std::ranges::fill(x.flat(), value);
}

}  // namespace

// Exports may come before it and after it.
TABI_EXPORT(nms, "dets"_a, "scores"_a, "iou_threshold"_a, Doc("Drops the boxes that overlap."));
TABI_TORCH_LIBRARY(ported);
TABI_EXPORT(add_norm, "input"_a, "residual"_a, "weight"_a, "epsilon"_a = 1e-6F);
TABI_EXPORT(roi_align, "input"_a, "rois"_a, "spatial_scale"_a, "pooled_height"_a, "pooled_width"_a,
            "sampling_ratio"_a, "aligned"_a);
TABI_EXPORT(roi_align_backward, "grad_y"_a, "rois"_a, "spatial_scale"_a, "pooled_height"_a,
            "pooled_width"_a, "batch_size"_a, "channels"_a, "height"_a, "width"_a,
            "sampling_ratio"_a, "aligned"_a);
TABI_EXPORT(norm, "x"_a);
TABI_EXPORT(norm_gradient, "rstd"_a, "x"_a, "grad_y"_a);
TABI_EXPORT(summary, "x"_a, "limit"_a);
TABI_EXPORT(fill, "x"_a, "value"_a = 1.0F, "dtype"_a = dtype_of<f32>);
TABI_EXPORT_AS("first_of", [](ListOf<Optional<Vector>> all) { return (*all[0])(0); }, "all"_a);
TABI_EXPORT_AS("name", [](Vector x) { return x(0); });  // which each namespace has in Python
TABI_EXPORT_AS("gives_text", [](Vector /*x*/) { return std::string("text"); });
