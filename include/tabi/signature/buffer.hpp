#pragma once

#include <array>
#include <utility>

#include "tabi/core/config.hpp"

namespace tabi::inline v3::detail {

// Part of a Buffer.
struct Range {
  u32 first = 0;
  u32 count = 0;
};

// A std::vector that works while compiling with every supported library, and costs far less to
// instantiate. Growing it moves its items.
template <class T>
class Buffer {
 public:
  constexpr Buffer() = default;
  Buffer(const Buffer&) = delete;
  constexpr Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(const Buffer&) = delete;
  constexpr Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  TABI_OUTLINE constexpr ~Buffer() { delete[] data_; }

  constexpr T* data() const { return data_; }
  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size_; }
  constexpr u32 size() const { return size_; }
  constexpr T& operator[](size_t i) const { return data_[i]; }

  // The new items are value-initialised.
  TABI_SMALL TABI_OUTLINE constexpr Range extend(size_t count) {
    const Range added{size_, static_cast<u32>(count)};
    if (added.count > capacity_ - size_) {
      const u32 capacity = (2 * size_) + (added.count > 4 ? added.count : 4);
      T* data = new T[capacity]();
      for (u32 i = 0; i < size_; ++i) data[i] = std::move(data_[i]);
      delete[] std::exchange(data_, data);
      capacity_ = capacity;
    }
    size_ += added.count;
    return added;
  }

  constexpr T& push(T value) {
    const u32 at = extend(1).first;
    return data_[at] = std::move(value);
  }

  constexpr Range append(const T* values, size_t count) {
    const Range added = extend(count);
    for (u32 i = 0; i < added.count; ++i) data_[added.first + i] = values[i];
    return added;
  }

 private:
  T* data_ = nullptr;
  u32 size_ = 0;
  u32 capacity_ = 0;
};

// With one more, which is zero, so that it is never empty.
template <u32 N, class T>
constexpr std::array<T, N + 1> first_of(const T* from) {
  std::array<T, N + 1> copy{};
  T* to = copy.data();
  for (u32 i = 0; i != N; ++i) to[i] = from[i];
  return copy;
}

}  // namespace tabi::inline v3::detail
