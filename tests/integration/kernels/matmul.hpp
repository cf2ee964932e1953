// The argument contracts of public quantised matrix products.
#pragma once

#include "kernels/arrays.hpp"

namespace test::kernels::matmul {

inline constexpr auto M = Dim<"m">;
inline constexpr auto K = Dim<"k">;
inline constexpr auto G = Dim<"groups">;

// vLLM: gptq_marlin_gemm.
// By hand: the compute capability, and whether the tile fits in shared memory.
inline constexpr auto W = Dim<"words">;
inline constexpr auto Bits = Dim<"bits">;
inline constexpr auto Order = Dim<"order">;
inline constexpr auto Locks = Dim<"locks">;
inline constexpr auto Full = Dim<"full">;
inline constexpr auto Blocks = floor_div(K, 16 * G);
inline constexpr auto reordered = Order != 0 && Full == 1;
inline constexpr auto grouped = reordered || (Order == 0 && G > 1);
inline void marlin(
    Dense<Half, M, K> /*a*/, Dense<i32, K / 16, W> /*b*/, Dense<Half, G, N> /*scales*/,
    Dense<i32, Order> /*g_idx*/, Dense<i32, Order> /*perm*/,
    Dense<i32, Locks, Writable> /*workspace*/, Extent<Bits> /*bits*/, Extent<M> /*size_m*/,
    Extent<N> /*size_n*/, Extent<K> /*size_k*/, Flag<Full> /*is_k_full*/,
    Out<Dense<Half, M, N>> /*c*/,
    Where<one_of(Bits, 4, 8), (M > 0), (N > 0), (K > 0), W % 16 == 0, N == W / 16 * (32 / Bits),
          N % 64 == 0, Locks >= N / 4, K % 128 == 0 || (K % 64 == 0 && N % 128 == 0),
          one_of(Order, 0, K), (!reordered || G > 1), !grouped || K % G == 0,
          !grouped || K % Blocks == 0, !grouped || one_of(Blocks, 2, 4, 8)> /*dims*/) {}

// vLLM: awq_gemm. Nothing is left by hand.
inline constexpr auto Group = floor_div(K, G);
inline void awq(Dense<f16, M, K> /*input*/, Dense<i32, K, N / 8> /*kernel*/,
                Dense<f16, G, N> /*scales*/, Dense<i32, G, N / 8> /*zeros*/, i64 /*split_k*/,
                Out<Dense<f16, M, N>> /*out*/,
                Where<N % 64 == 0, Group % 32 == 0, N % Group == 0> /*dims*/) {}

// vLLM: cutlass_scaled_mm. The two scales are one parameter here, since they choose their form
// together. By hand: the architecture, and whether it has a kernel for i8.
inline constexpr auto Ldb = Dim<"ldb">;
inline constexpr auto Ldc = Dim<"ldc">;
inline constexpr auto OfA = Dims<"of_a">;
inline constexpr auto OfB = Dims<"of_b">;
inline constexpr auto BlockRows = Dim<"block_rows">;
inline constexpr auto Bias = Dim<"bias">;
using Byte = TypeVar<"Q", f8e4m3fn, i8>;
using Plain = STuple<Dense<f32, OfA>, Dense<f32, OfB>>;
using Blockwise =
    STuple<Loose<f32, BlockRows, ceil_div(K, 128)>, Loose<f32, ceil_div(K, 128), ceil_div(N, 128)>>;
inline void scaled_mm(
    Dense<Half, M, N, Strides<Ldc, 1>, Writable> /*c*/, Rows<Byte, M, K> /*a*/,
    Dense<Byte, K, N, Strides<1, Ldb>> /*b*/, Either<Plain, Blockwise> /*scales*/,
    Optional<Dense<Half, Bias>> /*bias*/,
    Where<Ldc % 16 == 0, Ldb % 16 == 0, one_of(size_of(OfA), 1, M), one_of(size_of(OfB), 1, N),
          BlockRows == M, Bias == N, !(has(BlockRows) && has(Bias))> /*dims*/) {}

// DeepGEMM: fp8_gemm_nt.
// By hand: ten checks that depend on whether the GPU is SM90 or SM100.
inline constexpr auto Stack = Dims<"stack">;
inline constexpr auto Gn = Dim<"gn">;
inline constexpr auto Floats = Dim<"float_rows">;
inline constexpr auto Packs = Dim<"packed_rows">;
inline constexpr auto Added = Dim<"added">;
using Sum = TypeVar<"D", bf16, f32>;
inline constexpr auto Am = Dim<"a_m">;
inline constexpr auto Ak = Dim<"a_k">;
inline constexpr auto Bn = Dim<"b_n">;
inline constexpr auto Bk = Dim<"b_k">;
template <auto R, auto... Steps>
using Operand = Dense<f8e4m3fn, Stack, R, K, Strides<R * K, Steps...>>;
template <auto FloatRows, auto PackedRows>
using Scales =
    Either<Loose<f32, FloatRows, ceil_div(K, 128)>,
           Dense<i32, PackedRows, ceil_div(K, 512), Strides<1, 4 * ceil_div(PackedRows, 4)>>>;
inline void fp8_gemm(
    STuple<Operand<M, Am, Ak>, Scales<M, M>> /*a*/,
    STuple<Operand<N, Bn, Bk>, Scales<Floats, Packs>> /*b*/,
    Dense<Sum, Stack, M, N, Strides<M * N, Dyn, 1>, Writable> /*d*/,
    Optional<Dense<f32, Stack, Added, N, Strides<M * N, Dyn, 1>>> /*c*/,
    Optional<STuple<OneOf<1>, Extent<Gn>, OneOf<128>>> /*recipe*/, Str /*compiled_dims*/,
    bool /*keep_f32_scales*/,
    Where<rank_of(Stack) <= 1, (N > 0), (K > 0), Am == 1 || Ak == 1, Bn == 1 || Bk == 1, Added == M,
          !has(Added) || bits_of<Sum> == 32, one_of(Gn, 1, 128), Floats == ceil_div(N, Gn),
          has(Gn) || Floats == ceil_div(N, 128), Packs == N, !has(Packs) || Gn == 1> /*dims*/) {}

}  // namespace test::kernels::matmul
