// The pairs of types that have a cast of their own.
#pragma once

#include "tabi/impl/convert/lanes.hpp"
#include "tabi/impl/convert/neon.hpp"
#include "tabi/impl/convert/x86.hpp"

namespace tabi::inline v3::detail {

template <class Set, class... From, class... To>
CastRun kernel_among(DType from, DType to, Pair<From, To>... /*pairs*/) {
  CastRun found = nullptr;
  ((found = from == dtype_of<From> && to == dtype_of<To> ? Set::template run<From, To> : found),
   ...);
  return found;
}

// What one instruction set has for one pair of types.
struct Kernels {
  CastRun cast;  // null if the pair has none of its own
  void (*copy)(const u8* from, Sink to, i64 bytes);
  void (*fill)(u64 pattern, Sink to, i64 bytes);
  // Null if the others take no notice of `Sink::streams`.
  void (*end_streams)() = nullptr;
};

template <class Set>
CastRun cast_in(DType from, DType to) {
  return kernel_among<Set>(from, to, Pair<f32, f16>{}, Pair<f16, f32>{}, Pair<f32, bf16>{},
                           Pair<bf16, f32>{}, Pair<f64, f32>{}, Pair<i64, i32>{}, Pair<u8, f32>{});
}

// The processor must have `isa`.
inline Kernels kernels_for([[maybe_unused]] Isa isa, DType from, DType to) {
#ifdef TABI_X86_VECTORS
  if (isa == Isa::avx512)
    return {cast_in<Avx512>(from, to), Avx2::copy, Avx512::fill, Avx2::end_streams};
  if (isa == Isa::avx2) return {cast_in<Avx2>(from, to), Avx2::copy, Avx2::fill, Avx2::end_streams};
#elif defined(TABI_ARM_VECTORS)
  if (isa != Isa::portable) return {cast_in<Neon>(from, to), Portable::copy, Portable::fill};
#endif
  return {cast_in<Portable>(from, to), Portable::copy, Portable::fill};
}

}  // namespace tabi::inline v3::detail
