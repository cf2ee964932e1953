#include <iostream>
#include <tabi/tabi.hpp>
#include <vector>
using namespace tabi;
inline constexpr auto B = Dim<"batch">;
using Score = Ndarray<f32, B>(Ndarray<f32, B, 4>, Ndarray<f32, 4>, Named<"scale", f32>);
int main() {
  const auto score = Module::load("./libkernels.so").value().get<Score>("score").value();
  const std::vector<f32> rows{1, 2, 3, 4, 5, 6, 7, 8};
  const Ndarray<f32, B, 4> x(rows.data(), 2);
  const auto y = score(x, std::vector<f32>(4, 1), "scale"_a = 0.5F).value();
  std::cout << y(0) << ' ' << y(1) << '\n' << score(x, rows, 0.5F).error().message() << '\n';
  // 5 13
  // score: args.w: axis 0 must be 4, found 8; expected f32[4], got f32[8]
}
