// Devices and streams, with stand-ins for torch's back ends.
#include <ATen/detail/XPUHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <tabi/engines/aoti/stream.hpp>

#include "torch_values.hpp"

namespace test {
namespace {

// Host memory that torch takes for a GPU's.
at::Tensor on_gpu(f32* data, c10::DeviceIndex index) {
  const at::Device device(at::kCUDA, index);
  const i64 shape[] = {2};
  return at::for_blob(data, shape)
      .options(at::TensorOptions(device).dtype(at::kFloat))
      .target_device(device)
      .make_tensor();
}

// Stands where torch's CUDA backend registers, with a current stream that the test sets.
class Backend final : public c10::impl::DeviceGuardImplInterface {
 public:
  Backend() { c10::impl::registerDeviceGuard(at::kCUDA, this); }
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() override { c10::impl::registerDeviceGuard(at::kCUDA, before_); }

  at::DeviceType type() const override { return at::kCUDA; }
  at::Device getDevice() const override { return {at::kCUDA, 1}; }
  at::Device exchangeDevice(at::Device) const override { return getDevice(); }
  void setDevice(at::Device) const override {}
  void uncheckedSetDevice(at::Device) const noexcept override {}
  c10::DeviceIndex deviceCount() const noexcept override { return 2; }
  c10::Stream getStream(at::Device device) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, current);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return c10::Stream(c10::Stream::UNSAFE, stream.device(), std::exchange(current, stream.id()));
  }
  void* getStreamNativeHandle(c10::Stream stream) const override {
    return &streams[stream.device_index()][stream.id()];
  }
  void recordDataPtrOnStream(const c10::DataPtr&, const c10::Stream& stream) const override {
    recorded.push_back(stream.id());
  }

  mutable c10::StreamId current = 0;
  mutable std::vector<c10::StreamId> recorded;
  mutable char streams[2][2]{};

 private:
  const DeviceGuardImplInterface* before_ =
      c10::impl::hasDeviceGuardImpl(at::kCUDA) ? c10::impl::getDeviceGuardImpl(at::kCUDA) : nullptr;
};

// A back end whose streams have no native handle, as is torch's default.
template <at::DeviceType Type>
class Plain final : public c10::impl::NoOpDeviceGuardImpl<Type> {
 public:
  Plain() { c10::impl::registerDeviceGuard(Type, this); }
  Plain(const Plain&) = delete;
  Plain& operator=(const Plain&) = delete;
  ~Plain() override { c10::impl::registerDeviceGuard(Type, before_); }

  c10::DeviceIndex deviceCount() const noexcept override { return 2; }

 private:
  const c10::impl::DeviceGuardImplInterface* before_ =
      c10::impl::hasDeviceGuardImpl(Type) ? c10::impl::getDeviceGuardImpl(Type) : nullptr;
};

// DLPack's numbers count devices that torch does not.
struct XPUHooks : at::XPUHooksInterface {
  i32 getGlobalIdxFromDevice(const at::Device& device) const override { return device.index() + 5; }
};
const at::RegistererXPUHooksRegistry xpu_hooks(
    "XPUHooks", at::XPUHooksRegistry(), at::RegistererXPUHooksRegistry::DefaultCreator<XPUHooks>);

}  // namespace

TEST_CASE("during a run of an AOTInductor package, the context's stream is torch's current one") {
  Backend backend;
  backend.current = 1;
  i64 own = 0;
  const auto during = [&backend](const Context& context) {
    const TabiContextEx2 abi = detail::to_abi(context);
    const detail::AotiStream stream(true, &abi.base, {});
    CHECK(stream.handle() == context.stream);
    return backend.current;
  };
  CHECK(during({cuda1, &own}) == reinterpret_cast<c10::StreamId>(&own));
  CHECK(during({cuda1}) == 1);
  CHECK(during({.stream = &own}) == 1);
  CHECK(backend.current == 1);
}

TEST_CASE("to torch's allocator, a null stream is the default one and not the current one") {
  Backend backend;
  backend.current = 1;
  c10::OptionalStreamGuard guard;
  detail::make_current(guard, cuda1, nullptr);
  CHECK(backend.current == 0);
}

TEST_CASE("torch learns that a caller with no stream uses a package's results on the legacy one") {
  Backend backend;
  backend.current = 1;
  f32 data[4]{};
  const at::Tensor results[] = {on_gpu(data, 1), counting({1}), {}};
  const auto recorded = [&](const Context& context) {
    const TabiContextEx2 abi = detail::to_abi(context);
    detail::AotiStream(true, &abi.base, {}).hand_over(results);
    return std::exchange(backend.recorded, {});
  };
  CHECK(recorded({cuda1}) == std::vector<c10::StreamId>{0});
  CHECK(recorded({cuda1, data}).empty());
}

#ifdef HAS_CUDA_MODEL
using OnGpu = Ndarray<f32, 2, Cuda>;

// The model's streams do nothing until they are waited for.
void copy_on(void* stream, const f32* from, f32* to) {
  detail::GpuScope(cuda1).copy(to, from, 2 * sizeof(f32), stream);
}
void finish(void* stream) { detail::GpuScope(cuda1).finish(stream); }

TEST_CASE("a call on another stream lies between torch's work before it and after it") {
  Backend backend;
  void* const torchs = &backend.streams[1][0];
  char other = 0;
  f32 source[] = {1, 2};
  f32 x[2]{};
  f32 y[2]{};
  f32 read[2]{};
  const auto f =
      make_function([](Context& context, OnGpu from, Ndarray<f32, 2, Cuda, Writable> to) {
        copy_on(context.stream, from.data(), to.data());
      });
  copy_on(torchs, source, x);
  void* stream = nullptr;
  SECTION("the legacy one") {}
  SECTION("one of the caller's") { stream = &other; }
  REQUIRE(f.with({cuda1, stream})(on_gpu(x, 1), on_gpu(y, 1)));
  copy_on(torchs, y, read);
  CHECK(y[1] == 0);
  finish(torchs);
  CHECK(read[1] == 2);
}

TEST_CASE("a tensor from another stream is ready on torch's, and outlives the work there") {
  Backend backend;
  void* const first = &backend.streams[1][0];
  void* const second = &backend.streams[1][1];
  f32 source[] = {1, 2};
  f32 junk[] = {9, 9};
  f32 x[2]{};
  f32 read[2]{};
  bool is_slice = false;
  SECTION("as itself") {}
  SECTION("as a new tensor") { is_slice = true; }
  Tensor made = as<Tensor>(on_gpu(x, 1)).value();
  if (is_slice) made = made.slice(0, 0, 2).value();
  copy_on(first, source, x);
  backend.current = 1;
  {
    const at::Tensor received = as<at::Tensor>(std::exchange(made, {})).value();
    copy_on(second, x, read);
  }
  if (is_slice) {
    copy_on(first, junk, x);  // as the memory's next owner
    finish(first);
  } else {
    CHECK(backend.recorded == std::vector<c10::StreamId>{1});
  }
  finish(second);
  CHECK(read[1] == 2);
}
#endif

TEST_CASE("the first tensor off the host gives the device, and torch's current stream on it") {
  Backend backend;
  f32 data[2] = {};
  const State state{{{counting({2}), on_gpu(data, 1)}}, {}, {}};
  Context seen;
  const auto f = make_function([&seen](Context& context, const State&) { seen = context; });

  REQUIRE(f.with(torch_context(1.5, state, on_gpu(data, 0)))(state));
  CHECK(detail::same_device(seen.device, cuda1));
  CHECK(seen.stream == &backend.streams[1][0]);
  backend.current = 1;
  CHECK(torch_context(on_gpu(data, 0)).stream == &backend.streams[0][1]);
  CHECK(torch_context(Value(List{on_gpu(data, 1)})).stream == &backend.streams[1][1]);
  CHECK(detail::same_device(torch_context(at::kCUDA).device, cuda1));
  CHECK(torch_context(counting({1})).stream == nullptr);
  CHECK(f.with(torch_context(on_gpu(data, 0)))(state).error().code() == ErrorCode::device);

  Sample sample({2});
  int deletions = 0;
  CHECK(as<at::Tensor>(counted(sample.on(cuda1), deletions))->device() == at::Device(at::kCUDA, 1));
  CHECK_THROWS_AS(torch_context(at::kXLA), Error);
}

TEST_CASE("other back ends have a context too") {
  const Plain<at::kMPS> mps;
  const Plain<at::kXPU> xpu;
  const Context metal = torch_context(at::Device(at::kMPS, 0));
  CHECK(detail::same_device(metal.device, {kDLMetal, 0}));
  CHECK(metal.stream == nullptr);
  Sample x({2});
  const DLDevice second{kDLOneAPI, 6};
  CHECK(detail::same_device(torch_context(x.on(second)).device, second));
  CHECK(!detail::is_set(torch_context(at::kMeta).device));
}

}  // namespace test
