// Binding signatures that have expressions, conditions and alternatives.

#include "support/support.hpp"

namespace test::contract_test {
namespace {

constexpr auto G = Dim<"group">;
constexpr auto H = Dim<"heads">;
template <auto Extent, auto... Options>
using V = Ndarray<f32, Extent, Options...>;

std::vector<f32> v(std::size_t size) { return std::vector<f32>(size); }

// "direct", "wrapped", or the first line of the refusal.
template <class Declared, class... Own>
std::string binding() {
  const Callee callee = accepts<Own...>().callee();
  const auto bound = bind_function<Declared>(callee);
  if (!bound) return bound.error().message().substr(0, bound.error().message().find('\n'));
  return &bound->callee().abi() == &callee.abi() ? "direct" : "wrapped";
}

}  // namespace

TEST_CASE("a caller need not repeat the callee's conditions, which hold all the same") {
  const Callee callee =
      accepts<V<N>, Extent<B>, OneOf<1, 2>, Choice<"a">, Where<N % 2 == 0>>().callee();
  const auto f = bind_function<void(V<Dyn>, i64, i64, Str)>(callee).value();
  CHECK(&f.callee().abi() == &callee.abi());
  const std::vector<f32> data(4);
  const V<Dyn> even(data.data(), 4);
  CHECK(outcome(f(even, i64{0}, i64{1}, "a")) == "ok");
  CHECK(outcome(f(V<Dyn>(data.data(), 3), i64{0}, i64{1}, "a")) ==
        "n % 2 == 0 fails: n = 3, from args[0] axis 0");
  CHECK(!f(even, i64{-1}, i64{1}, "a"));
  CHECK(!f(even, i64{0}, i64{3}, "a"));
  CHECK(!f(even, i64{0}, i64{1}, "b"));
}

TEST_CASE("a caller's own conditions are checked too") {
  const auto f =
      bind_function<void(V<N>, OneOf<1, 2>, Where<N <= 2>)>(accepts<V<B>, i8>().callee()).value();
  CHECK(outcome(f(v(2), 1)) == "ok");
  CHECK(outcome(f(v(3), 1)) == "n <= 2 fails: n = 3, from args[0] axis 0");
  CHECK(!f(v(2), 3));
  CHECK(bind_function<void(Extent<N>)>(accepts<i8>().callee()).value()(300).error().code() ==
        ErrorCode::range);
}

TEST_CASE("expressions match by a normal form, whatever their names") {
  CHECK(binding<void(V<G * H>, V<H>), V<H * G>, V<H>>() == "direct");
  CHECK(binding<void(V<B * (2 * N)>, V<N>), V<H * G * 2>, V<H>>() == "direct");
  CHECK(binding<void(V<N - (B - 1)>, V<N>, V<B>), V<1 + H - G>, V<H>, V<G>>() == "direct");
  CHECK(binding<void(V<N>, V<B>, Where < (N > B), min_of(N, B) == 1 >), V<H>, V<G>,
                Where<1 == min_of(G, H), (G < H)>>() == "direct");

  CHECK(binding<void(V<N - B>, V<N>, V<B>), V<G - H>, V<H>, V<G>>() == "wrapped");
  CHECK(binding<void(V<B>, V<N>, V<N>), V<G>, V<H>, V<H * G>>() == "wrapped");
  CHECK(binding<void(V<N>, V<N * B>), V<H>, V<H>>() == "wrapped");
  CHECK(binding<void(V<N * N>, V<N>), V<H * G>, V<H>>() == "wrapped");
  CHECK(binding<void(V<N>, V<B>, Where<(N > B)>), V<H>, V<G>, Where<(G > H)>>() == "wrapped");
  // The callee's name is always there, and the declared one is not.
  CHECK(
      binding<void(V<Dyn>, Optional<V<N>>, Where<has(N)>), V<H>, Optional<V<H>>, Where<has(H)>>() ==
      "wrapped");
}

TEST_CASE("a Dims and a layout match what they can") {
  constexpr auto batch = Dims<"batch">;
  using Rows = Ndarray<f32, batch, 4>;
  using Columns = Ndarray<f32, B, N, ColumnMajor>;
  CHECK(binding<void(Ndarray<f32, Dims<"x">, 4>), Rows>() == "direct");
  CHECK(binding<void(Ndarray<f32, AnyRank>), Rows>() == "direct");
  CHECK(binding<void(Ndarray<f32, B, 4>), Rows>() == "wrapped");
  CHECK(binding<void(Ndarray<f32, B, 3>), Rows>() ==
        "args[0]: axis 1 is declared as 3, but the callee's is 4");
  CHECK(binding<void(Ndarray<f32>), Rows>() ==
        "args[0]: the shape is declared as f32[], but the callee's is f32[batch...,4]");
  CHECK(binding<void(Ndarray<f32, B, N, Strided>), Columns>() == "direct");
  CHECK(binding<void(Columns), Ndarray<f32, B, N, Strided>>() == "wrapped");
  CHECK(binding<void(Ndarray<f32, B, N, Strides<H, 1>>), Ndarray<f32, B, N, Strides<G, 1>>>() ==
        "direct");

  const Sample data({});
  const auto f = bind_function<void(Ndarray<f32, B, N>)>(accepts<Columns>().callee()).value();
  CHECK(f(Ndarray<f32, B, N>(data.data, 2, 3)).error().code() == ErrorCode::layout);
}

TEST_CASE("each alternative that may be sent must suit one that is received") {
  using Scale = Either<f32, V<N>>;
  CHECK(binding<void(Either<f32, V<B>>), Scale>() == "direct");
  CHECK(binding<void(Either<V<Dyn>, f32>), Scale>() == "wrapped");
  CHECK(binding<void(f32), Scale>() == "wrapped");
  CHECK(binding<void(V<3>), Optional<Scale>>() == "wrapped");
  CHECK(binding<void(Scale), f32>() ==
        "args[0]: the type is declared as either<f32, f32[n]>, but the callee's is f32");
  CHECK(binding<void(Str), Scale>().starts_with("args[0]: the type"));
  CHECK(binding<void(V<N>), Either<f32, V<N, Writable>>>().starts_with("args[0]: the type"));
  CHECK(binding<void(V<N>), Either<V<N, Writable>, V<N>>>().starts_with("args[0]: the type"));
  CHECK(binding<void(SList<V<N>>), Either<SList<V<2>>, ListOf<V<N, Writable>>>>().starts_with(
      "args[0]: the type"));
  CHECK(binding<void(V<N>), Either<Ndarray<f16, N, Writable>, V<N>>>() == "wrapped");
  // It cannot be reordered on the way.
  CHECK(binding<void(SDict<Field<"a", i32>, Field<"b", i32>>),
                Either<SDict<Field<"b", i32>, Field<"a", i32>>>>()
            .starts_with("args[0]: the type"));

  const auto index = make_function([](Scale scale) { return scale.index(); });
  CHECK(bind_function<u64(V<3>)>(index.callee()).value()(v(3)).value() == 1);
}

TEST_CASE("sets of values and of element types must have one in common") {
  CHECK(binding<void(OneOf<1, 2>), OneOf<2>>() == "direct");
  CHECK(binding<void(OneOf<1>), OneOf<2>>() ==
        "args[0]: the type is declared as 1, but the callee's is 2");
  CHECK(binding<void(Choice<"a">), Choice<"b">>().starts_with("args[0]: the type"));
  CHECK(binding<void(DTypeOf<TypeVar<"T", f16>>), DTypeOf<TypeVar<"T", f32>>>().starts_with(
      "args[0]: the type"));
  CHECK(binding<void(i64), DTypeOf<TypeVar<"T">>>().starts_with("args[0]: the type"));
  CHECK(binding<void(f32), Extent<N>>().starts_with("args[0]: the type"));
}

TEST_CASE("tabi holds a callee that checks nothing to the whole contract") {
  int calls = 0;
  const Callee callee = raw_callee(
      R"({"a":[["extent","n"],["default",["one_of",1,2],2],["where",["<","n",4]]],"r":[]})", 0,
      [&calls](const TabiValue* args, TabiValue* /*results*/) {
        calls += static_cast<int>(args[1].as.integer);
      });
  CHECK(!bind_function<void(Extent<N>, OneOf<1, 2>)>(callee).value()(4, 1));
  CHECK(!bind_function(callee)->call({3, 3}));
  CHECK(calls == 0);
  CHECK(outcome(bind_function<void(i64)>(callee).value()(3)) == "ok");
  CHECK(calls == 2);
}

}  // namespace test::contract_test
