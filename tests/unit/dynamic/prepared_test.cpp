#include <numeric>
#include <tabi/trace.hpp>

#include "support/support.hpp"

namespace test::prepared_test {
namespace {

using Vector = Ndarray<f32, N>;
using Floats = std::vector<f32>;

auto scaled() {
  return make_function(
      [](Vector x, f32 k, Scratch<Vector> room, Out<Vector> y) {
        for (i64 i = 0; i < x.size(); ++i) y(i) = room(i) = k * x(i);
      },
      "scaled", "x"_a, "k"_a = 2.0F, "y"_a);
}

TEST_CASE("a prepared call reads what its arrays hold now, and allocates nothing") {
  const auto f = scaled();
  using Reordered = Vector(Named<"k", f32>, Named<"x", Ndarray<f32, 2>>);
  Floats x{1, 2};
  Floats y(2);
  const auto value = [](Floats& all) {
    return to_value(Ndarray<f32, N, Writable>(all.data(), 2)).value();
  };
  std::vector<PreparedCall> calls;
  calls.push_back(f.into(y).prepare(x).value());
  calls.push_back(f.with({}).into("y"_a = y).prepare("k"_a = 2, "x"_a = x).value());
  calls.push_back(bind_function<Reordered>(f.callee())->into(y).prepare(2, x).value());
  calls.push_back(DynFunction(f).into({value(y)}).prepare({value(x)}).value());
  calls.push_back(bind_function(f.callee())
                      ->into({}, {{"y", value(y)}})
                      .prepare({}, {{"x", value(x)}})
                      .value());
  for (const PreparedCall& call : calls) {
    x[1] += 1;
    const Allocations allocations;
    const bool ok = static_cast<bool>(call());
    CHECK(allocations.count() == 0);
    CHECK((ok && y == Floats{2, 2 * x[1]}));
  }
}

TEST_CASE("a prepared call keeps its function and what has an owner, and copies the rest") {
  int deletions = 0;
  {
    const Sample sample({3});
    f32 total = 0;
    PreparedCall call;
    {
      const auto f = make_function(
          [](Vector x, const std::string& word, std::vector<i64> numbers, ListOf<Vector> more) {
            const i64 sum = std::accumulate(numbers.begin(), numbers.end(), std::ssize(word));
            numbers.clear();
            return x(2) + more[0](1) + static_cast<f32>(sum);
          });
      const std::vector<i64> numbers{10, 20};
      call = f.into(total)
                 .prepare(counted(sample.dl, deletions), std::string(100, 'x'), numbers,
                          std::vector{Vector(sample.data, 3)})
                 .value();
    }
    for (int i = 0; i < 2; ++i) {
      total = 0;
      call().value();
      CHECK(total == 133);
    }
    CHECK(deletions == 0);
    const PreparedCall moved = std::move(call);
    CHECK(outcome(moved()) == "ok");
    CHECK(call().error().code() == ErrorCode::not_found);  // NOLINT(*-use-after-move)
  }
  CHECK(deletions == 1);
}

TEST_CASE("a later change to a List does not reach a prepared call") {
  i64 seen = 0;
  const DynFunction f(make_function([&seen](ListOf<i64> all) { seen = all[0]; }));
  List list{1};
  const PreparedCall call = f.prepare({list}).value();
  list.set(0, "no number");
  CHECK((call() && seen == 1));
}

TEST_CASE("prepare refuses what a call would, and what would need a conversion or a copy") {
  const auto f = scaled();
  Floats y(2);
  Sample x({2});
  CHECK(outcome(f.into(y).prepare(Sample({3}).dl)) == outcome(f.into(y)(Sample({3}).dl)));
  const std::string copy =
      "scaled: into.y: would need a copy, which a prepared call does not make, ";
  CHECK(cause(f.into(x.dl).prepare(x.dl)) ==
        copy + "because it overlaps another array of the call");
  const auto aligned = make_function([](Out<Ndarray<f32, 2, Aligned<64>>>) {});
  const auto loose = bind_function<Ndarray<f32, 2>()>(aligned.callee()).value();
  CHECK(loose.into(Ndarray<f32, 2, Writable>(x.data + 1)).prepare().error().code() ==
        ErrorCode::layout);

  const DynFunction dynamic = DynFunction(f).into({floats({0, 0})});
  const Value doubles = tensor_of<f64>({2}, {1, 2});
  CHECK(outcome(dynamic.call({doubles})) == "ok");
  CHECK(dynamic.prepare({doubles}).error().code() == ErrorCode::type);
  CHECK(DynFunction(f).prepare({floats({1, 2})}).error().code() == ErrorCode::arity);
  CHECK(DynFunction(make_function([] { return 1; })).prepare().error().code() ==
        ErrorCode::unsupported);
  CHECK(Function<void()>().prepare().error().code() == ErrorCode::not_found);
}

TEST_CASE("set checks again, and leaves the call as it was if that fails") {
  Floats x{1, 2};
  Floats y(2);
  PreparedCall call = scaled().into(y).prepare(x).value();
  CHECK(outcome(call.set("k"_a = 3)) == "ok");
  CHECK((call() && y == Floats{3, 6}));

  const Floats longer{1, 2, 3};
  Floats z(3);
  CHECK(call.set("k"_a = 4, "x"_a = longer).error().code() == ErrorCode::shape);
  CHECK(outcome(call.set("kk"_a = 4)) ==
        R"(scaled: set: no argument or result is named "kk"; it has "k", "x", "y")");
  CHECK(call.set("x"_a = tensor_of<f64>({2}, {1, 2})).error().code() == ErrorCode::type);
  CHECK(call.set("y"_a = x).error().code() == ErrorCode::access);
  x[0] = 5;
  CHECK((call() && y == Floats{15, 6}));

  CHECK(outcome(call.set("x"_a = longer, "y"_a = z)) == "ok");
  CHECK((call() && z == Floats{3, 6, 9}));
  CHECK(outcome(call.set({{"k", 1}})) == "ok");
  CHECK((call() && z == longer));
}

TEST_CASE("a callee that cannot be prepared is checked at each call, and gives the same") {
  int observed = 0;
  Floats x{1, 2};
  Floats y(2);
  const auto watched = observe(scaled(), [&observed](const ObservedCall&) { ++observed; }).value();
  const auto returning = make_function([](Vector v) { return floats({2 * v(0), 2 * v(1)}); });
  std::vector<PreparedCall> calls;
  calls.push_back(watched.into(y).prepare(x).value());
  calls.push_back(returning.into(y).prepare(x).value());
  for (const PreparedCall& call : calls) {
    x[1] += 1;
    CHECK((call() && y == Floats{2, 2 * x[1]}));
  }
  CHECK(observed == 1);
  CHECK(watched.into(x).prepare(x).error().code() == ErrorCode::access);
}

TEST_CASE("a prepared call gives its kernel's error, and is cancelled") {
  Cancellation stop;
  int runs = 0;
  const auto f = make_function(
      [&runs]() -> Result<void> { return ++runs == 2 ? Error("no") : Result<void>(); }, "f");
  const PreparedCall call = f.with({.cancellation = &stop}).prepare().value();
  CHECK(outcome(call()) == "ok");
  CHECK(outcome(call()) == "f: no");
  CHECK(outcome(call()) == "ok");
  stop.cancel();
  CHECK((call().error().code() == ErrorCode::cancelled && runs == 3));
}

TEST_CASE("prepare loses nothing when memory runs out") {
  const auto f = scaled();
  const Floats x{1, 2};
  Floats y(2);
  bool failed = true;
  for (std::size_t skip = 0; failed; ++skip) {
    const Allocations allocations;
    bool is_right = false;
    {
      const FailingAllocation failing(skip, Failing::nothrow);
      const Result<PreparedCall> call = f.into(y).prepare(x);
      failed = FailingAllocation::happened();
      is_right = failed ? !call && call.error().code() == ErrorCode::no_memory : call && (*call)();
    }
    const std::ptrdiff_t live = allocations.live();
    CHECK((is_right && live == 0));
  }
}

TEST_CASE("a TensorSpec gives a tensor in memory of your own") {
  const auto f =
      make_function([](Ndarray<f32, B, N>, Out<Ndarray<f16, B, N, ColumnMajor, Aligned<32>>>) {});
  const TensorSpec spec = f.infer(TensorSpec(dtype_of<f32>, {3, 2})).value()[0];
  CHECK((spec.strides() == std::vector<i64>{1, 3} && spec.alignment() == 32 &&
         spec.byte_size() == 12));
  Sample memory({3, 2});
  const Tensor y = spec.at(memory.data + 8).value();
  CHECK((y.data() == memory.data + 8 && y.stride(1) == 3 && !y.has_owner()));
  CHECK(outcome(f.into(y).prepare(memory.dl)) == "ok");
  CHECK(outcome(spec.at(memory.data + 1)) ==
        "at: f16[3,2] must be aligned to 32 bytes, found an address 4 past that");
  CHECK(spec.at(nullptr).error().code() == ErrorCode::malformed);

  const auto open = make_function([] { return floats({1}); });
  const TensorSpec unknown = open.infer().value()[0];
  CHECK((unknown.byte_size() == -1 && unknown.alignment() == 4));
  CHECK(unknown.at(memory.data).error().code() == ErrorCode::shape);
}

TEST_CASE("a TensorSpec of a list of records is an argument of the next infer") {
  using Layer = SDict<Field<"k", Vector>, Field<"v", Ndarray<f32, N + 1>>>;
  using Swapped = SDict<Field<"v", Ndarray<f32, B>>, Field<"k", Vector>>;
  const auto first = make_function([](ListOf<Vector>, Out<ListOf<Layer>>) {});
  const auto second = make_function([](ListOf<Swapped>, Out<ListOf<Ndarray<f32, B, N>>>) {});
  const TensorSpec x(dtype_of<f32>, {2});
  const TensorSpec layers = first.infer(std::vector{x, x, x}).value()[0];
  const TensorSpec last = second.infer(layers).value()[0];
  CHECK((last.length() == 3 && last.items()[2].shape() == std::vector<i64>{3, 2}));
  CHECK(!first.infer(layers));
}

TEST_CASE("prepare refuses a wrong output or a small workspace, even if it cannot prepare") {
  using Loose = Ndarray<f32, Dyn>;
  const Floats x{1, 2};
  Floats y(2);
  Floats longer(3);
  alignas(64) std::byte room[4];
  const auto watched = observe(scaled(), [](const ObservedCall&) {}).value();
  for (const Callee& callee : {scaled().callee(), watched.callee()}) {
    const auto f = bind_function<Loose(Named<"x", Loose>)>(callee).value();
    const auto refused = f.into(longer).prepare(x);
    CHECK(refused.error().code() == ErrorCode::shape);
    CHECK(cause(refused) == cause(f.into(longer)(x)));
    CHECK(outcome(f.with({.workspace = {room, sizeof room}}).into(y).prepare(x)) ==
          "scaled: workspace: must have at least 8 bytes, found 4");
  }
}

TEST_CASE("set views vectors inside a list, an optional and an Either, as prepare does") {
  f32 seen = 0;
  const auto f = make_function(
      [&seen](ListOf<Vector> all, Optional<Vector> bias, Either<f32, Vector> scale) {
        seen = all[0](0) + (*bias)(0) + std::get<1>(scale)(0);
      },
      "f", "all"_a, "bias"_a, "scale"_a);
  std::array all{std::vector(1, Floats{1}), std::vector(1, Floats{10})};
  std::array bias{std::optional(Floats{2}), std::optional(Floats{20})};
  std::array scale{Floats{3}, Floats{30}};
  PreparedCall call = f.prepare(all[0], bias[0], scale[0]).value();
  REQUIRE(outcome(call.set("all"_a = all[1], "bias"_a = bias[1], "scale"_a = scale[1])) == "ok");
  all[1][0][0] = 100;
  CHECK((call() && seen == 150));
}

}  // namespace
}  // namespace test::prepared_test
