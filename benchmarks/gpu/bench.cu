// Launches from C++ and conversions on a GPU, each beside its limit.
//   bench PLUGIN

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <tabi/interop/cuda.hpp>
#include <tabi/tabi.hpp>
#include <vector>

#include "double_kernel.hpp"

namespace {

using namespace tabi;
using Vector = Ndarray<f32, Dyn, Cuda>;
using Target = Ndarray<f32, Dyn, Cuda, Writable>;

const CudaAllocator allocator;
Context context{{kDLCUDA, 0}, nullptr, &allocator};

void finish() { check_cuda(cudaStreamSynchronize(cuda_stream(context))).value(); }

// The median of 21 batches, in microseconds for each. It includes the GPU's work only if it
// `waits`.
template <class Action>
double time_of(int batch, bool waits, const Action& action) {
  std::vector<double> times(21);
  for (double& time : times) {
    finish();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < batch; ++i) action();
    if (waits) finish();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
               .count() /
           batch;
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void launches(const Module& plugin) {
  const auto f = plugin.get<void(Vector, Target, i64)>("twice_to").value();
  const auto x = empty<Target>(context, 256).value();
  const auto y = empty<Target>(context, 256).value();
  const PreparedCall prepared = f.with(context).prepare(x, y, 0).value();
  const double raw = time_of(400, false, [&] {
    double_kernel<<<1, 256, 0, cuda_stream(context)>>>(x.data(), y.data(), 256, 0);
  });
  const auto report = [raw](const char* name, double time) {
    std::printf("%s launch from C++|%+.0f ns beside a raw one's %.0f\n", name, 1e3 * (time - raw),
                1e3 * raw);
  };
  report("a typed", time_of(400, false, [&] { f.with(context)(x, y, 0).value(); }));
  report("a prepared", time_of(400, false, [&] { prepared().value(); }));
}

// Of 256 MiB in f32. launch.py has PyTorch's times for the same.
void conversions() {
  constexpr i64 side = 8192;
  constexpr std::size_t bytes = sizeof(f32) * side * side;
  const auto source = empty<Target>(context, side * side).value();
  const auto target = empty<Target>(context, side * side).value();
  check_cuda(cudaMemsetAsync(source.data(), 0x3c, bytes, cuda_stream(context))).value();
  const double copy_rate = 2.0 * bytes / time_of(10, true, [&] {
                             check_cuda(cudaMemcpyAsync(target.data(), source.data(), bytes,
                                                        cudaMemcpyDefault, cuda_stream(context)))
                                 .value();
                           });
  const auto report = [&](const char* name, DType from, i64 row, i64 column, DType to) {
    i64 shape[] = {side, side};
    i64 strides[] = {row, column};
    const DLTensor in{source.data(), context.device, 2, from.dl(), shape, strides, 0};
    const DLTensor out{target.data(), context.device, 2, to.dl(), shape, nullptr, 0};
    const double time = time_of(10, true, [&] { allocator.convert(context, in, out).value(); });
    const double rate = (from.bits + to.bits) / 8.0 * side * side / time;
    std::printf("%s|%.0f us, %.0f%% of a copy's bandwidth\n", name, time, 100 * rate / copy_rate);
  };
  report("f32 to f16", dtype_of<f32>, side, 1, dtype_of<f16>);
  report("f32 to bf16", dtype_of<f32>, side, 1, dtype_of<bf16>);
  report("bf16 to f32", dtype_of<bf16>, side, 1, dtype_of<f32>);
  report("a slice of rows in f16", dtype_of<f16>, 2 * side, 1, dtype_of<f16>);
  report("a transpose in f32", dtype_of<f32>, 1, side, dtype_of<f32>);
  report("a transpose in f16", dtype_of<f16>, 1, side, dtype_of<f16>);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: bench PLUGIN");
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)).value();
  context.stream = stream;
  launches(Module::load(argv[1]).value());
  conversions();
} catch (const Error& error) {
  std::printf("%s\n", error.what());
  return 1;
}
