// What is known of a session's run before it is called.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/engines/model/pool.hpp"
#include "tabi/engines/model/result_allocator.hpp"
#include "tabi/engines/model/usage.hpp"
#include "tabi/engines/onnxruntime/binding.hpp"
#include "tabi/engines/onnxruntime/empty_sequence.hpp"

namespace tabi::inline v3::detail {

// How many lists deep the slot's strings lie. It is -1 for an Any, and -2 if they are no strings.
inline int depth_of_strings(Slot slot) {
  if (slot.node == nullptr || slot->kind == Kind::any) return -1;
  if (slot->kind == Kind::string) return 0;
  if (!has_items(slot->kind) || is_keyed(slot->kind) || slot->kind == Kind::dict_of ||
      slot.size() == 0)
    return -2;
  const int inner = depth_of_strings(slot[0]);
  return inner < 0 ? inner : inner + 1;
}

// An output that the session is asked for.
struct OrtOutput {
  const Port* port;
  size_t place;                      // among the results
  bool is_input;                     // and so has that input's memory, whatever is bound to it
  bool flat_strings;                 // the caller wants one list
  DeviceRule device;                 // as the caller declares it
  std::vector<size_t> overwritable;  // the inputs that the graph lets it be written over
};

struct OrtFunction {
  using Options = Ort::RunOptions;

  // `its_graph` has the outputs that `usage` wants.
  TABI_COLD OrtFunction(Ref<Box<OrtModel>> its_model, const Signature& its_graph,
                        const Usage& usage)
      : model(std::move(its_model)),
        graph(its_graph),
        allocator(usage.declared_arrays(), graph.result_count()) {
    const Ports& ports = model->value.ports;
    std::set<std::string_view> inputs;
    for (const Port& port : ports.inputs) {
      inputs.insert(port.name);
      if (!port.in_sequence || port.form == Port::Form::map || !port.obstacle.empty()) continue;
      const int element = element_of(port);
      if (!empty_sequences.contains(element))
        empty_sequences.emplace(element,
                                empty_sequence_session(model->value.environment->value, element));
    }
    std::map<std::string_view, size_t> first;
    for (size_t place = 0; place < usage.wanted.size(); ++place) {
      const Port& port = ports.outputs[usage.wanted[place]];
      const Slot declared = usage.results[usage.wanted[place]];
      if (!port.obstacle.empty()) continue;
      if (const auto [found, is_new] = first.try_emplace(port.name, place); !is_new) {
        repeats.emplace_back(place, found->second);
        continue;
      }
      const bool is_array = declared.node != nullptr && declared->kind == Kind::array;
      outputs.push_back({&port, place, inputs.contains(port.name),
                         depth_of_strings(declared) == (port.in_sequence ? 2 : 1),
                         is_array ? declared->options.device : DeviceRule::any,
                         overwritable_by(port)});
      names.push_back(port.name.c_str());
      wants_device = wants_device || outputs.back().device == DeviceRule::cuda;
    }
  }

  TABI_COLD std::vector<size_t> overwritable_by(const Port& output) const {
    const OrtModel& own = model->value;
    std::vector<size_t> inputs;
    for (size_t i = 0; own.in_place && i < own.ports.inputs.size(); ++i) {
      if (own.in_place->contains({own.ports.inputs[i].name, output.name})) inputs.push_back(i);
    }
    return inputs;
  }

  static int element_of(const Port& port) {
    return port.form == Port::Form::strings ? onnx_string : to_onnx(port.dtype);
  }

  TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                  TabiValue* results) const;
  TabiError* prepare(const TabiContext* context, std::span<const TabiValue> args,
                     TabiValue* results, TabiPrepared** prepared) const;

  Ref<Box<OrtModel>> model;
  Signature graph;  // as it declares itself
  ResultAllocator allocator;
  std::vector<OrtOutput> outputs;                  // each once
  std::vector<const char*> names;                  // of those
  std::vector<std::pair<size_t, size_t>> repeats;  // a result, and the one that it is a copy of
  bool wants_device = false;
  std::map<int, Ort::Session> empty_sequences;  // by element type
  std::unique_ptr<Pool<OrtBinding>> bindings = std::make_unique<Pool<OrtBinding>>();
};

}  // namespace tabi::inline v3::detail
