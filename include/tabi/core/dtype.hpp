#pragma once

#include <string>
#include <string_view>

#include "tabi/abi.h"
#include "tabi/core/text.hpp"

namespace tabi::inline v3 {

/// An element type as a value, with the fields of DLPack's `DLDataType`. `dtype_of` gives that of a
/// C++ type, and `to_string` its name. A default-constructed one has zero bits, which stands for a
/// type that is not known.
struct DType {
  u8 code = 0;
  u8 bits = 0;
  u16 lanes = 1;

  constexpr DType() = default;
  TABI_HOST_DEVICE constexpr DType(int type_code, int type_bits)
      : code(static_cast<u8>(type_code)), bits(static_cast<u8>(type_bits)) {}
  TABI_HOST_DEVICE constexpr DType(DLDataType type)
      : code(type.code), bits(type.bits), lanes(type.lanes) {}

  TABI_HOST_DEVICE constexpr DLDataType dl() const { return {code, bits, lanes}; }
  TABI_HOST_DEVICE friend constexpr bool operator==(DType a, DType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
  }
};

namespace detail {

// The codes that dlpack.h gained in 1.1, so that 1.0 is enough to build with.
enum SmallFloatCode : u8 {
  code_f8e3m4 = 7,
  code_f8e4m3,
  code_f8e4m3b11fnuz,
  code_f8e4m3fn,
  code_f8e4m3fnuz,
  code_f8e5m2,
  code_f8e5m2fnuz,
  code_f8e8m0fnu,
  code_f6e2m3fn,
  code_f6e3m2fn,
  code_f4e2m1fn,
};

// Every element type but the integers, which come in any width. Reflection uses MLIR's names.
struct DTypeName {
  DType dtype;
  char cpp[14];
  char reflection[14];
};

TABI_HIDDEN inline constexpr DTypeName dtype_names[] = {
    {{kDLFloat, 32}, "f32", "f32"},
    {{kDLFloat, 16}, "f16", "f16"},
    {{kDLBfloat, 16}, "bf16", "bf16"},
    {{kDLFloat, 64}, "f64", "f64"},
    {{kDLBool, 8}, "bool", "i1"},
    {{kDLComplex, 32}, "c32", "complex<f16>"},
    {{kDLComplex, 64}, "c64", "complex<f32>"},
    {{kDLComplex, 128}, "c128", "complex<f64>"},
    {{code_f8e3m4, 8}, "f8e3m4", "f8E3M4"},
    {{code_f8e4m3, 8}, "f8e4m3", "f8E4M3"},
    {{code_f8e4m3b11fnuz, 8}, "f8e4m3b11fnuz", "f8E4M3B11FNUZ"},
    {{code_f8e4m3fn, 8}, "f8e4m3fn", "f8E4M3FN"},
    {{code_f8e4m3fnuz, 8}, "f8e4m3fnuz", "f8E4M3FNUZ"},
    {{code_f8e5m2, 8}, "f8e5m2", "f8E5M2"},
    {{code_f8e5m2fnuz, 8}, "f8e5m2fnuz", "f8E5M2FNUZ"},
    {{code_f8e8m0fnu, 8}, "f8e8m0fnu", "f8E8M0FNU"},
    {{code_f6e2m3fn, 6}, "f6e2m3fn", "f6E2M3FN"},
    {{code_f6e3m2fn, 6}, "f6e3m2fn", "f6E3M2FN"},
    {{code_f4e2m1fn, 4}, "f4e2m1fn", "f4E2M1FN"},
};

constexpr const DTypeName* find_name(DType dtype) {
  for (const DTypeName& name : dtype_names) {
    if (name.dtype == dtype) return &name;
  }
  return nullptr;
}

// One bit is left out because reflection's "i1" means bool.
constexpr bool is_integer(DType dtype) {
  return (dtype.code == kDLInt || dtype.code == kDLUInt) && dtype.bits >= 2 && dtype.bits <= 64 &&
         dtype.lanes == 1;
}
constexpr bool is_float(DType dtype) { return dtype.code == kDLFloat || dtype.code == kDLBfloat; }
// Not by find_name: under UBSan, GCC cannot compare a pointer with null while compiling.
constexpr bool is_known(DType dtype) {
  if (is_integer(dtype)) return true;
  for (const DTypeName& name : dtype_names) {
    if (name.dtype == dtype) return true;
  }
  return false;
}
// The types that also travel outside an array.
constexpr bool is_scalar(DType dtype) {
  return is_integer(dtype) || is_float(dtype) || dtype.code == kDLBool;
}
// Whether elements can start in the middle of a byte.
constexpr bool is_packed(DType dtype) { return dtype.bits % 8 != 0; }

constexpr u32 alignment_of(DType dtype) {
  if (is_packed(dtype)) return 1;
  const u32 bytes = dtype.bits / (dtype.code == kDLComplex ? 16U : 8U);
  return bytes & (0 - bytes);
}

// The low `width` bits, read as a signed number.
TABI_HOST_DEVICE constexpr i64 sign_extend(u64 bits, int width) {
  return static_cast<i64>(bits << (64 - width)) >> (64 - width);
}

TABI_HOST_DEVICE constexpr i64 lowest_of(DType integer) {
  return integer.code == kDLUInt ? 0 : static_cast<i64>(~u64{0} << (integer.bits - 1));
}
TABI_HOST_DEVICE constexpr u64 highest_of(DType integer) {
  return ~u64{0} >> (64 - integer.bits + (integer.code == kDLInt ? 1 : 0));
}

// The magnitude from which a finite double rounds to infinity in a float type narrower than f64.
constexpr double overflow_of(DType narrow) {
  if (narrow.code == kDLBfloat) return 0x1.ffp127;
  return narrow.bits == 16 ? 0x1.ffep15 : 0x1.ffffffp127;
}

struct DTypeText {
  DType dtype;
};

TABI_COLD void print(Text& out, DTypeText text) {
  const DType dtype = text.dtype;
  const DType lane(dtype.code, dtype.bits);
  if (is_integer(lane)) {
    out << (dtype.code == kDLInt ? 'i' : 'u') << dtype.bits;
  } else if (const DTypeName* name = find_name(lane)) {
    out << name->cpp;
  } else {
    out << "dtype(code " << dtype.code << ", " << Count{dtype.bits, "bit"} << ')';
  }
  if (dtype.lanes != 1) out << 'x' << dtype.lanes;
}

}  // namespace detail

/// The name that the element type has in C++, such as `f32` or `i4`.
inline std::string to_string(DType dtype) {
  return std::string((detail::Text() << detail::DTypeText{dtype}).view());
}

}  // namespace tabi::inline v3
