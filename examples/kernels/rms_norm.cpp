// Calls the RMS norm of starter/ on arrays of three ranks, beside a reference.

#include <cmath>
#include <iostream>
#include <vector>

#include "starter/src/rms_norm.hpp"

namespace {

using namespace kernels;

Result<void> run() {
  const auto norm = make_function(rms_norm, "rms_norm", "x"_a, "weight"_a, "eps"_a = 1e-6F);
  const std::vector<f32> weight{0.5F, 1, 2};
  // Six rows of 5, of which each call takes the first 3 columns.
  std::vector<f32> data(30);
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = std::sin(static_cast<f32>(i));

  const auto agrees = [&](const auto& x, int rank) {
    const auto y = norm(x, weight);
    if (!y || y->rank() != rank) return false;
    for (std::size_t at = 0; at < y->flat().size(); ++at) {
      const f32* row = &data[5 * (at / 3)];
      const double mean = std::pow(std::hypot(row[0], row[1], row[2]), 2) / 3;
      if (!(std::abs(y->flat()[at] - (row[at % 3] * weight[at % 3] / std::sqrt(mean + 1e-6))) <
            1e-5))
        return false;
    }
    return true;
  };
  using Cube = Ndarray<f32, Dyn, Dyn, Dyn, Strided>;
  if (!agrees(Ndarray<f32, 3>(data.data()), 1) ||
      !agrees(Ndarray<f32, 6, 3, Strided>(data.data(), {6, 3}, {5, 1}), 2) ||
      !agrees(Cube(data.data(), {2, 3, 3}, {15, 5, 1}), 3)) {
    return Error("the kernel disagrees with the reference");
  }
  std::cout << "ranks 1, 2 and 3 agree with the reference\n";

  const auto refused = norm(Cube(data.data(), {2, 2, 3}, {15, 5, 1}), weight);
  if (refused) return Error("expected a refusal");
  std::cout << "With rows at uneven steps:\n" << refused.error().message() << '\n';
  return {};
}

}  // namespace

int main() {
  const Result<void> result = run();
  if (!result) std::cerr << result.error().message() << '\n';
  return result ? 0 : 1;
}
