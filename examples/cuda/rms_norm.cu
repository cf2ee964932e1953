// A CUDA kernel as a Python module. It takes PyTorch's tensors and stream, and links none of it.

#include <tabi/interop/python.hpp>
// Python.h must come first.
#include <tabi/interop/cuda.hpp>

using namespace tabi;
inline constexpr auto Rows = Dim<"rows">;
inline constexpr auto Width = Dim<"width">;
using Input = Ndarray<f32, Rows, Width, Strided, Cuda>;
using Weight = Ndarray<f32, Width, Cuda>;
using Output = Out<Ndarray<f32, Rows, Width, Cuda>>;

constexpr int warp = 32;

// One warp takes one row at a time.
__global__ void normalise(Input x, Weight weight, Output y, f32 epsilon) {
  const i64 width = x.extent(1);
  for (i64 row = blockIdx.x; row < x.extent(0); row += gridDim.x) {
    f32 sum = 0;
    for (i64 i = threadIdx.x; i < width; i += warp) sum += x(row, i) * x(row, i);
    for (int other = warp / 2; other > 0; other /= 2) sum += __shfl_xor_sync(~0U, sum, other);
    const f32 scale = rsqrtf((sum / static_cast<f32>(width)) + epsilon);
    for (i64 i = threadIdx.x; i < width; i += warp) y(row, i) = x(row, i) * scale * weight(i);
  }
}

Result<void> rms_norm(Context& context, Input x, Weight weight, f32 epsilon, Output y) {
  if (y.size() == 0) return {};
  const auto blocks = static_cast<unsigned>(x.extent(0) < 65536 ? x.extent(0) : 65536);
  return on_cuda_stream(context, [&](cudaStream_t stream) {
    normalise<<<blocks, warp, 0, stream>>>(x, weight, y, epsilon);
  });
}
TABI_EXPORT(rms_norm, "x"_a, "weight"_a, "epsilon"_a = 1e-6F, Capturable);

TABI_PYTHON_MODULE(rms_norm);
