// Kernels for cases.py and the benchmarks on a GPU.

#include <tabi/interop/cuda.hpp>
#include <tabi/typed.hpp>
#include <vector>

#include "double_kernel.hpp"

namespace {

using namespace tabi;

constexpr auto N = Dim<"n">;
using Vector = Ndarray<f32, N, Cuda>;
using Target = Ndarray<f32, N, Cuda, Writable>;

Result<void> launch(const Context& context, const f32* x, f32* y, i64 size, i64 delay) {
  return on_cuda_stream(
      context, [&](cudaStream_t s) { double_kernel<<<1, 256, 0, s>>>(x, y, size, delay); });
}

Result<void> twice_to(Context& context, Vector x, Target y, i64 delay) {
  return launch(context, x.data(), y.data(), x.size(), delay);
}

Result<void> twice(Context& context, Vector x, i64 delay, Out<Vector> y) {
  return launch(context, x.data(), y.data(), x.size(), delay);
}

Result<void> four_times(Context& context, Vector x, i64 delay, Scratch<Vector> room,
                        Out<Vector> y) {
  launch(context, x.data(), room.data(), x.size(), 0).value();
  return launch(context, room.data(), y.data(), x.size(), delay);
}

// No graph can hold it.
Result<void> twice_and_wait(Context& context, Vector x, Out<Vector> y) {
  launch(context, x.data(), y.data(), x.size(), 0).value();
  return check_cuda(cudaStreamSynchronize(cuda_stream(context)));
}

// In memory of its own, in a lazy container.
std::vector<Owned<Ndarray<f32, Dyn, Cuda>>> twice_each(Context& context,
                                                       ListOf<Ndarray<f32, Dyn, Cuda>> all,
                                                       i64 delay) {
  static const CudaAllocator allocator;
  std::vector<Owned<Ndarray<f32, Dyn, Cuda>>> results;
  for (const auto x : all) {
    auto y = empty<Ndarray<f32, Dyn, Cuda>>(Context{context.device, context.stream, &allocator},
                                            x.size())
                 .value();
    check_cuda(cudaMemsetAsync(y.data(), 0, sizeof(f32) * static_cast<std::size_t>(y.size()),
                               cuda_stream(context)))
        .value();
    launch(context, x.data(), y.data(), x.size(), delay).value();
    results.emplace_back(y);
  }
  return results;
}

Result<void> zeros(Context& context, Extent<N> size, Out<Vector> y) {
  return check_cuda(cudaMemsetAsync(y.data(), 0, sizeof(f32) * static_cast<std::size_t>(i64{size}),
                                    cuda_stream(context)));
}

i64 stream_of(Context& context, Vector /*x*/) { return reinterpret_cast<i64>(context.stream); }

void on_host(Ndarray<f32, N> x, Out<Ndarray<f32, N>> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(i);
}

}  // namespace

TABI_EXPORT(twice_to, "x"_a, "y"_a, "delay"_a = 0, Capturable);
TABI_EXPORT(twice, "x"_a, "delay"_a = 0, Capturable);
TABI_EXPORT(four_times, "x"_a, "delay"_a = 0, Capturable);
TABI_EXPORT(twice_and_wait, "x"_a);
TABI_EXPORT(twice_each, "all"_a, "delay"_a = 0);
TABI_EXPORT(zeros, "n"_a, Capturable);
TABI_EXPORT(stream_of, "x"_a);
TABI_EXPORT(on_host, "x"_a);
