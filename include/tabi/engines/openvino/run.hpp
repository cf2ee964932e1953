// One inference of an OpenVINO model.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/model/result_allocator.hpp"
#include "tabi/engines/model/usage.hpp"
#include "tabi/engines/openvino/model.hpp"

namespace tabi::inline v3::detail {

inline void release_ov(ov::Tensor* tensor) { delete tensor; }
using OvTensor = EngineTensor<ov::Tensor, release_ov>;

class OvFunction {
 public:
  // `signature` has the outputs that `usage` wants.
  TABI_COLD OvFunction(OvModel& model, const Signature& signature, const Usage& usage)
      : signature_(signature), allocator_(usage.declared_arrays(), signature.result_count()) {
    std::vector<u32> computed;
    for (size_t place = 0; place < usage.wanted.size(); ++place) {
      const u32 index = usage.wanted[place];
      if (results_of(table_of(signature))[place]->kind != Kind::array) continue;
      outputs_.push_back({{}, model.is_whole() ? index : computed.size(), place, {}});
      computed.push_back(index);
    }
    compiled_ = model.compiled_for(computed);
    std::set<const void*> tensors;
    for (const OvPort& port : compiled_->model.inputs()) {
      inputs_.push_back({port, port.get_element_type()});
      tensors.insert(&port.get_tensor());
    }
    for (Output& output : outputs_) {
      const OvPort& port = compiled_->model.output(output.index);
      const ov::PartialShape& shape = port.get_partial_shape();
      output.end = {port, port.get_element_type()};
      output.repeats = !tensors.insert(&port.get_tensor()).second;
      output.first_shape = shape.rank().is_static() ? shape.get_min_shape() : ov::Shape{0};
    }
  }

  TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                  TabiValue* results) const {
    return allocator_.call(context, args, results, [&] {
      return failure_of(trying_ov([&] { return infer(context, args, results); })).error;
    });
  }

 private:
  struct End {
    OvPort port;
    ov::element::Type type;
  };
  struct Output {
    End end;
    size_t index;           // in the compiled model
    size_t place;           // among the results
    ov::Shape first_shape;  // of a new tensor, which the request resizes
    bool repeats = false;   // an input or an earlier output, whose tensor it must not replace
  };

  // It shares the memory, which is row-major and the host's.
  static ov::Tensor view_of(const End& end, const DLTensor& t) {
    ov::Shape shape(t.shape, t.shape + t.ndim);
    return t.data != nullptr ? ov::Tensor(end.type, shape, address_of(t))
                             : ov::Tensor(end.type, shape);
  }

  bool may_overwrite(const Output& output, const DLTensor& t,
                     std::span<const TabiValue> args) const {
    if (compiled_->overwritable.empty()) return false;
    const std::optional<size_t>& input = compiled_->overwritable[output.index];
    return input && address_of(*args[*input].as.tensor) == address_of(t);
  }

  bool can_bind(const Output& output, const TabiValue& offer,
                std::span<const TabiValue> args) const {
    if (!is_on_offer(offer)) return false;
    const DLTensor& t = *offer.as.tensor;
    if (offer.flags == TABI_IN_PLACE && !may_overwrite(output, t, args)) return false;
    return host_can_read(t.device) && element_count(t) != 0 &&
           from_ov(output.end.type) == t.dtype &&
           output.end.port.get_partial_shape().compatible(ov::Shape(t.shape, t.shape + t.ndim));
  }

  // A request would write each call's results over the last one's, unless it is given new tensors.
  Result<void> infer(const TabiContext* context, std::span<const TabiValue> args,
                     TabiValue* results) const {
    if (TabiError* error = check_numbers("args", args_of(table_of(signature_)), args.data()))
      return Failure{error};
    std::unique_ptr<ov::InferRequest> request = compiled_->requests.take();
    if (!*request) *request = compiled_->model.create_infer_request();
    for (size_t i = 0; i < args.size(); ++i)
      request->set_tensor(inputs_[i].port, view_of(inputs_[i], *args[i].as.tensor));
    for (const Output& output : outputs_) {
      if (output.repeats) continue;
      const TabiValue& offer = results[output.place];
      request->set_tensor(output.end.port, can_bind(output, offer, args)
                                               ? view_of(output.end, *offer.as.tensor)
                                               : ov::Tensor(output.end.type, output.first_shape));
    }
    if (TabiError* error = run(*request, cancellation_in(context))) return Failure{error};
    if (TabiError* error = check_ranges(*request)) return Failure{error};
    Arena arena;
    Aliases aliases(args, context, arena);
    for (const Output& output : outputs_) {
      if (TabiError* error = read(request->get_tensor(output.end.port), output.repeats,
                                  results[output.place], context, aliases))
        return Failure{error};
    }
    compiled_->requests.give_back(std::move(request));
    if (TabiError* error = check_numbers("results", results_of(table_of(signature_)), results))
      return Failure{error};
    return {};
  }

  static TabiError* check_numbers(const char* side, Slot slots, const TabiValue* cells) {
    for (u32 i = 0; i < slots.size(); ++i) {
      if (cells[i].kind != TABI_TENSOR) continue;
      const Trail trail{nullptr, {slots, i}, nullptr};
      if (TabiError* error = check_narrowing(*cells[i].as.tensor, {side, &trail})) return error;
    }
    return nullptr;
  }

  TabiError* check_ranges(ov::InferRequest& request) const {
    if (compiled_->ranges.empty()) return nullptr;
    const ov::Tensor peaks = request.get_tensor(compiled_->model.outputs().back());
    return compiled_->ranges.check(peaks.data<f32>());
  }

  TabiError* run(ov::InferRequest& request, const TabiCancellation* cancellation) const {
    if (cancellation == nullptr) return failure_of(compiled_->infer(request)).error;
    bool stopped = false;
    TabiError* error = compiled_->watchdog.thread().watch(
        *cancellation,
        [&] { return failure_of(trying_ov([&] { return compiled_->infer(request); })).error; },
        [&] { stopped = true, request.cancel(); });
    return error == nullptr && stopped ? cancelled() : error;
  }

  static TabiError* read(const ov::Tensor& tensor, bool repeats, TabiValue& out,
                         const TabiContext* context, Aliases& aliases) {
    const ov::Shape& own = tensor.get_shape();
    DLTensor t = blank_tensor(cpu(), from_ov(tensor.get_element_type()),
                              {reinterpret_cast<const i64*>(own.data()), own.size()});
    if (const Defect defect = shape_defect(t); defect != Defect::none)
      return refuse_tensor(defect, t);
    t.data = const_cast<void*>(tensor.data());
    if (repeats) {
      Cell copy;
      TabiError* error = duplicate(copy, from_abi(context), t);
      return copy.leak_to(out), error;
    }
    const TabiValue offer = out;
    const bool in_offer = is_on_offer(offer) && t.data == address_of(*offer.as.tensor);
    if (in_offer && same_shape(t, *offer.as.tensor)) return take_offer(out), nullptr;
    if (TabiError* error = OvTensor::make(out, t, 0, new ov::Tensor(tensor), nullptr)) return error;
    return in_offer ? detach(out, offer, context)
                    : aliases.separate(out, [](const TabiValue& /*arg*/) { return false; });
  }

  Signature signature_;
  ResultAllocator allocator_;
  std::shared_ptr<OvCompiled> compiled_;
  std::vector<End> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace tabi::inline v3::detail
