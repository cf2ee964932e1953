// One element of any type, in a form that loses nothing, and the rules for narrowing it again.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "tabi/core/cell.hpp"
#include "tabi/core/element.hpp"

namespace tabi::inline v1::detail {

struct Number {
  enum class Is : u8 { signed_int, unsigned_int, real };

  Is is;
  u64 bits;  // of an integer; a bool is 0 or 1
  f64 real;
  f64 imag;

  static Number of(i64 value) { return {Is::signed_int, static_cast<u64>(value), 0, 0}; }
  static Number of(u64 value) { return {Is::unsigned_int, value, 0, 0}; }
  static Number of(f64 real, f64 imag = 0) { return {Is::real, 0, real, imag}; }
  // The cell is a bool, an integer or a float.
  static Number of(const TabiValue& cell) {
    if (cell.kind == TABI_FLOAT) return of(cell.as.real);
    return cell.kind == TABI_UINT ? of(cell.as.uinteger) : of(cell.as.integer);
  }

  bool is_negative() const { return is == Is::signed_int && static_cast<i64>(bits) < 0; }
};

TABI_COLD void print(Text& out, const Number& number) {
  if (number.is == Number::Is::signed_int) out << static_cast<i64>(number.bits);
  if (number.is == Number::Is::unsigned_int) out << number.bits;
  if (number.is == Number::Is::real) out << number.real;
  if (number.imag != 0) out << (number.imag < 0 ? "" : "+") << number.imag << 'j';
}

// Each of these gives what an unchecked cast does, and clears `exact` where a checked one refuses.

// Integers wrap. Floats go toward zero and saturate, and NaN becomes 0.
TABI_INLINE u64 to_integer(const Number& number, DType to, bool& exact) {
  if (number.is != Number::Is::real) {
    exact = number.is_negative() ? static_cast<i64>(number.bits) >= lowest_of(to)
                                 : number.bits <= highest_of(to);
    return number.bits;
  }
  const f64 real = number.real;
  const u64 half = (highest_of(to) / 2) + 1;  // exact as a double, unlike the highest
  exact = false;
  if (std::isnan(real)) return 0;
  if (real < static_cast<f64>(lowest_of(to))) return static_cast<u64>(lowest_of(to));
  if (real >= 2 * static_cast<f64>(half)) return highest_of(to);
  exact = std::trunc(real) == real && number.imag == 0;
  return real < 0 ? static_cast<u64>(static_cast<i64>(real)) : static_cast<u64>(real);
}

TABI_INLINE bool to_bool(const Number& number, bool& exact) {
  if (number.is != Number::Is::real) return exact = number.bits <= 1, number.bits != 0;
  exact = (number.real == 0 || number.real == 1) && number.imag == 0;
  return number.real != 0 || number.imag != 0;
}

// An integer as a double that rounds to any narrower type as the integer itself would: the bits
// that do not fit leave a trace in the last one that does.
inline f64 sticky_double(const Number& integer) {
  u64 size = integer.is_negative() ? 0 - integer.bits : integer.bits;
  if (size >> 53U != 0) size = (size & ~u64{0x7ff}) | ((size & 0x7ff) != 0 ? 0x800 : 0);
  return integer.is_negative() ? -static_cast<f64>(size) : static_cast<f64>(size);
}

// A float may round, to infinity too. Nothing else may stop being the kind of number that it was.
template <class T>
TABI_INLINE T to_float(const Number& number, bool& exact) {
  const bool real = number.is == Number::Is::real;
  if constexpr (std::is_same_v<T, f64>) {
    exact = number.imag == 0;
    if (real) return number.real;
    return number.is_negative() ? static_cast<f64>(static_cast<i64>(number.bits))
                                : static_cast<f64>(number.bits);
  } else {
    const f64 wide = real ? number.real : sticky_double(number);
    const T narrow = static_cast<T>(wide);
    const auto back = static_cast<f32>(narrow);
    bool kept = std::isnan(back) == std::isnan(wide) && (real || !std::isinf(back));
    if constexpr (dtype_of<T>.bits < 8) {
      // These have no infinity, and saturate from half a step above the largest.
      const T largest(HUGE_VAL);
      kept = kept && std::fabs(wide) < (1.5 * largest) - (0.5 * T::from_bits(largest.bits() - 1U));
    }
    exact = kept && number.imag == 0;
    return narrow;
  }
}

}  // namespace tabi::inline v1::detail
