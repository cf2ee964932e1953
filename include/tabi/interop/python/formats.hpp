// How NumPy, buffers and PyTorch describe elements and axes, in DLPack's terms.
#pragma once

#include <bit>
#include <string_view>
#include <utility>

#include "tabi/core/dlpack.hpp"
#include "tabi/core/framework_types.hpp"
#include "tabi/interop/python/object.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// The public start of NumPy's PyArray_Descr and PyArrayObject.
struct NumpyType {
  PyObject head;
  PyTypeObject* scalar_type;
  char kind;
  char letter;
  char byte_order;
  char unused;
  int number;
};
struct NumpyArray {
  PyObject head;
  char* data;
  int rank;
  Py_ssize_t* shape;
  Py_ssize_t* strides;  // in bytes
  PyObject* base;
  NumpyType* type;
  int flags;
};
enum : int { numpy_builtin_types = 24, numpy_writable = 0x400 };

// Whether its arrays start as NumpyArray does, which NumPy's ABI promises within a major version.
inline bool is_known_numpy() {
  static bool known = false;
  if (known) return true;
  const Object version = find_loaded("numpy", "__version__");
  const char* text = version ? PyUnicode_AsUTF8(version.get()) : nullptr;
  PyErr_Clear();
  const std::string_view number = text != nullptr ? text : "";
  known = number.starts_with("1.") || number.starts_with("2.");
  return known;
}

// By the letters that NumPy and the struct module share, at their native sizes. Of no bits if
// unknown.
constexpr DType dtype_of_letter(char letter) {
  switch (letter) {
    case '?': return {kDLBool, 8};
    case 'b': return {kDLInt, 8};
    case 'B': return {kDLUInt, 8};
    case 'h': return {kDLInt, 16};
    case 'H': return {kDLUInt, 16};
    case 'i': return {kDLInt, 32};
    case 'I': return {kDLUInt, 32};
    case 'l': return {kDLInt, 8 * sizeof(long)};
    case 'L': return {kDLUInt, 8 * sizeof(long)};
    case 'q': return {kDLInt, 64};
    case 'Q': return {kDLUInt, 64};
    case 'e': return {kDLFloat, 16};
    case 'f': return {kDLFloat, 32};
    case 'd': return {kDLFloat, 64};
    case 'F': return {kDLComplex, 64};
    case 'D': return {kDLComplex, 128};
    default: return {};
  }
}

constexpr bool has_letter(DType dtype) {
  for (const char letter : std::string_view("?bBhHiIqQefdFD")) {
    if (dtype_of_letter(letter) == dtype) return true;
  }
  return false;
}

// Of no bits unless it is one of the `extra_types`, in the host's byte order.
inline DType extra_dtype(const NumpyType& type) {
  const std::string_view package = "ml_dtypes.";
  const std::string_view name = type.scalar_type->tp_name;
  if (!name.starts_with(package) || (type.byte_order != '=' && type.byte_order != '|')) return {};
  for (const FrameworkType& extra : extra_types) {
    if (name.substr(package.size()) == extra.name) return extra.dtype;
  }
  return {};
}

// Of no bits unless it holds plain numbers in the host's byte order.
inline DType dtype_of_buffer(const Py_buffer& buffer) {
  std::string_view format = buffer.format != nullptr ? buffer.format : "B";
  const std::string_view native = std::endian::native == std::endian::little ? "@=<" : "@=>!";
  if (format.find_first_of(native) == 0) format.remove_prefix(1);
  if (format == "Zf" || format == "Zd") format = format == "Zf" ? "F" : "D";
  DType dtype = dtype_of_letter(format.size() == 1 ? format[0] : '\0');
  // A long has 4 bytes in the formats that name a byte order.
  if (is_integer(dtype) && buffer.itemsize == 4) dtype.bits = 32;
  return dtype.bits == 8 * buffer.itemsize ? dtype : DType();
}

// Gives `t`, which has its rank and room for its axes, those of an array whose strides count
// 2^shift for each element. False if one is no whole number of elements. Row-major strides are left
// null, which spares every later check a loop.
template <class Int>
TABI_INLINE bool set_axes(DLTensor& t, const Int* shape, const Int* strides, int shift) {
  u64 expected = u64{1} << shift;
  u64 misfit = 0;
  for (i64 axis = t.ndim; axis-- > 0;) {
    misfit |= static_cast<u64>(strides[axis]) ^ expected;
    expected *= static_cast<u64>(t.shape[axis] = shape[axis]);
  }
  if (misfit == 0) [[likely]] {
    t.strides = nullptr;
    return true;
  }
  Int all = 0;
  for (int axis = 0; axis < t.ndim; ++axis) {
    t.strides[axis] = strides[axis] >> shift;
    all |= shape[axis] > 1 ? strides[axis] : 0;
  }
  return (all & ((1 << shift) - 1)) == 0;
}

// For strides that count bytes.
constexpr int byte_shift(DType dtype) {
  return dtype.bits < 8 ? 0 : std::countr_zero(dtype.bits) - 3;
}

// Whether each element is a byte of several packed ones, as in PyTorch's float4_e2m1fn_x2.
inline bool has_lanes(const DLTensor& t) {
  return t.dtype.lanes > 1 && t.dtype.bits * t.dtype.lanes == 8 && t.ndim >= 0 &&
         t.ndim <= max_rank;
}

// Counts those along its last axis instead. False if that axis has gaps.
inline bool spread_lanes(DLTensor& t, i64* shape, i64* strides) {
  const i64 lanes = std::exchange(t.dtype.lanes, u16{1});
  const int last = t.ndim != 0 ? t.ndim - 1 : 0;
  shape[last] = strides[last] = 1;
  for (int axis = 0; axis < t.ndim; ++axis) {
    shape[axis] = t.shape[axis];
    strides[axis] = stride_of(t, axis);
    if (axis != last && !multiply(strides[axis], lanes)) return false;
  }
  if (std::exchange(strides[last], 1) != 1 && shape[last] > 1) return false;
  t = {t.data, t.device, last + 1, t.dtype, shape, strides, t.byte_offset};
  return multiply(shape[last], lanes);
}

}  // namespace py
}  // namespace tabi::inline v3::detail
