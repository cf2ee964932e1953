// The workloads that give something back: their signatures, and the callees' work on DLTensors.
#pragma once

#include <cstdlib>

#include "bodies.hpp"

namespace bench {

using Sum = f32(Rows, Rows, Rows);

using Column = Ndarray<f32, Dim<"batch">>;
using FirstColumn = Column(Rows);

template <auto Length>
using Keys = Ndarray<f16, Dim<"batch">, 8, Length, 128>;
using Past = ListOf<STuple<Keys<Dim<"past">>, Keys<Dim<"past">>>>;
using Present = ListOf<STuple<Keys<Dim<"past"> + 1>, Keys<Dim<"past"> + 1>>>;
using Decode = Present(Past);

// The direct C calls. They give null or 1 for a refusal.
using DirectSum = int(const DLTensor* a, const DLTensor* b, const DLTensor* c, f32* sum);
using DirectResult = DLManagedTensorVersioned*(const DLTensor* x);
using DirectOut = int(const DLTensor* x, const DLTensor* y);
using DirectDecode = int(const DLTensor* past, const DLTensor* present, std::size_t layer_count);

[[gnu::always_inline]] inline bool sum_body(const DLTensor* a, const DLTensor* b, const DLTensor* c,
                                            f32* sum) {
  if (!are_rows(a, b, c)) return false;
  const auto first = [](const DLTensor* t) { return *static_cast<const f32*>(data_of(t)); };
  *sum = first(a) + first(b) + first(c);
  return true;
}

// So that the call is what is measured, a kernel writes one element.
[[gnu::always_inline]] inline void write_column(const DLTensor* x, void* y) {
  *static_cast<f32*>(y) = static_cast<const f32*>(data_of(x))[4 * (x->shape[0] - 1)];
}

[[gnu::always_inline]] inline bool are_apart(const DLTensor* a, i64 a_bytes, const DLTensor* b,
                                             i64 b_bytes) {
  const char* first = static_cast<const char*>(data_of(a));
  const char* second = static_cast<const char*>(data_of(b));
  return first + a_bytes <= second || second + b_bytes <= first;
}

[[gnu::always_inline]] inline bool out_body(const DLTensor* x, const DLTensor* y) {
  if (!is_rows(x) || !is_vector(y) || y->shape[0] != x->shape[0] ||
      !are_apart(x, 16 * x->shape[0], y, 4 * x->shape[0]))
    return false;
  write_column(x, const_cast<void*>(data_of(y)));
  return true;
}

// `past(i)` and `present(i)` give tensor i. Each output is kept apart from its own input only.
template <class Get>
[[gnu::always_inline]] inline bool decode_body(Get past, Get present, std::size_t count) {
  if (count == 0 || !is_heads(past(0))) return count == 0;
  const i64 batch = past(0)->shape[0];
  const i64 length = past(0)->shape[2];
  for (std::size_t i = 0; i < count; ++i) {
    const DLTensor* in = past(i);
    const DLTensor* out = present(i);
    if (!is_heads(in) || !is_heads(out) || in->shape[0] != batch || out->shape[0] != batch ||
        in->shape[2] != length || out->shape[2] != length + 1 ||
        !are_apart(in, 2048 * batch * length, out, 2048 * batch * (length + 1))) {
      return false;
    }
  }
  u64 sum = 0;
  for (std::size_t i = 0; i < count; ++i)
    sum += digest(data_of(past(i)), length) + digest(data_of(present(i)), batch);
  checksum += sum;
  return true;
}

}  // namespace bench
