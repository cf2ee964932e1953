// The kernels that cuda_test.cu calls, and those that nvcc only has to compile.

#include <tabi/interop/cuda.hpp>
#include <tabi/tabi.hpp>
#include <vector>

using namespace tabi;
inline constexpr auto B = Dim<"batch">;
using Input = Ndarray<f16, B + 1, 2, Strided, Cuda>;
using Output = Ndarray<f32, B, Writable, Cuda>;

__global__ void difference(Input x, Output y, f32 scale) {
  const i64 i = threadIdx.x;
  if (i < y.extent(0)) y(i) = scale * (x(i + 1, 0) - x(i, 0));
}

struct Arrays {
  Input x;
  Output y;
};

// The model cannot read <<<>>>.
template <class... Parameters, class... Args>
Result<void> launch_block(const Context& context, void (*kernel)(Parameters...),
                          const Args&... args) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(1);
  config.blockDim = dim3(256);
  config.stream = cuda_stream(context);
  return check_cuda(cudaLaunchKernelEx(&config, kernel, args...));
}

Result<void> launch(Context& context, Arrays arrays, Named<"scale", f32> scale) {
  return launch_block(context, difference, arrays.x, arrays.y, *scale);
}
TABI_EXPORT(launch);

using OnGpu = Ndarray<f32, B, Cuda>;

__global__ void scale_kernel(const f32* x, f32* y, i64 size, f32 by) {
  if (threadIdx.x < size) y[threadIdx.x] = by * x[threadIdx.x];
}

Result<void> quadruple(Context& context, OnGpu x, Scratch<OnGpu> room, Out<OnGpu, MayAlias<0>> y) {
  launch_block(context, scale_kernel, x.data(), room.data(), x.size(), 2.0F).value();
  return launch_block(context, scale_kernel, room.data(), y.data(), x.size(), 2.0F);
}

#ifdef __NVCC__

// These two are only compiled, to show that nvcc takes the other descriptors and the loader.
using State = Handle<int, "state">;

i64 rows(SDict<Field<"x", Ndarray<TypeVar<"T", f16>, Dyn, Cuda>>> in, const State& state) {
  return get<"x">(in).size() + empty<Ndarray<f32, B + 1>>(*state).size();
}
TABI_EXPORT(rows);

Result<void> call(const Module& module, Input x, Output y) {
  return module.get<void(Arrays, Named<"scale", f32>)>("launch").value()(Arrays{x, y},
                                                                         "scale"_a = 2);
}

// So is this contract, whose views a kernel reads on the device.
inline constexpr auto Batch = Dims<"leading">;
inline constexpr auto H = Dim<"heads">;
inline constexpr auto S = Dim<"step">;
using Real = TypeVar<"T", f16, f32>;
// nvcc prints the first value of a type as it was written, and the later ones by their members.
static_assert(!std::is_same_v<Ndarray<f32, B + 2>, Ndarray<f32, B + 3>>);
using Heads = Ndarray<f32, Batch, H * B, Strides<S, 1>, Cuda, Disjoint>;
using Table = Ndarray<f32, H, ceil_div(B, 4), ColumnMajor, Cuda>;
using Image = Ndarray<Real, 1, H, max_of(B - 1, 1), B / 2, ChannelsLast, Cuda>;

template <class Rows, class Pixels>
__global__ void gather(Rows x, Table table, Pixels y) {
  y(0, 0, 0, 0) = x(0, 1) * table(0, table.extent(1) - 1);
}

Result<void> contract(Context& context, Heads x, Table table, Extent<B> /*n*/,
                      DTypeOf<Real> /*type*/, Either<f32, Ndarray<f32, H, Cuda>> /*scale*/,
                      OneOf<1, 2> /*blocks*/, Choice<"none", "causal"> /*mask*/, Out<Image> y,
                      Where<H, S % 8 == 0, (B > 0) && !one_of(H, 3, 5)> dims) {
  return on_cuda_stream(context, [&](cudaStream_t stream) {
    visit(
        [&](auto out) {
          gather<<<1, static_cast<unsigned>(dims[H]), 0, stream>>>(x.rows(), table, out);
        },
        y);
  });
}
TABI_EXPORT(contract, "x"_a, "table"_a, "n"_a, "type"_a = dtype_of<f16>, "scale"_a = 1.0F,
            "blocks"_a = 1, "mask"_a = "none", Doc("Every part of a contract."));

Result<std::vector<TensorSpec>> plan(const Module& module, Heads x, Table table) {
  return module.get<Image(Heads, Table, i64)>("contract").value().infer(x, table, 4);
}

// So are overloads for each device, with scratch, and a call that is prepared.
using OnHost = Ndarray<f32, B>;

__global__ void stage(OnGpu x, Scratch<OnGpu> room, Out<OnGpu, MayAlias<0>> y) {
  y(0) = room(0) = x(0);
}
Result<void> on_gpu(Context& context, OnGpu x, Scratch<OnGpu> room, Out<OnGpu, MayAlias<0>> y) {
  return on_cuda_stream(context,
                        [&](cudaStream_t stream) { stage<<<1, 1, 0, stream>>>(x, room, y); });
}
void on_host(Context& context, OnHost x, Scratch<Ndarray<f32, ThreadCount>> room, Out<OnHost> y) {
  context.parallel_for(x.size(), [&](i64 i, i64 /*end*/, int part) { y(i) = room(part) = x(i); });
}
bool always() { return true; }
TABI_EXPORT_AS("staged", overloads(on_gpu, when(always, on_host)), "x"_a, Capturable);

Result<void> replay_staged(const Module& module, const Context& context, Output x) {
  const auto staged = module.get<OnGpu(OnGpu)>("staged").value();
  PreparedCall call = staged.with(context).into(x).prepare(x).value();
  call.set("x"_a = x).value();
  return call();
}

// CMake makes these from the manual.
#if __has_include(<snippets/cuda.kernel.inc>)
#include <snippets/cuda.kernel.inc>

void as_in_the_manual(cudaStream_t stream, const Tensor& host) {
#include <snippets/cuda.host.inc>
}
#endif

#endif
