// Calls the paged attention of starter/ in f16 and bf16, beside a reference.

#include <cmath>
#include <iostream>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "starter/src/paged_attention.hpp"

namespace {

using namespace kernels;

// The caller's own table. Members meet keys by name.
struct Requests {
  std::vector<i32> indptr, indices, lengths;
};

template <class T>
Result<void> run(const char* type, f32 tolerance) {
  const auto attention =
      make_function(paged_attention, "paged_attention", "q"_a, "k"_a, "v"_a, "table"_a);
  constexpr i64 batch = 3;
  constexpr i64 kv_heads = 2;
  constexpr i64 heads = 3 * kv_heads;
  constexpr i64 head_size = 8;
  constexpr i64 page_size = 4;
  const Requests requests{.indptr{0, 1, 4, 6}, .indices{5, 2, 6, 0, 3, 1}, .lengths{3, 9, 8}};

  std::mt19937 random(1);  // the same numbers every time
  const auto randomised = [&](auto array) {
    for (T& x : array.flat()) x = std::uniform_real_distribution<f32>(-2, 2)(random);
    return array;
  };
  const auto q = randomised(empty<Heads<T>>(batch, heads, head_size));
  const auto k = randomised(empty<Pages<T>>(7, page_size, kv_heads, head_size));
  const auto v = randomised(empty<Pages<T>>(7, page_size, kv_heads, head_size));
  // The kernel writes straight to these.
  const auto out = empty<Heads<T>>(batch, heads, head_size);
  const auto lse = empty<Ndarray<f32, B, heads>>(batch);
  if (auto done = attention.into(out, lse)(q, k, v, requests); !done) return done;

  // The reference lists a request's tokens, and applies softmax(q K' / sqrt(d)) V as written.
  for (std::size_t b = 0; b < batch; ++b) {
    std::vector<std::pair<i64, i64>> tokens;
    for (const i32 page : std::span(requests.indices.begin() + requests.indptr[b],
                                    requests.indices.begin() + requests.indptr[b + 1])) {
      for (i64 slot = 0; slot < page_size; ++slot) tokens.emplace_back(page, slot);
    }
    tokens.resize(static_cast<std::size_t>(requests.lengths[b]));
    for (i64 h = 0; h < heads; ++h) {
      const i64 shared = h * kv_heads / heads;
      double total = 0;
      double sums[head_size] = {};
      for (const auto& [page, slot] : tokens) {
        double dot = 0;
        for (i64 d = 0; d < head_size; ++d) dot += q(b, h, d) * k(page, slot, shared, d);
        const double weight = std::exp(dot / std::sqrt(head_size));
        for (i64 d = 0; d < head_size; ++d) sums[d] += weight * v(page, slot, shared, d);
        total += weight;
      }
      bool agrees = std::abs(lse(b, h) - std::log(total)) < 1e-4;
      for (i64 d = 0; d < head_size; ++d)
        agrees = agrees && std::abs(out(b, h, d) - (sums[d] / total)) < tolerance;
      if (!agrees) return Error("the kernel disagrees with the reference");
    }
  }
  std::cout << type << " agrees with the reference\n";

  const auto refused = attention(empty<Heads<T>>(batch, heads + 1, head_size), k, v, requests);
  if (refused || refused.error().code() != ErrorCode::shape) return Error("expected a refusal");
  std::cout << "With 7 query heads:\n" << refused.error().message() << "\n\n";
  return {};
}

}  // namespace

int main() {
  Result<void> result = run<f16>("f16", 1e-3F);
  if (result) result = run<bf16>("bf16", 8e-3F);
  if (!result) std::cerr << result.error().message() << '\n';
  return result ? 0 : 1;
}
