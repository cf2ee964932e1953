// The kernels of a Llama decoder. Each signature is the whole of its checking, and each array that
// one writes to comes from its caller. The engine sees to the values of `ids` and `positions`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "dims.hpp"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#define HAS_AVX2_KERNEL
#endif

namespace kernels {

using namespace tabi;
using namespace dims;

using Rows = Ndarray<f32, T, K>;
using Indices = Ndarray<i32, T>;
using Heads = Ndarray<f32, T, H * E>;
using Cache = Ndarray<f32, C, G * E>;

template <class W>
void embed(Indices ids, Ndarray<W, N, K> table, Out<Rows> y) {
  for (i64 t = 0; t < y.extent(0); ++t) {
    for (i64 k = 0; k < y.extent(1); ++k) y(t, k) = static_cast<f32>(table(ids(t), k));
  }
}

template <class W>
void rms_norm(Rows x, Ndarray<W, K> weight, f32 epsilon, Out<Rows> y) {
  for (i64 t = 0; t < x.extent(0); ++t) {
    f32 sum = 0;
    for (i64 k = 0; k < x.extent(1); ++k) sum += x(t, k) * x(t, k);
    const f32 scale = 1 / std::sqrt((sum / static_cast<f32>(x.extent(1))) + epsilon);
    for (i64 k = 0; k < x.extent(1); ++k) y(t, k) = x(t, k) * scale * static_cast<f32>(weight(k));
  }
}

template <class W>
f32 dot(const f32* x, const W* w, i64 size) {
  f32 sum = 0;
  for (i64 k = 0; k < size; ++k) sum += x[k] * static_cast<f32>(w[k]);
  return sum;
}

// x times the transpose of w.
template <class W, auto Dot = dot<W>>
void linear(Context& context, Rows x, Ndarray<W, N, K> w, Out<Ndarray<f32, T, N>> y) {
  const i64 width = x.extent(1);
  context.parallel_for(w.extent(0), [=](i64 begin, i64 end, int /*part*/) {
    for (i64 n = begin; n < end; ++n) {
      for (i64 t = 0; t < x.extent(0); ++t)
        y(t, n) = Dot(x.data() + (t * width), w.data() + (n * width), width);
    }
  });
}

#ifdef HAS_AVX2_KERNEL
inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

// It has no tail: `size` is a multiple of 32.
[[gnu::target("avx2,fma")]] inline f32 dot_avx2(const f32* x, const bf16* w, i64 size) {
  __m256 sums[4] = {};
  for (i64 k = 0; k < size; k += 32) {
#pragma GCC unroll 4
    for (i64 i = 0; i < 4; ++i) {
      __m128i halves;
      std::memcpy(&halves, w + k + (8 * i), sizeof halves);
      const __m256 wide = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
      sums[i] = _mm256_fmadd_ps(_mm256_loadu_ps(x + k + (8 * i)), wide, sums[i]);
    }
  }
  const __m256 s = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  return ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
}

inline void linear_avx2(Context& context, Rows x, Ndarray<bf16, N, K> w, Out<Ndarray<f32, T, N>> y,
                        Where<K % 32 == 0> /*no_tail*/) {
  linear<bf16, dot_avx2>(context, x, w, y);
}
#endif

// Rotary position embedding, which pairs each element of a head's first half with one of its
// second.
inline void rotate(Heads x, Indices positions, Extent<E> head_size, f32 theta,
                   Out<Heads, MayAlias<0>> y, Where<(E > 0), E % 2 == 0> /*halves*/) {
  const i64 half = head_size / 2;
  for (i64 t = 0; t < x.extent(0); ++t) {
    for (i64 i = 0; i < half; ++i) {
      const f32 angle = static_cast<f32>(positions(t)) /
                        std::pow(theta, static_cast<f32>(i) / static_cast<f32>(half));
      const f32 cos = std::cos(angle);
      const f32 sin = std::sin(angle);
      for (i64 k = i; k < x.extent(1); k += head_size) {
        const f32 a = x(t, k);
        const f32 b = x(t, k + half);
        y(t, k) = (a * cos) - (b * sin);
        y(t, k + half) = (b * cos) + (a * sin);
      }
    }
  }
}

inline void store(Rows x, Indices positions, Ndarray<f32, C, K, Writable> cache) {
  for (i64 t = 0; t < x.extent(0); ++t) {
    for (i64 k = 0; k < x.extent(1); ++k) cache(positions(t), k) = x(t, k);
  }
}

// Each token attends to the cache up to its own position.
inline void attend(Context& context, Heads q, Cache keys, Cache values, Indices positions,
                   Extent<E> head_size, Scratch<Ndarray<f32, ThreadCount, C>> scores, Out<Heads> y,
                   Where<(E > 0), H % G == 0> /*groups*/) {
  const i64 heads = q.extent(1) / head_size;
  const i64 group = q.extent(1) / keys.extent(1);
  const f32 scale = 1 / std::sqrt(static_cast<f32>(head_size));
  context.parallel_for(heads * q.extent(0), [=](i64 begin, i64 end, int part) {
    for (i64 task = begin; task < end; ++task) {
      const i64 t = task % q.extent(0);
      const i64 head = task / q.extent(0);
      const i64 first = head / group * head_size;
      const std::span own(&scores(part, 0), static_cast<std::size_t>(positions(t)) + 1);
      for (i64 s = 0; f32 & score : own)
        score = scale * dot(&q(t, head * head_size), &keys(s++, first), head_size);
      const f32 most = std::ranges::max(own);
      f32 total = 0;
      for (f32& score : own) total += score = std::exp(score - most);
      f32* out = &y(t, head * head_size);
      std::fill_n(out, i64{head_size}, 0);
      for (i64 s = 0; const f32 score : own) {
        const f32* value = &values(s++, first);
        for (i64 e = 0; e < head_size; ++e) out[e] += score / total * value[e];
      }
    }
  });
}

// SiLU of x, times `up`.
inline void gate(Rows x, Rows up, Out<Rows, MayAlias<0, 1>> y) {
  for (std::size_t i = 0; i < y.flat().size(); ++i)
    y.flat()[i] = x.flat()[i] / (1 + std::exp(-x.flat()[i])) * up.flat()[i];
}

inline void add(Rows a, Rows b, Out<Rows, MayAlias<0, 1>> y) {
  for (std::size_t i = 0; i < y.flat().size(); ++i) y.flat()[i] = a.flat()[i] + b.flat()[i];
}

inline void last_row(Rows x, Out<Ndarray<f32, 1, K>> y, Where<(T > 0)> /*has_one*/) {
  std::ranges::copy(x.flat().last(y.flat().size()), y.data());
}

}  // namespace kernels
