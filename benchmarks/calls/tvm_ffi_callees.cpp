// The callees written with tvm-ffi.

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/container/tuple.h>
#include <tvm/ffi/function.h>

#include "results.hpp"

namespace bench {

u64 checksum = 0;

namespace {

namespace ffi = tvm::ffi;

const ffi::Tensor existing_tensor =
    ffi::Tensor::FromDLPackVersioned(empty<Ndarray<f32, Dyn, 4>>(3).tensor().to_dlpack());
const ffi::String key_a = "a", key_b = "b", key_ids = "ids", key_mask = "mask", key_opts = "opts";

[[gnu::always_inline]] inline void require(bool fits) {
  if (!fits) TVM_FFI_THROW(ValueError) << "wrong shape";
}

void raw(DLTensor* a, DLTensor* b, DLTensor* c) { require(tensors_body(a, b, c)); }
void views(ffi::TensorView a, ffi::TensorView b, ffi::TensorView c) {
  // A view is its DLTensor.
  require(tensors_body(reinterpret_cast<DLTensor*>(&a), reinterpret_cast<DLTensor*>(&b),
                       reinterpret_cast<DLTensor*>(&c)));
}
void objects(const ffi::Tensor& a, const ffi::Tensor& b, const ffi::Tensor& c) {
  require(tensors_body(a.GetDLTensorPtr(), b.GetDLTensorPtr(), c.GetDLTensorPtr()));
}

ffi::Map<ffi::String, ffi::Any> nested(const ffi::Map<ffi::String, ffi::Any>& request) {
  const auto* ids = request[key_ids].cast<ffi::Tensor>().GetDLTensorPtr();
  const auto* mask = request[key_mask].cast<ffi::Tensor>().GetDLTensorPtr();
  const auto opts = request[key_opts].cast<ffi::Tuple<f32, i32>>();
  require(request.size() == 3 && is_ids(ids) && is_ids(mask));
  return {{key_a, existing_tensor}, {key_b, nested_sum(ids, mask, opts.get<0>(), opts.get<1>())}};
}

void kv_cache(const ffi::Array<ffi::Tuple<ffi::Tensor, ffi::Tensor>>& cache) {
  u64 sum = 0;
  for (const auto& layer : cache) {
    const DLTensor* key = layer.get<0>().GetDLTensorPtr();
    const DLTensor* value = layer.get<1>().GetDLTensorPtr();
    require(is_heads(key) && is_heads(value));
    sum += heads_sum(key) + heads_sum(value);
  }
  checksum += sum;
}

struct Heap {
  static void AllocData(DLTensor* t) {
    t->data =
        std::aligned_alloc(64, (static_cast<std::size_t>(4 * t->shape[0]) + 63) & ~std::size_t{63});
  }
  static void FreeData(DLTensor* t) { std::free(t->data); }
};

f32 sum_of_three(DLTensor* a, DLTensor* b, DLTensor* c) {
  f32 sum = 0;
  require(sum_body(a, b, c, &sum));
  return sum;
}

ffi::Tensor result(DLTensor* x) {
  require(is_rows(x));
  ffi::Tensor y = ffi::Tensor::FromNDAlloc(Heap(), {x->shape, 1}, x->dtype, x->device);
  write_column(x, y.data_ptr());
  return y;
}

void out(DLTensor* x, DLTensor* y) { require(out_body(x, y)); }

// Its containers hold only objects, so the tensors come as arguments: the inputs, then the outputs.
void decode(ffi::PackedArgs args, ffi::Any* /*result*/) {
  const auto count = static_cast<std::size_t>(args.size() / 2);
  for (int i = 0; i < args.size(); ++i) require(args[i].type_index() == kTVMFFIDLTensorPtr);
  const auto from = [](const ffi::AnyView* all) {
    return [all](std::size_t i) {
      return static_cast<const DLTensor*>(all[i].CopyToTVMFFIAny().v_ptr);
    };
  };
  require(decode_body(from(args.data()), from(args.data() + count), count));
}

}  // namespace
}  // namespace bench

extern "C" tabi::u64* checksum_address() { return &bench::checksum; }

TVM_FFI_DLL_EXPORT_TYPED_FUNC(scalars, bench::combine)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(raw, bench::raw)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(views, bench::views)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(objects, bench::objects)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(nested, bench::nested)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(kv_cache, bench::kv_cache)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(sum, bench::sum_of_three)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(result, bench::result)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(out, bench::out)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(get_decode,
                              [] { return tvm::ffi::Function::FromPacked(bench::decode); })
