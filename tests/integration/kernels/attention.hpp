// The argument contracts of public attention kernels.
#pragma once

#include "kernels/arrays.hpp"

namespace test::kernels::attention {

inline constexpr auto H = Dim<"heads">;
inline constexpr auto Hk = Dim<"kv_heads">;
inline constexpr auto D = Dim<"head">;
inline constexpr auto Sq = Dim<"queries">;
inline constexpr auto Sk = Dim<"keys">;
inline constexpr auto Pages = Dim<"pages">;
inline constexpr auto P = Dim<"page">;
inline constexpr auto Table = Dim<"table">;
inline constexpr auto Causal = Dim<"causal">;
// The sides of the window. Each has no value where there is no bound.
inline constexpr auto Left = Dim<"left">;
inline constexpr auto Right = Dim<"right">;
template <auto Side>
using Window = Either<OneOf<-1>, Extent<Side>>;
// These repeat another dim, so that `has` can ask about the optional that they stand in.
inline constexpr auto Pads = Dim<"pads">;
inline constexpr auto Slopes = Dim<"slopes">;

using Alibi = Optional<Either<Rows<f32, Slopes>, Rows<f32, B, Slopes>>>;
using BlockTable = Optional<Rows<i32, B, Table>>;

// What a build without ALiBi, local attention or uneven heads adds.
inline constexpr auto Rounded = 8 * ceil_div(D, 8);
inline constexpr auto even_heads = Rounded % 32 == 0 && (Rounded <= 128 || Rounded % 64 == 0);
template <auto Keys>
inline constexpr auto no_window =
    Causal == 1 || ((!has(Left) || Left >= Keys) && (!has(Right) || Right >= Keys));

// FlashAttention 2: mha_varlen_fwd.
// By hand: the compute capability; and five checks of floats: softcap excludes dropout,
// return_softmax needs dropout, dropout < 1, and the builds without softcap and without dropout.
inline constexpr auto Longest = Dim<"longest">;
using Keys = Either<Rows<Half, Sk, Hk, D>, Rows<Half, Pages, P, Hk, D>>;
template <auto... Build>
void varlen(Rows<Half, Sq, H, D> /*q*/, Keys /*k*/, Keys /*v*/,
            Optional<Rows<Half, Sq, H, D, Writable>> /*out*/, Dense<i32, B + 1> /*cu_seqlens_q*/,
            Dense<i32, B + 1> /*cu_seqlens_k*/, Optional<Dense<i32, B>> /*seqused_k*/,
            Optional<Dense<i32, Pads>> /*leftpad_k*/, BlockTable /*block_table*/,
            Alibi /*alibi_slopes*/, i64 /*max_seqlen_q*/, Extent<Longest> /*max_seqlen_k*/,
            f32 /*dropout*/, f32 /*scale*/, bool /*zero_tensors*/, Flag<Causal> /*causal*/,
            Window<Left> /*window_left*/, Window<Right> /*window_right*/, f32 /*softcap*/,
            bool /*return_softmax*/, const Optional<Handle<void, "generator">>& /*generator*/,
            Out<Dense<f32, H, Sq>> /*lse*/, Out<Dense<i64, 2>> /*rng_state*/,
            Where<(B > 0), D <= 256, D % 8 == 0, H % Hk == 0, P % 256 == 0, has(P) == has(Table),
                  has(Sk) != has(Table), Pads == B, !(has(Pads) && has(Table)), Slopes == H,
                  Build...> /*dims*/) {}

template <auto... Build>
auto make_varlen() {
  return make_function(varlen<Build...>, "mha_varlen_fwd", "q"_a, "k"_a, "v"_a, "out"_a,
                       "cu_seqlens_q"_a, "cu_seqlens_k"_a, "seqused_k"_a, "leftpad_k"_a,
                       "block_table"_a, "alibi_slopes"_a, "max_seqlen_q"_a, "max_seqlen_k"_a,
                       "dropout"_a = 0.0F, "scale"_a = 1.0F, "zero_tensors"_a = false,
                       "causal"_a = false, "window_left"_a = -1, "window_right"_a = -1,
                       "softcap"_a = 0.0F, "return_softmax"_a = false, "generator"_a);
}

// FlashAttention 2: mha_fwd_kvcache. Without a block table, a page is a whole sequence.
// By hand: the compute capability, and the build without softcap.
inline constexpr auto NewK = Dim<"new_k">;
inline constexpr auto NewV = Dim<"new_v">;
inline constexpr auto Lens = Dim<"lens">;
inline constexpr auto Cos = Dim<"cos">;
inline constexpr auto Sin = Dim<"sin">;
inline constexpr auto R = Dim<"pairs">;
inline constexpr auto Picks = Dim<"picks">;
inline constexpr auto Splits = Dim<"splits">;
using Cache = Rows<Half, Pages, P, Hk, D, Writable>;
template <auto... Build>
void kvcache(
    Rows<Half, B, Sq, H, D> /*q*/, Cache /*kcache*/, Cache /*vcache*/,
    Optional<Rows<Half, B, NewK, Hk, D>> /*k*/, Optional<Rows<Half, B, NewV, Hk, D>> /*v*/,
    Optional<Dense<i32, Lens>> /*seqlens_k*/, Optional<Dense<Half, Cos, R>> /*cos*/,
    Optional<Dense<Half, Sin, R>> /*sin*/, Optional<Dense<i32, Picks>> /*cache_batch_idx*/,
    Optional<Dense<i32, Pads>> /*leftpad_k*/, BlockTable /*block_table*/, Alibi /*alibi_slopes*/,
    Optional<Rows<Half, B, Sq, H, D, Writable>> /*out*/, f32 /*scale*/, Flag<Causal> /*causal*/,
    Window<Left> /*window_left*/, Window<Right> /*window_right*/, f32 /*softcap*/,
    bool /*interleaved*/, Extent<Splits> /*num_splits*/, Out<Dense<f32, B, H, Sq>> /*lse*/,
    Where<(B > 0), D <= 256, H % Hk == 0, Splits <= 128, Slopes == H, Pads == B, Lens == B,
          // Paging.
          !has(Table) || P % 256 == 0, !(has(Picks) && has(Table)), !(has(Pads) && has(Table)),
          // Appending.
          NewV == NewK, !has(NewK) || has(NewV), !has(NewK) || has(Lens),
          !has(NewK) || has(Table) || Sq <= P, !has(NewK) || Sq <= Table * P,
          // Rotating.
          Sin == Cos, !has(Cos) || has(NewK), !has(Cos) || has(Sin), 2 * R <= Rounded,
          2 * R % 16 == 0, has(Table) || Cos >= P, Cos >= Table * P, Build...> /*dims*/) {}

template <auto... Build>
auto make_kvcache() {
  return make_function(kvcache<Build...>, "mha_fwd_kvcache", "q"_a, "kcache"_a, "vcache"_a, "k"_a,
                       "v"_a, "seqlens_k"_a, "cos"_a, "sin"_a, "cache_batch_idx"_a, "leftpad_k"_a,
                       "block_table"_a, "alibi_slopes"_a, "out"_a, "scale"_a = 1.0F,
                       "causal"_a = false, "window_left"_a = -1, "window_right"_a = -1,
                       "softcap"_a = 0.0F, "interleaved"_a = true, "num_splits"_a = 0);
}

// FlashMLA: dense_attn_decode_interface. T is bf16 alone in a build without f16.
// By hand: the architecture, and the two checks of the schedule's rows, which follow the SM count.
inline constexpr auto Dv = Dim<"value_head">;
template <class T>
void mla(Rows<T, B, Sq, H, D> /*q*/, Rows<T, Pages, P, Hk, D> /*kcache*/,
         Extent<Dv> /*head_size_v*/, Dense<i32, B> /*seqlens_k*/,
         Rows<i32, B, Table> /*block_table*/, f32 /*scale*/, bool /*causal*/,
         Optional<Dense<i32, Dyn, 8>> /*schedule*/, Optional<Dense<i32, B + 1>> /*num_splits*/,
         Out<Dense<T, B, Sq, H, Dv>> /*out*/, Out<Dense<f32, B, H, Sq>> /*lse*/,
         Where<one_of(D, 512, 576), D == 576, Dv == 512, P == 64, (B > 0), H % Hk == 0> /*dims*/) {}

template <class T>
auto make_mla() {
  return make_function(mla<T>, "dense_attn_decode", "q"_a, "kcache"_a, "head_size_v"_a,
                       "seqlens_k"_a, "block_table"_a, "scale"_a = 1.0F, "causal"_a = false,
                       "schedule"_a, "num_splits"_a);
}

}  // namespace test::kernels::attention
