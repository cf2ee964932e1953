// How far ONNX Runtime holds a run to the shapes that a graph declares, which exporters often get
// wrong.
#pragma once

#include "tabi/engines/support.hpp"

namespace tabi::inline v3::detail {

// Of an output's shape ONNX Runtime only warns, and it does not look at those inside a sequence.
// This forgets each such shape that is `chosen`.
inline Signature without_unenforced(const Signature& graph, bool (*chosen)(Slot array)) {
  const Table& table = table_of(graph);
  Builder copy = copy_of(table);
  const auto forget = [&](Slot slot) {
    if (slot->kind != Kind::array || !chosen(slot)) return false;
    copy.nodes[slot.index()].any_rank = true;
    copy.nodes[slot.index()].items = {};
    return false;
  };
  any_slot(results_of(table), forget);
  any_slot(args_of(table),
           [&](Slot slot) { return slot->kind == Kind::list_of && forget(slot[0]); });
  return {{}, std::move(copy)};
}

// What a caller's signature must not contradict. Exporters give rank 0 to an output, or to the
// items of a sequence, when they do not know the rank.
inline Signature claimed_shapes(const Signature& graph) {
  return without_unenforced(graph, [](Slot array) { return array.size() == 0; });
}

// What a run is held to.
inline Signature enforced_shapes(const Signature& graph) {
  return without_unenforced(graph, [](Slot /*array*/) { return true; });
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

}  // namespace tabi::inline v3::detail
