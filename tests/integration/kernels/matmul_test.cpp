// The argument contracts of public quantised matrix products.

#include "kernels/contract.hpp"

namespace test::matmul_test {
namespace {

using namespace kernels;

constexpr auto M = Dim<"m">;
constexpr auto K = Dim<"k">;
constexpr auto G = Dim<"groups">;

// vLLM: gptq_marlin_gemm.
// By hand: the compute capability, and whether the tile fits in shared memory.
constexpr auto W = Dim<"words">;
constexpr auto Bits = Dim<"bits">;
constexpr auto Order = Dim<"order">;
constexpr auto Locks = Dim<"locks">;
constexpr auto Full = Dim<"full">;
constexpr auto Blocks = floor_div(K, 16 * G);
constexpr auto reordered = Order != 0 && Full == 1;
constexpr auto grouped = reordered || (Order == 0 && G > 1);
void marlin(
    Dense<Half, M, K> /*a*/, Dense<i32, K / 16, W> /*b*/, Dense<Half, G, N> /*scales*/,
    Dense<i32, Order> /*g_idx*/, Dense<i32, Order> /*perm*/,
    Dense<i32, Locks, Writable> /*workspace*/, Extent<Bits> /*bits*/, Extent<M> /*size_m*/,
    Extent<N> /*size_n*/, Extent<K> /*size_k*/, Flag<Full> /*is_k_full*/,
    Out<Dense<Half, M, N>> /*c*/,
    Where<one_of(Bits, 4, 8), (M > 0), (N > 0), (K > 0), W % 16 == 0, N == W / 16 * (32 / Bits),
          N % 64 == 0, Locks >= N / 4, K % 128 == 0 || (K % 64 == 0 && N % 128 == 0),
          one_of(Order, 0, K), (!reordered || G > 1), !grouped || K % G == 0,
          !grouped || K % Blocks == 0, !grouped || one_of(Blocks, 2, 4, 8)> /*dims*/) {}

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

// vLLM: awq_gemm. Nothing is left by hand.
constexpr auto Group = floor_div(K, G);
void awq(Dense<f16, M, K> /*input*/, Dense<i32, K, N / 8> /*kernel*/, Dense<f16, G, N> /*scales*/,
         Dense<i32, G, N / 8> /*zeros*/, i64 /*split_k*/, Out<Dense<f16, M, N>> /*out*/,
         Where<N % 64 == 0, Group % 32 == 0, N % Group == 0> /*dims*/) {}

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

// vLLM: cutlass_scaled_mm. The two scales are one parameter here, since they choose their form
// together. By hand: the architecture, and whether it has a kernel for i8.
constexpr auto Ldb = Dim<"ldb">;
constexpr auto Ldc = Dim<"ldc">;
constexpr auto OfA = Dims<"of_a">;
constexpr auto OfB = Dims<"of_b">;
constexpr auto BlockRows = Dim<"block_rows">;
constexpr auto Bias = Dim<"bias">;
using Byte = TypeVar<"Q", f8e4m3fn, i8>;
using Plain = STuple<Dense<f32, OfA>, Dense<f32, OfB>>;
using Blockwise =
    STuple<Loose<f32, BlockRows, ceil_div(K, 128)>, Loose<f32, ceil_div(K, 128), ceil_div(N, 128)>>;
void scaled_mm(
    Dense<Half, M, N, Strides<Ldc, 1>, Writable> /*c*/, Rows<Byte, M, K> /*a*/,
    Dense<Byte, K, N, Strides<1, Ldb>> /*b*/, Either<Plain, Blockwise> /*scales*/,
    Optional<Dense<Half, Bias>> /*bias*/,
    Where<Ldc % 16 == 0, Ldb % 16 == 0, one_of(size_of(OfA), 1, M), one_of(size_of(OfB), 1, N),
          BlockRows == M, Bias == N, !(has(BlockRows) && has(Bias))> /*dims*/) {}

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

// DeepGEMM: fp8_gemm_nt.
// By hand: ten checks that depend on whether the GPU is SM90 or SM100.
constexpr auto Stack = Dims<"stack">;
constexpr auto Gn = Dim<"gn">;
constexpr auto Floats = Dim<"float_rows">;
constexpr auto Packs = Dim<"packed_rows">;
constexpr auto Added = Dim<"added">;
using Sum = TypeVar<"D", bf16, f32>;
constexpr auto Am = Dim<"a_m">;
constexpr auto Ak = Dim<"a_k">;
constexpr auto Bn = Dim<"b_n">;
constexpr auto Bk = Dim<"b_k">;
template <auto R, auto... Steps>
using Operand = Dense<f8e4m3fn, Stack, R, K, Strides<R * K, Steps...>>;
template <auto FloatRows, auto PackedRows>
using Scales =
    Either<Loose<f32, FloatRows, ceil_div(K, 128)>,
           Dense<i32, PackedRows, ceil_div(K, 512), Strides<1, 4 * ceil_div(PackedRows, 4)>>>;
void fp8_gemm(
    STuple<Operand<M, Am, Ak>, Scales<M, M>> /*a*/,
    STuple<Operand<N, Bn, Bk>, Scales<Floats, Packs>> /*b*/,
    Dense<Sum, Stack, M, N, Strides<M * N, Dyn, 1>, Writable> /*d*/,
    Optional<Dense<f32, Stack, Added, N, Strides<M * N, Dyn, 1>>> /*c*/,
    Optional<STuple<OneOf<1>, Extent<Gn>, OneOf<128>>> /*recipe*/, Str /*compiled_dims*/,
    bool /*keep_f32_scales*/,
    Where<rank_of(Stack) <= 1, (N > 0), (K > 0), Am == 1 || Ak == 1, Bn == 1 || Bk == 1, Added == M,
          !has(Added) || bits_of<Sum> == 32, one_of(Gn, 1, 128), Floats == ceil_div(N, Gn),
          has(Gn) || Floats == ceil_div(N, 128), Packs == N, !has(Packs) || Gn == 1> /*dims*/) {}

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
}  // namespace test::matmul_test
