// The few functions of CUDA's driver that tabi calls. It needs none of CUDA's headers or libraries,
// so that Python and the engines can order streams too.
#pragma once

#include <atomic>
#include <string_view>

#include "tabi/core/context.hpp"
#include "tabi/impl/module/posix.hpp"
#include "tabi/impl/module/windows.hpp"

namespace tabi::inline v3::detail {

// X(member, symbol, parameters...). Each gives a CUresult, which is 0 for success.
/// @private
#define TABI_CUDA_FUNCTIONS(X)                                           \
  X(error_name, cuGetErrorName, int, const char**)                       \
  X(get_device, cuDeviceGet, int*, int)                                  \
  X(get_memory, cuDeviceTotalMem_v2, size_t*, int)                       \
  X(get_primary_state, cuDevicePrimaryCtxGetState, int, unsigned*, int*) \
  X(retain_primary, cuDevicePrimaryCtxRetain, void**, int)               \
  X(release_primary, cuDevicePrimaryCtxRelease_v2, int)                  \
  X(get_context, cuCtxGetCurrent, void**)                                \
  X(set_context, cuCtxSetCurrent, void*)                                 \
  X(finish_context, cuCtxSynchronize, void)                              \
  X(finish_stream, cuStreamSynchronize, void*)                           \
  X(get_capture, cuStreamIsCapturing, void*, int*)                       \
  X(exchange_mode, cuThreadExchangeStreamCaptureMode, int*)              \
  X(new_event, cuEventCreate, void**, unsigned)                          \
  X(delete_event, cuEventDestroy_v2, void*)                              \
  X(record, cuEventRecord, void*, void*)                                 \
  X(wait, cuStreamWaitEvent, void*, void*, unsigned)                     \
  X(copy, cuMemcpyAsync, void*, const void*, size_t, void*)

struct CudaDriver {
  // Null while the process has not loaded the driver, and so has no GPU's memory.
  TABI_HIDDEN static const CudaDriver* get() {
    static std::atomic<const CudaDriver*> found = nullptr;
    if (const CudaDriver* known = found) return known;
#ifdef _WIN32
    void* library = loaded_library("nvcuda.dll");
#else
    void* library = loaded_library("libcuda.so.1");
#endif
    if (library == nullptr) return nullptr;
    static CudaDriver driver;
    static const bool is_whole = driver.find(library);
    return found = is_whole ? &driver : nullptr;
  }

  // Whether any thread has made the runtime's context on a GPU.
  bool is_in_use(int ordinal) const {
    int device = 0;
    unsigned flags = 0;
    int active = 0;
    return get_device(&device, ordinal) == 0 && get_primary_state(device, &flags, &active) == 0 &&
           active != 0;
  }

#define TABI_DECLARE(member, symbol, ...) int (*member)(__VA_ARGS__);  // NOLINT(*-parentheses)
  TABI_CUDA_FUNCTIONS(TABI_DECLARE)
#undef TABI_DECLARE

 private:
  TABI_COLD bool find(void* library) {
#define TABI_FIND(member, symbol, ...)                                            \
  (member) = reinterpret_cast<decltype(member)>(own_symbol_in(library, #symbol)); \
  if ((member) == nullptr) return false;
    TABI_CUDA_FUNCTIONS(TABI_FIND)
#undef TABI_FIND
    return true;
  }
};

// Waiting would ruin a capture, with an error that does not say why.
TABI_COLD TabiError* refuse_waiting(std::string_view what) {
  return fail(ErrorCode::device,
              Text() << what << " waits for the stream, so it cannot be captured in a CUDA graph");
}

// The legacy stream has two handles.
inline bool same_stream(const void* a, const void* b) {
  const auto number = [](const void* stream) { return reinterpret_cast<std::uintptr_t>(stream); };
  return a == b || (number(a) | number(b)) == 1;
}

// While any thread captures in CUDA's usual mode, allocating, freeing or waiting on another stream
// would ruin its capture. This lets the thread do those for a scope.
class RelaxedCapture {
 public:
  RelaxedCapture() {
    if (driver_ != nullptr && driver_->exchange_mode(&mode_) != 0) driver_ = nullptr;
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (driver_ != nullptr) driver_->exchange_mode(&mode_);
  }

  enum : u8 { relaxed = 2 };

 private:
  const CudaDriver* driver_ = CudaDriver::get();
  int mode_ = relaxed;
};

// The streams of one GPU, which is the thread's current one for the scope. After a failure it does
// nothing more. Nor does it do anything with no driver, or for any other kind of device.
class GpuScope {
 public:
  explicit GpuScope(DLDevice gpu)
      : driver_(gpu.device_type == kDLCUDA ? CudaDriver::get() : nullptr) {
    void* primary = nullptr;
    is_entered_ = run(&CudaDriver::get_device, &device_, gpu.device_id) &&
                  run(&CudaDriver::get_context, &before_) &&
                  run(&CudaDriver::retain_primary, &primary, device_);
    run(&CudaDriver::set_context, primary);
  }
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope() {
    if (!is_entered_) return;
    driver_->set_context(before_);
    driver_->release_primary(device_);
  }

  bool has_driver() const { return driver_ != nullptr; }

  // Null if nothing has failed. The message starts with `what`.
  TabiError* error(std::string_view what) const {
    if (status_ == 0) return nullptr;
    const char* name = "an unknown error";
    if (const char* known = nullptr; driver_->error_name(status_, &known) == 0) name = known;
    return fail(ErrorCode::device, Text() << what << ": " << name);
  }

  // The legacy stream counts while any stream that it would wait for is being captured.
  bool is_capturing(void* stream) {
    int capture = 0;
    if (!run(&CudaDriver::get_capture, stream, &capture) && status_ == capture_implicit)
      status_ = 0, capture = 1;
    return capture != 0;
  }

  // Makes the event if it is null.
  bool record(void*& event, void* stream) {
    return (event != nullptr || run(&CudaDriver::new_event, &event, unsigned{without_timing})) &&
           run(&CudaDriver::record, event, stream);
  }
  void wait(void* stream, void* event) { run(&CudaDriver::wait, stream, event, 0U); }
  // CUDA keeps it until it has happened.
  void discard(void* event) const {
    if (event != nullptr) driver_->delete_event(event);
  }

  // Has later work on `stream` wait for all that `producer` has been given. A wait would draw
  // either into a capture of the other, so whoever captures must order those.
  void join(void* stream, void* producer) {
    if (same_stream(stream, producer) || is_capturing(stream) || is_capturing(producer)) return;
    void* event = nullptr;
    if (record(event, producer)) wait(stream, event);
    discard(event);
  }

  void copy(void* to, const void* from, size_t bytes, void* stream) {
    run(&CudaDriver::copy, to, from, bytes, stream);
  }

  // These two have the host wait.
  void finish(void* stream) {
    const RelaxedCapture relaxed;
    run(&CudaDriver::finish_stream, stream);
  }
  void finish_all() { run(&CudaDriver::finish_context); }

 private:
  enum : u16 { without_timing = 2, capture_implicit = 906 };

  template <class Function, class... Args>
  bool run(Function CudaDriver::* function, Args... args) {
    if (driver_ == nullptr || status_ != 0) return false;
    status_ = (driver_->*function)(args...);
    return status_ == 0;
  }

  const CudaDriver* driver_;
  void* before_ = nullptr;
  int device_ = 0;
  int status_ = 0;
  bool is_entered_ = false;
};

// GpuScope::join, which asks nothing of CUDA for one stream.
inline TabiError* join_streams(DLDevice device, void* stream, void* producer) {
  if (same_stream(stream, producer)) return nullptr;
  GpuScope gpu(device);
  gpu.join(stream, producer);
  return gpu.error("ordering two streams");
}

}  // namespace tabi::inline v3::detail
