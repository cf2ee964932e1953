// Seeded tensors of awkward values and layouts, and the slowest possible cast to compare with.
#pragma once

#include <algorithm>
#include <cstring>
#include <tabi/impl/convert/cast.hpp>
#include <utility>
#include <vector>

namespace test {

using namespace tabi;

class Random {
 public:
  u64 next() {
    state_ ^= state_ << 13U;
    state_ ^= state_ >> 7U;
    return state_ ^= state_ << 17U;
  }
  i64 below(i64 limit) { return static_cast<i64>((next() >> 1U) % static_cast<u64>(limit)); }

  std::vector<u8> bytes(i64 count) {
    std::vector<u8> made(static_cast<std::size_t>(count));
    i64 at = 0;
    for (; at + 8 <= count; at += 8) detail::store_plain(made.data() + at, 0, next());
    for (; at < count; ++at) detail::store_plain(made.data(), at, static_cast<u8>(next()));
    return made;
  }

 private:
  u64 state_ = 0x9e3779b97f4a7c15;
};

inline std::vector<DType> every_dtype() {
  std::vector<DType> all;
  for (const auto& name : detail::dtype_names) all.push_back(name.dtype);
  for (const int bits : {3, 4, 8, 16, 24, 32, 64}) {
    all.emplace_back(kDLInt, bits);
    all.emplace_back(kDLUInt, bits);
  }
  return all;
}

// Random bits, in a buffer that ends where the tensor does, so that a sanitizer sees any overrun.
struct Scattered {
  Scattered(Random& random, DType dtype, std::vector<i64> extents, std::vector<i64> steps)
      : shape(std::move(extents)), strides(std::move(steps)) {
    dl = detail::blank_tensor(detail::cpu(), dtype, shape);
    dl.strides = strides.empty() ? nullptr : strides.data();
    i64 low = 0;
    i64 high = 0;
    for (int axis = 0; axis < dl.ndim; ++axis) {
      const i64 reach = detail::stride_of(dl, axis) * (dl.shape[axis] - 1);
      (reach < 0 ? low : high) += reach;
    }
    const i64 before = (((-low * dtype.bits) + 7) / 8) + random.below(8);
    buffer = random.bytes(before + ((((high + 1) * dtype.bits) + 7) / 8));
    dl.data = buffer.data();
    dl.byte_offset = static_cast<u64>(before);
  }
  Scattered(const Scattered&) = delete;
  Scattered& operator=(const Scattered&) = delete;
  ~Scattered() = default;

  i64 offset_of(i64 index) const {
    i64 offset = 0;
    for (int axis = dl.ndim; axis-- > 0; index /= dl.shape[axis]) {
      offset += index % dl.shape[axis] * detail::stride_of(dl, axis);
    }
    return offset;
  }

  // Makes all elements but one in `spared` 0 or 1, which nearly every type holds.
  void tame(Random& random, i64 spared) const {
    const detail::Elements elements = detail::elements_of(dl, 0);
    const auto store = detail::codec_of(dl.dtype).store;
    for (i64 i = 0; i < detail::element_count(dl); ++i) {
      const auto number = detail::Number::of(random.below(2));
      if (random.below(spared) != 0) store(elements, offset_of(i), 1, &number);
    }
  }

  std::vector<i64> shape;
  std::vector<i64> strides;
  std::vector<u8> buffer;
  DLTensor dl{};
};

struct Outcome {
  std::vector<u8> bytes;
  i64 refused = -1;
};

// One element at a time, with no Sweep and no kernel.
inline Outcome plain_cast(const Scattered& from, DType dtype) {
  const i64 count = detail::element_count(from.dl);
  Outcome outcome{std::vector<u8>(static_cast<std::size_t>(((count * dtype.bits) + 7) / 8))};
  const detail::Elements in = detail::elements_of(from.dl, 0);
  const detail::Elements out{outcome.bytes.data(), dtype, dtype.bits};
  const auto load = detail::codec_of(in.dtype).load;
  const auto store = detail::codec_of(dtype).store;
  const i64 size = dtype.bits / 8;
  for (i64 i = count; i-- > 0;) {
    if (in.dtype == dtype && !detail::is_packed(dtype)) {
      std::copy_n(in.data + (from.offset_of(i) * size), size, out.data + (i * size));
      continue;
    }
    detail::Number number{};
    load(in, from.offset_of(i), 0, 1, &number);
    if (store(out, i, 1, &number) == 0) outcome.refused = i;
  }
  return outcome;
}

// Whether the elements agree, where any NaN is as good as another.
inline bool same_values(const u8* a, const u8* b, DType dtype, i64 count) {
  if (std::equal(a, a + (((count * dtype.bits) + 7) / 8), b)) return true;
  if (!detail::is_float(dtype) && dtype.code != kDLComplex) return false;
  const auto load = detail::codec_of(dtype).load;
  const auto same = [](f64 x, f64 y) {
    return __builtin_bit_cast(u64, x) == __builtin_bit_cast(u64, y) ||
           (detail::is_nan(x) && detail::is_nan(y));
  };
  for (i64 i = 0; i < count; ++i) {
    detail::Number x{};
    detail::Number y{};
    load({const_cast<u8*>(a), dtype, dtype.bits}, i, 0, 1, &x);
    load({const_cast<u8*>(b), dtype, dtype.bits}, i, 0, 1, &y);
    if (!same(x.real, y.real) || !same(x.imag, y.imag)) return false;
  }
  return true;
}

}  // namespace test
