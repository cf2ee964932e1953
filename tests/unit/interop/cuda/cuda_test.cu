// Usage: cuda_test NAME. All but `no_gpu` need a GPU, and exit with 77 without one.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <tabi/interop/cuda.hpp>
#include <tabi/tabi.hpp>
#include <thread>
#include <vector>

#include "convert/cases.hpp"

#define REQUIRE(...) require(__VA_ARGS__, __LINE__)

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

Result<void> launch(Context& context, Arrays arrays, Named<"scale", f32> scale) {
  return on_cuda_stream(context, [&](cudaStream_t stream) {
    difference<<<1, 256, 0, stream>>>(arrays.x, arrays.y, *scale);
  });
}
TABI_EXPORT(launch);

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
using OnGpu = Ndarray<f32, B, Cuda>;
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
TABI_EXPORT_AS("staged", overloads(on_gpu, when(always, on_host)), "x"_a);

Result<void> replay_staged(const Module& module, const Context& context, Output x) {
  const auto staged = module.get<OnGpu(OnGpu)>("staged").value();
  PreparedCall call = staged.with(context).into(x).prepare(x).value();
  call.set("x"_a = x).value();
  return call();
}

#include <snippets/cuda.kernel.inc>

void as_in_the_manual(cudaStream_t stream, const Tensor& host) {
#include <snippets/cuda.host.inc>
}

namespace {

constexpr DLDevice gpu{kDLCUDA, 0};
const CudaAllocator allocator;

void require(bool holds, int line) {
  if (!holds) throw Error("the check on line " + std::to_string(line) + " failed");
}

void must(cudaError_t status) { check_cuda(status).value(); }

template <class T>
bool fails_with(const Result<T>& result, std::string_view words) {
  return !result && result.error().message().find(words) != std::string::npos;
}

// With a stream that does not wait for the default one, so that work on the wrong one shows.
Context new_context() {
  cudaStream_t stream = nullptr;
  must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {gpu, stream, &allocator};
}

// Holds up a stream until it is opened, or for some seconds if the host waits for the stream.
class Gate {
 public:
  explicit Gate(const Context& context) : stream_(cuda_stream(context)) {
    must(cudaLaunchHostFunc(stream_, hold, this));
  }
  ~Gate() {
    open_ = true;
    cudaStreamSynchronize(stream_);
  }

  bool is_holding() const { return !passed_; }

 private:
  static void hold(void* self) {
    auto& gate = *static_cast<Gate*>(self);
    for (int i = 0; i < 5000 && !gate.open_; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    gate.passed_ = true;
  }

  cudaStream_t stream_;
  std::atomic<bool> open_ = false;
  std::atomic<bool> passed_ = false;
};

template <class T>
Tensor filled(Tensor tensor, std::initializer_list<T> values) {
  std::copy(values.begin(), values.end(), static_cast<T*>(tensor.data()));
  return tensor;
}

template <class T>
Tensor on_gpu(const Context& context, std::initializer_list<i64> shape,
              std::initializer_list<T> values) {
  return upload(context, filled(Tensor::empty(dtype_of<T>, shape).value(), values)).value();
}

bool holds(const Context& context, const Tensor& remote, const std::vector<f32>& values) {
  const Tensor host = download(context, remote).value();
  const auto* data = static_cast<const f32*>(host.data());
  return std::vector<f32>(data, data + host.size()) == values;
}

Result<Value> differences(const Context& context, const Tensor& x, const Tensor& y) {
  return DynFunction(make_function(launch)).with(context).call({Dict{{"x", x}, {"y", y}}, 2});
}

// CTest hides every GPU from this one.
void no_gpu() {
  const Context context{gpu, nullptr, &allocator};
  REQUIRE(fails_with(empty<Output>(context, 3), "allocating f32[3] on cuda:0: cudaError"));
  REQUIRE(fails_with(empty_pinned(dtype_of<f32>, {3}), "on cuda_host:0: cudaError"));
  REQUIRE(fails_with(empty_managed(dtype_of<f32>, {3}), "on cuda_managed:0: cudaError"));
  REQUIRE(fails_with(empty_pinned(dtype_of<f32>, {-1}), "axis 0 must not be negative"));
  REQUIRE(fails_with(wait_for_stream(context, cudaStreamPerThread), "choosing the GPU: cudaError"));
  REQUIRE(
      fails_with(empty<Ndarray<f32, Dyn, AnyDevice>>(Context{{kDLROCM, 0}, nullptr, &allocator}, 3),
                 "CUDA cannot allocate f32[3] on rocm:0"));
  // These ask nothing of CUDA.
  REQUIRE(bool(wait_for_stream(context, nullptr)));
  REQUIRE(empty<Output>(context, 0).value().device().device_type == kDLCUDA);
  REQUIRE(empty<Ndarray<f32, Dyn>>(context, 3).value().size() == 3);
}

void memory() {
  const Context context = new_context();
  const auto aligned = empty<Ndarray<f32, Dyn, Cuda, Aligned<4096>>>(context, 3).value();
  REQUIRE(reinterpret_cast<std::uintptr_t>(aligned.data()) % 4096 == 0);
  REQUIRE(empty<Output>(context, i64{1} << 45).error().code() == ErrorCode::no_memory);

  const Tensor pinned = filled<f32>(empty_pinned(dtype_of<f32>, {2}).value(), {1, 2});
  const Tensor remote = upload(context, pinned).value();
  filled<f32>(pinned, {0, 0});
  REQUIRE(holds(context, remote, {1, 2}));

  const Tensor x = filled<f16>(empty_managed(dtype_of<f16>, {2, 2}).value(), {1, 0, 4, 0});
  const Tensor y = empty_managed(dtype_of<f32>, {1}).value();
  differences(context, x, y).value();
  must(cudaStreamSynchronize(cuda_stream(context)));
  REQUIRE(*static_cast<const f32*>(y.data()) == 6);
}

void strides() {
  const Context context = new_context();
  const Tensor matrix = on_gpu<f32>(context, {2, 2}, {1, 2, 3, 4});
  i64 steps[] = {1, 2};
  DLTensor turned = matrix.dl();
  turned.strides = steps;
  REQUIRE(holds(context, Tensor::borrow(turned).value(), {1, 3, 2, 4}));

  f32 values[] = {5, 6, 7, 8};
  DLTensor host = turned;
  host.data = values;
  host.device = {kDLCPU, 0};
  allocator.copy(context, host, turned).value();
  REQUIRE(holds(context, matrix, {5, 6, 7, 8}));
  allocator.copy(context, matrix.dl(), host).value();
  REQUIRE(values[1] == 7 && values[2] == 6);
}

void casts() {
  const Context context = new_context();
  test::Random random;
  for (const DType from : test::every_dtype()) {
    for (const DType to : test::every_dtype()) {
      for (const bool tame : {false, true}) {
        const test::Scattered source(random, from, {3, 7, 41}, {1, -130, 3});
        const i64 count = detail::element_count(source.dl);
        if (tame) source.tame(random, count / 2);
        const test::Outcome expected = test::plain_cast(source, to);

        const Ndarray<u8, Dyn> bytes(source.buffer.data(), source.buffer.size());
        const Tensor buffer = upload(context, to_value(bytes).value().as<Tensor>().value()).value();
        DLTensor remote = source.dl;
        remote.data = buffer.data();
        remote.device = gpu;
        const Tensor target =
            allocator.allocate(context, detail::blank_tensor(gpu, to, source.shape), 64).value();
        const i64 refused = allocator.convert(context, remote, target.dl()).value();
        const Tensor found = download(context, target).value();
        if (refused != expected.refused || !test::same_values(static_cast<const u8*>(found.data()),
                                                              expected.bytes.data(), to, count)) {
          throw Error("the cast from " + to_string(from) + " to " + to_string(to) + " differs");
        }
      }
    }
  }
}

void calls() {
  const Context context = new_context();
  const Tensor y = on_gpu<f32>(context, {2}, {0, 0});
  differences(context, on_gpu<i64>(context, {3, 2}, {1, 0, 2, 0, 5, 0}), y).value();
  REQUIRE(holds(context, y, {2, 6}));
  REQUIRE(
      fails_with(differences(context, on_gpu<i64>(context, {3, 2}, {1, 0, 2, 70000, 80000, 0}), y),
                 "args[0].x: element [1,1] must not overflow f16, found 70000"));
  differences(context,
              filled<f64>(Tensor::empty(dtype_of<f64>, {3, 2}).value(), {0, 0, 4, 0, 5, 0}), y)
      .value();
  REQUIRE(holds(context, y, {8, 2}));
}

void streams() {
  const Context producer = new_context();
  const Context consumer = new_context();
  const Tensor x = on_gpu<f16>(producer, {2, 2}, {1, 0, 4, 0});
  const Tensor y = on_gpu<f32>(producer, {1}, {0});
  // CUDA may wait for every stream while it loads a kernel for its first launch.
  differences(producer, x, on_gpu<f32>(producer, {1}, {0})).value();
  {
    const Gate gate(producer);
    differences(producer, x, y).value();
    wait_for_stream(consumer, cuda_stream(producer)).value();
    REQUIRE(gate.is_holding());
    REQUIRE(cudaStreamQuery(cuda_stream(consumer)) == cudaErrorNotReady);
  }
  REQUIRE(holds(consumer, y, {6}));
}

void graph() {
  const Context context = new_context();
  const cudaStream_t stream = cuda_stream(context);
  const Tensor fits = on_gpu<f16>(context, {2, 2}, {1, 0, 4, 0});
  const Tensor widens = on_gpu<i8>(context, {2, 2}, {1, 0, 5, 0});
  const Tensor checked = on_gpu<i64>(context, {2, 2}, {1, 0, 6, 0});
  const Tensor y = on_gpu<f32>(context, {1}, {0});
  const Tensor z = on_gpu<f32>(context, {1}, {0});

  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  differences(context, fits, y).value();
  differences(context, widens, z).value();
  REQUIRE(fails_with(differences(context, checked, y), "cannot be captured in a CUDA graph"));
  cudaGraph_t captured = nullptr;
  must(cudaStreamEndCapture(stream, &captured));
  REQUIRE(holds(context, y, {0}));

  cudaGraphExec_t runnable = nullptr;
  must(cudaGraphInstantiate(&runnable, captured, 0));
  must(cudaGraphLaunch(runnable, stream));
  REQUIRE(holds(context, y, {6}) && holds(context, z, {8}));
}

}  // namespace

int main(int argc, char** argv) {
  const std::pair<std::string_view, void (*)()> tests[] = {
      {"no_gpu", no_gpu}, {"memory", memory},   {"strides", strides}, {"casts", casts},
      {"calls", calls},   {"streams", streams}, {"graph", graph}};
  for (const auto& [name, run] : tests) {
    if (argc != 2 || name != argv[1]) continue;
    int count = 0;
    if (run != no_gpu && (cudaGetDeviceCount(&count) != cudaSuccess || count == 0)) {
      std::printf("skipped: %s, which needs a GPU\n", argv[1]);
      return std::getenv("TABI_REQUIRE_GPU") != nullptr ? 1 : 77;
    }
    try {
      run();
      return 0;
    } catch (const Error& error) {
      std::printf("FAILED: %s\n", error.what());
      return 1;
    }
  }
  std::printf("usage: cuda_test NAME, with the name of a test\n");
  return 2;
}
