#include <fmt/ranges.h>

#include <tabi/format.hpp>

#include "support/support.hpp"

namespace test::format_test {

TEST_CASE("errors, signatures and element types format as strings") {
  CHECK(fmt::format("{:>4}|{}|{}", Error("no"), signature_of<i32(Ndarray<f32, B>)>(),
                    dtype_of<bf16>) == "  no|(f32[batch]) -> i32|bf16");
}

TEST_CASE("arrays format as NumPy's do") {
  Sample x({2, 2, 3});
  CHECK(fmt::format("{}", Tensor::borrow(x.dl).value()) ==
        "[[[ 0.0,  1.0,  2.0],\n"
        "  [ 3.0,  4.0,  5.0]],\n"
        "\n"
        " [[ 6.0,  7.0,  8.0],\n"
        "  [ 9.0, 10.0, 11.0]]]");
  CHECK(fmt::format("{:.2f}", Ndarray<f32, 2, Strided>(x.data, {2}, {10})) == "[ 0.00, 10.00]");
  CHECK(fmt::format("{}", floats({0.1F})) == "[0.1]");
  CHECK(fmt::format("{}", tensor_of<f16>({2}, {0.1, 1000.5})) == "[   0.1, 1000.5]");
  CHECK(fmt::format("{}", Tensor::borrow(x.on(cuda1)).value()) == "f32[2,2,3] on cuda:1");
  CHECK(fmt::format("{} {}", Tensor(), Ndarray<f32, 2>()) == "null f32[2]");
}

TEST_CASE("long arrays and lists are elided") {
  auto big = empty<Ndarray<i32, Dyn, Dyn>>(7, 1000);
  for (i64 i = 0; i < big.size(); ++i) big.data()[i] = static_cast<i32>(i);
  const std::string text = fmt::format("{}", big);
  CHECK(text.starts_with("[[   0,    1,    2, ...,  997,  998,  999],\n [1000,"));
  CHECK(text.find("2999],\n ...,\n [4000,") != std::string::npos);

  List list;
  for (int i = 0; i < 1001; ++i) list.push_back(i);
  CHECK(fmt::format("{}", list) == "[0, 1, 2, ..., 998, 999, 1000]");
  const Sample x(std::vector<i64>(40, 2));
  DLTensor broadcast = x.dl;
  std::vector<i64> zeros(40);
  broadcast.strides = zeros.data();
  CHECK(fmt::format("{}", Tensor::borrow(broadcast).value()).size() < 1000000);
}

TEST_CASE("values format, even those that contain themselves") {
  Dict dict{{"a\n", List{nullptr, true, 2, 3.0, "s", Handle<int, "h">::make(0)}}};
  CHECK(fmt::format("{}", dict) == R"({"a\x0a": [null, true, 2, 3.0, "s", handle<h>]})");
  dict.set("a\n", dict);
  CHECK(fmt::format("{}", Value(dict)) == R"({"a\x0a": {...}})");
  dict.erase("a\n");
}

}  // namespace test::format_test
