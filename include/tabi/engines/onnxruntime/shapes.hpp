// How far ONNX Runtime holds a run to the shapes that a graph declares, which exporters often get
// wrong.
#pragma once

#include "tabi/engines/support.hpp"

namespace tabi::inline v2::detail {

inline void forget_shape(Node& array) {
  array.any_rank = true;
  array.items = {};
}

// What a caller's signature must not contradict. ONNX Runtime takes rank 0 for an unknown rank.
inline Signature claimed_shapes(const Signature& graph) {
  return with_arrays(graph, [](Node& array) {
    if (array.items.count == 0) forget_shape(array);
  });
}

// What a run is held to: of an output's shape, ONNX Runtime only warns, and it does not look at
// those inside a sequence.
inline Signature enforced_shapes(const Signature& claimed) {
  const Table& table = table_of(claimed);
  Builder copy = copy_of(table);
  const auto forget = [&](Slot slot) {
    if (slot->kind == Kind::array)
      forget_shape(copy.nodes[static_cast<u32>(slot.node - table.nodes)]);
    return false;
  };
  any_slot(results_of(table), forget);
  any_slot(args_of(table),
           [&](Slot slot) { return slot->kind == Kind::list_of && forget(slot[0]); });
  return {{}, std::move(copy)};
}

// Whether the graph declares an output with a shape that `t` has. ONNX Runtime refuses to write to
// any other buffer, even one that the result would fit.
inline bool has_declared_shape(Slot output, const DLTensor& t) {
  if (output->kind != Kind::array) return false;
  if (output->any_rank) return true;
  if (output.size() != static_cast<u32>(t.ndim)) return false;
  for (u32 i = 0; i < output.size(); ++i) {
    if (output.axis(i).is_static() && output.axis(i).constant != t.shape[i]) return false;
  }
  return true;
}

}  // namespace tabi::inline v2::detail
