// Tensors here carry a GPU's tag on host memory: choosing and checking devices is host logic.

#include "support/tagging_allocator.hpp"

namespace test::context_test {
namespace {

using OnCuda = Ndarray<f32, Dyn, Cuda>;

int device_number(const Context& context) {
  return (100 * context.device.device_type) + context.device.device_id;
}

}  // namespace

TEST_CASE("Context is no part of a signature, and carries the caller's stream") {
  int stream = 0;
  void* seen = nullptr;
  const auto f =
      make_function([&seen](Context& context, i32 x) { return seen = context.stream, x; });
  CHECK(f.callee().reflection() == R"({"a":["i32"],"r":["i32"],"v":1})");
  const Function<i32(i32)> plain = f;
  CHECK(plain.with({.stream = &stream})(3).value() == 3);
  CHECK(seen == &stream);
  CHECK(plain(3));
  CHECK(seen == nullptr);
}

TEST_CASE("the first tensor off the host names the device, however deep, unless the caller does") {
  const auto f = make_function([](Context& context, Ndarray<f32, Dyn> /*host*/, Any /*rest*/) {
    return device_number(context);
  });
  Sample pinned({1});
  Sample gpu({1});
  pinned.on({kDLCUDAHost, 0});
  CHECK(f(pinned.dl, nullptr).value() == 100);
  CHECK(f(pinned.dl, std::tuple(1, std::tuple("deep"_a = std::vector{gpu.on(cuda1)}))).value() ==
        201);
  CHECK(f.with({.device = cuda0})(pinned.dl, nullptr).value() == 200);
}

TEST_CASE("each option takes its own devices") {
  Sample x({1});
  const auto host = accepts<Ndarray<f32, Dyn>>();
  const auto cuda = accepts<OnCuda>();
  const auto any = accepts<Ndarray<f32, Dyn, AnyDevice>>();
  CHECK(cause(cuda(x.dl)) == "args[0]: must be on a CUDA device, found cpu:0");
  CHECK(outcome(host(x.on(cuda1))) ==
        "args[0]: must be in host memory, found cuda:1; expected f32[?], got f32[1] on cuda:1");
  CHECK(outcome(cuda(x.dl)) == "ok");
  CHECK(outcome(cuda(OnCuda(cuda1, x.data, 1))) == "ok");
  CHECK(outcome(any(x.on({kDLVulkan, 0}))) == "ok");
  CHECK(cuda(x.dl).error().code() == ErrorCode::device);
  CHECK(outcome(host(x.on({kDLCUDAManaged, 0}))) == "ok");
  CHECK(outcome(cuda(x.dl)) == "ok");
}

TEST_CASE("all GPU tensors of a call are on one device") {
  Sample a({1});
  Sample b({1});
  const auto f = accepts<Ndarray<f32, Dyn, AnyDevice>, ListOf<OnCuda>>();
  CHECK(outcome(f(a.dl, std::vector{b.on(cuda1)})) == "ok");
  CHECK(outcome(f(a.on(cuda1), std::vector{b.dl})) == "ok");
  CHECK(cause(f(a.on(cuda0), std::vector{b.dl})) ==
        "args[1][0]: device must be cuda:0 as in args[0], found cuda:1");
  CHECK(cause(f.with({.device = cuda0})(a.on(cuda1), std::vector{b.dl})) ==
        "args[0]: device must be cuda:0 as in the Context, found cuda:1");

  const Tensor elsewhere = Tensor::adopt(b.on(cuda0), nullptr, nullptr).value();
  const auto strays =
      make_function([&elsewhere](OnCuda /*x*/) { return as<Owned<OnCuda>>(elsewhere); });
  CHECK(cause(strays(a.dl)) == "results[0]: device must be cuda:1 as in args[0], found cuda:0");
}

TEST_CASE("empty uses the context's allocator, and checks what it gets") {
  const auto f =
      make_function([](Context& context, OnCuda /*x*/, i64 size) -> Result<Owned<OnCuda>> {
        return empty<OnCuda>(context, size);
      });
  TaggingAllocator allocator;
  const Context context{.stream = &allocator, .allocator = &allocator};
  Sample x({1});
  x.on(cuda1);
  CHECK(f.with(context)(x.dl, 3).value().device().device_id == 1);
  CHECK(allocator.last_stream == &allocator);
  CHECK(allocator.last_alignment == 64);
  CHECK(outcome(f.with(context)(x.dl, 101)) == "the pool is full");
  CHECK(outcome(f(x.dl, 3)) == "allocating f32[3] on cuda:1 needs an allocator in the Context");
  CHECK(outcome(empty<OnCuda>(context, 1)) ==
        "empty: f32[?] on cuda needs a CUDA device in the Context, found cpu:0");
  allocator.extra = 1;
  CHECK(outcome(f.with(context)(x.dl, 3)) ==
        "the allocator must give an owned, writable, row-major f32[3] on cuda:1 aligned to 64 "
        "bytes, got f32[4] on cuda:1");
}

TEST_CASE("into copies on a device through the allocator") {
  const auto echo = make_function([](Owned<OnCuda> x) { return x; });
  const TaggingAllocator allocator;
  Sample x({2});
  const Tensor in = Tensor::adopt(x.on(cuda0), nullptr, nullptr).value();
  f32 out[2] = {};
  const OnCuda view(cuda0, out, 2);
  const Ndarray<f32, Dyn, Cuda, Writable> target(cuda0, out, 2);
  CHECK(outcome(echo.into(target)(in)) ==
        "copying from cuda:0 to cuda:0 needs an allocator in the Context");
  CHECK(outcome(echo.with({.allocator = &allocator}).into(target)(in)) == "ok");
  CHECK(view.data()[1] == 1);
  out[1] = 0;
  CHECK(outcome(echo.into(target).with({.allocator = &allocator})(in)) == "ok");
  CHECK(out[1] == 1);
}

TEST_CASE("an allocator's tensor must be row-major and aligned") {
  struct Giving : Allocator {
    explicit Giving(const DLTensor& given) : tensor(given) {}
    Result<Tensor> allocate(const Context&, const DLTensor&, std::size_t) const override {
      return Tensor::adopt(tensor, nullptr, [](void*) {});
    }
    DLTensor tensor;
  };
  const auto takes = [](const DLTensor& tensor) {
    const Giving allocator(tensor);
    return static_cast<bool>(empty<Ndarray<f32, 2>>(Context{.allocator = &allocator}));
  };
  Sample x({2});
  CHECK(takes(x.dl));
  CHECK(!takes(x.with_strides({2})));
  x.with_strides({1}).data = x.data + 1;
  CHECK(!takes(x.dl));
}

TEST_CASE("a context that is too short is refused") {
  const auto f = make_function([](Context& /*context*/) {});
  const TabiFunction& record = f.callee().abi();
  const TabiContext context{sizeof(std::size_t), {}, nullptr, nullptr};
  TabiError* error = record.call(record.state, &context, nullptr, 0, nullptr, 0);
  REQUIRE(error != nullptr);
  CHECK(Error(error).message() == "a TabiContext's struct_size must be at least 32, found 8");
}

}  // namespace test::context_test
