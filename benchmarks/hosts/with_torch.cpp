// The ops as PyTorch's guide has them written. They have no fake kernel and nothing for autograd.

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "work.hpp"

namespace {

void check(const at::Tensor& x) {
  TORCH_CHECK(x.scalar_type() == at::kFloat && x.dim() == 2 && x.size(1) == 4 && x.is_contiguous());
}

at::Tensor scale(const at::Tensor& x, double factor) {
  check(x);
  at::Tensor y = at::empty(x.sizes(), x.options());
  scale_into(x.const_data_ptr<float>(), x.numel(), static_cast<float>(factor),
             y.mutable_data_ptr<float>());
  return y;
}

void scale_in_place(at::Tensor& x, double factor) {
  check(x);
  scale_into(x.const_data_ptr<float>(), x.numel(), static_cast<float>(factor),
             x.mutable_data_ptr<float>());
}

}  // namespace

TORCH_LIBRARY(by_hand, library) {
  library.def("scale(Tensor x, float factor) -> Tensor");
  library.def("scale_in_place(Tensor(a!) x, float factor) -> ()");
}

TORCH_LIBRARY_IMPL(by_hand, CPU, library) {
  library.impl("scale", scale);
  library.impl("scale_in_place", scale_in_place);
}
