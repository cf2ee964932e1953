// Tensors that an engine returns, which must last whatever they point into.
#pragma once

#include <span>
#include <utility>

#include "tabi/call/into_call.hpp"

namespace tabi::inline v3::detail {

// A tensor that is an engine's object. Its shape and strides lie behind it.
template <class Object, void (*Release)(Object*)>
struct EngineTensor {
  TabiTensorObject head;
  Object* object;
  TabiObject* engine;  // what must outlive the object; may be null

  // Takes over a reference to `object`, also on failure. `t` has no shape_defect.
  static TabiError* make(TabiValue& out, const DLTensor& t, u32 flags, Object* object,
                         TabiObject* engine) {
    auto* made = new_object<EngineTensor>(dims_bytes(t), destroy);
    if (made == nullptr) return Release(object), no_memory();
    set_canonical(made->head.tensor, t, bytes_behind<i64>(made));
    made->object = object;
    made->engine = engine;
    if (engine != nullptr) tabi_retain(engine);
    set_pointer(out, TABI_TENSOR, TABI_COUNTED | flags, &made->head.tensor);
    return nullptr;
  }

  // Null for any other value.
  static const EngineTensor* in(const TabiValue& cell) {
    const bool ours =
        cell.kind == TABI_TENSOR && is_counted(cell) && tabi_object_of(&cell)->destroy == &destroy;
    return ours ? reinterpret_cast<const EngineTensor*>(tabi_object_of(&cell)) : nullptr;
  }

  TABI_HIDDEN static void destroy(TabiObject* header) {
    auto* self = reinterpret_cast<EngineTensor*>(header);
    Release(self->object);
    if (self->engine != nullptr) tabi_release(self->engine);
    free_object(header);
  }
};

// For an argument without an owner that the engine still has after the call.
TABI_COLD TabiError* refuse_kept(const DLTensor& t) {
  return fail(ErrorCode::access,
              Text() << "args: the function has kept a borrowed " << TensorType{t}
                     << "; pass an array that has an owner",
              "args");
}

// Makes a result that lies in `arg` last without the engine's help: it shares that argument's
// owner, or becomes a copy if there is none.
TABI_OUTLINE TabiError* detach(TabiValue& result, const TabiValue& arg,
                               const TabiContext* context) {
  const Cell aliasing(std::exchange(result, TabiValue{}));
  const DLTensor& t = *aliasing.raw().as.tensor;
  if (owns_data(arg)) {
    retain(arg);
    return new_tensor(result, t, arg.flags & TABI_READ_ONLY, tabi_object_of(&arg), release_object,
                      order_of(arg));
  }
  Cell copy;
  TabiError* error = duplicate(copy, from_abi(context), t);
  copy.leak_to(result);
  return error;
}

// The memory of a call's arguments, which is looked at only once a result asks.
class Aliases {
 public:
  Aliases(std::span<const TabiValue> args, const TabiContext* context, Arena& arena)
      : args_(args), context_(context), arena_(arena) {}

  // Detaches a tensor from the argument that it starts in. One of the engine's own objects, or one
  // whose owner the engine holds, is `safe`. That is the same test each time.
  template <class Safe>
  TabiError* separate(TabiValue& result, Safe safe) {
    const auto unsafe = [&safe](const TabiValue& arg) { return !safe(arg); };
    if (!std::exchange(noted_, true) &&
        !memory_.build(args_.data(), args_.size(), arena_, unsafe)) {
      return no_memory();
    }
    const auto start = reinterpret_cast<std::uintptr_t>(address_of(*result.as.tensor));
    const TabiValue* arg = memory_.find({start, start + 1});
    return arg != nullptr ? detach(result, *arg, context_) : nullptr;
  }

 private:
  std::span<const TabiValue> args_;
  const TabiContext* context_;
  Arena& arena_;
  MemoryIndex memory_;
  bool noted_ = false;
};

}  // namespace tabi::inline v3::detail
