// What OpenVINO's operators do to the numbers that it narrows. An integer operator that is not
// known here is refused.
#pragma once

#include <openvino/op/scatter_elements_update.hpp>
#include <openvino/op/scatter_nd_update.hpp>
#include <string_view>

#include "tabi/engines/support.hpp"

namespace tabi::inline v3::detail {

enum class OvEffect : u8 {
  picks,         // gives some of its operands' elements, exactly
  picks_in_f32,  // likewise, but rounds an integer to f32
  compares,
  exact,
  wraps,        // computes integers modulo 2^32
  rounds,       // computes each element in f32
  accumulates,  // adds or multiplies many elements in f32
  converts,
  unknown
};

template <class Scatter>
bool scatter_reduces(const ov::Node& node) {
  const auto* scatter = ov::as_type<const Scatter>(&node);
  return scatter != nullptr && scatter->get_reduction() != Scatter::Reduction::NONE;
}

TABI_COLD OvEffect effect_of(const ov::Node& node) {
  const std::string_view op = node.get_type_name();
  if (is_one_of(op, {"Convolution", "Einsum", "GroupConvolution", "MatMul", "ReduceL1",
                     "ReduceMean", "ReduceProd", "ReduceSum"}) ||
      scatter_reduces<ov::op::v12::ScatterElementsUpdate>(node) ||
      scatter_reduces<ov::op::v15::ScatterNDUpdate>(node))
    return OvEffect::accumulates;
  if (op.starts_with("Scatter") ||
      is_one_of(
          op, {"Broadcast", "Concat",       "DepthToSpace", "Gather",  "GatherElements", "GatherND",
               "Identity",  "Maximum",      "Minimum",      "Reshape", "Roll",           "Select",
               "Slice",     "SpaceToDepth", "Split",        "Squeeze", "StridedSlice",   "Tile",
               "Transpose", "Unsqueeze",    "VariadicSplit"}))
    return OvEffect::picks;
  if (is_one_of(op,
                {"OneHot", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reverse", "ReverseSequence"}))
    return OvEffect::picks_in_f32;
  if (is_one_of(op, {"Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "NotEqual"}))
    return OvEffect::compares;
  if (is_one_of(op, {"Abs", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Eye",
                     "Negative", "NonZero", "Range", "Sign", "TopK", "Unique"}))
    return OvEffect::exact;
  if (is_one_of(op, {"Add", "CumSum", "Multiply", "Subtract"})) return OvEffect::wraps;
  if (is_one_of(op, {"Ceiling", "Clamp", "Divide", "Floor", "FloorMod", "Mod", "Power", "Round",
                     "SquaredDifference"}))
    return OvEffect::rounds;
  return is_one_of(op, {"Convert", "ConvertLike"}) ? OvEffect::converts : OvEffect::unknown;
}

// Whether a node computes with an input's elements. Otherwise they are axes, indices or limits,
// which mean the same once they are clamped.
TABI_COLD bool is_operand(const ov::Node& node, size_t input) {
  const std::string_view op = node.get_type_name();
  if (op == "ShapeOf") return false;
  if (op == "Pad") return input == 0 || input == 3;
  if (op.starts_with("Scatter")) return input == 0 || input == 2;
  if (is_one_of(op, {"Concat", "Maximum", "Minimum", "Select"})) return true;
  const bool has_one = effect_of(node) == OvEffect::picks || op.starts_with("Reduce") ||
                       is_one_of(op, {"ConvertLike", "CumSum", "NonMaxSuppression", "TopK"});
  return input == 0 || !has_one;
}

}  // namespace tabi::inline v3::detail
