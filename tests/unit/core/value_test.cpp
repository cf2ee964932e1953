#include <map>

#include "support/support.hpp"

namespace test::value_test {
namespace {

// A framework's tensor type, which counts how often one is made.
struct Foreign {
  static inline int made = 0;
  const void* data;
};

}  // namespace
}  // namespace test::value_test

template <>
struct tabi::Marshal<test::value_test::Foreign> {
  using descriptor = Tensor;
  static test::value_test::Foreign unpack(const Tensor& tensor) {
    return ++test::value_test::Foreign::made, test::value_test::Foreign{tensor.data()};
  }
};

namespace test::value_test {

using Vector = Ndarray<f32, Dyn>;

TEST_CASE("a Value is read as what it is, and narrows only within range") {
  CHECK(Value().kind() == ValueKind::null);
  CHECK(Value(true).as<bool>().value());
  CHECK(Value(7).as<u8>().value() == 7);
  CHECK(Value(7).as<f32>().value() == 7);
  CHECK(Value(UINT64_MAX).as<u64>().value() == UINT64_MAX);
  CHECK(Value("text").as<std::string>().value() == "text");
  CHECK(Value(nullptr).as<std::optional<i32>>().value() == std::nullopt);
  CHECK(outcome(Value(300).as<u8>()) == "value: must be 0 to 255, found 300; expected u8, got 300");
  CHECK(cause(Value(1.5).as<i32>()) == "value: must be an integer, found a float");
  CHECK(cause(Value(1).as<List>()) == "value: must be a list, found an integer");
  CHECK(cause(Value(List{}).as<Dict>()) == "value: must be a dict, found a list");
  CHECK(cause(Value(1).as<Tensor>()) == "value: must be an array, found an integer");

  const Sample x({2});
  const Value borrowed = Tensor::borrow(x.dl).value();
  CHECK(borrowed.as<Tensor>().value().data() == x.data);
  CHECK(borrowed.as<Vector>().value()(1) == 1);
  CHECK(borrowed.as<Owned<Vector>>().error().code() == ErrorCode::access);
  CHECK(borrowed.as<Ndarray<f64, Dyn>>().error().code() == ErrorCode::type);
}

TEST_CASE("Lists and Dicts are shared references") {
  List list{1, "two"};
  const Value alias = list;
  for (int i = 0; i < 100; ++i) list.push_back(i);
  list.set(0, 1.5);
  list.erase(1);
  const List same = alias.as<List>().value();
  CHECK(same.size() == 101);
  CHECK(same[0].as<f64>().value() == 1.5);
  CHECK(same[100].as<i32>().value() == 99);
  CHECK(outcome(same.at(101)) == "missing item 101 in a list of 101 items");
  CHECK(alias.is_same(list));
  CHECK_FALSE(alias.is_same(List{}));

  Dict dict{{"b", 1}, {"a", list}, {"b", 2}};
  Dict other = dict;
  other.set("c", nullptr);
  CHECK(other.erase("a"));
  CHECK_FALSE(other.erase("a"));
  std::string keys;
  for (const auto& [key, value] : dict) keys += key;
  CHECK(keys == "bc");
  CHECK(dict["b"].as<i32>().value() == 2);
  CHECK(dict.at("a").error().code() == ErrorCode::not_found);
}

TEST_CASE("a Dict names the key of a value that does not fit, and suggests one that it has") {
  const Dict weights{{"model.head", floats({1, 2, 3})}, {"layers", 2}};
  CHECK(weights.get<i32>("layers").value() == 2);
  CHECK(weights.get<Owned<Vector>>("model.head").value()(2) == 3);

  const Error misfit = weights.get<Owned<Ndarray<f32, 4>>>("model.head").error();
  CHECK(misfit.code() == ErrorCode::shape);
  CHECK(misfit.message().starts_with(R"(key "model.head": value: axis 0 must be 4, found 3)"));
  CHECK(outcome(weights.get<Tensor>("model.haed")) ==
        R"(missing key "model.haed" in a dict of 2 keys (did you mean "model.head"?))");
  CHECK(outcome(weights.get<i32>("x")) == R"(missing key "x" in a dict of 2 keys)");

  const Dict layers{{"fc1.weight", 1}, {"fc2.weights", 2}, {"_orig_mod.bag.weight", 3}};
  CHECK(outcome(layers.get<i32>("fc2.weight")).ends_with(R"("fc2.weights"?))"));
  CHECK(outcome(layers.get<i32>("model.fc1.weight")).ends_with(R"("fc1.weight"?))"));
  CHECK(outcome(layers.get<i32>("bag.weight")).ends_with(R"("_orig_mod.bag.weight"?))"));
  CHECK(outcome(layers.get<i32>("fc3.weight")).ends_with("3 keys"));
  const Dict norms{{"layers.0.norm", 1}, {"layers.11.fc", 2}, {"model.norm", 3}};
  CHECK(outcome(norms.get<i32>("norm")).ends_with(R"("model.norm"?))"));
  CHECK(outcome(norms.get<i32>("layers.1.fc1")).ends_with("3 keys"));
}

TEST_CASE("a value can be replaced in a loop, and a list can hold one list") {
  Dict dict{{"a", "one"}, {"b", "two"}};
  for (const auto& [key, value] : dict) dict.set(key, 0);
  CHECK(dict["b"].as<i32>().value() == 0);
  CHECK(List{Value(List{1, 2})}.size() == 1);
}

TEST_CASE("a list nested a million deep is destroyed without recursion") {
  const Allocations allocations;
  {
    Value deep;
    for (int i = 0; i < 1000000; ++i) {
      deep = i % 2 == 0 ? Value(List{deep}) : Value(Dict{{"k", deep}});
    }
  }
  CHECK(allocations.live() == 0);
}

TEST_CASE("typed values become Values, and back, without copying an array") {
  struct Layer {
    Owned<Vector> weights;
    std::string name;
  };
  const Layer layer{floats({1, 2}), "first"};
  const Value value = to_value(std::vector{layer}).value();
  CHECK(value.as<List>().value()[0].as<Dict>().value()["weights"].as<Tensor>().value().data() ==
        layer.weights.data());
  CHECK(value.as<std::vector<Layer>>().value()[0].name == "first");
  CHECK(Value(Owned<ListOf<Layer>>{layer}).as<List>().value()[0].kind() == ValueKind::dict);
  CHECK(Value(layer.weights).as<Owned<Vector>>().value().data() == layer.weights.data());

  const Tensor view = to_value(layer.weights.view()).value().as<Tensor>().value();
  CHECK((view.is_read_only() && !view.has_owner()));
  using H = Handle<int, "int">;
  CHECK(*Value(H::make(4)).as<H>().value() == 4);
  CHECK(to_value(Sample({-1}).dl).error().code() == ErrorCode::malformed);
}

TEST_CASE("a list that typed code keeps cannot be changed under it") {
  List list{floats({1})};
  const auto kept = Value(list).as<Owned<ListOf<Vector>>>().value();
  list.set(0, "no array");
  CHECK(kept[0](0) == 1);
}

TEST_CASE("a Lazy view converts only what is read, and keeps the container's identity") {
  const auto array = floats({1, 2});
  List stored{array, Dict{{"deep", List{7, array}}}, "text"};
  std::vector<Value> seen;
  const DynFunction get(make_function([&stored] { return Value(stored); }));
  const DynFunction put(make_function([&seen](const Value& value) { seen.push_back(value); }));

  Foreign::made = 0;
  const Lazy<Foreign> lazy(get.call());
  CHECK(lazy.size() == 3);
  CHECK(lazy[1]["deep"][0].value()->as<i32>().value() == 7);
  CHECK(lazy[2].kind() == ValueKind::string);
  CHECK(Foreign::made == 0);
  CHECK(lazy[1]["deep"][1].tensor().value().data == array.data());
  CHECK(Foreign::made == 1);

  stored.push_back(floats({3}));
  CHECK(lazy.size() == 4);
  CHECK(Lazy<Owned<Vector>>(stored)[3].tensor().value()(0) == 3);
  REQUIRE(put.call({lazy}));
  CHECK(seen[0].is_same(stored));

  CHECK(outcome(lazy[1]["shallow"][0].tensor()) == "missing key \"shallow\" in a dict of 1 key");
  CHECK(cause(lazy[2][0].value()) == "value: must be a list, found a string");
  CHECK(cause(lazy[2].tensor()) == "value: must be an array, found a string");
}

}  // namespace test::value_test
