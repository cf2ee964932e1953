#include <map>
#include <variant>

#include "support/faults.hpp"
#include "support/support.hpp"

namespace test::either_test {
namespace {

constexpr auto M = Dim<"m">;
template <auto Extent>
using V = Ndarray<f32, Extent>;

std::vector<f32> v(std::size_t size) { return std::vector<f32>(size); }

struct Point {
  i32 x, y;
};

}  // namespace

TEST_CASE("the callee gets the first alternative that fits what the other arguments bind") {
  const auto f = make_function(
      [](Either<V<M>, V<N>, f32> scale, Ndarray<f32, M, N> /*x*/) { return scale.index(); });
  const Sample x({2, 3});
  CHECK(f(v(2), x.dl).value() == 0);
  CHECK(f(v(3), x.dl).value() == 1);
  CHECK(f(v(2), Sample({2, 2}).dl).value() == 0);
  CHECK(f(1.5, x.dl).value() == 2);
  CHECK(f(1, x.dl).value() == 2);
  // An empty array takes the slow way.
  CHECK(f(v(0), Sample({2, 0}).dl).value() == 1);
  CHECK(f(std::variant<f32, std::vector<f32>>(v(3)), x.dl).value() == 1);

  const Error error = f(v(4), x.dl).error();
  CHECK(error.message() ==
        "args[0]: must fit an alternative; as f32[m], axis 0 (m) must be 2 as in args[1] axis 0, "
        "found 4; "
        "and as f32[n], axis 0 (n) must be 3 as in args[1] axis 1, found 4; "
        "and as f32, must be a float, found an array; got f32[4]");
  CHECK(error.code() == ErrorCode::shape);
}

TEST_CASE("an alternative that fails binds nothing") {
  const auto f = make_function([](Either<Ndarray<f32, N, 4>, Ndarray<f32, Dyn, N>> /*x*/,
                                  Where<N> dims) { return dims[N]; });
  CHECK(f(Sample({2, 4}).dl).value() == 2);
  CHECK(f(Sample({2, 5}).dl).value() == 5);

  const auto g = make_function(
      [](Either<V<N>, V<M>> x, Where<N % 2 == 0, M % 3 == 0> /*dims*/) { return x.index(); });
  CHECK(g(v(4)).value() == 0);
  CHECK(g(v(3)).value() == 1);
  CHECK(
      outcome(g(v(5))) ==
      "args[0]: must fit an alternative; as f32[n], n % 2 == 0 fails: n = 5, from args[0] axis 0; "
      "and as f32[m], m % 3 == 0 fails: m = 5, from args[0] axis 0; got f32[5]");
}

TEST_CASE("what one Either binds holds for the next, and for an expression that was open") {
  using Scale = Either<f32, V<N>>;
  const auto f = accepts<V<N + M>, Scale, Scale, Where<M <= 2>>();
  CHECK(outcome(f(v(9), 1.0F, 1.0F)) == "ok");
  CHECK(outcome(f(v(5), v(3), v(3))) == "ok");
  CHECK(f(v(5), v(3), v(4)).error().path() == "args[2]");
  CHECK(outcome(f(v(6), 1.0F, v(3))) == "m <= 2 fails: m = 3, from args[0] axis 0");
}

TEST_CASE("alternatives may be containers, at any depth") {
  using Cache = Either<Ndarray<f32, 2, N>, STuple<V<N>, V<N>>, Point, Null>;
  const auto f = make_function([](ListOf<Cache> all) {
    std::string seen;
    for (const Cache& cache : all) seen += std::to_string(cache.index());
    return all.size() == 4 ? seen + std::to_string(std::get<Point>(all[2]).y) : seen;
  });
  const Sample both({2, 3});
  CHECK(f(std::tuple(both.dl, std::pair(v(3), v(3)), Point{1, 7}, nullptr)).value() == "01237");
  CHECK(outcome(f(std::tuple(both.dl, std::pair(v(3), v(4)))))
            .find("as (f32[n], f32[n]), args[0][1][1] axis 0 (n) must be 3 as in args[0][0] axis "
                  "1, found 4;") != std::string::npos);

  const DynFunction dynamic(f);
  const Tensor three = Tensor::empty(dtype_of<f32>, {3}).value();
  const Value lists = List{List{1, 2, 3}, List{4, 5, 6}};
  CHECK(dynamic.call({List{lists, List{three, three}, Dict{{"y", 7}, {"x", 1}}, nullptr}})
            ->as<std::string>()
            .value() == "01237");
  CHECK(cause(dynamic.call({List{Dict{{"x", 1}}}})) == R"(args[0][0]: missing key "y")");
}

TEST_CASE("a record comes before a list that fits too, and only its length rules it out") {
  const auto f = make_function([](Either<SList<i32, i32>, ListOf<i32>> x) { return x.index(); });
  CHECK(f(std::vector<i32>{1, 2}).value() == 0);
  CHECK(f(std::vector<i32>{1, 2, 3}).value() == 1);
}

TEST_CASE("strides alone can tell alternatives apart") {
  using Matrix = Either<Ndarray<f32, M, N, Strides<Dyn, 1>>, Ndarray<f32, M, N, Strides<1, Dyn>>>;
  const auto f = make_function([](STuple<Matrix> x) { return get<0>(x).index(); });
  CHECK(f(std::tuple(Sample({2, 3}).dl)).value() == 0);
  CHECK(f(std::tuple(Sample({2, 3}).with_strides({1, 2}))).value() == 1);
}

TEST_CASE("a float is not rounded for an alternative if a wider one follows") {
  const auto f = make_function([](Either<f16, f32, f64> x) { return x.index(); });
  CHECK(std::vector{*f(0.5), *f(2049.0), *f(0.1F), *f(0.1), *f(2049)} ==
        std::vector<std::size_t>{0, 1, 1, 2, 1});
  CHECK(DynFunction(f).call({16777217})->as<int>().value() == 2);
  CHECK(as<Either<f32, f64>>(0.1)->index() == 1);
  CHECK(as<Either<f32, bool, f16>>(0.1)->index() == 0);
  const auto lists = make_function([](Either<ListOf<f16>, ListOf<f64>> x) { return x.index(); });
  CHECK(std::pair(*lists(std::vector{1.0}), *lists(std::vector{1.0, 2049.0})) ==
        std::pair<std::size_t, std::size_t>(0, 1));
}

TEST_CASE("integers stay integers at any depth, if an alternative takes them so") {
  const auto chosen = []<class... A>(Either<A...>* /*slot*/, const auto& given) {
    const auto f = make_function([](Either<A...> x) { return x.index(); });
    const Value value = to_value(given).value();
    CHECK(DynFunction(f).call({value})->template as<std::size_t>().value() == *f(given));
    return *f(given);
  };
  Either<ListOf<f32>, ListOf<i64>>* const lists = nullptr;
  CHECK(chosen(lists, std::vector<i64>{16777217, 2}) == 1);
  CHECK(chosen(lists, std::tuple(1, 2)) == 1);
  CHECK(chosen(lists, std::tuple(1, 2.5)) == 0);
  Either<ListOf<i64>, ListOf<f32>>* const reversed = nullptr;
  CHECK(chosen(reversed, std::vector{0.5F}) == 1);
  Either<STuple<f32, f32>, STuple<i64, Optional<i64>>, ListOf<Str>>* const pairs = nullptr;
  CHECK(chosen(pairs, std::tuple(1, 2)) == 1);
  CHECK(chosen(pairs, std::tuple(1.5, 2)) == 0);
  Either<DictOf<ListOf<f32>>, DictOf<ListOf<i32>>>* const dicts = nullptr;
  CHECK(chosen(dicts, std::map<std::string, std::vector<i32>>{{"a", {1}}}) == 1);
  Either<ListOf<SDict<Field<"x", f32>, Field<"y", f32>>>, ListOf<Point>>* const points = nullptr;
  CHECK(chosen(points, std::vector{Point{1, 2}}) == 1);
  Either<DTypeOf<TypeVar<"T">>, Str>* const words = nullptr;
  CHECK(chosen(words, std::string("f16")) == 1);

  Either<ListOf<f32>, ListOf<u8>, ListOf<Extent<N>>, Ndarray<i32, 3>>* const narrow = nullptr;
  CHECK(chosen(narrow, std::vector{300, -1}) == 0);
}

TEST_CASE(
    "a number is converted sooner than an array, and a host array is not sent away for a tie") {
  const auto chosen = []<class... A>(Either<A...>* /*slot*/, const Value& value) {
    const DynFunction f(make_function([](Either<A...> x) { return x.index(); }));
    return f.call({value})->template as<int>().value();
  };
  using OnGpu = Ndarray<f32, Dyn, Cuda>;
  Sample sample({3});
  const DLTensor spaced = sample.with_strides({2});
  Either<STuple<f32, V<Dyn>>, STuple<f32, Ndarray<f32, Dyn, Strided>>>* const pairs = nullptr;
  CHECK(chosen(pairs, List{1, to_value(spaced).value()}) == 1);
  Either<OnGpu, ListOf<f32>>* const lists = nullptr;
  CHECK(chosen(lists, List{1, 2.5}) == 1);
  Either<Ndarray<f64, Dyn>, OnGpu>* const cast = nullptr;
  CHECK(chosen(cast, tensor_of<f32>({1}, {1})) == 0);
  Either<OnGpu, V<Dyn>>* const gathered = nullptr;
  CHECK(chosen(gathered, to_value(spaced).value()) == 1);
}

TEST_CASE("the runtime path converts only if no alternative fits as it is") {
  const DynFunction f(
      make_function([](Either<V<Dyn>, Ndarray<f64, Dyn>, f32, i64> x) { return x.index(); }));
  const auto chosen = [&](const Value& value) { return f.call({value})->as<int>().value(); };
  CHECK(chosen(tensor_of<f64>({1}, {1})) == 1);
  CHECK(chosen(tensor_of<i16>({1}, {1})) == 0);
  CHECK(chosen(tensor_of<i32>({1}, {16777217})) == 1);
  CHECK(chosen(List{1, 2}) == 1);
  CHECK(chosen(2.5) == 2);
  CHECK(chosen(2) == 3);
  CHECK(f.call({"x"}).error().code() == ErrorCode::type);
  CHECK(!f.with(Convert::never).call({List{1, 2}}));
}

TEST_CASE("an Either can be a result, and a std::variant can stand for one") {
  using Reply = Either<Point, Owned<V<Dyn>>, std::string>;
  const auto f = make_function([](const std::variant<i32, std::string>& x) -> Reply {
    if (x.index() == 1) return std::get<1>(x);
    if (std::get<0>(x) < 0) return Point{1, 2};
    return Owned<V<Dyn>>(floats({1, 2, 3}));
  });
  CHECK(std::get<2>(f("text").value()) == "text");
  CHECK(std::get<0>(f(-1).value()).y == 2);
  CHECK(std::get<1>(f(1).value())(2) == 3);
  CHECK(DynFunction(f).call({-1})->as<Dict>()->at("y")->as<int>().value() == 2);
  Reply kept;
  CHECK(outcome(f.into(kept)(1)) == "ok");
  CHECK(kept.index() == 1);
#ifdef __cpp_exceptions
  CHECK(fail_each_allocation([&] { return f(-1); }) != 0);
#endif
}

TEST_CASE("a malformed value fits no alternative") {
  const Callee f = accepts<Either<SList<i32, i32>, ListOf<f32>, V<N>>>().callee();
  TabiValue items[] = {integer(1), {TABI_STRING, 0, {.record = nullptr}}, {}};
  TabiList list{items, 3};
  CHECK(call_raw(f, {{TABI_LIST, 0, {.list = &list}}})
            .starts_with(
                "args[0]: must fit an alternative; as [i32, i32], must have 2 items, found 3;"));
  CHECK(call_raw(f, {{TABI_TENSOR, 0, {.record = nullptr}}})
            .starts_with("args[0]: must be a well-formed value"));
}

}  // namespace test::either_test
