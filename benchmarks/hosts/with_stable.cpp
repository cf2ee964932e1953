// The ops on PyTorch's stable ABI. They have no fake kernel and nothing for autograd.

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include "work.hpp"

namespace {

using torch::stable::Tensor;

void check(const Tensor& x) {
  STD_TORCH_CHECK(x.scalar_type() == torch::headeronly::ScalarType::Float && x.dim() == 2 &&
                  x.size(1) == 4 && x.is_contiguous());
}

Tensor scale(const Tensor& x, double factor) {
  check(x);
  Tensor y = torch::stable::empty_like(x);
  scale_into(x.const_data_ptr<float>(), x.numel(), static_cast<float>(factor),
             y.mutable_data_ptr<float>());
  return y;
}

void scale_in_place(const Tensor& x, double factor) {
  check(x);
  scale_into(x.const_data_ptr<float>(), x.numel(), static_cast<float>(factor),
             x.mutable_data_ptr<float>());
}

}  // namespace

STABLE_TORCH_LIBRARY(stable, library) {
  library.def("scale(Tensor x, float factor) -> Tensor");
  library.def("scale_in_place(Tensor(a!) x, float factor) -> ()");
  library.def("trained(Tensor x, float factor) -> Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(stable, CPU, library) {
  library.impl("scale", TORCH_BOX(&scale));
  library.impl("scale_in_place", TORCH_BOX(&scale_in_place));
  library.impl("trained", TORCH_BOX(&scale));
}
