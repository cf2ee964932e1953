// What the casts of all instruction sets share.
//
// An instruction set is a struct with `lanes`, a vector `Words` of 32-bit integers, and for each
// pair of types a `step` that casts `lanes` elements. A step that meets an integer out of range
// sets bits in its `Words`. Steps take pointers, since callers built for another target would pass
// vectors in another way.
#pragma once

#include <cstring>
#include <type_traits>

#include "tabi/impl/convert/elements.hpp"
#include "tabi/impl/convert/isa.hpp"
#include "tabi/impl/convert/sweep.hpp"

namespace tabi::inline v3::detail {

// Where a run of elements goes.
struct Sink {
  u8* data;
  // The run is whole cache lines, which may go straight to memory. That saves reading them first.
  bool streams = false;
  // Otherwise: source and target are far from the caches, and are to be fetched ahead.
  bool fetches = false;
};

// Casts `count` elements that lie side by side, at any alignment. False if a checked cast refuses
// one of them.
using CastRun = bool (*)(const u8* from, Sink to, i64 count);

template <class From, class To>
struct Pair {};

template <class From, class To>
concept NarrowsFloat = std::is_floating_point_v<From> && sizeof(To) < sizeof(From);

template <class Float>
using FloatBits = std::conditional_t<sizeof(Float) == 8, u64, u32>;

// Sets the top bit of `found` where a finite From would round to infinity as a To. `Bits` is the
// bits of one From, or a vector of them.
template <class From, class To, class Bits>
TABI_INLINE void note_overflow(const u8* from, Bits& found) {
  using Word = FloatBits<From>;
  constexpr auto least = __builtin_bit_cast(Word, static_cast<From>(overflow_of(dtype_of<To>)));
  constexpr Word infinity = sizeof(From) == 8 ? static_cast<Word>(u64{0x7ff} << 52U) : 0x7f800000;
  Bits magnitude;
  std::memcpy(&magnitude, from, sizeof magnitude);
  magnitude &= ~Word{0} >> 1U;
  found |= (magnitude - infinity) & ((least - 1) - magnitude);
}

// Every instruction set gives the same bits as this.
struct Portable {
  template <class From, class To>
  TABI_OUTLINE static bool run(const u8* from, Sink to, i64 count) {
    bool exact = true;
    FloatBits<From> overflows = 0;
    for (i64 i = 0; i < count; ++i) {
      const auto value = load_plain<From>(from, i);
      const auto narrow = static_cast<To>(value);
      if constexpr (std::is_integral_v<To>) exact &= narrow == value;
      if constexpr (NarrowsFloat<From, To>)
        note_overflow<From, To>(from + (i * i64{sizeof(From)}), overflows);
      store_plain(to.data, i, narrow);
    }
    return exact && overflows >> ((8 * sizeof overflows) - 1) == 0;
  }

  static void copy(const u8* from, Sink to, i64 bytes) {
    std::memcpy(to.data, from, static_cast<size_t>(bytes));
  }

  // Repeats the 8 bytes of `pattern`.
  static void fill(u64 pattern, Sink to, i64 bytes) {
    for (i64 i = 0; i < bytes / 8; ++i) store_plain(to.data, i, pattern);
    std::memcpy(to.data + (bytes & ~i64{7}), &pattern, static_cast<size_t>(bytes & 7));
  }
};

#ifdef TABI_VECTORS

// The processor's own prefetcher stops at the end of each page.
TABI_INLINE void fetch_ahead(const u8* at, size_t bytes = 64, size_t ahead = 2048) {
  for (size_t i = 0; i < bytes; i += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the array
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(at) + ahead + i));
  }
}

template <class Set, class From, class To>
TABI_INLINE bool run_in_steps(const u8* from, Sink to, i64 count) {
  if (count < Set::lanes) return Portable::run<From, To>(from, to, count);
  typename Set::Words spilled{};
  Vec<FloatBits<From>, sizeof spilled> overflows{};
  const auto step = [&](const u8* source, Sink target) TABI_INLINE_LAMBDA {
    if constexpr (NarrowsFloat<From, To>) {
      for_all(Set::lanes * sizeof(From) / sizeof overflows, [&](size_t i) TABI_INLINE_LAMBDA {
        return note_overflow<From, To>(source + (i * sizeof overflows), overflows), true;
      });
    }
    Set::step(Pair<From, To>{}, source, target, spilled);
  };
  // If elements are left over, one more step goes back over some of those before them.
  const i64 last = count - Set::lanes;
  const auto steps = [&](i64 i, bool streams, bool fetches) TABI_INLINE_LAMBDA {
    for (; i <= last; i += Set::lanes) {
      const u8* source = from + (i * i64{sizeof(From)});
      u8* target = to.data + (i * i64{sizeof(To)});
      if (fetches) fetch_ahead(source, Set::lanes * sizeof(From)), fetch_ahead(target);
      step(source, {target, streams});
    }
    return i;
  };
  // The processor fetches ahead within each page, so reading several at once keeps more under way.
  const auto in_pages = [&]() TABI_INLINE_LAMBDA {
    constexpr i64 page = 4096 / i64{sizeof(From)};
    constexpr i64 run = 2 * Set::lanes;
    i64 first = 0;
    for (; first + (4 * page) <= count; first += 4 * page) {
      for (i64 start = first; start < first + page; start += run) {
        for (i64 i = start; i < start + (4 * page); i += page) {
          const u8* source = from + (i * i64{sizeof(From)});
          u8* target = to.data + (i * i64{sizeof(To)});
          fetch_ahead(source, run * sizeof(From), size_t{4} * 4096);
          step(source, {target, true});
          step(source + (Set::lanes * sizeof(From)), {target + (Set::lanes * sizeof(To)), true});
        }
      }
    }
    return first;
  };
  // GCC at -O2 would leave these tests inside the loop.
  if (to.streams) {
    steps(in_pages(), true, false);
  } else {
    for (i64 i = to.fetches ? steps(0, false, true) : 0; steps(i, false, false) != count;) i = last;
  }
  if constexpr (NarrowsFloat<From, To>) {
    overflows >>= (8 * sizeof(From)) - 1;
    std::memcpy(&spilled, &overflows, sizeof spilled);
  }
  i32 any = 0;
  if constexpr (std::is_integral_v<To> || NarrowsFloat<From, To>) {
    for (size_t i = 0; i < sizeof spilled / sizeof any; ++i) any |= spilled[i];
  }
  return any == 0;
}

// Leaves the nearest bf16 in the upper half of each f32. A NaN is made quiet, and is not rounded.
template <size_t Bytes>
TABI_INLINE void round_to_bf16(Vec<u32, Bytes>& bits) {
  using Signed = Vec<i32, Bytes>;
  const Vec<u32, Bytes> rounded = bits + 0x7fff + ((bits >> 16) & 1);
  bits = reinterpret_cast<Signed>(bits & 0x7fffffff) > 0x7f800000 ? bits | 0x400000 : rounded;
}

#endif

}  // namespace tabi::inline v3::detail
