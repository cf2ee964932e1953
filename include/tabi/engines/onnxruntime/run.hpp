// One run of a session: cells into ONNX Runtime's values, and back.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/onnxruntime/session.hpp"

namespace tabi::inline v2::detail {

inline void release_ort(OrtValue* value) { Ort::GetApi().ReleaseValue(value); }
using OrtTensor = EngineTensor<OrtValue, release_ort>;

struct OrtFunction {
  TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                  TabiValue* results) const;

  Ref<Box<OrtModel>> model;
  std::vector<const char*> outputs;
};

class OrtRun {
 public:
  OrtRun(const OrtFunction& function, const TabiContext* context, std::span<const TabiValue> args,
         TabiValue* results)
      : function_(function),
        model_(function.model->value),
        args_(args),
        results_(results, function.outputs.size()),
        aliases_(args, context, arena_) {}
  OrtRun(const OrtRun&) = delete;
  OrtRun& operator=(const OrtRun&) = delete;
  ~OrtRun() {
    for (OrtValue* value : values_) api_.ReleaseValue(value);
  }

  TabiError* run() {
    auto** names = arena_.take<const char*>(args_.size());
    auto** values = arena_.take<OrtValue*>(results_.size() + args_.size());
    if (names == nullptr || values == nullptr) return no_memory();
    bool offered = false;
    for (size_t i = 0; i < results_.size(); ++i) {
      values[i] = nullptr;
      offered = offered || can_bind(results_[i]);
    }
    values_ = {values, results_.size()};
    OrtValue** inputs = values + results_.size();
    size_t count = 0;
    for (size_t i = 0; i < args_.size(); ++i) {
      if (args_[i].kind == TABI_NULL) continue;
      if (TabiError* error = args_[i].kind == TABI_LIST
                                 ? sequence(i, inputs[count])
                                 : tensor(*args_[i].as.tensor, inputs[count]))
        return error;
      names[count++] = model_.inputs[i].c_str();
      values_ = {values, results_.size() + count};
    }

    TabiError* error = offered
                           ? run_bound({names, count}, inputs)
                           : error_of(api_.Run(*model_.session, nullptr, names, inputs, count,
                                               function_.outputs.data(), results_.size(), values));
    for (size_t i = 0; error == nullptr && i < results_.size(); ++i)
      error = read(values[i], results_[i]);
    return error;
  }

 private:
  static bool can_bind(const TabiValue& result) {
    return is_on_offer(result) && host_can_read(result.as.tensor->device) &&
           element_count(*result.as.tensor) != 0;
  }

  TabiError* tensor(const DLTensor& t, OrtValue*& out) const {
    return error_of(api_.CreateTensorWithDataAsOrtValue(
        model_.host, address_of(t), static_cast<size_t>(byte_count(t, 0)), t.shape,
        static_cast<size_t>(t.ndim), to_onnx(t.dtype), &out));
  }

  TabiError* sequence(size_t arg, OrtValue*& out) const {
    const TabiList& list = *args_[arg].as.list;
    if (list.size == 0) {
      return refuse_at(
          ErrorCode::unsupported, Text() << "args." << Escaped{model_.inputs[arg]},
          Text() << "must have an item, because ONNX Runtime cannot make an empty sequence");
    }
    std::vector<Ort::Value> held;
    std::vector<const OrtValue*> items;
    held.reserve(list.size);
    for (size_t i = 0; i < list.size; ++i) {
      OrtValue* item = nullptr;
      if (TabiError* error = tensor(*list.items[i].as.tensor, item)) return error;
      items.push_back(held.emplace_back(item));
    }
    return error_of(api_.CreateValue(items.data(), items.size(), ONNX_TYPE_SEQUENCE, &out));
  }

  // The session writes to the buffers on offer.
  TABI_OUTLINE TabiError* run_bound(std::span<const char*> names, OrtValue* const* inputs) {
    const Result<void> done = trying_ort([&]() -> Result<void> {
      Ort::IoBinding binding(*model_.session);
      for (size_t i = 0; i < names.size(); ++i)
        Ort::ThrowOnError(api_.BindInput(binding, names[i], inputs[i]));
      for (size_t i = 0; i < results_.size(); ++i) {
        if (!can_bind(results_[i])) {
          binding.BindOutput(function_.outputs[i], model_.host);
          continue;
        }
        OrtValue* buffer = nullptr;
        if (TabiError* error = tensor(*results_[i].as.tensor, buffer)) return Failure{error};
        binding.BindOutput(function_.outputs[i], Ort::Value(buffer));
      }
      model_.session->Run(Ort::RunOptions(), binding);
      std::vector<Ort::Value> outputs = binding.GetOutputValues();
      for (size_t i = 0; i < results_.size(); ++i) values_[i] = outputs.at(i).release();
      return {};
    });
    return failure_of(done).error;
  }

  // Takes the value if it is a tensor.
  TabiError* read(OrtValue*& value, TabiValue& out) {
    int present = 0;
    int is_tensor = 0;
    TabiError* error = value != nullptr ? error_of(api_.HasValue(value, &present)) : nullptr;
    if (error != nullptr || present == 0) return set_null(out), error;
    error = error_of(api_.IsTensor(value, &is_tensor));
    if (error != nullptr) return error;
    return is_tensor != 0 ? read_tensor(value, out) : read_sequence(value, out);
  }

  TabiError* read_tensor(OrtValue*& value, TabiValue& out) {
    ONNXTensorElementDataType type{};
    const i64* shape = nullptr;
    size_t rank = 0;
    void* data = nullptr;
    TabiError* error =
        error_of(api_.GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank));
    if (error == nullptr) error = error_of(api_.GetTensorMutableData(value, &data));
    if (error != nullptr) return error;
    DLTensor t = blank_tensor(cpu(), from_onnx(type), {shape, rank});
    t.data = data;
    if (const Defect defect = shape_defect(t); defect != Defect::none)
      return refuse_tensor(defect, t);
    if (can_bind(out) && data == address_of(*out.as.tensor)) {
      out.kind = TABI_TENSOR;
      return nullptr;
    }
    error = OrtTensor::make(out, t, 0, std::exchange(value, nullptr), function_.model.get());
    return error != nullptr
               ? error
               : aliases_.separate(out, [](const TabiValue& /*arg*/) { return false; });
  }

  TABI_OUTLINE TabiError* read_sequence(const OrtValue* value, TabiValue& out) {
    size_t size = 0;
    if (TabiError* error = error_of(api_.GetValueCount(value, &size))) return error;
    if (!new_container(out, TABI_LIST, size)) return no_memory();
    const Ort::AllocatorWithDefaultOptions allocator;
    TabiError* error = nullptr;
    for (size_t i = 0; error == nullptr && i < size; ++i) {
      OrtValue* item = nullptr;
      error = error_of(api_.GetValue(value, static_cast<int>(i), allocator, &item));
      if (error == nullptr) error = read_tensor(item, out.as.list->items[i]);
      api_.ReleaseValue(item);
    }
    return error;
  }

  const OrtApi& api_ = Ort::GetApi();
  const OrtFunction& function_;
  const OrtModel& model_;
  std::span<const TabiValue> args_;
  std::span<TabiValue> results_;
  std::span<OrtValue*> values_;  // the outputs, then the inputs
  Arena arena_;
  Aliases aliases_;
};

inline TabiError* OrtFunction::call(const TabiContext* context, std::span<const TabiValue> args,
                                    TabiValue* results) const {
  return OrtRun(*this, context, args, results).run();
}

}  // namespace tabi::inline v2::detail
