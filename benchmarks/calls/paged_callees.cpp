// Paged attention's checks: as a signature, and the same by hand.

#include "bodies.hpp"
#include "paged.hpp"

namespace bench::paged {
namespace {

template <class... Pointers>
[[gnu::always_inline]] inline void work(f32 scale, i64 numbers, Pointers... pointers) {
  checksum += (digest(pointers, 0) + ...) + static_cast<u64>(numbers + static_cast<i64>(scale));
}

void paged_attention(Output out, Queries q, Keys k, Values v, Table table, Lengths lengths,
                     f32 scale, Extent<Length> max_length, Optional<Slopes> slopes,
                     Conditions dims) {
  work(scale,
       q.extent(0) + q.stride(0) + k.extent(0) + k.extent(1) + dims[G] + dims[D] + dims[P] +
           dims[Most] + max_length + q.dtype().code,
       out.data(), q.data(), k.data(), v.data(), table.data(), lengths.data(),
       slopes ? slopes->data() : nullptr);
}

// With all that tabi checks beyond the other baselines.
[[gnu::always_inline]] inline bool is_sound(const DLTensor* t, u64 rank, u64 code, u64 bits) {
  return t != nullptr && is_host(t, rank, code, bits) && t->shape != nullptr &&
         t->byte_offset >> 31U == 0;
}

template <int Rank>
[[gnu::always_inline]] inline bool is_dense(const DLTensor* t) {
  if (t->strides == nullptr) return true;
  i64 step = 1;
  for (int axis = Rank; axis-- != 0; step *= t->shape[axis]) {
    if (!has_stride(t, axis, step)) return false;
  }
  return true;
}

[[gnu::always_inline]] inline bool has_size(i64 a, i64 b, i64 c, i64 d) {
  return (a | b | c | d) >= 0 && !__builtin_mul_overflow(a, b, &a) &&
         !__builtin_mul_overflow(a, c, &a) && !__builtin_mul_overflow(a, d, &a) && is_below(a, 55);
}

}  // namespace

extern "C" int direct_paged_attention(const DLTensor* out, const DLTensor* q, const DLTensor* k,
                                      const DLTensor* v, const DLTensor* table,
                                      const DLTensor* lengths, f32 scale, i64 max_length,
                                      const DLTensor* slopes) {
  if (out == nullptr) return 1;
  const u64 code = out->dtype.code;
  if ((code != kDLFloat && code != kDLBfloat) || !is_sound(out, 3, code, 16) ||
      !is_sound(q, 3, code, 16) || !is_sound(k, 5, code, 16) || !is_sound(v, 4, code, 16) ||
      !is_sound(table, 2, kDLInt, 32) || !is_sound(lengths, 1, kDLInt, 32)) {
    return 1;
  }
  const i64 seqs = out->shape[0];
  const i64 heads = out->shape[1];
  const i64 head = out->shape[2];
  const i64 pages = v->shape[0];
  const i64 kv_heads = v->shape[1];
  const i64 page = v->shape[3];
  const i64 most = table->shape[1];
  if ((head != 64 && head != 128 && head != 256) || (page != 8 && page != 16 && page != 32) ||
      !has_size(seqs, heads, head, 1) || !has_size(pages, kv_heads, head, page) ||
      !is_below(seqs | most, 27) || kv_heads == 0 || heads % kv_heads != 0 || max_length < 0 ||
      max_length > most * page) {
    return 1;
  }
  if (q->shape[0] != seqs || q->shape[1] != heads || q->shape[2] != head || v->shape[2] != head ||
      k->shape[0] != pages || k->shape[1] != kv_heads || k->shape[2] != head / 8 ||
      k->shape[3] != page || k->shape[4] != 8 || table->shape[0] != seqs ||
      lengths->shape[0] != seqs) {
    return 1;
  }
  const i64 row = q->strides != nullptr ? q->strides[0] : heads * head;
  if (!is_dense<3>(out) || !is_dense<5>(k) || !is_dense<4>(v) || !is_dense<2>(table) ||
      !is_dense<1>(lengths) ||
      (q->strides != nullptr && (q->strides[2] != 1 || !has_stride(q, 1, head))) ||
      (seqs != 1 && (row % 8 != 0 || !is_below(row, 27)))) {
    return 1;
  }
  if (slopes != nullptr &&
      !(is_sound(slopes, 1, kDLFloat, 32) && slopes->shape[0] == heads && is_dense<1>(slopes)))
    return 1;
  work(scale,
       seqs + row + pages + kv_heads + (heads / kv_heads) + head + page + most + max_length +
           static_cast<i64>(code),
       data_of(out), data_of(q), data_of(k), data_of(v), data_of(table), data_of(lengths),
       slopes != nullptr ? data_of(slopes) : nullptr);
  return 0;
}

TABI_EXPORT(paged_attention);

}  // namespace bench::paged
