// The casts for AArch64. lanes.hpp says what a step is.
#pragma once

#include "tabi/impl/convert/lanes.hpp"

#ifdef TABI_ARM_VECTORS

namespace tabi::inline v3::detail {

struct Neon {
  static constexpr i64 lanes = 8;
  using Words = Vec<i32, 16>;

  template <class From, class To>
  __attribute__((flatten)) static bool run(const u8* from, Sink to, i64 count) {
    return run_in_steps<Neon, From, To>(from, to, count);
  }

  static void step(Pair<f32, f16>, const u8* from, Sink to, Words&) {
    Words out;
    __asm__("fcvtn %0.4h, %1.4s\n\tfcvtn2 %0.8h, %2.4s"
            : "=&w"(out)
            : "w"(get(from, 0)), "w"(get(from, 1)));
    store_plain(to.data, 0, out);
  }
  static void step(Pair<f16, f32>, const u8* from, Sink to, Words&) {
    Words low;
    Words high;
    __asm__("fcvtl %0.4s, %2.4h\n\tfcvtl2 %1.4s, %2.8h"
            : "=&w"(low), "=w"(high)
            : "w"(get(from, 0)));
    store_plain(to.data, 0, low);
    store_plain(to.data, 1, high);
  }
  static void step(Pair<f32, bf16>, const u8* from, Sink to, Words&) {
    store_plain(
        to.data, 0,
        __builtin_shufflevector(to_bf16(from, 0), to_bf16(from, 1), 1, 3, 5, 7, 9, 11, 13, 15));
  }
  static void step(Pair<bf16, f32>, const u8* from, Sink to, Words&) {
    const auto in = load_plain<Shorts>(from, 0);
    store_plain(to.data, 0, __builtin_shufflevector(Shorts{}, in, 0, 8, 1, 9, 2, 10, 3, 11));
    store_plain(to.data, 1, __builtin_shufflevector(Shorts{}, in, 4, 12, 5, 13, 6, 14, 7, 15));
  }
  static void step(Pair<f64, f32>, const u8* from, Sink to, Words&) {
    store_plain(to.data, 0, from_f64(get(from, 0), get(from, 1)));
    store_plain(to.data, 1, from_f64(get(from, 2), get(from, 3)));
  }
  static void step(Pair<i64, i32>, const u8* from, Sink to, Words& spilled) {
    store_plain(to.data, 0, from_i64(get(from, 0), get(from, 1), spilled));
    store_plain(to.data, 1, from_i64(get(from, 2), get(from, 3), spilled));
  }
  static void step(Pair<u8, f32>, const u8* from, Sink to, Words&) {
    Words low;
    Words high;
    __asm__("uxtl %1.8h, %2.8b\n\tuxtl %0.4s, %1.4h\n\tuxtl2 %1.4s, %1.8h"
            : "=w"(low), "=w"(high)
            : "w"(load_plain<Vec<u8, 8>>(from, 0)));
    store_plain(to.data, 0, __builtin_convertvector(low, Vec<f32, 16>));
    store_plain(to.data, 1, __builtin_convertvector(high, Vec<f32, 16>));
  }

 private:
  using Shorts = Vec<u16, 16>;

  static Words get(const u8* from, i64 at) { return load_plain<Words>(from, at); }

  static Shorts to_bf16(const u8* from, i64 at) {
    auto bits = load_plain<Vec<u32, 16>>(from, at);
    round_to_bf16<16>(bits);
    return reinterpret_cast<Shorts>(bits);
  }
  static Words from_f64(Words a, Words b) {
    Words out;
    __asm__("fcvtn %0.2s, %1.2d\n\tfcvtn2 %0.4s, %2.2d" : "=&w"(out) : "w"(a), "w"(b));
    return out;
  }
  static Words from_i64(Words a, Words b, Words& spilled) {
    const Words low = __builtin_shufflevector(a, b, 0, 2, 4, 6);
    spilled |= __builtin_shufflevector(a, b, 1, 3, 5, 7) ^ (low >> 31);
    return low;
  }
};

}  // namespace tabi::inline v3::detail

#endif
