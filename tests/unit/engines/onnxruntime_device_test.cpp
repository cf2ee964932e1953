// A session on the host that is told it is on a GPU, with the model of CUDA's driver.

#include "interop/cuda/model/model.hpp"
#include "onnxruntime_support.hpp"

namespace test {
namespace {

using Anywhere = Ndarray<f32, N, AnyDevice>;

Function<Named<"sum", Anywhere>(Anywhere, Anywhere)> sum_on_gpu() {
  const Module module = load("add");
  detail::OrtModel& model =
      detail::state_of<detail::OrtFunction>(module.functions()[0]).model->value;
  model.device = cuda1;
  model.device_memory = model.host;
  model.on_host = false;
  model.input_on_device.assign(2, true);
  return module.get<Named<"sum", Anywhere>(Anywhere, Anywhere)>().value();
}

}  // namespace

TEST_CASE("a session on a GPU waits for the context's stream, or else for that whole GPU") {
  cuda = {};
  const auto sum = sum_on_gpu();
  Sample x({1});
  Sample y({1});
  char stream = 0;
  const PreparedCall prepared =
      sum.with({.stream = &stream}).into(y.on(cuda1)).prepare(x.on(cuda1), x.on(cuda1)).value();
  const auto write_later = [&](f32 value) {
    cuda.add(&stream, [&x, value] { x.data[0] = value; });
  };
  write_later(2);
  CHECK(sum.with({.stream = &stream})(x.on(cuda1), x.on(cuda1))->data()[0] == 4);
  write_later(3);
  REQUIRE(prepared());
  CHECK(y.data[0] == 6);

  write_later(4);
  cuda.calls.clear();
  CHECK(sum(x.on(cuda1), x.on(cuda1))->data()[0] == 8);
  CHECK(cuda.calls.at(0) == "synchronize GPU 1");

  cuda.stream(&stream).capture = std::make_unique<Model::Graph>();
  CHECK(says(prepared(), "a run of ONNX Runtime waits for the stream"));
  cuda = {};
}

TEST_CASE("only a prepared call may replay a session's CUDA graph") {
  cuda = {};
  const auto sum = sum_on_gpu();
  Sample x({1});
  Sample y({1});
  Ort::RunOptions options;
  const auto call = sum.with({.run_options = &options}).into(y.on(cuda1));
  REQUIRE(call(x.on(cuda1), x.on(cuda1)));
  CHECK(options.GetConfigEntry("gpu_graph_id") == std::string("-1"));
  options.AddConfigEntry("gpu_graph_id", "3");
  CHECK(says(call(x.on(cuda1), x.on(cuda1)), "gpu_graph_id must be -1 or left out"));
  CHECK(says(call.prepare(x.on(cuda1), x.on(cuda1)).value()(), "gpu_graph_id must be -1"));
}

TEST_CASE("a result in a session's memory on a GPU outlasts the calls that use it") {
  cuda = {};
  Sample x({1});
  TabiValue cell;
  int deletions = 0;
  detail::Access::cell(*std::make_unique<Tensor>(counted(x.on(cuda1), deletions))).leak_to(cell);
  REQUIRE(detail::outlast_uses(cell) == nullptr);
  char stream = 0;
  int deletions_during_use = -1;
  const auto use = make_function(
      [&](Anywhere /*x*/) { cuda.add(&stream, [&] { deletions_during_use = deletions; }); });
  REQUIRE(use.with({.stream = &stream})(detail::Access::make<Tensor>(detail::Cell(cell))));
  CHECK((deletions == 1 && deletions_during_use == 0));
}

}  // namespace test
