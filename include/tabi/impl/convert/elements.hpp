// Reading and writing runs of elements of any type, as Numbers.
#pragma once

#include <cstring>
#include <type_traits>

#include "tabi/impl/convert/number.hpp"

namespace tabi::inline v3::detail {

template <class... T>
FloatFormat format_among(DType dtype) {
  FloatFormat found{};
  ((found = dtype == dtype_of<T> ? format_of(T{}) : found), ...);
  return found;
}

// That of a float of at most 8 bits. For any other type, its exponent is 0.
TABI_OUTLINE FloatFormat tiny_format(DType dtype) {
  return format_among<f8e3m4, f8e4m3, f8e4m3b11fnuz, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz,
                      f8e8m0fnu, f6e2m3fn, f6e3m2fn, f4e2m1fn>(dtype);
}

// Where the elements of a tensor lie. `width` is in bits, and includes any padding.
struct Elements {
  u8* data;
  DType dtype;
  int width;
  FloatFormat tiny = tiny_format(dtype);
};

// Through memcpy, because a source may be misaligned.
template <class T>
TABI_HOST_DEVICE TABI_INLINE T load_plain(const u8* data, i64 at) {
  T value;
  std::memcpy(&value, data + (at * static_cast<i64>(sizeof(T))), sizeof(T));
  return value;
}

template <class T>
TABI_HOST_DEVICE TABI_INLINE void store_plain(u8* data, i64 at, const T& value) {
  std::memcpy(data + (at * static_cast<i64>(sizeof(T))), &value, sizeof(T));
}

// Stands for the types whose layout is read at run time: the integers that C++ lacks, and the
// floats of at most 8 bits.
struct Rare {};

template <class T>
TABI_HOST_DEVICE TABI_INLINE Number load_element(const Elements& from, i64 at) {
  if constexpr (std::is_same_v<T, Rare>) {
    const u64 bits = from.dtype.bits == 8 ? from.data[at]
                                          : load_bits(from.data, at * from.width, from.dtype.bits);
    if (from.tiny.exponent != 0) return Number::of(f64{from.tiny.decode(static_cast<u32>(bits))});
    return from.dtype.code == kDLInt ? Number::of(sign_extend(bits, from.dtype.bits))
                                     : Number::of(bits);
  } else if constexpr (std::is_same_v<T, bool>) {
    return Number::of(u64{from.data[at] != 0 ? 1U : 0U});
  } else if constexpr (std::is_integral_v<T>) {
    return Number::of(
        std::conditional_t<std::is_signed_v<T>, i64, u64>{load_plain<T>(from.data, at)});
  } else if constexpr (constant_dtype<T>().code == kDLComplex) {
    const T value = load_plain<T>(from.data, at);
    return Number::of(value.real, value.imag);
  } else {
    return Number::of(f64{load_plain<T>(from.data, at)});
  }
}

// False where a checked cast refuses the number.
template <class T>
TABI_HOST_DEVICE TABI_INLINE bool store_element(const Elements& to, i64 at, const Number& number) {
  bool exact = true;
  if constexpr (std::is_same_v<T, Rare>) {
    const u64 bits = to.tiny.exponent != 0 ? to_small_float(number, to.tiny, exact)
                                           : to_integer(number, to.dtype, exact);
    if (to.width == 8) {
      to.data[at] = static_cast<u8>(bits);
    } else {
      store_bits(to.data, at * to.width, to.width, bits);
    }
  } else {
    T value;
    if constexpr (std::is_same_v<T, bool>) {
      value = to_bool(number, exact);
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(to_integer(number, constant_dtype<T>(), exact));
    } else if constexpr (constant_dtype<T>().code == kDLComplex) {
      using Half = decltype(value.real);
      bool imag_exact = true;
      value = {to_float<Half>({number.is, number.bits, number.real, 0}, exact),
               to_float<Half>(Number::of(number.imag), imag_exact)};
      exact = exact && imag_exact;
    } else {
      value = to_float<T>(number, exact);
    }
    store_plain(to.data, at, value);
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
            const Elements local = from;  // which no store can change
            for (i64 i = 0; i < count; ++i) out[i] = load_element<T>(local, at + (i * stride));
          },
          [](const Elements& to, i64 at, i64 count, const Number* in) {
            const Elements local = to;
            i64 refused = count;
            for (i64 i = count; i-- > 0;) {
              refused = store_element<T>(local, at + i, in[i]) ? refused : i;
            }
            return refused;
          }};
}

// Each takes a known DType, and works with the one of T that has it, or else with Rare.
template <class... T>
struct ElementTypes {
  static Codec codec(DType dtype) {
    Codec found = codec_for<Rare>();
    ((found = dtype == dtype_of<T> ? codec_for<T>() : found), ...);
    return found;
  }

  // For device code, where a call through a pointer is dear.
  TABI_HOST_DEVICE static Number load(const Elements& from, i64 at) {
    Number number{};
    const bool found =
        ((from.dtype == constant_dtype<T>() && (number = load_element<T>(from, at), true)) || ...);
    return found ? number : load_element<Rare>(from, at);
  }
  TABI_HOST_DEVICE static bool store(const Elements& to, i64 at, const Number& number) {
    bool exact = true;
    const bool found =
        ((to.dtype == constant_dtype<T>() && (exact = store_element<T>(to, at, number), true)) ||
         ...);
    return found ? exact : store_element<Rare>(to, at, number);
  }
};

using AnyElement =
    ElementTypes<bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c32, c64, c128>;

TABI_OUTLINE Codec codec_of(DType dtype) { return AnyElement::codec(dtype); }

// The tensor's memory has addresses.
inline Elements elements_of(const DLTensor& t, u32 flags) {
  return {static_cast<u8*>(address_of(t)), t.dtype, bits_per_element(t.dtype, flags)};
}

}  // namespace tabi::inline v3::detail
