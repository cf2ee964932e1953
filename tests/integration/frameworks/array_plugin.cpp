// What the Python tests call. Sums weight each element by its place, so that a misread order shows.

#include <tabi/typed.hpp>

namespace {

using namespace tabi;

template <class Matrix>
f64 weighted_sum(Matrix x) {
  f64 sum = 0;
  f64 weight = 0;
  for (i64 i = 0; i < x.extent(0); ++i) {
    for (i64 j = 0; j < x.extent(1); ++j) sum += ++weight * static_cast<f64>(x(i, j));
  }
  return sum;
}

using Number = TypeVar<"T", bool, i8, u8, i32, i64, f16, bf16, f32, f64, f8e4m3fn, f8e5m2>;

f64 sum_any(Ndarray<Number, Dyn, Dyn> x) {
  return visit([](auto typed) { return weighted_sum(typed); }, x);
}

void negate(Ndarray<f32, Dyn, Dyn, Writable> x) {
  for (f32& value : x.flat()) value = -value;
}

// Takes a DLManagedTensorVersioned, and gives one for the same data.
u64 round_trip(u64 managed) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const Result<Tensor> tensor = Tensor::adopt(reinterpret_cast<DLManagedTensorVersioned*>(managed));
  return tensor ? reinterpret_cast<u64>(tensor->to_dlpack()) : 0;
}

}  // namespace

TABI_EXPORT_AS("sum_dense", weighted_sum<Ndarray<f32, Dyn, Dyn>>);
TABI_EXPORT_AS("sum_rows", weighted_sum<Ndarray<f32, Dyn, Dyn, InnerContiguous>>);
TABI_EXPORT_AS("sum_strided", weighted_sum<Ndarray<f32, Dyn, Dyn, Strided>>);
TABI_EXPORT(sum_any);
TABI_EXPORT(negate);
TABI_EXPORT(round_trip);
