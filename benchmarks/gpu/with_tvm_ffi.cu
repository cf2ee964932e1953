// The same launches, for tvm-ffi.

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/extra/cuda/device_guard.h>
#include <tvm/ffi/function.h>

#include "double_kernel.hpp"

namespace {

using tvm::ffi::Tensor;
using tvm::ffi::TensorView;

void twice_to(TensorView x, TensorView y, std::int64_t delay) {
  const int gpu = x.device().device_id;
  for (const TensorView& each : {x, y}) {
    TVM_FFI_ICHECK(each.device().device_type == kDLCUDA && each.device().device_id == gpu);
    TVM_FFI_ICHECK(each.dtype().code == kDLFloat && each.dtype().bits == 32);
    TVM_FFI_ICHECK(each.ndim() == 1 && each.size(0) == x.size(0) && each.IsContiguous());
  }
  const tvm::ffi::CUDADeviceGuard guard(gpu);
  double_kernel<<<1, 256, 0, static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, gpu))>>>(
      static_cast<const float*>(x.data_ptr()), static_cast<float*>(y.data_ptr()), x.size(0), delay);
  TVM_FFI_ICHECK(cudaGetLastError() == cudaSuccess);
}

Tensor twice(TensorView x, std::int64_t delay) {
  Tensor y = Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, x.shape(), x.dtype(), x.device());
  return twice_to(x, y, delay), y;
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(twice_to, twice_to);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(twice, twice);
