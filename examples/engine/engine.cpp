// Loads the attention plugin, decodes with a growing cache, and checks every number against
// attention computed directly over the whole sequence.

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <random>
#include <span>
#include <tabi/tabi.hpp>
#include <vector>

namespace {

using namespace tabi;

constexpr int layers = 3;
constexpr int heads = 4;
constexpr int head_size = 8;
constexpr int width = heads * head_size;
constexpr int length = 10;
constexpr auto Past = Dim<"past">;
constexpr auto Seq = Dim<"seq">;

using Tokens = Ndarray<f32, Seq, width>;
using Matrices = Ndarray<f32, layers, width, width>;
template <auto Length>
using Heads = Ndarray<f32, layers, heads, Length, head_size>;
using Cache = SDict<Field<"key", Heads<Past>>, Field<"value", Heads<Past>>>;
using Layers = SDict<Field<"query", Matrices>, Field<"key", Matrices>, Field<"value", Matrices>>;

using Decode = Results<Named<"y", Tokens>, Named<"keys", Heads<Past + Seq>>,
                       Named<"values", Heads<Past + Seq>>>(Named<"x", Tokens>,
                                                           Named<"weights", Layers>,
                                                           Named<"cache", Cache>);

// The engine's own types. Members meet keys by name, in any order.
using Row = std::array<f32, width>;
using Rows = std::vector<Row>;
using Matrix = std::array<Row, width>;
struct Weights {
  std::vector<Matrix> key, value, query;
};

void randomise(std::span<Row> rows, f32 range, std::mt19937& random) {
  for (Row& row : rows) {
    for (f32& x : row) x = std::uniform_real_distribution<f32>(-range, range)(random);
  }
}

Rows multiply(const Rows& a, const Matrix& b) {
  Rows product(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t k = 0; k < width; ++k) {
      for (std::size_t j = 0; j < width; ++j) product[i][j] += a[i][k] * b[k][j];
    }
  }
  return product;
}

// x + softmax(Q K' / sqrt(d), causally masked) V, for each head.
Rows direct_layer(Rows x, const Weights& weights, std::size_t layer) {
  const Rows q = multiply(x, weights.query[layer]);
  const Rows k = multiply(x, weights.key[layer]);
  const Rows v = multiply(x, weights.value[layer]);
  for (std::size_t i = 0; i < x.size(); ++i) {
    for (std::size_t column = 0; column < width; ++column) {
      const std::size_t first = column - (column % head_size);
      double sum = 0;
      double total = 0;
      for (std::size_t j = 0; j <= i; ++j) {
        double dot = 0;
        for (std::size_t d = first; d < first + head_size; ++d) dot += q[i][d] * k[j][d];
        const double weight = std::exp(dot / std::sqrt(head_size));
        sum += weight * v[j][column];
        total += weight;
      }
      x[i][column] += static_cast<f32>(sum / total);
    }
  }
  return x;
}

Result<void> run(const char* path) {
  const auto plugin = Module::load(path);
  if (!plugin) return plugin.error();
  const auto bound = plugin->get<Decode>("decode");
  if (!bound) return bound.error();
  const Function<Decode>& decode = *bound;
  std::cout << "decode" << to_string(signature_of<Decode>()) << "\n\n";

  std::mt19937 random(1);  // the same numbers every time
  Rows tokens(length);
  randomise(tokens, 1, random);
  Weights weights;
  Rows expected = tokens;
  for (std::size_t layer = 0; layer < layers; ++layer) {
    for (auto* each : {&weights.key, &weights.value, &weights.query})
      randomise(each->emplace_back(), 0.3F, random);
    expected = direct_layer(expected, weights, layer);
  }
  Owned<Cache> cache{empty<Heads<Past>>(0), empty<Heads<Past>>(0)};

  // A prompt of four tokens, and then one at a time.
  for (std::size_t done = 0, count = 4; done < length; done += count, count = 1) {
    auto step = decode(std::span(tokens).subspan(done, count), weights, "cache"_a = cache);
    if (!step) return step.error();
    const auto& [y, keys, values] = *step;
    cache = {keys, values};  // [past + seq] becomes [past]; nothing is copied

    f32 worst = 0;
    for (std::size_t i = 0; i < count * width; ++i) {
      const f32 difference = std::abs(y.flat()[i] - expected[done + (i / width)][i % width]);
      if (!(difference < 1e-4F)) return Error("the plugin disagrees with the direct computation");
      worst = std::max(worst, difference);
    }
    std::cout << "past " << done << " + seq " << count << " -> cache of " << keys.extent(2)
              << ", largest difference " << worst << '\n';
  }

  // The values have lost a position.
  const Owned<Cache> damaged{get<"key">(cache), empty<Heads<Past>>(length - 1)};
  const auto refused = decode(std::span(tokens).first(1), weights, damaged);
  if (refused) return Error("a wrong shape was accepted");
  std::cout << "\nWith a wrong shape:\n" << refused.error().message() << '\n';
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const Result<void> result = argc == 2 ? run(argv[1]) : Error("usage: attention_engine PLUGIN");
  if (!result) std::cerr << result.error().message() << '\n';
  return result ? 0 : 1;
}
