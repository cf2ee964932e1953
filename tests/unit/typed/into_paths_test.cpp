// The fast paths of `into` and of the runtime path must do just what the general ones do.

#include <algorithm>
#include <numeric>
#include <random>

#include "support/support.hpp"
#include "support/tagging_allocator.hpp"

namespace test::into_paths_test {
namespace {

using Vector = Ndarray<f32, N>;
using Buffer = Ndarray<f32, N, Writable>;

// One element at a time, so that any overlap would show.
void reverse_and_add(Vector x, Vector y, Buffer to) {
  for (i64 i = 0; i < x.size(); ++i) to(i) = 0, to(i) = x(x.size() - 1 - i) + y(i);
}

i32 flat(Vector x, Vector y, Out<Vector> a, Out<Vector> b) {
  return reverse_and_add(x, y, a), reverse_and_add(y, x, b), 7;
}

Results<i32, Owned<Vector>, Owned<Vector>> returned(Vector x, Vector y) {
  const auto a = empty<Vector>(x.size());
  const auto b = empty<Vector>(x.size());
  return reverse_and_add(x, y, a), reverse_and_add(y, x, b),
         Results<i32, Owned<Vector>, Owned<Vector>>{7, a, b};
}

std::vector<f32> counting(std::size_t size) {
  std::vector<f32> all(size);
  std::iota(all.begin(), all.end(), 1.0F);
  return all;
}

}  // namespace

TEST_CASE("outputs get the same values wherever they lie, and are refused in the same words") {
  const auto with_outs = make_function(flat);
  const auto with_results = make_function(returned);
  const DynFunction general(with_results);
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    const auto size = static_cast<i64>(random() % 4);
    const i64 last_size = random() % 8 == 0 ? size + 1 : size;
    const std::size_t at[] = {random() % 12, random() % 12, random() % 6, 6 + 3 + (random() % 6)};
    const auto run = [&](const auto& call) {
      std::vector<f32> memory = counting(20);
      i32 number = 0;
      const std::string said =
          call(number, Vector(&memory[at[0]], size), Vector(&memory[at[1]], size),
               Buffer(&memory[at[2]], size), Buffer(&memory[at[3]], last_size));
      return std::tuple(said, number, memory);
    };
    const auto dynamic = [](const DynFunction& f) {
      return [f](i32& number, auto x, auto y, auto a, auto b) {
        const Result<Value> all = f.into({nullptr, to_value(a).value(), to_value(b).value()})
                                      .call({to_value(x).value(), to_value(y).value()});
        if (all) number = all->as<List>().value()[0].as<i32>().value();
        return outcome(all);
      };
    };
    const auto expected = run(dynamic(general));
    CHECK(run([&](i32& n, auto x, auto y, auto a, auto b) {
            return outcome(with_outs.into(n, a, b)(x, y));
          }) == expected);
    CHECK(run([&](i32& n, auto x, auto y, auto a, auto b) {
            return outcome(with_results.into(n, a, b)(x, y));
          }) == expected);
    CHECK(run([&](i32& n, auto x, auto y, auto a, auto b) {
            return outcome(with_outs.into(n, a, to_value(b)->template as<Tensor>().value())(x, y));
          }) == expected);
    CHECK(run(dynamic(DynFunction(with_outs))) == expected);
  }
}

TEST_CASE("an output is not written in place over an array in an Either, an Any or a DictOf") {
  const auto reversed = [](const auto& f, const auto& wrap) {
    std::vector<f32> memory = counting(6);
    const Vector x(memory.data(), 3);
    CHECK(outcome(f.into(Buffer(memory.data(), 3))(3, wrap(x))) == "ok");
    CHECK(outcome(f.into(Buffer(&memory[3], 3))(3, wrap(x))) == "ok");
    return memory;
  };
  static constexpr auto reverse = [](Vector x, Buffer to) {
    for (i64 i = 0; i < x.size(); ++i) to(i) = x(x.size() - 1 - i);
  };
  const auto as_is = [](Vector x) { return x; };
  const std::vector<f32> expected{3, 2, 1, 1, 2, 3};
  CHECK(reversed(make_function([](Extent<N>, Either<f32, Vector> x, Out<Vector> y) {
                   reverse(std::get<1>(x), y);
                 }),
                 as_is) == expected);
  CHECK(reversed(make_function(
                     [](Extent<N>, Any x, Out<Vector> y) { reverse(as<Vector>(x).value(), y); }),
                 as_is) == expected);
  CHECK(reversed(make_function([](Extent<N>, DictOf<Vector> x, Out<Vector> y) {
                   reverse(x.at("x").value(), y);
                 }),
                 [](Vector x) { return std::tuple("x"_a = x); }) == expected);
}

TEST_CASE("of two outputs, only the one that overlaps an argument is copied to") {
  std::vector<f32> memory = counting(6);
  std::vector<const f32*> written;
  const auto f = make_function([&](Vector x, Out<Vector> a, Out<Vector> b) {
    reverse_and_add(x, x, a), reverse_and_add(x, x, b);
    written = {a.data(), b.data()};
  });
  REQUIRE(f.into(Buffer(&memory[1], 2), Buffer(&memory[4], 2))(Vector(memory.data(), 2)));
  CHECK(memory == std::vector<f32>{1, 3, 3, 4, 3, 3});
  CHECK((written[0] != &memory[1] && written[1] == &memory[4]));
}

TEST_CASE("a list of outputs is written in place just if none of them meets anything else") {
  bool in_place = false;
  std::vector<f32> memory(400);
  const auto f = make_function([&](ListOf<Vector> /*all*/, Out<ListOf<Vector>> outs) {
    in_place = std::ranges::all_of(outs, [&](auto y) {
      return y.data() >= memory.data() && y.data() < memory.data() + memory.size();
    });
  });
  std::mt19937 random(2);
  int apart_count = 0;
  for (int round = 0; round < 600; ++round) {
    // In order, rising or falling, or not; in turn with the arguments, or not.
    const std::size_t count = 1 + (random() % 20);
    std::vector<std::size_t> at(2 * count);
    for (std::size_t i = 0; i < at.size(); ++i)
      at[i] = 3 * (round % 2 == 0 ? i : (2 * (i % count)) + (i / count));
    if (round % 3 == 1) std::ranges::reverse(at);
    if (round % 3 == 2) std::ranges::shuffle(at, random);
    if (random() % 2 == 0) at[random() % at.size()] = random() % (3 * at.size());
    std::vector<Vector> args;
    std::vector<Buffer> outputs;
    bool apart = true;
    for (std::size_t i = 0; i < count; ++i) {
      args.emplace_back(&memory[at[i]], 3);
      outputs.emplace_back(&memory[at[count + i]], 3);
      for (std::size_t j = 0; j < count + i; ++j)
        apart = apart && (at[j] + 3 <= at[count + i] || at[count + i] + 3 <= at[j]);
    }
    REQUIRE(outcome(f.into(outputs)(args)) == "ok");
    CHECK(in_place == apart);
    apart_count += apart ? 1 : 0;
  }
  CHECK((apart_count > 200 && apart_count < 500));
}

TEST_CASE(
    "an output that is not just what the callee would allocate is refused before the call, or "
    "copied to") {
  int calls = 0;
  using T = TypeVar<"T", f32, i32>;
  const auto f = make_function(
      [&calls](Optional<Ndarray<T, N, AnyDevice>> /*x*/, Out<Ndarray<T, 2 * N, AnyDevice>> y) {
        ++calls;
        return y.device().device_type;
      });
  DLDeviceType seen{};
  Sample x({2});
  CHECK(f.into(seen, Sample({5}).dl)(x.dl).error().code() == ErrorCode::shape);
  CHECK(f.into(seen, Sample({4}, dtype_of<i32>).dl)(x.dl).error().code() == ErrorCode::type);
  CHECK(f.into(seen, Tensor::empty(dtype_of<f32>, {4})->read_only())(x.dl).error().code() ==
        ErrorCode::access);
  CHECK(f.into(seen, Tensor())(x.dl).error().code() == ErrorCode::type);
  CHECK(f.into(seen, Sample({4}).dl)(nullptr).error().code() == ErrorCode::shape);
  CHECK(calls == 0);

  const TaggingAllocator allocator;
  CHECK(outcome(f.with({.allocator = &allocator}).into(seen, Sample({4}).dl)(x.on(cuda0))) == "ok");
  CHECK((calls == 1 && seen == kDLCUDA));
  CHECK(outcome(f.with({.device = {kDLCPU, 0}, .allocator = &allocator})
                    .into(seen, Sample({4}).on(cuda0))(x.dl)) == "ok");
  CHECK(seen == kDLCPU);
}

TEST_CASE("a kernel that fails runs once, and its caller keeps its outputs") {
  int calls = 0;
  const auto f = make_function(
      [&calls](Vector /*x*/, Out<Vector> /*y*/) -> Result<void> { return ++calls, Error("no"); });
  const Tensor x = floats({1}).tensor();
  const Tensor y = floats({2}).tensor();
  CHECK(outcome(f.into(y)(x)) == "no");
  CHECK(outcome(DynFunction(f).into({y}).call({x})) == "no");
  CHECK(outcome(DynFunction(f).call({x})) == "no");
  CHECK(outcome(DynFunction(f).call({List{1}})) == "no");
  CHECK(calls == 4);
  CHECK(y.size() == 1);
}

TEST_CASE("the runtime path has one answer, whichever way a call takes") {
  const DynFunction either(
      make_function([](Either<DTypeOf<TypeVar<"T">>, Str> x, f32 /*y*/) { return x.index(); }));
  CHECK(either.call({"f16", 1.0})->as<int>().value() == either.call({"f16", 1})->as<int>().value());
  const DynFunction leaves(make_function([](Either<f32, i32, Vector> x) { return x.index(); }));
  CHECK(leaves.call({1})->as<int>().value() == 1);
  CHECK(leaves.call({i64{1} << 40})->as<int>().value() == 0);
  CHECK(leaves.call({List{1, 2}})->as<int>().value() == 2);
  const auto copy = make_function([](Vector /*x*/, Out<Vector> /*y*/) {});
  const DynFunction loose = bind_function(copy.callee(), signature_of<Any(Vector)>()).value();
  CHECK(loose.into({floats({1})}).call({floats({1})}).error().code() == ErrorCode::type);
}

TEST_CASE("a wrapper that copies a function's record gets no tentative call") {
  static const auto inner = make_function([](i32 x) { return x; });
  static std::size_t seen = 0;
  TabiFunction record = inner.callee().abi();
  record.flags |= TABI_FUNCTION_TENTATIVE;
  record.call = [](void* state, const TabiContext* context, const TabiValue* args,
                   std::size_t count, TabiValue* results, std::size_t result_count) {
    return inner.callee().abi().call(state, context, args, seen = count, results, result_count);
  };
  CHECK(bind_function(Callee::adopt(record).value())->call({5})->as<i32>().value() == 5);
  CHECK(seen == 1);
}

TEST_CASE("the runtime path takes a dict only by its keys, and allocates nothing to pass one") {
  using Inner = SDict<Field<"y", i32>, Field<"x", Optional<i32>>>;
  const DynFunction f(make_function([](ListOf<STuple<Inner>> all) {
    return (10 * get<"y">(get<0>(all[0]))) + get<"x">(get<0>(all[0])).value_or(9);
  }));
  const auto call = [&f](const Value& item) { return f.call({List{Value(List{item})}}); };
  CHECK(call(Dict{{"x", 1}, {"y", 2}})->as<i32>().value() == 21);
  CHECK(call(Dict{{"y", 2}})->as<i32>().value() == 29);
  CHECK(cause(call(Dict{{"x", 1}, {"z", 2}})).starts_with(R"(args[0][0][0]: unknown key "z")"));
  CHECK(cause(call(List{1, 2})) == "args[0][0][0]: must be a dict, found a list");

  const Value args[] = {List{Value(List{Dict{{"x", 1}, {"y", 2}}})}};
  const Allocations allocations;
  const bool passed = static_cast<bool>(f.call(args));
  CHECK(allocations.count() == 0);
  CHECK(passed);
}

TEST_CASE("names in another order reach their slots, at any depth and in both directions") {
  using AB = SDict<Field<"a", i32>, Field<"b", i32>, Field<"c", i32>>;
  using BA = SDict<Field<"b", i32>, Field<"c", i32>, Field<"a", i32>>;
  const auto f = make_function(
      [](Named<"p", STuple<AB, Optional<AB>>> p,
         Named<"q", i32> q) -> Results<Named<"r", Optional<AB>>, Named<"s", AB>, Named<"t", i32>> {
        return {get<1>(*p), get<0>(*p), *q};
      });
  const auto g = bind_function<Results<Named<"t", i32>, Named<"r", Optional<BA>>, Named<"s", BA>>(
      Named<"q", i32>, Named<"p", STuple<BA, Optional<BA>>>)>(f.callee())
                     .value();
  for (const Optional<BA>& second : {Optional<BA>(BA{4, 5, 6}), Optional<BA>()}) {
    const auto [t, r, s] = g(7, std::tuple(BA{1, 2, 3}, second)).value();
    CHECK(std::tuple(t, get<0>(s), get<1>(s), get<2>(s)) == std::tuple(7, 1, 2, 3));
    REQUIRE(r.has_value() == second.has_value());
    if (r) CHECK(std::tuple(get<0>(*r), get<1>(*r), get<2>(*r)) == std::tuple(4, 5, 6));
  }
}

}  // namespace test::into_paths_test
