#include "support/support.hpp"

namespace test::declaration_test {
namespace {

std::string parsed(std::string_view text) {
  const Result<Signature> signature = parse_signature(text);
  return signature ? to_string(*signature) : signature.error().message();
}

// One argument, or the cause of refusing it.
std::string arg(const std::string& type) {
  const std::string text = parsed("sync func @f(%input0: " + type + ") -> ()");
  return text.starts_with('(') ? text.substr(1, text.size() - 8)
                               : text.substr(text.find(": ", 12) + 2);
}

}  // namespace

TEST_CASE("a declaration's own names count, and IREE's numbering does not") {
  CHECK(parsed("sync func @main(%ids: tensor<?x4xi64>, %input1: f32, %x:0: i1, %input0: i8) -> "
               "(%output0: f16, %y/z: index)") ==
        "(ids: i64[?,4], f32, x:0: bool, input0: i8) -> (f16, y/z: i64)");
  CHECK_FALSE(parse_signature("sync func @f() -> ()")->is_async());
  CHECK(parse_signature("async func @main$async() -> ()")->is_async());
}

TEST_CASE("a declaration's types") {
  CHECK(arg("tensor<f32>") == "f32[]");
  CHECK(arg("tensor<*xbf16>") == "bf16[...]");
  CHECK(arg("tensor<0x?xindex>") == "i64[0,?]");
  CHECK(arg("tensor<2xcomplex<f64>>") == "c128[2]");
  CHECK(arg("tensor<8xui4>") == "u4[8]");
  CHECK(arg("tensor<8xf8E4M3FNUZ, #enc.layout<[1, 2], (d0) -> (d0)>>") == "f8e4m3fnuz[8]");
  CHECK(arg("tuple<tensor<2xi6>, tuple<!hal.fence, tuple<>>>") ==
        "(i6[2], (handle<hal.fence>, ()))");
  CHECK(arg("!hal.buffer_view") == "any[...]");
  CHECK(arg("!util.list<?>") == "list<any>");
  CHECK(arg("!util.list<!util.list<tensor<?xf32>>>") == "list<list<f32[?]>>");
  CHECK(arg("!vm.ref<!hal.fence>") == "handle<hal.fence>");
  CHECK(arg("!util.buffer") == "str");
  CHECK(arg("!my.thing<\"a>\", 3>") == "handle<my.thing>");
}

TEST_CASE("two attributes are read, and the others stepped over") {
  CHECK(arg("tensor<2xi32> {iree.abi.encoding = tensor<2xui32>}") == "u32[2]");
  CHECK(
      arg(R"(i32 {a = "}\",", unit, m = affine_set<(d0) : (d0 >= 0)>, b = {c = [1, {d}]}, e = #hal.device.promise<@x>})") ==
      "i32");
  const Signature stored = parse_signature(
                               "sync func @f(%input0: f32, %input1: !hal.buffer {iree.abi.output = "
                               "1 : index}) -> (%output0: f32, %output1: tensor<4xf32>)")
                               .value();
  CHECK(to_string(stored) == "(f32, writable any[...]) -> (f32, f32[4])");
  CHECK(stored.result_stored_in(0) == -1);
  CHECK(stored.result_stored_in(1) == 1);
}

TEST_CASE("malformed declarations are refused with line, column and cause") {
  CHECK(
      parsed("def forward(x)") ==
      R"(reflection: line 1, column 1: expected JSON, or a declaration that starts "sync func" or "async func", found 'd')");
  CHECK(parsed("sync func @f(\r\n  %a: i32,\r\n  %a: i32) -> ()") ==
        "reflection: line 3, column 4: repeated key \"a\"");
  CHECK(parsed("sync func @f() -> () x") ==
        "reflection: line 1, column 22: expected the end of the text, found 'x'");
  CHECK(arg("tensor<-1xf32>") == "expected a dim: a whole number from 0 up, or ?, found -1");
  CHECK(arg("tensor<1.5xf32>") == "expected a dim: a whole number from 0 up, or ?, found 1.5");
  CHECK(arg("i32, %a, b: i32") == "expected ':', found ','");
  CHECK(arg("i32, %: i32") == "expected a name, found ':'");
  CHECK(arg("i32 {a = \"\xff\"}") == "expected valid UTF-8, found '\\xff'");
  CHECK(arg(R"(i32 {iree.abi.encoding = i8, "iree.abi.encoding" = i16})") ==
        "repeated key \"iree.abi.encoding\"");
  CHECK(arg("tensor<4xf24>") == "unknown type \"f24\"");
  CHECK(arg("memref<4xf32>") == "unknown type \"memref\"");
  CHECK(arg("i32 {a = [1}") == "expected ']', found '}'");
  CHECK(arg("!hal.buffer {iree.abi.output = 0 : index}") ==
        "iree.abi.output must name each of the 0 results at most once, found 0");
  std::string deep;
  for (int i = 0; i < 100000; ++i) deep += "tuple<";
  CHECK(arg(deep) == "nesting must be at most 64 levels deep");

  const std::string whole =
      R"(async func @f(%a:0: tensor<?x2xcomplex<f32>> {k = "v\"", iree.abi.output = 0 : index}, %b: !util.list<?>) -> (%c: tuple<i1>))";
  REQUIRE(parse_signature(whole));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK(parse_signature(whole.substr(0, size)).error().code() == ErrorCode::parse);
  }
}

TEST_CASE("text pasted from an MLIR file, or saved as UTF-16, reads as clean text does") {
  const std::string escaped = R"({\22a\22:[[\22named\22,\22\C3\A9\22,\22i32\22]],\22r\22:[]})";
  for (const std::string& text :
       {escaped, '"' + escaped + "\"\r\n", "  iree.abi = \"" + escaped + '"',
        std::string(R"("{\"a\":[[\"named\",\"\\u00e9\",\"i32\"]],\"r\":[]}")"),
        std::string(R"x(iree.abi.declaration = "sync func @f(%\C3\A9: i32 {k = \22)\22}) -> ()")x"),
        std::string("\xef\xbb\xbf\r\nsync func @f(\r\n\t%é : i32\r\n) -> ()\r\n")}) {
    CHECK(parsed(text) == "(é: i32) -> ()");
  }
  const std::u16string wide = u"\ufeff{\"a\":[[\"named\",\"é😀\",\"i32\"]],\"r\":[]}";
  CHECK(parsed({reinterpret_cast<const char*>(wide.data()), 2 * wide.size()}) ==
        "(é😀: i32) -> ()");
  // Columns are those of the text as it was written.
  CHECK(parsed(R"("{\22a\22:[\22i99\22],\22r\22:[]}")") ==
        "reflection: line 1, column 12: unknown type \"i99\"");
  CHECK(parsed(R"("{\2x}")") ==
        "reflection: line 1, column 5: expected a hexadecimal digit, found 'x'");
}

}  // namespace test::declaration_test
