#pragma once

#include <array>
#include <span>
#include <tabi/tabi.hpp>
#include <vector>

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
  // For the runtime path: each workload's function, and its arguments for n from 2 to 5 and for a
  // wrong n.
  struct Prepared {
    DynFunction function;
    std::array<std::vector<Value>, 5> args;
  };
  std::array<Prepared, 4> prepared;

  std::array<const f32*, 3> rows{};
  const i64* ids = nullptr;
  const i64* mask = nullptr;
  std::span<const Layer> cache;
};

// One round trip with extents made from `n`. Gives what came back, or -1 for a refusal, which a
// negative `n` must bring about wherever there is an array.
using Trip = i64 (*)(const Engine& engine, i64 n);

// Builds the Values for the runtime path, once the pointers are set.
void prepare_values(Engine& engine, const Module& plugin);

struct Variant {
  const char* workload;
  const char* name;
  Trip trip;
};

// For each workload in turn: direct, by hand through the variant list, tabi's typed path,
// then its runtime path.
std::span<const Variant> variants();

}  // namespace bench
