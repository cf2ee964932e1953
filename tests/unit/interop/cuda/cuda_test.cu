// Usage: cuda_test NAME. All but `no_gpu` need a GPU, and exit with 77 without one.
// on_model.cpp runs them on a model of CUDA too.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tabi/interop/cuda.hpp>
#include <tabi/tabi.hpp>
#include <thread>
#include <vector>

#include "convert/cases.hpp"
#include "kernels.cu"  // NOLINT(bugprone-suspicious-include)

#define REQUIRE(...) require(__VA_ARGS__, __LINE__)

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
  explicit Gate(const Context& context) {
    must(cudaLaunchHostFunc(cuda_stream(context), hold, new std::shared_ptr(state_)));
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { state_->is_open = true; }

  bool is_holding() const { return !state_->has_passed; }

 private:
  struct State {
    std::atomic<bool> is_open = false;
    std::atomic<bool> has_passed = false;
  };

  static void hold(void* shared) {
    const std::unique_ptr<std::shared_ptr<State>> own(static_cast<std::shared_ptr<State>*>(shared));
    for (int i = 0; i < 5000 && !(*own)->is_open; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    (*own)->has_passed = true;
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

template <class T>
Tensor filled(Tensor tensor, std::initializer_list<T> values) {
  std::memcpy(tensor.data(), values.begin(), values.size() * sizeof(T));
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

// Holds the GPU's cast of `source` to the plainest one.
void compare_cast(const Context& context, const test::Scattered& source, DType to) {
  const test::Outcome expected = test::plain_cast(source, to);
  const Ndarray<u8, Dyn> bytes(source.buffer.data(), source.buffer.size());
  const Tensor buffer = upload(context, to_value(bytes).value().as<Tensor>().value()).value();
  DLTensor remote = source.dl;
  remote.data = buffer.data();
  remote.device = gpu;
  // What lies behind the target must stay as it is.
  const i64 size = std::ssize(expected.bytes);
  const auto room = empty<Ndarray<u8, Dyn, Cuda>>(context, size + 64).value();
  must(cudaMemsetAsync(room.data(), 0x5a, static_cast<std::size_t>(room.size()),
                       cuda_stream(context)));
  DLTensor target = detail::blank_tensor(gpu, to, source.shape);
  target.data = room.data();
  const i64 refused = allocator.convert(context, remote, target).value();
  const Tensor host = download(context, room.tensor()).value();
  const auto* found = static_cast<const u8*>(host.data());
  if (refused == expected.refused && std::count(found + size, found + size + 64, 0x5a) == 64 &&
      test::same_values(found, expected.bytes.data(), to, detail::element_count(target)))
    return;
  detail::Text what;
  what << "the cast of " << detail::TensorType{remote} << " with strides "
       << detail::Numbers{remote.strides, remote.ndim} << " to " << to_string(to) << " differs";
  throw Error(std::string(what.view()));
}

void casts() {
  const Context context = new_context();
  test::Random random;
  for (const DType from : test::every_dtype()) {
    for (const DType to : test::every_dtype()) {
      for (const bool tame : {false, true}) {
        const test::Scattered source(random, from, {3, 7, 13}, {1, -130, 3});
        if (tame) source.tame(random, detail::element_count(source.dl) / 2);
        compare_cast(context, source, to);
      }
    }
  }
}

// Each is at, or just beside, what a tuned kernel takes.
void tuned() {
  struct Case {
    std::vector<i64> shape;
    std::vector<i64> strides;
    bool is_tuned;
  };
  const Case rows[] = {{{1}, {1}, true},          {{4099}, {1}, true},
                       {{5, 48}, {64, 1}, true},  {{3, 5, 16}, {-1600, 32, 1}, true},
                       {{4, 32}, {0, 1}, true},   {{5, 47}, {64, 1}, false},
                       {{5, 48}, {65, 1}, false}, {{16, 16}, {1, 1}, false}};
  const Case transposes[] = {
      {{128, 64}, {1, 128}, true},       {{80, 144}, {1, 96}, true},
      {{67, 131}, {1, 69}, true},        {{2, 32, 3, 80}, {7680, 1, 32, 96}, true},
      {{16, 16, 16}, {1, 1, -32}, true}, {{300, 3}, {1, 300}, false}};
  const Context context = new_context();
  test::Random random;
  const auto compare = [&](const Case& each, DType from, DType to, [[maybe_unused]] bool is_tuned) {
    for (const u64 skew : {0U, 1U}) {
      test::Scattered source(random, from, each.shape, each.strides);
      const u64 start = ((source.dl.byte_offset + 15) / 16 * 16) + (skew * from.bits / 8);
      source.buffer.insert(source.buffer.begin(), start - source.dl.byte_offset, 0);
      source.dl.data = source.buffer.data();
      source.dl.byte_offset = start;
      compare_cast(context, source, to);
#ifndef __NVCC__
      REQUIRE(skew != 0 || !is_tuned || test::cuda.kernel.find("DeviceCast") == std::string::npos);
#endif
    }
  };
  const DType floats[] = {dtype_of<f32>, dtype_of<f16>, dtype_of<bf16>};
  for (const Case& each : rows) {
    for (const DType from : floats) {
      for (const DType to : floats) compare(each, from, to, each.is_tuned);
    }
  }
  for (const Case& each : transposes) {
    for (const DType same : {dtype_of<u8>, dtype_of<f16>, dtype_of<f32>, dtype_of<c64>})
      compare(each, same, same, each.is_tuned);
  }

  // Every 16-bit number, and each f32 that is halfway between two or beside that.
  for (const DType from : floats) {
    test::Scattered source(random, from, {1 << 16}, {1});
    source.buffer.resize(4U << 16U);
    source.dl.data = source.buffer.data();
    source.dl.byte_offset = 0;
    for (const u32 low : {0x0fffU, 0x1000U, 0x3000U, 0x7fffU, 0x8000U, 0x8001U}) {
      for (u32 i = 0; i < 1U << 16U; ++i) {
        from.bits == 16 ? detail::store_plain(source.buffer.data(), i, static_cast<u16>(i))
                        : detail::store_plain(source.buffer.data(), i, (i << 16U) | low);
      }
      for (const DType to : floats) compare_cast(context, source, to);
      if (from.bits == 16) break;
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

const auto typed = make_function(quadruple, "x"_a, Capturable);

Tensor quadrupled(const Context& context, const Tensor& x) {
  return typed.with(context)(x).value().tensor();
}

// CUDA may wait for every stream while it loads a kernel for its first launch.
void load_kernels(const Context& context) {
  DynFunction(typed).with(context).call({on_gpu<f16>(context, {1}, {1})}).value();
  must(cudaStreamSynchronize(cuda_stream(context)));
}

// Each way to use a tensor on a second stream, while the first has yet to write it.
void streams() {
  const Context producer = new_context();
  const Context consumer = new_context();
  load_kernels(producer);
  const auto first_of = make_function([](Context& context, SDict<Field<"all", ListOf<OnGpu>>> in) {
    return typed.with(context)(get<"all">(in)[0]);
  });
  const auto into = [&](const auto& write) {
    const Tensor y = empty<Output>(consumer, 2).value().tensor();
    return write(y).value(), y;
  };
  const auto dynamic = DynFunction(typed).with(consumer);
  const std::function<Tensor(const Tensor&)> uses[] = {
      [&](const Tensor& x) { return quadrupled(consumer, x); },
      [&](const Tensor& x) {
        return quadrupled(consumer, x.reshape({1, 2})->select(0, 0).value());
      },
      [&](const Tensor& x) { return typed.with(consumer)(as<Owned<OnGpu>>(x).value())->tensor(); },
      [&](const Tensor& x) { return dynamic.call({}, {{"x", x}})->as<Tensor>().value(); },
      [&](const Tensor& x) {
        return first_of.with(consumer)(std::tuple("all"_a = std::vector{x}))->tensor();
      },
      [&](const Tensor& x) {
        return into([&](const Tensor& y) { return typed.with(consumer).into(y)(x); });
      },
      [&](const Tensor& x) {
        return into([&](const Tensor& y) { return dynamic.into({y}).prepare({x}).value()(); });
      },
      [&](const Tensor& x) {
        return quadrupled(consumer, into([&](const Tensor& y) { return copy(consumer, x, y); }));
      },
      [&](const Tensor& x) {
        wait_for_stream(consumer, cuda_stream(producer)).value();
        return quadrupled(consumer, Tensor::borrow(x.dl()).value());
      }};
  const Tensor start = on_gpu<f32>(producer, {2}, {1, 2});
  for (const auto& use : uses) {
    Tensor x;
    Tensor y;
    {
      const Gate gate(producer);
      y = use(x = quadrupled(producer, start));
      REQUIRE(gate.is_holding());
      REQUIRE(cudaStreamQuery(cuda_stream(consumer)) == cudaErrorNotReady);
    }
    REQUIRE(holds(consumer, y, {16, 32}));
  }
  REQUIRE(holds(consumer, quadrupled(producer, start), {4, 8}));
}

// What the first stream does next comes after the second's use.
void lifetimes() {
  const Context first = new_context();
  const Context second = new_context();
  load_kernels(first);
  const auto during_use = [&](const auto& act) {
    Tensor x = on_gpu<f32>(first, {2}, {1, 2});
    Tensor y;
    {
      const Gate gate(second);
      y = quadrupled(second, x);
      act(x);
      REQUIRE(gate.is_holding());
    }
    must(cudaStreamSynchronize(cuda_stream(first)));
    REQUIRE(holds(second, y, {4, 8}));
  };
  during_use([&](Tensor& x) { typed.with(first).into(x)(x).value(); });
  during_use([&](Tensor& x) { DynFunction(typed).with(first).into({x}).call({x}).value(); });
  during_use([&](Tensor& x) {
    x = {};
    const auto reuse = empty<Output>(first, 2).value();
    must(cudaMemsetAsync(reuse.data(), 0, 8, cuda_stream(first)));
  });

  // A write on a second stream, which is gone by the time that the first reads.
  const Tensor x = on_gpu<f32>(first, {2}, {1, 2});
  typed.with(second).into(x)(x).value();
  must(cudaStreamDestroy(cuda_stream(second)));
  REQUIRE(holds(first, x, {4, 8}));
}

// Gives a graph of what `work` puts on the stream.
template <class Work>
cudaGraphExec_t capture(const Context& context, const Work& work) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  must(cudaStreamBeginCapture(cuda_stream(context), cudaStreamCaptureModeGlobal));
  work();
  must(cudaStreamEndCapture(cuda_stream(context), &graph));
  must(cudaGraphInstantiate(&runnable, graph, 0));
  must(cudaGraphDestroy(graph));
  return runnable;
}

// A step of prepared calls with a workspace, as one graph. Its weights are another stream's.
void prepared() {
  Context context = new_context();
  const Tensor x = on_gpu<f32>(new_context(), {2}, {1, 2});
  const Tensor y = on_gpu<f32>(context, {2}, {0, 0});
  const std::size_t bytes = typed.with(context).scratch_bytes(x).value();
  const auto room = empty<Ndarray<u8, Dyn, Cuda>>(context, bytes).value();
  context.workspace = {room.data(), bytes};
  context.allocator = nullptr;
  const PreparedCall step[] = {typed.with(context).into(y).prepare(x).value(),
                               typed.with(context).into(y).prepare(y).value()};
  cudaGraphExec_t graph = capture(context, [&] {
    for (const PreparedCall& call : step) call().value();
  });
  context.allocator = &allocator;
  REQUIRE(holds(context, y, {0, 0}));
  for (const f32 scale : {1.0F, 4.0F}) {
    must(cudaGraphLaunch(graph, cuda_stream(context)));
    REQUIRE(holds(context, y, {16 * scale, 32 * scale}));
    typed.with(context).into(x)(x).value();
  }
  must(cudaStreamSynchronize(cuda_stream(context)));
  must(cudaGraphExecDestroy(graph));
}

void graph() {
  const Context context = new_context();
  const Context other = new_context();
  Tensor fits = on_gpu<f16>(context, {2, 2}, {1, 0, 4, 0});
  const Tensor widens = on_gpu<i8>(context, {2, 2}, {1, 0, 5, 0});
  const Tensor checked = on_gpu<i64>(context, {2, 2}, {1, 0, 6, 0});
  const Tensor y = on_gpu<f32>(context, {1}, {0});
  const Tensor z = on_gpu<f32>(context, {1}, {0});
  REQUIRE(holds(other, z, {0}));  // a use outside the graph, for which it cannot wait

  cudaGraphExec_t runnable = capture(context, [&] {
    differences(context, std::exchange(fits, {}), y).value();
    differences(context, widens, z).value();
    REQUIRE(bool(empty<Output>(other, 1)));  // and dropped, outside the capture
    REQUIRE(fails_with(download(other, y), "a tensor's own stream is being captured"));
    REQUIRE(fails_with(differences(context, checked, y), "cannot be captured in a CUDA graph"));
  });
  REQUIRE(holds(context, y, {0}));

  // The graph has kept what was dropped during its capture.
  const Tensor reuse = on_gpu<f16>(context, {2, 2}, {0, 0, 0, 0});
  must(cudaGraphLaunch(runnable, cuda_stream(context)));
  REQUIRE(holds(context, y, {6}) && holds(context, z, {8}));
  must(cudaGraphExecDestroy(runnable));
}

}  // namespace

int main(int argc, char** argv) {
  const std::pair<std::string_view, void (*)()> tests[] = {
      {"no_gpu", no_gpu},       {"memory", memory},    {"strides", strides}, {"casts", casts},
      {"calls", calls},         {"streams", streams},  {"graph", graph},     {"tuned", tuned},
      {"lifetimes", lifetimes}, {"prepared", prepared}};
  for (const auto& [name, run] : tests) {
    if (argc != 2 || name != argv[1]) continue;
    int count = 0;
    if (run != no_gpu && (cudaGetDeviceCount(&count) != cudaSuccess || count == 0)) {
      std::printf("skipped: %s, which needs a GPU\n", argv[1]);
      return std::getenv("TABI_REQUIRE_GPU") != nullptr ? 1 : 77;  // NOLINT(concurrency-mt-unsafe)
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
