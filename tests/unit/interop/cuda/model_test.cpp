// What tabi asks of CUDA, which needs no GPU to see.

#include "model.hpp"

#include <tabi/interop/cuda.hpp>

#include "engines/warnings.hpp"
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
                                 detail::explicit_stream(context));
}

}  // namespace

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

TEST_CASE("memory comes from a pool if the GPU has those, and else from cudaMalloc") {
  cuda = {};
  REQUIRE(allocate(legacy));
  cuda.has_pools = false;
  REQUIRE(allocate(own));
  CHECK(cuda.calls ==
        Calls{"allocate legacy", "free legacy", "allocate", "synchronize own", "free"});
}

TEST_CASE("a capture allocates and frees only a graph's memory") {
  cuda = {};
  const Warnings warnings;
  std::vector<Tensor> before{allocate(own).value(), allocate(legacy).value()};
  cuda.calls.clear();
  cuda.captured = cuda_stream(own);
  REQUIRE(allocate(own));
  before.clear();
  cuda.has_pools = false;
  CHECK(outcome(allocate(own)) ==
        "allocating f32[3] on cuda:1: a GPU without memory pools cannot "
        "do that while a CUDA graph is captured");
  CHECK(cuda.calls == Calls{"allocate own", "free own"});
  REQUIRE(Warnings::all.size() == 2);
  CHECK(Warnings::all[0].starts_with("a tensor on cuda:1 was dropped during"));
  CHECK(cuda.last_error == cudaSuccess);
}

}  // namespace test
