// Which inputs of an ONNX model its outputs may be written over.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "tabi/engines/model/ports.hpp"
#include "tabi/engines/onnx/nodes.hpp"

namespace tabi::inline v3::detail {

// Whether the node's kernel gives the right result when these two have one shape and one address.
inline bool works_in_place(const OnnxNode& node, size_t input, size_t output) {
  if (node.domain == "com.microsoft")
    return node.op_type == "GroupQueryAttention" && output != 0 && input == output + 2;
  if (!node.domain.empty() && node.domain != "ai.onnx") return false;
  return is_one_of(node.op_type,
                   {"Add", "Div", "Identity", "Mul", "Neg", "Relu", "Sub", "Where"}) ||
         (is_one_of(node.op_type, {"ScatterElements", "ScatterND", "TensorScatter"}) && input == 0);
}

// The names of an input and of an output.
using InPlacePairs = std::set<std::pair<std::string, std::string>>;

// Those that are joined by such a node, if nothing else reads the input's elements.
TABI_COLD InPlacePairs in_place_pairs(const OnnxSource& source, const Ports& ports) {
  std::map<std::string, size_t> readers;
  for (const Port& input : ports.inputs) readers[input.name] = 0;
  InPlacePairs pairs;
  each_onnx_node(source, [&](const OnnxNode& node) {
    if (node.domain.empty() && (node.op_type == "Shape" || node.op_type == "Size")) return;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const auto found = readers.find(node.inputs[input]);
      if (found == readers.end()) continue;
      ++found->second;
      for (size_t output = 0; node.in_main_graph && output < node.outputs.size(); ++output) {
        if (works_in_place(node, input, output)) pairs.emplace(found->first, node.outputs[output]);
      }
    }
  });
  for (const Port& output : ports.outputs) ++readers[output.name];
  std::erase_if(pairs, [&readers](const auto& pair) { return readers[pair.first] != 1; });
  return pairs;
}

}  // namespace tabi::inline v3::detail
