// Views are kernel parameters. This is compiled, to show that nvcc takes the headers.

#include <tabi/tabi.hpp>

using namespace tabi;
inline constexpr auto B = Dim<"batch">;
using In = Ndarray<f16, B + 1, 4, Strided, Cuda>;
using Out = Ndarray<f32, B, Writable, Cuda>;

__global__ void difference(In x, Out y, f32 scale) {
  const i64 i = threadIdx.x;
  if (i < y.extent(0)) y(i) = scale * (x(i + 1, 0) - x(i, 0));
}

struct Arrays {
  In x;
  Out y;
};

void launch(Context& context, Arrays arrays, Named<"scale", f32> scale) {
  difference<<<1, 256, 0, static_cast<cudaStream_t>(context.stream)>>>(arrays.x, arrays.y, *scale);
}
TABI_EXPORT(launch);

using State = Handle<int, "state">;

i64 rows(SDict<Field<"x", Ndarray<TypeVar<"T", f16>, Dyn, Cuda>>> in, const State& state) {
  return get<"x">(in).size() + empty<Ndarray<f32, B + 1>>(*state).size();
}
TABI_EXPORT(rows);

Result<void> call(const Module& module, In x, Out y) {
  return module.get<void(Arrays, Named<"scale", f32>)>("launch").value()(Arrays{x, y},
                                                                         "scale"_a = 2);
}
