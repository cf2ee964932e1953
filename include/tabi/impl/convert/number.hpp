// One element of any type, in a form that loses nothing, and the rules for narrowing it again.
#pragma once

#include <type_traits>

#include "tabi/core/cell.hpp"
#include "tabi/core/element.hpp"

namespace tabi::inline v3::detail {

// These spare every file <cmath>, which takes longer to compile than all of this folder.
TABI_HOST_DEVICE inline u64 magnitude_bits(f64 x) { return __builtin_bit_cast(u64, x) << 1U >> 1U; }
TABI_HOST_DEVICE inline bool is_nan(f64 x) { return magnitude_bits(x) > u64{0x7ff} << 52U; }
TABI_HOST_DEVICE inline bool is_infinite(f64 x) { return magnitude_bits(x) == u64{0x7ff} << 52U; }
// Infinity is whole, and NaN is not.
TABI_HOST_DEVICE inline bool is_whole(f64 x) {
  return x > -0x1p52 && x < 0x1p52 ? static_cast<f64>(static_cast<i64>(x)) == x : !is_nan(x);
}

struct Number {
  enum class Is : u8 { signed_int, unsigned_int, real };

  Is is;
  u64 bits;  // of an integer; a bool is 0 or 1
  f64 real;  // 0 for an integer
  f64 imag;

  TABI_HOST_DEVICE static Number of(i64 value) {
    return {Is::signed_int, static_cast<u64>(value), 0, 0};
  }
  TABI_HOST_DEVICE static Number of(u64 value) { return {Is::unsigned_int, value, 0, 0}; }
  TABI_HOST_DEVICE static Number of(f64 real, f64 imag = 0) { return {Is::real, 0, real, imag}; }
  // The cell is a bool, an integer or a float.
  static Number of(const TabiValue& cell) {
    if (cell.kind == TABI_FLOAT) return of(cell.as.real);
    return cell.kind == TABI_UINT ? of(cell.as.uinteger) : of(cell.as.integer);
  }

  TABI_HOST_DEVICE bool is_negative() const {
    return is == Is::signed_int && static_cast<i64>(bits) < 0;
  }
};

TABI_COLD void print(Text& out, const Number& number) {
  if (number.is == Number::Is::signed_int) out << static_cast<i64>(number.bits);
  if (number.is == Number::Is::unsigned_int) out << number.bits;
  if (number.is == Number::Is::real) out << number.real;
  if (number.imag != 0) out << (number.imag < 0 ? "" : "+") << number.imag << 'j';
}

// Each of these gives what an unchecked cast does, and clears `exact` where a checked one refuses.

// Integers wrap. Floats go toward zero and saturate, and NaN becomes 0.
TABI_HOST_DEVICE TABI_INLINE u64 to_integer(const Number& number, DType to, bool& exact) {
  if (number.is != Number::Is::real) {
    exact = number.is_negative() ? static_cast<i64>(number.bits) >= lowest_of(to)
                                 : number.bits <= highest_of(to);
    return number.bits;
  }
  const f64 real = number.real;
  const u64 half = (highest_of(to) / 2) + 1;  // exact as a double, unlike the highest
  exact = false;
  if (is_nan(real)) return 0;
  if (real < static_cast<f64>(lowest_of(to))) return static_cast<u64>(lowest_of(to));
  if (real >= 2 * static_cast<f64>(half)) return highest_of(to);
  exact = is_whole(real) && number.imag == 0;
  return real < 0 ? static_cast<u64>(static_cast<i64>(real)) : static_cast<u64>(real);
}

TABI_HOST_DEVICE TABI_INLINE bool to_bool(const Number& number, bool& exact) {
  if (number.is != Number::Is::real) return exact = number.bits <= 1, number.bits != 0;
  exact = (number.real == 0 || number.real == 1) && number.imag == 0;
  return number.real != 0 || number.imag != 0;
}

// An integer as a double that rounds to any narrower type as the integer itself would: the bits
// that do not fit leave a trace in the last one that does.
TABI_HOST_DEVICE inline f64 sticky_double(const Number& integer) {
  u64 size = integer.is_negative() ? 0 - integer.bits : integer.bits;
  if (size >> 53U != 0) size = (size & ~u64{0x7ff}) | ((size & 0x7ff) != 0 ? 0x800 : 0);
  return integer.is_negative() ? -static_cast<f64>(size) : static_cast<f64>(size);
}

TABI_HOST_DEVICE TABI_INLINE f64 wide_value(const Number& number) {
  return number.is == Number::Is::real ? number.real : sticky_double(number);
}

// A number may round, but it stays finite, infinite or NaN, as it was.
TABI_HOST_DEVICE TABI_INLINE bool keeps_kind(const Number& number, f64 narrow) {
  return is_nan(narrow) == is_nan(number.real) && is_infinite(narrow) == is_infinite(number.real) &&
         number.imag == 0;
}

TABI_HOST_DEVICE TABI_INLINE u32 to_small_float(const Number& number, const FloatFormat& to,
                                                bool& exact) {
  const f64 wide = wide_value(number);
  const u32 bits = to.encode(wide);
  const f64 narrow = to.decode(bits);
  exact = keeps_kind(number, narrow);
  if (to.kind == Specials::none && (bits & to.ones()) == to.largest()) {
    // With no infinity, it saturates from half a step above the largest.
    const f64 limit = (1.5 * narrow) - (0.5 * to.decode(bits - 1));
    exact = exact && magnitude_bits(wide) < magnitude_bits(limit);
  }
  return bits;
}

template <class T>
TABI_HOST_DEVICE TABI_INLINE T to_float(const Number& number, bool& exact) {
  if constexpr (std::is_same_v<T, f64>) {
    exact = number.imag == 0;
    if (number.is == Number::Is::real) return number.real;
    return number.is_negative() ? static_cast<f64>(static_cast<i64>(number.bits))
                                : static_cast<f64>(number.bits);
  } else if constexpr (std::is_same_v<T, f32>) {
    const auto narrow = static_cast<f32>(wide_value(number));
    exact = keeps_kind(number, narrow);
    return narrow;
  } else {
    return T::from_bits(to_small_float(number, format_of(T{}), exact));
  }
}

}  // namespace tabi::inline v3::detail
