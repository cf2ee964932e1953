// The argument contracts of public kernels that choose experts or tokens.
#pragma once

#include "kernels/arrays.hpp"

namespace test::kernels::routing {

inline constexpr auto E = Dim<"experts">;
inline constexpr auto K = Dim<"k">;

// SGLang: topk_softmax. Nothing is left by hand.
inline void topk_softmax(Dense<f32, N, K, Writable> /*weights*/,
                         Dense<i32, N, K, Writable> /*indices*/,
                         Dense<i32, N, K, Writable> /*sources*/, Dense<f32, N, E> /*logits*/) {}

// SGLang: moe_fused_gate. Nothing is left by hand.
inline constexpr auto G = Dim<"groups">;
inline constexpr auto power_of_two = (1 << 30) % E == 0;
inline void fused_gate(Dense<Real, N, E> /*input*/, Dense<Real, E> /*bias*/, Extent<G> /*groups*/,
                       i64 /*topk_group*/, Extent<K> /*topk*/, i64 /*shared_experts*/,
                       f32 /*scale*/, bool /*scale_output*/, Out<Dense<f32, N, K>> /*weights*/,
                       Out<Dense<i32, N, K>> /*indices*/,
                       Where<power_of_two, E % G == 0, E / G <= 256> /*dims*/) {}

// FlashInfer: top_p_sampling_from_probs. Nothing is left by hand.
using Index = TypeVar<"I", i32, i64>;
inline void top_p(Dense<f32, N, Dyn> /*probs*/, Dense<Index, B, Writable> /*output*/,
                  Dense<bool, B, Writable> /*valid*/, Optional<Dense<Index, B>> /*indices*/,
                  Optional<Dense<f32, N>> /*top_ps*/, f32 /*top_p*/, bool /*deterministic*/,
                  Optional<Dense<TypeVar<"S", i64, u64>, Dyn>> /*seeds*/, u64 /*seed*/,
                  Optional<Dense<TypeVar<"O", i64, u64>, Dyn>> /*offsets*/, u64 /*offset*/) {}

}  // namespace test::kernels::routing
