// The engine goes through the model twice before it runs: to plan its memory, and to prepare calls.
#pragma once

#include <algorithm>
#include <tabi/tabi.hpp>
#include <vector>

namespace engine {

using namespace tabi;

inline std::size_t round_up(std::size_t size, std::size_t step = 64) {
  return (size + step - 1) / step * step;
}

// Each result takes the next place in the arena. Setting `top` back frees those above it.
struct Stack {
  std::size_t push(const TensorSpec& spec) {
    const std::size_t offset = round_up(top, std::max<std::size_t>(spec.alignment(), 64));
    top = offset + static_cast<std::size_t>(spec.byte_size());
    peak = std::max(peak, top);
    return offset;
  }

  std::size_t top = 0;
  std::size_t peak = 0;
};

// Nothing has memory yet. It refuses whatever the run would.
struct Planner {
  using Array = TensorSpec;

  TensorSpec call(const auto& f, const auto&... args) {
    effect(f, args...);
    TensorSpec y = f.with(context).infer(args...).value()[0];
    stack.push(y);
    return y;
  }
  void update(const auto& f, const auto&... args) { effect(f, args...); }
  void effect(const auto& f, const auto&... args) {
    workspace = std::max(workspace, f.with(context).scratch_bytes(args...).value());
  }

  Context context;
  Stack stack;
  std::size_t workspace = 0;  // calls take turns, so they share it
};

// Each call is checked here, and never again.
struct Preparer {
  using Array = Tensor;

  Tensor call(const auto& f, const auto&... args) {
    const TensorSpec spec = f.with(context).infer(args...).value()[0];
    Tensor y = spec.at(arena + stack.push(spec)).value();
    calls.push_back(f.with(context).into(y).prepare(args...).value());
    return y;
  }
  // The result goes over the first argument, as the kernel's MayAlias allows.
  void update(const auto& f, const Tensor& x, const auto&... args) {
    calls.push_back(f.with(context).into(x).prepare(x, args...).value());
  }
  void effect(const auto& f, const auto&... args) {
    calls.push_back(f.with(context).prepare(args...).value());
  }

  Context context;
  u8* arena;
  Stack stack;
  std::vector<PreparedCall> calls;
};

}  // namespace engine
