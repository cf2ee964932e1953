#include "support/support.hpp"

namespace test::infer_test {
namespace {

using T = TypeVar<"T", f16, f32>;
constexpr auto G = Dim<"group">;
using Shape = std::vector<i64>;

auto kernel() {
  return make_function(
      [](Ndarray<T, B, N * G, AnyDevice> /*q*/, Ndarray<T, N, AnyDevice> /*k*/,
         Out<Ndarray<T, B, G, AnyDevice>> /*y*/, Where<G <= 4> /*dims*/)
          -> Results<i32, Owned<Ndarray<f32, B, Dyn>>, Owned<ListOf<Ndarray<i8, N + 1>>>> {
        FAIL("infer must not call");
        return {};
      },
      "f", "q"_a, "k"_a);
}

}  // namespace

TEST_CASE("infer gives what the arguments fix of each result, and reads no data") {
  Sample k({2}, dtype_of<f16>);
  k.on(cuda1).data = nullptr;
  const auto specs = kernel().infer(TensorSpec(dtype_of<f16>, {5, 6}, cuda1), "k"_a = k.dl).value();
  REQUIRE(specs.size() == 4);
  CHECK(std::tuple(specs[0].dtype(), specs[0].rank()) == std::tuple(dtype_of<i32>, -1));
  CHECK(specs[1].shape() == Shape{5, -1});
  CHECK(specs[1].device().device_type == kDLCPU);
  CHECK(specs[2].items().at(0).shape() == Shape{3});
  CHECK(specs[3].shape() == Shape{5, 3});
  CHECK(specs[3].dtype() == dtype_of<f16>);
  CHECK(specs[3].device().device_id == 1);
}

TEST_CASE("infer refuses what a call would, in the same words") {
  const Sample k({2});
  for (const i64 columns : {7, 10}) {
    const Sample q({1, columns});
    CHECK(outcome(kernel().infer(q.dl, k.dl)) == kernel()(q.dl, k.dl).error().message());
  }
  CHECK(Function<void()>().infer().error().code() == ErrorCode::not_found);
}

TEST_CASE("infer knows what only the callee says, through any wrappers") {
  using Any2 = Ndarray<f32, Dyn, Dyn>;
  using Loose = Results<i32, Any2, ListOf<Ndarray<i8, Dyn>>, Any2>(Named<"k", Ndarray<f32, Dyn>>,
                                                                   Named<"q", Any2>);
  using Looser = Results<i32, Any2, Any, Ndarray<Any, AnyRank>>(Ndarray<f32, 2>, Any2);
  const auto once = bind_function<Loose>(kernel().callee()).value();
  const auto twice = bind_function<Looser>(once.callee()).value();
  const Sample k({2});
  CHECK(once.infer(k.dl, Sample({5, 6}).dl).value()[3].shape() == Shape{5, 3});
  const TensorSpec y = twice.infer(k.dl, Sample({5, 6}).dl).value()[3];
  CHECK(y.shape() == Shape{5, 3});
  CHECK(y.dtype() == dtype_of<f32>);
  CHECK(outcome(twice.infer(k.dl, Sample({5, 10}).dl)) ==
        "f: group <= 4 fails: group = 5, from q axis 1");

  const auto direct =
      bind_function<Ndarray<f32, Dyn>(Ndarray<f32, Dyn>)>(
          make_function([](Ndarray<f32, N> /*x*/, Out<Ndarray<f32, 2 * N>> /*y*/) {}).callee())
          .value();
  CHECK(direct.infer(k.dl).value()[0].shape() == Shape{4});
}

TEST_CASE("infer refuses a result that no call could give") {
  using Vector = Ndarray<f32, N>;
  const auto longer = make_function([](Vector /*x*/, Out<Ndarray<f32, N + 1>> /*y*/) {});
  CHECK(outcome(bind_function<Vector(Vector)>(longer.callee()).value().infer(Sample({3}).dl)) ==
        "results[0]: is declared as f32[n], here f32[3], but the callee would give f32[4]");
  const auto same = make_function([](Ndarray<T, N> /*x*/, Out<Ndarray<T, N>> /*y*/) {});
  CHECK(bind_function<Vector(Ndarray<f16, N>)>(same.callee())
            .value()
            .infer(TensorSpec(dtype_of<f16>, {3}))
            .error()
            .code() == ErrorCode::type);

  const auto square = make_function([](Extent<N> /*n*/, Out<Ndarray<f32, N, N>> /*y*/) {});
  CHECK(outcome(square.infer(i64{1} << 40)) == square(i64{1} << 40).error().message());
  const auto remote = make_function([](Out<Ndarray<f32, 1, Cuda>> /*y*/) {});
  CHECK(outcome(remote.infer()) == remote().error().message());
  CHECK(remote.with({.device = cuda1}).infer().value()[0].device().device_id == 1);
}

TEST_CASE("infer on the runtime path takes arrays as they would be converted") {
  const DynFunction f = bind_function(kernel().callee()).value();
  const auto specs =
      f.infer({TensorSpec(dtype_of<f64>, {i64{1} << 40, 6})}, {{"k", tensor_of<f32>({2}, {1, 2})}})
          .value();
  CHECK(specs[3].shape() == Shape{i64{1} << 40, 3});
  CHECK(specs[3].dtype() == dtype_of<f32>);
  CHECK(f.infer(std::vector<Value>{List{List{1, 2}, List{3, 4}}, List{1}}).value()[3].shape() ==
        Shape{2, 2});
  CHECK(f.with(Convert::never)
            .infer({TensorSpec(dtype_of<f64>, {1, 6}), List{1, 2}})
            .error()
            .code() == ErrorCode::type);
  CHECK(f.infer({TensorSpec(dtype_of<f32>, {-1, 6}), List{1, 2}}).error().code() ==
        ErrorCode::malformed);
  CHECK(outcome(DynFunction(accepts<Owned<Ndarray<f32, B, N, ColumnMajor, Disjoint>>>())
                    .infer({TensorSpec(dtype_of<f32>, {2, 3})})) == "ok");
  CHECK(bind_function(raw_callee(nullptr, 0, [](auto...) {}))->infer().error().code() ==
        ErrorCode::unsupported);
}

TEST_CASE("a spec has its strides, so that the next infer agrees with the run") {
  using Rows = Ndarray<f32, B, N>;
  using Columns = Ndarray<f32, B, N, ColumnMajor>;
  using Padded = Ndarray<f32, B, N, Strides<G, 1>>;
  const auto columns = make_function([](Rows /*x*/, Out<Columns> /*y*/) {});
  const auto padded =
      make_function([](Rows /*x*/, Out<Padded> /*y*/, Where<G % 8 == 0> /*dims*/) {});
  const Sample x({2, 3});
  const auto agrees = [&x](const auto& producer, const Shape& strides) {
    const TensorSpec spec = producer.infer(x.dl).value()[0];
    const Tensor made = producer(x.dl).value().tensor();
    CHECK(spec.strides() == strides);
    CHECK(outcome(accepts<Rows>().infer(spec)) == outcome(accepts<Rows>()(made)));
    CHECK(outcome(accepts<Columns>().infer(spec)) == outcome(accepts<Columns>()(made)));
    const DynFunction strict =
        DynFunction(accepts<Padded, Where<G % 8 == 0>>()).with(Convert::never);
    CHECK(outcome(strict.infer({spec})) == outcome(strict.call({made})));
  };
  agrees(columns, {1, 2});
  agrees(padded, {8, 1});
  agrees(bind_function<Ndarray<f32, 2, 3, Strided>(Rows)>(padded.callee()).value(), {8, 1});
  agrees(make_function([](Rows /*x*/) { return Owned<Columns>(empty<Columns>(2, 3)); }), {1, 2});

  const auto misdeclared = bind_function<Rows(Rows)>(columns.callee()).value();
  CHECK(misdeclared.infer(x.dl).error().code() == misdeclared(x.dl).error().code());

  using Loose = Ndarray<f32, B, N, InnerContiguous>;
  const TensorSpec open =
      make_function([](Rows /*x*/) { return Owned<Loose>(); }).infer(x.dl).value()[0];
  CHECK(open.strides() == Shape{-1, 1});
  CHECK(outcome(accepts<Loose>().infer(open)) == "ok");
  CHECK(!accepts<Rows>().infer(open));
}

TEST_CASE("the spec of a list keeps its length, and can be the next infer's argument") {
  using Past1 = SDict<Field<"key", Ndarray<f32, N>>>;
  using Present = SDict<Field<"key", Ndarray<f32, N + 1>>>;
  const auto typed = make_function([](ListOf<Past1> /*past*/, Out<ListOf<Present>> /*present*/) {});
  const DynFunction step(typed);
  const Dict layer{{"key", floats({1})}};
  TensorSpec cache = step.infer({List{layer, layer, layer}}).value()[0];
  cache = step.infer({cache}).value()[0];
  CHECK(cache.length() == 3);
  CHECK(cache.items().at(2).items().at(0).shape() == Shape{3});
  CHECK(step.infer({step.infer({List{}}).value()[0]}).value()[0].length() == 0);

  using Loose = ListOf<SDict<Field<"key", Ndarray<f32, Dyn>>>>;
  const DynFunction declared = bind_function(typed.callee(), signature_of<Loose(Loose)>()).value();
  CHECK(declared.infer({cache}).value()[0].items().at(2).items().at(0).shape() == Shape{4});

  const TensorSpec unknown = kernel().infer(Sample({1, 2}).dl, Sample({2}).dl).value()[2];
  CHECK(unknown.length() == -1);
  CHECK(outcome(step.infer({unknown})) ==
        "infer: a TensorSpec must have its length, found one that only a call can tell");
}

}  // namespace test::infer_test
