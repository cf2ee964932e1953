// CUDA's errors, devices and streams.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "tabi/core/context.hpp"

namespace tabi::inline v2 {
namespace detail {

TABI_COLD TabiError* cuda_failure(cudaError_t status, std::string_view what) {
  // Or the next launch, whoever makes it, would seem to have failed.
  static_cast<void>(cudaGetLastError());
  return fail(
      status == cudaErrorMemoryAllocation ? ErrorCode::no_memory : ErrorCode::device,
      Text() << what << ": " << cudaGetErrorName(status) << ": " << cudaGetErrorString(status));
}

inline TabiError* cuda_error(cudaError_t status, std::string_view what) {
  return status == cudaSuccess ? nullptr : cuda_failure(status, what);
}

// For clean-up, which has nobody to tell.
inline void forget_status(cudaError_t status) {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
}

// Makes a GPU the thread's current one for a scope. Any other device leaves that as it is.
class CurrentDevice {
 public:
  explicit CurrentDevice(DLDevice device) {
    if (device.device_type != kDLCUDA) return;
    status_ = cudaGetDevice(&before_);
    if (status_ != cudaSuccess || before_ == device.device_id) return;
    status_ = cudaSetDevice(device.device_id);
    changed_ = status_ == cudaSuccess;
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (changed_) forget_status(cudaSetDevice(before_));
  }

  cudaError_t status() const { return status_; }
  TabiError* error() const { return cuda_error(status_, "choosing the GPU"); }

 private:
  cudaError_t status_ = cudaSuccess;
  int before_ = 0;
  bool changed_ = false;
};

// Waiting would ruin a capture, with an error that does not say why.
inline TabiError* refuse_capture(cudaStream_t stream, std::string_view what) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (TabiError* error = cuda_error(cudaStreamIsCapturing(stream, &capture), what)) return error;
  if (capture == cudaStreamCaptureStatusNone) return nullptr;
  return fail(ErrorCode::device,
              Text() << what << " waits for the stream, so it cannot be captured in a CUDA graph");
}

}  // namespace detail

inline cudaStream_t cuda_stream(const Context& context) {
  return static_cast<cudaStream_t>(context.stream);
}

// CUDA's status as a Result, whose error starts with `what`.
inline Result<void> check_cuda(cudaError_t status, std::string_view what = "CUDA") {
  return detail::Failure{detail::cuda_error(status, what)};
}

// Calls `launch(stream)` with the context's GPU as the current one, and gives any error of the
// launch. It does not wait for the kernel.
template <class Launch>
Result<void> on_cuda_stream(const Context& context, Launch&& launch) {
  const detail::CurrentDevice current(context.device);
  if (TabiError* error = current.error()) return detail::Failure{error};
  launch(cuda_stream(context));
  return check_cuda(cudaGetLastError(), "launching a kernel");
}

// Makes later work on the context's stream wait for what `producer`, a stream of the same GPU, has
// been given so far. The host does not wait, and nothing is done if the streams are the same.
inline Result<void> wait_for_stream(const Context& context, cudaStream_t producer) {
  if (producer == cuda_stream(context)) return {};
  const detail::CurrentDevice current(context.device);
  if (TabiError* error = current.error()) return detail::Failure{error};
  cudaEvent_t event = nullptr;
  cudaError_t status = cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  if (status == cudaSuccess) {
    status = cudaEventRecord(event, producer);
    if (status == cudaSuccess) status = cudaStreamWaitEvent(cuda_stream(context), event, 0);
    // CUDA keeps the event until it has happened.
    detail::forget_status(cudaEventDestroy(event));
  }
  return check_cuda(status, "wait_for_stream");
}

}  // namespace tabi::inline v2
