#include <catch2/catch_template_test_macros.hpp>
#include <cmath>
#include <complex>
#include <limits>

#include "support/support.hpp"

namespace test::element_test {

static_assert(dtype_of<f16> != dtype_of<bf16> && dtype_of<f16> != dtype_of<u16>);
static_assert(dtype_of<long long> == dtype_of<i64> && dtype_of<std::complex<f32>> == dtype_of<c64>);
static_assert(f16(1.0).bits() == 0x3c00 && f16(65504.0).bits() == 0x7bff &&
              f16(0x1p-24).bits() == 1);
static_assert(bf16(-2.0).bits() == 0xc000 && f8e4m3fn(448.0).bits() == 0x7e &&
              f8e5m2(57344.0).bits() == 0x7b);
static_assert(f8e4m3fnuz(240.0).bits() == 0x7f && f8e8m0fnu(1.0).bits() == 127 &&
              f4e2m1fn(6.0).bits() == 7);
static_assert(i4(9) == -7 && u4(-1) == 15);

TEMPLATE_TEST_CASE("every small float reads back, and halfway rounds to even", "", f16, bf16,
                   f8e3m4, f8e4m3, f8e4m3b11fnuz, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz,
                   f6e2m3fn, f6e3m2fn, f4e2m1fn) {
  const u32 count = 1U << dtype_of<TestType>.bits;
  u32 wrong = 0;
  u32 pairs = 0;
  for (u32 bits = 0; bits < count; ++bits) {
    const double value = static_cast<f32>(TestType::from_bits(bits));
    if (std::isnan(value)) {
      wrong += std::isnan(static_cast<f32>(TestType(value))) ? 0U : 1U;
      continue;
    }
    wrong += TestType(value).bits() == bits ? 0U : 1U;
    const double next = static_cast<f32>(TestType::from_bits(bits + 1));
    if (bits + 1 >= count / 2 || !std::isfinite(next)) continue;
    const double middle = (value + next) / 2;
    const bool rounds = TestType(middle).bits() == bits + (bits & 1) &&
                        TestType(std::nextafter(middle, 0)).bits() == bits &&
                        TestType(std::nextafter(middle, next)).bits() == bits + 1;
    wrong += rounds ? 0U : 1U;
    ++pairs;
  }
  CHECK(wrong == 0);
  CHECK(pairs > count / 4);
}

TEST_CASE("overflow gives what the type has") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  CHECK(f16(65520.0).bits() == 0x7c00);
  CHECK(f16(-infinity).bits() == 0xfc00);
  CHECK(f8e4m3fn(465.0).bits() == 0x7f);
  CHECK(f8e5m2fnuz(infinity).bits() == 0x80);
  CHECK(f8e5m2fnuz(-0.0).bits() == 0);
  CHECK(static_cast<f32>(f4e2m1fn(-100.0)) == -6);
}

TEMPLATE_TEST_CASE("each element type goes in and comes out", "", bool, i8, i16, i32, i64, u8, u16,
                   u32, u64, f16, bf16, f32, f64, f8e4m3fn, f8e5m2, f8e8m0fnu, f6e3m2fn, f4e2m1fn,
                   i4, u4, Int<6>) {
  using Array = Ndarray<TestType, N>;
  const auto reverse = make_function([](Array x) -> Owned<Array> {
    auto y = empty<Array>(x.size());
    for (i64 i = 0; i < x.size(); ++i) y(i) = x(x.size() - 1 - i);
    return y;
  });
  auto x = empty<Array>(3);
  x(0) = TestType(1);
  x(1) = x(2) = TestType(0);
  const auto y = reverse(x).value();
  CHECK(y.dtype() == dtype_of<TestType>);
  CHECK(static_cast<double>(y(2)) == 1);
  CHECK(static_cast<double>(y(0)) != 1);
  CHECK(parse_signature(reverse.callee().reflection()).value() == signature_of<Array(Array)>());
  CHECK(reverse(Sample({3}, dtype_of<c64>).dl).error().code() == ErrorCode::type);
}

TEST_CASE("std::complex goes in as c64 and c128") {
  const auto imaginary =
      make_function([](Ndarray<c64, 1> a, Ndarray<c128, 1> b) { return a(0).imag + b(0).imag; });
  CHECK(imaginary(std::vector<std::complex<f32>>{{1, 2}}, std::vector<std::complex<f64>>{{3, 4}})
            .value() == 6);
}

}  // namespace test::element_test
