// One decoding step of grouped-query attention over a paged cache, in f16 or bf16.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <span>
#include <tabi/typed.hpp>
#include <utility>
#include <vector>

namespace {

using namespace tabi;

constexpr auto B = Dim<"batch">;
constexpr auto H = Dim<"kv_heads">;
constexpr auto G = Dim<"group">;  // query heads for each of those
constexpr auto D = Dim<"head">;
constexpr auto P = Dim<"page_size">;
constexpr i64 largest_head = 256;

using Half = TypeVar<"T", f16, bf16>;
template <class T>
using Heads = Ndarray<T, B, H * G, D>;
template <class T>
using Pages = Ndarray<T, Dim<"pages">, P, H, D>;

// Request b has `lengths(b)` tokens, in the pages `indices[indptr(b) : indptr(b + 1)]`.
struct PageTable {
  Ndarray<i32, B + 1> indptr;
  Ndarray<i32, Dyn> indices;
  Ndarray<i32, B> lengths;
};

// A signature reads no data, so what the table holds is for the kernel to check.
Result<void> check(const PageTable& table, i64 pages, i64 page_size) {
  for (i64 b = 0; b < table.lengths.size(); ++b) {
    const i64 first = table.indptr(b);
    const i64 last = table.indptr(b + 1);
    const i64 length = table.lengths(b);
    if (first < 0 || last > table.indices.size() || length < 1 ||
        length > (last - first) * page_size) {
      return Error(ErrorCode::range, "a request does not fit its pages");
    }
  }
  for (const i32 page : table.indices.flat()) {
    if (page < 0 || page >= pages) return Error(ErrorCode::range, "no such page");
  }
  return {};
}

Result<void> paged_attention(Heads<Half> query, Pages<Half> keys, Pages<Half> values,
                             PageTable table, Out<Heads<Half>> output,
                             Out<Ndarray<f32, B, H * G>> lse,
                             Where<G, D % 8 == 0, D <= largest_head, one_of(P, 4, 16, 32)> dims) {
  if (auto checked = check(table, keys.extent(0), dims[P]); !checked) return checked;
  const auto attend = [&](auto q, auto k, auto v, auto out) {
    for (i64 b = 0; b < q.extent(0); ++b) {
      for (i64 h = 0; h < q.extent(1); ++h) {
        // The softmax is taken in one pass, and rescaled whenever its maximum rises.
        f32 sums[largest_head] = {};
        f32 top = -INFINITY;
        f32 total = 0;
        for (i64 t = 0; t < table.lengths(b); ++t) {
          const i64 page = table.indices(table.indptr(b) + (t / dims[P]));
          const auto* key = &k(page, t % dims[P], h / dims[G], 0);
          const auto* value = &v(page, t % dims[P], h / dims[G], 0);
          f32 score = 0;
          for (i64 d = 0; d < dims[D]; ++d) score += q(b, h, d) * key[d];
          score /= std::sqrt(static_cast<f32>(dims[D]));
          const f32 rescale = std::exp(top - std::max(top, score));
          top = std::max(top, score);
          const f32 weight = std::exp(score - top);
          total = (total * rescale) + weight;
          for (i64 d = 0; d < dims[D]; ++d) sums[d] = (sums[d] * rescale) + (weight * value[d]);
        }
        for (i64 d = 0; d < dims[D]; ++d) out(b, h, d) = sums[d] / total;
        lse(b, h) = top + std::log(total);
      }
    }
  };
  visit(attend, query, keys, values, output);
  return {};
}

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
