// The names that NumPy, ml_dtypes and PyTorch have for element types.
#pragma once

#include <span>
#include <string_view>

#include "tabi/core/element.hpp"

namespace tabi::inline v3::detail {

struct FrameworkType {
  char name[20];
  DType dtype;
};

TABI_HIDDEN inline constexpr FrameworkType numpy_types[] = {
    {"bool", dtype_of<bool>},     {"int8", dtype_of<i8>},        {"int16", dtype_of<i16>},
    {"int32", dtype_of<i32>},     {"int64", dtype_of<i64>},      {"uint8", dtype_of<u8>},
    {"uint16", dtype_of<u16>},    {"uint32", dtype_of<u32>},     {"uint64", dtype_of<u64>},
    {"float16", dtype_of<f16>},   {"float32", dtype_of<f32>},    {"float64", dtype_of<f64>},
    {"complex64", dtype_of<c64>}, {"complex128", dtype_of<c128>}};

// Those that ml_dtypes adds to NumPy. Each element takes at least a byte there.
TABI_HIDDEN inline constexpr FrameworkType extra_types[] = {
    {"bfloat16", {kDLBfloat, 16}},
    {"complex32", {kDLComplex, 32}},
    {"float8_e3m4", {code_f8e3m4, 8}},
    {"float8_e4m3", {code_f8e4m3, 8}},
    {"float8_e4m3b11fnuz", {code_f8e4m3b11fnuz, 8}},
    {"float8_e4m3fn", {code_f8e4m3fn, 8}},
    {"float8_e4m3fnuz", {code_f8e4m3fnuz, 8}},
    {"float8_e5m2", {code_f8e5m2, 8}},
    {"float8_e5m2fnuz", {code_f8e5m2fnuz, 8}},
    {"float8_e8m0fnu", {code_f8e8m0fnu, 8}},
    {"float6_e2m3fn", {code_f6e2m3fn, 6}},
    {"float6_e3m2fn", {code_f6e3m2fn, 6}},
    {"float4_e2m1fn", {code_f4e2m1fn, 4}},
    {"int2", {kDLInt, 2}},
    {"int4", {kDLInt, 4}},
    {"uint2", {kDLUInt, 2}},
    {"uint4", {kDLUInt, 4}},
};

// The first that `test` holds for. It has no name and no bits if there is none.
template <class Test>
const FrameworkType& find_framework_type(const Test& test) {
  static constexpr FrameworkType none{};
  for (const auto types :
       {std::span<const FrameworkType>(numpy_types), std::span<const FrameworkType>(extra_types)}) {
    for (const FrameworkType& type : types) {
      if (test(type)) return type;
    }
  }
  return none;
}

inline std::string_view framework_name(DType dtype) {
  return find_framework_type([dtype](const FrameworkType& each) { return each.dtype == dtype; })
      .name;
}

}  // namespace tabi::inline v3::detail
