#include "paged_attention.hpp"
#include "rms_norm.hpp"

using namespace kernels;

TABI_EXPORT(rms_norm, "x"_a, "weight"_a, "eps"_a = 1e-6F, Doc("Scales each row to an RMS of 1."));
TABI_EXPORT(rms_norm_gradient, "grad_y"_a, "x"_a, "weight"_a, "eps"_a = 1e-6F);
TABI_EXPORT(paged_attention, "q"_a, "k"_a, "v"_a, "table"_a,
            Doc("Attends to a paged cache. Gives the output, and the log of each softmax's sum."));
