#include <optional>

#include "support/support.hpp"

namespace test::dims_test {
namespace {

template <auto Extent>
using V = Ndarray<f32, Extent>;

std::vector<f32> v(std::size_t size) { return std::vector<f32>(size); }

}  // namespace

TEST_CASE("a name has one value, and the error shows both places") {
  const auto f = accepts<V<N>, SDict<Field<"deep", ListOf<V<N>>>>>();
  CHECK(outcome(f(v(2), std::tuple{"deep"_a = std::vector{v(2), v(2)}})) == "ok");
  CHECK(outcome(f(v(2), std::tuple{"deep"_a = std::vector{v(2), v(3)}})) ==
        "args[1].deep[1]: axis 0 (n) must be 2 as in args[0] axis 0, found 3; expected f32[n], got "
        "f32[3]");
  CHECK(cause(accepts<Ndarray<f32, N, N>>()(Sample({2, 3}).dl)) ==
        "args[0]: axis 1 (n) must be 2 as in args[0] axis 0, found 3");
  CHECK(outcome(accepts<V<Dyn>, V<Dyn>>()(v(1), v(2))) == "ok");
}

TEST_CASE("a name binds afresh in each call, at whatever is present") {
  const auto f = accepts<Optional<V<N>>, V<N>, V<N>>();
  CHECK(outcome(f(v(1), v(1), v(1))) == "ok");
  CHECK(outcome(f(nullptr, v(2), v(2))) == "ok");
  CHECK(cause(f(nullptr, v(0), v(2))) ==
        "args[2]: axis 0 (n) must be 0 as in args[1] axis 0, found 2");
}

TEST_CASE("bare names bind first, wherever they stand") {
  const auto f = accepts<V<B + 1>, V<B>>();
  CHECK(outcome(f(v(4), v(3))) == "ok");
  CHECK(outcome(f(v(3), v(3))) ==
        "args[0]: axis 0 (batch+1) must be 4 with batch = 3 from args[1] axis 0, found 3; expected "
        "f32[batch+1], got f32[3]");
}

TEST_CASE("a sum binds its one unknown, never below 0") {
  const auto f = accepts<V<Past + Seq>, V<Seq>, V<Past + 2>>();
  CHECK(outcome(f(v(5), v(2), v(5))) == "ok");
  CHECK(outcome(f(v(2), v(2), v(2))) == "ok");
  CHECK(cause(f(v(1), v(2), v(2))) ==
        "args[0]: axis 0 (past+seq) must be at least 2 with seq = 2 from args[1] axis 0, found 1");
  CHECK(cause(f(v(5), v(2), v(6))) ==
        "args[2]: axis 0 (past+2) must be 5 with past = 3 from args[0] axis 0, found 6");
  CHECK(cause(accepts<V<B + 1>>()(v(0))) ==
        "args[0]: axis 0 (batch+1) must be at least 1, found 0");

  const auto twice = accepts<V<N + N>, V<N + 1>>();
  CHECK(outcome(twice(v(6), v(4))) == "ok");
  CHECK(cause(twice(v(5), v(4))) ==
        "args[0]: axis 0 (n+n) must leave a whole number for its dim, found 5");
}

TEST_CASE("a product is checked, or binds its one unknown") {
  const auto f = accepts<V<B * N>, V<B>, V<N + 1>>();
  CHECK(outcome(f(v(6), v(2), v(4))) == "ok");
  CHECK(cause(f(v(7), v(2), v(4))) ==
        "args[0]: axis 0 (batch*n) must leave a whole number for its dim with batch = 2 from "
        "args[1] axis 0, found 7");
  CHECK(cause(f(v(6), v(2), v(5))) ==
        "args[2]: axis 0 (n+1) must be 4 with n = 3 from args[0] axis 0, found 5");
  // Times 0, the unknown stays free.
  CHECK(outcome(f(v(0), v(0), v(9))) == "ok");
  CHECK(cause(f(v(1), v(0), v(9))) ==
        "args[0]: axis 0 (batch*n) must be 0 with batch = 0 from args[1] axis 0, found 1");

  const auto open = accepts<V<B * N>, V<(N * B) + 1>>();
  CHECK(outcome(open(v(6), v(7))) == "ok");
  CHECK(cause(open(v(6), v(8))) ==
        "args[1]: axis 0 (n*batch+1) must be 7 as in args[0] axis 0, found 8");
}

TEST_CASE("a product agrees with arithmetic on all small extents") {
  const auto f = accepts<V<(2 * (B + 1) * N) + B>, V<B>, Optional<V<N>>>();
  for (std::size_t extent = 0; extent < 30; ++extent) {
    for (std::size_t b = 0; b < 4; ++b) {
      bool any = false;
      for (std::size_t n = 0; n < 16; ++n) {
        const bool equal = extent == (2 * (b + 1) * n) + b;
        REQUIRE(static_cast<bool>(f(v(extent), v(b), v(n))) == equal);
        any = any || equal;
      }
      REQUIRE(static_cast<bool>(f(v(extent), v(b), nullptr)) == any);
    }
  }
}

TEST_CASE("an open product is a multiple of its known factors") {
  const auto f = accepts<V<B>, V<(B * Past * Seq) + 1>>();
  CHECK(outcome(f(v(4), v(9))) == "ok");
  CHECK(f(v(4), v(8)).error().code() == ErrorCode::shape);
}

TEST_CASE("a number does not change the type of a dim") {
  STATIC_CHECK(std::is_same_v<decltype(N + 1), decltype(2 * N)>);
  STATIC_CHECK(std::is_same_v<V<(sizeof(i32) == 4 ? N + 1 : N)>, V<N + 1>>);
}

TEST_CASE("the numbers of a dim in JSON may reach 2^63 - 1") {
  const auto parses = [](const std::string& dim) {
    return static_cast<bool>(
        parse_signature(R"({"a":[["ndarray","f32",1,)" + dim + R"(]],"r":[]})"));
  };
  CHECK(parses(R"(["sum","a",9223372036854775806,1])"));
  CHECK(!parses(R"(["sum","a",1,9223372036854775807])"));
  CHECK(!parses(R"(["sum",["sum","a",9223372036854775807],["sum","b",1]])"));
}

TEST_CASE("a product that overflows is no extent") {
  const auto f = accepts<Ndarray<f32, B, 0>, V<B * B>>();
  CHECK(f(Sample({i64{1} << 32, 0}).dl, v(0)).error().code() == ErrorCode::shape);
  CHECK(outcome(f(Sample({3, 0}).dl, v(9))) == "ok");
}

TEST_CASE("a product is written and read in each form") {
  const Signature signature = signature_of<void(V<2 * (B + 1) * N>)>();
  const std::string json = to_json(signature);
  CHECK(json.find(R"(["product",2,["sum","batch",1],"n"])") != std::string::npos);
  CHECK(to_json(parse_signature(json).value()) == json);
  CHECK(to_string(signature) == "(f32[2*(batch+1)*n]) -> ()");
  CHECK(to_cpp(signature) == R"(void(Ndarray<f32, 2 * (Dim<"batch"> + 1) * Dim<"n">>))");
}

TEST_CASE("a difference and an exact quotient bind either operand") {
  CHECK(outcome(accepts<V<N - 1>, V<N * 2>>()(v(3), v(8))) == "ok");
  CHECK(cause(accepts<V<N - 1>, V<N * 2>>()(v(3), v(6))) ==
        "args[1]: axis 0 (n*2) must be 8 with n = 4 from args[0] axis 0, found 6");
  CHECK(cause(accepts<V<10 - N>>()(v(11))) ==
        "args[0]: axis 0 (10-n) must be at most 10, found 11");

  const auto halves = accepts<V<N>, V<N / 2>>();
  CHECK(outcome(halves(v(6), v(3))) == "ok");
  CHECK(cause(halves(v(7), v(3))) ==
        "args[1]: axis 0 (n/2) leaves a remainder with n = 7 from args[0] axis 0");

  const auto groups =
      make_function([](V<N> /*k*/, V<N / B> /*scales*/, Where<B> dims) { return dims[B]; });
  CHECK(groups(v(12), v(3)).value() == 4);
  CHECK(cause(groups(v(12), v(5))) ==
        "args[1]: axis 0 (n/batch) must leave a whole number for its dim with n = 12 from args[0] "
        "axis 0, found 5");
  CHECK(!groups(v(12), v(0)));
  CHECK(make_function([](V<(N / 4) + 1> /*x*/, Where<N> dims) { return dims[N]; })(v(3)).value() ==
        8);
}

TEST_CASE("the other operators are checked, and bind nothing") {
  const auto f = accepts<V<N>, V<B>, V<ceil_div(N, B)>, V<floor_div(N, B)>, V<N % B>,
                         V<min_of(N, B, 2)>, V<max_of(N - 9, 0)>>();
  CHECK(outcome(f(v(7), v(3), v(3), v(2), v(1), v(2), v(0))) == "ok");
  CHECK(cause(f(v(7), v(3), v(2), v(2), v(1), v(2), v(0))) ==
        "args[2]: axis 0 (ceil_div(n,batch)) must be 3 with n = 7 from args[0] axis 0 and batch = "
        "3 from args[1] axis 0, found 2");
  CHECK(cause(f(v(7), v(0), v(3), v(2), v(1), v(0), v(0)))
            .starts_with("args[2]: axis 0 (ceil_div(n,batch)) divides by zero with"));
  // Division rounds down, and the remainder is never negative.
  CHECK(outcome(accepts<V<N>, V<floor_div(N - 5, 2) + 3>, V<(N - 5) % 2>>()(v(2), v(1), v(1))) ==
        "ok");

  const auto open = accepts<V<ceil_div(N, 4)>, V<ceil_div(N, 4) + 1>>();
  CHECK(outcome(open(v(2), v(3))) == "ok");
  CHECK(!open(v(2), v(2)));
}

TEST_CASE("a sum of 32 names") {
  static constexpr auto total = []<std::size_t... I>(std::index_sequence<I...>) {
    return (... + Dim<detail::Name<3>({'a' + (I / 8), '0' + (I % 8), 0})>);
  }(std::make_index_sequence<32>{});
  []<std::size_t... I>(std::index_sequence<I...>) {
    const auto f =
        accepts<V<total>, V<Dim<detail::Name<3>({'a' + (I / 8), '0' + (I % 8), 0})>>...>();
    CHECK(outcome(f(v(496), v(I)...)) == "ok");
    CHECK(cause(f(v(495), v(I)...)).find("must be 496 with a0 = 0 from args[1] axis 0 and") !=
          std::string::npos);
    CHECK(outcome(bind_function(f.callee())) == "ok");
  }(std::make_index_sequence<32>{});
}

TEST_CASE("a sum waits for a later one to bind its names") {
  const auto f = accepts<V<Past + Seq>, V<Past + 1>, V<Seq + 1>>();
  CHECK(outcome(f(v(5), v(3), v(4))) == "ok");
  CHECK(f(v(6), v(3), v(4)).error().path() == "args[0]");
}

TEST_CASE("sums of the same unknowns agree") {
  const auto f = accepts<V<Past + Seq>, V<Seq + Past + 1>, V<Past + N>>();
  CHECK(outcome(f(v(5), v(6), v(9))) == "ok");
  CHECK(cause(f(v(5), v(5), v(9))) ==
        "args[1]: axis 0 (seq+past+1) must be 6 as in args[0] axis 0, found 5");
}

TEST_CASE("results are held to the arguments' dims, and are released if they fail") {
  const auto grow = make_function([](V<Past> past, V<Seq> seq, i64 extra) {
    return Owned<V<Past + Seq>>(empty<V<Dyn>>(past.size() + seq.size() + extra));
  });
  Owned<V<Past>> cache = empty<V<Past>>(0);
  for (int step = 0; step < 3; ++step) cache = grow(cache, v(2), 0).value();
  CHECK(cache.size() == 6);

  const auto seq = v(2);
  const Allocations allocations;
  const bool failed = !grow(cache, seq, 1);
  CHECK(allocations.live() == 0);
  CHECK(failed);
  CHECK(cause(grow(cache, seq, 1)) ==
        "results[0]: axis 0 (past+seq) must be 8 with past = 6 from args[0] axis 0 and seq = 2 "
        "from args[1] axis 0, found 9");
}

TEST_CASE("results can settle a sum in the arguments") {
  const auto split = make_function([](V<Past + Seq> /*all*/, i64 a, i64 b) {
    return Owned<Results<V<Past>, V<Seq>>>(empty<V<Past>>(a), empty<V<Seq>>(b));
  });
  CHECK(outcome(split(v(5), 2, 3)) == "ok");
  CHECK(split(v(5), 2, 2).error().path() == "args[0]");
}

TEST_CASE("names bind across results when the arguments took the slow way") {
  const auto f =
      make_function([](V<N> /*x*/, i64 size) -> Owned<V<N>> { return empty<V<N>>(size); });
  CHECK(outcome(f(v(0), 0)) == "ok");
  CHECK(cause(f(v(0), 1)) == "results[0]: axis 0 (n) must be 0 as in args[0] axis 0, found 1");
}

}  // namespace test::dims_test
