// Kernels whose work goes on the stream of whichever driver the process has loaded.

#include <tabi/interop/cuda/driver.hpp>
#include <tabi/tabi.hpp>

namespace {

using namespace tabi;

constexpr auto N = Dim<"n">;
using Vector = Ndarray<f32, N, Cuda>;
using AnyVector = Ndarray<f32, Dyn, Cuda>;

void enqueue(const Context& context, const f32* from, f32* to, i64 size) {
  detail::GpuScope(context.device)
      .copy(to, from, sizeof(f32) * static_cast<std::size_t>(size), context.stream);
}

void gpu_copy(Context& context, Vector x, Out<Vector> y) {
  enqueue(context, x.data(), y.data(), x.size());
}
TABI_EXPORT(gpu_copy);

void gpu_copy_to(Context& context, Vector x, Ndarray<f32, N, Cuda, Writable> y) {
  enqueue(context, x.data(), y.data(), x.size());
}
TABI_EXPORT(gpu_copy_to);

std::vector<Owned<AnyVector>> gpu_copies(Context& context, ListOf<AnyVector> all) {
  std::vector<Owned<AnyVector>> copies;
  for (const AnyVector x : all) {
    auto y = empty<AnyVector>(context, x.size()).value();
    enqueue(context, x.data(), y.data(), x.size());
    copies.emplace_back(y);
  }
  return copies;
}
TABI_EXPORT(gpu_copies);

// The first argument decides the stream.
TABI_EXPORT_AS("gpu_copies_after", [](Context& context, AnyVector /*first*/,
                                      ListOf<AnyVector> all) { return gpu_copies(context, all); });

TABI_EXPORT_AS("gpu_integers", [](Ndarray<i32, Dyn, Cuda> x) { return x.size(); });
TABI_EXPORT_AS("any_write",
               [](Ndarray<f32, Dyn, AnyDevice>, Ndarray<f32, Dyn, AnyDevice, Writable>) {});
TABI_EXPORT_AS("any_address",
               [](Ndarray<f32, Dyn, AnyDevice> x) { return reinterpret_cast<u64>(x.data()); });

}  // namespace
