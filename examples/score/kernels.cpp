#include <tabi/typed.hpp>
using namespace tabi;
inline constexpr auto B = Dim<"batch">;

Owned<Ndarray<f32, B>> score(Ndarray<f32, B, 4> x, Ndarray<f32, 4> w, Named<"scale", f32> scale) {
  auto y = empty<Ndarray<f32, B>>(x.extent(0));
  for (i64 i = 0; i < x.extent(0); ++i) {
    y(i) = 0;
    for (i64 j = 0; j < 4; ++j) y(i) += *scale * x(i, j) * w(j);
  }
  return y;
}
TABI_EXPORT(score);
