#include "support/faults.hpp"
#include "support/support.hpp"

namespace test::some_results_test {
namespace {

using Vector = Ndarray<f32, N>;
using Pair = STuple<Owned<Ndarray<f32, Dyn>>, std::string>;
using Floats = std::vector<f32>;

auto three() {
  return make_function(
      [](Vector x) {
        auto twice = empty<Vector>(x.size());
        for (i64 i = 0; i < x.size(); ++i) twice(i) = 2 * x(i);
        return Results<Named<"sum", f32>, Named<"twice", Owned<Vector>>, Named<"pair", Pair>>(
            x(0) + x(1), twice, Pair(floats({7}), "text"));
      },
      "f");
}

struct Outputs {
  Owned<Vector> doubled;
  f32 total;

  static constexpr std::string_view tabi_keys[] = {"twice", "sum"};
};

}  // namespace

TEST_CASE("a caller that names its results may leave some out") {
  const Callee f = three().callee();
  CHECK(values_of(bind_function<Named<"twice", Vector>(Vector)>(f).value()(Floats{1, 2}).value()) ==
        Floats{2, 4});
  const Outputs both = bind_function<Outputs(Vector)>(f).value()(Floats{1, 2}).value();
  CHECK((both.total == 3 && both.doubled(1) == 4));
  // Position, or a name that the callee lacks, would hide a mistake.
  CHECK(bind_function<f32(Vector)>(f).error().path() == "results.twice");
  CHECK(!bind_function<void(Vector)>(f));
  CHECK(!bind_function<Results<Named<"sum", f32>, Named<"twise", Optional<Vector>>>(Vector)>(f));
}

TEST_CASE("into takes some outputs by name, and the other results come back") {
  const auto f = three();
  Floats twice(2);
  const auto [sum, pair] = f.into("twice"_a = twice)(Floats{1, 2}).value();
  CHECK((twice == Floats{2, 4} && sum == 3 && get<1>(pair) == "text"));
  f32 total = 0;
  CHECK(get<0>(f.into(total, "twice"_a = twice)(Floats{3, 4}).value())(0) == 7);
  CHECK((total == 7 && twice == Floats{6, 8}));
  Floats wrong(3);
  CHECK(f.into("twice"_a = wrong)(Floats{1, 2}).error().path() == "into.twice");
#ifdef __cpp_exceptions  // without them, the kernel's `empty` aborts
  const Floats x{1, 2};
  CHECK(fail_each_allocation([&] { return f.into("twice"_a = twice)(x); }, Failing::nothrow) > 1);
#endif

  const auto one = bind_function<Outputs(Vector)>(f.callee()).value();
  CHECK(one.into("twice"_a = twice)(Floats{5, 6}).value() == 11);
  REQUIRE(one.into(twice, total)(Floats{0, 1}));
  CHECK((total == 1 && twice == Floats{0, 2}));
}

TEST_CASE("the runtime path picks, fills and reads results by name") {
  const DynFunction f(three());
  const Value x = List{1, 2};
  const Dict all = f.by_name().call({x})->as<Dict>().value();
  CHECK((all.size() == 3 && all["sum"].as<f32>().value() == 3));
  CHECK(DynFunction(make_function([] { return 5; }))
            .by_name()
            .call()
            ->as<Dict>()
            .value()["0"]
            .as<i32>()
            .value() == 5);

  const DynFunction two = f.only({"twice", "sum"}).value();
  CHECK(to_string(two.signature().value()) == "(f32[n]) -> (twice: f32[n], sum: f32)");
  CHECK(f.only({"sum"})->call({x})->as<f32>().value() == 3);
  CHECK(outcome(f.only({"twise"})) ==
        R"(f: only: no result is named "twise" (did you mean "twice"?))");
  CHECK(outcome(f.only({"sum", "sum"})) == R"(f: only: "sum" is given twice)");
  CHECK((!f.only({}) && !DynFunction().only({"sum"})));

  const Tensor twice = tensor_of<f32>({2}, {0, 0});
  const Dict rest = f.into({}, {{"twice", twice}}).by_name().call({x})->as<Dict>().value();
  CHECK((rest["twice"].is_same(twice) && static_cast<f32*>(twice.data())[1] == 4));
  CHECK(rest["pair"].as<List>().value()[1].as<std::string>().value() == "text");
  CHECK(f.into({}, {{"twise", twice}}).call({x}).error().code() == ErrorCode::arity);
}

}  // namespace test::some_results_test
