#include "kernels/routing.hpp"

#include "kernels/contract.hpp"

namespace test::kernels::routing {
namespace {

TEST_CASE("the contract of topk_softmax") {
  const Contract c(make_function(topk_softmax, "topk_softmax", "weights"_a, "indices"_a,
                                 "sources"_a, "logits"_a),
                   {{"weights", gpu<f32>({5, 2})},
                    {"indices", gpu<i32>({5, 2})},
                    {"sources", gpu<i32>({5, 2})},
                    {"logits", gpu<f32>({5, 8})}});
  c.typed({"weights", "indices", "sources", "logits"});
}

TEST_CASE("the contract of moe_fused_gate") {
  const Contract c(
      make_function(fused_gate, "moe_fused_gate", "input"_a, "bias"_a, "groups"_a,
                    "topk_group"_a = 2, "topk"_a, "shared_experts"_a = 0, "scale"_a = 1.0F,
                    "scale_output"_a = false),
      {{"input", gpu<f16>({5, 512})}, {"bias", gpu<f16>({512})}, {"groups", 8}, {"topk", 6}});
  c.allocates({{5, 6}, {5, 6}});
  c.typed({"input"});
  c.same_type({"bias"});
  c.refuses({{c.resized(512, 384), "1073741824 % experts == 0 fails"},
             {"groups", 3, "experts % groups == 0 fails"},
             {"groups", 1, "experts / groups <= 256 fails"}});
}

TEST_CASE("the contract of top_p_sampling_from_probs") {
  const Contract plain(
      make_function(top_p, "top_p_sampling_from_probs", "probs"_a, "output"_a, "valid"_a,
                    "indices"_a, "top_ps"_a, "top_p"_a = 0.9F, "deterministic"_a = true, "seeds"_a,
                    "seed"_a = 0, "offsets"_a, "offset"_a = 0),
      {{"probs", gpu<f32>({3, 100})}, {"output", gpu<i32>({3})}, {"valid", gpu<bool>({3})}});
  const Contract c = plain.accepts({{"probs", gpu<f32>({2, 100})},
                                    {"indices", gpu<i32>({3})},
                                    {"top_ps", gpu<f32>({2})},
                                    {"seeds", gpu<u64>({3})},
                                    {"offsets", gpu<i64>({3})}});
  c.on_cuda({"probs", "valid", "seeds", "offsets"});
  c.contiguous({"probs", "valid", "seeds", "offsets"});
  c.ranked({"probs", "valid", "seeds", "offsets", "top_ps"});
  c.on_one_device({"valid", "seeds", "offsets"});
  c.typed({"indices", "seeds", "offsets", "output"});
  c.same_type({"indices"}, dtype_of<i64>);
  c.sized(0, {"top_ps"});
}

}  // namespace
}  // namespace test::kernels::routing
