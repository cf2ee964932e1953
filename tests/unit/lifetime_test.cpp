// Code that looks ordinary must not read what has gone or changed. The sanitizers run these too.
// compile_fail/lifetimes.cpp has the cases that can only be warned of.

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <tuple>

#include "support/support.hpp"

namespace test::lifetime_test {
namespace {

using V = Ndarray<f32, Dyn>;

struct Options {
  f32 eps;
};

auto options_for(f32 eps) { return std::tuple("eps"_a = eps); }

auto request_for(const std::vector<f32>& data, std::string_view text) {
  const V x(data.data(), data.size());
  Options options{2};
  std::optional<i32> limit = 3;
  auto more = options_for(4);
  return std::tuple("x"_a = x, "text"_a = text, "options"_a = options, "limit"_a = limit,
                    "more"_a = more);
}

Result<Function<i32(i32)>> new_identity() {
  return make_function([held = std::vector<i32>{1}](i32 x) { return x * held[0]; });
}

Result<Owned<V>> new_array() { return floats({1, 2, 3}); }

// These two are passed as a view of what they own.
class Image {
 public:
  V view() const { return V(pixels_.data(), pixels_.size()); }

 private:
  std::vector<f32> pixels_{1, 2, 3};
};
class Thumbnail {
 public:
  V view() const { return V(pixels_.data(), pixels_.size()); }

 private:
  std::array<f32, 3> pixels_{1, 2, 3};
};
// And this as a temporary that owns.
class File {};

}  // namespace
}  // namespace test::lifetime_test

template <class T>
  requires(std::is_same_v<T, test::lifetime_test::Image> ||
           std::is_same_v<T, test::lifetime_test::Thumbnail>)
struct tabi::Marshal<T> {
  static auto pack(const T& image) { return image.view(); }
};
template <>
struct tabi::Marshal<test::lifetime_test::File> {
  static test::lifetime_test::Image pack(test::lifetime_test::File /*file*/) { return {}; }
};

namespace test::lifetime_test {

TEST_CASE("a Value keeps the temporary that its tensors are views of") {
  f32 sum = 0;
  const Allocations allocations;
  {
    const File file;
    const Value all[] = {to_value(Image()).value(), to_value(Thumbnail()).value(),
                         to_value(file).value(),
                         to_value(std::vector<Image>(2))->as<List>().value()[1]};
    for (const Value& value : all) sum += value.as<V>().value()(0);
  }
  const std::ptrdiff_t leaked = allocations.live();
  CHECK(sum == 4);
  CHECK(leaked == 0);
  // It may still be a view of something else, so no callee may keep it.
  CHECK(!to_value(Image())->as<Owned<V>>());
}

TEST_CASE("a temporary Result gives the members of a struct that has no owner in it") {
  struct Node {
    std::vector<Node> children;
    int number;
  };
  CHECK(Result<Node>(Node{{}, 3})->number == 3);
  STATIC_CHECK(detail::ExposesOwner<std::pair<int, Value>>::value);
  STATIC_CHECK(detail::ExposesOwner<std::vector<Optional<Owned<V>>>>::value);
}

TEST_CASE("a keyword keeps the value that a small variable had") {
  const auto first_eps = make_function([](const std::vector<Options>& all) { return all[0].eps; });
  f32 eps = 1;
  const std::vector all{std::tuple("eps"_a = eps)};
  eps = 4;
  CHECK(first_eps(all).value() == 1);
  CHECK(first_eps(std::vector{options_for(eps)}).value() == 4);

  struct Request {
    V x;
    Str text;
    Options options;
    Optional<i32> limit;
    Options more;
  };
  const auto digits = make_function([](const Request& r) {
    return std::to_string(static_cast<int>(r.x(0))) + std::string(r.text) +
           std::to_string(static_cast<int>((100 * r.options.eps) + r.more.eps) +
                          (10 * r.limit.value()));
  });
  const std::vector<f32> data{1};
  const auto request = request_for(data, "-");
  CHECK(digits(request).value() == "1-234");
}

TEST_CASE("a keyword still writes to the variable that is an output, or holds an array") {
  using Pair = Ndarray<f32, 2, Writable>;
  struct Holder {
    std::array<f32, 2> x;
  };
  const auto f = make_function([](Named<"a", Pair> a, Named<"b", SDict<Field<"x", Pair>>> b) {
    a(0) = get<"x">(*b)(0) = 7;
    return Results<Named<"n", i32>, Named<"flag", bool>>(5, true);
  });
  std::array<f32, 2> a{};
  Holder b{};
  i32 n;
  bool flag;
  REQUIRE(outcome(f.into("flag"_a = flag, "n"_a = n)("a"_a = a, "b"_a = b)) == "ok");
  CHECK(std::tuple(a[0], b.x[0], n, flag) == std::tuple(7.0F, 7.0F, 5, true));
}

TEST_CASE("a NamedValue owns its key, and pairs of a string_view still serve") {
  const DynFunction f(make_function([](Named<"past_key_values.layer.0", i32> x) { return *x; }));
  std::vector<NamedValue> keywords;
  keywords.emplace_back("past_key_values.layer." + std::to_string(0), 5);
  keywords.reserve(100);
  const std::vector<NamedValue> copies = std::exchange(keywords, {});
  CHECK(*f.call({}, copies)->as<i32>() == 5);

  const std::vector<std::pair<std::string_view, Value>> views(copies.begin(), copies.end());
  CHECK(*f.call({}, views)->as<i32>() == 5);
  const Dict dict{copies[0]};
  keywords.assign(dict.begin(), dict.end());
  keywords[0].first = std::string(keywords[0].first) + '!';
  CHECK(keywords[0].first == "past_key_values.layer.0!");
  NamedValue("short", 1).first.swap(keywords[0].first);
  CHECK(keywords[0].first == "short");

  const Allocations allocations;
  CHECK(f.call({}, {{"past_key_values.layer.0", 5}}));
  CHECK(allocations.count() == 0);
}

TEST_CASE("with and into keep a temporary Function") {
  const auto by_value = new_identity().value().with({});
  const auto by_arrow = new_identity()->with({});
  CHECK(by_value(3).value() == 3);
  CHECK(by_arrow(3).value() == 3);

  i32 outputs[3]{};
  const auto first = new_identity().value().into(outputs[0]);
  const auto second = new_identity()->into(outputs[1]).with({});
  const auto third = new_identity()->with({}).into(outputs[2]);
  CHECK((first(1) && second(2) && third(3)));
  CHECK(std::vector(outputs, outputs + 3) == std::vector{1, 2, 3});
}

TEST_CASE("a loop may run over part of a temporary Result") {
  f32 sum = 0;
  for (const f32 v : new_array()->flat()) sum += v;
  CHECK(sum == 6);
  for (const f32 v : new_array()->flat().subspan(1).first(1)) sum += v;
  CHECK(sum == 8);
  CHECK(*std::ranges::max_element(new_array()->flat()) == 3);

  i64 size = 1;
  for (const i64 extent : Tensor::empty(dtype_of<f32>, {2, 3})->shape()) size *= extent;
  for (const i64 extent : as<Owned<Ndarray<f32, AnyRank>>>(floats({1, 2}))->shape()) size *= extent;
  CHECK(size == 12);

  std::string names;
  const auto one = make_function([] {}, "a function with a long name");
  for (const Callee& callee : Module::of("", {one.callee()})->functions()) names += callee.name();
  CHECK(names == "a function with a long name");

  const auto maybe =
      make_function([]() -> Owned<Optional<ListOf<i32>>> { return Owned<ListOf<i32>>{1, 2}; });
  i32 total = 0;
  for (const i32 item : *maybe().value()) total += item;
  for (const i32 item : maybe().value().value()) total += item;
  CHECK(total == 6);
}

TEST_CASE("a view of a List that has changed is refused when it is passed on") {
  List list{floats({1, 2})};
  const Tensor bytes = Tensor::empty(dtype_of<u8>, {1000}).value();
  const auto same = accepts<ListOf<V>>();
  const auto other = accepts<ListOf<Ndarray<f32, Dim<"n">, Aligned<8>>>>();
  const auto nested = accepts<STuple<Optional<ListOf<V>>>>();
  const DynFunction f(make_function([&](ListOf<V> view) {
    CHECK((same(view) && other(view) && nested(std::tuple(view))));
    list.set(0, bytes);
    CHECK(cause(same(view)) == "args[0][0]: element type must be f32, found u8");
    CHECK(cause(other(view)) == "args[0][0]: element type must be f32, found u8");
    CHECK(cause(nested(std::tuple(view))) == "args[0][0][0]: element type must be f32, found u8");
    list.set(0, 5);
    CHECK(cause(other(view)) == "args[0][0]: must be an array, found an integer");
  }));
  CHECK(f.call({list}));

  Dict dict{{"k", floats({1})}};
  const auto aligned = accepts<DictOf<Ndarray<f32, Dyn, Aligned<8>>>>();
  const DynFunction g(make_function([&](DictOf<V> view) {
    CHECK(aligned(view));
    dict.set("k", bytes);
    CHECK(cause(aligned(view)) == "args[0][\"k\"]: element type must be f32, found u8");
  }));
  CHECK(g.call({dict}));
}

}  // namespace test::lifetime_test
