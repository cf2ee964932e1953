// The argument contracts of public kernels that run along a sequence.
#pragma once

#include "kernels/arrays.hpp"

namespace test::kernels::sequence {

inline constexpr auto C = Dim<"channels">;
inline constexpr auto L = Dim<"length">;

// Mamba: selective_scan_fwd. Nothing is left by hand.
inline constexpr auto Gb = Dim<"b_groups">;
inline constexpr auto Gc = Dim<"c_groups">;
using State = TypeVar<"W", f32, c64>;
using Signal = Rows<Real, B, C, L>;
// Constant, or else one for each step, with two numbers for a complex one.
template <auto Groups>
using Projection = Either<Loose<State, C, N>, Rows<Real, B, Groups, N, L * bits_of<State> / 32>>;
inline void scan(Signal /*u*/, Signal /*delta*/, Loose<State, C, N> /*A*/, Projection<Gb> /*B*/,
                 Projection<Gc> /*C*/, Optional<Rows<f32, C>> /*D*/, Optional<Signal> /*z*/,
                 Optional<Rows<f32, C>> /*delta_bias*/, bool /*softplus*/,
                 Out<Dense<Real, B, C, L>> /*out*/,
                 Out<Dense<State, B, C, ceil_div(L, 2048), 2 * N>> /*states*/,
                 Where<N <= 256, Gb == Gc, has(Gb) || Gc == 1> /*dims*/) {}

// causal-conv1d: causal_conv1d_fwd. Nothing is left by hand.
inline constexpr auto Width = Dim<"width">;
inline constexpr auto S0 = Dim<"s0">;
inline constexpr auto S2 = Dim<"s2">;
// These repeat another dim, so that `has` can ask about the array that they stand in.
inline constexpr auto Last = Dim<"last">;
inline constexpr auto Marked = Dim<"marked">;
inline constexpr auto Before = Dim<"before">;
inline constexpr auto After = Dim<"after">;
using Weight = TypeVar<"W", f32, f16, bf16>;
inline void conv(
    Either<Rows<Real, B, C, L>, Dense<Real, B, Last, L, Strides<S0, 1, S2>>> /*x*/,
    Loose<Weight, C, Width> /*weight*/, Optional<Rows<Weight, C>> /*bias*/,
    Optional<Dense<i32, B, Marked>> /*seq_idx*/,
    Optional<Dense<Real, B, C, Before, Strides<Dyn, 1, Dyn>>> /*initial*/,
    Loose<Real, B, C, L, Writable> /*out*/,
    Optional<Dense<Real, B, C, After, Strides<Dyn, 1, Dyn>, Writable>> /*final*/, bool /*silu*/,
    Where<Width >= 2, Width <= 4, Last == C, Last % 8 == 0, S0 % 8 == 0, S2 % 8 == 0, Marked == L,
          Before == Width - 1, After == Width - 1, !has(Marked) || has(Last),
          !has(Before) || has(Last), !has(After) || has(Last)> /*dims*/) {}

}  // namespace test::kernels::sequence
