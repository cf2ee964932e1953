// One step of a stack of causal self-attention layers, with a cache of keys and values.
// The bodies hold no checks: by the time that they run, every shape is known to be right.

#include <algorithm>
#include <cmath>
#include <string>
#include <tabi/typed.hpp>
#include <vector>

namespace {

using namespace tabi;

constexpr i64 heads = 4;
constexpr i64 head_size = 8;
constexpr i64 width = heads * head_size;
constexpr auto Past = Dim<"past">;
constexpr auto Seq = Dim<"seq">;

using Tokens = Ndarray<f32, Seq, width>;
using Matrix = Ndarray<f32, width, width>;
using Before = Ndarray<f32, heads, Past, head_size>;
using After = Ndarray<f32, heads, Past + Seq, head_size>;

// Plain structs are dicts, keyed by the names of their members.
struct Weights {
  Matrix query, key, value;
};
struct Cached {
  Before key, value;
};
using Grown = SDict<Field<"key", After>, Field<"value", After>>;

f32 project(Tokens x, i64 token, Matrix weights, i64 column) {
  f32 sum = 0;
  for (i64 i = 0; i < width; ++i) sum += x(token, i) * weights(i, column);
  return sum;
}

Owned<After> append(Before past, Tokens x, Matrix weights) {
  const i64 known = past.extent(1);
  auto all = empty<After>(known + x.extent(0));
  for (i64 h = 0; h < heads; ++h) {
    for (i64 t = 0; t < all.extent(1); ++t) {
      for (i64 d = 0; d < head_size; ++d) {
        all(h, t, d) =
            t < known ? past(h, t, d) : project(x, t - known, weights, (h * head_size) + d);
      }
    }
  }
  return all;
}

// What one head of the token at `position` reads from the positions up to its own.
void attend(const f32* query, After keys, After values, i64 head, i64 position, f32* out) {
  std::vector<f32> scores;
  for (i64 t = 0; t <= position; ++t) {
    f32 dot = 0;
    for (i64 d = 0; d < head_size; ++d) dot += query[d] * keys(head, t, d);
    scores.push_back(dot / std::sqrt(f32{head_size}));
  }
  const f32 top = *std::max_element(scores.begin(), scores.end());
  f32 total = 0;
  for (f32& score : scores) total += score = std::exp(score - top);
  i64 t = 0;
  for (const f32 score : scores) {
    for (i64 d = 0; d < head_size; ++d) out[d] += score / total * values(head, t, d);
    ++t;
  }
}

Owned<Tokens> layer(Tokens x, Matrix query_weights, After keys, After values) {
  auto y = empty<Tokens>(x.extent(0));
  std::ranges::copy(x.flat(), y.data());
  const i64 known = keys.extent(1) - x.extent(0);
  for (i64 s = 0; s < x.extent(0); ++s) {
    f32 query[width];
    for (i64 i = 0; i < width; ++i) query[i] = project(x, s, query_weights, i);
    for (i64 h = 0; h < heads; ++h) {
      attend(&query[h * head_size], keys, values, h, known + s, &y(s, h * head_size));
    }
  }
  return y;
}

using Step = Results<Named<"y", Tokens>, Named<"cache", ListOf<Grown>>>;

Result<Owned<Step>> decode(Named<"x", Tokens> x, Named<"weights", ListOf<Weights>> weights,
                           Named<"cache", ListOf<Cached>> cache) {
  if (weights->empty() || cache->size() != weights->size()) {
    return Error(ErrorCode::arity, "needs a cache for each of at least one layer, found " +
                                       std::to_string(cache->size()) + " for " +
                                       std::to_string(weights->size()));
  }
  Owned<Tokens> y;
  Owned<ListOf<Grown>> grown;
  for (std::size_t i = 0; i < weights->size(); ++i) {
    const Tokens input = i == 0 ? *x : y.view();
    const Weights w = (*weights)[i];
    const Cached past = (*cache)[i];
    const Owned<After> keys = append(past.key, input, w.key);
    const Owned<After> values = append(past.value, input, w.value);
    y = layer(input, w.query, keys, values);
    grown.push_back({keys, values});
  }
  return Owned<Step>(y, grown);
}

}  // namespace

TABI_EXPORT(decode);
