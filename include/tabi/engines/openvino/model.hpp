// OpenVINO's element types and ports, and a model that is compiled for the outputs that are wanted.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <openvino/runtime/core.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/engines/model/pool.hpp"
#include "tabi/engines/model/ports.hpp"
#include "tabi/engines/model/watchdog.hpp"
#include "tabi/engines/openvino/ranges.hpp"

namespace tabi::inline v3::detail {

// Runs code of OpenVINO's, which throws.
template <class Body>
auto trying_ov(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const ov::Exception& error) {
    return Failure{fail(ErrorCode::failed, Text() << "OpenVINO: " << EscapedLines{error.what()})};
  }
}

struct OvType {
  ov::element::Type_t own;
  DType dtype;
};

// OpenVINO packs its other narrow types in another order than DLPack.
TABI_HIDDEN inline constexpr OvType ov_types[] = {
    {ov::element::Type_t::f32, {kDLFloat, 32}},
    {ov::element::Type_t::i64, {kDLInt, 64}},
    {ov::element::Type_t::i32, {kDLInt, 32}},
    {ov::element::Type_t::f16, {kDLFloat, 16}},
    {ov::element::Type_t::bf16, {kDLBfloat, 16}},
    {ov::element::Type_t::f64, {kDLFloat, 64}},
    {ov::element::Type_t::boolean, {kDLBool, 8}},
    {ov::element::Type_t::i8, {kDLInt, 8}},
    {ov::element::Type_t::i16, {kDLInt, 16}},
    {ov::element::Type_t::i4, {kDLInt, 4}},
    {ov::element::Type_t::u8, {kDLUInt, 8}},
    {ov::element::Type_t::u16, {kDLUInt, 16}},
    {ov::element::Type_t::u32, {kDLUInt, 32}},
    {ov::element::Type_t::u64, {kDLUInt, 64}},
    {ov::element::Type_t::u4, {kDLUInt, 4}},
    {ov::element::Type_t::f8e4m3, {code_f8e4m3fn, 8}},
    {ov::element::Type_t::f8e5m2, {code_f8e5m2, 8}},
    {ov::element::Type_t::f8e8m0, {code_f8e8m0fnu, 8}},
    {ov::element::Type_t::f4e2m1, {code_f4e2m1fn, 4}}};

// Of no bits if tabi has none like it.
inline DType from_ov(ov::element::Type type) {
  for (const OvType& each : ov_types) {
    if (each.own == type) return each.dtype;
  }
  return {};
}

using OvPort = ov::Output<const ov::Node>;

// A port may have several names, of which it takes one that the caller has declared. Each dim of an
// input that has a range gets a name, by which the signature bounds it.
TABI_COLD Port port_from(const OvPort& own, bool is_input, const std::set<std::string>& declared) {
  Port port;
  port.name = own.get_names().empty() ? own.get_node()->get_friendly_name() : own.get_any_name();
  for (const std::string& name : own.get_names()) {
    if (!declared.contains(port.name) && declared.contains(name)) port.name = name;
  }
  port.dtype = from_ov(own.get_element_type());
  if (port.dtype.bits == 0) port.obstacle = "a tensor of " + own.get_element_type().get_type_name();
  const ov::PartialShape& shape = own.get_partial_shape();
  port.any_rank = shape.rank().is_dynamic();
  for (size_t axis = 0; !port.any_rank && axis < shape.size(); ++axis) {
    const ov::Dimension& own_dim = shape[static_cast<std::ptrdiff_t>(axis)];
    PortDim& dim = port.dims.emplace_back();
    if (own_dim.is_static()) {
      dim.extent = own_dim.get_length();
    } else if (is_input && (own_dim.get_min_length() > 0 || own_dim.get_max_length() >= 0)) {
      dim = {dynamic, port.name + '_' + std::to_string(axis), own_dim.get_min_length(),
             own_dim.get_max_length() >= 0 ? own_dim.get_max_length() : INT64_MAX};
    }
  }
  if (port.dims.size() > max_rank)
    port.obstacle = "a tensor of rank " + std::to_string(port.dims.size());
  return port;
}

// A request's variables would pass from one caller to the next.
inline TabiError* refuse_stateful() {
  return fail(ErrorCode::unsupported,
              Text() << "the model must keep no state between calls, found variables; "
                        "export it with its cache as inputs and outputs");
}

// The input that a result may be written over: one that nothing reads but the scatter which makes
// the result. Other nodes may use their output's memory before they have read their inputs.
TABI_COLD std::optional<size_t> overwritable_input(const ov::Model& model, const ov::Node& result) {
  const ov::Node& maker = *result.get_input_node_ptr(0);
  if (!std::string_view(maker.get_type_name()).starts_with("Scatter")) return std::nullopt;
  const auto data = ov::as_type_ptr<ov::op::v0::Parameter>(maker.get_input_node_shared_ptr(0));
  const auto reads = [](const ov::Input<ov::Node>& use) {
    return std::string_view(use.get_node()->get_type_name()) != "ShapeOf";
  };
  if (!data || std::ranges::count_if(data->get_output_target_inputs(0), reads) != 1)
    return std::nullopt;
  return static_cast<size_t>(model.get_parameter_index(data));
}

// With one thread, the CPU plugin's `infer` drops an exception and keeps the task that threw it. A
// device such as HETERO does not say how many threads there are behind it.
TABI_COLD bool infer_reports_errors(const ov::CompiledModel& model) {
  return std::ranges::count(model.get_property(ov::supported_properties),
                            ov::inference_num_threads.name()) != 0 &&
         model.get_property(ov::inference_num_threads) > 1;
}

struct OvCompiled {
  explicit OvCompiled(ov::CompiledModel its_model) : model(std::move(its_model)) {}

  Result<void> infer(ov::InferRequest& request) const {
    if (infers_here) return request.infer(), Result<void>();
    if (!home.is_current()) {
      return Error(ErrorCode::unsupported,
                   "the model runs on a thread of OpenVINO's, which a child of fork() lacks; load "
                   "it after the fork");
    }
    request.start_async();
    request.wait();
    return {};
  }

  ov::CompiledModel model;
  bool infers_here = infer_reports_errors(model);
  HomeProcess home;
  RangeChecks ranges;                               // which has the last output, unless it is empty
  std::vector<std::optional<size_t>> overwritable;  // for each output, if tabi has seen the graph
  Pool<ov::InferRequest> requests;
  Watchdog watchdog;
};

class OvModel {
 public:
  OvModel(std::shared_ptr<const ov::Model> model, std::string device, ov::AnyMap properties)
      : inputs(model->inputs()),
        outputs(model->outputs()),
        model_(std::move(model)),
        device_(std::move(device)),
        properties_(std::move(properties)) {
    // OpenVINO's own default is to compute in 16 bits wherever the processor can.
    properties_.insert(ov::hint::execution_mode(ov::hint::ExecutionMode::ACCURACY));
  }
  explicit OvModel(const ov::CompiledModel& compiled)
      : inputs(compiled.inputs()), outputs(compiled.outputs()), whole_(compiled) {}

  // One for the process, because each loads its plugins anew.
  TABI_HIDDEN static ov::Core& core() {
    static auto& only = *new ov::Core;
    return only;
  }

  // Whether what `compiled_for` gives has all the outputs, and not only those that were asked for.
  bool is_whole() const { return static_cast<bool>(whole_); }

  TABI_COLD std::shared_ptr<OvCompiled> compiled_for(const std::vector<u32>& wanted) {
    // A request still points to the outputs of its last call, so it serves only callers that
    // replace the same ones.
    const std::lock_guard lock(mutex_);
    std::shared_ptr<OvCompiled>& made = compiled_[wanted];
    if (made) return made;
    if (whole_) return made = std::make_shared<OvCompiled>(whole_);
    const std::shared_ptr<ov::Model> copy = model_->clone();
    ov::ResultVector kept;
    for (const u32 output : wanted) kept.push_back(copy->get_results()[output]);
    const auto part =
        std::make_shared<ov::Model>(kept, copy->get_parameters(), copy->get_friendly_name());
    part->get_rt_info() = copy->get_rt_info();
    RangeChecks ranges(*part);
    made = std::make_shared<OvCompiled>(core().compile_model(part, device_, properties_));
    made->ranges = std::move(ranges);
    for (const auto& result : kept)
      made->overwritable.push_back(overwritable_input(*part, *result));
    return made;
  }

  const std::vector<OvPort> inputs;
  const std::vector<OvPort> outputs;

 private:
  std::shared_ptr<const ov::Model> model_;
  std::string device_;
  ov::AnyMap properties_;
  ov::CompiledModel whole_;
  std::mutex mutex_;
  std::map<std::vector<u32>, std::shared_ptr<OvCompiled>> compiled_;
};

}  // namespace tabi::inline v3::detail
