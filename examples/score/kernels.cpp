#include <tabi/typed.hpp>
using namespace tabi;
inline constexpr auto B = Dim<"batch">;

// "batch" is the same size in x and y. An Out is a result, so callers see y as the return type.
void score(Ndarray<f32, B, 4> x, Ndarray<f32, 4> w, f32 scale, Out<Ndarray<f32, B>> y) {
  for (i64 i = 0; i < y.size(); ++i) {
    y(i) = scale * (x(i, 0) * w(0) + x(i, 1) * w(1) + x(i, 2) * w(2) + x(i, 3) * w(3));
  }
}
TABI_EXPORT(score, "x"_a, "w"_a, "scale"_a = 1.0F);
