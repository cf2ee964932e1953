// One run of a session.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "tabi/engines/onnxruntime/device.hpp"
#include "tabi/engines/onnxruntime/shapes.hpp"
#include "tabi/engines/onnxruntime/values.hpp"

namespace tabi::inline v3::detail {

class OrtRun {
 public:
  OrtRun(const OrtFunction& function, const TabiContext* context, std::span<const TabiValue> args,
         TabiValue* results)
      : function_(function),
        model_(function.model->value),
        context_(context),
        args_(args),
        results_(results) {}
  OrtRun(const OrtRun&) = delete;
  OrtRun& operator=(const OrtRun&) = delete;
  ~OrtRun() {
    for (OrtValue* value : values_) api_.ReleaseValue(value);
  }

  TabiError* run() {
    const GraphTurn turn(model_, no_graph);
    if (model_.in_place) decline_unsafe_offers();
    has_device_args_ =
        is_set(model_.device) && !host_can_read(first_device(args_.data(), args_.size()));
    const bool binds = has_device_args_ || (function_.wants_device && is_set(model_.device)) ||
                       !for_all(function_.outputs.size(),
                                [this](size_t i) { return !can_bind(function_.outputs[i]); });
    TabiError* error = binds ? run_bound() : run_plain();
    for (const auto& [repeat, first] : function_.repeats) {
      if (error == nullptr) error = copy(results_[first], results_[repeat]);
    }
    return error;
  }

  // Whether a binding made now serves every run: it must copy nothing, and leave nothing to read.
  bool can_stay_bound() const {
    const auto is_read_in_place = [this](size_t i) {
      const Port& port = model_.ports.inputs[i];
      return args_[i].kind == TABI_NULL ||
             (args_[i].kind == TABI_TENSOR && port.form == Port::Form::numbers &&
              (model_.on_host || (i < model_.input_on_device.size() && model_.input_on_device[i] &&
                                  same_device(args_[i].as.tensor->device, model_.device))));
    };
    return for_all(args_.size(), is_read_in_place) &&
           function_.outputs.size() == function_.graph.result_count() &&
           std::ranges::all_of(function_.outputs, [this](const OrtOutput& output) {
             return can_bind(output) && !is_unsafe(output);
           });
  }

  // Takes every offer, if `can_stay_bound`.
  TabiError* bind_all(OrtBinding& binding) const {
    bool all_bound = true;
    TabiError* error = bind_inputs(binding);
    if (error == nullptr) error = bind_outputs(binding, all_bound);
    for (size_t i = 0; error == nullptr && i < function_.outputs.size(); ++i)
      take_offer(results_[function_.outputs[i].place]);
    return error;
  }

  // For a prepared call, whose addresses never change. To capture a graph the session runs it more
  // than once, so a call that writes in place gets none.
  void allow_graph() {
    const bool is_repeatable = std::ranges::none_of(
        function_.outputs,
        [this](const OrtOutput& output) { return results_[output.place].flags == TABI_IN_PLACE; });
    if (is_set(model_.device)) graph_ = is_repeatable ? new_graph_id() : no_graph;
    if (graph_ != no_graph) model_.may_have_graphs = true;
  }

  TabiError* run_prepared(const OrtBinding& binding) const {
    const GraphTurn turn(model_, graph_);
    TabiError* error = wait_for_arguments(model_.device, context_);
    return error != nullptr ? error : run(binding);
  }

 private:
  TabiError* run(const OrtBinding& binding) const {
    return start([&](const OrtRunOptions* options) {
      return api_.RunWithBinding(*model_.session, options, binding.io);
    });
  }

  // The caller then copies the result over its argument, once the run is over.
  void decline_unsafe_offers() const {
    for (const OrtOutput& output : function_.outputs) {
      if (is_unsafe(output)) set_null(results_[output.place]);
    }
  }

  TABI_INLINE bool is_unsafe(const OrtOutput& output) const {
    const TabiValue& offer = results_[output.place];
    return model_.in_place && offer.flags == TABI_IN_PLACE && is_on_offer(offer) &&
           std::ranges::none_of(output.overwritable, [&](size_t input) {
             return args_[input].kind == TABI_TENSOR &&
                    address_of(*args_[input].as.tensor) == address_of(*offer.as.tensor);
           });
  }

  TabiError* run_plain() {
    const size_t outputs = function_.outputs.size();
    auto** names = arena_.take<const char*>(args_.size());
    auto** values = arena_.take<OrtValue*>(outputs + args_.size());
    if (names == nullptr || values == nullptr) return no_memory();
    for (size_t i = 0; i < outputs; ++i) values[i] = nullptr;
    const OrtWriter writer(function_);
    size_t count = 0;
    for (size_t i = 0; i < args_.size(); ++i) {
      values_ = {values, outputs + count};
      if (args_[i].kind == TABI_NULL) continue;
      if (TabiError* error = writer.argument(i, args_[i], values[outputs + count])) return error;
      names[count++] = model_.ports.inputs[i].name.c_str();
    }
    values_ = {values, outputs + count};
    TabiError* error = start([&](const OrtRunOptions* options) {
      return api_.Run(*model_.session, options, names, values + outputs, count,
                      function_.names.data(), outputs, values);
    });
    return error != nullptr ? error : read(values);
  }

  TabiError* read(OrtValue** values) {
    OrtReader reader(function_, context_, aliases_);
    for (const OrtOutput& output : function_.outputs) {
      if (TabiError* error = reader.output(output, *values++, results_[output.place])) return error;
    }
    return nullptr;
  }

  // `run(options)` gives a status.
  template <class Run>
  TABI_INLINE TabiError* start(const Run& run) const {
    auto* given = run_options_in<Ort::RunOptions>(context_);
    Ort::RunOptions for_device(nullptr);
    if (is_set(model_.device)) [[unlikely]] {
      if (given == nullptr) given = &(for_device = Ort::RunOptions());
      if (TabiError* error = choose_graph(*given, given == &for_device ? graph_ : no_graph))
        return error;
    }
    const TabiCancellation* cancellation = cancellation_in(context_);
    if (cancellation == nullptr)
      return error_of(run(given != nullptr ? static_cast<OrtRunOptions*>(*given) : nullptr));
    const Ort::RunOptions own = given != nullptr ? Ort::RunOptions(nullptr) : Ort::RunOptions();
    OrtRunOptions* options = given != nullptr ? *given : own;
    bool terminated = false;
    TabiError* error = model_.watchdog.thread().watch(
        *cancellation, [&] { return error_of(run(options)); },
        [&] { terminated = Ort::Status(api_.RunOptionsSetTerminate(options)).IsOK(); });
    if (terminated) const Ort::Status ignored(api_.RunOptionsUnsetTerminate(options));
    return error;
  }

  // With I/O binding

  TABI_INLINE bool can_bind(const OrtOutput& output) const {
    const TabiValue& offer = results_[output.place];
    return is_on_offer(offer) && !output.is_input && !output.port->optional &&
           (host_can_read(offer.as.tensor->device) ||
            same_device(offer.as.tensor->device, model_.device)) &&
           element_count(*offer.as.tensor) != 0 &&
           has_declared_shape(results_of(table_of(function_.graph))[output.place],
                              *offer.as.tensor);
  }

  TABI_OUTLINE TabiError* run_bound() {
    std::unique_ptr<OrtBinding> binding =
        function_.bindings->take(model_, function_.outputs.size());
    bool all_bound = true;
    // Binding may copy an argument already.
    TabiError* error = wait_for_arguments(model_.device, context_);
    if (error == nullptr) error = bind_inputs(*binding);
    if (error == nullptr) error = bind_outputs(*binding, all_bound);
    // It copies on a stream that the run does not wait for.
    if (error == nullptr && is_set(model_.device)) error = finish_copies(model_.device);
    if (error == nullptr) error = run(*binding);
    if (error != nullptr) return error;
    if (all_bound) {
      for (const OrtOutput& output : function_.outputs) take_offer(results_[output.place]);
    } else {
      error = read_bound(*binding);
    }
    if (error == nullptr) function_.bindings->give_back(std::move(binding));
    return error;
  }

  TabiError* bind_inputs(OrtBinding& binding) const {
    for (size_t i = 0; i < args_.size(); ++i) {
      BoundBuffer& bound = binding.inputs[i];
      const TabiValue& cell = args_[i];
      if (cell.kind == TABI_TENSOR ? bound.is(*cell.as.tensor)
                                   : cell.kind == TABI_NULL && !bound.is_bound())
        continue;
      if (cell.kind == TABI_NULL) {
        // No one name can be unbound.
        api_.ClearBoundInputs(binding.io);
        binding.inputs.assign(args_.size(), {});
        return bind_inputs(binding);
      }
      OrtValue* made = nullptr;
      if (TabiError* error = OrtWriter(function_).argument(i, cell, made)) return error;
      const Ort::Value value(made);
      if (TabiError* error =
              error_of(api_.BindInput(binding.io, model_.ports.inputs[i].name.c_str(), value)))
        return error;
      // For a device, binding copies the data as it is then.
      cell.kind == TABI_TENSOR&& model_.on_host ? bound.set(*cell.as.tensor) : bound.set_other();
    }
    return nullptr;
  }

  TabiError* bind_outputs(OrtBinding& binding, bool& all_bound) const {
    for (size_t i = 0; i < function_.outputs.size(); ++i) {
      const TabiValue& offer = results_[function_.outputs[i].place];
      if (is_on_offer(offer) && binding.outputs[i].is(*offer.as.tensor)) continue;
      const bool has_buffer = can_bind(function_.outputs[i]);
      all_bound = all_bound && has_buffer;
      if (!has_buffer && binding.outputs[i].is_open_on(place_for(i))) continue;
      if (TabiError* error =
              has_buffer ? bind_buffer(binding, i, *offer.as.tensor) : leave_open(binding, i))
        return error;
    }
    return nullptr;
  }

  TabiError* bind_buffer(OrtBinding& binding, size_t output, const DLTensor& t) const {
    OrtValue* made = nullptr;
    if (TabiError* error = wrap_for_ort(api_, model_, t, made)) return error;
    const Ort::Value value(made);
    binding.outputs[output].set(t);
    return error_of(api_.BindOutput(binding.io, function_.names[output], value));
  }

  // Results stay on the device if they are declared so, or may and an argument is there.
  const OrtMemoryInfo* place_for(size_t index) const {
    const OrtOutput& output = function_.outputs[index];
    const bool stays = is_set(model_.device) && output.port->form == Port::Form::numbers &&
                       !output.port->in_sequence &&
                       (output.device == DeviceRule::cuda ||
                        (output.device == DeviceRule::any && has_device_args_));
    return stays ? model_.device_memory : model_.host;
  }

  TabiError* leave_open(OrtBinding& binding, size_t output) const {
    binding.outputs[output].set_other(place_for(output));
    return error_of(
        api_.BindOutputToDevice(binding.io, function_.names[output], place_for(output)));
  }

  // The binding must let go of what the session has allocated, or the next run would write to it.
  TABI_OUTLINE TabiError* read_bound(OrtBinding& binding) {
    const size_t count = function_.outputs.size();
    auto** values = arena_.take<OrtValue*>(count);
    if (values == nullptr) return no_memory();
    const Result<void> got = trying_ort([&]() -> Result<void> {
      std::vector<Ort::Value> outputs = binding.io.GetOutputValues();
      for (size_t i = 0; i < count; ++i) values[i] = outputs.at(i).release();
      values_ = {values, count};
      return {};
    });
    TabiError* error = failure_of(got).error;
    for (size_t i = 0; error == nullptr && i < count; ++i) {
      if (binding.outputs[i].is_open_on(place_for(i))) error = leave_open(binding, i);
    }
    return error != nullptr ? error : read(values);
  }

  // So that a write to one result does not show in another.
  TABI_OUTLINE TabiError* copy(const TabiValue& from, TabiValue& out) const {
    if (from.kind == TABI_TENSOR) {
      Cell made;
      TabiError* error = duplicate(made, from_abi(context_), *from.as.tensor);
      return made.leak_to(out), error;
    }
    if (!is_container(from)) return Cell::share(from).leak_to(out), nullptr;
    if (!new_container(out, from.kind, from.as.list->size)) return no_memory();
    for (size_t i = 0; i < from.as.list->size; ++i) {
      if (TabiError* error = copy(from.as.list->items[i], out.as.list->items[i])) return error;
    }
    return nullptr;
  }

  const OrtApi& api_ = Ort::GetApi();
  const OrtFunction& function_;
  const OrtModel& model_;
  const TabiContext* context_;
  std::span<const TabiValue> args_;
  TabiValue* results_;
  bool has_device_args_ = false;
  int graph_ = no_graph;
  std::span<OrtValue*> values_;  // to release
  Arena arena_;
  Aliases aliases_{args_, context_, arena_};
};

inline TabiError* OrtFunction::prepare(const TabiContext* context, std::span<const TabiValue> args,
                                       TabiValue* results, TabiPrepared** prepared) const {
  struct Prepared {
    Prepared(const OrtFunction& function, const TabiContext* context,
             std::span<const TabiValue> args, TabiValue* results)
        : call(function, context, args, results),
          binding(function.model->value, function.outputs.size()) {}

    OrtRun call;
    OrtBinding binding;
  };
  Ref box(new Box<Prepared, TabiPrepared>(*this, context, args, results));
  if (!box->value.call.can_stay_bound()) return TABI_DECLINED;
  box->value.call.allow_graph();
  if (TabiError* error = box->value.call.bind_all(box->value.binding)) return error;
  box->state = &box->value;
  box->run = [](void* state) {
    const auto& self = *static_cast<const Prepared*>(state);
    return guarded([&self] { return self.call.run_prepared(self.binding); });
  };
  return *prepared = box.leak(), nullptr;
}

inline TabiError* OrtFunction::call(const TabiContext* context, std::span<const TabiValue> args,
                                    TabiValue* results) const {
  return allocator.call(context, args, results,
                        [&] { return OrtRun(*this, context, args, results).run(); });
}

}  // namespace tabi::inline v3::detail
