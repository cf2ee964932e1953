#include <map>
#include <random>
#include <set>

#include "support/support.hpp"

namespace test::disjoint_test {
namespace {

using In = Ndarray<f32, Dyn>;
using Alone = Ndarray<f32, Dyn, Writable, Disjoint>;
using Grid = Ndarray<f32, Dyn, Dyn, Strided, Disjoint>;

std::string shares(const std::string& path, const std::string& other) {
  return path + ": must overlap no other argument, found that it shares memory with " + other;
}

}  // namespace

TEST_CASE("a Disjoint array may touch another argument, but not share a byte with it") {
  f32 data[8]{};
  const auto f = accepts<In, i32, Optional<In>, Alone>();
  CHECK(outcome(f(In(data, 4), 1, In(data, 4), Alone(data + 4, 4))) == "ok");
  CHECK(outcome(f(In(data + 4, 4), 1, nullptr, Alone(data, 4))) == "ok");
  CHECK(outcome(f(In(data, 8), 1, nullptr, Alone(data + 2, 0))) == "ok");
  CHECK(outcome(f(In(data + 2, 0), 1, nullptr, Alone(data, 8))) == "ok");
  CHECK(cause(f(In(data, 2), 1, In(data, 5), Alone(data + 4, 4))) == shares("args[3]", "args[2]"));
  CHECK(cause(accepts<Alone, In>()(Alone(data, 4), In(data + 3, 1))) ==
        shares("args[0]", "args[1]"));
}

TEST_CASE("Disjoint looks inside lists, dicts and Any") {
  f32 data[8]{};
  const std::map<std::string, In> inputs{{"k", In(data, 2)}, {"v", In(data + 2, 2)}};
  const auto f = accepts<DictOf<In>, ListOf<Alone>>();
  CHECK(outcome(f(inputs, std::vector{Alone(data + 4, 2), Alone(data + 6, 2)})) == "ok");
  CHECK(cause(f(inputs, std::vector{Alone(data + 3, 2)})) ==
        shares("args[1][0]", R"(args[0]["v"])"));
  CHECK(cause(f(inputs, std::vector{Alone(data + 4, 3), Alone(data + 6, 2)})) ==
        shares("args[1][0]", "args[1][1]"));

  const Tensor tensor = tensor_of<f32>({2}, {1, 2});
  const DynFunction g = bind_function(accepts<Any, Alone>().callee()).value();
  CHECK(outcome(g.call({List{tensor_of<f32>({1}, {1})}, tensor})) == "ok");
  CHECK(cause(g.call({List{1, List{tensor}}, tensor})) == shares("args[1]", "a tensor in an Any"));

  const List twice{tensor};
  const DynFunction h = bind_function(accepts<ListOf<Alone>, ListOf<In>>().callee()).value();
  CHECK(cause(h.call({twice, twice})) ==
        shares("args[0][0]", "itself, in a list that is given twice"));

  List endless;
  for (int i = 0; i < 100; ++i) endless = List{1, endless};
  CHECK(g.call({endless, tensor}).error().code() == ErrorCode::limit);
}

TEST_CASE("Disjoint measures a tensor in an Any as it lies") {
  Sample buffer({2});
  buffer.dl.byte_offset = 8;
  Sample small({16}, dtype_of<i4>);
  small.dl.data = buffer.data;
  const Callee f = accepts<Alone, Any>().callee();
  const auto call = [&](u32 flags) {
    return call_raw(
        f, {{TABI_TENSOR, 0, {.tensor = &buffer.dl}}, {TABI_TENSOR, flags, {.tensor = &small.dl}}});
  };
  CHECK(call(0) == "ok");
  CHECK(call(TABI_PADDED).starts_with(shares("args[0]", "args[1]")));
  small.dl.dtype = {kDLFloat, 32, 4};
  CHECK(call(0).find("lanes") != std::string::npos);
}

TEST_CASE("Disjoint does not take a device's handles for addresses") {
  const auto f = accepts<Ndarray<f32, Dyn, Disjoint, AnyDevice>, Ndarray<f32, Dyn, AnyDevice>>();
  Sample a({16});
  Sample b({16});
  a.on({kDLOpenCL, 0});
  b.on({kDLOpenCL, 0}).data = a.data + 4;
  CHECK(outcome(f(a.dl, b.dl)) == "ok");
  b.dl.data = a.data;
  b.dl.byte_offset = 64;
  CHECK(outcome(f(a.dl, b.dl)) == "ok");
  b.dl.byte_offset = 60;
  CHECK(cause(f(a.dl, b.dl)) == shares("args[0]", "args[1]"));
}

TEST_CASE("Disjoint passes an array exactly if no element is in two places") {
  Sample broadcast({2, 3});
  CHECK(cause(accepts<Grid>()(broadcast.with_strides({0, 1}))) ==
        "args[0]: must not overlap itself, found strides [0,1]");
  CHECK(!as<Grid>(broadcast.dl));
  CHECK(outcome(accepts<Grid>()(broadcast.with_strides({1, 2}))) == "ok");

  std::mt19937 random(7);
  const auto f = accepts<Ndarray<f32, AnyRank, Strided, Disjoint>>();
  int passed = 0;
  for (int round = 0; round < 2000; ++round) {
    const auto roll = [&](u32 sides) { return static_cast<i64>(random() % sides); };
    Sample sample({roll(4), roll(5), 1 + roll(3)});
    sample.with_strides({roll(19) - 9, roll(19) - 9, roll(19) - 9}).data = sample.data + 128;
    const std::vector<i64>& shape = sample.shape;
    const i64 count = shape[0] * shape[1] * shape[2];
    std::set<i64> offsets;
    for (i64 i = 0; i < count; ++i) {
      offsets.insert((i % shape[0] * sample.strides[0]) +
                     (i / shape[0] % shape[1] * sample.strides[1]) +
                     (i / shape[0] / shape[1] * sample.strides[2]));
    }
    CAPTURE(shape, sample.strides);
    const bool passes = static_cast<bool>(f(sample.dl));
    REQUIRE(passes == (std::ssize(offsets) == count));
    passed += passes ? 1 : 0;
  }
  CHECK(passed > 1000);
}

TEST_CASE("an array that is written does not overlap itself, with or without Disjoint") {
  using Written = Ndarray<f32, Dyn, Dyn, Writable, Strided>;
  const std::string refusal = "args[0]: must not overlap itself, found strides [0,1]";
  Sample x({2, 3});
  const auto f = accepts<Written>();
  CHECK(cause(f(x.with_strides({0, 1}))) == refusal);
  CHECK(cause(f(Written(x.data, {2, 3}, {0, 1}))) == refusal);
  CHECK(cause(DynFunction(f).call({Tensor::borrow(x.dl).value()})) == refusal);
  CHECK(cause(f.infer(x.dl)) == refusal);
  CHECK(!accepts<ListOf<Written>>()(std::vector{x.dl}));
  CHECK(!accepts<Ndarray<f32, Dyn, Dyn, Writable, InnerContiguous>>()(x.with_strides({2, 1})));
  CHECK(!accepts<Ndarray<f32, Dyn, Dyn, Writable, Strides<N, 1>>>()(x.dl));
  CHECK(!accepts<Ndarray<f32, AnyRank, Writable, Strided>>()(x.dl));
  CHECK(outcome(accepts<Ndarray<f32, Dyn, Dyn, Strided>>()(x.dl)) == "ok");
  CHECK(outcome(f(x.with_strides({1, 2}))) == "ok");
  CHECK(outcome(f(Written(x.data + 8, {1, 3}, {0, -1}))) == "ok");
  CHECK(outcome(f(Written(x.data, {0, 3}, {0, 0}))) == "ok");

  // Nor does a buffer that a result is only copied to.
  const auto returns = make_function([] { return empty<Ndarray<f32, Dyn, Dyn, Strided>>(2, 3); });
  CHECK(cause(returns.into(x.with_strides({0, 1}))()) ==
        "into[0]: must not overlap itself, found strides [0,1]");
}

TEST_CASE("Disjoint holds whichever side declares it") {
  f32 data[4]{};
  using Out = Ndarray<f32, Dyn, Writable>;
  const auto strict_caller = bind_function<void(In, Alone)>(accepts<In, Out>().callee()).value();
  const auto strict_callee = bind_function<void(In, Out)>(accepts<In, Alone>().callee()).value();
  CHECK(cause(strict_caller(In(data, 4), Alone(data, 4))) == shares("args[1]", "args[0]"));
  CHECK(cause(strict_callee(In(data, 4), Out(data, 4))) == shares("args[1]", "args[0]"));
  CHECK(outcome(strict_caller(In(data, 2), Alone(data + 2, 2))) == "ok");
}

TEST_CASE("a Disjoint result is none of the arguments") {
  using Fresh = Owned<Ndarray<f32, Dyn, Disjoint>>;
  const auto f = make_function([](Owned<In> x, bool copy) -> Fresh {
    return copy ? Fresh(floats({1, 2})) : Fresh(std::move(x));
  });
  CHECK(outcome(f(floats({1, 2}), true)) == "ok");
  CHECK(cause(f(floats({1, 2}), false)) == shares("results[0]", "args[0]"));
}

TEST_CASE("Disjoint is written and read in each form") {
  const Signature signature = signature_of<void(Alone)>();
  const std::string json = to_json(signature);
  CHECK(json.find(R"({"writable":true,"disjoint":true})") != std::string::npos);
  CHECK(to_json(parse_signature(json).value()) == json);
  CHECK(to_string(signature) == "(writable disjoint f32[?]) -> ()");
  CHECK(to_cpp(signature) == "void(Ndarray<f32, Dyn, Writable, Disjoint>)");
}

}  // namespace test::disjoint_test
