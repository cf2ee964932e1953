// What a cast may lose, going by its two types alone.
#pragma once

#include "tabi/impl/convert/elements.hpp"

namespace tabi::inline v3::detail {

// The numbers that an element type holds, or those of them that a cast drops.
struct Precision {
  // The kinds of number, from the one whose loss is gravest.
  enum : int { imaginary = 2, fraction = 1 };

  int kinds = 0;
  int sign = 0;
  int digits = 0;  // binary
  int range = 0;   // each magnitude is below 2 to this power
};

TABI_SMALL inline Precision precision_of(DType dtype) {
  if (dtype.code == kDLBool) return {0, 0, 1, 1};
  if (is_integer(dtype)) {
    const int sign = dtype.code == kDLInt ? 1 : 0;
    return {0, sign, dtype.bits - sign, dtype.bits - sign};
  }
  const bool is_complex = dtype.code == kDLComplex;
  const DType part = is_complex ? DType(kDLFloat, dtype.bits / 2) : dtype;
  const int kinds = Precision::fraction | (is_complex ? Precision::imaginary : 0);
  if (part.bits == 64) return {kinds, 1, 53, 1024};
  if (part.bits == 32) return {kinds, 1, 24, 128};
  const FloatFormat format = part.bits == 16 ? format_among<f16, bf16>(part) : tiny_format(part);
  return {kinds, format.has_sign() ? 1 : 0, format.fraction + 1,
          static_cast<int>(format.largest() >> format.fraction) - format.bias + 1};
}

// False only if a checked cast takes every value of `from`.
inline bool may_refuse(DType from, DType to) {
  if (from == to) return false;
  const Precision given = precision_of(from);
  const Precision room = precision_of(to);
  // The smallest floats may lack infinity, NaN or zero.
  return (given.kinds & ~room.kinds) != 0 || given.sign > room.sign || given.range > room.range ||
         (given.range == room.range && given.digits > room.digits) || tiny_format(to).exponent != 0;
}

// The worst of some casts.
class Loss {
 public:
  TABI_SMALL void add(DType from, DType to) {
    const Precision given = precision_of(from);
    const Precision room = precision_of(to);
    const auto raise = [](int& lost, int more) { lost = more > lost ? more : lost; };
    is_plain_copy_ = is_plain_copy_ && from == to;
    lost_.kinds |= given.kinds & ~room.kinds;
    raise(lost_.sign, given.sign - room.sign);
    raise(lost_.digits, given.digits - room.digits);
    // An integer is kept only as far as there are digits for it.
    if (given.kinds != 0) raise(lost_.range, given.range - room.range);
  }

  void add_upload() { is_plain_copy_ = false; }

  // Two losses may each be the less in some way, as those of f16 and bf16 are. Then neither is.
  bool is_less_than(const Loss& other) const {
    const Precision& a = lost_;
    const Precision& b = other.lost_;
    if (a.kinds != b.kinds) return a.kinds < b.kinds;
    return a.sign <= b.sign && a.digits <= b.digits && a.range <= b.range &&
           (a.sign + a.digits + a.range < b.sign + b.digits + b.range ||
            (is_plain_copy_ && !other.is_plain_copy_));
  }

 private:
  Precision lost_;
  bool is_plain_copy_ = true;  // which wins a tie with a cast or an upload
};

}  // namespace tabi::inline v3::detail
