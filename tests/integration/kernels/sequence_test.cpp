// The argument contracts of public kernels that run along a sequence.

#include "kernels/contract.hpp"

namespace test::sequence_test {
namespace {

using namespace kernels;

constexpr auto C = Dim<"channels">;
constexpr auto L = Dim<"length">;

// Mamba: selective_scan_fwd. Nothing is left by hand.
constexpr auto Gb = Dim<"b_groups">;
constexpr auto Gc = Dim<"c_groups">;
using State = TypeVar<"W", f32, c64>;
using Signal = Rows<Real, B, C, L>;
// Constant, or else one for each step, with two numbers for a complex one.
template <auto Groups>
using Projection = Either<Loose<State, C, N>, Rows<Real, B, Groups, N, L * bits_of<State> / 32>>;
void scan(Signal /*u*/, Signal /*delta*/, Loose<State, C, N> /*A*/, Projection<Gb> /*B*/,
          Projection<Gc> /*C*/, Optional<Rows<f32, C>> /*D*/, Optional<Signal> /*z*/,
          Optional<Rows<f32, C>> /*delta_bias*/, bool /*softplus*/,
          Out<Dense<Real, B, C, L>> /*out*/,
          Out<Dense<State, B, C, ceil_div(L, 2048), 2 * N>> /*states*/,
          Where<N <= 256, Gb == Gc, has(Gb) || Gc == 1> /*dims*/) {}

TEST_CASE("the contract of selective_scan_fwd") {
  const Tensor signal = gpu<f16>({3, 8, 3000});
  const Tensor fixed = gpu<f32>({8, 16});
  const Tensor varying = gpu<f16>({3, 2, 16, 3000});
  const Contract plain(
      make_function(scan, "selective_scan_fwd", "u"_a, "delta"_a, "A"_a, "B"_a, "C"_a, "D"_a, "z"_a,
                    "delta_bias"_a, "softplus"_a = false),
      {{"u", signal}, {"delta", signal}, {"A", fixed}, {"B", fixed}, {"C", fixed}});
  plain.allocates({{3, 8, 3000}, {3, 8, 2, 32}});
  plain.accepts({{"C", gpu<f16>({3, 1, 16, 3000})}});
  plain.same_type({"B", "C"}, dtype_of<c64>);
  plain.sized(1, {"B", "C"});
  plain.refuses(
      {{plain.resized(16, 257), "n <= 256 fails"}, {"C", varying, "c_groups == 1 fails"}});

  const Contract c = plain.accepts({{"B", varying},
                                    {"C", varying},
                                    {"D", gpu<f32>({8})},
                                    {"z", signal},
                                    {"delta_bias", gpu<f32>({8})}});
  c.typed({"u", "A", "D", "delta_bias"});
  c.same_type({"delta", "z", "B", "C"});
  c.on_cuda({"u", "delta", "A", "B", "C", "D", "z", "delta_bias"});
  c.inner_contiguous({"u", "delta", "B", "C", "D", "z", "delta_bias"});
  c.ranked({"u"});
  c.sized(0, {"delta", "A", "D", "z", "delta_bias"});

  const Tensor doubled = gpu<f16>({3, 2, 16, 6000});
  c.accepts({{"A", gpu<c64>({8, 16})}, {"B", doubled}, {"C", doubled}})
      .refuses({{"B", varying, "must be 6000"}, {"C", varying, "must be 6000"}});
}

// causal-conv1d: causal_conv1d_fwd. Nothing is left by hand.
constexpr auto Width = Dim<"width">;
constexpr auto S0 = Dim<"s0">;
constexpr auto S2 = Dim<"s2">;
// These repeat another dim, so that `has` can ask about the array that they stand in.
constexpr auto Last = Dim<"last">;
constexpr auto Marked = Dim<"marked">;
constexpr auto Before = Dim<"before">;
constexpr auto After = Dim<"after">;
using Weight = TypeVar<"W", f32, f16, bf16>;
void conv(Either<Rows<Real, B, C, L>, Dense<Real, B, Last, L, Strides<S0, 1, S2>>> /*x*/,
          Loose<Weight, C, Width> /*weight*/, Optional<Rows<Weight, C>> /*bias*/,
          Optional<Dense<i32, B, Marked>> /*seq_idx*/,
          Optional<Dense<Real, B, C, Before, Strides<Dyn, 1, Dyn>>> /*initial*/,
          Loose<Real, B, C, L, Writable> /*out*/,
          Optional<Dense<Real, B, C, After, Strides<Dyn, 1, Dyn>, Writable>> /*final*/,
          bool /*silu*/,
          Where<Width >= 2, Width <= 4, Last == C, Last % 8 == 0, S0 % 8 == 0, S2 % 8 == 0,
                Marked == L, Before == Width - 1, After == Width - 1, !has(Marked) || has(Last),
                !has(Before) || has(Last), !has(After) || has(Last)> /*dims*/) {}

TEST_CASE("the contract of causal_conv1d_fwd") {
  const Tensor marks = gpu<i32>({2, 10});
  const Tensor states = gpu<f16>({2, 16, 3}, {48, 1, 16});
  const auto x = [](const Shape& strides) { return gpu<f16>({2, 16, 10}, strides); };
  const Contract plain(
      make_function(conv, "causal_conv1d_fwd", "x"_a, "weight"_a, "bias"_a, "seq_idx"_a,
                    "initial"_a, "out"_a, "final"_a, "silu"_a = false),
      {{"x", x({})}, {"weight", gpu<f32>({16, 4})}, {"out", x({})}});
  plain.accepts(plain.resized(16, 12));
  plain.refuses(
      {{"x", x({320, 20, 2}), "stride 1 must be 1"},
       {plain.resized(16, 12, {{"x", gpu<f16>({2, 12, 10}, {160, 1, 16})}}), "last % 8 == 0 fails"},
       {"x", x({200, 1, 20}), "s2 % 8 == 0 fails"},
       {"x", x({164, 1, 16}), "s0 % 8 == 0 fails"},
       {"weight", gpu<f32>({16, 1}), "width >= 2 fails"},
       {"weight", gpu<f32>({16, 5}), "width <= 4 fails"},
       {"seq_idx", marks, "!has(marked) || has(last) fails"},
       {"initial", states, "!has(before) || has(last) fails"},
       {"final", states, "!has(after) || has(last) fails"}});

  const Contract c = plain.accepts({{"x", x({160, 1, 16})},
                                    {"bias", gpu<f32>({16})},
                                    {"seq_idx", marks},
                                    {"initial", states},
                                    {"final", states}});
  c.typed({"x", "weight", "seq_idx"});
  c.same_type({"bias"});
  c.on_cuda({"x", "weight", "bias", "seq_idx", "initial", "final"});
  c.ranked({"x", "weight"});
  c.inner_contiguous({"bias"});
  c.inner_contiguous({"initial", "final"}, "stride 1 must be 1");
  c.contiguous({"seq_idx"});
  c.sized(0, {"bias"});
  c.refuses(
      {{"seq_idx", gpu<i32>({2, 9}), "marked == length fails"},
       {"initial", gpu<bf16>({2, 16, 3}, {48, 1, 16}), "must be bf16 as in args.initial"},
       {"final", gpu<bf16>({2, 16, 3}, {48, 1, 16}), "args.final: element type (T) must be f16"},
       {"initial", gpu<f16>({2, 16, 2}, {48, 1, 16}), "before == width - 1 fails"},
       {"final", gpu<f16>({2, 16, 2}, {48, 1, 16}), "after == width - 1 fails"}});
}

}  // namespace
}  // namespace test::sequence_test
