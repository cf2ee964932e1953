// What callers share: the data that they pack, and the list that they add their variants to.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "workloads.hpp"

namespace bench {

struct Layer {
  f16* key;
  f16* value;
};

// The buffers of a decode step.
struct Step {
  std::vector<Layer> past;
  std::vector<Layer> present;
};

// What an engine has at hand.
struct Data {
  std::array<const f32*, 3> rows{};
  const i64* ids = nullptr;
  const i64* mask = nullptr;
  std::span<const Layer> cache;
  f32* column = nullptr;
  // In memory, all the outputs follow the inputs; each follows its own; they are shuffled.
  std::span<const Step> steps;
};

// `trip` makes one round trip with extents made from `n`, which is 2 to 5. It gives what came back,
// or -1 for a refusal, which n = -2 must bring about wherever it gives an array its shape.
struct Variant {
  std::string workload;
  std::string name;
  i64 (*trip)(const void* state, i64 n);
  std::shared_ptr<const void> state;
  u64* checksum;  // what its callee adds to
};

struct Suite {
  template <auto Trip, class State>
  void add(const char* workload, const char* name, const std::shared_ptr<State>& state,
           u64* sum = nullptr) {
    const auto trip = [](const void* self, i64 n) {
      return Trip(*static_cast<const State*>(self), n);
    };
    variants.push_back({workload, name, trip, state, sum});
  }

  // Of a library of callees, which lies in `folder`.
  template <class T>
  T* symbol(const char* library, const char* name) const {
    void* handle = ::dlopen(path(library).c_str(), RTLD_NOW);
    void* address = handle != nullptr ? ::dlsym(handle, name) : nullptr;
    if (address == nullptr) throw Error(::dlerror());  // NOLINT(concurrency-mt-unsafe)
    return reinterpret_cast<T*>(address);
  }
  std::string path(const char* file) const { return folder + '/' + file; }

  std::string folder;
  Data data;
  std::vector<Variant> variants;
};

// For callers that keep their tensors: which of five sets goes with `n`. The last has wrong shapes.
inline std::size_t set_for(i64 n) { return n < 0 ? 4 : static_cast<std::size_t>(n - 2); }

constexpr DLDataType float32{kDLFloat, 32, 1};
constexpr DLDataType float16{kDLFloat, 16, 1};
constexpr DLDataType int64{kDLInt, 64, 1};

template <std::size_t Rank>
[[gnu::always_inline]] inline DLTensor describe(const void* data, DLDataType dtype,
                                                i64 (&shape)[Rank], i64* strides = nullptr) {
  return {const_cast<void*>(data), {kDLCPU, 0}, Rank, dtype, shape, strides, 0};
}

// A cache as a C caller describes it.
struct CacheTensors {
  [[gnu::always_inline]] void set(std::span<const Layer> cache, i64 batch, i64 length) {
    DLTensor* tensor = tensors;
    auto* shape = shapes;
    for (const Layer& layer : cache) {
      for (const f16* data : {layer.key, layer.value}) {
        (*shape)[0] = batch;
        (*shape)[1] = 8;
        (*shape)[2] = length;
        (*shape)[3] = 128;
        *tensor++ = describe(data, float16, *shape++);
      }
    }
  }

  DLTensor tensors[2 * layers];
  i64 shapes[2 * layers][4];
};

// The tensors of every workload in a peer's own type, which `make` gives for a DLTensor.
template <class T>
struct Kept {
  Kept(const Data& data, const std::function<T(const DLTensor&)>& make) {
    for (std::size_t set = 0; set < 5; ++set) {
      const auto n = static_cast<i64>(set + 2);
      const auto tensor = [&](const void* first, DLDataType dtype, auto... extents) {
        i64 shape[] = {extents...};
        DLTensor t = describe(first, dtype, shape);
        t.ndim = set < 4 ? t.ndim : 1;
        return make(t);
      };
      for (const f32* each : data.rows) rows[set].push_back(tensor(each, float32, n, 4));
      for (const i64* each : {data.ids, data.mask})
        ids[set].push_back(tensor(each, int64, n, n + 1));
      for (const Layer& layer : data.cache) {
        for (const f16* each : {layer.key, layer.value})
          cache[set].push_back(tensor(each, float16, n, 8, n + 1, 128));
      }
    }
  }

  std::array<std::vector<T>, 5> rows, ids, cache;
};

// The engines' workload: the examples' product of a matrix and a vector.
using Score = Ndarray<f32, Dim<"batch">>(Rows, Ndarray<f32, 4>);

inline std::size_t rows_of(i64 n) { return static_cast<std::size_t>(n < 0 ? 1 : n); }
inline std::size_t weights_of(i64 n) { return n < 0 ? 3 : 4; }
inline i64 last_of(const void* y, i64 size) {
  return static_cast<i64>(static_cast<const f32*>(y)[size - 1]);
}

template <class Engine>
i64 score_adapted(const Engine& engine, i64 n) {
  auto y = engine.score(Rows(engine.rows[0], n), Ndarray<f32, 4>(engine.rows[1]));
  return y ? last_of(y->data(), y->extent(0)) : -1;
}

template <class Body>
double best_seconds(int rounds, Body body) {
  double best = 1e30;
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    body();
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void add_own_variants(Suite& suite);
void add_result_variants(Suite& suite);
void add_paged_variants(Suite& suite);
void add_prepared_variants(Suite& suite);
void add_sweep(Suite& suite, unsigned seed);
void report_scaling();
void report_growth();

}  // namespace bench

// Each peer's module defines this.
extern "C" void add_variants(bench::Suite& suite);
