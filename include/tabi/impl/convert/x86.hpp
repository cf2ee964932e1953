// The casts for AVX2 with F16C, and for AVX-512. lanes.hpp says what a step is.
#pragma once

#include "tabi/impl/convert/lanes.hpp"

#ifdef TABI_X86_VECTORS

#define TABI_AVX2 __attribute__((target("avx2,f16c")))
#define TABI_AVX512 __attribute__((target("avx512f")))
// An instruction with one source, in both of the assembler's dialects.
#define TABI_UNARY(name) name " {%1, %0|%0, %1}"

namespace tabi::inline v3::detail {

struct Avx2 {
  static constexpr i64 lanes = 16;
  using Words = Vec<i32, 32>;

  template <class From, class To>
  TABI_AVX2 __attribute__((flatten)) static bool run(const u8* from, Sink to, i64 count) {
    return run_in_steps<Avx2, From, To>(from, to, count);
  }

  TABI_AVX2 static void step(Pair<f32, f16>, const u8* from, Sink to, Words&) {
    put(to, 0, to_f16(get(from, 0)));
    put(to, 1, to_f16(get(from, 1)));
  }
  TABI_AVX2 static void step(Pair<f16, f32>, const u8* from, Sink to, Words&) {
    put(to, 0, from_f16(get<Half>(from, 0)));
    put(to, 1, from_f16(get<Half>(from, 1)));
  }
  TABI_AVX2 static void step(Pair<f32, bf16>, const u8* from, Sink to, Words&) {
    Words packed;
    __asm__("vpackusdw {%2, %1, %0|%0, %1, %2}"
            : "=x"(packed)
            : "x"(to_bf16(get(from, 0))), "x"(to_bf16(get(from, 1))));
    put(to, 0, in_order(packed));
  }
  TABI_AVX2 static void step(Pair<bf16, f32>, const u8* from, Sink to, Words&) {
    put(to, 0, from_bf16(get<Half>(from, 0)));
    put(to, 1, from_bf16(get<Half>(from, 1)));
  }
  TABI_AVX2 static void step(Pair<f64, f32>, const u8* from, Sink to, Words&) {
    put(to, 0, from_f64(get(from, 0)));
    put(to, 1, from_f64(get(from, 1)));
    put(to, 2, from_f64(get(from, 2)));
    put(to, 3, from_f64(get(from, 3)));
  }
  TABI_AVX2 static void step(Pair<i64, i32>, const u8* from, Sink to, Words& spilled) {
    put(to, 0, from_i64(get<Floats>(from, 0), get<Floats>(from, 1), spilled));
    put(to, 1, from_i64(get<Floats>(from, 2), get<Floats>(from, 3), spilled));
  }
  TABI_AVX2 static void step(Pair<u8, f32>, const u8* from, Sink to, Words&) {
    put(to, 0, from_u8(load_plain<u64>(from, 0)));
    put(to, 1, from_u8(load_plain<u64>(from, 1)));
  }

  // The C library's memcpy is slower on rows of a few thousand bytes.
  TABI_AVX2 __attribute__((flatten)) static void copy(const u8* from, Sink to, i64 bytes) {
    if (bytes < 64) {
      Portable::copy(from, to, bytes);
      return;
    }
    if (to.streams) {
      for (i64 at = 0; at < bytes; at += 64) copy_line(from + at, {to.data + at, true});
      return;
    }
    i64 at = 0;
    for (; to.fetches && at < bytes - 64; at += 64) {
      fetch_ahead(from + at), fetch_ahead(to.data + at);
      copy_line(from + at, {to.data + at});
    }
    for (; at < bytes - 64; at += 64) copy_line(from + at, {to.data + at});
    copy_line(from + bytes - 64, {to.data + bytes - 64});
  }

  // `bytes` is a multiple of the pattern's period.
  TABI_AVX2 static void fill(u64 pattern, Sink sink, i64 bytes) {
    if (bytes < 64) {
      Portable::fill(pattern, sink, bytes);
      return;
    }
    const Vec<u64, 32> all{pattern, pattern, pattern, pattern};
    u8* to = sink.data;
    if (sink.streams) {
      for (i64 at = 0; at < bytes; at += 64)
        put({to + at, true}, 0, all), put({to + at, true}, 1, all);
      return;
    }
    for (i64 at = 0; at < bytes - 64; at += 64) {
      if (sink.fetches) fetch_ahead(to + at);
      put({to + at}, 0, all), put({to + at}, 1, all);
    }
    put({to + bytes - 64}, 0, all), put({to + bytes - 64}, 1, all);
  }

  // Orders what was streamed before later stores, as other threads see them.
  static void end_streams() { __asm__ volatile("sfence" : : : "memory"); }

 private:
  using Half = Vec<i32, 16>;
  using Floats = Vec<f32, 32>;
  using Bits = Vec<u32, 32>;

  template <class V = Words>
  TABI_AVX2 static V get(const u8* from, size_t at) {
    V vector;
    std::memcpy(&vector, from + (at * sizeof vector), sizeof vector);
    return vector;
  }
  template <class V>
  TABI_AVX2 static void put(Sink to, size_t at, V vector) {
    u8* place = to.data + (at * sizeof vector);
    if (to.streams) {
      __asm__(TABI_UNARY("vmovntdq")
              : "=m"(*reinterpret_cast<u8(*)[sizeof vector]>(place))
              : "x"(vector));
    } else {
      std::memcpy(place, &vector, sizeof vector);
    }
  }

  TABI_AVX2 static void copy_line(const u8* from, Sink to) {
    put(to, 0, get(from, 0));
    put(to, 1, get(from, 1));
  }

  // Instructions that narrow two vectors do so in each half by itself.
  TABI_AVX2 static Words in_order(Words words) {
    const auto pairs = reinterpret_cast<Vec<i64, 32>>(words);
    return reinterpret_cast<Words>(__builtin_shufflevector(pairs, pairs, 0, 2, 1, 3));
  }

  TABI_AVX2 static Half to_f16(Words in) {
    Half out;
    __asm__("vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=x"(out) : "x"(in));
    return out;
  }
  TABI_AVX2 static Words from_f16(Half in) {
    Words out;
    __asm__(TABI_UNARY("vcvtph2ps") : "=x"(out) : "x"(in));
    return out;
  }
  TABI_AVX2 static Bits to_bf16(Words in) {
    auto bits = reinterpret_cast<Bits>(in);
    round_to_bf16<32>(bits);
    return bits >> 16;
  }
  TABI_AVX2 static Bits from_bf16(Half in) {
    Bits out;
    __asm__(TABI_UNARY("vpmovzxwd") : "=x"(out) : "x"(in));
    return out << 16;
  }
  TABI_AVX2 static Half from_f64(Words in) {
    Half out;
    __asm__(TABI_UNARY("vcvtpd2ps") : "=x"(out) : "x"(in));
    return out;
  }
  TABI_AVX2 static Words from_i64(Floats a, Floats b, Words& spilled) {
    const auto low =
        reinterpret_cast<Words>(__builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14));
    const auto high =
        reinterpret_cast<Words>(__builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15));
    spilled |= high ^ (low >> 31);
    return in_order(low);
  }
  TABI_AVX2 static Floats from_u8(u64 in) {
    Words out;
    __asm__(TABI_UNARY("vpmovzxbd") : "=x"(out) : "x"(Vec<u64, 16>{in, 0}));
    return __builtin_convertvector(out, Floats);
  }
};

// Only the foundation, which every processor with AVX-512 has.
struct Avx512 {
  static constexpr i64 lanes = 16;
  using Words = Vec<i32, 64>;

  template <class From, class To>
  TABI_AVX512 __attribute__((flatten)) static bool run(const u8* from, Sink to, i64 count) {
    return run_in_steps<Avx512, From, To>(from, to, count);
  }

  TABI_AVX512 static void step(Pair<f32, f16>, const u8* from, Sink to, Words&) {
    Half out;
    __asm__("vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=x"(out) : "v"(get(from, 0)));
    put(to, 0, out);
  }
  TABI_AVX512 static void step(Pair<f16, f32>, const u8* from, Sink to, Words&) {
    Words out;
    __asm__(TABI_UNARY("vcvtph2ps") : "=v"(out) : "x"(get<Half>(from, 0)));
    put(to, 0, out);
  }
  TABI_AVX512 static void step(Pair<f32, bf16>, const u8* from, Sink to, Words&) {
    auto bits = get<Bits>(from, 0);
    round_to_bf16<64>(bits);
    Half out;
    __asm__(TABI_UNARY("vpmovdw") : "=x"(out) : "v"(bits >> 16));
    put(to, 0, out);
  }
  TABI_AVX512 static void step(Pair<bf16, f32>, const u8* from, Sink to, Words&) {
    Bits out;
    __asm__(TABI_UNARY("vpmovzxwd") : "=v"(out) : "x"(get<Half>(from, 0)));
    put(to, 0, out << 16);
  }
  TABI_AVX512 static void step(Pair<f64, f32>, const u8* from, Sink to, Words&) {
    put(to, 0,
        __builtin_shufflevector(from_f64(get(from, 0)), from_f64(get(from, 1)), 0, 1, 2, 3, 4, 5, 6,
                                7, 8, 9, 10, 11, 12, 13, 14, 15));
  }
  TABI_AVX512 static void step(Pair<i64, i32>, const u8* from, Sink to, Words& spilled) {
    const Words a = get(from, 0);
    const Words b = get(from, 1);
    const Words low =
        __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    const Words high =
        __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    spilled |= high ^ (low >> 31);
    put(to, 0, low);
  }
  TABI_AVX512 static void step(Pair<u8, f32>, const u8* from, Sink to, Words&) {
    Words out;
    __asm__(TABI_UNARY("vpmovzxbd") : "=v"(out) : "x"(get<Vec<i32, 16>>(from, 0)));
    put(to, 0, __builtin_convertvector(out, Vec<f32, 64>));
  }

  // A line at a time, for what stays in the caches.
  TABI_AVX512 static void fill(u64 pattern, Sink to, i64 bytes) {
    if (bytes < 64 || to.streams || to.fetches) return Avx2::fill(pattern, to, bytes);
    const Vec<u64, 64> all = Vec<u64, 64>{} + pattern;
    for (i64 at = 0; at < bytes - 64; at += 64) put({to.data + at}, 0, all);
    put({to.data + bytes - 64}, 0, all);
  }

 private:
  using Half = Vec<i32, 32>;
  using Bits = Vec<u32, 64>;

  // As Avx2's, which cannot serve here because a function has one target.
  template <class V = Words>
  TABI_AVX512 static V get(const u8* from, size_t at) {
    V vector;
    std::memcpy(&vector, from + (at * sizeof vector), sizeof vector);
    return vector;
  }
  template <class V>
  TABI_AVX512 static void put(Sink to, size_t at, V vector) {
    u8* place = to.data + (at * sizeof vector);
    if (to.streams) {
      __asm__(TABI_UNARY("vmovntdq")
              : "=m"(*reinterpret_cast<u8(*)[sizeof vector]>(place))
              : "x"(vector));
    } else {
      std::memcpy(place, &vector, sizeof vector);
    }
  }

  TABI_AVX512 static Half from_f64(Words in) {
    Half out;
    __asm__(TABI_UNARY("vcvtpd2ps") : "=x"(out) : "v"(in));
    return out;
  }
};

}  // namespace tabi::inline v3::detail

#undef TABI_AVX2
#undef TABI_AVX512
#undef TABI_UNARY

#endif
