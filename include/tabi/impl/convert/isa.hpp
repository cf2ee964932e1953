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
// The builtins also ask whether the operating system saves the registers.
inline Isa best_isa() {
  __builtin_cpu_init();                           // in case this runs in a static constructor
#if !defined(__clang__) || __clang_major__ >= 19  // an older one has no name for it
  if (!__builtin_cpu_supports("f16c")) return Isa::portable;
#endif
  if (!__builtin_cpu_supports("avx2")) return Isa::portable;
  return __builtin_cpu_supports("avx512f") ? Isa::avx512 : Isa::avx2;
}
#elif defined(TABI_ARM_VECTORS)
constexpr Isa best_isa() { return Isa::neon; }
#else
constexpr Isa best_isa() { return Isa::portable; }
#endif

// One core of a Skylake or Cascade Lake Xeon writes past the caches no faster than through them.
inline bool has_slow_streams() {
#ifdef TABI_X86_VECTORS
  __builtin_cpu_init();
  return __builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake") ||
         __builtin_cpu_is("cooperlake");
#else
  return false;
#endif
}

}  // namespace tabi::inline v3::detail
