#include <algorithm>
#include <cmath>
#include <limits>

#include "support/support.hpp"

namespace test::annotations_test {
namespace {

using Vector = Ndarray<f32, N>;

void scale(Context& /*context*/, Vector x, Where<(N > 0)> /*dims*/, f32 factor, Out<Vector> y,
           Optional<i32> offset) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = (factor * x(i)) + static_cast<f32>(offset.value_or(0));
}

auto annotated() {
  return make_function(scale, "scale", "x"_a, "factor"_a = 0.1F, "offset"_a = 100,
                       Doc("Scales \"x\"."));
}

}  // namespace

TEST_CASE("names, defaults and the doc string are in the reflection") {
  const std::string json(annotated().callee().reflection());
  CHECK(json ==
        R"({"a":[["named","x",["ndarray","f32",1,"n"]],["named","factor",["default","f32",0.1]],)"
        R"(["named","offset",["default",["optional","i32"],100]],["where",[">","n",0]]],)"
        R"("r":[["out",["ndarray","f32",1,"n"]]],"v":1,"doc":"Scales \"x\"."})");
  const Signature signature = parse_signature(json).value();
  CHECK(to_json(signature) == json);
  CHECK(signature.doc() == "Scales \"x\".");
  CHECK(to_string(signature) ==
        "(x: f32[n], factor: f32 = 0.1, offset: optional i32 = 100) -> f32[n] where n > 0");
  CHECK(to_json(signature, Dialect::iree).error().code() == ErrorCode::unsupported);
  CHECK(DynFunction(annotated()).signature() == signature);
}

TEST_CASE("what is left out takes its default, on every path") {
  const auto f = annotated();
  const std::vector<f32> x{10};
  CHECK(f(x).value()(0) == 101);
  CHECK(f(x, 2).value()(0) == 120);
  // Null is a value, and not the default.
  CHECK(f("offset"_a = nullptr, "x"_a = x).value()(0) == 1);
  std::vector<f32> y(1);
  CHECK(outcome(f.into(y)(x, "offset"_a = 5)) == "ok");
  CHECK(y[0] == 6);
  CHECK(f.infer(x).value()[0].shape() == std::vector<i64>{1});
  CHECK(cause(f(x, 1e300)) == "scale: args.factor: must not overflow f32, found 1e+300");

  CHECK(bind_function<Vector(Vector)>(f.callee()).value()(x).value()(0) == 101);
  CHECK(bind_function<Vector(Named<"offset", i32>, Named<"x", Vector>)>(f.callee())
            .value()(5, x)
            .value()(0) == 6);
  CHECK(!bind_function<Vector()>(f.callee()));
  for (const DynFunction& dynamic : {DynFunction(f), bind_function(f.callee()).value()}) {
    CHECK(dynamic.call({List{10}})->as<Owned<Vector>>().value()(0) == 101);
    CHECK(dynamic.call({List{10}}, {{"offset", nullptr}})->as<Owned<Vector>>().value()(0) == 1);
    CHECK(cause(dynamic.call({List{10}, nullptr})) ==
          "scale: args.factor: must be a float, found null");
  }
}

TEST_CASE("a declared Optional that is left out takes the callee's default") {
  const Callee callee =
      make_function([](i32 x, Optional<i32> limit) { return std::min(x, limit.value_or(x)); },
                    "clip", "x"_a, "limit"_a = 6)
          .callee();
  using Direct = i32(i32, Optional<i32>);
  using Swapped = i32(Named<"limit", Optional<i32>>, Named<"x", i32>);
  const auto direct = bind_function<Direct>(callee).value();
  CHECK(&direct.callee().abi() == &callee.abi());
  CHECK(direct(100).value() == 6);
  CHECK(direct(100, nullptr).value() == 100);
  CHECK(direct(100, 7).value() == 7);
  i32 out = 0;
  CHECK((direct.into(out)(100) && out == 6));

  const auto swapped = bind_function<Swapped>(callee).value();
  CHECK(swapped("x"_a = 100).value() == 6);
  CHECK(bind_function<i32(Named<"x", i32>, Named<"limit", Optional<i32>>)>(swapped.callee())
            .value()(100)
            .value() == 6);
  CHECK(DynFunction(swapped).call({}, {{"x", 100}})->as<i32>().value() == 6);
  for (const DynFunction& f :
       {DynFunction(direct), bind_function(callee, signature_of<Direct>()).value()}) {
    CHECK(f.call({100})->as<i32>().value() == 6);
    CHECK(f.call({100, nullptr})->as<i32>().value() == 100);
  }
  CHECK(outcome(bind_function<i32(i32, Optional<OneOf<1, 2>>)>(callee)) ==
        "clip: args.limit: is declared as optional 1|2, which cannot stand for the callee's "
        "optional i32 = 6; declare it as the callee does, or without Optional");
}

TEST_CASE("a function that was moved from keeps its defaults") {
  auto f = annotated();
  static_cast<void>(decltype(f)(std::move(f)));      // NOLINT(performance-move-const-arg)
  CHECK(f(std::vector<f32>{10}).value()(0) == 101);  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("a default is a number, a string, an element type or a list, and reads back the same") {
  using T = TypeVar<"T", f16, f32>;
  const auto f = make_function(
      [](f64 limit, u64 seed, bool flag, const std::string& mode, const std::vector<f32>& steps,
         DTypeOf<T> dtype, Either<f32, Vector> bias, Extent<B> n) {
        return std::isinf(limit) && limit < 0 && seed == ~u64{0} && flag && mode == "a\n" &&
               steps == std::vector<f32>{1, 1e-6F} && dtype == dtype_of<f16> &&
               std::get<0>(bias) == 2 && n == 3;
      },
      "", "limit"_a = -std::numeric_limits<f64>::infinity(), "seed"_a = ~u64{0}, "flag"_a = true,
      "mode"_a = "a\n", "steps"_a = std::array{1.0F, 1e-6F}, "dtype"_a = dtype_of<f16>,
      "bias"_a = 2, "n"_a = 3);
  CHECK(f().value());
  CHECK(bind_function<bool()>(f.callee()).value()().value());
  CHECK(to_json(parse_signature(f.callee().reflection()).value()) == f.callee().reflection());
  CHECK(f.callee().reflection().find("[1.0,1e-06]") != std::string_view::npos);
}

#ifdef __cpp_exceptions
TEST_CASE("a default that does not fit is refused when the function is made") {
  std::string said;
  try {
    make_function([](u8 /*level*/) {}, "level"_a = 300);
  } catch (const Error& error) {
    said = error.what();
  }
  CHECK(said == "the default of args.level: must be 0 to 255, found 300; expected u8, got 300");
  CHECK_THROWS_AS(make_function([](OneOf<1, 2> /*mode*/) {}, "mode"_a = 3), Error);
}
#endif

TEST_CASE("an Out can have a name, and a Named parameter keeps its own") {
  const auto f = make_function(
      [](Named<"a", i32> /*a*/, Out<Ndarray<f32, 1>> /*y*/, Named<"b", i32> /*b*/, i32 /*c*/) {},
      "", "y"_a, "b"_a = 1, "c"_a);
  CHECK(to_string(DynFunction(f).signature().value()) ==
        "(a: i32, b: i32 = 1, c: i32) -> (y: f32[1])");
  CHECK(DynFunction(make_function([](i32 /*x*/) {}, Doc("Text."))).signature().value().doc() ==
        "Text.");
  const auto typed = make_function([](DTypeOf<TypeVar<"T">> /*type*/) {}, "type"_a = dtype_of<f16>);
  CHECK(to_string(DynFunction(typed).signature().value()) == "(type: dtype T<any> = f16) -> ()");
}

TEST_CASE("only a signature that needs it asks for ABI 1.1") {
  const auto minor = [](const Signature& signature) {
    return detail::abi_minor_for(detail::table_of(signature));
  };
  CHECK(minor(signature_of<Vector(Named<"x", Ndarray<f32, N + B + 1, Strided>>)>()) == 0);
  CHECK(minor(DynFunction(make_function([](i32 /*x*/) {}, "", "x"_a, Doc("Text.")))
                  .signature()
                  .value()) == 0);
  CHECK(minor(DynFunction(make_function([](i32 /*x*/) {}, "", "x"_a = 1)).signature().value()) ==
        1);
  for (const Signature& signature :
       {signature_of<void(Ndarray<f32, 2 * N>)>(), signature_of<void(Vector, Where<N>)>(),
        signature_of<void(Vector, Out<Vector>)>(), signature_of<void(Ndarray<f32, Dims<"a">>)>(),
        signature_of<void(Ndarray<f32, N, Disjoint>)>(),
        signature_of<void(Ndarray<f32, N, Strides<2>>)>(),
        signature_of<void(Ndarray<f32, 2, 2, ColumnMajor>)>(), signature_of<void(Either<i32>)>(),
        signature_of<void(Extent<N>)>(), signature_of<void(OneOf<1>)>(),
        signature_of<void(Choice<"a">)>(), signature_of<void(DTypeOf<TypeVar<"T">>)>()}) {
    CHECK(minor(signature) == 1);
  }
}

}  // namespace test::annotations_test
