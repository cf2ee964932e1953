// A node of a custom op, as it runs. The node's inputs are the function's arrays. Its outputs are
// the function's, and then a copy of each Writable array, which is what the kernel writes to.
#pragma once

#include <utility>
#include <vector>

#include <memory>
#include <thread>

#include "tabi/hosts/call.hpp"
#include "tabi/hosts/onnxruntime/attributes.hpp"

namespace tabi::inline v3::detail {

struct OrtNodeKernel {
  const HostOp& op;
  bool on_gpu;
  std::vector<Value> attributes;  // by input
  int cores = static_cast<int>(std::thread::hardware_concurrency());
};

// Gives scratch from the session's own arena, on the node's stream.
class OrtNodeMemory final : public Allocator {
 public:
  explicit OrtNodeMemory(OrtKernelContext* node) : node_(node) {}

  Result<Tensor> allocate(const Context& /*context*/, const DLTensor& like,
                          size_t alignment) const override {
    const bool on_host = host_can_read(like.device);
    const Ort::MemoryInfo place(on_host ? "Cpu" : "Cuda", OrtArenaAllocator, like.device.device_id,
                                OrtMemTypeDefault);
    OrtAllocator* allocator = nullptr;
    raise_if(error_of(Ort::GetApi().KernelContext_GetAllocator(node_, place, &allocator)));
    auto block = std::make_unique<Block>(allocator);
    DLTensor t = like;
    t.data = nullptr;
    size_t room = footprint_of(t).end + alignment;
    raise_if(
        error_of(Ort::GetApi().KernelContext_GetScratchBuffer(node_, place, room, &block->data)));
    t.data = block->data;
    if (t.data == nullptr) return Failure{no_memory()};
    std::align(alignment, room - alignment, t.data, room);
    return Tensor::adopt(t, block.release(), [](void* own) { delete static_cast<Block*>(own); });
  }

 private:
  struct Block {
    explicit Block(OrtAllocator* its_allocator) : allocator(its_allocator) {}
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block() {
      if (data != nullptr) allocator->Free(allocator, data);
      Ort::GetApi().ReleaseAllocator(allocator);
    }

    OrtAllocator* allocator;
    void* data = nullptr;
  };

  OrtKernelContext* node_;
};

class OrtNodeCall final : HostOutputs {
 public:
  OrtNodeCall(const OrtNodeKernel& kernel, OrtKernelContext* node)
      : kernel_(kernel), op_(kernel.op), node_(node), memory_(node) {}

  TabiError* run() && {
    TabiValue* inputs = nullptr;
    if (TabiError* error = guarded([&]() -> TabiError* { return inputs = read(), nullptr; }))
      return failure_in(op_.target().original, error).error;
    const auto check = op_.has_outs() ? HostCall::Check::first : HostCall::Check::if_declined;
    if (TabiError* error = HostCall(op_, context_.base, *this, arena_).run(inputs, check))
      return error;
    size_t wanted = 0;
    raise_if(error_of(api_.KernelContext_GetOutputCount(node_, &wanted)));
    if (wanted == made_) return nullptr;
    op_.refuse(fail(ErrorCode::arity, Text() << "the node must have " << Count{made_, "output"}
                                             << ", found " << wanted));
  }

 private:
  TabiValue* read() {
    size_t count = 0;
    raise_if(error_of(api_.KernelContext_GetInputCount(node_, &count)));
    if (kernel_.on_gpu)
      raise_if(error_of(api_.KernelContext_GetGPUComputeStream(node_, &context_.base.stream)));
    if (op_.uses_threads()) lend_threads();
    if (op_.scratch_alignment() != 0) context_.base.allocator = &memory_;
    auto* inputs = arena_.make<TabiValue>(op_.inputs().size());
    size_t next = 0;
    for (size_t i = 0; i < op_.inputs().size(); ++i) {
      const Operand& input = op_.inputs()[i];
      inputs[i] = Access::cell(kernel_.attributes[i]).raw();
      if (!input.is_array() || (next >= count && !input.is_list())) continue;
      const size_t size = input.is_list() ? count - (std::min)(next, count) : 1;
      TabiValue* cells = input.is_list() ? arena_.list(inputs[i], size) : inputs + i;
      for (size_t item = 0; item < size; ++item) read(input, next++, cells[item]);
    }
    return inputs;
  }

  // ONNX Runtime does not say how many threads the session has, so there is a task for each core.
  TABI_OUTLINE void lend_threads() {
    context_.lend_threads(kernel_.cores, [node = node_](i64 tasks, ParallelLoop::Task task) {
      const auto body = [](void* run, size_t i) {
        (*static_cast<const ParallelLoop::Task*>(run))(static_cast<i64>(i));
      };
      raise_if(error_of(Ort::GetApi().KernelContext_ParallelFor(
          node, body, static_cast<size_t>(tasks), 0, &task)));
    });
  }

  void read(const Operand& input, size_t index, TabiValue& cell) {
    const OrtValue* value = nullptr;
    raise_if(error_of(api_.KernelContext_GetInput(node_, index, &value)));
    cell = {};
    if (value == nullptr) return;
    DLTensor& t = *arena_.make<DLTensor>();
    raise_if(describe(value, t));
    if (!host_can_read(t.device)) context_.base.device = t.device;
    if (input.is_written()) {
      const DLTensor given = t;
      raise_if(output(op_.outputs().size() + written_++, t));
      // They are one buffer if the caller has bound both to it.
      if (t.data != given.data) raise_if(copy_tensor({}, given, t));
    }
    set_pointer(cell, TABI_TENSOR, 0, &t);
  }

  TabiError* describe(const OrtValue* value, DLTensor& t) const {
    ONNXTensorElementDataType type{};
    const i64* shape = nullptr;
    size_t rank = 0;
    if (TabiError* error =
            error_of(api_.GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank)))
      return error;
    t = blank_tensor(cpu(), from_onnx(file_type_of(type)), {shape, rank});
    if (kernel_.on_gpu) {
      const Ort::ConstMemoryInfo place = Ort::ConstValue(value).GetTensorMemoryInfo();
      if (place.GetDeviceType() != OrtMemoryInfoDeviceType_CPU)
        t.device = {kDLCUDA, place.GetDeviceId()};
    }
    return error_of(api_.GetTensorMutableData(const_cast<OrtValue*>(value), &t.data));
  }

  TabiError* output(size_t index, DLTensor& t) {
    OrtValue* value = nullptr;
    if (TabiError* error = error_of(api_.KernelContext_GetOutput(
            node_, index, t.shape, static_cast<size_t>(t.ndim), &value)))
      return error;
    if (value == nullptr)
      return fail(ErrorCode::arity, Text() << "the node must have an output " << index);
    DLTensor given;
    if (TabiError* error = describe(value, given)) return error;
    t.data = given.data;
    ++made_;
    if (DType(t.dtype) == given.dtype && same_shape(t, given)) return nullptr;
    return fail(ErrorCode::type,
                Text() << "is " << TensorType{t} << ", but the graph has " << TensorType{given});
  }

  TabiError* allocate(size_t index, size_t item, DLTensor& t) override {
    return output(index + item, t);
  }

  const OrtApi& api_ = Ort::GetApi();
  const OrtNodeKernel& kernel_;
  const HostOp& op_;
  OrtKernelContext* node_;
  OrtNodeMemory memory_;
  HostContext context_;
  size_t written_ = 0;  // arrays
  size_t made_ = 0;     // outputs
  HostArena arena_;
};

}  // namespace tabi::inline v3::detail
