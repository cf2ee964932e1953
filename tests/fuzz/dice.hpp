// Values, good and bad, from a fuzzer's bytes.
#pragma once

#include <deque>
#include <span>
#include <tabi/tabi.hpp>
#include <utility>
#include <vector>

#include "support/sample.hpp"

namespace test {

using namespace tabi::detail;

class Dice {
 public:
  // Once they run out, it throws what is usual.
  explicit Dice(std::span<const u8> bytes) : bytes_(bytes) {}

  size_t roll(size_t sides) {
    if (bytes_.empty()) return 0;
    return std::exchange(bytes_, bytes_.subspan(1))[0] % sides;
  }
  i64 pick(std::initializer_list<i64> all) { return all.begin()[roll(all.size())]; }
  i64 maybe(i64 right, std::initializer_list<i64> others) {
    return roll(25) == 1 ? pick(others) : right;
  }

  Tensor tensor(Slot slot) {
    if (maybe(0, {1}) == 1) return {};
    const i64 rank =
        slot->any_rank ? (slot.has_dims() ? slot.size() + pick({0, 1, -1}) : 2) : slot.size();
    std::vector<i64> shape(static_cast<size_t>(maybe(rank, {0, 3})), 2);
    for (u32 i = 0; i < slot.size() && i < shape.size(); ++i) {
      const Axis& axis = slot.axis(i);
      shape[i] = maybe(axis.is_static() ? axis.constant % 1000 : pick({1, 2, 3, 0}), {0, 1, 5});
    }
    // A Sample has room for this many of the widest elements, at any stride that it gets here.
    f64 size = 1;
    for (const i64 extent : shape) size *= static_cast<f64>(extent != 0 ? extent : 1);
    if (size > 27 || shape.size() > 8) return {};
    Sample& sample = samples_.emplace_back(
        shape, maybe(0, {1}) == 0 && slot.choice_count() != 0 ? slot.choice(0) : dtype_of<i16>);
    if (maybe(0, {1}) == 1) sample.with_strides(std::vector<i64>(shape.size() + 1, 2));
    if (slot.has_own_layout() && shape.size() == 2 && roll(2) == 1)
      sample.with_strides({1, shape[0]});
    sample.dl.byte_offset = static_cast<u64>(maybe(0, {1, 8}));
    sample.on(maybe(slot->options.device == DeviceRule::cuda ? 1 : 0, {0, 1}) == 0
                  ? cpu()
                  : DLDevice{kDLCUDA, static_cast<i32>(maybe(0, {1}))});
    const Tensor made = (maybe(0, {1}) == 0 ? Tensor::adopt(sample.dl, nullptr, nullptr)
                                            : Tensor::borrow(sample.dl))
                            .value();
    return maybe(0, {1}) == 0 ? made : made.read_only();
  }

 private:
  std::span<const u8> bytes_;
  std::deque<Sample> samples_;
};

}  // namespace test
