// Reading and writing runs of elements of any type, as Numbers.
#pragma once

#include <cstring>
#include <type_traits>

#include "tabi/convert/number.hpp"

namespace tabi::inline v1::detail {

// Where the elements of a tensor lie. `width` is in bits, and includes any padding.
struct Elements {
  u8* data;
  DType dtype;
  int width;
};

// Through memcpy, because a source may be misaligned.
template <class T>
TABI_INLINE T load_plain(const u8* data, i64 at) {
  T value;
  std::memcpy(&value, data + (at * static_cast<i64>(sizeof(T))), sizeof(T));
  return value;
}

// Stands for the integers that C++ lacks, whose width is known only at run time.
struct OddWidth {};

template <class T>
TABI_INLINE Number load_element(const Elements& from, i64 at) {
  if constexpr (std::is_same_v<T, OddWidth>) {
    const u64 bits = load_bits(from.data, at * from.width, from.dtype.bits);
    return from.dtype.code == kDLInt ? Number::of(sign_extend(bits, from.dtype.bits))
                                     : Number::of(bits);
  } else if constexpr (PackedElement<T>) {
    return Number::of(f64{T::from_bits(load_bits(from.data, at * from.width, from.dtype.bits))});
  } else if constexpr (std::is_same_v<T, bool>) {
    return Number::of(u64{from.data[at] != 0 ? 1U : 0U});
  } else if constexpr (std::is_integral_v<T>) {
    return Number::of(
        std::conditional_t<std::is_signed_v<T>, i64, u64>{load_plain<T>(from.data, at)});
  } else if constexpr (dtype_of<T>.code == kDLComplex) {
    const T value = load_plain<T>(from.data, at);
    return Number::of(value.real, value.imag);
  } else {
    return Number::of(f64{load_plain<T>(from.data, at)});
  }
}

// False where a checked cast refuses the number.
template <class T>
TABI_INLINE bool store_element(const Elements& to, i64 at, const Number& number) {
  bool exact = true;
  if constexpr (std::is_same_v<T, OddWidth>) {
    store_bits(to.data, at * to.width, to.width, to_integer(number, to.dtype, exact));
  } else if constexpr (PackedElement<T>) {
    store_bits(to.data, at * to.width, to.width, to_float<T>(number, exact).bits());
  } else {
    T value;
    if constexpr (std::is_same_v<T, bool>) {
      value = to_bool(number, exact);
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(to_integer(number, dtype_of<T>, exact));
    } else if constexpr (dtype_of<T>.code == kDLComplex) {
      using Half = decltype(value.real);
      bool imag_exact = true;
      value = {to_float<Half>({number.is, number.bits, number.real, 0}, exact),
               to_float<Half>(Number::of(number.imag), imag_exact)};
    } else {
      value = to_float<T>(number, exact);
    }
    std::memcpy(to.data + (at * static_cast<i64>(sizeof(T))), &value, sizeof(T));
  }
  return exact;
}

struct Codec {
  void (*load)(const Elements& from, i64 at, i64 stride, i64 count, Number* out);
  // Stores them all, side by side. Gives the first that a checked cast refuses, or `count`.
  i64 (*store)(const Elements& to, i64 at, i64 count, const Number* in);
};

template <class T>
constexpr Codec codec_for() {
  return {[](const Elements& from, i64 at, i64 stride, i64 count, Number* out) {
            for (i64 i = 0; i < count; ++i) out[i] = load_element<T>(from, at + (i * stride));
          },
          [](const Elements& to, i64 at, i64 count, const Number* in) {
            i64 refused = count;
            for (i64 i = count; i-- > 0;) {
              refused = store_element<T>(to, at + i, in[i]) ? refused : i;
            }
            return refused;
          }};
}

template <class... T>
Codec codec_among(DType dtype) {
  Codec found = codec_for<OddWidth>();
  ((found = dtype == dtype_of<T> ? codec_for<T>() : found), ...);
  return found;
}

// `dtype` is a known one.
TABI_OUTLINE Codec codec_of(DType dtype) {
  return codec_among<bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c32, c64,
                     c128, f8e3m4, f8e4m3, f8e4m3b11fnuz, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz,
                     f8e8m0fnu, f6e2m3fn, f6e3m2fn, f4e2m1fn>(dtype);
}

// The tensor is in host memory.
inline Elements elements_of(const DLTensor& t, u32 flags) {
  return {static_cast<u8*>(address_of(t)), t.dtype, bits_per_element(t.dtype, flags)};
}

}  // namespace tabi::inline v1::detail
