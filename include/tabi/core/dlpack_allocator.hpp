// A framework's allocator, in the form that DLPack's exchange API gives it.
#pragma once

#include "tabi/core/context.hpp"

namespace tabi::inline v3::detail {

// DLPackManagedTensorAllocator, which headers before dlpack 1.2 lack.
using AllocateManaged = int (*)(DLTensor* like, DLManagedTensorVersioned** out, void* error_context,
                                void (*set_error)(void* error_context, const char* kind,
                                                  const char* message));

// A tensor like `like` at the first aligned address in `room`, which it takes over.
inline Result<Tensor> part_of(Tensor room, DLTensor like, size_t alignment) {
  like.data = room.dl().data;
  like.byte_offset =
      room.dl().byte_offset + ((alignment - misalignment(room.dl(), alignment)) % alignment);
  const TabiValue owner = Access::cell(room).leak();
  TabiValue part;
  if (TabiError* error =
          new_tensor(part, like, 0, tabi_object_of(&owner), release_object, order_of(owner)))
    return Failure{error};
  return Access::make<Tensor>(Cell(part));
}

class DLPackAllocator : public Allocator {
 public:
  explicit DLPackAllocator(AllocateManaged function) : function_(function) {}

  Result<Tensor> allocate(const Context& /*context*/, const DLTensor& like,
                          size_t alignment) const override {
    Result<Tensor> made = ask(like);
    // The function takes no alignment.
    if (made && misalignment(made->dl(), alignment) != 0) return ask_aligned(like, alignment);
    return made;
  }

 private:
  Result<Tensor> ask(DLTensor like) const {
    Ref<TabiError> error;
    const auto set_error = [](void* out, const char* kind, const char* message) {
      *static_cast<Ref<TabiError>*>(out) = Ref(
          fail(ErrorCode::failed, Text() << "the allocator failed: " << kind << ": " << message));
    };
    DLManagedTensorVersioned* managed = nullptr;
    if (function_(&like, &managed, &error, set_error) == 0) return Tensor::adopt(managed);
    return Failure{error ? error.leak() : new_error(ErrorCode::failed, "the allocator failed", {})};
  }

  // An aligned part of more bytes than are needed.
  TABI_COLD Result<Tensor> ask_aligned(DLTensor like, size_t alignment) const {
    const i64 bytes = byte_count(like, 0) + static_cast<i64>(alignment);
    Result<Tensor> room = ask(blank_tensor(like.device, dtype_of<u8>, {&bytes, 1}));
    return room ? part_of(std::move(*room), like, alignment) : room;
  }

  AllocateManaged function_;
};

// A framework allocates the element types that it lacks as bytes.
class FrameworkAllocator : public DLPackAllocator {
 public:
  using DLPackAllocator::DLPackAllocator;

  Result<Tensor> allocate(const Context& context, const DLTensor& like,
                          size_t alignment) const override {
    Result<Tensor> typed = DLPackAllocator::allocate(context, like, alignment);
    if (typed && typed->dtype() == like.dtype) return typed;
    const i64 size = byte_count(like, 0);
    Result<Tensor> made = DLPackAllocator::allocate(
        context, blank_tensor(like.device, dtype_of<u8>, {&size, 1}), alignment);
    return made ? part_of(std::move(*made), like, alignment) : made;
  }
};

}  // namespace tabi::inline v3::detail
