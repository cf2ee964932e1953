// The callees written with tvm-ffi, which leaves the checks of a tensor to them.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/container/tuple.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>
#include <cstdlib>

#include <cstdint>

#include "work.hpp"

namespace {

namespace ffi = tvm::ffi;

// A row-major host tensor of one type and shape, in which -1 is any extent.
template <DLDataTypeCode Code, int Bits, std::int64_t... Dims>
class Checked {
 public:
  explicit Checked(const ffi::TensorView& tensor) : tensor_(tensor) {
    const DLDataType dtype = tensor.dtype();
    unsigned axis = 0;
    const auto fits = [&](std::int64_t dim) { return ++axis, dim < 0 || shape(axis - 1) == dim; };
    if (dtype.code != Code || dtype.bits != Bits || dtype.lanes != 1 ||
        tensor.ndim() != sizeof...(Dims) || !(fits(Dims) && ...) ||
        tensor.device().device_type != kDLCPU || !tensor.IsContiguous() ||
        reinterpret_cast<std::uintptr_t>(data()) % (Bits / 8) != 0) {
      TVM_FFI_THROW(ValueError) << "a tensor does not fit";
    }
  }

  const void* data() const {
    return static_cast<char*>(tensor_.data_ptr()) + tensor_.byte_offset();
  }
  std::int64_t shape(unsigned axis) const { return tensor_.shape()[axis]; }

 private:
  ffi::TensorView tensor_;
};

using Rows = Checked<kDLFloat, 32, -1, 4>;
using Ids = Checked<kDLInt, 64, -1, -1>;
using Heads = Checked<kDLFloat, 16, -1, 8, -1, 128>;
using Dict = ffi::Map<ffi::String, ffi::Any>;

void tensors(ffi::TensorView first, ffi::TensorView second, ffi::TensorView third) {
  const Rows a(first);
  const Rows b(second);
  const Rows c(third);
  if (a.shape(0) != b.shape(0) || a.shape(0) != c.shape(0)) {
    TVM_FFI_THROW(ValueError) << "batch sizes must agree";
  }
  peer::tensors(a, b, c);
}

struct Existing {
  static void AllocData(DLTensor* tensor) { tensor->data = peer::existing; }
  static void FreeData(DLTensor* /*tensor*/) {}
};
const auto existing = ffi::Tensor::FromNDAlloc(Existing{}, {3, 4}, {kDLFloat, 32, 1}, {kDLCPU, 0});
const struct {
  ffi::String ids = "ids", mask = "mask", opts = "opts", a = "a", b = "b";
} keys;

Dict nested(const Dict& request) {
  if (request.size() != 3) TVM_FFI_THROW(TypeError) << "must have 3 keys";
  const auto ids = request.at(keys.ids).cast<ffi::Tensor>();
  const auto mask = request.at(keys.mask).cast<ffi::Tensor>();
  const auto opts = request.at(keys.opts).cast<ffi::Tuple<float, std::int32_t>>();
  return {{keys.a, existing},
          {keys.b, peer::nested(Ids(ids), Ids(mask), opts.get<0>(), opts.get<1>())}};
}

void kv_cache(const ffi::Array<ffi::Tuple<ffi::Tensor, ffi::Tensor>>& cache) {
  for (const auto& layer : cache) {
    const ffi::Tensor key = layer.get<0>();
    const ffi::Tensor value = layer.get<1>();
    peer::layer(Heads(key), Heads(value));
  }
}

struct Heap {
  static void AllocData(DLTensor* t) {
    t->data =
        std::aligned_alloc(64, (static_cast<std::size_t>(4 * t->shape[0]) + 63) & ~std::size_t{63});
  }
  static void FreeData(DLTensor* t) { std::free(t->data); }
};

// Python gets a torch.Tensor for one, and for a NumPy array tvm-ffi's own type.
ffi::Tensor returned(ffi::TensorView given) {
  const Rows x(given);
  ffi::Tensor y = ffi::Tensor::FromNDAlloc(Heap{}, {x.shape(0)}, {kDLFloat, 32, 1}, {kDLCPU, 0});
  peer::write_column(x, y.data_ptr());
  return y;
}

// From torch's allocator, as an Out is.
ffi::Tensor out_torch(ffi::TensorView given) {
  const Rows x(given);
  ffi::Tensor y =
      ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, {x.shape(0)}, {kDLFloat, 32, 1}, {kDLCPU, 0});
  peer::write_column(x, y.data_ptr());
  return y;
}

}  // namespace

#ifdef __clang__
#pragma clang diagnostic ignored "-Wunused-parameter"  // in the macro
#endif
TVM_FFI_DLL_EXPORT_TYPED_FUNC(tensors, tensors)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(nested, nested)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(kv_cache, kv_cache)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(returned, returned)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(out_torch, out_torch)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(take_checksum, peer::take_checksum)
