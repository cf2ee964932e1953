// OpenVINO behind tabi's adapter.

#include <tabi/engines/openvino.hpp>

#include "harness.hpp"

namespace bench {
namespace {

struct Engine : Data {
  explicit Engine(const Suite& suite)
      : Data(suite.data),
        model(core.compile_model(suite.path("score.onnx"), "CPU",
                                 ov::hint::inference_precision(ov::element::f32))),
        request(model.create_infer_request()),
        score(wrap_openvino(model)->get<Score>().value()) {}

  ov::Core core;
  ov::CompiledModel model;
  ov::Output<const ov::Node> x = model.input(0);
  ov::Output<const ov::Node> w = model.input(1);
  ov::Output<const ov::Node> y = model.output(0);
  mutable ov::InferRequest request;
  Function<Score> score;
};

// Unless the request is given a new tensor, the next call overwrites the result.
template <bool ResultLasts>
i64 by_hand(const Engine& engine, i64 n) try {
  const auto view = [&](std::size_t i, const ov::Shape& shape) {
    return ov::Tensor(ov::element::f32, shape, const_cast<f32*>(engine.rows[i]));
  };
  engine.request.set_tensor(engine.x, view(0, {rows_of(n), 4}));
  engine.request.set_tensor(engine.w, view(1, {weights_of(n)}));
  if (ResultLasts) engine.request.set_tensor(engine.y, ov::Tensor(ov::element::f32, {0}));
  engine.request.infer();
  const ov::Tensor y = engine.request.get_tensor(engine.y);
  return last_of(y.data(), static_cast<i64>(y.get_shape()[0]));
} catch (const ov::Exception&) {
  return -1;
}

}  // namespace
}  // namespace bench

void add_variants(bench::Suite& suite) {
  using namespace bench;
  suite.add<by_hand<true>>("OpenVINO", "by hand", std::make_shared<Engine>(suite));
  suite.add<by_hand<false>>("OpenVINO", "overwriting the last result",
                            std::make_shared<Engine>(suite));
  suite.add<score_adapted<Engine>>("OpenVINO", "tabi's adapter", std::make_shared<Engine>(suite));
}
