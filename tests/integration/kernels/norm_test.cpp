#include "kernels/norm.hpp"

#include "kernels/contract.hpp"

namespace test::kernels::norm {
namespace {

TEST_CASE("the contract of rotary_embedding") {
  const Contract c(
      make_function(rotary, "rotary_embedding", "positions"_a, "query"_a, "key"_a, "head_size"_a,
                    "cos_sin"_a, "neox"_a = true, "offset"_a = 0, "inverse"_a = false),
      {{"positions", gpu<i64>({5})},
       {"query", gpu<f16>({5, 512})},
       {"key", gpu<f16>({5, 128})},
       {"head_size", 64},
       {"cos_sin", gpu<f32>({100, 32})}});
  c.accepts({{"key", nullptr}, {"offset", 32}});
  c.accepts({{"positions", gpu<i64>({3, 5})},
             {"query", gpu<f16>({3, 5, 8, 64})},
             {"key", gpu<f16>({3, 5, 128})}});
  c.typed({"query", "cos_sin", "positions"});
  c.same_type({"key"});
  c.refuses(
      {{{{"positions", gpu<i64>({2, 3, 5})}, {"query", gpu<f16>({2, 3, 5, 512})}, {"key", nullptr}},
        "one_of(rank_of(tokens), 1, 2) fails"},
       {"query", gpu<f16>({6, 512}), "must be [5] as in args.positions, found [6]"},
       {"key", gpu<f16>({4, 128}), "must be [5] as in args.positions, found [4]"},
       {"query", gpu<f16>({5, 500}), "(heads*d) must leave a whole number"},
       {"key", gpu<f16>({5, 100}), "(kv_heads*d) must leave a whole number"},
       {"key", gpu<f16>({5, 192}), "heads % kv_heads == 0 fails"},
       {"offset", 33, "rotated + offset <= d fails"}});
}

TEST_CASE("the contract of rmsnorm") {
  const Contract c(
      make_function(rmsnorm, "rmsnorm", "output"_a, "input"_a, "weight"_a, "eps"_a = 1e-6F,
                    "pdl"_a = false),
      {{"output", gpu<f16>({5, 64})}, {"input", gpu<f16>({5, 64})}, {"weight", gpu<f16>({64})}});
  c.accepts({{"output", gpu<f16>({5, 2, 64})}, {"input", gpu<f16>({5, 2, 64}, {512, 64, 1})}});
  c.on_cuda({"input", "output", "weight"});
  c.inner_contiguous({"input", "output", "weight"});
  c.on_one_device({"weight"});
  c.ranked({"weight"});
  c.sized(0, {"weight"});
  c.typed({"input"});
  c.refuses({{{{"output", gpu<f16>({64})}, {"input", gpu<f16>({64})}},
              "one_of(rank_of(tokens), 1, 2) fails"},
             {"output", gpu<f16>({5, 1, 64}), "must be [5,1] as in args.output, found [5]"},
             {"output", gpu<f16>({6, 64}), "must be [6] as in args.output, found [5]"}});
}

TEST_CASE("the contract of fused_add_rms_norm") {
  const Contract c(
      make_function(add_norm, "fused_add_rms_norm", "input"_a, "residual"_a, "weight"_a,
                    "eps"_a = 1e-6F),
      {{"input", gpu<f16>({5, 64})}, {"residual", gpu<f16>({5, 64})}, {"weight", gpu<f16>({64})}});
  c.accepts({{"input", gpu<f16>({3, 5, 64}, {640, 128, 1})}, {"residual", gpu<f16>({3, 5, 64})}});
  c.contiguous({"residual", "weight"});
  c.typed({"input"});
  c.same_type({"residual", "weight"});
}

TEST_CASE("the contract of silu_and_mul") {
  const Contract c(make_function(silu_and_mul, "silu_and_mul", "out"_a, "input"_a),
                   {{"out", gpu<f16>({5, 64})}, {"input", gpu<f16>({5, 128})}});
  c.accepts({{"out", gpu<f32>({3, 5, 64})}, {"input", gpu<f32>({3, 5, 128})}});
  c.typed({"input"});
  c.refuses({{"out", gpu<bf16>({5, 64}), "must be bf16 as in args.out, found f16"}});
}

TEST_CASE("the contract of sgl_per_token_group_quant_8bit") {
  const Contract c(make_function(quantise, "per_token_group_quant", "input"_a, "output_q"_a,
                                 "output_s"_a, "group_size"_a = 128, "eps"_a = 1e-10F,
                                 "min"_a = -128.0F, "max"_a = 127.0F, "ue8m0"_a = false),
                   {{"input", gpu<f16>({4, 1024})},
                    {"output_q", gpu<i8>({4, 1024})},
                    {"output_s", gpu<f32>({4, 8})}});
  c.accepts({{"output_s", gpu<i32>({4, 2}, {1, 4})}, {"ue8m0", true}});
  c.accepts(c.resized(1024, 32));
  c.on_cuda({"input", "output_q"});
  c.contiguous({"input", "output_q"});
  c.ranked({"output_s"});
  c.typed({"input"});
  c.refuses({{c.resized(1024, 1000), "size_of(tokens) % group == 0 fails"},
             {"group_size", 64, "== 8 fails: group = 64"},
             {"ue8m0", true, "s0 < s1 fails"}});
}

}  // namespace
}  // namespace test::kernels::norm
