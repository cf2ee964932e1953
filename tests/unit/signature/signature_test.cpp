#include "support/support.hpp"

namespace test::signature_test {
namespace {

std::string parsed(std::string_view text) {
  const Result<Signature> signature = parse_signature(text);
  return signature ? to_string(*signature) : signature.error().message();
}

// The cause of refusing one argument.
std::string refused(const std::string& arg) {
  const std::string message = parsed(R"({"a":[)" + arg + R"(],"r":[]})");
  return message.substr(message.find(": ", 12) + 2);
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

}  // namespace

TEST_CASE("what IREE can spell is spelled as IREE does") {
  using Sig = Results<STuple<f16, bf16>, ListOf<i64>>(Ndarray<f32, Dyn, 4>,
                                                      Named<"k", SDict<Field<"b", bool>>>,
                                                      SList<Null, Any>, Ndarray<i8, AnyRank>);
  CHECK(
      to_json(signature_of<Sig>()) ==
      R"({"a":[["ndarray","f32",2,null,4],["named","k",["sdict",["b","i1"]]],["slist",null,"unknown"],["ndarray","i8",null]],)"
      R"("r":[["stuple","f16","bf16"],["py_homogeneous_list","i64"]],"v":1})");
  CHECK(to_json(signature_of<Sig>(), Dialect::iree).value() == to_json(signature_of<Sig>()));
}

TEST_CASE("tabi's additions, in each form") {
  using Sig =
      Named<"y", DictOf<Str>>(Ndarray<TypeVar<"T", f16, u8>, B, Past + Seq + 1, Writable,
                                      InnerContiguous, Aligned<16>, Cuda>,
                              Owned<Optional<SList<Ndarray<c64>, Any>>>, Handle<void, "lib.State">);
  const Signature signature = signature_of<Sig>();
  CHECK(
      to_json(signature) ==
      R"({"a":[["ndarray",["typevar","T","f16","ui8"],2,"batch",["sum","past","seq",1],)"
      R"({"writable":true,"layout":"inner_contiguous","align":16,"device":"cuda"}],)"
      R"(["optional",["slist",["owned",["ndarray","complex<f32>",0]],["owned","unknown"]]],["handle","lib.State"]],)"
      R"("r":[["named","y",["dict_of","str"]]],"v":1})");
  CHECK(to_string(signature) ==
        "(writable inner_contiguous aligned<16> T<f16|u8>[batch,past+seq+1] on cuda, optional "
        "[owned c64[], owned any], "
        "handle<lib.State>) -> (y: dict<str>)");
  CHECK(
      to_cpp(signature) ==
      R"(Named<"y", DictOf<Str>>(Ndarray<TypeVar<"T", f16, u8>, Dim<"batch">, Dim<"past"> + Dim<"seq"> + 1, Writable, )"
      R"(InnerContiguous, Aligned<16>, Cuda>, Optional<SList<Owned<Ndarray<c64>>, Owned<Any>>>, Handle<void, "lib.State">))");
  CHECK(parse_signature(to_json(signature)).value() == signature);
  CHECK(signature != signature_of<void()>());
  CHECK(signature_of<Result<Owned<Ndarray<f32>>>(Context&, const i32&)>() ==
        signature_of<Ndarray<f32>(i32)>());
}

TEST_CASE("IREE's dialect weakens what it can, and says what it cannot") {
  const auto iree = [](const Signature& signature) {
    const Result<std::string> json = to_json(signature, Dialect::iree);
    return json ? *json : json.error().message();
  };
  CHECK(iree(signature_of<Named<"y", u8>(
                 Named<"x", Owned<Ndarray<u16, B, B + 1, 3, Strided, Cuda>>>)>()) ==
        R"({"a":[["named","x",["ndarray","i16",3,null,null,3]]],"r":["i8"],"v":1})");
  CHECK(iree(signature_of<void(SDict<Field<"k", Optional<i32>>>)>()) ==
        "args[0].k: IREE's reflection cannot describe an optional value; got optional i32");
  CHECK(iree(signature_of<Str()>()) ==
        "results[0]: IREE's reflection cannot describe a string; got str");
  CHECK(iree(signature_of<void(Ndarray<TypeVar<"T", f16, f32>>)>())
            .find("a choice of element types") != std::string::npos);
  CHECK(
      iree(signature_of<void(Ndarray<f32, Writable>)>()).find("an array that the callee writes") !=
      std::string::npos);
}

TEST_CASE("reflection reads the same however it was saved") {
  const std::string clean = parsed(R"({"a":[["named","é😀","i32"]],"r":[]})");
  CHECK(clean == "(é😀: i32) -> ()");
  CHECK(parsed("\xef\xbb\xbf{\r\n\t\"r\" : [ ],\r\n \"note\": {\"x\": [1.5e-3, true]}, \"v\": 1,"
               "\"a\": [[\"n\\u0061med\", \"\\u00e9\\ud83d\\ude00\", \"si32\"]]\r\n}\r\n") ==
        clean);
}

TEST_CASE("malformed JSON is refused with line, column and cause") {
  CHECK(parsed("") ==
        "reflection: line 1, column 1: expected a JSON value, found the end of the text");
  CHECK(parsed("{\"a\":[],\r\n \"é\": [1,]}") ==
        "reflection: line 2, column 10: expected a JSON value, found ']'");
  CHECK(parsed(R"({"a":[],"r":[]} x)") ==
        "reflection: line 1, column 17: expected the end of the text, found 'x'");
  CHECK(parsed(R"({"a":[],"r":[],"a":[]})") == "reflection: line 1, column 16: repeated key \"a\"");
  CHECK(parsed(R"({"a":[]})") == "reflection: line 1, column 1: missing key \"r\"");
  CHECK(parsed(R"({"a":[],"r":[],"v":2})") ==
        "reflection: line 1, column 20: version must be 1, found 2");
  CHECK(parse_signature(R"({"a":[],"r":[],"v":2})").error().code() == ErrorCode::version);
  CHECK(refused("\"\xc0\x80\"") == "expected valid UTF-8, found '\\xc0'");
  CHECK(refused("\"\xed\xa0\x80\"") == "expected valid UTF-8, found '\\xed'");
  CHECK(refused(R"("\ud800")") == "expected a whole surrogate pair, found half of one");
  CHECK(refused(R"("\q")") == "expected an escape such as \\n or \\u00e9, found 'q'");
  CHECK(refused("01") == "expected ',' or ']', found '1'");
}

TEST_CASE("malformed types are refused") {
  CHECK(refused(R"(["tensor"])") == "unknown tag \"tensor\"");
  CHECK(refused(R"("i65")") == "unknown type \"i65\"");
  CHECK(refused(R"("f8E5M2")") == "\"f8E5M2\" can only be an array's element type");
  CHECK(refused("[]") == "expected a type, found an array");
  CHECK(refused(R"(["ndarray","f32"])") == "\"ndarray\" needs an element type and a rank");
  CHECK(refused(R"(["ndarray","f32",3,4])") == "rank 3 needs 3 dims, found 1");
  CHECK(refused(R"(["ndarray","f32",null,4])") == "rank null needs 0 dims, found 1");
  for (const char* dim : {"-1", "1.5", "1e3", "9223372036854775808", "true", "\"\""}) {
    CHECK(refused(R"(["ndarray","f32",1,)" + std::string(dim) + "]") ==
          "expected a dim: a whole number from 0 up, null, a name or a sum, found " +
              std::string(dim));
  }
  CHECK(refused(R"(["ndarray","f32",1,["sum",1]])") == "a sum needs a name");
  CHECK(refused(R"(["ndarray","f32",0,{"pinned":true}])") == "unknown option \"pinned\"");
  CHECK(refused(R"(["ndarray","f32",0,{"align":3}])") ==
        "expected a power of two up to 2^30, found 3");
  CHECK(refused(R"(["ndarray","f32",0,{"device":"tpu"}])") ==
        R"(expected one of "host", "cuda", "any", found "tpu")");
  CHECK(refused(R"(["ndarray",["typevar","T","f16"],0],["ndarray",["typevar","T","f32"],0])") ==
        "type variable \"T\" must list the same types everywhere");
  CHECK(refused(R"(["sdict",["k","i32"],["k","i32"]])") == "repeated key \"k\"");
  CHECK(refused(R"(["named","k","i32"],["sdict_kwargs",["k","i32"]])") == "repeated key \"k\"");
  CHECK(refused(R"(["sdict_kwargs"],"i32")") == "\"sdict_kwargs\" must be the last argument");
  CHECK(refused(R"(["optional",["named","k","i32"]])") ==
        "\"named\" must be an argument, a result or an item of a list");
  CHECK(refused(R"(["py_homogeneous_list"])") ==
        "\"py_homogeneous_list\" takes 1 operand, found 0");
}

TEST_CASE("limits are errors") {
  const auto nested = [](int depth) {
    return R"({"r":[],"a":[)" + repeated(R"(["slist",)", depth) + "null" + repeated("]", depth) +
           "]}";
  };
  CHECK(parse_signature(nested(63)));
  CHECK(parse_signature(nested(64)).error().code() == ErrorCode::limit);
  CHECK(parse_signature(repeated("[", 1000000)).error().code() == ErrorCode::limit);
  CHECK(refused(R"(["ndarray","f32",65])") == "rank must be at most 64, found 65");
  CHECK(parsed(std::string((16 << 20) + 1, ' ')) ==
        "reflection: size must be at most 16777216 bytes, found 16777217");
}

TEST_CASE("names stay text wherever they are written") {
  const Signature signature =
      parse_signature(R"({"a":[["named","\"\\\u001b\u009b\u0000","i32"]],"r":[]})").value();
  CHECK(to_string(signature) == R"(("\\x1b\xc2\x9b\x00: i32) -> ())");
  CHECK(to_cpp(signature) == R"(void(Named<"\"\\\033\302\233\000", i32>))");
  CHECK(parse_signature(to_json(signature)).value() == signature);
}

}  // namespace test::signature_test
