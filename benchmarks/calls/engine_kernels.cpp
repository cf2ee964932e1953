// The example engine's plugin, with the same kernels in a plain table of function pointers.

#include "../../examples/engine/plugin.cpp"  // NOLINT(bugprone-suspicious-include)
#include "direct_decoder.hpp"

extern "C" void fill_table(bench::KernelTable& table) {
  using namespace kernels;
  table = {embed<bf16>, rms_norm<bf16>, linear<bf16>, rotate, store, attend, gate, add};
#ifdef HAS_AVX2_KERNEL
  if (has_avx2()) table.linear = linear<bf16, dot_avx2>;
#endif
}
