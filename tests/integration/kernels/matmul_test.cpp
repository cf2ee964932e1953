#include "kernels/matmul.hpp"

#include "kernels/contract.hpp"

namespace test::kernels::matmul {
namespace {

TEST_CASE("the contract of gptq_marlin_gemm") {
  const auto sizes = [](i64 n, i64 k, i64 groups, i64 order = 0) -> Args {
    return {{"a", gpu<f16>({3, k})},
            {"b", gpu<i32>({k / 16, 2 * n})},
            {"scales", gpu<f16>({groups, n})},
            {"g_idx", gpu<i32>({order})},
            {"perm", gpu<i32>({order})},
            {"workspace", gpu<i32>({32})},
            {"size_n", n},
            {"size_k", k}};
  };
  const Contract c(make_function(marlin, "gptq_marlin_gemm", "a"_a, "b"_a, "scales"_a, "g_idx"_a,
                                 "perm"_a, "workspace"_a, "bits"_a = 4, "size_m"_a = 3, "size_n"_a,
                                 "size_k"_a, "is_k_full"_a = true),
                   sizes(128, 256, 2));
  c.allocates({{3, 128}});
  c.accepts({{"bits", 8}, {"b", gpu<i32>({16, 512})}});
  c.accepts(sizes(128, 64, 1));
  c.refuses({{"bits", 2, "one_of(bits, 4, 8) fails"},
             {"size_m", 4, "args.size_m: value (m) must be 3"},
             {"size_k", 128, "args.size_k: value (k) must be 256"},
             {sizes(128, 40, 1), "remainder"},
             {"b", gpu<i32>({16, 250}), "words % 16 == 0 fails"},
             {"b", gpu<i32>({16, 512}), "n == words / 16"},
             {sizes(128, 256, 2, 100), "one_of(order, 0, k) fails"},
             {sizes(96, 256, 2), "n % 64 == 0 fails"},
             {"workspace", gpu<i32>({31}), "locks >= n / 4 fails"},
             {c.resized(3, 0, {{"size_m", 0}}), "m > 0 fails"},
             {sizes(0, 256, 2), "n > 0 fails"},
             {sizes(128, 0, 1), "k > 0 fails"},
             {sizes(64, 64, 1), "k % 128 == 0 ||"},
             {"scales", gpu<f16>({3, 128}), "k % groups == 0 fails"},
             {sizes(128, 896, 16), "groups) == 0 fails"},
             {"scales", gpu<f16>({16, 128}), "2, 4, 8) fails"},
             {"scales", gpu<f16>({2, 64}), "(n) must be 64 as in args.scales axis 1"}});

  const Contract ordered = c.accepts(sizes(128, 256, 2, 256));
  ordered.accepts({{"scales", gpu<f16>({3, 128})}, {"is_k_full", false}});
  ordered.on_cuda({"a", "b", "scales", "g_idx", "perm"});
  ordered.contiguous({"a", "b", "scales", "g_idx", "perm"});
  ordered.sized(0, {"b", "perm"});
  ordered.ranked({"scales"});
  ordered.typed({"a"});
  ordered.same_type({"scales"});
  ordered.refuses({{"scales", gpu<f16>({1, 128}), "groups > 1 fails"},
                   {"scales", gpu<f16>({3, 128}), "k % groups == 0 fails"},
                   {sizes(128, 896, 16, 896), "groups) == 0 fails"},
                   {"scales", gpu<f16>({16, 128}), "2, 4, 8) fails"}});
}

TEST_CASE("the contract of awq_gemm") {
  const Contract c(
      make_function(awq, "awq_gemm", "input"_a, "kernel"_a, "scales"_a, "zeros"_a, "split_k"_a = 8),
      {{"input", gpu<f16>({3, 256})},
       {"kernel", gpu<i32>({256, 16})},
       {"scales", gpu<f16>({2, 128})},
       {"zeros", gpu<i32>({2, 16})}});
  c.allocates({{3, 128}});
  c.typed({"input", "kernel", "scales", "zeros"});
  c.refuses({{c.resized(16, 12, {{"scales", gpu<f16>({2, 96})}}), "n % 64 == 0 fails"},
             {"scales", gpu<f16>({2, 132}), "remainder"},
             {c.resized(256, 32), "% 32 == 0 fails"},
             {c.resized(256, 192), "n % floor_div(k, groups) == 0 fails"}});
}

TEST_CASE("the contract of cutlass_scaled_mm") {
  const Contract c(
      make_function(scaled_mm, "cutlass_scaled_mm", "c"_a, "a"_a, "b"_a, "scales"_a, "bias"_a),
      {{"c", gpu<f16>({5, 384})},
       {"a", gpu<i8>({5, 256})},
       {"b", gpu<i8>({256, 384}, {1, 256})},
       {"scales[0]", gpu<f32>({5, 1})},
       {"scales[1]", gpu<f32>({384})},
       {"bias", gpu<f16>({384})}});
  c.accepts({{"scales[0]", gpu<f32>({})}, {"scales[1]", gpu<f32>({1, 1})}, {"bias", nullptr}});
  c.ranked({"a", "b", "c", "bias"});
  c.sized(0, {"a"});
  c.inner_contiguous({"a", "c"});
  c.contiguous({"bias", "scales[0]", "scales[1]"});
  c.typed({"a", "scales[0]", "scales[1]"});
  c.refuses({{"b", gpu<i8>({128, 384}, {1, 128}), "args.b: axis 0 (k) must be 256"},
             {"b", gpu<i8>({256, 128}, {1, 256}), "args.b: axis 1 (n) must be 384"},
             {"b", gpu<i8>({256, 384}), "args.b: stride 0 must be 1"},
             {"c", gpu<f16>({5, 384}, {392, 1}), "ldc % 16 == 0 fails"},
             {"b", gpu<i8>({256, 384}, {1, 264}), "ldb % 16 == 0 fails"},
             {"bias", gpu<f16>({5}), "bias == n fails"},
             {"scales[0]", gpu<f32>({5, 2}), "one_of(size_of(of_a), 1, m) fails"},
             {"scales[1]", gpu<f32>({2, 3}), "one_of(size_of(of_b), 1, n) fails"}});

  const Contract blocks = c.accepts({{"scales[0]", gpu<f32>({5, 2}, {1, 5})},
                                     {"scales[1]", gpu<f32>({2, 3})},
                                     {"bias", nullptr}});
  blocks.ranked({"scales[0]", "scales[1]"});
  blocks.sized(1, {"scales[0]", "scales[1]"});
  blocks.refuses({{"bias", gpu<f16>({384}), "!(has(block_rows) && has(bias)) fails"}});
}

TEST_CASE("the contract of fp8_gemm_nt") {
  using f8 = f8e4m3fn;
  const Contract c(make_function(fp8_gemm, "fp8_gemm_nt", "a"_a, "b"_a, "d"_a, "c"_a, "recipe"_a,
                                 "compiled_dims"_a = "nk", "keep_f32_scales"_a = false),
                   {{"a[0]", gpu<f8>({6, 1024})},
                    {"a[1]", gpu<f32>({6, 8})},
                    {"b[0]", gpu<f8>({256, 1024})},
                    {"b[1]", gpu<f32>({2, 8})},
                    {"d", gpu<f32>({6, 256})},
                    {"c", gpu<f32>({6, 256})}});
  c.accepts({{"a[0]", gpu<f8>({6, 1024}, {1, 6})}, {"d", gpu<bf16>({6, 256})}, {"c", nullptr}});
  c.accepts({{"recipe", List{1, 1, 128}}, {"b[1]", gpu<f32>({256, 8})}});
  c.ranked({"a[0]", "b[0]", "d", "c", "a[1]", "b[1]"});
  c.typed({"a[0]", "b[0]", "d", "c", "a[1]", "b[1]"});
  c.inner_contiguous({"d", "c"});
  c.sized(0, {"a[0]", "a[1]"});
  c.sized(1, {"b[0]", "a[1]", "b[1]"});
  c.refuses({{"b[0]", gpu<f8>({255, 1024}), "(n) must be 255 as in args.b[0]"},
             {"a[0]", gpu<f8>({6, 1024}, {2048, 2}), "a_m == 1 || a_k == 1 fails"},
             {"b[0]", gpu<f8>({256, 1024}, {2048, 2}), "b_n == 1 || b_k == 1 fails"},
             {c.resized(256, 0), "n > 0 fails"},
             {c.resized(1024, 0), "k > 0 fails"},
             {"d", gpu<bf16>({6, 256}), "bits_of<D> == 32 fails"},
             {"recipe", List{1, 64, 128}, "one_of(gn, 1, 128) fails"},
             {"recipe", List{1, 1, 128}, "float_rows == ceil_div(n, gn) fails"},
             {"b[1]", gpu<f32>({256, 8}), "float_rows == ceil_div(n, 128) fails"}});

  const Contract packed =
      c.accepts({{"a[1]", gpu<i32>({6, 2}, {1, 8})}, {"b[1]", gpu<i32>({256, 2}, {1, 256})}});
  packed.inner_contiguous({"a[1]", "b[1]"}, "stride 0 must be 1");
  packed.refuses({{"recipe", List{1, 128, 128}, "gn == 1 fails"},
                  {"b[1]", gpu<i32>({2, 2}, {1, 4}), "packed_rows == n fails"},
                  {"a[1]", gpu<i32>({6, 8}, {1, 8}), "must be 2 with k = 1024"},
                  {"b[1]", gpu<i32>({256, 8}, {1, 256}), "must be 2 with k = 1024"},
                  {"a[1]", gpu<i32>({6, 2}, {1, 6}), "must be 8 with m = 6"},
                  {"b[1]", gpu<i32>({256, 2}, {1, 260}), "must be 256 with packed_rows = 256"}});

  const Contract stacked = c.accepts({{"a[0]", gpu<f8>({3, 6, 1024})},
                                      {"b[0]", gpu<f8>({3, 256, 1024})},
                                      {"d", gpu<f32>({3, 6, 256})},
                                      {"c", gpu<f32>({3, 6, 256})}});
  stacked.contiguous({"a[0]", "b[0]", "d", "c"}, "stride 0 (");
  stacked.refuses({{{{"a[0]", gpu<f8>({2, 3, 6, 1024})},
                     {"b[0]", gpu<f8>({2, 3, 256, 1024})},
                     {"d", gpu<f32>({2, 3, 6, 256})},
                     {"c", nullptr}},
                    "rank_of(stack) <= 1 fails"}});
}

}  // namespace
}  // namespace test::kernels::matmul
