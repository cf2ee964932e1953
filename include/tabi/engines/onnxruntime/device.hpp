// What a session on a GPU needs. It has a stream of its own, and a run returns once that is done.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/onnxruntime/session.hpp"
#include "tabi/interop/cuda/order.hpp"

namespace tabi::inline v3::detail {

// The host waits for the run in any case. With no stream in the context, any may have written them.
TABI_INLINE TabiError* wait_for_arguments(DLDevice device, const TabiContext* context) {
  if (!is_set(device)) return nullptr;
  const char* const what = "a run of ONNX Runtime";
  void* stream = context != nullptr ? context->stream : nullptr;
  GpuScope gpu(device);
  if (gpu.is_capturing(stream)) return refuse_waiting(what);
  stream != nullptr ? gpu.finish(stream) : gpu.finish_all();
  return gpu.error(what);
}

// Those of the legacy stream.
inline TabiError* finish_copies(DLDevice device) {
  GpuScope gpu(device);
  gpu.finish(nullptr);
  return gpu.error("copying for ONNX Runtime");
}

// With `enable_cuda_graph`, a run replays the graph of its id, whatever has been bound since. A
// session does not say whether it has that, so every run names its graph, or none.
enum : i8 { no_graph = -1 };

TABI_HIDDEN inline int new_graph_id() {
  static std::atomic<int> next = 1 << 30;  // far from any of the user's
  return next++;
}

// Gives the options that id, unless they say none. An id of the user's might be another binding's.
TABI_HIDDEN TABI_OUTLINE TabiError* choose_graph(Ort::RunOptions& options, int id) {
  const char* const key = "gpu_graph_id";
  static std::mutex mutex;  // calls may share the user's options
  const std::lock_guard lock(mutex);
  const char* own = Ort::GetApi().GetRunConfigEntry(options, key);
  if (own == nullptr)
    return error_of(Ort::GetApi().AddRunConfigEntry(options, key, std::to_string(id).c_str()));
  if (own == std::string_view("-1")) return nullptr;
  return fail(
      ErrorCode::unsupported,
      Text()
          << "run_options: " << key
          << " must be -1 or left out, since each prepared call has a CUDA graph of its own; found "
          << Quoted{own});
}

// A graph is captured on the stream that all runs share, so a run that may have one runs alone.
class GraphTurn {
 public:
  TABI_INLINE GraphTurn(const OrtModel& model, int graph) {
    if (!is_set(model.device)) return;
    if (graph != no_graph) {
      alone_ = std::unique_lock(model.turns);
    } else {
      shared_ = std::shared_lock(model.turns);
    }
  }

 private:
  std::unique_lock<std::shared_mutex> alone_;
  std::shared_lock<std::shared_mutex> shared_;
};

// A graph's replay writes wherever its capture did, though the arena has since lent that memory to
// a result. So this gives `out` a copy from the context's allocator.
TABI_OUTLINE TabiError* copy_from_arena(const DLTensor& t, const TabiContext* context,
                                        TabiValue& out) {
  Cell made;
  if (TabiError* error = duplicate(made, from_abi(context), t)) return error;
  made.leak_to(out);
  return wait_for_arguments(t.device, context);
}

// Has a result on the GPU outlast each call that uses it. The session's arena knows no stream, so
// the host waits for those when the result goes.
TABI_OUTLINE TabiError* outlast_uses(TabiValue& result) {
  struct Kept {
    explicit Kept(const TabiValue& cell) : tensor(cell) {}
    Kept(const Kept&) = delete;
    Kept& operator=(const Kept&) = delete;
    ~Kept() {
      order.reset();
      GpuScope gpu(tensor.raw().as.tensor->device);
      if (!gpu.is_capturing(nullptr)) gpu.finish(nullptr);
    }

    Cell tensor;
    std::optional<CudaOrder> order;
  };
  auto* box = new Box<Kept>(result);
  const TabiValue inner = std::exchange(result, TabiValue{});
  return new_tensor(result, *inner.as.tensor, inner.flags, static_cast<TabiObject*>(box),
                    release_object, &box->value.order.emplace(inner.as.tensor->device, nullptr));
}

}  // namespace tabi::inline v3::detail
