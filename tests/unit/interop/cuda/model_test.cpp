// What tabi asks of CUDA, which needs no GPU to see.

#include "model/model.hpp"

#include <tabi/interop/cuda.hpp>

#include "engines/warnings.hpp"
#include "per_thread.hpp"
#include "support/support.hpp"

namespace test {
namespace {

using Calls = std::vector<std::string>;

char stream_object = 0;
const Context legacy{cuda1, nullptr, nullptr};
const Context own{cuda1, &stream_object, nullptr};

// As CudaAllocator does, which needs a CUDA compiler.
Result<Tensor> allocate(const Context& context) {
  const i64 shape[] = {3};
  return detail::new_cuda_tensor(detail::blank_tensor(context.device, dtype_of<f32>, shape), 1,
                                 context);
}

char other_objects[2];
const Context second{cuda1, other_objects, nullptr};
const Context third{cuda1, other_objects + 1, nullptr};

using Vector = Ndarray<f32, Dyn, Cuda>;
const auto reads = make_function([](Vector /*x*/) {}, "x"_a);
const auto writes = make_function([](Ndarray<f32, Dyn, Cuda, Writable> /*x*/) {});

// Those that `action` makes.
template <class Action>
Calls calls_of(const Action& action) {
  cuda.calls.clear();
  static_cast<void>(action().value());
  return cuda.calls;
}

}  // namespace

TEST_CASE("memory comes from a pool if the GPU has those, and else from cudaMalloc") {
  cuda = {};
  REQUIRE(allocate(legacy));
  cuda.has_pools = false;
  REQUIRE(allocate(own));
  CHECK(cuda.calls ==
        Calls{"allocate legacy", "free legacy", "allocate", "synchronize own", "free"});
  CHECK(pool_keeps == gpu_bytes / 8);
}

TEST_CASE("a thread gets back the context that it had, and none is made for that") {
  cuda = {};
  const auto launch = [](cudaStream_t /*stream*/) { CHECK(cuda.current == &cuda.primary[1]); };
  REQUIRE(on_cuda_stream(own, launch));
  REQUIRE(allocate(own));
  CHECK(!cuda.primary[0].active);
  CHECK(cuda.current == nullptr);

  Model::Context from_the_driver{0, true};
  cuda.current = &from_the_driver;
  REQUIRE(on_cuda_stream(own, launch));
  CHECK(cuda.current == &from_the_driver);
  CHECK(!cuda.primary[0].active);

  cuda.current = nullptr;
  cuda.primary[0].active = true;
  REQUIRE(on_cuda_stream(own, launch));
  CHECK(cuda.current == cuda.primary.data());
  CHECK(outcome(on_cuda_stream({{kDLCUDA, 2}, nullptr, nullptr}, launch))
            .starts_with("choosing the GPU"));
  CHECK(cuda.current == cuda.primary.data());
}

TEST_CASE("a Context's null stream is the legacy one, however a file is compiled") {
  cuda = {};
  CHECK(cuda_stream(legacy) == nullptr);
  CHECK(per_thread::stream_of(legacy) == cudaStreamLegacy);
  CHECK(per_thread::stream_of(own) == own.stream);
  Launch launch;
  REQUIRE(on_cuda_stream(legacy, launch));
  CHECK(launch.seen == nullptr);
  CHECK(per_thread::launch_stream(legacy) == cudaStreamLegacy);

  REQUIRE(wait_for_stream(legacy, nullptr));
  REQUIRE(per_thread::wait_for_null(legacy));
  CHECK(cuda.calls == Calls{"record per-thread", "wait legacy"});
}

TEST_CASE("an earlier call's error is a warning, and only the launch's own is a failure") {
  cuda = {};
  const Warnings warnings;
  cuda.last_error = cudaErrorInvalidValue;
  CHECK(outcome(on_cuda_stream(own, Launch())) == "ok");
  CHECK(outcome(on_cuda_stream(own, [](cudaStream_t) {
          cuda.last_error = cudaErrorInvalidValue;
        })) == "launching a kernel: cudaErrorInvalidValue: as modelled");
  CHECK(Warnings::all == Calls{"on_cuda_stream: an earlier CUDA call on this thread failed with "
                               "cudaErrorInvalidValue: as modelled"});
}

TEST_CASE("a tensor that is dropped during a capture is freed after the graph") {
  cuda = {};
  std::vector<Tensor> before{allocate(own).value(), allocate(legacy).value()};
  cuda.calls.clear();
  cudaStreamBeginCapture(cuda_stream(own), cudaStreamCaptureModeGlobal);
  REQUIRE(allocate(own));
  before.clear();
  cuda.has_pools = false;
  CHECK(outcome(allocate(own)) ==
        "allocating f32[3] on cuda:1: a GPU without memory pools cannot "
        "do that while a CUDA graph is captured");
  CHECK(cuda.calls == Calls{"allocate from the default pool own", "free own"});
  CHECK(cuda.last_error == cudaSuccess);

  cuda.has_pools = true;
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(cuda_stream(own), &graph);
  const auto on = [](const Context& context) {
    return calls_of([&] { return allocate(context); });
  };
  CHECK(on(legacy) == Calls{"free legacy", "allocate legacy", "free legacy"});
  CHECK(on(own) == Calls{"allocate own", "free own"});
  cudaGraphDestroy(graph);
  CHECK(on(own) == Calls{"free own", "allocate own", "free own"});
}

TEST_CASE("a call on a tensor's own stream asks nothing of CUDA") {
  cuda = {};
  const Tensor x = allocate(own).value();
  const Tensor y = allocate({cuda1, cudaStreamLegacy, nullptr}).value();
  const PreparedCall prepared = writes.with(own).prepare(x).value();
  CHECK(calls_of([&] { return writes.with(own)(x); }).empty());
  CHECK(calls_of([&] { return DynFunction(writes).with(own).call({x}); }).empty());
  CHECK(calls_of(prepared).empty());
  CHECK(calls_of([&] { return writes(y); }).empty());
}

TEST_CASE("a call on another stream waits once, and reads do not wait for each other") {
  cuda = {};
  const Calls once{"record own", "wait own", "record own"};
  {
    const Tensor x = allocate(own).value();
    CHECK(calls_of([&] { return reads.with(second)(x); }) == once);
    CHECK(calls_of([&] { return DynFunction(reads).with(third).call({x}); }) == once);
    // That handle may be another stream's by now.
    CHECK(calls_of([&] { return DynFunction(reads).with(third).call({}, {{"x", x}}); }) ==
          Calls{"record own", "wait own", "wait own", "record own"});
    CHECK(calls_of([&] { return reads.with(own)(x); }).empty());
    CHECK(calls_of([&] { return writes.with(own)(x); }) == Calls{"wait own", "wait own"});
    CHECK(calls_of([&] { return writes.with(own)(x); }).empty());

    // A write is not forgotten when its stream goes on to read.
    REQUIRE((writes.with(second)(x) && reads.with(second)(x)));
    CHECK(calls_of([&] { return reads.with(own)(x); }) == Calls{"wait own"});

    const Tensor unordered = Tensor::borrow(x.dl()).value();
    CHECK(calls_of([&] { return reads.with(second)(unordered); }).empty());
    REQUIRE(reads.with(second)(x));
  }
  CHECK(cuda.live_events == 0);
  CHECK(cuda.current == nullptr);
}

TEST_CASE("a tensor to which an older plugin has copied the flag has no order") {
  Sample sample({3});
  TabiValue cell;
  REQUIRE(detail::new_tensor(cell, sample.on(cuda1), 0, nullptr, nullptr) == nullptr);
  const detail::Cell held(cell);
  reinterpret_cast<TabiOrderedTensorObject*>(tabi_object_of(&cell))->self = &sample;
  cell.flags |= TABI_ORDERED;
  CHECK(detail::order_of(cell) == nullptr);
}

}  // namespace test
