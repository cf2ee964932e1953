// The cast of any pair of types, by way of Numbers.
#pragma once

#include "tabi/impl/convert/elements.hpp"
#include "tabi/impl/convert/sweep.hpp"

namespace tabi::inline v3::detail {

// The first element that a checked cast refuses.
struct Inexact {
  i64 index = -1;  // in row-major order; -1 if there is none
  Number number{};
  bool is_rounded = false;  // it fits, but the number that was given does not
};

class AnyCast {
 public:
  AnyCast(const Elements& from, const Elements& to)
      : from_(from), to_(to), load_(codec_of(from.dtype).load), store_(codec_of(to.dtype).store) {}

  // Casts all `count` elements. The index in what it gives counts from the first of them.
  TABI_OUTLINE Inexact run(const u8* from, i64 from_at, i64 stride, u8* to, i64 to_at,
                           i64 count) const {
    const Elements in{const_cast<u8*>(from), from_.dtype, from_.width, from_.tiny};
    const Elements out{to, to_.dtype, to_.width, to_.tiny};
    constexpr i64 block = 128;
    Number numbers[block];
    Inexact inexact;
    for (i64 first = 0; first < count; first += block) {
      const i64 size = lesser(count - first, block);
      load_(in, from_at + (first * stride), stride, size, numbers);
      const i64 refused = store_(out, to_at + first, size, numbers);
      if (refused != size && inexact.index < 0) inexact = {first + refused, numbers[refused]};
    }
    return inexact;
  }

  // In row-major order, so that it can stop at the first element that it refuses.
  Inexact run_in_order(const Sweep& sweep, bool checked) const {
    const Sweep::Axis& inner = sweep.axes[0];
    for (i64 done = 0; done < sweep.count; done += inner.extent) {
      const Inexact inexact =
          run(from_.data, sweep.locate(done).from, inner.from, to_.data, done, inner.extent);
      if (checked && inexact.index >= 0) return {done + inexact.index, inexact.number};
    }
    return {};
  }

 private:
  Elements from_;
  Elements to_;
  decltype(Codec::load) load_;
  decltype(Codec::store) store_;
};

}  // namespace tabi::inline v3::detail
