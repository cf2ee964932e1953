// OpenVINO's models as tabi's modules. docs/engines.md is the guide.
#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "tabi/core/path.hpp"
#include "tabi/engines/openvino/run.hpp"

namespace tabi::inline v3 {
namespace detail {

inline Ports ports_of(const OvModel& model, const std::set<std::string>& declared) {
  Ports ports;
  for (const OvPort& own : model.inputs) ports.inputs.push_back(port_from(own, true, declared));
  for (const OvPort& own : model.outputs) ports.outputs.push_back(port_from(own, false, declared));
  return ports;
}

// A model as it is listed. Binding gives the function to call.
struct OvListed {
  static TabiError* call(const TabiContext* /*context*/, std::span<const TabiValue> /*args*/,
                         TabiValue* /*results*/) {
    return fail(ErrorCode::unsupported,
                Text() << "an OpenVINO model must be bound before it is called");
  }

  std::shared_ptr<OvModel> model;
};

inline Result<Callee> fit_ov(const Callee& callee, std::string_view declared) {
  OvModel& model = *state_of<OvListed>(callee).model;
  std::set<std::string> names;
  if (const Result<Signature> parsed = parse_signature(declared)) {
    const Table& table = table_of(*parsed);
    for (u32 i = 0; i < table.sizes.nodes; ++i) names.emplace(table.string(table.nodes[i].name));
  }
  const Ports ports = ports_of(model, names);
  const Result<Usage> usage = Usage::of(PortSignature(true).of(ports).value(), declared);
  if (!usage) return failure_of(usage);
  if (TabiError* error = usage->check_obstacles(ports)) return Failure{error};
  const Signature whole = PortSignature().of(ports).value();
  const std::string name(callee.name());
  // It is about to be refused, so nothing is compiled for it.
  if (!usage->agrees) return engine_callee(OvListed{}, name, &whole, whole.result_count(), 0);
  const Signature signature = only_results(table_of(whole), usage->wanted);
  const auto compile = [&] {
    return engine_callee(OvFunction(model, signature, *usage), name, &signature,
                         signature.result_count(), 0);
  };
  return guarded([&] { return trying_ov(compile); },
                 [](TabiError* error) { return Failure{error}; });
}

inline Result<Callee> ov_callee(std::shared_ptr<OvModel> model, const std::string& name) {
  const Result<Signature> signature = PortSignature().of(ports_of(*model, {}));
  if (!signature) return unusable(name, signature.error());
  return engine_callee(OvListed{std::move(model)}, name, &*signature, signature->result_count(), 0,
                       fit_ov);
}

inline Result<Callee> ov_callee(const std::shared_ptr<const ov::Model>& model,
                                const std::string& device, const ov::AnyMap& properties) {
  if (!model->get_variables().empty()) return Failure{refuse_stateful()};
  return ov_callee(std::make_shared<OvModel>(model, device, properties),
                   model->get_friendly_name());
}

// A model is a file, with its weights beside it if it is an .xml; or a folder, as a SavedModel is.
inline TabiError* check_model_files(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path model = is_path(path) ? native_path(path) : fs::path();
  const bool is_folder = fs::is_directory(model, ignored);
  if (TabiError* error = is_folder ? nullptr : check_file(path)) return error;
  if (!is_folder && model.extension() != ".xml") return nullptr;
  const fs::path part =
      is_folder ? model / "saved_model.pb" : fs::path(model).replace_extension(".bin");
  TabiError* error = fs::exists(part, ignored) ? check_file(text_of(part)) : nullptr;
  return error != nullptr ? fail_in(text_of(part.filename()), error) : nullptr;
}

}  // namespace detail

/// This is `load_openvino` for a model of your own. It takes a clone, so later changes to the model
/// do not show.
inline Result<Module> wrap_openvino(const std::shared_ptr<const ov::Model>& model,
                                    const std::string& device = "CPU",
                                    const ov::AnyMap& properties = {}) {
  using namespace detail;
  if (!model) return Error(ErrorCode::malformed, "wrap_openvino: expected a model, got null");
  return module_of("OpenVINO model",
                   trying_ov([&] { return ov_callee(model->clone(), device, properties); }));
}

/// Loads any file or folder that OpenVINO reads, such as an `.xml` beside its `.bin`, as a module
/// of one function with the model's name. Binding compiles the model for `device`, once for each
/// set of outputs that callers declare, and in full precision unless `properties` ask for less.
/// Many threads may call it at once. Fails with `unsupported` for a model that keeps state between
/// calls. A call fails with `range` for a number that OpenVINO's narrower types cannot hold, and
/// binding fails with `unsupported` for an integer operator that tabi cannot check.
inline Result<Module> load_openvino(const std::string& path, const std::string& device = "CPU",
                                    const ov::AnyMap& properties = {}) {
  using namespace detail;
  return module_of(path, trying_ov([&]() -> Result<Callee> {
                     if (TabiError* error = check_model_files(path)) return Failure{error};
                     return ov_callee(OvModel::core().read_model(path), device, properties);
                   }));
}

/// Takes a model that is compiled already, and so computes all its outputs. Its function is named
/// `main`. Its graph is out of sight, so only its arguments and results are checked for `range`.
inline Result<Module> wrap_openvino(ov::CompiledModel compiled) {
  using namespace detail;
  if (!compiled) return Error(ErrorCode::malformed, "wrap_openvino: expected a model, got null");
  return module_of("OpenVINO model", trying_ov([&]() -> Result<Callee> {
                     if (!compiled.create_infer_request().query_state().empty())
                       return Failure{refuse_stateful()};
                     return ov_callee(std::make_shared<OvModel>(compiled), "main");
                   }));
}

}  // namespace tabi::inline v3
