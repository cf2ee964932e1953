#pragma once

#include <array>
#include <span>
#include <tabi/tabi.hpp>

#include "workloads.hpp"

namespace bench {

struct Layer {
  const f16* key;
  const f16* value;
};

// What an engine has at hand: raw pointers, and the callees.
struct Engine {
  Function<Scalars> scalars;
  Function<Tensors> tensors;
  Function<Nested> nested;
  Function<KvCache> kv_cache;
  ByHand by_hand{};

  std::array<const f32*, 3> rows{};
  const i64* ids = nullptr;
  const i64* mask = nullptr;
  std::span<const Layer> cache;
};

// One round trip with extents made from `n`. Gives what came back, or -1 for a refusal, which a
// negative `n` must bring about wherever there is an array.
using Trip = i64 (*)(const Engine& engine, i64 n);

struct Variant {
  const char* workload;
  const char* name;
  Trip trip;
};

// For each workload in turn: direct, by hand through the variant list, then tabi.
std::span<const Variant> variants();

}  // namespace bench
