// Lets a host compiler build CUDA sources for the model. Include it before them. A kernel must be
// launched with cudaLaunchKernelEx, in one dimension. The threads of a block take turns, from one
// barrier to the next.
#pragma once

#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <tabi/core/config.hpp>
#include <tuple>
#include <typeinfo>
#include <vector>

#include "model.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA chose the names
inline dim3 gridDim, blockDim, blockIdx, threadIdx;

namespace test {

class Block {
 public:
  static void run(const Model::Work& thread) {
    work = &thread;
    fibers.resize(std::max<std::size_t>(fibers.size(), blockDim.x));
    start(0);
    // Every thread meets a barrier if the first does.
    for (unsigned i = 1; i < blockDim.x; ++i)
      fibers[0].is_done ? (threadIdx.x = i, thread()) : start(i);
    while (!fibers[0].is_done) {
      for (unsigned i = 0; i < blockDim.x; ++i) resume(i);
    }
  }

  static void barrier() { swapcontext(&fibers[threadIdx.x].state, &scheduler); }

 private:
  struct Fiber {
    std::vector<char> stack = std::vector<char>(1U << 16U);
    ucontext_t state;
    bool is_done;
  };

  static void start(unsigned i) {
    Fiber& fiber = fibers[i];
    getcontext(&fiber.state);
    fiber.state.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    fiber.state.uc_link = &scheduler;
    fiber.is_done = false;
    makecontext(&fiber.state, [] { (*work)(), fibers[threadIdx.x].is_done = true; }, 0);
    resume(i);
  }
  static void resume(unsigned i) {
    threadIdx.x = i;
    if (!fibers[i].is_done) swapcontext(&scheduler, &fibers[i].state);
  }

  static std::vector<Fiber> fibers;
  static inline const Model::Work* work;
  static inline ucontext_t scheduler;
};
inline std::vector<Block::Fiber> Block::fibers;

template <class... Parameters, class... Args>
cudaError_t launch_on_model(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                            const Args&... args) {
  if (config->gridDim.x == 0 || config->blockDim.x > 1024) return cudaErrorInvalidConfiguration;
  cuda.kernel = typeid(kernel).name();
  cuda.add(config->stream, [kernel, grid = config->gridDim, block = config->blockDim,
                            parameters = std::tuple<Parameters...>(args...)] {
    gridDim = grid, blockDim = block;
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x)
      Block::run([&] { std::apply(kernel, parameters); });
  });
  return cudaSuccess;
}

}  // namespace test

inline void __syncthreads() { test::Block::barrier(); }

// Every thread of the block must call it.
inline float __shfl_xor_sync(unsigned /*mask*/, float value, unsigned lanes) {
  static std::array<float, 1024> offered;
  offered.at(threadIdx.x) = value;
  __syncthreads();
  value = offered.at(threadIdx.x ^ lanes);
  return __syncthreads(), value;
}

inline void atomicMin(unsigned long long* least, unsigned long long value) {
  *least = std::min(*least, value);
}

#undef __shared__
#define __shared__ static
#define cudaLaunchKernelEx ::test::launch_on_model
#define __CUDACC__
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
