#pragma once

#include <cstring>

#include "support.hpp"

namespace test {

// Gives vectors of host memory that carry the tag of whatever device is asked for.
class TaggingAllocator : public Allocator {
 public:
  Result<Tensor> allocate(const Context& context, const DLTensor& like,
                          std::size_t alignment) const override {
    last_stream = context.stream;
    last_alignment = alignment;
    if (like.shape[0] > 100) return Error(ErrorCode::no_memory, "the pool is full");
    auto* host = new Tensor(Tensor::empty(like.dtype, {like.shape[0] + extra}).value());
    DLTensor tagged = host->dl();
    tagged.device = like.device;
    return Tensor::adopt(tagged, host, [](void* owner) { delete static_cast<Tensor*>(owner); });
  }

  Result<void> copy(const Context& /*context*/, const DLTensor& from,
                    const DLTensor& to) const override {
    std::memcpy(to.data, from.data, static_cast<std::size_t>(from.shape[0]) * sizeof(f32));
    return {};
  }

  i64 extra = 0;
  mutable void* last_stream = nullptr;
  mutable std::size_t last_alignment = 0;
};

}  // namespace test
