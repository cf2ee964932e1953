// Custom ops in the ONNX Runtime that is linked. tests/integration/python has more, in the
// onnxruntime package.

#include "engines/onnxruntime_support.hpp"

namespace test::ops {
namespace {

constexpr auto Length = Dim<"length">;
using Real = TypeVar<"T", f16, f64>;

Module kernels() {
  const auto shift = [](Vector x, Optional<Vector> a, Optional<Vector> b, f32 more, Out<Vector> y) {
    for (i64 i = 0; i < y.size(); ++i)
      y(i) = x(i) + (a ? (*a)(i) : 0) + (b ? 10 * (*b)(i) : 0) + more;
  };
  const auto join = [](Vector /*a*/, Ndarray<f32, Length> /*b*/, Out<Ndarray<f32, N + Length>> y) {
    for (f32& each : y.flat()) each = 1;
  };
  const auto cast = [](Vector x, DTypeOf<Real> /*to*/, Out<Ndarray<Real, N>> y) {
    visit(
        [x](auto out) {
          for (i64 i = 0; i < x.size(); ++i) out(i) = x(i);
        },
        y);
  };
  const auto on_gpu = [](Ndarray<f32, N, Cuda> /*x*/, Vector /*on_host*/,
                         Out<Ndarray<f32, N, Cuda>> /*y*/) {};
  return Module::of("kernels",
                    {make_function(shift, "shift", "x"_a, "a"_a, "b"_a, "more"_a = 0.0F).callee(),
                     make_function(join, "join").callee(),
                     make_function(cast, "cast", "x"_a, "to"_a).callee(),
                     make_function(on_gpu, "on_gpu").callee(),
                     make_function([](Any /*x*/) { return 1; }, "loose", "x"_a).callee()})
      .value();
}

Ort::SessionOptions with_ops() {
  const Warnings warnings;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  register_onnxruntime_ops(options, kernels(), "com.mine").value();
  return options;
}

// The module and the options are gone by the time that it runs.
Result<Module> graph(const std::string& name) {
  return load_onnxruntime(file("op_" + name + ".onnx"), with_ops());
}

TEST_CASE("a function that cannot be an op is named, and the others are registered") {
  const Warnings warnings;
  Ort::SessionOptions options;
  const std::vector<Error> refused =
      register_onnxruntime_ops(options, kernels(), "com.mine").value();
  REQUIRE(refused.size() == 1);
  CHECK(refused[0].code() == ErrorCode::unsupported);
  CHECK(refused[0].message() ==
        "loose: args.x: ONNX Runtime has no place for a value of any type; the signature has any");
  CHECK(Warnings::all == std::vector{"not registered: " + refused[0].message()});
  CHECK(says(register_onnxruntime_ops(options, kernels(), ""), "expected a domain of your own"));
  CHECK(says(register_onnxruntime_ops(nullptr, kernels(), "com.mine"), "got null"));
}

TEST_CASE("a node may leave out an optional input") {
  const auto first = [](const std::string& name) {
    return graph(name).value().get<Vector(Vector)>().value()(Floats{2}).value()(0);
  };
  CHECK(first("gap") == 22.5F);
  CHECK(first("last_gap") == 4);
}

TEST_CASE("a graph's types and shapes come from the signature") {
  const auto results = [](const std::string& name) {
    return to_string(graph(name).value().get().value().signature().value().results()[0]);
  };
  CHECK(results("shaped") == "f32[(past + 2)]");
  CHECK(results("halved") == "f16[n]");
  CHECK(results("doubled") == "f64[n]");
  CHECK(graph("doubled").value().get<Ndarray<f64, N>(Vector)>().value()(Floats{3}).value()(0) == 3);
}

TEST_CASE("any unknown attribute in a file is refused") {
  CHECK(says(graph("far"), R"(node second: shift: unknown attribute "offset"; expected "more")"));
  CHECK(says(graph("nested"), R"(shift: unknown attribute "offset")"));
}

TEST_CASE("a model in memory has its attributes checked, and so takes defaults") {
  CHECK(says(load_bytes(file("op_far.onnx"), with_ops()),
             R"(ONNX model: node second: shift: unknown attribute "offset")"));
  const Module model = load_bytes(file("op_last_gap.onnx"), with_ops()).value();
  CHECK(model.get<Vector(Vector)>().value()(Floats{2}).value()(0) == 4);
}

TEST_CASE("a session of the caller's own takes no default, since it cannot check the names") {
  const Ort::Env environment(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options = with_ops();
  REQUIRE(load_onnxruntime(file("op_last_gap.onnx"), options));
  CHECK_THROWS_AS(Ort::Session(environment, file("op_far.onnx").c_str(), options), Ort::Exception);
  options.AddConfigEntry("tabi.allow_unchecked_attributes", "1");
  CHECK_NOTHROW(Ort::Session(environment, file("op_last_gap.onnx").c_str(), options));
}

TEST_CASE("a copy of options cannot add to a domain that it shares with them") {
  const Warnings warnings;
  const Ort::SessionOptions options = with_ops();
  const Ort::SessionOptions copy = options.Clone();
  CHECK(says(register_onnxruntime_ops(copy, kernels(), "com.mine"), "these options are a copy"));
  CHECK(register_onnxruntime_ops(copy, kernels(), "com.other"));
}

TEST_CASE("a session of the caller's own refuses an attribute that is nearly right") {
  const Ort::Env environment(ORT_LOGGING_LEVEL_FATAL);
  std::string message;
  try {
    const Ort::Session session(environment, file("op_slip.onnx").c_str(), with_ops());
  } catch (const Ort::Exception& error) {
    message = error.what();
  }
  CHECK(message.find(R"(shift: unknown attribute "mroe" (did you mean "more"?))") !=
        std::string::npos);
}

TEST_CASE("the manual's registration runs") {
  const Warnings warnings;
  const Module kernels = ops::kernels();
  const std::string path = file("op_last_gap.onnx");
#include <snippets/frameworks.onnx.inc>
  CHECK(refused.size() == 1);
  CHECK(model.get<Vector(Vector)>().value()(Floats{2}).value()(0) == 4);
}

TEST_CASE("an op runs on many threads, and leaks nothing") {
  const auto f = graph("gap").value().get<Vector(Vector)>().value();
  CHECK(on_threads(4, 200, [&](f32 x) { return f(Floats{x}).value()(0) == (11 * x) + 0.5F; }) ==
        800);
  CHECK(growth([&](int /*i*/) { f(Floats{1}).value(); }) < 100000);
}

}  // namespace
}  // namespace test::ops
