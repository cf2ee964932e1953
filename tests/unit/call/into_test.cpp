#include <map>
#include <optional>

#include "support/support.hpp"

namespace test::into_test {
namespace {

using Vector = Ndarray<f32, N>;
using Floats = std::vector<f32>;

Owned<Vector> scaled(Vector x, f32 by) {
  auto y = empty<Vector>(x.size());
  for (i64 i = 0; i < x.size(); ++i) y(i) = by * x(i);
  return y;
}

}  // namespace

TEST_CASE("into copies a result that the callee allocated") {
  const auto f = make_function(scaled, "scaled");
  Floats y(2);
  CHECK(outcome(f.into(y)(Floats{1, 2}, 3)) == "ok");
  CHECK(y == Floats{3, 6});
  const auto prepared = f.into(Ndarray<f32, Dyn, Writable>(y.data(), 2));
  CHECK(outcome(prepared(y, 2)) == "ok");
  CHECK(y == Floats{6, 12});
}

TEST_CASE("outputs are checked before the call, and sizes again before anything is written") {
  int calls = 0;
  const auto f = make_function([&calls](Vector x) {
    ++calls;
    return Owned<Results<Vector, Ndarray<f32, Dyn>>>(scaled(x, 2), floats({1, 2, 3}));
  });
  Floats a(2);
  Floats b(2);
  CHECK(cause(f.into(a, b)(Floats{1})) ==
        "into[0]: axis 0 (n) must be 1 as in args[0] axis 0, found 2");
  CHECK(cause(f.into(floats({0}).tensor().read_only(), b)(Floats{1})) ==
        "into[0]: must be writable, found read-only");
  CHECK(calls == 0);
  CHECK(outcome(f.into(a, b)(Floats{1, 2})) ==
        "into[1]: must be like the result, f32[3]; got f32[2]");
  CHECK(a == Floats{0, 0});
}

TEST_CASE("into follows structs, lists, dicts and keywords, and assigns what holds no array") {
  using Out = Results<Named<"layers", ListOf<SDict<Field<"k", Vector>, Field<"steps", i32>>>>,
                      Named<"extra", Optional<Vector>>, Named<"by_name", DictOf<Vector>>,
                      Named<"tokens", ListOf<i32>>, Named<"note", Str>>;
  const auto f = make_function([](Vector x, bool extra) -> Owned<Out> {
    return {{{scaled(x, 1), 1}, {scaled(x, 2), 2}},
            extra ? Owned<Optional<Vector>>(scaled(x, 3)) : std::nullopt,
            {{"a", scaled(x, 4)}},
            {7, 8},
            "hi"};
  });
  struct Layer {
    i32 steps;
    Floats k;
  };
  std::vector<Layer> layers(2, {0, {0}});
  Floats extra(1);
  std::map<std::string, Floats> by_name{{"a", {0}}};
  std::vector<i32> tokens;
  std::string note;
  CHECK(outcome(f.into(layers, extra, by_name, "note"_a = note, "tokens"_a = tokens)(
            Floats{5}, true)) == "ok");
  CHECK(layers[1].steps == 2);
  CHECK(Floats{layers[0].k[0], layers[1].k[0], extra[0], by_name["a"][0]} == Floats{5, 10, 15, 20});
  CHECK(tokens == std::vector{7, 8});
  CHECK(note == "hi");

  CHECK(outcome(f.into(layers, nullptr, by_name, tokens, note)(Floats{5}, true)) == "ok");
  CHECK(cause(f.into(layers, extra, by_name, tokens, note)(Floats{5}, false)) ==
        "into.extra: must be like the result, null, so give null where one may be absent");
  by_name = {{"b", {0}}};
  CHECK(f.into(layers, extra, by_name, tokens, note)(Floats{5}, true).error().path() ==
        "into.by_name");
  layers.pop_back();
  CHECK(cause(f.into(layers, extra, by_name, tokens, note)(Floats{5}, true)) ==
        "into.layers: must be like the result, a list of 2 items");
}

TEST_CASE("results that are the outputs' own memory are read before they are overwritten") {
  const auto swap = make_function([](Owned<Vector> a, Owned<Vector> b) {
    return Owned<Results<Vector, Vector>>(std::move(b), std::move(a));
  });
  const auto a = floats({1, 2});
  const auto b = floats({3, 4});
  CHECK(outcome(swap.into(a, b)(a, b)) == "ok");
  CHECK(values_of(a) == Floats{3, 4});
  CHECK(values_of(b) == Floats{1, 2});
}

TEST_CASE("into fills a strided output") {
  const auto f =
      make_function([]() -> Owned<Ndarray<f32, Dyn, Strided>> { return floats({7, 8}); });
  Sample out({2});
  CHECK(outcome(f.into(out.with_strides({3}))()) == "ok");
  CHECK(Floats(out.data, out.data + 4) == Floats{7, 1, 2, 8});
}

TEST_CASE("a callee that takes the offer writes in place, through any reordering") {
  std::vector<const void*> offered;
  const Callee callee = raw_callee(
      R"({"a":[["ndarray","f32",1,1]],"r":[["named","b",["ndarray","f32",1,1]],["named","a",["ndarray","f32",1,1]]]})",
      2, [&offered](const TabiValue* /*args*/, TabiValue* results) {
        for (int i = 0; i < 2; ++i) {
          if (results[i].flags != TABI_DESTINATION) continue;
          offered.push_back(results[i].as.tensor->data);
          *static_cast<f32*>(results[i].as.tensor->data) = static_cast<f32>(10 + i);
          results[i].kind = TABI_TENSOR;
        }
      });
  using One = Ndarray<f32, 1>;
  const auto f = bind_function<Results<Named<"a", One>, Named<"b", One>>(One)>(callee).value();
  const Floats x(1);
  Floats a(1);
  Floats b(1);
  offered.reserve(8);
  const Allocations allocations;
  const Result<void> result = f.into(a, b)(x);
  CHECK(allocations.count() == 0);
  CHECK(outcome(result) == "ok");
  CHECK(offered == std::vector<const void*>{b.data(), a.data()});
  CHECK(Floats{a[0], b[0]} == Floats{11, 10});

  // An output that is also an argument is not offered.
  CHECK(cause(f.into(a, b)(a)) == "raw: results.a: must be an array, found null");
}

TEST_CASE("nullptr drops an optional result that has no array") {
  const auto f = make_function([] { return Results<Optional<i32>, i32>(1, 2); });
  i32 second = 0;
  CHECK(outcome(f.into(nullptr, second)()) == "ok");
  CHECK(second == 2);
}

}  // namespace test::into_test
