// The manual's blocks of C++ that need no engine.

#include <algorithm>
#include <cmath>
#include <optional>
#include <sstream>
#include <thread>
#include <tuple>

#include "support/tagging_allocator.hpp"
#include "trace/support.hpp"

namespace test::manual_test {

class Pose {
 public:
  Pose(f32 x, f32 y) : x_(x), y_(y) {}
  f32 x() const { return x_; }
  f32 y() const { return y_; }

 private:
  f32 x_;
  f32 y_;
};

}  // namespace test::manual_test

using test::manual_test::Pose;
#include <snippets/signatures.marshal.inc>

namespace test::manual_test {

#include <snippets/calls.returning.inc>
#include <snippets/errors.fail.inc>
#include <snippets/signatures.visit.inc>

struct Engine {
  int* frees;
};
void engine_free(Engine* engine) { ++*engine->frees; }
const char* engine_norm(Engine* /*engine*/, const f32* data, i64 size, f64* norm) {
  for (i64 i = 0; i < size; ++i) *norm = std::hypot(*norm, data[i]);
  return size == 0 ? "nothing to measure" : nullptr;
}

#include <snippets/abi.norm.inc>

using ScoreType = Ndarray<f32, B>(Ndarray<f32, B, 4>, Ndarray<f32, 4>, Named<"scale", f32>);
using MyTensor = Owned<Ndarray<f32, Dyn>>;

using Floats = std::vector<f32>;

Module score_plugin() { return Module::load(TABI_TEST_SCORE).value(); }

namespace concepts {
#include <snippets/concepts.signature.inc>
}  // namespace concepts

TEST_CASE("the manual's first signature and its forms") {
  CHECK(to_string(signature_of<concepts::Score>()) == "(f32[batch,4], scale: f32) -> f32[batch]");
#include <snippets/reflection.forms.inc>
  CHECK(text == "(x: f32[n]) -> f32");
  CHECK(json == R"({"a":[["named","x",["ndarray","f32",1,"n"]]],"r":["f32"],"v":1})");
  CHECK(type == R"(f32(Named<"x", Ndarray<f32, Dim<"n">>>))");
  CHECK(is_same);
}

namespace layers_example {

#include <snippets/signatures.example.inc>

TEST_CASE("the manual's list of structs") {
#include <snippets/signatures.example_call.inc>
  CHECK(y.value() == 31);
}

}  // namespace layers_example

TEST_CASE("the manual's typed calls") {
  const std::string path = TABI_TEST_SCORE;
#include <snippets/calls.load.inc>
  CHECK((values_of(y) == Floats{5, 13} && mine == values_of(y)));
  CHECK(values_of(make_function(positives)(Floats{1, -2, 3}).value()) == Floats{1, 3});
}

TEST_CASE("the manual's context") {
  const auto f =
      make_function([](Context& context, i64 n) { return empty<Ndarray<f32, Dyn>>(context, n); });
  const TaggingAllocator pool;
  int x = 3;
  void* stream = &x;
#include <snippets/calls.context.inc>
  CHECK((y->size() == 3 && pool.last_stream == stream));
}

TEST_CASE("the manual's binding") {
  const Module kernels = score_plugin();
#include <snippets/binding.reorder.inc>
  const std::vector<std::array<f32, 4>> x{{7, 1, 1, 1}};
  CHECK(reordered.value()(Floats{1, 0, 0, 0}, x).value()(0) == 7);
  const std::string shown =
#include <snippets/binding.refusal.inc>
      ;
  CHECK(outcome(wrong) + '\n' == shown);
}

TEST_CASE("the manual's errors") {
  const auto score = score_plugin().get<ScoreType>().value();
  const std::vector<std::array<f32, 4>> x(1);
  std::ostringstream log;
#include <snippets/errors.handle.inc>
  CHECK(log.str() ==
        "args.w\nscore: args.w: axis 0 must be 4, found 3; expected f32[4], got f32[3]\n");
  const auto f = bind_function<f32(f32)>(make_function(inverse, "inverse").callee()).value();
  CHECK((f(4).value() == 0.25F && outcome(f(0)) == "inverse: args.x: must not be 0"));
}

TEST_CASE("the manual's tensor") {
#include <snippets/tensors.tensor.inc>
  CHECK(as<Ndarray<f32, 3>>(back).value()(2) == 5);
}

TEST_CASE("the manual's runtime call") {
  const Module kernels = score_plugin();
#include <snippets/runtime.call.inc>
  CHECK(values_of(as<Ndarray<f32, 2>>(y).value()) == Floats{5, 13});
}

TEST_CASE("the manual's lazy view") {
  const Tensor x = floats({7}).tensor();
  const DynFunction f(make_function([](const Value& tensor) {
    return Value(Dict{{"cache", List{0, 1, 2, Dict{{"key", tensor}}}}, {"steps", 4}});
  }));
  bool came_back = false;
  const DynFunction g(
      make_function([&](const Value& all) { came_back = all.as<Dict>()->contains("steps"); }));
#include <snippets/runtime.views.inc>
  CHECK((key.value()(0) == 7 && steps->as<i64>().value() == 4 && came_back));
}

TEST_CASE("the manual's recording") {
  using Score = ScoreType;
  const trace_test::Tape tape;
  const std::string folder = tape.folder.string();
  const auto score = score_plugin().get<ScoreType>().value();
  const DynFunction other_score(make_function(
      [](Ndarray<f32, B, 4> /*x*/, Ndarray<f32, 4> /*w*/, f32 /*scale*/, Out<Ndarray<f32, B>> y) {
        std::ranges::copy(Floats{0, 0, 50.25F}, y.data());
      },
      "score", "x"_a, "w"_a, "scale"_a));
  const std::vector<std::array<f32, 4>> x{{}, {}, {100, 0, 0, 0}};
  const Floats w{1, 0, 0, 0};
#include <snippets/tracing.record.inc>
  CHECK(outcome(same) ==
        "score: results[0][2]: must be 50, found 50.25; 1 of 3 elements differs, by up to 0.25");
}

TEST_CASE("the manual's arrays, type variable and Marshal") {
#include <snippets/signatures.ndarray.inc>
  CHECK(std::tuple(rows(1, 0), columns(1, 2), any.rank()) == std::tuple(4.0F, 5.0F, 2));
  CHECK(as<Owned<Ndarray<f32, 1>>>(make_function(twice)(std::array{4.0F}).value()).value()(0) == 8);
  CHECK(make_function([](const Pose& pose) { return pose.y(); })(Pose(1, 2)).value() == 2);
}

namespace contracts {

// It fills the output with the size of a group.
void attention_kernel(auto /*q*/, auto /*k*/, auto /*v*/, f32 /*scale*/, i64 group, auto y) {
  for (f16& element : y.flat()) element = static_cast<f32>(group);
}

#include <snippets/signatures.attend.inc>

TEST_CASE("the manual's contract") {
  const Module kernels =
      Module::of("kernels", {Callee::adopt(*tabi_module()->functions[0]).value()}).value();
  const std::vector<f16> data(120);
  const Queries q(data.data(), 1, 6, 8);
  const Cache k(data.data(), 3, 2, 8);
  const Cache v = k;
  const auto mine = empty<Queries>(1, 6, 8);
#include <snippets/signatures.call.inc>
  CHECK((y.value()(0, 5, 7) == 3 && written && mine(0, 5, 7) == 3));
  CHECK(specs.value()[0].shape() == std::vector<i64>{1, 6, 8});
  const Cache wide(data.data(), 3, 2, 20);
  CHECK(outcome(attend(Queries(data.data(), 1, 6, 20), wide, wide, 1)) ==
        "attend: head % 8 == 0 fails: head = 20, from q axis 2");
#include <snippets/reflection.walk.inc>
  CHECK((name == "group" && axes == "args[0].shape[1] / args[1].shape[0]"));
}

#include <snippets/signatures.row_max.inc>

TEST_CASE("the manual's two outputs") {
  const Module kernels =
      Module::of("", {make_function(row_max, "row_max", "x"_a, "bias"_a).callee()}).value();
#include <snippets/signatures.row_max_call.inc>
  CHECK((values_of(values) == Floats{3, 6} && values_of(indices) == std::vector<i64>{1, 0}));
}

}  // namespace contracts

TEST_CASE("the manual's engine") {
  const Module kernels =
      Module::load(TABI_TEST_PLUGIN_PREFIX "sort_plugin" TABI_TEST_PLUGIN_SUFFIX).value();
#include <snippets/engine.step.inc>
  call().value();
  const auto* sorted = static_cast<const f32*>(y.data());
  CHECK(Floats(sorted, sorted + 6) == Floats{1, 2, 3, 4, 5, 6});
  CHECK(bytes == 24);
  CHECK(values_of(sort(Matrix(data.data(), 3, 2)).value()) == Floats{1, 3, 2, 6, 4, 5});
}

TEST_CASE("the manual's adapter") {
  int frees = 0;
  Engine engine{&frees};
  {
    const Module module = wrap_engine(&engine).value();
    const auto norm = module.get<f64(Ndarray<f32, Dyn>)>().value();
    CHECK(norm(std::array{3.0F, 4.0F}).value() == 5);
    CHECK(outcome(norm(std::vector<f32>())) == "norm: nothing to measure");
    CHECK(cause(module.get()->call({"x"})) == "norm: args.x: must be an array, found a string");
  }
  CHECK(frees == 1);
}

}  // namespace test::manual_test
