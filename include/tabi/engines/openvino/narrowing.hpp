// OpenVINO computes 64-bit and unsigned integers as i32, and f64 as f32. It says nothing when a
// number does not survive that, so these checks do.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <openvino/core/type/element_type.hpp>
#include <span>
#include <type_traits>
#include <utility>

#include "tabi/engines/support.hpp"

namespace tabi::inline v3::detail {

inline bool becomes_i32(ov::element::Type type) {
  return type == ov::element::i64 || type == ov::element::u64 || type == ov::element::u32;
}

inline bool is_narrowed(ov::element::Type type) {
  return becomes_i32(type) || type == ov::element::f64;
}

// The ends of a range are left out, since OpenVINO clamps to them what lies beyond, even an
// infinity.
template <class T>
bool survives(T x) {
  if constexpr (std::is_integral_v<T>) {
    return std::cmp_greater(x, INT32_MIN) && std::cmp_less(x, INT32_MAX);
  } else {
    return std::isnan(x) || std::abs(x) < f64{std::numeric_limits<f32>::max()};
  }
}

inline bool underflows(f64 x) {
  return x != 0 && std::abs(x) < f64{std::numeric_limits<f32>::min()};
}

template <class T, class Fits>
TabiError* check_elements(const DLTensor& t, const Path& path, const char* narrow, Fits fits) {
  const std::span all(static_cast<const T*>(address_of(t)), static_cast<size_t>(element_count(t)));
  const auto bad = std::ranges::find_if_not(all, fits);
  if (bad == all.end()) return nullptr;
  return refuse_at(ErrorCode::range, path,
                   Text() << "element " << (bad - all.begin()) << " must lie within the range of "
                          << narrow << ", in which OpenVINO computes, found " << *bad);
}

// Of a row-major argument or result.
inline TabiError* check_narrowing(const DLTensor& t, const Path& path) {
  const DType dtype = t.dtype;
  if (dtype == dtype_of<i64>) return check_elements<i64>(t, path, "i32", survives<i64>);
  if (dtype == dtype_of<u64>) return check_elements<u64>(t, path, "i32", survives<u64>);
  if (dtype == dtype_of<u32>) return check_elements<u32>(t, path, "i32", survives<u32>);
  if (dtype != dtype_of<f64>) return nullptr;
  return check_elements<f64>(t, path, "f32", [](f64 x) { return survives(x) && !underflows(x); });
}

}  // namespace tabi::inline v3::detail
