// Floating-point types narrower than f32.
#pragma once

#include <type_traits>

#include "tabi/core/dtype.hpp"

namespace tabi::inline v3 {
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

// The layout of a small float. It is data, so that one copy of the code can serve all the rare
// ones.
struct FloatFormat {
  int exponent;
  int fraction;
  int bias;
  Specials kind;

  TABI_HOST_DEVICE constexpr bool has_sign() const { return kind != Specials::powers_of_two; }
  TABI_HOST_DEVICE constexpr u32 ones() const { return (1U << (exponent + fraction)) - 1; }
  TABI_HOST_DEVICE constexpr u32 sign_bit() const { return has_sign() ? ones() + 1 : 0; }
  TABI_HOST_DEVICE constexpr u32 top_exponent() const { return ones() >> fraction << fraction; }
  // The fraction bits that a NaN keeps, as it does in a processor's own conversions.
  TABI_HOST_DEVICE constexpr u32 payload() const {
    return exponent + fraction == 15 ? (1U << fraction) - 1 : 0;
  }

  TABI_HOST_DEVICE constexpr u32 largest() const {
    if (kind == Specials::ieee) return top_exponent() - 1;
    return kind == Specials::sign_is_nan || kind == Specials::none ? ones() : ones() - 1;
  }

  TABI_HOST_DEVICE constexpr u32 not_a_number(u32 sign) const {
    if (kind == Specials::ieee) return sign | top_exponent() | (1U << fraction >> 1);
    if (kind == Specials::sign_is_nan) return sign_bit();
    return kind == Specials::none ? 0 : sign | ones();
  }

  TABI_HOST_DEVICE constexpr u32 overflow(u32 sign) const {
    if (kind == Specials::ieee) return sign | top_exponent();
    return kind == Specials::none ? sign | ones() : not_a_number(sign);
  }

  // With one rounding, to nearest even.
  TABI_HOST_DEVICE TABI_INLINE constexpr u32 encode(double value) const {
    constexpr u64 hidden_bit = u64{1} << 52;
    const auto wide = __builtin_bit_cast(u64, value);
    const bool negative = (wide >> 63) != 0;
    const u32 sign = negative ? sign_bit() : 0;
    const u64 magnitude = wide << 1 >> 1;
    if (magnitude > 0x7ff * hidden_bit) {
      return not_a_number(sign) | (static_cast<u32>(magnitude >> (52 - fraction)) & payload());
    }
    if (!has_sign() && (negative || magnitude == 0)) return not_a_number(0);

    const int biased = static_cast<int>(magnitude >> 52) - 1023 + bias;
    const u64 significand = (magnitude & (hidden_bit - 1)) | hidden_bit;
    u64 rounded = 0;
    if (biased >= (has_sign() ? 1 : 0)) {
      // The hidden bit and any carry add themselves to the exponent.
      rounded = (static_cast<u64>(biased) << fraction) +
                shift_to_nearest_even(significand, 52 - fraction) - (u64{1} << fraction);
    } else if (has_sign()) {
      rounded = shift_to_nearest_even(significand, 53 - fraction - biased);
    }
    if (rounded > largest()) return overflow(sign);
    return kind == Specials::sign_is_nan && rounded == 0 ? 0 : sign | static_cast<u32>(rounded);
  }

  // Exactly.
  TABI_HOST_DEVICE TABI_INLINE constexpr float decode(u32 bits) const {
    if (exponent == 8 && has_sign()) return __builtin_bit_cast(float, bits << 16);
    constexpr u32 infinity = 0x7f800000;
    constexpr u32 quiet = 0x00400000;
    const u32 magnitude = bits & ones();
    u32 wide = (magnitude << (23 - fraction)) + (static_cast<u32>(127 - bias) << 23);
    if (kind == Specials::ieee && magnitude == top_exponent()) {
      wide = infinity;
    } else if (magnitude > largest() || (kind == Specials::sign_is_nan && bits == sign_bit())) {
      wide = infinity | quiet | ((magnitude & payload()) << (23 - fraction));
    } else if (!has_sign()) {
      wide = magnitude == 0 ? 1U << 22 : magnitude << 23;
    } else if (magnitude >> fraction == 0) {
      const auto smallest =
          __builtin_bit_cast(float, static_cast<u32>(128 - bias - fraction) << 23);
      wide = __builtin_bit_cast(u32, static_cast<float>(magnitude) * smallest);
    }
    return __builtin_bit_cast(float, (bits & sign_bit()) != 0 ? wide | (1U << 31) : wide);
  }
};

// Converts from double with one rounding, to nearest even, and to float exactly.
template <int Code, int Exponent, int Fraction, int Bias, Specials Kind>
class SmallFloat {
  static constexpr int width = Exponent + Fraction + (Kind == Specials::powers_of_two ? 0 : 1);

 public:
  /// @private
  using bits_type = std::conditional_t<(width > 8), u16, u8>;
  /// @private
  static constexpr DType dtype() { return {Code, width}; }

  /// Leaves the number uninitialised, as for a `float`.
  SmallFloat() = default;
  /// Rounds once, to nearest even. A value that is too large becomes infinity if the type has one,
  /// or else NaN. A type that has neither saturates.
  TABI_HOST_DEVICE constexpr SmallFloat(double value)
      : bits_(static_cast<bits_type>(FloatFormat{Exponent, Fraction, Bias, Kind}.encode(value))) {}
  /// It is exact, so arithmetic is done in `float`.
  TABI_HOST_DEVICE constexpr operator float() const { return format_of(*this).decode(bits_); }

  TABI_HOST_DEVICE constexpr SmallFloat& operator+=(double x) { return *this = double{*this} + x; }
  TABI_HOST_DEVICE constexpr SmallFloat& operator-=(double x) { return *this = double{*this} - x; }
  TABI_HOST_DEVICE constexpr SmallFloat& operator*=(double x) { return *this = double{*this} * x; }
  TABI_HOST_DEVICE constexpr SmallFloat& operator/=(double x) { return *this = double{*this} / x; }

  // For the message alone.
  /// @private
  template <class Self = SmallFloat>
  // NOLINTNEXTLINE(*-unconventional-assign-operator)
  TABI_HOST_DEVICE void operator=(std::type_identity_t<Self> /*value*/) const {
    static_assert(never<Self>,
                  "tabi: this number is const; to write to an array, make it Writable or an Out");
  }

  /// These convert from and to the encoding. `bits_type` is `u16` for a 16-bit type, and otherwise
  /// `u8`.
  TABI_HOST_DEVICE static constexpr SmallFloat from_bits(u64 bits) {
    return __builtin_bit_cast(SmallFloat, static_cast<bits_type>(bits));
  }
  /// @ditto
  TABI_HOST_DEVICE constexpr bits_type bits() const { return bits_; }

 private:
  TABI_HOST_DEVICE friend constexpr FloatFormat format_of(SmallFloat /*any*/) {
    return {Exponent, Fraction, Bias, Kind};
  }

  bits_type bits_;
};

}  // namespace detail

// clang-format off
/// Floats that are narrower than `f32`, with the encodings that DLPack gives these names. `f16` and
/// `bf16` are descriptors and element types. The others are only element types. An array packs the
/// 6-bit and 4-bit types, so its `data()` points to bytes. All have the members of `f16`:
/// @members SmallFloat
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

}  // namespace tabi::inline v3
