// The same launches, as operators that are written by hand.

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

#include "double_kernel.hpp"

namespace {

void twice_to(const at::Tensor& x, const at::Tensor& y, std::int64_t delay) {
  for (const at::Tensor* each : {&x, &y}) {
    TORCH_CHECK(each->device() == x.device() && each->dim() == 1 && each->size(0) == x.size(0) &&
                each->is_contiguous());
  }
  const c10::cuda::CUDAGuard guard(x.device());
  double_kernel<<<1, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
      x.const_data_ptr<float>(), y.data_ptr<float>(), x.size(0), delay);
  TORCH_CHECK(cudaGetLastError() == cudaSuccess);
}

at::Tensor twice(const at::Tensor& x, std::int64_t delay) {
  at::Tensor y = at::empty_like(x);
  return twice_to(x, y, delay), y;
}

}  // namespace

TORCH_LIBRARY(by_hand, library) {
  library.def("twice_to(Tensor x, Tensor(a!) y, int delay) -> ()");
  library.def("twice(Tensor x, int delay) -> Tensor");
}

TORCH_LIBRARY_IMPL(by_hand, CUDA, library) {
  library.impl("twice_to", twice_to);
  library.impl("twice", twice);
}
