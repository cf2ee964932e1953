#include "kernels.hpp"

namespace kernels {

TABI_EXPORT_AS("embed", overloads(embed<bf16>, embed<f32>), "ids"_a, "table"_a);
TABI_EXPORT_AS("rms_norm", overloads(rms_norm<bf16>, rms_norm<f32>), "x"_a, "weight"_a,
               "epsilon"_a);
#ifdef HAS_AVX2_KERNEL
TABI_EXPORT_AS("linear", overloads(when(has_avx2, linear_avx2), linear<bf16>, linear<f32>), "x"_a,
               "w"_a);
#else
TABI_EXPORT_AS("linear", overloads(linear<bf16>, linear<f32>), "x"_a, "w"_a);
#endif
TABI_EXPORT(rotate, "x"_a, "positions"_a, "head_size"_a, "theta"_a);
TABI_EXPORT(store, "x"_a, "positions"_a, "cache"_a);
TABI_EXPORT(attend, "q"_a, "keys"_a, "values"_a, "positions"_a, "head_size"_a);
TABI_EXPORT(gate, "x"_a, "up"_a);
TABI_EXPORT(add, "a"_a, "b"_a);
TABI_EXPORT(last_row, "x"_a);

}  // namespace kernels
