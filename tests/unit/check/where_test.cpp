// Conditions, and the scalars that take part in them.

#include "support/support.hpp"

namespace test::where_test {
namespace {

constexpr auto D = Dim<"head">;
constexpr auto M = Dim<"m">;
template <auto Extent>
using V = Ndarray<f32, Extent>;

std::vector<f32> v(std::size_t size) { return std::vector<f32>(size); }

enum class Mode : u8 { sum = 1, mean = 2, other = 3 };

}  // namespace

TEST_CASE("a refusal has the condition as it was written, each value, and where that came from") {
  const auto f = make_function(
      [](Ndarray<f32, N, 1, D> /*k*/, Where<D % 8 == 0, 2 * N <= D> /*dims*/) {}, "attend", "k"_a);
  CHECK(outcome(f(Sample({4, 1, 8}).dl)) == "ok");
  const Error error = f(Sample({1, 1, 20}).dl).error();
  CHECK(error.message() == "attend: head % 8 == 0 fails: head = 20, from k axis 2");
  CHECK(error.code() == ErrorCode::shape);
  CHECK(error.path() == "args.k");
  CHECK(outcome(f(Sample({5, 1, 8}).dl)) ==
        "attend: 2 * n <= head fails: n = 5, from k axis 0; head = 8, from k axis 2");
}

TEST_CASE("conditions hold on the trusted entry and on the runtime path") {
  const auto f = accepts<Where<one_of(D, 64, 128) || !(D > 2)>, V<D>>();
  const std::vector<f32> data(128);
  for (const i64 size : {0, 2, 3, 64, 65, 128}) {
    const std::string wanted =
        size == 3 || size == 65
            ? "one_of(head, 64, 128) || !(head > 2) fails: head = " + std::to_string(size) +
                  ", from args[0] axis 0"
            : "ok";
    CHECK(outcome(f(V<D>(data.data(), size))) == wanted);
    CHECK(outcome(DynFunction(f).call({Tensor::empty(dtype_of<f32>, {size}).value()})) == wanted);
  }
}

TEST_CASE("a condition on a name that the call does not bind holds") {
  const auto f = accepts < V<N>, Optional<V<M>>, Where < (M > 2), N<5 && M<9>>();
  CHECK(outcome(f(v(1), nullptr)) == "ok");
  CHECK(outcome(f(v(1), v(3))) == "ok");
  CHECK(!f(v(1), v(2)));
  CHECK(outcome(f(v(5), nullptr)) ==
        "n < 5 && m < 9 fails: n = 5, from args[0] axis 0; no argument binds m");

  // The known operand decides, on whichever side it stands.
  const auto g = accepts<V<N>, Optional<V<M>>, Where<(M != 9 && N != 5)>>();
  CHECK(outcome(g(v(1), nullptr)) == "ok");
  CHECK(outcome(g(v(5), nullptr)).starts_with("m != 9 && n != 5 fails: "));
}

TEST_CASE("overflow and division by zero are refusals, unless a condition guards against them") {
  CHECK(outcome(accepts<V<N>, V<M>, Where<N % M == 0>>()(v(4), v(0))) ==
        "n % m == 0 fails, because it divides by zero: n = 4, from args[0] axis 0; m = 0, from "
        "args[1] axis 0");
  CHECK(outcome(accepts<V<N>, V<M>, Where<M == 0 || N % M == 0>>()(v(4), v(0))) == "ok");
  CHECK(outcome(accepts<Extent<N>, Where<(N * N >= 0)>>()(i64{1} << 32)) ==
        "n * n >= 0 fails, because it overflows: n = 4294967296, from args[0]");
  CHECK(outcome(accepts<V<N>, Where<(N / 2 > 0)>>()(v(3)))
            .starts_with("n / 2 > 0 fails, because it leaves a remainder"));
}

TEST_CASE("the callee reads the names that its Where mentions") {
  const auto f = make_function([](V<N * M> /*q*/, Where<M, N <= 4> dims, V<N> /*k*/) {
    return (100 * dims[M]) + dims[(N * M) + 1];
  });
  CHECK(f(v(6), v(2)).value() == 307);
  // Zero times an unknown binds nothing.
  CHECK(outcome(f(v(0), v(0))) ==
        "args: the callee needs m, but no argument of this call binds it");
  // An empty array takes the slow way.
  CHECK(f(v(0), v(2)).value() == 1);

  const auto listed = make_function([](ListOf<V<M>> /*all*/, Where<M> dims) { return dims[M]; });
  CHECK(listed(std::array{v(3)}).value() == 3);
  CHECK(!listed(std::vector<std::vector<f32>>()));
#ifdef __cpp_exceptions
  const auto read = make_function(
      [](Optional<V<M>> /*x*/, bool reads, Where<M != 1> dims) { return reads ? dims[M] : -1; });
  CHECK(read(nullptr, false).value() == -1);
  CHECK(read(v(2), true).value() == 2);
  CHECK(outcome(read(nullptr, true)) ==
        "args: the callee needs m, but no argument of this call binds it");
#endif
}

TEST_CASE("a condition may wait for a result") {
  const auto f = make_function([](V<N> /*x*/, i64 size, Where<M <= N> /*dims*/) -> Owned<V<M>> {
    return empty<V<M>>(size);
  });
  CHECK(outcome(f(v(3), 3)) == "ok");
  CHECK(outcome(f(v(3), 4)) ==
        "m <= n fails: m = 4, from results[0] axis 0; n = 3, from args[0] axis 0");
}

TEST_CASE("has asks whether an argument is there") {
  const auto f =
      accepts<Optional<V<N>>, Optional<V<M>>, Flag<D>, Where<has(N) == has(M), !D || !has(N)>>();
  CHECK(outcome(f(nullptr, nullptr, true)) == "ok");
  CHECK(outcome(f(v(1), v(2), false)) == "ok");
  CHECK(outcome(f(v(1), nullptr, false)) ==
        "has(n) == has(m) fails: n = 1, from args[0] axis 0; no argument binds m");
  CHECK(outcome(f(v(1), v(2), true)) ==
        "head == 0 || !has(n) fails: head = 1, from args[2]; n = 1, from args[0] axis 0");
}

TEST_CASE("conditions print with the parentheses that they need to be read") {
  const auto f =
      accepts<Optional<V<N>>, Optional<V<M>>, Where<has(N) != has(M) || (N == 1 && M == 1)>>();
  CHECK(outcome(f(v(2), nullptr)) == "ok");
  CHECK(outcome(f(v(2), v(1))).starts_with("has(n) != has(m) || (n == 1 && m == 1) fails"));
}

TEST_CASE("an Extent binds and is checked as an axis is") {
  const auto f =
      make_function([](Extent<N> n, V<N + 1> /*x*/, Extent<M - 1> window) -> Extent<2 * N> {
        return (2 * n) + (window == 7 ? 1 : 0);
      });
  CHECK(f(2, v(3), 0).value() == 4);
  CHECK(cause(f(2, v(4), 0)) == "args[1]: axis 0 (n+1) must be 3 with n = 2 from args[0], found 4");
  CHECK(outcome(f(-1, v(0), 0)) ==
        "args[0]: value (n) must be at least 0, found -1; expected extent<n>, got -1");
  CHECK(cause(f(2, v(3), -1)) == "args[2]: value (m-1) must be at least 0, found -1");
  CHECK(cause(f(2, v(3), 7)) ==
        "results[0]: value (2*n) must be 4 with n = 2 from args[0], found 5");
  CHECK(cause(accepts<V<N>, Extent<N>>()(v(2), 3)) ==
        "args[1]: value (n) must be 2 as in args[0] axis 0, found 3");
  CHECK(f(~u64{0}, v(3), 0).error().code() == ErrorCode::range);
  CHECK(f(f(1, v(2), 0).value(), v(3), 0).value() == 4);
}

TEST_CASE("a DTypeOf binds its variable") {
  using T = TypeVar<"T", f16, f32>;
  const auto f = make_function([](DTypeOf<T> dtype, Optional<Ndarray<T, N>> /*x*/,
                                  Where<N * bits_of<T> % 64 == 0> /*dims*/) { return dtype.bits; });
  CHECK(f(dtype_of<f16>, nullptr).value() == 16);
  CHECK(f(dtype_of<f32>, v(2)).value() == 32);
  CHECK(cause(f(dtype_of<f16>, v(2))) ==
        "args[1]: element type (T) must be f16 as in args[0], found f32");
  CHECK(cause(f(dtype_of<i8>, nullptr)) == "args[0]: element type must be f16|f32, found i8");
  CHECK(outcome(f(dtype_of<f32>, v(3))) ==
        "n * bits_of<T> % 64 == 0 fails: n = 3, from args[1] axis 0; T = f32, from args[0]");

  const DynFunction dynamic(f);
  CHECK(dynamic.call({dtype_of<f16>})->as<int>().value() == 16);
  // The lists become what the name says.
  CHECK(dynamic.call({"f16", List{1, 2, 3, 4}})->as<int>().value() == 16);
  CHECK(cause(dynamic.call({"half"})) ==
        R"(args[0]: must be an element type, or a name such as "f16", found "half")");
  CHECK(cause(dynamic.call({1.5})) == "args[0]: must be an element type, found a float");
  CHECK(!dynamic.call({-1}));
}

TEST_CASE("a OneOf and a Choice take only what they list") {
  using Mask = Choice<"none", "causal">;
  const auto f =
      make_function([](OneOf<-1, 64> size, OneOf<Mode::sum, Mode::mean> mode, Mask mask) {
        return std::tuple(size + (mode == Mode::mean ? 1 : 0), mask, mask.index());
      });
  const auto [size, mask, index] = f(64, Mode::mean, std::string("causal")).value();
  CHECK(size == 65);
  CHECK(mask == "causal");
  CHECK(index == 1);
  CHECK(outcome(f(20, Mode::sum, "none")) ==
        "args[0]: must be one of -1, 64, found 20; expected -1|64, got 20");
  CHECK(cause(f(-1, Mode::other, "none")) == "args[1]: must be one of 1, 2, found 3");
  CHECK(cause(f(-1, Mode::sum, "casual")) ==
        R"(args[2]: must be one of "none", "causal", found "casual")");
  CHECK(DynFunction(f).call({-1, 1, "x"}).error().code() == ErrorCode::range);
  CHECK(cause(make_function([]() -> OneOf<1, 2> { return 3; })()) ==
        "results[0]: must be one of 1, 2, found 3");
}

TEST_CASE("a call with conditions allocates nothing") {
  const auto f = accepts<V<N * M>, V<N>, Extent<D>, Choice<"a">, Where<M, D % M == 0>>();
  const std::vector<f32> six(6);
  const std::vector<f32> two(2);
  const Allocations allocations;
  const bool passed = f(six, two, 9, "a") && f(std::span(six).first(2), two, 0, "a");
  CHECK(allocations.count() == 0);
  CHECK(passed);
}

}  // namespace test::where_test
