// Kernels that need their host's threads and memory, and one with overloads.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <limits>
#include <stdexcept>
#include <tabi/typed.hpp>
#include <thread>

namespace {

using namespace tabi;

constexpr auto N = Dim<"n">;
constexpr auto M = Dim<"m">;
using Vector = Ndarray<f32, N>;

// Gives the number of threads, how many pieces saw each other, and how many kept a subnormal.
void meet(Context& context, Vector /*x*/, Out<Ndarray<i32, 3>> y) {
  const int pieces = context.thread_count() > 1 ? 2 : 1;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  std::atomic<int> kept = 0;
  context.parallel_for(pieces, [&](i64 /*begin*/, i64 /*end*/, int /*part*/) {
    ++arrived;
    while (arrived < pieces && std::chrono::steady_clock::now() < deadline)
      std::this_thread::yield();
    met += arrived == pieces ? 1 : 0;
    const volatile f32 least = std::numeric_limits<f32>::min();
    kept += least / 2 != 0 ? 1 : 0;
  });
  y(0) = context.thread_count(), y(1) = met, y(2) = kept;
}

void reverse_rows(Context& context, Ndarray<f32, M, N> x,
                  Scratch<Ndarray<f32, ThreadCount, N, Aligned<256>>> row,
                  Out<Ndarray<f32, M, N>, MayAlias<0>> y) {
  const i64 n = x.extent(1);
  context.parallel_for(x.extent(0), [&](i64 begin, i64 end, int part) {
    for (i64 i = begin; i < end; ++i) {
      if (n != 0 && x(i, 0) < 0) throw std::runtime_error("a row starts below zero");
      for (i64 j = 0; j < n; ++j) row(part, j) = x(i, n - 1 - j);
      for (i64 j = 0; j < n; ++j) y(i, j) = row(part, j);
    }
  });
}

void on_gpu(Ndarray<f16, N, Cuda> /*x*/, Out<Ndarray<f16, N, Cuda>> /*y*/) {}
void if_even(Vector /*x*/, Out<Vector> y, Where<N % 2 == 0> /*even*/) {
  std::ranges::fill(y.flat(), 1);
}
void if_odd(Vector /*x*/, Scratch<Ndarray<f32, 1000 * N>> /*room*/, Out<Vector> y) {
  std::ranges::fill(y.flat(), 2);
}
void if_strided(Ndarray<f64, N, Strided> /*x*/, Out<Ndarray<f64, N>> y) {
  std::ranges::fill(y.flat(), 3);
}

void gpu_zeros(Extent<N> /*n*/, Out<Ndarray<f32, N, Cuda>> /*y*/) {}

// It sets the first flag, and returns once the second is set.
void linger(Ndarray<i32, 2, Writable> flags) {
  std::atomic_ref(flags(0)).store(1);
  while (std::atomic_ref(flags(1)).load() == 0) std::this_thread::yield();
}

}  // namespace

TABI_EXPORT(gpu_zeros, "n"_a, Capturable);
TABI_EXPORT(linger, "flags"_a);
TABI_EXPORT(meet, "x"_a);
TABI_EXPORT(reverse_rows, "x"_a);
TABI_EXPORT_AS("which", overloads(on_gpu, if_even, if_odd, if_strided), "x"_a);
