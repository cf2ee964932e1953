// What each thread of a device does in a cast. It needs no CUDA, so that the host can test it.
#pragma once

#include <cstring>

#include "tabi/impl/convert/elements.hpp"
#include "tabi/impl/convert/sweep.hpp"

namespace tabi::inline v3::detail {

// Between tensors of one shape, which are not padded. A packed target must be row-major.
class DeviceCast {
 public:
  DeviceCast(const DLTensor& from, const DLTensor& to)
      : sweep_(from, to),
        from_(elements_of(from, 0)),
        to_(elements_of(to, 0)),
        // Eight packed elements are whole bytes, so that no two threads write the same one.
        group_(is_packed(to.dtype) ? 8 : 1) {}

  // Tasks may run in any order, and at once.
  TABI_HOST_DEVICE i64 tasks() const { return (sweep_.count + group_ - 1) / group_; }

  // The row-major index of the first element in the task that a checked cast refuses, or -1.
  TABI_HOST_DEVICE i64 run(i64 task) const {
    const i64 first = task * group_;
    const i64 end = lesser(first + group_, sweep_.count);
    // The last byte may have spare bits.
    if (group_ != 1) to_.data[((end * to_.width) - 1) / 8] = 0;
    i64 refused = -1;
    for (i64 i = end; i-- > first;) {
      const Sweep::Offsets at = sweep_.locate(i);
      if (from_.dtype == to_.dtype && group_ == 1) {
        const i64 size = to_.width / 8;
        std::memcpy(to_.data + (at.to * size), from_.data + (at.from * size),
                    static_cast<size_t>(size));
      } else if (!AnyElement::store(to_, at.to, AnyElement::load(from_, at.from))) {
        refused = i;
      }
    }
    return refused;
  }

 private:
  Sweep sweep_;
  Elements from_;
  Elements to_;
  i64 group_;
};

}  // namespace tabi::inline v3::detail
