// What each op does, whoever has bound it.
#pragma once

#include <cstdint>

inline void scale_into(const float* x, std::int64_t size, float factor, float* y) {
  for (std::int64_t i = 0; i < size; ++i) y[i] = factor * x[i];
}
