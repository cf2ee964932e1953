// Which streams have used a block of a GPU's memory.
#pragma once

#include <mutex>
#include <vector>

#include "tabi/interop/cuda/driver.hpp"

namespace tabi::inline v3::detail {

// Only the stream that made the block must outlive it, so a use on any other leaves an event. Reads
// do not wait for each other. tabi cannot see a kernel that is launched by hand, so every use waits
// for all that the first stream has been given.
class CudaOrder : public TabiStreamOrder {
 public:
  CudaOrder(DLDevice device, void* own_stream)
      : TabiStreamOrder{own_stream, 0, begin_use, end_use}, device_(device) {}
  CudaOrder(const CudaOrder&) = delete;
  CudaOrder& operator=(const CudaOrder&) = delete;
  // The memory may then be freed in the order of its own stream.
  ~CudaOrder() {
    if (uses_.empty()) return;
    static_cast<void>(Ref(begin_use(this, stream, 1)));
    const GpuScope gpu(device_);
    for (const Use& use : uses_) gpu.discard(use.event);
  }

 private:
  struct Use {
    void* stream;
    void* event;
    bool wrote;
  };

  static TabiError* begin_use(TabiStreamOrder* order, void* stream, int writes) noexcept {
    auto& self = *static_cast<CudaOrder*>(order);
    const bool is_own = same_stream(stream, self.stream);
    if (is_own && atomic_read(self.others) == 0) return nullptr;
    const std::lock_guard lock(self.mutex_);
    GpuScope gpu(self.device_);
    // A graph cannot wait for work outside it.
    if (gpu.is_capturing(stream)) return nullptr;
    if (!is_own && gpu.is_capturing(self.stream)) {
      return fail(ErrorCode::device,
                  Text() << "a tensor's own stream is being captured, so a call on another cannot "
                            "wait for it; pass a view if the tensor is ready");
    }
    gpu.join(stream, self.stream);
    // A new stream may have the handle of one that is gone, so an equal handle proves nothing.
    const auto must_wait = [&](const Use& use) {
      return writes != 0 || use.wrote || same_stream(use.stream, stream);
    };
    for (const Use& use : self.uses_) {
      if (must_wait(use)) gpu.wait(stream, use.event);
    }
    TabiError* error = gpu.error("waiting for a tensor's stream");
    if (error == nullptr && is_own) self.forget(gpu, must_wait);
    return error;
  }

  static void end_use(TabiStreamOrder* order, void* stream, int writes) noexcept {
    auto& self = *static_cast<CudaOrder*>(order);
    if (same_stream(stream, self.stream)) return;
    const std::lock_guard lock(self.mutex_);
    GpuScope gpu(self.device_);
    if (gpu.is_capturing(stream)) return;
    Use last{stream, nullptr, writes != 0};
    const Ref error(guarded([&] {
      self.uses_.reserve(self.uses_.size() + 1);
      gpu.record(last.event, stream);
      return gpu.error("");
    }));
    if (error || last.event == nullptr) {
      // With no event to wait for later, the use must be over now.
      gpu.discard(last.event);
      GpuScope(self.device_).finish(stream);
      return;
    }
    self.uses_.insert(self.uses_.begin(), last);
    self.forget(gpu, [&](const Use& use) {
      const bool is_covered =
          use.event != last.event && (writes != 0 || same_stream(use.stream, stream));
      last.wrote = last.wrote || (is_covered && use.wrote);
      return is_covered;
    });
    self.uses_.front() = last;
  }

  template <class Which>
  void forget(const GpuScope& gpu, const Which& which) {
    std::erase_if(uses_,
                  [&](const Use& use) { return which(use) && (gpu.discard(use.event), true); });
    atomic_swap(others, uses_.size());
  }

  DLDevice device_;
  std::mutex mutex_;
  std::vector<Use> uses_;
};

}  // namespace tabi::inline v3::detail
