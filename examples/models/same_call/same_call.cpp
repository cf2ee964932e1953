// One typed call, on a plugin, IREE, tvm-ffi or ONNX Runtime.

#include <array>
#include <iostream>
#include <vector>

#include "load.hpp"

using namespace tabi;

inline constexpr auto B = Dim<"batch">;
using Score = Ndarray<f32, B>(Ndarray<f32, B, 4>, Ndarray<f32, 4>);

int main(int argc, char** argv) {
  const Result<Module> module =
      argc == 2 ? tool::load_module(argv[1]) : Error("usage: same_call FILE");
  const Result<Function<Score>> score = module ? module->get<Score>("score") : module.error();
  if (!score) {
    std::cerr << score.error().message() << '\n';
    return 1;
  }
  const std::vector<f32> rows = {1, 2, 3, 4, 5, 6, 7, 8};
  const Ndarray<f32, B, 4> x(rows.data(), 2);
  const auto y = (*score)(x, std::array<f32, 4>{1, 1, 1, 1}).value();
  std::cout << y(0) << ' ' << y(1) << '\n';
  std::cout << (*score)(x, rows).error().message() << '\n';
}
