// The runtime path's checked conversion, into a buffer that conversions.py provides.

#include <tabi/impl/convert/cast.hpp>

// The index of the element that was refused, or -1.
extern "C" TABI_PLUGIN_API tabi::i64 convert(const DLTensor* from, const DLTensor* to) {
  return tabi::detail::cast(*from, 0, *to, true).index;
}

extern "C" TABI_PLUGIN_API const char* instruction_set() {
  switch (tabi::detail::best_isa()) {
    case tabi::detail::Isa::avx2: return "AVX2";
    case tabi::detail::Isa::avx512: return "AVX-512";
    case tabi::detail::Isa::neon: return "NEON";
    default: return "no vector instructions";
  }
}
