#include <tabi/format.hpp>

#include "support/support.hpp"

namespace test::dynamic_test {
namespace {

using Vector = Ndarray<f32, N>;

std::string shown(const Result<Value>& result) {
  return result ? fmt::format("{}", *result) : cause(result);
}

// A callee with this reflection, which shows the cells that it gets.
class Probe {
 public:
  Probe(const char* signature, std::size_t arg_count, u64 flags = 0)
      : function_(bind_function(
                      raw_callee(
                          signature, 0,
                          [this, arg_count](const TabiValue* args, TabiValue* /*results*/) {
                            TabiList list{const_cast<TabiValue*>(args), arg_count};
                            seen_ = detail::ValuePrinter("").print({TABI_LIST, 0, {.list = &list}});
                          },
                          flags))
                      .value()) {}

  std::string operator()(std::initializer_list<Value> args,
                         std::initializer_list<NamedValue> keywords = {}) {
    const Result<Value> result = function_.call(args, keywords);
    return result ? seen_ : cause(result);
  }

 private:
  std::string seen_;
  DynFunction function_;
};

}  // namespace

TEST_CASE("keywords go in any order, and each mistake has its own error") {
  Probe f(R"({"a":["i32",["named","scale","f32"],["named","bias",["optional","i32"]]],"r":[]})", 3);
  CHECK(f({1, 2, 3}) == "[1, 2.0, 3]");
  CHECK(f({1}, {{"bias", 3}, {"scale", 0.5}}) == "[1, 0.5, 3]");
  CHECK(f({1, 2}) == "[1, 2.0, null]");
  CHECK(f({1, 2, 3, 4}) == "raw: args: must have at most 3 positional values, found 4");
  CHECK(f({1}, {{"scael", 2}}) == R"(raw: args: unknown keyword "scael" (did you mean "scale"?))");
  CHECK(f({1}, {{"temperature", 2}}) == R"(raw: args: unknown keyword "temperature")");
  CHECK(f({1}, {{"scale", 2}, {"scale", 3}}) == R"(raw: args: repeated keyword "scale")");
  CHECK(f({1, 2}, {{"scale", 3}}) ==
        R"(raw: args: repeated keyword "scale", which was also given by position)");
  CHECK(f({1}) == R"(raw: args: missing keyword "scale")");
  CHECK(f({}, {{"scale", 2}}) == "raw: args: missing argument 0");
}

TEST_CASE("sdict_kwargs takes the call's other keywords") {
  Probe f(R"({"a":[["named","x","i32"],["sdict_kwargs",["b","i32"],["a","i32"]]],"r":[],"v":1})",
          2);
  CHECK(f({}, {{"a", 1}, {"x", 2}, {"b", 3}}) == "[2, [3, 1]]");
  CHECK(f({2, Dict{{"a", 1}, {"b", 3}}}) == "[2, [3, 1]]");
  CHECK(f({2}, {{"a", 1}}) == R"(raw: args[1]: missing keyword "b")");
  CHECK(f({2}, {{"a", 1}, {"a", 1}}) == R"(raw: args: repeated keyword "a")");
  CHECK(f({2}, {{"bb", 1}}) == R"(raw: args: unknown keyword "bb" (did you mean "b"?))");
}

TEST_CASE("dicts go by key, and extra or missing keys are refused by name") {
  Probe f(
      R"({"a":[["py_homogeneous_list",["sdict",["mask","i32"],["ids","i32"],["more",["optional","i32"]]]]],"r":[]})",
      1);
  CHECK(f({List{Dict{{"ids", 1}, {"mask", 2}}}}) == "[[[2, 1, null]]]");
  CHECK(f({List{Dict{{"ids", 1}}}}) == R"(raw: args[0][0]: missing key "mask")");
  CHECK(f({List{Dict{{"ids", 1}, {"mask", 2}, {"zzz", 3}}}}) ==
        R"(raw: args[0][0]: unknown key "zzz")");
  CHECK(f({List{Dict{{"id", 1}, {"mask", 2}}}}) ==
        R"(raw: args[0][0]: unknown key "id" (did you mean "ids"?))");
  CHECK(f({List{Value(List{1, 2, 3})}}) == "raw: args[0][0]: must be a dict, found a list");
  CHECK(f({Dict{}}) == "raw: args[0]: must be a list, found a dict");
}

TEST_CASE("the rest of the grammar packs") {
  Probe f(
      R"({"a":[null,"unknown",["stuple","i1",["optional","str"]],["dict_of","f64"],["ndarray","i8",null]],"r":[]})",
      5);
  CHECK(f({nullptr, Dict{{"k", 1}}, List{true}, Dict{{"w", 1}}, List{1, 2}}) ==
        R"([null, {"k": 1}, [true, null], {"w": 1.0}, [1, 2]])");
  CHECK(f({0, 0, List{true}, Dict{}, 0}) == "raw: args[0]: must be null, found an integer");
  CHECK(f({nullptr, 0, List{}, Dict{}, 0}) == "raw: args[2]: must have 2 items, found 0");
  CHECK(f({nullptr, 0, List{true}, Dict{{"w", "x"}}, 0}) ==
        R"(raw: args[3]["w"]: must be a float, found a string)");
}

TEST_CASE("a signless callee takes unsigned values bit for bit") {
  const char* signature = R"({"a":["i8",["ndarray","i8",1,null]],"r":[]})";
  CHECK(Probe(signature, 2, TABI_FUNCTION_SIGNLESS)({200, tensor_of<u8>({1}, {255})}) ==
        "[-56, [-1]]");
  CHECK(Probe(signature, 2)({1, tensor_of<u8>({1}, {255})}) ==
        "raw: args[1]: element [0] must be -128 to 127, found 255");
}

TEST_CASE("without reflection, values travel as they are and dicts by sorted key") {
  Probe f(nullptr, 4);
  CHECK(f({i8{1}, 0.5F, List{Dict{{"z", 1}, {"a", List{2}}}}, tensor_of<i16>({1}, {3})}) ==
        "[1, 0.5, [[[2], 1]], [3]]");
  CHECK(f({1}, {{"k", 2}}) ==
        R"(raw: args: a function without reflection takes no keywords, found "k")");
  CHECK(f({Dict{{"k", UINT64_MAX}}})
            .starts_with(
                R"(raw: args[0]["k"]: must be -9223372036854775808 to 9223372036854775807)"));
  List loop;
  loop.push_back(loop);
  CHECK(f({loop}).ends_with("or a list that contains itself"));
  loop.erase(0);

  const auto swap = [](const TabiValue* args, TabiValue* results) {
    results[0] = retained(args[1]);
    results[1] = args[0];
  };
  const DynFunction g = bind_function(raw_callee(nullptr, 2, swap)).value();
  const List list{1, 2};
  const List results = g.call({5, list}).value().as<List>().value();
  CHECK(results[0].is_same(list));
  CHECK(results[1].as<i32>().value() == 5);
  CHECK_FALSE(g.signature().has_value());
  CHECK(shown(g.call({Dict{}, list})).starts_with("raw: results[1]: must be counted"));
  CHECK(g.into({}).call({5, list}).error().code() == ErrorCode::unsupported);
}

TEST_CASE("a list that contains itself twice does not stall a call") {
  List loop;
  loop.push_back(loop);
  loop.push_back(loop);
  const DynFunction f(make_function(
      [](Context& /*context*/, Any /*any*/, Ndarray<f32> x) { return floats({x()}); }));
  CHECK(shown(f.into({floats({0})}).call({loop, 2})) == "[2.0]");
  loop.erase(1);
  loop.erase(0);
}

TEST_CASE("loose dims are in a DynFunction's signature, but not enforced") {
  const char* signature = R"({"a":[["ndarray","f32",1,"n"],["ndarray","f32",1,"n"]],"r":[]})";
  const auto nothing = [](const TabiValue* /*args*/, TabiValue* /*results*/) {};
  const DynFunction f =
      bind_function(raw_callee(signature, 0, nothing, TABI_FUNCTION_LOOSE_DIMS)).value();
  CHECK(f.signature() == parse_signature(signature).value());
  CHECK(shown(f.call({List{1}, List{1, 2}})) == "null");
}

TEST_CASE("results are rebuilt by the signature") {
  CHECK(shown(DynFunction(make_function([] {})).call()) == "null");
  CHECK(shown(DynFunction(make_function([] { return 1; })).call()) == "1");
  using Item = SDict<Field<"z", i32>, Field<"a", Optional<Str>>>;
  const DynFunction f(make_function([] {
    return Owned<Results<ListOf<Item>, DictOf<Vector>>>({{1, "x"}, {2, nullptr}},
                                                        {{"k", floats({3})}});
  }));
  CHECK(shown(f.call()) == R"([[{"a": "x", "z": 1}, {"a": null, "z": 2}], {"k": [3.0]}])");
  List mine = f.call().value().as<List>().value()[0].as<List>().value();
  mine.push_back(3);
  CHECK(mine.size() == 3);

  const auto spread = [](const TabiValue* /*args*/, TabiValue* results) {
    results[0] = integer(1);
    results[1] = integer(2);
  };
  const auto nested = [spread](const TabiValue* args, TabiValue* results) {
    spread(args, results[0].as.list->items);
  };
  const auto call = [](const Callee& callee) {
    return shown(bind_function(callee).value().call());
  };
  const char* dict = R"({"a":[],"r":[["sdict",["b","i32"],["a","i32"]]]})";
  CHECK(call(raw_callee(dict, 2, spread)) == R"({"a": 2, "b": 1})");
  CHECK(call(raw_callee(dict, 1, nested)) == R"({"a": 2, "b": 1})");
  CHECK(call(raw_callee(R"({"a":[],"r":["i32",["named","y","f32"]]})", 2, spread)) ==
        "raw: results.y: must be a float, found an integer");
  CHECK(outcome(bind_function(raw_callee(dict, 3, spread))) ==
        "raw: results: its own signature has ({b: i32, a: i32}), but the callee returns 3 results");
  const List three{1, 2, 3};
  CHECK(call(raw_callee(dict, 1, [&three](const TabiValue* /*args*/, TabiValue* results) {
          results[0] = retained(detail::Access::cell(three).raw());
        })) == "raw: results[0]: must have 2 items, found 3");
}

TEST_CASE("the bridges go both ways") {
  using Scale = Vector(Vector, Named<"by", f32>);
  const Function<Scale> typed = make_function([](Context& context, Vector x, Named<"by", f32> by) {
    return Owned<Vector>(floats({(x(0) * *by) + (context.stream != nullptr ? 100.0F : 0.0F)}));
  });
  const DynFunction f(typed);
  CHECK(f.signature() == signature_of<Scale>());
  CHECK(shown(f.call({floats({2})}, {{"by", 3}})) == "[6.0]");
  CHECK(shown(f.with(Context{.stream = const_cast<DynFunction*>(&f)})
                  .call(std::vector<Value>{floats({2}), 3})) == "[106.0]");
  CHECK(f.as<Vector(Named<"by", f32>, Vector)>().value()(4, floats({2})).value()(0) == 8);
  CHECK(f.as<i32()>().error().code() == ErrorCode::signature);
  CHECK(outcome(DynFunction().call()) == "called a function that was never bound");

  const auto sum = [](const TabiValue* args, TabiValue* results) {
    results[0] = integer(args[0].as.integer - args[1].as.integer);
  };
  const Signature declared =
      parse_signature("sync func @f(%a: i32, %b: i32) -> (%output0: i32)").value();
  CHECK(shown(bind_function(raw_callee(nullptr, 1, sum), declared, UncheckedNames::allow)
                  .value()
                  .call({}, {{"b", 1}, {"a", 5}})) == "4");
}

TEST_CASE("into gives back the caller's own tensors, with the other results") {
  const DynFunction f(make_function([](Vector x) {
    return Owned<Results<SDict<Field<"y", Vector>, Field<"n", i64>>, Str>>({floats({x(0) + 1}), 7},
                                                                           "done");
  }));
  const auto y = floats({0});
  const Result<Value> result = f.into({Dict{{"y", y}}}).call({List{4}});
  CHECK(shown(result) == R"([{"n": 7, "y": [5.0]}, "done"])");
  CHECK(Lazy<Tensor>(result)[0]["y"].tensor().value().data() == y.data());
  CHECK(shown(f.into({Dict{{"y", tensor_of<f64>({1}, {0})}}}).call({List{4}})) ==
        "into[0].y: element type must be f32, found f64");
  CHECK(shown(f.into({Dict{{"y", y}}, y}).call({List{4}})) ==
        "into[1]: must be null, because the signature has no array there");
  CHECK(shown(f.into({Dict{}}).call({List{4}})) == R"(into[0]: missing key "y")");
}

}  // namespace test::dynamic_test
