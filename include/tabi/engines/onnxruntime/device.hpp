// What a session on a GPU needs. It has a stream of its own, and a run returns once that is done.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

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

// Gives the options that id, unless they have one. Only a prepared call may have the user's own.
TABI_HIDDEN TABI_OUTLINE TabiError* choose_graph(Ort::RunOptions& options, int id,
                                                 bool is_prepared) {
  const char* const key = "gpu_graph_id";
  static std::mutex mutex;  // calls may share the user's options
  const std::lock_guard lock(mutex);
  const char* own = Ort::GetApi().GetRunConfigEntry(options, key);
  if (own == nullptr)
    return error_of(Ort::GetApi().AddRunConfigEntry(options, key, std::to_string(id).c_str()));
  if (is_prepared || own == std::string_view("-1")) return nullptr;
  return fail(ErrorCode::unsupported, Text() << "run_options: " << key
                                             << " must be -1 unless the call is prepared, since a "
                                             << "CUDA graph needs fixed addresses; found "
                                             << Quoted{own});
}

// Has a result on the GPU outlast each call that uses it. The session's arena knows no stream, so
// the host waits for those when the result goes.
TABI_OUTLINE TabiError* outlast_uses(TabiValue& result) {
  struct Kept {
    explicit Kept(const TabiValue& cell)
        : tensor(cell), order(std::in_place, cell.as.tensor->device, nullptr) {}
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
                    release_object, &*box->value.order);
}

}  // namespace tabi::inline v3::detail
