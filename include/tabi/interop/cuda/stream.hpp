// CUDA's streams.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "tabi/core/context.hpp"
#include "tabi/core/warning.hpp"
#include "tabi/interop/cuda/device.hpp"

namespace tabi::inline v3 {
namespace detail {

// What null means to CUDA depends on how a file is compiled, but a Context's is the legacy stream.
inline cudaStream_t explicit_stream(const Context& context) {
  return context.stream != nullptr ? static_cast<cudaStream_t>(context.stream) : cudaStreamLegacy;
}

inline TabiError* refuse_capture(cudaStream_t stream, std::string_view what) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (TabiError* error = cuda_error(cudaStreamIsCapturing(stream, &capture), what)) return error;
  return capture == cudaStreamCaptureStatusNone ? nullptr : refuse_waiting(what);
}

// The legacy stream counts while any stream that it would wait for is being captured.
inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  const cudaError_t status = cudaStreamIsCapturing(stream, &capture);
  forget_status(status);
  return status == cudaErrorStreamCaptureImplicit ||
         (status == cudaSuccess && capture != cudaStreamCaptureStatusNone);
}

// A launch has no way to report but the thread's last error, so that must be cleared first.
inline void report_earlier_error() {
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    warn(Text() << "on_cuda_stream: an earlier CUDA call on this thread failed with "
                << cudaGetErrorName(status) << ": " << cudaGetErrorString(status));
  }
}

}  // namespace detail

/// Turns CUDA's status into a `Result`. The message of its error starts with `what`.
inline Result<void> check_cuda(cudaError_t status, std::string_view what = "CUDA") {
  return detail::Failure{detail::cuda_error(status, what)};
}

// These depend on what a null stream is in this file, so each kind of file links its own.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
inline namespace per_thread_streams {

/// Gives the context's stream. A null one means the legacy default stream, so in a file that is
/// built with `--default-stream per-thread` this gives `cudaStreamLegacy` for it.
inline cudaStream_t cuda_stream(const Context& context) { return detail::explicit_stream(context); }
#else
inline namespace legacy_streams {

inline cudaStream_t cuda_stream(const Context& context) {
  return static_cast<cudaStream_t>(context.stream);
}
#endif

/// Calls `launch(stream)` with the context's GPU as the current one, and gives any error of the
/// launch. It does not wait for the kernel. An error that an earlier CUDA call left on the thread
/// is cleared, and becomes a warning.
template <class Launch>
Result<void> on_cuda_stream(const Context& context, Launch&& launch) {
  const detail::CurrentDevice current(context.device);
  if (TabiError* error = current.error()) return detail::Failure{error};
  detail::report_earlier_error();
  launch(cuda_stream(context));
  return check_cuda(cudaGetLastError(), "launching a kernel");
}

/// Makes later work on the context's stream wait for all that `producer` has been given so far.
/// `producer` is a stream of the same GPU. The host does not wait, and nothing is done if the
/// streams are the same.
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

}  // namespace per_thread_streams, or legacy_streams
}  // namespace tabi::inline v3
