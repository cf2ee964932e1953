// What each engine's tests ask of it.
#pragma once

#include <malloc.h>
#include <chrono>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "support/faults.hpp"
#include "support/support.hpp"
#include "warnings.hpp"

namespace test {

using Vector = Ndarray<f32, N>;
using Floats = std::vector<f32>;

inline std::string file(const std::string& name) { return TABI_TEST_FILES + name; }

template <class T>
bool says(const Result<T>& result, std::string_view part) {
  UNSCOPED_INFO(outcome(result));
  return outcome(result).find(part) != std::string::npos;
}

// A copy of the first `size` bytes of a file.
inline std::string truncated(const std::string& name, std::size_t size) {
  std::ifstream whole(file(name), std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(whole), {});
  std::string path = file("truncated-" + name);
  std::ofstream(path, std::ios::binary) << bytes.substr(0, size);
  return path;
}

// Of malloc's bytes in use, which take in the engine's own, over 100,000 calls.
template <class Call>
i64 growth(Call call) {
  const auto in_use = [] { return static_cast<i64>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  for (int i = 0; i < 1000; ++i) call(i);
  const i64 before = in_use();
  for (int i = 0; i < 100000; ++i) call(i);
  return in_use() - before;
}

// Remembers the memory that it has given.
class NotingAllocator : public Allocator {
 public:
  Result<Tensor> allocate(const Context& /*context*/, const DLTensor& like,
                          std::size_t /*alignment*/) const override {
    Tensor made =
        Tensor::empty(like.dtype, {like.shape, static_cast<std::size_t>(like.ndim)}).value();
    given.push_back(made.data());
    return made;
  }

  mutable std::vector<const void*> given;
};

inline void cancel_soon(Cancellation& stop) {
  stop.cancel_at(std::chrono::steady_clock::now() + std::chrono::milliseconds(5));
}

// How many calls gave true.
template <class Call>
int on_threads(int threads, int calls, Call call) {
  std::atomic<int> good = 0;
  std::vector<std::thread> all;
  all.reserve(static_cast<std::size_t>(threads));
  for (int i = 0; i < threads; ++i) {
    all.emplace_back([&, i] {
      for (int j = 0; j < calls; ++j) good += call(static_cast<f32>((i * calls) + j)) ? 1 : 0;
    });
  }
  for (std::thread& thread : all) thread.join();
  return good;
}

}  // namespace test
