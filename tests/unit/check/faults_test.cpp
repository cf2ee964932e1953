// Whatever fails, and whenever: an Error, no leak, each deleter once, and a function that still
// works.

#include <functional>
#include <stdexcept>
#include <string>
#include <tuple>

#include "support/faults.hpp"
#include "support/support.hpp"

namespace test::faults_test {
namespace {

using Vector = Ndarray<f32, N>;
using In = SDict<Field<"x", Owned<Vector>>, Field<"words", ListOf<Str>>>;
using Out =
    Results<Named<"same", Vector>, Named<"made", ListOf<Vector>>, Named<"names", DictOf<Str>>>;
using Reordered =
    Results<Named<"names", DictOf<Str>>, Named<"same", Vector>, Named<"made", ListOf<Vector>>>(
        SDict<Field<"words", ListOf<Str>>, Field<"x", Owned<Ndarray<f32, B>>>>);

// Counts the tensors that are alive, and can make any step of the callee fail.
struct Ledger {
  Result<Tensor> tensor() {
    ++alive;
    return Tensor::adopt(sample.dl, &alive, [](void* count) { --*static_cast<int*>(count); });
  }

  Result<void> step() {
    if (steps_left-- != 0) return {};
#ifdef __cpp_exceptions
    if (throws) throw std::runtime_error("on purpose");
#endif
    return Error("on purpose");
  }

  Function<Out(In)> function() {
    return make_function([this](const In& in) -> Result<Owned<Out>> {
      Owned<ListOf<Vector>> made;
      Owned<DictOf<Str>> names;
      for (const Str word : get<"words">(in)) {
        const Result<void> allowed = step();
        const Result<Tensor> next = allowed ? tensor() : allowed.error();
        if (!next) return next.error();
        made.push_back(as<Owned<Vector>>(*next).value());
        names.set(word, word);
      }
      return {get<"x">(in), made, names};
    });
  }

  Sample sample{{2}};
  int alive = 0;
  int steps_left = -1;
  bool throws = false;
};

template <class T>
Result<void> done(const Result<T>& result) {
  return result ? Result<void>() : result.error();
}

// The typed path, through a wrapper, the runtime path, and into.
std::vector<std::function<Result<void>()>> ways_to_call(Ledger& ledger, const Tensor& x) {
  const auto typed = ledger.function();
  const std::vector<std::string> words{"a", "b", "c"};
  const auto in = std::tuple("x"_a = Tensor(x), "words"_a = std::vector(words));
  const Value dict = Dict{{"x", x}, {"words", List{"a", "b", "c"}}};
  const Value converted = Dict{{"x", List{1, 2}}, {"words", List{"a", "b", "c"}}};
  const auto out = [] { return floats({0, 0}).tensor(); };
  return {[=] { return done(typed(in)); },
          [=, f = bind_function<Reordered>(typed.callee()).value()] { return done(f(in)); },
          [=, f = DynFunction(typed)] { return done(f.call({dict})); },
          [=, f = DynFunction(typed)] { return done(f.call({converted})); },
          [=, f = DynFunction(typed).into({out(), List{out(), out(), out()}, nullptr})] {
            return done(f.call({dict}));
          }};
}

}  // namespace

#ifdef __cpp_exceptions
TEST_CASE("each allocation fails in turn") {
  Ledger ledger;
  for (const auto& call : ways_to_call(ledger, ledger.tensor().value())) {
    CHECK(fail_each_allocation(call) > 10);
    CHECK(ledger.alive == 1);
  }
  CHECK(ledger.alive == 0);
}
#endif

TEST_CASE("each step of a callee fails in turn") {
  Ledger ledger;
  for (const auto& call : ways_to_call(ledger, ledger.tensor().value())) {
    for (int step = 0; step < 6; ++step) {
      ledger.steps_left = step / 2;
      ledger.throws = step % 2 == 1;
      const Allocations allocations;
      const bool reported = outcome(call()).ends_with("on purpose");
      const bool recovered = static_cast<bool>(call());
      CHECK(std::tuple(allocations.live(), reported, recovered, ledger.alive) ==
            std::tuple(0, true, true, 1));
    }
  }
}

TEST_CASE("wrong results from a callee are errors, and are released") {
  Ledger ledger;
  const auto tensor = [&] {
    Tensor made = ledger.tensor().value();
    return detail::Access::cell(made).leak();
  };
  Sample other({3});
  TabiString borrowed{"a", 1};
  std::function<void(TabiValue*)> second;
  const Callee callee = raw_callee(nullptr, 2, [&](const TabiValue* /*args*/, TabiValue* results) {
    results[0] = tensor();
    second(results + 1);
  });
  const auto refuses = [&]<class D>(std::type_identity<D>,
                                    const std::function<void(TabiValue*)>& result) {
    second = result;
    using Sig = Results<Vector, D>();
    std::string typed = cause(bind_function<Sig>(callee).value()());
    CHECK(cause(bind_function(callee, signature_of<Sig>())->call()) == typed);
    CHECK(ledger.alive == 0);
    return typed;
  };
  const std::type_identity<Vector> vector;
  CHECK(refuses(vector, [&](TabiValue* out) { *out = tensor(); }) == "ok");
  CHECK(refuses(vector, [](TabiValue*) {}) == "raw: results[1]: must be an array, found null");
  CHECK(refuses(vector, [](TabiValue* out) {
          *out = {77, 0, {}};
        }).starts_with("raw: results[1]: must be a well-formed value"));
  CHECK(refuses(vector, [](TabiValue* out) {
          *out = {TABI_TENSOR, TABI_COUNTED, {}};
        }).starts_with("raw: results[1]: must be a well-formed value"));
  CHECK(refuses(vector, [&](TabiValue* out) {
          *out = {TABI_TENSOR, 0, {.tensor = &other.dl}};
        }).starts_with("raw: results[1]: must have an owner"));
  CHECK(refuses(std::type_identity<Ndarray<f32, N + 1>>(), [&](TabiValue* out) {
          *out = tensor();
        }).starts_with("raw: results[1]: axis 0 (n+1) must be 3"));
  CHECK(refuses(std::type_identity<Str>(), [&](TabiValue* out) {
          *out = {TABI_STRING, 0, {.string = &borrowed}};
        }).starts_with("raw: results[1]: must be counted"));
  CHECK(refuses(std::type_identity<SList<Vector, i8>>(), [&](TabiValue* out) {
          out->as.list->items[0] = tensor();
        }) == "raw: results[1][1]: must be an integer, found null");
  CHECK(cause(bind_function<Vector()>(callee)) ==
        "raw: results: the declaration has (f32[n]), but the callee returns 2 results");
#ifdef __cpp_exceptions
  CHECK(refuses(vector, [](TabiValue*) { throw 1; }) ==
        "raw: threw something that is no std::exception");
#endif
}

}  // namespace test::faults_test
