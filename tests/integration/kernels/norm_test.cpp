// The argument contracts of public kernels that work on each token alone.

#include "kernels/contract.hpp"

namespace test::norm_test {
namespace {

using namespace kernels;

constexpr auto Tokens = Dims<"tokens">;
constexpr auto D = Dim<"d">;

// vLLM: rotary_embedding. Nothing is left by hand.
constexpr auto H = Dim<"heads">;
constexpr auto Hk = Dim<"kv_heads">;
constexpr auto R = Dim<"rotated">;
constexpr auto Offset = Dim<"offset">;
template <auto Count>
using Heads =
    Either<Rows<Real, Tokens, Count * D, Writable>, Rows<Real, Tokens, Count, D, Writable>>;
void rotary(Dense<i64, Tokens> /*positions*/, Heads<H> /*query*/, Optional<Heads<Hk>> /*key*/,
            Extent<D> /*head_size*/, Dense<TypeVar<"C", f32, f16, bf16>, Dyn, R> /*cos_sin*/,
            bool /*neox*/, Extent<Offset> /*offset*/, bool /*inverse*/,
            Where<one_of(rank_of(Tokens), 1, 2), H % Hk == 0, R + Offset <= D> /*dims*/) {}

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

// FlashInfer: rmsnorm. Nothing is left by hand.
void rmsnorm(Rows<Half, Tokens, D, Writable> /*output*/, Rows<Half, Tokens, D> /*input*/,
             Rows<Half, D> /*weight*/, f32 /*eps*/, bool /*pdl*/,
             Where<one_of(rank_of(Tokens), 1, 2)> /*dims*/) {}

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

// vLLM: fused_add_rms_norm. Nothing is left by hand.
void add_norm(Rows<Real, Tokens, D, Writable> /*input*/,
              Dense<Real, Tokens, D, Writable> /*residual*/, Dense<Real, D> /*weight*/,
              f32 /*eps*/) {}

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

// vLLM: silu_and_mul. Nothing is left by hand.
void silu_and_mul(Dense<Real, Tokens, D, Writable> /*out*/, Dense<Real, Tokens, 2 * D> /*input*/) {}

TEST_CASE("the contract of silu_and_mul") {
  const Contract c(make_function(silu_and_mul, "silu_and_mul", "out"_a, "input"_a),
                   {{"out", gpu<f16>({5, 64})}, {"input", gpu<f16>({5, 128})}});
  c.accepts({{"out", gpu<f32>({3, 5, 64})}, {"input", gpu<f32>({3, 5, 128})}});
  c.typed({"input"});
  c.refuses({{"out", gpu<bf16>({5, 64}), "must be bf16 as in args.out, found f16"}});
}

// SGLang: sgl_per_token_group_quant_8bit.
// By hand: the values of the three floats.
constexpr auto Group = Dim<"group">;
constexpr auto Exponents = Dim<"exponents">;
constexpr auto S0 = Dim<"s0">;
constexpr auto S1 = Dim<"s1">;
void quantise(Dense<Half, Tokens> /*input*/,
              Dense<TypeVar<"Q", i8, f8e4m3fn>, Tokens, Writable> /*output_q*/,
              Dense<TypeVar<"S", f32, i32>, Dyn, Dyn, Strides<S0, S1>, Writable> /*output_s*/,
              Extent<Group> /*group_size*/, f32 /*eps*/, f32 /*min*/, f32 /*max*/,
              Flag<Exponents> /*ue8m0*/,
              Where<size_of(Tokens) % Group == 0, floor_div(Group, 16) == 8,
                    (Exponents == 0 || S0 < S1)> /*dims*/) {}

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
}  // namespace test::norm_test
