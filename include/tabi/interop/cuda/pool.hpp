// A GPU's own memory, which is allocated and freed in the order of a stream.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "tabi/interop/cuda/order.hpp"
#include "tabi/interop/cuda/stream.hpp"

namespace tabi::inline v3::detail {

// CUDA's default pool gives its memory back whenever the host waits, so a loop that waits each step
// would allocate anew. This one keeps up to an eighth of the GPU's. It lasts for ever.
TABI_HIDDEN inline cudaError_t find_pool(int ordinal, cudaMemPool_t& pool) {
  static std::mutex mutex;
  static auto& pools = *new std::map<int, cudaMemPool_t>;
  const std::lock_guard lock(mutex);
  cudaMemPool_t& own = pools[ordinal];
  if (own == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, ordinal};
    if (const cudaError_t status = cudaMemPoolCreate(&pool, &properties); status != cudaSuccess)
      return status;
    own = pool;
    int device = 0;
    size_t total = 0;
    const CudaDriver* driver = CudaDriver::get();
    if (driver != nullptr && driver->get_device(&device, ordinal) == 0)
      driver->get_memory(&total, device);
    u64 kept = total / 8;
    forget_status(cudaMemPoolSetAttribute(own, cudaMemPoolAttrReleaseThreshold, &kept));
  }
  return pool = own, cudaSuccess;
}

class GpuBlock {
 public:
  GpuBlock(DLDevice device, const Context& context)
      : device_(device),
        stream_(explicit_stream(context)),
        order_(std::in_place, device, context.stream) {}

  void* data() const { return data_; }
  TabiStreamOrder* order() { return order_ ? &*order_ : nullptr; }

  // Its GPU is the current one. The status is cudaErrorStreamCaptureUnsupported in a capture on a
  // GPU without memory pools.
  cudaError_t allocate(size_t bytes) {
    int has_pools = 0;
    cudaError_t status =
        cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, device_.device_id);
    if (status != cudaSuccess) return status;
    if (is_capturing(stream_)) {
      source_ = Source::graph;
      return has_pools != 0 ? cudaMallocAsync(&data_, bytes, stream_)
                            : cudaErrorStreamCaptureUnsupported;
    }
    const RelaxedCapture relaxed;
    free_postponed();
    if (has_pools == 0) return cudaMalloc(&data_, bytes);
    source_ = Source::pool;
    cudaMemPool_t pool = nullptr;
    status = find_pool(device_.device_id, pool);
    return status == cudaSuccess ? cudaMallocFromPoolAsync(&data_, bytes, pool, stream_) : status;
  }

  // The deleter of a tensor whose owner is a block.
  static void release(void* owner) {
    auto* block = static_cast<GpuBlock*>(owner);
    // The legacy stream is that of the current device.
    const CurrentDevice current(block->device_);
    if (current.status() != cudaSuccess) return forget_status(current.status()), delete block;
    const RelaxedCapture relaxed;
    if (!is_capturing(block->stream_)) {
      block->free_postponed();
    } else if (block->source_ != Source::graph) {
      block->postpone_past_graph();
      return;
    }
    free(block);
  }

 private:
  enum class Source : u8 { pool, graph, plain };

  static void free(GpuBlock* gone) {
    const std::unique_ptr<GpuBlock> block(gone);
    block->order_.reset();
    if (block->source_ != Source::plain)
      return forget_status(cudaFreeAsync(block->data_, block->stream_));
    // cudaFree does not promise to wait.
    forget_status(cudaStreamSynchronize(block->stream_));
    forget_status(cudaFree(block->data_));
  }

  // A graph can free only a graph's memory, and may have been given this block to read. So it keeps
  // the block for as long as it, or anything made from it, lives.
  void postpone_past_graph() {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    cudaUserObject_t keeper = nullptr;
    forget_status(cudaStreamGetCaptureInfo(stream_, &capture, nullptr, &graph));
    if (capture != cudaStreamCaptureStatusActive) return postpone(this);
    cudaError_t status =
        cudaUserObjectCreate(&keeper, this, postpone, 1, cudaUserObjectNoDestructorSync);
    if (status == cudaSuccess)
      status = cudaGraphRetainUserObject(graph, keeper, 1, cudaGraphUserObjectMove);
    forget_status(status);
  }

  // CUDA calls it on a thread of its own, where nothing may call CUDA.
  TABI_HIDDEN static void postpone(void* owner) {
    auto* block = static_cast<GpuBlock*>(owner);
    block->next_ = postponed.load();
    while (!postponed.compare_exchange_weak(block->next_, block)) {
    }
  }

  // Only those of this block's stream, since any other may be gone by now.
  TABI_HIDDEN void free_postponed() const {
    if (postponed.load(std::memory_order_relaxed) == nullptr) return;
    for (GpuBlock* next = postponed.exchange(nullptr); next != nullptr;) {
      GpuBlock* block = std::exchange(next, next->next_);
      block->stream_ == stream_&& same_device(block->device_, device_) ? free(block)
                                                                       : postpone(block);
    }
  }

  TABI_HIDDEN static inline std::atomic<GpuBlock*> postponed = nullptr;

  DLDevice device_;
  cudaStream_t stream_;
  std::optional<CudaOrder> order_;
  void* data_ = nullptr;
  Source source_ = Source::plain;
  GpuBlock* next_ = nullptr;  // of the postponed
};

}  // namespace tabi::inline v3::detail
