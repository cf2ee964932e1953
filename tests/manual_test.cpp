// The manual's snippets that need no engine. Those that need a file or a device are only compiled.

#include <cmath>
#include <tabi/trace.hpp>

#include "support/support.hpp"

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
#include <snippets/descriptors.marshal.inc>

namespace test::manual_test {

#include <snippets/descriptors.visit.inc>

struct Engine {
  int* frees;
};
void engine_free(Engine* engine) { ++*engine->frees; }
const char* engine_norm(Engine* /*engine*/, const f32* data, i64 size, f64* norm) {
  for (i64 i = 0; i < size; ++i) *norm = std::hypot(*norm, data[i]);
  return size == 0 ? "nothing to measure" : nullptr;
}

#include <snippets/adapters.norm.inc>

using Score = Ndarray<f32, B>(Ndarray<f32, B, 4>, Ndarray<f32, 4>, Named<"scale", f32>);
using MyTensor = Owned<Ndarray<f32, Dyn>>;

void with_context(const Function<void(i32)>& f, i32 x, void* stream, const Allocator& pool) {
#include <snippets/calls.context.inc>
}

void allocate(const Context& context, i64 n) {
#include <snippets/calls.results.inc>
}

void at_run_time(DLManagedTensorVersioned* managed) {
#include <snippets/runtime.call.inc>
}

void lazily(const DynFunction& f, const DynFunction& g, const Tensor& x) {
#include <snippets/runtime.views.inc>
}

void record(const Function<Score>& score, const DynFunction& other_score, const Tensor& x,
            const Tensor& w, const std::string& file) {
#include <snippets/tracing.record.inc>
}

TEST_CASE("the manual's arrays, type variable and Marshal") {
  const f32 data[] = {0, 1, 2, 3, 4, 5, 6, 7};
  const i64 n = 2;
  const i64 shape[] = {4, 2};
#include <snippets/descriptors.ndarray.inc>
  CHECK(std::tuple(rows(1, 0), columns(1, 2), any.rank()) == std::tuple(4.0F, 5.0F, 2));
  CHECK(as<Owned<Ndarray<f32, 1>>>(make_function(twice)(std::array{4.0F}).value()).value()(0) == 8);
  CHECK(make_function([](const Pose& pose) { return pose.y(); })(Pose(1, 2)).value() == 2);
}

namespace contracts {

// It fills the output with the size of a group.
void attention_kernel(auto /*q*/, auto /*k*/, auto /*v*/, f32 /*scale*/, i64 group, auto y) {
  for (f16& element : y.flat()) element = static_cast<f32>(group);
}

#include <snippets/contracts.attend.inc>

TEST_CASE("the manual's contract") {
  const Module kernels =
      Module::of("kernels", {Callee::adopt(*tabi_module()->functions[0]).value()}).value();
  const std::vector<f16> data(120);
  const Queries q(data.data(), 1, 6, 8);
  const Cache k(data.data(), 3, 2, 8);
  const Cache v = k;
  const auto mine = empty<Queries>(1, 6, 8);
#include <snippets/contracts.call.inc>
  CHECK((y.value()(0, 5, 7) == 3 && written && mine(0, 5, 7) == 3));
  CHECK(specs.value()[0].shape() == std::vector<i64>{1, 6, 8});
  const Cache wide(data.data(), 3, 2, 20);
  CHECK(outcome(attend(Queries(data.data(), 1, 6, 20), wide, wide, 1)) ==
        "attend: head % 8 == 0 fails: head = 20, from q axis 2");
#include <snippets/reflection.walk.inc>
  CHECK((name == "group" && axes == "args[0].shape[1] / args[1].shape[0]"));
}

}  // namespace contracts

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
