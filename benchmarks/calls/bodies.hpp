// The work of the callees that are given DLTensors.
#pragma once

#include "checks.hpp"
#include "workloads.hpp"

namespace bench {

[[gnu::always_inline]] inline const void* data_of(const DLTensor* t) {
  return static_cast<const char*>(t->data) + t->byte_offset;
}

[[gnu::always_inline]] inline bool are_rows(const DLTensor* a, const DLTensor* b,
                                            const DLTensor* c) {
  return is_rows(a) && is_rows(b) && is_rows(c) && b->shape[0] == a->shape[0] &&
         c->shape[0] == a->shape[0];
}

[[gnu::always_inline]] inline bool tensors_body(const DLTensor* a, const DLTensor* b,
                                                const DLTensor* c) {
  if (!are_rows(a, b, c)) return false;
  checksum += digest(data_of(a), a->shape[0]) + digest(data_of(b), 0) + digest(data_of(c), 0);
  return true;
}

[[gnu::always_inline]] inline i64 nested_sum(const DLTensor* ids, const DLTensor* mask, f32 scale,
                                             i32 count) {
  const u64 sum = digest(data_of(ids), ids->shape[0] + ids->shape[1]) +
                  digest(data_of(mask), mask->shape[0] + mask->shape[1]);
  return combine(count, scale, static_cast<i64>(sum));
}

[[gnu::always_inline]] inline u64 heads_sum(const DLTensor* t) {
  return digest(data_of(t), t->shape[0] + t->shape[2]);
}

}  // namespace bench
