// For the peers: the work that ../callees.cpp does, on anything with data() and shape(axis).
#pragma once

#include <cstdint>
#include <utility>

namespace peer {

inline std::uint64_t checksum = 0;
alignas(64) inline float existing[3][4];

inline std::int64_t take_checksum() {
  return static_cast<std::int64_t>(std::exchange(checksum, 0));
}

template <class T>
std::uint64_t digest(const T& array, std::int64_t extents) {
  return reinterpret_cast<std::uintptr_t>(array.data()) + static_cast<std::uint64_t>(extents);
}

// With the extents of its first axis and of `other`.
template <class T>
std::uint64_t digest_axes(const T& array, unsigned other) {
  return digest(array, static_cast<std::int64_t>(array.shape(0) + array.shape(other)));
}

template <class T>
void tensors(const T& a, const T& b, const T& c) {
  checksum += digest(a, static_cast<std::int64_t>(a.shape(0))) + digest(b, 0) + digest(c, 0);
}

template <class T>
std::int64_t nested(const T& ids, const T& mask, float scale, std::int32_t count) {
  return count + static_cast<std::int64_t>(scale) +
         static_cast<std::int64_t>(digest_axes(ids, 1) + digest_axes(mask, 1));
}

template <class T>
void layer(const T& key, const T& value) {
  checksum += digest_axes(key, 2) + digest_axes(value, 2);
}

template <class T>
void write_column(const T& x, void* y) {
  *static_cast<float*>(y) = static_cast<const float*>(x.data())[4 * (x.shape(0) - 1)];
}

}  // namespace peer
