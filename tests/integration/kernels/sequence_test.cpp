#include "kernels/sequence.hpp"

#include "kernels/contract.hpp"

namespace test::kernels::sequence {
namespace {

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
}  // namespace test::kernels::sequence
