// Floating-point types narrower than f32.
#pragma once

#include <type_traits>

#include "tabi/core/dtype.hpp"

namespace tabi::inline v1 {
namespace detail {

// Which bit patterns are not numbers.
enum class Specials : u8 {
  ieee,          // the top exponent holds infinity and NaN
  top_is_nan,    // all ones is NaN
  sign_is_nan,   // negative zero is NaN
  none,          // overflow saturates, and NaN becomes zero
  powers_of_two  // no sign, fraction or zero; all ones is NaN
};

TABI_HOST_DEVICE constexpr u64 shift_to_nearest_even(u64 value, int shift) {
  if (shift > 63) return 0;
  return (value + (u64{1} << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

// Converts from double with one rounding, to nearest even, and to float exactly.
template <int Code, int Exponent, int Fraction, int Bias, Specials Kind>
class SmallFloat {
  static constexpr bool has_sign = Kind != Specials::powers_of_two;
  static constexpr int width = Exponent + Fraction + (has_sign ? 1 : 0);
  static constexpr u32 ones = (1U << (Exponent + Fraction)) - 1;
  static constexpr u32 sign_bit = has_sign ? ones + 1 : 0;
  static constexpr u32 top_exponent = ones >> Fraction << Fraction;
  static constexpr u32 largest = Kind == Specials::ieee ? top_exponent - 1
                                 : Kind == Specials::sign_is_nan || Kind == Specials::none
                                     ? ones
                                     : ones - 1;

 public:
  using bits_type = std::conditional_t<(width > 8), u16, u8>;
  static constexpr DType dtype() { return {Code, width}; }

  SmallFloat() = default;
  TABI_HOST_DEVICE constexpr SmallFloat(double value)
      : bits_(static_cast<bits_type>(encode(__builtin_bit_cast(u64, value)))) {}
  TABI_HOST_DEVICE constexpr operator float() const { return __builtin_bit_cast(float, decode()); }

  TABI_HOST_DEVICE constexpr SmallFloat& operator+=(double x) { return *this = double{*this} + x; }
  TABI_HOST_DEVICE constexpr SmallFloat& operator-=(double x) { return *this = double{*this} - x; }
  TABI_HOST_DEVICE constexpr SmallFloat& operator*=(double x) { return *this = double{*this} * x; }
  TABI_HOST_DEVICE constexpr SmallFloat& operator/=(double x) { return *this = double{*this} / x; }

  TABI_HOST_DEVICE static constexpr SmallFloat from_bits(u64 bits) {
    return __builtin_bit_cast(SmallFloat, static_cast<bits_type>(bits));
  }
  TABI_HOST_DEVICE constexpr bits_type bits() const { return bits_; }

 private:
  TABI_HOST_DEVICE static constexpr u32 not_a_number(u32 sign) {
    if constexpr (Kind == Specials::ieee) return sign | top_exponent | (1U << Fraction >> 1);
    if constexpr (Kind == Specials::sign_is_nan) return sign_bit;
    return Kind == Specials::none ? 0 : sign | ones;
  }

  TABI_HOST_DEVICE static constexpr u32 overflow(u32 sign) {
    if constexpr (Kind == Specials::ieee) return sign | top_exponent;
    return Kind == Specials::none ? sign | ones : not_a_number(sign);
  }

  TABI_HOST_DEVICE static constexpr u32 encode(u64 wide) {
    constexpr u64 hidden_bit = u64{1} << 52;
    const bool negative = (wide >> 63) != 0;
    const u32 sign = negative ? sign_bit : 0;
    const u64 magnitude = wide << 1 >> 1;
    if (magnitude > 0x7ff * hidden_bit) return not_a_number(sign);
    if (!has_sign && (negative || magnitude == 0)) return not_a_number(0);

    const int exponent = static_cast<int>(magnitude >> 52) - 1023 + Bias;
    const u64 significand = (magnitude & (hidden_bit - 1)) | hidden_bit;
    u64 rounded = 0;
    if (exponent >= (has_sign ? 1 : 0)) {
      // The hidden bit and any carry add themselves to the exponent.
      rounded = (static_cast<u64>(exponent) << Fraction) +
                shift_to_nearest_even(significand, 52 - Fraction) - (u64{1} << Fraction);
    } else if (has_sign) {
      rounded = shift_to_nearest_even(significand, 53 - Fraction - exponent);
    }
    if (rounded > largest) return overflow(sign);
    return Kind == Specials::sign_is_nan && rounded == 0 ? 0 : sign | static_cast<u32>(rounded);
  }

  TABI_HOST_DEVICE constexpr u32 decode() const {
    if constexpr (Exponent == 8 && has_sign) return u32{bits_} << 16;
    constexpr u32 infinity = 0x7f800000;
    constexpr u32 quiet = 0x00400000;
    const u32 sign = (bits_ & sign_bit) != 0 ? 1U << 31 : 0;
    const u32 magnitude = bits_ & ones;
    if (Kind == Specials::ieee && magnitude == top_exponent) return sign | infinity;
    if (magnitude > largest || (Kind == Specials::sign_is_nan && bits_ == sign_bit)) {
      return sign | infinity | quiet;
    }
    if constexpr (!has_sign) {
      return magnitude == 0 ? 1U << 22 : magnitude << 23;
    } else if constexpr (Exponent < 8) {
      if (magnitude >> Fraction == 0) {
        constexpr auto smallest = __builtin_bit_cast(float, u32{128 - Bias - Fraction} << 23);
        return sign | __builtin_bit_cast(u32, static_cast<float>(magnitude) * smallest);
      }
    }
    return sign | ((magnitude << (23 - Fraction)) + (u32{127 - Bias} << 23));
  }

  bits_type bits_;
};

}  // namespace detail

// clang-format off
using f16           = detail::SmallFloat<kDLFloat,                   5, 10,  15, detail::Specials::ieee>;
using bf16          = detail::SmallFloat<kDLBfloat,                  8,  7, 127, detail::Specials::ieee>;
using f8e3m4        = detail::SmallFloat<detail::code_f8e3m4,        3,  4,   3, detail::Specials::ieee>;
using f8e4m3        = detail::SmallFloat<detail::code_f8e4m3,        4,  3,   7, detail::Specials::ieee>;
using f8e4m3b11fnuz = detail::SmallFloat<detail::code_f8e4m3b11fnuz, 4,  3,  11, detail::Specials::sign_is_nan>;
using f8e4m3fn      = detail::SmallFloat<detail::code_f8e4m3fn,      4,  3,   7, detail::Specials::top_is_nan>;
using f8e4m3fnuz    = detail::SmallFloat<detail::code_f8e4m3fnuz,    4,  3,   8, detail::Specials::sign_is_nan>;
using f8e5m2        = detail::SmallFloat<detail::code_f8e5m2,        5,  2,  15, detail::Specials::ieee>;
using f8e5m2fnuz    = detail::SmallFloat<detail::code_f8e5m2fnuz,    5,  2,  16, detail::Specials::sign_is_nan>;
using f8e8m0fnu     = detail::SmallFloat<detail::code_f8e8m0fnu,     8,  0, 127, detail::Specials::powers_of_two>;
using f6e2m3fn      = detail::SmallFloat<detail::code_f6e2m3fn,      2,  3,   1, detail::Specials::none>;
using f6e3m2fn      = detail::SmallFloat<detail::code_f6e3m2fn,      3,  2,   3, detail::Specials::none>;
using f4e2m1fn      = detail::SmallFloat<detail::code_f4e2m1fn,      2,  1,   1, detail::Specials::none>;
// clang-format on

}  // namespace tabi::inline v1
