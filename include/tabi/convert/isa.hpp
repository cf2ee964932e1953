// The instruction sets that conversions use, and which of them this processor has.
#pragma once

#include "tabi/core/config.hpp"

// The intrinsics' headers take longer to compile than all of tabi's, so the kernels are written
// with vector extensions, and with an asm statement for each instruction that those cannot spell.
#if defined(__GNUC__) && defined(__has_builtin) && !defined(__CUDA_ARCH__)
#if __has_builtin(__builtin_shufflevector) && defined(__x86_64__) && defined(__SSE2__)
// On Windows, GCC spills vectors to a stack that it has not aligned for them.
#if !defined(_WIN32) || defined(__clang__)
#define TABI_X86_VECTORS
#endif
#elif __has_builtin(__builtin_shufflevector) && defined(__AARCH64EL__) && defined(__ARM_NEON)
#define TABI_ARM_VECTORS
#endif
#endif

#if defined(TABI_X86_VECTORS) || defined(TABI_ARM_VECTORS)
#define TABI_VECTORS
#endif

namespace tabi::inline v3::detail {

// A processor that has one of these has those of its own family before it.
enum class Isa : u8 { portable, avx2, avx512, neon };

#ifdef TABI_VECTORS
template <class T, size_t Bytes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores the attribute on an alias
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, size_t Bytes>
using Vec = typename VectorOf<T, Bytes>::type;
#endif

#ifdef TABI_X86_VECTORS
struct CpuidLeaf {
  u32 a, b, c, d;
};

TABI_COLD CpuidLeaf cpuid(u32 number) {
  CpuidLeaf leaf{};
  __asm__ volatile("cpuid"
                   : "=a"(leaf.a), "=b"(leaf.b), "=c"(leaf.c), "=d"(leaf.d)
                   : "a"(number), "c"(0));
  return leaf;
}

TABI_COLD Isa detect_isa() {
  const auto has = [](u32 found, u32 wanted) { return (found & wanted) == wanted; };
  constexpr u32 osxsave_avx_f16c = 7U << 27U;
  if (cpuid(0).a < 7 || !has(cpuid(1).c, osxsave_avx_f16c)) return Isa::portable;

  // The registers that the operating system saves.
  u32 saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  constexpr u32 ymm = 0x06;
  constexpr u32 zmm = 0xe6;
  constexpr u32 avx2 = 1U << 5U;
  constexpr u32 avx512f = 1U << 16U;
  const u32 features = cpuid(7).b;
  if (!has(saved, ymm) || !has(features, avx2)) return Isa::portable;
  return has(saved, zmm) && has(features, avx512f) ? Isa::avx512 : Isa::avx2;
}

TABI_HIDDEN inline Isa best_isa() {
  static const Isa best = detect_isa();
  return best;
}
#elif defined(TABI_ARM_VECTORS)
constexpr Isa best_isa() { return Isa::neon; }
#else
constexpr Isa best_isa() { return Isa::portable; }
#endif

// One core of a Skylake or Cascade Lake Xeon writes past the caches no faster than through them.
TABI_HIDDEN inline bool has_slow_streams() {
#ifdef TABI_X86_VECTORS
  constexpr u32 family_6_model_85 = 0x50650;
  static const bool slow = (cpuid(1).a & 0xfff0ff0U) == family_6_model_85;
  return slow;
#else
  return false;
#endif
}

}  // namespace tabi::inline v3::detail
