// The one kernel of the examples that no plugin exports.

// NOLINTBEGIN(bugprone-suspicious-include)
#define main int4_matmul_main
#include "../../../examples/kernels/int4_matmul.cpp"
#undef main
// NOLINTEND(bugprone-suspicious-include)

TABI_EXPORT(int4_matmul, "x"_a, "weights"_a, "scales"_a, "zeros"_a = 8);
