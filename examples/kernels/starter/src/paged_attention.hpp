// One decoding step of grouped-query attention over a paged cache, in f16 or bf16.
#pragma once

#include <algorithm>
#include <cmath>
#include <tabi/typed.hpp>

namespace kernels {

using namespace tabi;

inline constexpr auto B = Dim<"batch">;
inline constexpr auto H = Dim<"kv_heads">;
inline constexpr auto G = Dim<"group">;  // query heads for each of those
inline constexpr auto D = Dim<"head">;
inline constexpr auto P = Dim<"page_size">;
inline constexpr i64 largest_head = 256;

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
inline Result<void> check(const PageTable& table, i64 pages, i64 page_size) {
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

inline Result<void> paged_attention(
    Heads<Half> query, Pages<Half> keys, Pages<Half> values, PageTable table,
    Out<Heads<Half>> output, Out<Ndarray<f32, B, H * G>> lse,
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

}  // namespace kernels
