#include <tabi/engines/openvino.hpp>

#include "in_place_checks.hpp"

namespace test {
namespace {

using Add = Results<Named<"difference", Vector>, Named<"sum", Vector>>(Named<"b", Vector>,
                                                                       Named<"a", Vector>);
using Sum = Named<"sum", Vector>(Vector, Vector);
using Rows = Ndarray<f32, N, 2>;

Module load(const std::string& name, const char* threads = "0", const char* device = "CPU") {
  return load_openvino(file(name), device, {{"INFERENCE_NUM_THREADS", threads}}).value();
}

// A model of two arguments, called with one element in each.
struct Numbers {
  Result<Value> operator()(const char* output, const Value& a, const Value& b) const {
    return module.get()->only({output})->call({List{a}, List{b}});
  }
  f64 first(const char* output, const Value& a, const Value& b) const {
    const Tensor result = (*this)(output, a, b).value().as<Tensor>().value();
    return *static_cast<const f64*>(astype(result, dtype_of<f64>).value().dl().data);
  }

  Module module;
};

}  // namespace

TEST_CASE("ports bind by name, and each call's results are its own") {
  Owned<Vector> first;
  {
    const Module module = load("add.onnx");
    CHECK(to_string(module.get()->signature().value()) ==
          "(a: f32[?], b: f32[?]) -> (sum: f32[?], difference: f32[?])");
    const auto add = module.get<Add>().value();
    first = get<"difference">(add(Floats{1, 2}, Floats{10, 20}).value());
    CHECK(values_of(get<"sum">(add(Floats{3, 4}, Floats{1, 1}).value())) == Floats{4, 5});
    CHECK(get<"sum">(add(Floats{}, Floats{}).value()).size() == 0);
    CHECK(module.get<Sum>().value()(Floats{1}, Floats{2}).value()(0) == 3);
    CHECK(module.get()
              ->only({"difference"})
              ->call({List{1}, List{2}})
              ->as<Owned<Vector>>()
              .value()(0) == -1);
    CHECK(on_threads(4, 100, [&](f32 i) {
            return get<"sum">(add(Floats{i}, Floats{1}).value())(0) == i + 1;
          }) == 400);
  }
  CHECK(values_of(first) == Floats{9, 18});
  Floats x{1, 2};
  const auto copy = load("through.onnx").get<Vector(Vector)>().value()(x).value();
  x[0] = 9;
  CHECK(values_of(copy) == Floats{1, 2});
}

TEST_CASE("an inference that fails is an error, on any device and with any number of threads") {
  using Free = Ndarray<f32, Dyn>;
  for (const auto& [threads, device] : {std::pair("1", "CPU"), {"2", "CPU"}, {"1", "HETERO:CPU"}}) {
    const auto sum =
        load("add.onnx", threads, device).get<Named<"sum", Free>(Free, Free)>().value();
    CHECK(says(sum(Floats(2), Floats(3)), "OpenVINO: "));
    CHECK(sum(Floats{1}, Floats{2}).value()(0) == 3);
  }
}

TEST_CASE("an output that is listed twice has its own memory each time") {
  const auto [first, second] =
      load("repeated.xml").get<Results<Vector, Vector>(Vector)>().value()(Floats{-1, 2}).value();
  CHECK((values_of(first) == Floats{0, 2} && values_of(second) == Floats{0, 2}));
  CHECK(first.data() != second.data());
}

TEST_CASE("a dim's range is a condition, and a port answers to any of its names") {
  const Module module = load("ranged.xml");
  const auto relu = module.get<Rows(Named<"x", Rows>)>().value();
  CHECK(module.get<Rows(Named<"input", Rows>)>());
  Floats x{-1, 2, -3, 4};
  CHECK(values_of(relu(Rows(x.data(), 2)).value()) == Floats{0, 2, 0, 4});
  CHECK(x[0] == -1);
  Sample large({9, 2});
  CHECK(says(relu(large.dl), "x_0 <= 8 fails: x_0 = 9"));
  CHECK(says(relu(Rows(x.data(), 1)), "x_0 >= 2 fails"));
  CHECK(says(module.get<Rows(Ndarray<f64, N, 2>)>(), "declared as f64, but the callee's is f32"));
}

TEST_CASE("results go to the caller's buffers, an argument's memory, or the context's allocator") {
  const auto sum = load("add.onnx").get<Sum>().value();
  Floats y(2);
  REQUIRE(outcome(sum.into(y)(Floats{1, 2}, Floats{3, 4})) == "ok");
  CHECK(sum(Floats{1, 1}, Floats{1, 1}).value()(0) == 2);
  CHECK(y == Floats{4, 6});
  const NotingAllocator allocator;
  const auto twice = sum.with({.allocator = &allocator})(y, y).value();
  CHECK(twice.data() == allocator.given.at(0));

  using Free = Ndarray<f32, Dyn>;
  const auto unsized = load("add.onnx").get<Named<"sum", Free>(Free, Free)>().value();
  CHECK(says(unsized.into(y)(Floats{1}, Floats{1}), "must be like the result"));
  CHECK(!unsized.into(y)(Floats(3), Floats(3)));

  using Place = Ndarray<i64, 1, 1>;
  const auto step = load("step.onnx")
                        .get<Results<Named<"y", Free>, Named<"present", Vector>>(
                            Free, Place, Ndarray<f32, N, Writable>)>()
                        .value();
  Floats cache(3);
  for (i64 at = 0; at < 3; ++at)
    CHECK(step.into("present"_a = in_place(cache))(Floats{2}, Place(&at), cache).value()(0) ==
          static_cast<f32>(2 * (at + 1)));
  CHECK(cache == Floats{2, 2, 2});
}

TEST_CASE("in_place is right where the model moves elements, or reads them again") {
  check_in_place([](const std::string& name) { return load(name + ".onnx").functions()[0]; });
}

TEST_CASE("an integer is right, or is refused") {
  const Numbers wide{load("numbers_int64.onnx")};
  CHECK(wide.first("sum", 2000000000, 1) == 2000000001);
  CHECK(says(wide("sum", 5000000000, 1),
             "args.a: element 0 must lie within the range of i32, in which OpenVINO computes, "
             "found 5000000000"));
  CHECK(says(wide("sum", 2000000000, 2000000000),
             "for OpenVINO to compute Add sum, its integers must stay below 2^31; to run it "
             "unchecked, pass an ov::CompiledModel to wrap_openvino"));
  CHECK(says(wide("large", 0, 0), "below 2^31"));
  CHECK(wide.first("rest", 16000001, 10) == 1);
  CHECK(says(wide("rest", 2000000001, 10), "below 2^24"));
  for (const char* product : {"dot", "scaled"}) {
    CHECK(wide.first(product, -4000, 4000) == -16000000);
    CHECK(says(wide(product, 65536, 65536), "below 2^24"));
  }
  CHECK(says(wide("added", 2000000000, 2000000000), "below 2^24"));
  CHECK(wide.first("placed", 1, 2000000001) == 2000000001);
  CHECK(says(wide("padded", 1, 0), "below 2^24"));
  CHECK(says(load("numbers_int8.onnx").get(), "the integer that it pads with must be a constant"));
  const Tensor none = Tensor::empty(dtype_of<i64>, {0}).value();
  CHECK(outcome(wide.module.get()->only({"sum", "rest"})->call({none, none})) == "ok");

  const Numbers plain{load("numbers_int32.onnx")};
  CHECK(plain.first("dot", 4095, 4095) == 16769025);
  CHECK(says(plain("dot", 4099, 4099), "below 2^24"));
  const Numbers natural{load("numbers_uint32.onnx")};
  CHECK(natural.first("gap", 2, 1) == 1);
  CHECK(says(natural("gap", 1, 2), "must stay within their type"));
  const Numbers bytes{load("numbers_uint8.onnx")};
  CHECK(bytes.first("sum", 200, 55) == 255);
  CHECK(says(bytes("sum", 200, 56), "must stay within their type"));
  CHECK(says(load("norm.xml").get(), "tabi must know how exact that operator is on integers"));
}

TEST_CASE("a constant beyond i32 may be a limit or be passed over, but not be computed with") {
  const Numbers wide{load("numbers_int64.onnx")};
  CHECK(wide.first("whole", 2000000001, 0) == 2000000001);
  CHECK(wide.first("least", 5, 0) == 5);
  CHECK(wide.first("looked_up", 1, 0) == 7);
  for (const char* output : {"least", "looked_up", "most", "masked"})
    CHECK(wide(output, 0, 0).error().code() == ErrorCode::range);
  CHECK(says(wide("shifted", -2000000000, 0), "below 2^31"));
}

TEST_CASE("integers are checked in the branch that is taken, and in each turn of a loop") {
  const Numbers wide{load("numbers_int64.onnx")};
  CHECK(wide.first("chosen", 3, 4) == 12);
  CHECK(wide.first("chosen", 100001, 100000) == 200001);
  CHECK(says(wide("chosen", 100000, 100001), "Multiply p, its integers must stay below 2^31"));
  CHECK(says(wide("chosen", 2000000000, 2000000000), "Add q, its integers must stay below 2^31"));
  CHECK(wide.first("power", 10, 3) == 10000);
  CHECK(wide.first("power", 65536, 0) == 65536);
  // The first turn wraps around to 0.
  CHECK(says(wide("power", 65536, 3), "below 2^31"));
}

TEST_CASE("an f64 is rounded, but never overflows or underflows") {
  const Numbers real{load("numbers_double.onnx")};
  CHECK(real.first("ratio", 2.0, 1.0) == 0.25);
  CHECK(real.first("ratio", 2.0, 0.0) == 0);
  CHECK(says(real("ratio", 1e20, 1e30), "must not overflow f32"));
  CHECK(says(real("ratio", 1e-10, 1e30), "must not overflow f32"));
  CHECK(says(real("ratio", 1e-30, 1e-30), "must not underflow f32"));
  CHECK(says(real("scaled", 1e30, 1e20), "must not underflow f32"));
  for (const f64 x : {1e300, 1e-50, std::numeric_limits<f64>::infinity()})
    CHECK(says(real("ratio", x, x), "args.a: element 0 must lie within the range of f32"));
}

TEST_CASE("floats are computed in full precision by default") {
  using Score = Vector(Ndarray<f32, N, 4>, Ndarray<f32, 4>);
  const auto score = load_openvino(file("score.onnx"))->get<Score>().value();
  const std::vector<std::array<f32, 4>> x{{65537, 0, 0, 0}};
  CHECK(score(x, Floats(4, 1)).value()(0) == 65537);
}

TEST_CASE("a SavedModel loads from its folder") {
  const auto doubles = load("doubles").get<Vector(Vector)>().value();
  CHECK(values_of(doubles(Floats(10, 1)).value()) == Floats(10, 2));
}

TEST_CASE("a child of fork is refused a model that needs its parent's thread") {
  const auto sum = load("add.onnx", "1").get<Sum>().value();
  REQUIRE(sum(Floats{1}, Floats{2}));
  CHECK(
      holds_after_fork([&] { return says(sum(Floats{1}, Floats{2}), "load it after the fork"); }));
}

TEST_CASE("an inference stops at its deadline, and the function works afterwards") {
  using Square = Ndarray<f32, N, N>;
  const auto slow = load("slow.onnx").get<Square(Square)>().value();
  const Floats zeros(std::size_t{1} << 22U);
  Cancellation stop;
  cancel_soon(stop);
  CHECK(slow.with({.cancellation = &stop})(Square(zeros.data(), 2048, 2048)).error().code() ==
        ErrorCode::cancelled);
  const f32 one = 1;
  const Cancellation never;
  CHECK(slow.with({.cancellation = &never})(Square(&one, 1, 1)).value()(0, 0) == -1);
}

TEST_CASE("a model that is read or compiled already can be wrapped") {
  ov::Core core;
  const std::shared_ptr<ov::Model> model = core.read_model(file("add.onnx"));
  for (const Result<Module>& module :
       {wrap_openvino(model), wrap_openvino(core.compile_model(model, "CPU"))})
    CHECK(module->get<Named<"difference", Vector>(Vector, Vector)>()
              .value()(Floats{1}, Floats{3})
              .value()(0) == -2);
  CHECK(says(wrap_openvino(core.compile_model(file("stateful.xml"), "CPU")), "must keep no state"));
  CHECK(says(wrap_openvino(ov::CompiledModel()), "expected a model, got null"));
}

TEST_CASE("functions of one compiled model leave each other's results alone") {
  const Module module = wrap_openvino(ov::Core().compile_model(file("add.onnx"), "CPU")).value();
  const auto sum = module.get<Sum>().value();
  const auto difference = module.get<Named<"difference", Vector>(Vector, Vector)>().value();
  const auto first = sum(Floats{1}, Floats{2}).value();
  CHECK(difference(Floats{10}, Floats{20}).value()(0) == -10);
  CHECK(first(0) == 3);
}

TEST_CASE("mistakes show at load or bind, and calls leave memory flat") {
  CHECK(says(load_openvino("missing.xml"), "missing.xml: cannot open the file"));
  CHECK(says(load_openvino(truncated("ranged.xml", 200)), "truncated-ranged.xml: OpenVINO: "));
  lfs_pointer("truncated-ranged.bin");
  CHECK(says(load_openvino(file("truncated-ranged.xml")), "ranged.bin: is a Git LFS pointer"));
  std::filesystem::remove(file("truncated-ranged.bin"));
  CHECK(says(load_openvino(file("stateful.xml")), "must keep no state between calls"));
  CHECK(says(load("words.xml").get(),
             "args.words: must be of a type that tabi can carry, found a tensor of string"));
  CHECK(says(load_openvino(file("ranged.xml"), "TOASTER")->get(), "TOASTER"));
  const auto sum = load("add.onnx").get<Sum>().value();
  int options = 0;
  CHECK(
      says(sum.with({.run_options = TabiHandle{"Ort::RunOptions", &options}})(Floats{1}, Floats{1}),
           "must be null for this engine"));
  Sample x({4});
  CHECK(growth([&](int /*i*/) { static_cast<void>(sum(x.dl, x.dl)); }) < 65536);
}

TEST_CASE("the manual's call runs") {
#include <snippets/engines.openvino_call.inc>
  CHECK(values_of(y) == Floats{10, 26});
}

}  // namespace test
