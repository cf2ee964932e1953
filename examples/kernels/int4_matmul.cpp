// A matmul whose weights are 4-bit integers, eight to a word. Each group of rows has its own
// scales, and either its own zero points or one for all.

#include <cmath>
#include <iostream>
#include <random>
#include <tabi/typed.hpp>
#include <variant>

namespace {

using namespace tabi;

constexpr auto M = Dim<"m">;
constexpr auto K = Dim<"k">;
constexpr auto N = Dim<"n">;
constexpr auto G = Dim<"group">;  // no argument has it: it is k over the rows of `scales`

using Input = Ndarray<f32, M, K>;
using Words = Ndarray<u32, K / 8, N>;
using Scales = Ndarray<f16, K / G, N>;
using Zeros = Ndarray<u8, K / G, N>;

void int4_matmul(Input x, Words weights, Scales scales, Either<u8, Zeros> zeros,
                 Out<Ndarray<f32, M, N>> y,
                 Where<G, G == K || one_of(G, 32, 64, 128), N % 8 == 0> dims) {
  const Zeros* each = std::get_if<Zeros>(&zeros);
  for (i64 m = 0; m < y.extent(0); ++m) {
    for (i64 n = 0; n < y.extent(1); ++n) {
      f32 sum = 0;
      for (i64 k = 0; k < dims[K]; ++k) {
        const i64 group = k / dims[G];
        const auto level = static_cast<int>((weights(k / 8, n) >> (4 * (k % 8))) & 15U);
        const int zero = each != nullptr ? (*each)(group, n) : std::get<u8>(zeros);
        sum += x(m, k) * static_cast<f32>(level - zero) * scales(group, n);
      }
      y(m, n) = sum;
    }
  }
}

Result<void> run() {
  const auto matmul =
      make_function(int4_matmul, "int4_matmul", "x"_a, "weights"_a, "scales"_a, "zeros"_a = 8);
  constexpr i64 rows = 3;
  constexpr i64 depth = 96;
  constexpr i64 columns = 8;
  constexpr i64 group = 32;

  std::mt19937 random(1);  // the same numbers every time
  const auto x = empty<Input>(rows, depth);
  const auto scales = empty<Scales>(depth / group, columns);
  const auto zeros = empty<Zeros>(depth / group, columns);
  const auto words = empty<Words>(depth / 8, columns);
  for (f32& each : x.flat()) each = std::uniform_real_distribution<f32>(-1, 1)(random);
  for (f16& each : scales.flat()) each = std::uniform_real_distribution<f32>(0, 1)(random);
  for (u8& each : zeros.flat()) each = static_cast<u8>(random() % 16);
  // The reference keeps the levels as they were before they were packed.
  const auto levels = empty<Ndarray<u32, depth, columns>>();
  for (u32& each : words.flat()) each = 0;
  for (i64 k = depth; k-- != 0;) {
    for (i64 n = 0; n < columns; ++n) {
      levels(k, n) = static_cast<u32>(random() % 16);
      words(k / 8, n) = (words(k / 8, n) * 16) + levels(k, n);
    }
  }

  for (const bool symmetric : {true, false}) {
    const auto y = symmetric ? matmul(x, words, scales) : matmul(x, words, scales, zeros);
    if (!y) return y.error();
    for (i64 at = 0; at < rows * columns; ++at) {
      const i64 n = at % columns;
      double sum = 0;
      for (i64 k = 0; k < depth; ++k) {
        sum += x(at / columns, k) * (levels(k, n) - (symmetric ? 8.0 : zeros(k / group, n))) *
               scales(k / group, n);
      }
      if (!(std::abs(y->data()[at] - sum) < 1e-4))
        return Error("the kernel disagrees with the reference");
    }
  }
  std::cout << "both forms agree with the reference\n";

  const auto refused = matmul(x, words, empty<Scales>(2, columns));
  if (refused) return Error("expected a refusal");
  std::cout << "With groups of 48:\n" << refused.error().message() << '\n';
  return {};
}

}  // namespace

int main() {
  const Result<void> result = run();
  if (!result) std::cerr << result.error().message() << '\n';
  return result ? 0 : 1;
}
