// No hidden work, and no leak when memory runs out.

#include <array>
#include <map>

#include "support/support.hpp"

namespace test::cost_test {
namespace {

using Heads = Ndarray<f16, B, 8, Past, 128>;
using Layer = SDict<Field<"key", Heads>, Field<"value", Heads>>;
using Vector = Ndarray<f32, Dyn>;

template <class Call>
std::size_t allocations_in(Call call) {
  const Allocations allocations;
  const bool ok = static_cast<bool>(call());
  const std::size_t count = allocations.count();
  CHECK(ok);
  return count;
}

// Fails each allocation of the call in turn.
template <class Call>
void starve(Call call) {
  for (std::size_t skip = 0;; ++skip) {
    const Allocations allocations;
    bool ok = false;
    ErrorCode code{};
    {
      const FailingAllocation failure(skip);
      const auto result = call();
      ok = static_cast<bool>(result);
      if (!ok) code = result.error().code();
    }
    const std::ptrdiff_t leaked = allocations.live();
    INFO(skip);
    CHECK(leaked == 0);
    if (!FailingAllocation::happened()) {
      CHECK(skip > 0);
      return;
    }
    CHECK((!ok && code == ErrorCode::no_memory));
  }
}

}  // namespace

TEST_CASE("marshalling allocates nothing within the inline room, and once beyond it") {
  const auto f = accepts<ListOf<Layer>>();
  const f16 data{};
  const Heads heads(&data, 1, 0);
  std::vector<Layer> cache(64, {heads, heads});
  CHECK(allocations_in([&] { return f(cache); }) == 0);
  cache.resize(5000, {heads, heads});
  CHECK(allocations_in([&] { return f(cache); }) == 1);

  const std::map<std::string, f32> dict{{"a", 1}, {"b", 2}};
  const auto g = accepts<DictOf<f32>, Str, Any>();
  CHECK(allocations_in([&] { return g(dict, "text", std::tuple(1, 2.5)); }) == 0);
}

TEST_CASE("results allocate nothing of their own, reordered or not") {
  const auto existing = floats({1});
  const Owned<ListOf<Vector>> list{existing};
  const auto f = make_function([&](Named<"x", i32> x, Named<"y", i32> /*y*/) {
    return Owned<SDict<Field<"a", Vector>, Field<"b", STuple<i32, ListOf<Vector>>>>>(existing,
                                                                                     {*x, list});
  });
  CHECK(allocations_in([&] { return f(1, 2); }) == 0);
  const auto g = bind_function<SDict<Field<"b", STuple<i32, ListOf<Vector>>>, Field<"a", Vector>>(
      Named<"y", i32>, Named<"x", i32>)>(f.callee())
                     .value();
  CHECK(allocations_in([&] { return g(1, 2); }) == 0);
}

TEST_CASE("a borrowed argument's count is not touched, and a DLTensor goes through as it is") {
  const auto array = floats({1});
  const auto handle = Handle<int, "int">::make(0);
  const TabiValue cell = handle_cell(handle);
  const auto counts = make_function(
      [&](Vector /*x*/, Handle<int, "int"> /*h*/) {  // NOLINT(performance-unnecessary-value-param)
        return (10 * (reinterpret_cast<const TabiObject*>(&array.dl()) - 1)->count) +
               tabi_object_of(&cell)->count;
      });
  CHECK(counts(array, handle).value() == 11);

  const Sample x({1});
  const DLTensor* seen = nullptr;
  const Callee callee = raw_callee(
      nullptr, 0,
      [&seen](const TabiValue* args, TabiValue* /*results*/) { seen = args[0].as.tensor; });
  CHECK(bind_function<void(Vector)>(callee).value()(x.dl));
  CHECK(seen == &x.dl);
}

TEST_CASE("running out of memory is an error, and leaks nothing") {
  const std::vector<i32> many(100);
  const auto takes = accepts<ListOf<i32>>();
  starve([&] { return takes(many); });

  const std::vector<f32> wrong(3);
  const auto refuses = make_function([](Ndarray<f32, 4> /*x*/) {}, "f");
  starve([&] { return refuses(wrong); });

  const auto makes =
      make_function([](Context& context, i32 size) { return empty<Vector>(context, size); });
  starve([&] { return makes(3); });
  const Sample x({1});
  starve([&] { return Tensor::borrow(x.dl); });

#ifdef __cpp_exceptions
  using Item = SDict<Field<"a", Vector>, Field<"b", Str>>;
  const auto builds = make_function([](const Owned<ListOf<Str>>& names) {
    Owned<ListOf<Item>> items;
    for (const auto& name : names) items.push_back({empty<Vector>(2), name});
    return Results<Owned<Vector>, Owned<ListOf<Item>>, std::vector<std::string>>(empty<Vector>(1),
                                                                                 items, {"x", "y"});
  });
  const std::array names{"one", "two", "three"};
  starve([&] { return builds(names); });
  const auto reordered =
      bind_function<Results<Vector, ListOf<SDict<Field<"b", Str>, Field<"a", Vector>>>,
                            ListOf<Str>>(ListOf<Str>)>(builds.callee())
          .value();
  starve([&] { return reordered(names); });
#endif
}

TEST_CASE("the runtime path allocates only for its results, and leaks nothing without memory") {
  const auto echo = DynFunction(make_function(
      [](const Owned<SDict<Field<"x", Vector>, Field<"n", f32>>>& in) { return in; }));
  const std::array<Value, 1> args{Dict{{"x", floats({1})}, {"n", 2}}};
  CHECK(allocations_in([&] { return echo.call(args); }) == 1);

  const DynFunction reads(accepts<ListOf<Layer>>());
  const Tensor heads = Tensor::empty(dtype_of<f16>, {1, 8, 0, 128}).value();
  List cache;
  for (int i = 0; i < 32; ++i) cache.push_back(Dict{{"key", heads}, {"value", heads}});
  CHECK(allocations_in([&] { return reads.call({cache}); }) == 0);

  const std::array<Value, 1> converted{Dict{{"x", List{1, 2}}, {"n", 2}}};
  starve([&] { return echo.call(converted); });
}

}  // namespace test::cost_test
