// The C++ types of array elements.
#pragma once

#include <concepts>
#include <type_traits>

#include "tabi/core/dtype.hpp"
#include "tabi/core/small_float.hpp"

namespace tabi::inline v3 {
namespace detail {

// An integer of a width that C++ lacks. It wraps as the built-in ones do.
template <bool Signed, int Bits>
class OddInt {
  static_assert(Bits >= 2 && Bits < 64 && Bits != 8 && Bits != 16 && Bits != 32,
                "tabi: Int and UInt take 2 to 63 bits; write i8, u16 and so on for those widths");

 public:
  /// @private
  static constexpr DType dtype() { return {Signed ? kDLInt : kDLUInt, Bits}; }

  /// Leaves the number uninitialised.
  OddInt() = default;
  /// Keeps the low `Bits` bits, so it wraps as a built-in integer does.
  TABI_HOST_DEVICE constexpr OddInt(i64 value) : bits_(static_cast<u64>(value) << spare >> spare) {}
  TABI_HOST_DEVICE constexpr operator i64() const {
    return Signed ? sign_extend(bits_, Bits) : static_cast<i64>(bits_);
  }

  // For the message alone.
  /// @private
  template <class Self = OddInt>
  // NOLINTNEXTLINE(*-unconventional-assign-operator)
  TABI_HOST_DEVICE void operator=(std::type_identity_t<Self> /*value*/) const {
    static_assert(never<Self>,
                  "tabi: this number is const; to write to an array, make it Writable or an Out");
  }

  /// These convert from and to the encoding.
  TABI_HOST_DEVICE static constexpr OddInt from_bits(u64 bits) { return static_cast<i64>(bits); }
  /// @ditto
  TABI_HOST_DEVICE constexpr u64 bits() const { return bits_; }

 private:
  static constexpr int spare = 64 - Bits;
  u64 bits_;
};

// Laid out as std::complex, whose header costs more to compile than all of tabi's.
template <class T>
struct Complex {
  /// @private
  static constexpr DType dtype() { return {kDLComplex, 16 * sizeof(T)}; }
  friend constexpr bool operator==(const Complex&, const Complex&) = default;

  T real;
  T imag;
};

template <class T>
concept Character =
    std::is_same_v<T, char> || std::is_same_v<T, wchar_t> || std::is_same_v<T, char8_t> ||
    std::is_same_v<T, char16_t> || std::is_same_v<T, char32_t>;

template <class T>
concept StdComplex = std::is_floating_point_v<typename T::value_type> &&
                     sizeof(T) == 2 * sizeof(typename T::value_type) && requires(const T& z) {
                       z.real();
                       z.imag();
                     };

template <class T>
struct OwnElement : std::false_type {};
template <int Code, int Exponent, int Fraction, int Bias, Specials Kind>
struct OwnElement<SmallFloat<Code, Exponent, Fraction, Bias, Kind>> : std::true_type {};
template <bool Signed, int Bits>
struct OwnElement<OddInt<Signed, Bits>> : std::true_type {};
template <class T>
struct OwnElement<Complex<T>> : std::true_type {};

// Zero bits if T is no element type.
template <class T>
constexpr DType find_dtype() {
  if constexpr (std::is_same_v<T, bool>) {
    return {kDLBool, 8};
  } else if constexpr (std::is_integral_v<T> && !Character<T>) {
    return {std::is_signed_v<T> ? kDLInt : kDLUInt, 8 * sizeof(T)};
  } else if constexpr (std::is_same_v<T, f32> || std::is_same_v<T, f64>) {
    return {kDLFloat, 8 * sizeof(T)};
  } else if constexpr (OwnElement<T>::value) {
    return T::dtype();
  } else if constexpr (StdComplex<T>) {
    return {kDLComplex, 8 * sizeof(T)};
  } else {
    return {};
  }
}

// find_dtype for device code, which can use host constants only if they are plain numbers.
template <class T, int Code = find_dtype<T>().code, int Bits = find_dtype<T>().bits>
TABI_HOST_DEVICE constexpr DType constant_dtype() {
  return {Code, Bits};
}

template <class T>
concept Element = is_known(find_dtype<T>());
template <class T>
concept Scalar =
    (std::is_arithmetic_v<T> || OwnElement<T>::value) && Element<T> && is_scalar(find_dtype<T>());
// Takes less room in an array than as a C++ object, so no T* can point into one.
template <class T>
concept PackedElement = Element<T> && find_dtype<T>().bits != 8 * sizeof(T);

// DLPack packs from the lowest bit of each byte up. `at` counts bits and may be negative.
TABI_HOST_DEVICE constexpr u64 load_bits(const u8* data, i64 at, int count) {
  u64 bits = 0;
  for (int i = 0; i < count; ++i, ++at) bits |= ((u64{data[at >> 3]} >> (at & 7)) & 1) << i;
  return bits;
}

TABI_HOST_DEVICE constexpr void store_bits(u8* data, i64 at, int count, u64 bits) {
  for (int i = 0; i < count; ++i, ++at) {
    const u64 others = data[at >> 3] & ~(u64{1} << (at & 7));
    data[at >> 3] = static_cast<u8>(others | (((bits >> i) & 1) << (at & 7)));
  }
}

}  // namespace detail

/// A signed or unsigned integer of a width that C++ lacks: 2 to 63 bits, except 8, 16 and 32. It is
/// a descriptor and an element type. An array packs such elements, so its `data()` points to bytes.
/// All have the members of `Int`:
/// @members OddInt
template <int Bits>
using Int = detail::OddInt<true, Bits>;
template <int Bits>
using UInt = detail::OddInt<false, Bits>;
using i4 = Int<4>;
using u4 = UInt<4>;

/// Element types that hold two numbers of type `T`, which is `f16`, `f32` and `f64` in turn. They
/// are laid out as `std::complex` is, and a range of `std::complex` can be passed as it is. All
/// have the members of `c32`:
/// @members Complex
using c32 = detail::Complex<f16>;
using c64 = detail::Complex<f32>;
using c128 = detail::Complex<f64>;

/// The `DType` of an element type, such as `dtype_of<f32>`.
template <detail::Element T>
TABI_HIDDEN inline constexpr DType dtype_of = detail::find_dtype<T>();

}  // namespace tabi::inline v3
