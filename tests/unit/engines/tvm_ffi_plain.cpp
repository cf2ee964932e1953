// A library that is built with tvm-ffi alone. Its kernels trust their callers.

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

#include <cmath>
#include <cstdint>

namespace {

namespace ffi = tvm::ffi;

float* floats(const auto& x) { return static_cast<float*>(x.data_ptr()); }

void rms_norm(ffi::TensorView out, ffi::TensorView x, ffi::TensorView weight, double eps) {
  const std::int64_t width = x.size(1);
  for (std::int64_t row = 0; row < x.size(0); ++row) {
    const float* in = floats(x) + (row * x.stride(0));
    double squares = 0;
    for (std::int64_t i = 0; i < width; ++i) squares += in[i] * in[i];
    const auto scale =
        static_cast<float>(1 / std::sqrt((squares / static_cast<double>(width)) + eps));
    for (std::int64_t i = 0; i < width; ++i)
      floats(out)[(row * width) + i] = in[i] * scale * floats(weight)[i];
  }
}

// It takes objects, and an output in the middle.
std::int64_t shift(const ffi::Tensor& room, const ffi::Tensor& x, const ffi::Tensor& out,
                   const ffi::Optional<ffi::Tensor>& bias, const ffi::String& sign,
                   DLDataType dtype, const ffi::Array<std::int64_t>& more) {
  if (sign == "?") TVM_FFI_THROW(ValueError) << "no such sign";
  for (std::int64_t i = 0; i < x.size(0); ++i) {
    floats(room)[i] = floats(x)[i] + (bias.has_value() ? floats(bias.value())[i] : 0);
    floats(out)[i] =
        (sign == "-" ? -floats(room)[i] : floats(room)[i]) + static_cast<float>(more[1]);
  }
  return dtype.bits;
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(rms_norm, rms_norm)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(shift, shift)
