// Written with tvm-ffi alone.

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <numeric>

namespace ffi = tvm::ffi;

struct Floats {
  static void AllocData(DLTensor* t) { t->data = new float[static_cast<std::size_t>(t->shape[0])]; }
  static void FreeData(DLTensor* t) { delete[] static_cast<float*>(t->data); }
};

ffi::Tensor score(ffi::TensorView x, ffi::TensorView w) {
  ffi::Tensor y = ffi::Tensor::FromNDAlloc(Floats(), {x.size(0)}, x.dtype(), x.device());
  const auto* row = static_cast<const float*>(x.data_ptr());
  for (int64_t i = 0; i < x.size(0); ++i, row += 4) {
    static_cast<float*>(y.data_ptr())[i] =
        std::inner_product(row, row + 4, static_cast<const float*>(w.data_ptr()), 0.0F);
  }
  return y;
}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(score, score)
