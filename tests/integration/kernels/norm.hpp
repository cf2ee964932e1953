// The argument contracts of public kernels that work on each token alone.
#pragma once

#include "kernels/arrays.hpp"

namespace test::kernels::norm {

inline constexpr auto Tokens = Dims<"tokens">;
inline constexpr auto D = Dim<"d">;

// vLLM: rotary_embedding. Nothing is left by hand.
inline constexpr auto H = Dim<"heads">;
inline constexpr auto Hk = Dim<"kv_heads">;
inline constexpr auto R = Dim<"rotated">;
inline constexpr auto Offset = Dim<"offset">;
template <auto Count>
using Heads =
    Either<Rows<Real, Tokens, Count * D, Writable>, Rows<Real, Tokens, Count, D, Writable>>;
inline void rotary(Dense<i64, Tokens> /*positions*/, Heads<H> /*query*/,
                   Optional<Heads<Hk>> /*key*/, Extent<D> /*head_size*/,
                   Dense<TypeVar<"C", f32, f16, bf16>, Dyn, R> /*cos_sin*/, bool /*neox*/,
                   Extent<Offset> /*offset*/, bool /*inverse*/,
                   Where<one_of(rank_of(Tokens), 1, 2), H % Hk == 0, R + Offset <= D> /*dims*/) {}

// FlashInfer: rmsnorm. Nothing is left by hand.
inline void rmsnorm(Rows<Half, Tokens, D, Writable> /*output*/, Rows<Half, Tokens, D> /*input*/,
                    Rows<Half, D> /*weight*/, f32 /*eps*/, bool /*pdl*/,
                    Where<one_of(rank_of(Tokens), 1, 2)> /*dims*/) {}

// vLLM: fused_add_rms_norm. Nothing is left by hand.
inline void add_norm(Rows<Real, Tokens, D, Writable> /*input*/,
                     Dense<Real, Tokens, D, Writable> /*residual*/, Dense<Real, D> /*weight*/,
                     f32 /*eps*/) {}

// vLLM: silu_and_mul. Nothing is left by hand.
inline void silu_and_mul(Dense<Real, Tokens, D, Writable> /*out*/,
                         Dense<Real, Tokens, 2 * D> /*input*/) {}

// SGLang: sgl_per_token_group_quant_8bit.
// By hand: the values of the three floats.
inline constexpr auto Group = Dim<"group">;
inline constexpr auto Exponents = Dim<"exponents">;
inline constexpr auto S0 = Dim<"s0">;
inline constexpr auto S1 = Dim<"s1">;
inline void quantise(
    Dense<Half, Tokens> /*input*/, Dense<TypeVar<"Q", i8, f8e4m3fn>, Tokens, Writable> /*output_q*/,
    Dense<TypeVar<"S", f32, i32>, Dyn, Dyn, Strides<S0, S1>, Writable> /*output_s*/,
    Extent<Group> /*group_size*/, f32 /*eps*/, f32 /*min*/, f32 /*max*/, Flag<Exponents> /*ue8m0*/,
    Where<size_of(Tokens) % Group == 0, floor_div(Group, 16) == 8,
          (Exponents == 0 || S0 < S1)> /*dims*/) {}

}  // namespace test::kernels::norm
