// The stream of a run of an AOTInductor package.
#pragma once

#include <span>

#include "tabi/interop/cuda/driver.hpp"
#include "tabi/interop/torch.hpp"

namespace tabi::inline v3::detail {

// The package's kernels, torch's copies and torch's allocator all go by its current stream. So the
// context's is made that for the scope. A null one is the legacy stream to tabi and the current one
// to torch, so the run is ordered with both.
class AotiStream {
 public:
  TABI_INLINE AotiStream(bool may_use_gpu, const TabiContext* context,
                         std::span<const TabiValue> args)
      : handle_(context != nullptr ? context->stream : nullptr) {
    if (may_use_gpu)
      enter(context != nullptr && is_set(context->device) ? context->device
                                                          : first_device(args.data(), args.size()));
  }
  AotiStream(const AotiStream&) = delete;
  AotiStream& operator=(const AotiStream&) = delete;
  ~AotiStream() {
    if (current_ != nullptr) static_cast<void>(Ref(join_streams(device_, nullptr, current_)));
  }

  // For the runner, to which null is the current one.
  void* handle() const { return handle_; }

  // The caller goes on in the legacy stream, which torch must know before it reuses their memory.
  void hand_over(std::span<const at::Tensor> results) const {
    if (current_ == nullptr) return;
    for (const at::Tensor& result : results) {
      if (result.is_cuda() && result.has_storage())
        record_torch_stream(result, c10::Stream(c10::Stream::DEFAULT, result.device()));
    }
  }

 private:
  TABI_OUTLINE void enter(DLDevice device) {
    if (device.device_type != kDLCUDA) return;
    device_ = device;
    if (handle_ != nullptr) return make_current(guard_, device, handle_);
    current_ = current_torch_stream(device).value_or(nullptr);
    raise_if(join_streams(device, current_, nullptr));
  }

  void* handle_;
  DLDevice device_{};
  void* current_ = nullptr;  // torch's, if the context has none
  c10::OptionalStreamGuard guard_;
};

}  // namespace tabi::inline v3::detail
