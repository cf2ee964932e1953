// ONNX Runtime's sessions as tabi's modules. docs/onnxruntime.md is the guide.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "tabi/core/path.hpp"
#include "tabi/engines/onnxruntime/inference.hpp"
#include "tabi/engines/onnxruntime/run.hpp"
#include "tabi/hosts/onnxruntime/ops.hpp"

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

// `open(model, own)` makes the session, from options that are its alone.
template <class Open>
Result<Callee> load_ort(const OnnxSource& source, const Ort::SessionOptions& options,
                        const Open& open) {
  return trying_ort([&]() -> Result<Callee> {
    // The check leaves its mark on the options.
    const bool is_null = static_cast<OrtSessionOptions*>(options) == nullptr;
    Ort::SessionOptions own = is_null ? Ort::SessionOptions() : options.Clone();
    if (TabiError* error = check_attributes(source, own)) return Failure{error};
    const Ref box(new Box<OrtModel>(nullptr));
    OrtModel& model = box->value;
    model.session = std::make_shared<Ort::Session>(open(model, own));
    model.describe();
    model.file = source.file;
    model.in_place = in_place_pairs(source, model.ports);
    return ort_callee(box);
  });
}

// Throws as the C++ API does.
inline Ort::Session session_from_bytes(OrtModel& model, const OnnxSource& source,
                                       Ort::SessionOptions& own) {
  // With no folder, ONNX Runtime would look in the working one. No system can have this one.
  const std::string nowhere = "/dev/null/<no folder>";
  std::string folder = own.GetConfigEntryOrDefault(external_folder_key, "");
  if (folder.empty()) own.AddConfigEntry(external_folder_key, (folder = nowhere).c_str());
  // With this, a session in ONNX Runtime's own format would go on reading the bytes.
  const char* const borrows = "session.use_ort_model_bytes_directly";
  if (own.GetConfigEntryOrDefault(borrows, "0") != "0") own.AddConfigEntry(borrows, "0");
  const char* const borrows_weights = "session.use_ort_model_bytes_for_initializers";
  if (own.GetConfigEntryOrDefault(borrows_weights, "0") != "0")
    own.AddConfigEntry(borrows_weights, "0");
  // To do this later would take a lasting copy of the weights.
  std::call_once(model.infers, [&] { model.inferred = inferred_outputs(model, source, folder); });
  try {
    return {model.environment->value, source.bytes.data(), source.bytes.size(), own};
  } catch (const Ort::Exception& error) {
    if (std::string_view(error.what()).find("<no folder>") == std::string_view::npos) throw;
    throw Ort::Exception(std::string("the model has external data, so load it by its path, or name "
                                     "the data's folder in the config entry \"") +
                             external_folder_key + '"',
                         ORT_NO_SUCHFILE);
  }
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
  const Result<LocatedFile> file = locate_file(path);
  if (!file) return module_of(path, failure_of(file));
  return module_of(path,
                   load_ort({*file, {}}, options, [&](OrtModel& model, Ort::SessionOptions& own) {
                     return Ort::Session(model.environment->value, native_path(path).c_str(), own);
                   }));
}

/// Does the same for a model in memory. The bytes need not outlive the call. External data is never
/// looked for in the working folder: the options must give it, or name its folder in the config
/// entry `session.model_external_initializers_file_folder_path`. Fails with `limit` for 2 GiB or
/// more.
inline Result<Module> load_onnxruntime(std::span<const std::byte> bytes,
                                       const Ort::SessionOptions& options = {}) {
  using namespace detail;
  const OnnxSource source{{}, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
  // ONNX Runtime would take the size for an int.
  TabiError* error = bytes.size() > INT32_MAX
                         ? fail(ErrorCode::limit, Text() << "must be at most " << INT32_MAX
                                                         << " bytes, found " << bytes.size())
                         : check_not_lfs_pointer(source.bytes);
  if (error != nullptr) return module_of("ONNX model", Failure{error});
  return module_of("ONNX model",
                   load_ort(source, options, [&](OrtModel& model, Ort::SessionOptions& own) {
                     return session_from_bytes(model, source, own);
                   }));
}

}  // namespace tabi::inline v3
