// What host.cpp loads. It uses each part of tabi that has a branch for some compiler or system.

#include <tabi/typed.hpp>

using namespace tabi;

inline constexpr auto N = Dim<"n">;

struct Affine {
  f32 scale;
  f32 shift;
};

void transform(Ndarray<f32, N, 2> x, Affine by, Out<Ndarray<f32, 2 * N>> y, f32 extra) {
  for (i64 i = 0; i < y.size(); ++i) y(i) = (by.scale * x(i / 2, i % 2)) + by.shift + extra;
}
TABI_EXPORT(transform, "x"_a, "by"_a, "extra"_a = 0.1F);

i64 negate(i64 x) { return -x; }
TABI_EXPORT(negate);

TABI_EXPORT_AS("count", [](Ndarray<f16, Dyn> x) { return x.size(); });
