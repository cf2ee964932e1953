// The contracts of 20 public kernels, whose bodies are empty.

#include "kernels/attention.hpp"
#include "kernels/cache.hpp"
#include "kernels/matmul.hpp"
#include "kernels/norm.hpp"
#include "kernels/routing.hpp"
#include "kernels/sequence.hpp"

namespace test::kernels {

TABI_EXPORT_AS("varlen", attention::varlen<>);
TABI_EXPORT_AS("kvcache", attention::kvcache<>);
TABI_EXPORT_AS("mla", attention::mla<Half>);
TABI_EXPORT_AS("paged_attention", cache::paged_attention);
TABI_EXPORT_AS("reshape_and_cache", cache::reshape_and_cache);
TABI_EXPORT_AS("append", cache::append);
TABI_EXPORT_AS("marlin", matmul::marlin);
TABI_EXPORT_AS("awq", matmul::awq);
TABI_EXPORT_AS("scaled_mm", matmul::scaled_mm);
TABI_EXPORT_AS("fp8_gemm", matmul::fp8_gemm);
TABI_EXPORT_AS("rotary", norm::rotary);
TABI_EXPORT_AS("rmsnorm", norm::rmsnorm);
TABI_EXPORT_AS("add_norm", norm::add_norm);
TABI_EXPORT_AS("silu_and_mul", norm::silu_and_mul);
TABI_EXPORT_AS("quantise", norm::quantise);
TABI_EXPORT_AS("topk_softmax", routing::topk_softmax);
TABI_EXPORT_AS("fused_gate", routing::fused_gate);
TABI_EXPORT_AS("top_p", routing::top_p);
TABI_EXPORT_AS("scan", sequence::scan);
TABI_EXPORT_AS("conv", sequence::conv);

}  // namespace test::kernels
