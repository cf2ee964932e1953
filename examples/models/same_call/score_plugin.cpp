#include <tabi/typed.hpp>

using namespace tabi;

Owned<Ndarray<f32, Dim<"n">>> score(Ndarray<f32, Dim<"n">, 4> x, Ndarray<f32, 4> w) {
  auto y = empty<Ndarray<f32, Dim<"n">>>(x.extent(0));
  for (i64 i = 0; i < x.extent(0); ++i) {
    y(i) = (x(i, 0) * w(0)) + (x(i, 1) * w(1)) + (x(i, 2) * w(2)) + (x(i, 3) * w(3));
  }
  return y;
}
TABI_EXPORT(score);
