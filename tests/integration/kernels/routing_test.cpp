// The argument contracts of public kernels that choose experts or tokens.

#include "kernels/contract.hpp"

namespace test::routing_test {
namespace {

using namespace kernels;

constexpr auto E = Dim<"experts">;
constexpr auto K = Dim<"k">;

// SGLang: topk_softmax. Nothing is left by hand.
void topk_softmax(Dense<f32, N, K, Writable> /*weights*/, Dense<i32, N, K, Writable> /*indices*/,
                  Dense<i32, N, K, Writable> /*sources*/, Dense<f32, N, E> /*logits*/) {}

TEST_CASE("the contract of topk_softmax") {
  const Contract c(make_function(topk_softmax, "topk_softmax", "weights"_a, "indices"_a,
                                 "sources"_a, "logits"_a),
                   {{"weights", gpu<f32>({5, 2})},
                    {"indices", gpu<i32>({5, 2})},
                    {"sources", gpu<i32>({5, 2})},
                    {"logits", gpu<f32>({5, 8})}});
  c.typed({"weights", "indices", "sources", "logits"});
}

// SGLang: moe_fused_gate. Nothing is left by hand.
constexpr auto G = Dim<"groups">;
constexpr auto power_of_two = (1 << 30) % E == 0;
void fused_gate(Dense<Real, N, E> /*input*/, Dense<Real, E> /*bias*/, Extent<G> /*groups*/,
                i64 /*topk_group*/, Extent<K> /*topk*/, i64 /*shared_experts*/, f32 /*scale*/,
                bool /*scale_output*/, Out<Dense<f32, N, K>> /*weights*/,
                Out<Dense<i32, N, K>> /*indices*/,
                Where<power_of_two, E % G == 0, E / G <= 256> /*dims*/) {}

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

// FlashInfer: top_p_sampling_from_probs. Nothing is left by hand.
using Index = TypeVar<"I", i32, i64>;
void top_p(Dense<f32, N, Dyn> /*probs*/, Dense<Index, B, Writable> /*output*/,
           Dense<bool, B, Writable> /*valid*/, Optional<Dense<Index, B>> /*indices*/,
           Optional<Dense<f32, N>> /*top_ps*/, f32 /*top_p*/, bool /*deterministic*/,
           Optional<Dense<TypeVar<"S", i64, u64>, Dyn>> /*seeds*/, u64 /*seed*/,
           Optional<Dense<TypeVar<"O", i64, u64>, Dyn>> /*offsets*/, u64 /*offset*/) {}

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
}  // namespace test::routing_test
