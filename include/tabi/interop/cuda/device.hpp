// CUDA's errors, and the thread's current GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "tabi/interop/cuda/driver.hpp"

namespace tabi::inline v3::detail {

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
    driver_ = CudaDriver::get();
    if (driver_ != nullptr && driver_->get_context(&context_) != 0) driver_ = nullptr;
    status_ = cudaSetDevice(device.device_id);
    changed_ = status_ == cudaSuccess;
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  // cudaSetDevice would make a context, and a thread that has chosen no GPU reads as GPU 0's.
  ~CurrentDevice() {
    if (!changed_) return;
    if (driver_ == nullptr || (context_ == nullptr && driver_->is_in_use(before_))) {
      forget_status(cudaSetDevice(before_));
    } else {
      driver_->set_context(context_);
    }
  }

  cudaError_t status() const { return status_; }
  TabiError* error() const { return cuda_error(status_, "choosing the GPU"); }

 private:
  const CudaDriver* driver_ = nullptr;
  void* context_ = nullptr;
  cudaError_t status_ = cudaSuccess;
  int before_ = 0;
  bool changed_ = false;
};

}  // namespace tabi::inline v3::detail
