// The argument contracts of public kernels that read or fill a paged cache.
#pragma once

#include "kernels/arrays.hpp"

namespace test::kernels::cache {

inline constexpr auto H = Dim<"heads">;
inline constexpr auto Hk = Dim<"kv_heads">;
inline constexpr auto D = Dim<"head">;
inline constexpr auto Pages = Dim<"pages">;
inline constexpr auto P = Dim<"page">;
inline constexpr auto S0 = Dim<"s0">;
inline constexpr auto S1 = Dim<"s1">;
inline constexpr auto S2 = Dim<"s2">;
using Stored = TypeVar<"C", f32, f16, bf16, u8>;
using Encoding = Choice<"auto", "fp8", "fp8_e4m3", "fp8_e5m2">;

// vLLM: paged_attention_v1. Nothing is left by hand.
inline constexpr auto X = 128 / bits_of<Stored>;
inline void paged_attention(Dense<Real, B, H, D, Writable> /*out*/, Rows<Real, B, H, D> /*query*/,
                            Dense<Stored, Pages, Hk, ceil_div(D, X), P, X> /*key_cache*/,
                            Dense<Stored, Pages, Hk, D, P> /*value_cache*/,
                            Extent<Hk> /*num_kv_heads*/, f32 /*scale*/,
                            Dense<i32, B, Dyn> /*block_tables*/, Dense<i32, B> /*seq_lens*/,
                            Extent<P> /*block_size*/, i64 /*max_seq_len*/,
                            Optional<Dense<f32, H>> /*alibi_slopes*/, Encoding /*kv_cache_dtype*/,
                            Dense<f32, 1> /*k_scale*/, Dense<f32, 1> /*v_scale*/, i64 /*tp_rank*/,
                            i64 /*local_blocks*/, i64 /*vert_stride*/, i64 /*sparse_block_size*/,
                            i64 /*head_sliding_step*/,
                            Where<one_of(P, 8, 16, 32), D % max_of(32 / P, 1) == 0,
                                  one_of(D, 32, 64, 80, 96, 112, 120, 128, 192, 256)> /*dims*/) {}

// vLLM: reshape_and_cache_flash. Nothing is left by hand.
using FlashCache = Dense<Stored, Pages, P, H, D, Strides<S0, H * D, D, 1>, Writable>;
inline void reshape_and_cache(Rows<Real, N, H, D> /*key*/, Rows<Real, N, H, D> /*value*/,
                              FlashCache /*key_cache*/, FlashCache /*value_cache*/,
                              Dense<i64, N> /*slot_mapping*/, Encoding /*kv_cache_dtype*/,
                              f32 /*k_scale*/, f32 /*v_scale*/) {}

// FlashInfer: append_paged_kv_cache. Layout 1 has the heads first. Nothing is left by hand.
inline constexpr auto Outer = Dim<"outer">;
inline constexpr auto Inner = Dim<"inner">;
inline constexpr auto Layout = Dim<"layout">;
using Entry = TypeVar<"T", f16, bf16, f8e4m3fn, f8e5m2, f4e2m1fn>;
using PagedCache = Dense<Entry, Pages, Outer, Inner, D, Strides<S0, S1, S2, 1>, Writable>;
inline void append(Rows<Entry, N, H, D> /*key*/, Rows<Entry, N, H, D> /*value*/,
                   Dense<i32, N> /*batch_indices*/, Dense<i32, N> /*positions*/,
                   PagedCache /*k_cache*/, PagedCache /*v_cache*/, Dense<i32, Dyn> /*indices*/,
                   Dense<i32, B + 1> /*indptr*/, Dense<i32, B> /*last_page_len*/,
                   Extent<Layout> /*layout*/,
                   Where<Layout != 1 || H == Outer, Layout == 1 || H == Inner,
                         one_of(D, 64, 128, 256, 512)> /*dims*/) {}

}  // namespace test::kernels::cache
