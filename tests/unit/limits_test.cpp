// Past each limit comes an error that names it. CTest runs these in 1 GB, on a small stack.

#include <string>
#include <tabi/format.hpp>

#include "support/support.hpp"
#include "trace/support.hpp"

namespace test::limits_test {
namespace {

template <class Item>
std::string joined(std::size_t count, Item item) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text.append(i == 0 ? "" : ",").append(item(i));
  return text;
}

std::string repeated(std::size_t count, const char* item) {
  return joined(count, [item](std::size_t) { return item; });
}

std::string with_args(const std::string& args) { return R"({"r":[],"a":[)" + args + "]}"; }

// What follows the place.
std::string limit_of(const std::string& text) {
  const Result<Signature> parsed = parse_signature(text);
  if (parsed) return "ok";
  CHECK(parsed.error().code() == ErrorCode::limit);
  return outcome(parsed).substr(outcome(parsed).rfind(": ") + 2);
}

std::string sum(std::size_t i) {
  return R"(["ndarray","f32",1,["sum","a","n)" + std::to_string(i) + "\"]]";
}

Value nested(int levels, int copies) {
  Value value = 1;
  for (int i = 0; i < levels; ++i) value = copies == 1 ? List{Value(value)} : List{value, value};
  return value;
}

}  // namespace

TEST_CASE("reflection is taken up to each limit, and no further") {
  CHECK(limit_of(with_args(repeated(65536, "null"))) == "ok");
  CHECK(limit_of(with_args(repeated(65537, "null"))) ==
        "must have at most 65536 arguments, found 65537");
  CHECK(limit_of(R"({"a":[],"r":[)" + repeated(65536, "null") + "]}") == "ok");
  CHECK(limit_of(R"({"a":[],"r":[)" + repeated(65537, "null") + "]}") ==
        "must have at most 65536 results, found 65537");
  const auto json_values = [](std::size_t count) {
    return R"({"a":[],"r":[],"unread":[)" + repeated(count - 4, "0") + "]}";
  };
  CHECK(limit_of(json_values(2097152)) == "ok");
  CHECK(limit_of(json_values(2097153)) == "must have at most 2097152 JSON values, found more");
  const auto json_types = [](std::size_t count) {
    return with_args(R"(["slist",)" + repeated(count - 1, "null") + "]");
  };
  const auto declared_types = [](std::size_t count) {
    return "sync func @f(%a: tuple<" + repeated(count - 1, "i8") + ">) -> ()";
  };
  for (const auto types : {+json_types, +declared_types}) {
    CHECK(limit_of(types(1048576)) == "ok");
    CHECK(limit_of(types(1048577)) == "must have at most 1048576 types, found more");
  }
  std::string padded = with_args("");
  padded.resize(16 << 20, ' ');
  CHECK(limit_of(padded) == "ok");
  CHECK(limit_of(padded + ' ') == "size must be at most 16777216 bytes, found 16777217");

  const auto levels = [](int count) {
    std::string json = "null";
    std::string declared = "i8";
    for (int i = 1; i < count; ++i) {
      json.insert(0, R"(["slist",)").append("]");
      declared.insert(0, "tuple<").append(">");
    }
    CHECK(limit_of("sync func @f(%a: " + declared + ") -> ()") == limit_of(with_args(json)));
    return limit_of(with_args(json));
  };
  CHECK(levels(64) == "ok");
  CHECK(levels(65) == "nesting must be at most 64 levels deep");
  CHECK(limit_of(std::string(1000000, '[')) == "nesting must be at most 64 levels deep");
  CHECK(limit_of(with_args(R"(["ndarray","f32",64,)" + repeated(64, "1") + "]")) == "ok");
  CHECK(limit_of(with_args(R"(["ndarray","f32",65,)" + repeated(65, "1") + "]")) ==
        "rank must be at most 64, found 65");

  const auto variable = [](std::size_t i) {
    return R"(["ndarray",["typevar","T)" + std::to_string(i) + "\"],0]";
  };
  CHECK(limit_of(with_args(joined(256, variable))) == "ok");
  CHECK(limit_of(with_args(joined(257, variable))) ==
        "must have at most 256 type variables, found 257");
  CHECK(limit_of(with_args(joined(1000, [](std::size_t i) { return sum(i % 256); }))) == "ok");
  CHECK(limit_of(with_args(joined(257, sum))) ==
        "must have at most 256 sums of different names, found 257");
  for (const std::size_t count : {128U, 129U}) {
    CHECK(limit_of(with_args(R"(["ndarray","f32",1,["sum",)" + repeated(count, "\"n\"") + "]]")) ==
          (count == 128 ? "ok" : "must have at most 128 operands, found more"));
    CHECK(static_cast<bool>(parse_signature(
              with_args(R"(["one_of",)" + repeated(count, "1") + "]"))) == (count == 128));
    CHECK(limit_of(with_args(R"(["either",)" + repeated(count - 96, "null") + "]")) ==
          (count == 128 ? "ok" : "must have at most 32 alternatives, found more"));
    CHECK(
        limit_of(with_args(R"(["extent","n"],["where",)" + repeated(count + 128, "\"n\"") + "]")) ==
        (count == 128 ? "ok" : "must have at most 256 conditions, found 257"));
  }
  std::string dim = "\"n\"";
  for (int level = 1; level <= 33; ++level) {
    dim.insert(0, level % 2 == 0 ? R"(["sum","n",)" : R"(["product","n",)").append("]");
    CHECK((limit_of(with_args(R"(["ndarray","f32",1,)" + dim + "]")) == "ok") == (level <= 32));
  }
}

TEST_CASE("the deepest signature binds, is called and prints") {
  std::string type = "\"i32\"";
  for (int i = 0; i < 63; ++i) type.insert(0, R"(["optional",["slist",)").append("]]");
  const std::string json = R"({"a":[)" + type + R"(],"r":[)" + type + "]}";
  const Callee echo = raw_callee(json.c_str(), 1, [](const TabiValue* args, TabiValue* results) {
    *results = retained(*args);
  });
  const DynFunction f = bind_function(echo).value();
  CHECK(fmt::format("{}", f.call({nested(63, 1)}).value()) ==
        std::string(63, '[') + '1' + std::string(63, ']'));
  CHECK(f.call({nested(64, 1)}).error().code() == ErrorCode::type);
  CHECK(to_cpp(f.signature().value()).starts_with("Optional<SList<Optional<"));
}

TEST_CASE("a list that is too deep, contains itself or stands for too much is refused") {
  List loop;
  loop.push_back(loop);
  const DynFunction takers[] = {
      DynFunction(accepts<Owned<Any>>()), DynFunction(accepts<Ndarray<f32, AnyRank>>()),
      bind_function(raw_callee(nullptr, 0, [](const TabiValue*, TabiValue*) {})).value()};
  for (const Value& value : {nested(1000000, 1), Value(loop), nested(50, 2)}) {
    for (const DynFunction& f : takers) CHECK(f.call({value}).error().code() == ErrorCode::limit);
    CHECK(fmt::format("{}", value).find("[...]") != std::string::npos);
  }
  CHECK(takers[0].call({nested(64, 1)}));
  CHECK(!takers[0].call({nested(65, 1)}));
  loop.erase(0);
}

TEST_CASE("a value in an Any, and an array from lists, are taken up to their number of items") {
  const auto copies = [](std::size_t count, const Value& item) {
    return to_value(std::vector(count, item)).value().as<List>().value();
  };
  List square = copies(4096, copies(4095, nullptr));
  CHECK(accepts<Owned<Any>>()(square));
  square.push_back(nullptr);
  CHECK(accepts<Owned<Any>>()(square).error().code() == ErrorCode::limit);

  const DynFunction f(accepts<Ndarray<u8, AnyRank>>());
  List rows = copies(16384, copies(16384, List()));
  CHECK(outcome(f.call({rows})) == "ok");
  rows.push_back(rows[0]);
  CHECK(cause(f.call({rows})) ==
        "args[0]: must have at most 268435456 items in all to be built from lists");
}

TEST_CASE("a tensor is taken up to rank 64 and 2^63 bits") {
  CHECK(Tensor::empty(dtype_of<u8>, std::vector<i64>(64, 1)));
  CHECK(Tensor::empty(dtype_of<u8>, std::vector<i64>(65, 1)).error().code() ==
        ErrorCode::malformed);
  CHECK(Tensor::empty(dtype_of<u8>, {0, (i64{1} << 60) - 1}));
  CHECK(Tensor::empty(dtype_of<u8>, {0, i64{1} << 60}).error().code() == ErrorCode::malformed);
}

TEST_CASE("a recording is taken up to its size and its number of values") {
  using namespace trace_test;
  const auto padded = [](std::size_t size) {
    std::string header = file_of_args("[]").substr(sizeof(u64));
    header.resize(size, ' ');
    return outcome(from_bytes(file_with(header)));
  };
  CHECK(padded(8388608) == "ok");
  CHECK(padded(8388609) == "the header must be at most 8388608 bytes, found 8388609");

  Tape tape;
  // The call itself has six JSON values, and commas in a string are none.
  const auto zeros = [](std::size_t count) { return to_value(std::vector<i32>(count)).value(); };
  CHECK(tape.of(accepts<Any>(), zeros(2097152 - 6)).args.size() == 1);
  CHECK(tape.of(accepts<Any>(), std::string(2097152, ',')).args.size() == 1);
  CHECK(observe(accepts<Any>(), tape.recorder).value()(zeros(2097152 - 5)));
  CHECK(tape.saved.error().code() == ErrorCode::limit);
}

TEST_CASE("sizes cannot overflow") {
  constexpr i64 big = i64{1} << 32;
  CHECK(Tensor::empty(dtype_of<u8>, {big, big}).error().code() == ErrorCode::malformed);
  CHECK(Tensor::empty(dtype_of<u8>, {big, 0, big}).error().code() == ErrorCode::malformed);
  CHECK(Tensor::empty(dtype_of<u8>, {big, 1 << 20}).error().code() == ErrorCode::no_memory);
  Sample x({(i64{1} << 57) - 1}, dtype_of<i4>);
  CHECK(accepts<Ndarray<i4, N>, Ndarray<i4, N + INT64_MAX>>()(x.dl, x.dl).error().code() ==
        ErrorCode::shape);
}

}  // namespace test::limits_test
