// Casting and gathering a host tensor into a row-major one, in one pass.
#pragma once

#include <cstring>
#include <utility>

#include "tabi/convert/elements.hpp"
#include "tabi/core/context.hpp"
#include "tabi/core/tensor.hpp"

namespace tabi::inline v1 {
namespace detail {

// The first element that a checked cast refuses.
struct Inexact {
  i64 index = -1;  // in row-major order; -1 if there is none
  Number number{};
};

// Calls `run(at, stride, count)` for the elements in row-major order, until it returns false. Inner
// axes that lie end to end make one run.
template <class Run>
void for_each_run(const DLTensor& t, Run run) {
  if (element_count(t) == 0) return;
  int outer = t.ndim;
  i64 count = 1;
  i64 stride = 1;
  for (; outer > 0; count *= t.shape[--outer]) {
    if (t.shape[outer - 1] == 1) continue;
    if (count == 1) stride = stride_of(t, outer - 1);
    if (stride_of(t, outer - 1) / count != stride || stride_of(t, outer - 1) % count != 0) break;
  }
  i64 index[max_rank] = {};
  for (i64 at = 0; run(at, stride, count);) {
    int axis = outer - 1;
    for (; axis >= 0 && ++index[axis] == t.shape[axis]; --axis) {
      at -= (std::exchange(index[axis], 0) - 1) * stride_of(t, axis);
    }
    if (axis < 0) return;
    at += stride_of(t, axis);
  }
}

template <size_t Bytes>
void gather_run(const u8* from, i64 step, i64 count, size_t bytes, u8* to) {
  const size_t size = Bytes != 0 ? Bytes : bytes;
  for (i64 i = 0; i < count; ++i) {
    std::memcpy(to + (static_cast<size_t>(i) * size), from + (i * step), size);
  }
}

// Keeps every bit, which a trip through Numbers would not for NaNs.
inline void gather(const DLTensor& from, u8* to) {
  const size_t bytes = from.dtype.bits / 8U;
  const auto* source = static_cast<const u8*>(address_of(from));
  const auto strided =
      bytes == 4 ? gather_run<4>
                 : (bytes == 2 ? gather_run<2> : (bytes == 8 ? gather_run<8> : gather_run<0>));
  for_each_run(from, [&](i64 at, i64 stride, i64 count) {
    const auto size = static_cast<i64>(bytes);
    if (stride == 1) {
      std::memcpy(to, source + (at * size), static_cast<size_t>(count) * bytes);
    } else {
      strided(source + (at * size), stride * size, count, bytes, to);
    }
    to += count * size;
    return true;
  });
}

// `to` is row-major, packed and of the same shape. A checked cast stops at what it refuses.
TABI_OUTLINE Inexact cast(const TabiValue& source, const DLTensor& to, bool checked) {
  const DLTensor& from = *source.as.tensor;
  Inexact inexact;
  if (DType(from.dtype) == to.dtype && !is_packed(to.dtype)) {
    gather(from, static_cast<u8*>(address_of(to)));
    return inexact;
  }
  const Elements in = elements_of(from, source.flags);
  const Elements out = elements_of(to, 0);
  const auto load = codec_of(in.dtype).load;
  const auto store = codec_of(out.dtype).store;
  i64 done = 0;
  for_each_run(from, [&](i64 at, i64 stride, i64 count) {
    constexpr i64 block = 128;
    Number numbers[block];
    for (i64 first = 0; first < count; first += block) {
      const i64 size = count - first < block ? count - first : block;
      load(in, at + (first * stride), stride, size, numbers);
      if (const i64 refused = store(out, done, size, numbers); checked && refused != size) {
        inexact = {done + refused, numbers[refused]};
        return false;
      }
      done += size;
    }
    return true;
  });
  return inexact;
}

}  // namespace detail

// A new row-major copy of a host tensor, with no check of the values. Floats round to nearest even.
// Into an integer, integers wrap and floats go toward zero and saturate, with NaN as 0.
inline Result<Tensor> astype(const Tensor& tensor, DType dtype) {
  using namespace detail;
  const TabiValue& source = Access::cell(tensor).raw();
  if (!tensor || !host_can_read(tensor.device())) {
    return Failure{
        fail(tensor ? ErrorCode::device : ErrorCode::type,
             Text() << "astype: expected a tensor in host memory, got " << Summary{source})};
  }
  Result<Tensor> out = Tensor::empty(dtype, tensor.shape());
  if (out) cast(source, out->dl(), false);
  return out;
}

}  // namespace tabi::inline v1
