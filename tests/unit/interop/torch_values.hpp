#pragma once

#include <map>
#include <tabi/interop/torch.hpp>

#include "support/support.hpp"

namespace test {

// Counts from 0, in torch's own memory.
inline at::Tensor counting(at::IntArrayRef shape) {
  Sample sample({});
  return at::from_blob(sample.data, shape, at::kFloat).clone();
}

struct Layer {
  at::Tensor key;
  at::Tensor value;
};
struct State {
  std::vector<Layer> cache;
  std::map<std::string, at::Tensor> extras;
  std::optional<at::Tensor> mask;
};

}  // namespace test
