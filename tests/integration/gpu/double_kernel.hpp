#pragma once

#include <cstdint>

// It starts after `delay` cycles, so that work which does not wait for it shows.
static __global__ void double_kernel(const float* x, float* y, std::int64_t size,
                                     std::int64_t delay) {
  for (const std::int64_t start = clock64(); clock64() - start < delay;) {
  }
  for (std::int64_t i = threadIdx.x; i < size; i += blockDim.x) y[i] = 2 * x[i];
}
