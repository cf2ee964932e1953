// The decoder's kernels for a GPU, with the parameters of those in kernels.hpp. They are plain, and
// not tuned: each block is one warp.

#include <tabi/interop/cuda.hpp>

#include "../dims.hpp"

namespace cuda_kernels {

using namespace tabi;
using namespace dims;

using Rows = Ndarray<f32, T, K, Cuda>;
using Products = Ndarray<f32, T, N, Cuda>;
using Row = Ndarray<f32, 1, K, Cuda>;
using Indices = Ndarray<i32, T, Cuda>;
using Heads = Ndarray<f32, T, H * E, Cuda>;
using Cache = Ndarray<f32, C, G * E, Cuda>;
using Store = Ndarray<f32, C, K, Cuda, Writable>;
using Scores = Ndarray<f32, T, H, C, Cuda>;

// nvcc cannot launch a template on a view with named dims.
template <class W>
using Matrix = Ndarray<W, Dyn, Dyn, Cuda>;
using Source = Matrix<f32>;
using Target = Ndarray<f32, Dyn, Dyn, Cuda, Writable>;

constexpr int warp = 32;

template <class... Parameters, class... Args>
Result<void> launch(const Context& context, void (*kernel)(Parameters...), i64 blocks,
                    Args... args) {
  if (blocks == 0) return {};
  if (blocks > INT32_MAX) return Error(ErrorCode::limit, "the arrays are too large for one launch");
  return on_cuda_stream(context, [&](cudaStream_t stream) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(warp);
    config.stream = stream;
    cudaLaunchKernelEx(&config, kernel, args...);  // on_cuda_stream gives its error
  });
}

__device__ inline f32 warp_sum(f32 x) {
  for (unsigned lanes = warp / 2; lanes > 0; lanes /= 2) x += __shfl_xor_sync(~0U, x, lanes);
  return x;
}

__device__ inline f32 warp_max(f32 x) {
  for (unsigned lanes = warp / 2; lanes > 0; lanes /= 2)
    x = fmaxf(x, __shfl_xor_sync(~0U, x, lanes));
  return x;
}

// A block for each token.
template <class W>
__global__ void embed_kernel(const i32* ids, Matrix<W> table, Target y) {
  const i64 t = blockIdx.x;
  for (i64 k = threadIdx.x; k < y.extent(1); k += warp)
    y(t, k) = static_cast<f32>(table(ids[t], k));
}
template <class W>
Result<void> embed(Context& context, Indices ids, Ndarray<W, N, K, Cuda> table, Out<Rows> y) {
  return launch(context, embed_kernel<W>, y.extent(0), ids.data(), table, y);
}

template <class W>
__global__ void rms_norm_kernel(Source x, const W* weight, f32 epsilon, Target y) {
  const i64 t = blockIdx.x;
  f32 sum = 0;
  for (i64 k = threadIdx.x; k < x.extent(1); k += warp) sum += x(t, k) * x(t, k);
  const f32 scale = 1 / sqrtf((warp_sum(sum) / static_cast<f32>(x.extent(1))) + epsilon);
  for (i64 k = threadIdx.x; k < x.extent(1); k += warp)
    y(t, k) = x(t, k) * scale * static_cast<f32>(weight[k]);
}
template <class W>
Result<void> rms_norm(Context& context, Rows x, Ndarray<W, K, Cuda> weight, f32 epsilon,
                      Out<Rows> y) {
  return launch(context, rms_norm_kernel<W>, x.extent(0), x, weight.data(), epsilon, y);
}

// A block for each result.
template <class W>
__global__ void linear_kernel(Source x, Matrix<W> w, Target y) {
  const i64 n = blockIdx.x / x.extent(0);
  const i64 t = blockIdx.x % x.extent(0);
  f32 sum = 0;
  for (i64 k = threadIdx.x; k < x.extent(1); k += warp) sum += x(t, k) * static_cast<f32>(w(n, k));
  sum = warp_sum(sum);
  if (threadIdx.x == 0) y(t, n) = sum;
}
template <class W>
Result<void> linear(Context& context, Rows x, Ndarray<W, N, K, Cuda> w, Out<Products> y) {
  return launch(context, linear_kernel<W>, y.size(), x, w, y);
}

__global__ void rotate_kernel(Heads x, Indices positions, i64 half, f32 theta,
                              Out<Heads, MayAlias<0>> y) {
  const i64 t = blockIdx.x;
  for (i64 pair = threadIdx.x; pair < x.extent(1) / 2; pair += warp) {
    const i64 k = (pair / half * 2 * half) + (pair % half);
    const f32 angle = static_cast<f32>(positions(t)) /
                      powf(theta, static_cast<f32>(pair % half) / static_cast<f32>(half));
    const f32 a = x(t, k);
    const f32 b = x(t, k + half);
    y(t, k) = (a * cosf(angle)) - (b * sinf(angle));
    y(t, k + half) = (b * cosf(angle)) + (a * sinf(angle));
  }
}
Result<void> rotate(Context& context, Heads x, Indices positions, Extent<E> head_size, f32 theta,
                    Out<Heads, MayAlias<0>> y, Where<(E > 0), E % 2 == 0> /*halves*/) {
  return launch(context, rotate_kernel, x.extent(0), x, positions, head_size / 2, theta, y);
}

__global__ void store_kernel(Rows x, Indices positions, Store cache) {
  const i64 t = blockIdx.x;
  for (i64 k = threadIdx.x; k < x.extent(1); k += warp) cache(positions(t), k) = x(t, k);
}
Result<void> store(Context& context, Rows x, Indices positions, Store cache) {
  return launch(context, store_kernel, x.extent(0), x, positions, cache);
}

// A block for each head of each token.
__global__ void attend_kernel(Heads q, Cache keys, Cache values, Indices positions, i64 head_size,
                              Scratch<Scores> scores, Out<Heads> y) {
  const i64 t = blockIdx.x / scores.extent(1);
  const i64 head = blockIdx.x % scores.extent(1);
  const i64 first = head / (q.extent(1) / keys.extent(1)) * head_size;
  const i64 length = positions(t) + 1;
  f32* own = &scores(t, head, 0);
  f32 most = -INFINITY;
  for (i64 s = threadIdx.x; s < length; s += warp) {
    f32 sum = 0;
    for (i64 e = 0; e < head_size; ++e) sum += q(t, (head * head_size) + e) * keys(s, first + e);
    most = fmaxf(most, own[s] = sum / sqrtf(static_cast<f32>(head_size)));
  }
  most = warp_max(most);
  f32 total = 0;
  for (i64 s = threadIdx.x; s < length; s += warp) total += own[s] = expf(own[s] - most);
  total = warp_sum(total);
  __syncthreads();
  for (i64 e = threadIdx.x; e < head_size; e += warp) {
    f32 sum = 0;
    for (i64 s = 0; s < length; ++s) sum += own[s] / total * values(s, first + e);
    y(t, (head * head_size) + e) = sum;
  }
}
Result<void> attend(Context& context, Heads q, Cache keys, Cache values, Indices positions,
                    Extent<E> head_size, Scratch<Scores> scores, Out<Heads> y,
                    Where<(E > 0), H % G == 0> /*groups*/) {
  return launch(context, attend_kernel, scores.extent(0) * scores.extent(1), q, keys, values,
                positions, i64{head_size}, scores, y);
}

// A thread for each element.
template <bool Gates>
__global__ void combine_kernel(const f32* a, const f32* b, f32* y, i64 size) {
  const i64 i = (i64{blockIdx.x} * warp) + threadIdx.x;
  if (i < size) y[i] = Gates ? a[i] / (1 + expf(-a[i])) * b[i] : a[i] + b[i];
}
template <bool Gates>
Result<void> combine(Context& context, Rows a, Rows b, Out<Rows, MayAlias<0, 1>> y) {
  return launch(context, combine_kernel<Gates>, (y.size() + warp - 1) / warp, a.data(), b.data(),
                y.data(), y.size());
}

__global__ void last_row_kernel(Rows x, Out<Row> y) {
  for (i64 k = threadIdx.x; k < x.extent(1); k += warp) y(0, k) = x(x.extent(0) - 1, k);
}
Result<void> last_row(Context& context, Rows x, Out<Row> y, Where<(T > 0)> /*has_one*/) {
  return launch(context, last_row_kernel, 1, x, y);
}

TABI_EXPORT_AS("embed", overloads(embed<bf16>, embed<f32>), "ids"_a, "table"_a, Capturable);
TABI_EXPORT_AS("rms_norm", overloads(rms_norm<bf16>, rms_norm<f32>), "x"_a, "weight"_a, "epsilon"_a,
               Capturable);
TABI_EXPORT_AS("linear", overloads(linear<bf16>, linear<f32>), "x"_a, "w"_a, Capturable);
TABI_EXPORT(rotate, "x"_a, "positions"_a, "head_size"_a, "theta"_a, Capturable);
TABI_EXPORT(store, "x"_a, "positions"_a, "cache"_a, Capturable);
TABI_EXPORT(attend, "q"_a, "keys"_a, "values"_a, "positions"_a, "head_size"_a, Capturable);
TABI_EXPORT_AS("gate", combine<true>, "x"_a, "up"_a, Capturable);
TABI_EXPORT_AS("add", combine<false>, "a"_a, "b"_a, Capturable);
TABI_EXPORT(last_row, "x"_a, Capturable);

}  // namespace cuda_kernels
