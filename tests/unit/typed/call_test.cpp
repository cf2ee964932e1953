// Every descriptor but Ndarray, as an argument and as a result.

#include <cmath>
#include <limits>
#include <map>
#include <ranges>
#include <thread>
#include <unordered_map>

#include "support/support.hpp"

namespace test::call_test {
namespace {

using Vector = Ndarray<f32, Dyn>;

template <class D>
auto echo() {
  return make_function([](D value) { return value; });
}

}  // namespace

TEST_CASE("numbers narrow only within range") {
  CHECK(echo<i8>()(-128).value() == -128);
  CHECK(outcome(echo<i8>()(128)) ==
        "args[0]: must be -128 to 127, found 128; expected i8, got 128");
  CHECK(echo<i8>()(-129).error().code() == ErrorCode::range);
  CHECK(echo<u8>()(255).value() == 255);
  CHECK(cause(echo<u32>()(-1)) == "args[0]: must be 0 to 4294967295, found -1");
  CHECK(cause(echo<u64>()(-1)) == "args[0]: must be 0 to 18446744073709551615, found -1");
  CHECK(echo<u64>()(UINT64_MAX).value() == UINT64_MAX);
  CHECK(echo<i64>()(INT64_MIN).value() == INT64_MIN);
  CHECK(echo<i64>()(u64{1} << 63U).error().code() == ErrorCode::range);
  CHECK(echo<i4>()(-8).value() == -8);
  CHECK(cause(echo<i4>()(8)) == "args[0]: must be -8 to 7, found 8");
  CHECK(echo<bool>()(true).value());

  CHECK(echo<f64>()(3).value() == 3);
  CHECK(echo<f32>()(0.1).value() == 0.1F);
  CHECK(echo<f32>()(std::numeric_limits<f32>::max()).value() == std::numeric_limits<f32>::max());
  CHECK(cause(echo<f32>()(1e39)) == "args[0]: must not overflow f32, found 1e+39");
  CHECK(std::isinf(echo<f32>()(-HUGE_VAL).value()));
  CHECK(std::isnan(echo<f32>()(NAN).value()));
  CHECK(static_cast<f32>(echo<f16>()(65519).value()) == 65504);
  CHECK(echo<f16>()(65520).error().code() == ErrorCode::range);
  CHECK(static_cast<f32>(echo<bf16>()(bf16(1.5)).value()) == 1.5);
}

TEST_CASE("records nest, and are read by index, by key or by binding") {
  using Inner = SDict<Field<"x", Vector>, Field<"scale", f32>>;
  using In = SList<i32, STuple<Inner, Null>, SList<>>;
  using Out = SDict<Field<"sum", f32>, Field<"pair", STuple<Vector, Str>>>;
  const auto f = make_function([](In in) -> Owned<Out> {
    const auto& [count, tuple, nothing] = in;
    const Inner inner = get<0>(tuple);
    return {static_cast<f32>(count) + (get<"scale">(inner) * get<"x">(inner)(1)),
            {floats({7}), "done"}};
  });
  const std::vector<f32> x{1, 2};
  const auto check = [](const Owned<Out>& out) {
    CHECK(get<"sum">(out) == 7);
    const auto& [array, text] = get<"pair">(out);
    static_assert(std::is_same_v<decltype(array), const Owned<Vector>>);
    CHECK(array(0) == 7);
    CHECK(text == "done");
  };
  check(f(In(1, {Inner(Vector(x.data(), 2), 3), {}}, {})).value());
  check(f(In(1, {Inner{"scale"_a = 3.0F, "x"_a = Vector(x.data(), 2)}, {}}, {})).value());
  check(f(std::tuple(1, std::pair(std::tuple("scale"_a = 3, "x"_a = x), nullptr), std::tuple()))
            .value());
  check(f(std::tuple(1,
                     std::pair(SDict<Field<"scale", i32>, Field<"x", Owned<Vector>>>(3, floats(x)),
                               Null{}),
                     SList<>()))
            .value());
}

TEST_CASE("none, one or several results") {
  static_assert(std::is_same_v<Function<void()>::result_type, void>);
  static_assert(std::is_same_v<Function<Named<"y", Vector>()>::result_type, Owned<Vector>>);
  const auto f =
      make_function([](i32 x) -> Results<Named<"half", i32>, Owned<Vector>, Named<"odd", bool>> {
        return {x / 2, floats({1}), x % 2 != 0};
      });
  const auto [half, array, odd] = f(7).value();
  CHECK(half == 3);
  CHECK(array.size() == 1);
  CHECK(odd);
  CHECK_FALSE(get<"odd">(f(8).value()));
  CHECK(make_function([]() -> Named<"y", Owned<Vector>> { return floats({4}); })().value()(0) == 4);
  CHECK(make_function([] { return Null{}; })());
}

TEST_CASE("records convert by name where both have names, and never narrow") {
  static_assert(!std::is_convertible_v<SList<i64, i8>, SList<i8, i8>> &&
                std::is_convertible_v<SList<u8, i8>, SList<i64, f32>>);
  static_assert(!std::is_convertible_v<std::optional<i64>, Optional<i32>>);
  using LoHi = SList<Named<"lo", i32>, Named<"hi", i32>>;
  const SList<Named<"hi", i32>, Named<"lo", i32>> hi_lo(9, 1);
  CHECK(get<"lo">(LoHi(hi_lo)) == 1);
  const auto low =
      make_function([](LoHi range) -> Result<Results<i32, i32>> { return {get<0>(range), 0}; });
  CHECK(get<0>(low(hi_lo).value()) == 1);
}

TEST_CASE("keywords go in any order, and trailing Optionals may be left out") {
  const auto f =
      make_function([](i32 a, Named<"b", i32> b, Named<"c", Optional<i32>> c, Optional<Vector> d) {
        return (1000 * a) + (100 * *b) + (10 * c->value_or(9)) + (d ? d->size() : 9);
      });
  CHECK(f(1, 2, 3, std::vector<f32>(4)).value() == 1234);
  CHECK(f(1, 2).value() == 1299);
  CHECK(f(1, "c"_a = 3, "b"_a = 2).value() == 1239);
  CHECK(f(1, 2, std::nullopt, std::optional(std::vector<f32>(4))).value() == 1294);
  CHECK(f(1, 2, std::optional<i64>(), Tensor()).value() == 1299);
  CHECK(f(1, "b"_a = 1LL << 40).error().path() == "args.b");
}

TEST_CASE("Kwargs takes the other keywords, or a dict") {
  const auto f =
      make_function([](Named<"a", i32> a, Kwargs<Field<"x", i32>, Field<"y", Optional<i32>>> rest) {
        return (100 * *a) + (10 * get<"x">(rest)) + get<"y">(rest).value_or(9);
      });
  CHECK(f("y"_a = 3, "a"_a = 1, "x"_a = 2).value() == 123);
  CHECK(f(1, "x"_a = 2).value() == 129);
  CHECK(f(1, std::tuple("x"_a = 2)).value() == 129);
}

TEST_CASE("Optional results") {
  using Maybe = Optional<SList<Vector, i32>>;
  const auto f = make_function([](bool present) -> Owned<Maybe> {
    if (!present) return std::nullopt;
    return Owned<SList<Vector, i32>>(floats({1, 2}), 3);
  });
  CHECK_FALSE(f(false).value().has_value());
  const Owned<Maybe> some = f(true).value();
  const Maybe view = some;
  CHECK(get<0>(view.value_or(SList<Vector, i32>()))(1) == 2);
}

TEST_CASE("strings are bytes") {
  const auto twice =
      make_function([](Str text) { return Owned<Str>(std::string(text) + std::string(text)); });
  CHECK(twice("ab").value() == "abab");
  CHECK(twice(std::string("\0\xff", 2)).value() == std::string_view("\0\xff\0\xff", 4));
  CHECK(twice(std::string_view()).value().size() == 0);
  CHECK(twice(twice("x").value()).value() == "xxxx");
  CHECK(cause(twice(static_cast<const char*>(nullptr))) == "args[0]: must be a string, found null");
  CHECK(echo<Owned<Str>>()(std::string(50, 'k')).value() == std::string(50, 'k'));
  CHECK(make_function([] { return Owned<Str>(); })().value() == "");
}

TEST_CASE("ListOf takes any range, and comes back shared") {
  const auto sizes = make_function([](ListOf<ListOf<Vector>> groups) {
    Owned<ListOf<i64>> out;
    for (const auto group : groups) {
      for (const Vector x : group) out.push_back(x.size());
    }
    return out;
  });
  const auto collect = [](const Owned<ListOf<i64>>& list) {
    return std::vector<i64>(list.begin(), list.end());
  };
  using Floats = std::vector<f32>;
  CHECK(collect(sizes(std::vector<std::vector<Floats>>{{Floats(1), Floats(2)}, {}, {Floats(3)}})
                    .value()) == std::vector<i64>{1, 2, 3});
  CHECK(collect(sizes(std::make_tuple(std::tuple(floats({1}), Floats(4)))).value()) ==
        std::vector<i64>{1, 4});
  CHECK(sizes(Owned<ListOf<ListOf<Vector>>>()).value().empty());

  // Temporaries that a range gives live until the call ends, far beyond the inline room too.
  const auto total = make_function([](ListOf<Vector> all) {
    f32 sum = 0;
    for (const Vector x : all) sum += x(0);
    return sum;
  });
  CHECK(total(std::views::iota(0, 1000) |
              std::views::transform([](int i) { return Floats{static_cast<f32>(i)}; }))
            .value() == 499500);

  Owned<ListOf<Vector>> list{floats({1}), floats({2})};
  const auto same = echo<Owned<ListOf<Vector>>>()(list).value();
  list.push_back(floats({3}));
  CHECK(list.size() == 3);
  CHECK(same.size() == 2);
  CHECK(same[1].data() == list[1].data());
  CHECK(echo<Owned<ListOf<Vector>>>()(std::vector{floats({5})}).value()[0](0) == 5);
}

TEST_CASE("a list whose items differ in layout from the slot's is repacked") {
  const Owned<ListOf<SDict<Field<"a", i32>, Field<"b", i32>>>> list{{1, 2}};
  CHECK(make_function([](ListOf<SDict<Field<"b", i64>, Field<"a", i64>>> in) {
          return get<"b">(in[0]);
        })(list)
            .value() == 2);
}

TEST_CASE("DictOf takes any keys, in any order") {
  const auto doubled = make_function([](DictOf<i32> in) {
    Owned<DictOf<i32>> out;
    for (const auto [key, value] : in) out.set(key, 2 * value);
    return out;
  });
  std::unordered_map<std::string, i64> many;
  for (int i = 0; i < 300; ++i) many["k" + std::to_string(i)] = i;
  auto out = doubled(many).value();
  CHECK(out.size() == 300);
  CHECK(out.at("k123").value() == 246);
  CHECK(outcome(out.at("k")) == "missing key \"k\" in a dict of 300 keys");
  out.set("k123", 1);
  CHECK(doubled(out).value().at("k123").value() == 2);
  CHECK(doubled(std::tuple("z"_a = 1, "a"_a = 2)).value().contains("z"));
  CHECK(doubled(std::map<std::string, int>()).value().empty());
  CHECK(doubled(std::map<std::string, i64>{{"a\n", 1LL << 40}}).error().path() ==
        "args[0][\"a\\x0a\"]");
  CHECK(cause(doubled(std::vector<std::pair<std::string, int>>{{"a", 1}, {"a", 2}})) ==
        "args[0]: keys must be strings in ascending order, each once, found \"a\" out of place");
}

TEST_CASE("a Handle is counted and type-checked") {
  struct Session {
    std::shared_ptr<int> alive;
    int steps = 0;
  };
  using H = Handle<Session, "test.Session">;
  const auto alive = std::make_shared<int>();
  H kept;
  const auto open = make_function([&alive] { return H::make(Session{alive}); });
  const auto step = make_function([&kept](const H& session, SList<H> nested) {
    kept = get<0>(nested);
    return ++session->steps;
  });
  {
    const H session = open().value();
    CHECK(step(session, std::tie(session)).value() == 1);
    CHECK(step(Handle<void, "test.Session">(session), std::tie(session)).value() == 2);
    CHECK(echo<H>()(session).value().get() == session.get());
    CHECK(echo<Owned<ListOf<H>>>()(std::vector{session}).value()[0].get() == session.get());
  }
  CHECK(kept->steps == 2);
  kept = {};
  CHECK(alive.use_count() == 1);
  CHECK(cause(step(H(), std::tuple(H()))) == "args[0]: must be a handle, found null");
  CHECK(cause(make_function([] { return H(); })()) == "results[0]: must be a handle, found null");

  const auto unwrap = make_function([](Any value) { return cause(as<H>(value)); });
  CHECK(unwrap(Handle<int, "other">::make(1)).value() ==
        "value: handle type must be \"test.Session\", found \"other\"");
}

TEST_CASE("Any carries every kind, unchecked until it is read") {
  const auto kind = make_function([](Any value) { return value.kind(); });
  CHECK(kind(nullptr).value() == ValueKind::null);
  CHECK(kind(true).value() == ValueKind::boolean);
  CHECK(kind(UINT64_MAX).value() == ValueKind::integer);
  CHECK(kind(std::optional(1.5)).value() == ValueKind::floating);
  CHECK(kind("text").value() == ValueKind::string);
  CHECK(kind(Sample({-1}).dl).value() == ValueKind::tensor);
  CHECK(kind(std::tuple(1, "two")).value() == ValueKind::list);
  CHECK(kind(std::map<std::string, int>()).value() == ValueKind::dict);
  CHECK(kind(Handle<int, "int">::make(1)).value() == ValueKind::handle);

  const Owned<Any> kept =
      echo<Owned<Any>>()(std::tuple("list"_a = std::vector{1, 2}, "array"_a = floats({3}),
                                    "text"_a = std::string("t")))
          .value();
  const auto dict = as<DictOf<Any>>(kept).value();
  CHECK(as<std::vector<i32>>(dict.at("list").value()).value() == std::vector{1, 2});
  CHECK(as<Vector>(dict.at("array").value()).value()(0) == 3);
  CHECK(as<Str>(dict.at("text").value()).value() == "t");
  CHECK(outcome(as<i32>(kept)) ==
        "value: must be an integer, found a dict; expected i32, got a dict of 3 keys");
  CHECK(echo<Owned<Any>>()(std::tuple(Tensor::borrow(Sample({1}).dl).value())).error().code() ==
        ErrorCode::access);
}

TEST_CASE("many threads share one function and one tensor") {
  const auto f = echo<Owned<Vector>>();
  const Sample x({3});
  int deletions = 0;
  std::vector<int> right(4);
  {
    const Tensor tensor = counted(x.dl, deletions);
    std::vector<std::thread> threads;
    threads.reserve(right.size());
    for (int& count : right) {
      threads.emplace_back([&count, f, &tensor] {
        for (int i = 0; i < 2000; ++i) count += f(tensor).value()(2) == 2 ? 1 : 0;
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
  CHECK(right == std::vector<int>(4, 2000));
  CHECK(deletions == 1);
}

TEST_CASE("a callee can return a vector as a ListOf, and a number as an Any") {
  const auto list =
      make_function([]() -> Owned<ListOf<Str>> { return std::vector<std::string>{"a", "b"}; })()
          .value();
  CHECK((list.size() == 2 && list[1] == "b"));
  const auto any = make_function([]() -> Owned<Any> { return 3; })().value();
  CHECK(as<i32>(any).value() == 3);
}

}  // namespace test::call_test
