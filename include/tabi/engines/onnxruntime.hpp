// ONNX Runtime's sessions as tabi's modules. docs/onnxruntime.md is the guide.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "tabi/core/path.hpp"
#include "tabi/engines/onnxruntime/inference.hpp"
#include "tabi/engines/onnxruntime/ops.hpp"
#include "tabi/engines/onnxruntime/run.hpp"

namespace tabi::inline v3 {
namespace detail {

// Of a session that has no input with an obstacle. `loose` is as for a PortSignature.
inline Signature graph_of(const OrtModel& model, bool loose) {
  return with_arrays(PortSignature(loose).of(model.ports).value(), [&model](Node& array) {
    if (is_set(model.device)) array.options.device = DeviceRule::any;
  });
}

// Whether each tensor of strings is declared with a list for each axis, or else as one list.
inline bool strings_agree(const std::vector<Port>& ports, const std::vector<Slot>& declared) {
  return for_all(ports.size(), [&](size_t i) {
    const Port& port = ports[i];
    const int depth = depth_of_strings(declared[i]);
    if (port.form != Port::Form::strings || !port.obstacle.empty() || depth == -1) return true;
    const int axes = depth - (port.in_sequence ? 1 : 0);
    return axes == 1 || axes == std::ssize(port.dims) || (axes >= 0 && port.dims.empty());
  });
}

// A caller that contradicts the graph gets a callee that has all its types, and so is refused.
inline Result<Callee> fit_ort(const Callee& callee, std::string_view declared) {
  const Ref<Box<OrtModel>>& model = state_of<OrtFunction>(callee).model;
  const Ports& ports = model->value.ports;
  const Signature loose = graph_of(model->value, true);
  const Result<Usage> usage = Usage::of(claimed_shapes(loose), declared);
  if (!usage) return failure_of(usage);
  if (TabiError* error = usage->check_obstacles(ports)) return Failure{error};
  const bool agrees = usage->agrees && strings_agree(ports.inputs, usage->args) &&
                      strings_agree(ports.outputs, usage->results);
  const Signature graph =
      only_results(table_of(agrees ? loose : graph_of(model->value, false)), usage->wanted);
  const Signature claimed = claimed_shapes(graph);
  const Signature held_to = agrees ? enforced_shapes(claimed) : claimed;
  return engine_callee(OrtFunction(model, graph, *usage), std::string(callee.name()), &held_to,
                       held_to.result_count(), TABI_FUNCTION_LOOSE_DIMS);
}

inline Result<Callee> ort_callee(const Ref<Box<OrtModel>>& model) {
  const Ort::AllocatorWithDefaultOptions allocator;
  const std::string name =
      model->value.session->GetModelMetadata().GetGraphNameAllocated(allocator).get();
  if (const Result<Signature> any = PortSignature().of(model->value.ports); !any)
    return unusable(name, any.error());
  const Signature graph = graph_of(model->value, false);
  Result<Callee> callee =
      engine_callee(OrtFunction(model, graph, Usage::of(graph, {}).value()), name, &graph,
                    graph.result_count(), TABI_FUNCTION_LOOSE_DIMS, fit_ort);
  if (callee) set_shape_of_result(*callee, inferred_shape);
  return callee;
}

}  // namespace detail

/// This is `load_onnxruntime` for a session of your own, which it shares or takes over. A session
/// does not show its graph, so `in_place` on an output of its argument's shape is taken at your
/// word.
inline Result<Module> wrap_onnxruntime(std::shared_ptr<Ort::Session> session) {
  using namespace detail;
  if (!session || static_cast<OrtSession*>(*session) == nullptr) {
    return Error(ErrorCode::malformed, "wrap_onnxruntime: expected a session, got null");
  }
  return module_of("ONNX model", trying_ort([&] {
                     const Ref model(new Box<OrtModel>(std::move(session)));
                     model->value.describe();
                     return ort_callee(model);
                   }));
}

inline Result<Module> wrap_onnxruntime(Ort::Session&& session) {
  return wrap_onnxruntime(std::make_shared<Ort::Session>(std::move(session)));
}

/// Loads a model as a module of one function, which has the name of the model's graph. The function
/// keeps the session alive, and its results outlive it. Many threads may call it at once.
inline Result<Module> load_onnxruntime(const std::string& path,
                                       const Ort::SessionOptions& options = {}) {
  using namespace detail;
  return module_of(path, trying_ort([&]() -> Result<Callee> {
                     const Result<LocatedFile> file = locate_file(path);
                     if (!file) return failure_of(file);
                     // The check leaves its mark on the options, so this session gets its own.
                     const bool is_null = static_cast<OrtSessionOptions*>(options) == nullptr;
                     const Ort::SessionOptions own =
                         is_null ? Ort::SessionOptions() : options.Clone();
                     if (TabiError* error = check_attributes(path, own)) return Failure{error};
                     const Ref model(new Box<OrtModel>(nullptr));
                     model->value.session = std::make_shared<Ort::Session>(
                         model->value.environment->value, native_path(path).c_str(), own);
                     model->value.describe();
                     model->value.file = *file;
                     model->value.in_place = in_place_pairs(path, model->value.ports);
                     return ort_callee(model);
                   }));
}

}  // namespace tabi::inline v3
