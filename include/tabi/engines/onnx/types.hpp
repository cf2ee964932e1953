// ONNX's types, as its files and ONNX Runtime both describe them.
#pragma once

#include <iterator>

#include "tabi/engines/model/ports.hpp"

namespace tabi::inline v3::detail {

enum : u8 { onnx_int64 = 7, onnx_string = 8 };

// By their numbers in a model's file.
TABI_HIDDEN inline constexpr DType onnx_types[] = {{},
                                                   {kDLFloat, 32},
                                                   {kDLUInt, 8},
                                                   {kDLInt, 8},
                                                   {kDLUInt, 16},
                                                   {kDLInt, 16},
                                                   {kDLInt, 32},
                                                   {kDLInt, 64},
                                                   {},
                                                   {kDLBool, 8},
                                                   {kDLFloat, 16},
                                                   {kDLFloat, 64},
                                                   {kDLUInt, 32},
                                                   {kDLUInt, 64},
                                                   {kDLComplex, 64},
                                                   {kDLComplex, 128},
                                                   {kDLBfloat, 16},
                                                   {code_f8e4m3fn, 8},
                                                   {code_f8e4m3fnuz, 8},
                                                   {code_f8e5m2, 8},
                                                   {code_f8e5m2fnuz, 8},
                                                   {kDLUInt, 4},
                                                   {kDLInt, 4},
                                                   {code_f4e2m1fn, 4},
                                                   {code_f8e8m0fnu, 8},
                                                   {kDLUInt, 2},
                                                   {kDLInt, 2}};

// Of no bits for strings, and for a number that is unknown.
inline DType from_onnx(u64 type) {
  return type < std::size(onnx_types) ? onnx_types[type] : DType();
}

// `dtype` is in the table.
inline int to_onnx(DType dtype) {
  int type = 0;
  while (onnx_types[type] != dtype) ++type;
  return type;
}

// A port's type comes from the outside in, one of these at a time. The first two say whether to go
// on.

inline bool set_optional(Port& port) {
  if (port.in_sequence) port.obstacle = "a sequence of optional values";
  port.optional = port.optional || !port.in_sequence;
  return !port.in_sequence;
}

inline bool set_sequence(Port& port) {
  if (port.in_sequence) port.obstacle = "a sequence of sequences";
  return !std::exchange(port.in_sequence, true);
}

inline void set_tensor(Port& port, u64 element) {
  port.form = element == onnx_string ? Port::Form::strings : Port::Form::numbers;
  port.dtype = from_onnx(element);
  if (port.dims.size() > max_rank)
    port.obstacle = "a tensor of rank " + std::to_string(port.dims.size());
  if (port.dtype.bits == 0 && element != onnx_string)
    port.obstacle = "a tensor of ONNX's type " + std::to_string(element);
}

// `value` is 0 unless the map's values are tensors.
inline void set_map(Port& port, u64 key, u64 value) {
  port.form = Port::Form::map;
  port.integer_keys = key == onnx_int64;
  port.dtype = from_onnx(value);
  const bool is_number =
      port.dtype == dtype_of<f32> || port.dtype == dtype_of<f64> || port.dtype == dtype_of<i64>;
  if ((!port.integer_keys && key != onnx_string) || (!is_number && value != onnx_string))
    port.obstacle = "a map that is not from strings or i64 to strings, i64, f32 or f64";
}

}  // namespace tabi::inline v3::detail
