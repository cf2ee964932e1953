// One step of a stack of causal self-attention layers, with a cache of keys and values.
// It checks nothing and allocates nothing: the signature has done both by the time that it runs.

#include <algorithm>
#include <cmath>
#include <tabi/typed.hpp>

namespace {

using namespace tabi;

constexpr i64 heads = 4;
constexpr i64 head_size = 8;
constexpr i64 width = heads * head_size;
constexpr auto Layers = Dim<"layers">;
constexpr auto Past = Dim<"past">;
constexpr auto Seq = Dim<"seq">;

using Tokens = Ndarray<f32, Seq, width>;
using Matrices = Ndarray<f32, Layers, width, width>;
using Before = Ndarray<f32, Layers, heads, Past, head_size>;
using After = Ndarray<f32, Layers, heads, Past + Seq, head_size>;

// Plain structs are dicts, keyed by the names of their members.
struct Weights {
  Matrices query, key, value;
};
struct Cache {
  Before key, value;
};

f32 project(Tokens x, i64 token, Matrices weights, i64 layer, i64 column) {
  f32 sum = 0;
  for (i64 i = 0; i < width; ++i) sum += x(token, i) * weights(layer, i, column);
  return sum;
}

void append(Before past, Tokens x, Matrices weights, i64 layer, Out<After> all) {
  const i64 known = past.extent(2);
  for (i64 h = 0; h < heads; ++h) {
    for (i64 t = 0; t < all.extent(2); ++t) {
      for (i64 d = 0; d < head_size; ++d) {
        all(layer, h, t, d) = t < known
                                  ? past(layer, h, t, d)
                                  : project(x, t - known, weights, layer, (h * head_size) + d);
      }
    }
  }
}

// Adds to `out` what one head reads from the first `count` positions.
void attend(const f32* query, const f32* keys, const f32* values, i64 count, f32* out) {
  const auto score = [&](i64 t) {
    f32 dot = 0;
    for (i64 d = 0; d < head_size; ++d) dot += query[d] * keys[(t * head_size) + d];
    return dot / std::sqrt(f32{head_size});
  };
  f32 top = score(0);
  f32 total = 0;
  for (i64 t = 1; t < count; ++t) top = std::max(top, score(t));
  for (i64 t = 0; t < count; ++t) total += std::exp(score(t) - top);
  for (i64 t = 0; t < count; ++t) {
    const f32 weight = std::exp(score(t) - top) / total;
    for (i64 d = 0; d < head_size; ++d) out[d] += weight * values[(t * head_size) + d];
  }
}

void decode(Tokens x, Weights weights, Cache cache, Out<Tokens> y, Out<After> keys,
            Out<After> values, Where<Layers, Past> dims) {
  std::ranges::copy(x.flat(), y.data());
  for (i64 layer = 0; layer < dims[Layers]; ++layer) {
    append(cache.key, y, weights.key, layer, keys);
    append(cache.value, y, weights.value, layer, values);
    for (i64 s = 0; s < y.extent(0); ++s) {
      f32 query[width];
      for (i64 i = 0; i < width; ++i) query[i] = project(y, s, weights.query, layer, i);
      for (i64 h = 0; h < heads; ++h) {
        attend(&query[h * head_size], &keys(layer, h, 0, 0), &values(layer, h, 0, 0),
               dims[Past] + s + 1, &y(s, h * head_size));
      }
    }
  }
}

}  // namespace

TABI_EXPORT(decode, "x"_a, "weights"_a, "cache"_a, "y"_a, "keys"_a, "values"_a,
            Doc("Runs new tokens through every layer, and gives them with the longer cache."));
