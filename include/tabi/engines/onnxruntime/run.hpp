// One run of a session: cells into ONNX Runtime's values, and back.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/onnxruntime/empty_sequence.hpp"
#include "tabi/engines/onnxruntime/session.hpp"
#include "tabi/engines/onnxruntime/shapes.hpp"

namespace tabi::inline v2::detail {

inline void release_ort(OrtValue* value) { Ort::GetApi().ReleaseValue(value); }
using OrtTensor = EngineTensor<OrtValue, release_ort>;

struct OrtFunction {
  TABI_COLD OrtFunction(Ref<Box<OrtModel>> its_model, const Signature& its_graph)
      : model(std::move(its_model)), graph(its_graph) {
    std::map<std::string_view, size_t> first;
    for (size_t i = 0; i < model->value.outputs.size(); ++i) {
      const auto [found, is_new] = first.try_emplace(model->value.outputs[i], i);
      if (is_new) {
        outputs.push_back(model->value.outputs[i].c_str());
        places.push_back(i);
      } else {
        repeats.emplace_back(i, found->second);
      }
    }
    any_slot(args_of(table_of(graph)), [this](Slot slot) {
      if (slot->kind == Kind::list_of) {
        auto& maker = empty_sequences[to_onnx(slot[0]->dtype)];
        if (!maker)
          maker = std::make_shared<Ort::Session>(
              empty_sequence_session(model->value.environment, slot[0]->dtype));
      }
      return false;
    });
  }

  TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                  TabiValue* results) const;

  Ref<Box<OrtModel>> model;
  Signature graph;                                 // as it declares itself
  std::vector<const char*> outputs;                // each once
  std::vector<size_t> places;                      // of those among the results
  std::vector<std::pair<size_t, size_t>> repeats;  // a result, and the one that it is a copy of
  std::map<int, std::shared_ptr<Ort::Session>> empty_sequences;  // by element type
};

class OrtRun {
 public:
  OrtRun(const OrtFunction& function, const TabiContext* context, std::span<const TabiValue> args,
         TabiValue* results)
      : function_(function),
        model_(function.model->value),
        context_(context),
        args_(args),
        results_(results),
        outputs_(function.outputs.size()),
        aliases_(args, context, arena_) {}
  OrtRun(const OrtRun&) = delete;
  OrtRun& operator=(const OrtRun&) = delete;
  ~OrtRun() {
    for (OrtValue* value : values_) api_.ReleaseValue(value);
  }

  TabiError* run() {
    auto** names = arena_.take<const char*>(args_.size());
    auto** values = arena_.take<OrtValue*>(outputs_ + args_.size());
    if (names == nullptr || values == nullptr) return no_memory();
    bool offered = false;
    for (size_t i = 0; i < outputs_; ++i) {
      values[i] = nullptr;
      offered = offered || can_bind(i);
    }
    values_ = {values, outputs_};
    OrtValue** inputs = values + outputs_;
    size_t count = 0;
    for (size_t i = 0; i < args_.size(); ++i) {
      if (args_[i].kind == TABI_NULL) continue;
      if (TabiError* error = args_[i].kind == TABI_LIST
                                 ? sequence(i, inputs[count])
                                 : tensor(*args_[i].as.tensor, inputs[count]))
        return error;
      names[count++] = model_.inputs[i].c_str();
      values_ = {values, outputs_ + count};
    }

    TabiError* error = offered ? run_bound({names, count}, inputs)
                               : error_of(api_.Run(*model_.session, nullptr, names, inputs, count,
                                                   function_.outputs.data(), outputs_, values));
    for (size_t i = 0; error == nullptr && i < outputs_; ++i) error = read(values[i], result(i));
    for (const auto& [repeat, first] : function_.repeats) {
      if (error == nullptr) error = copy(results_[first], results_[repeat]);
    }
    return error;
  }

 private:
  TabiValue& result(size_t output) const { return results_[function_.places[output]]; }

  bool can_bind(size_t output) const {
    const TabiValue& offer = result(output);
    return is_on_offer(offer) && host_can_read(offer.as.tensor->device) &&
           element_count(*offer.as.tensor) != 0 &&
           has_declared_shape(results_of(table_of(function_.graph))[function_.places[output]],
                              *offer.as.tensor);
  }

  TabiError* tensor(const DLTensor& t, OrtValue*& out) const {
    const int type = model_.file_types ? onnx_file_type(to_onnx(t.dtype)) : to_onnx(t.dtype);
    return error_of(api_.CreateTensorWithDataAsOrtValue(
        model_.host, address_of(t), static_cast<size_t>(byte_count(t, 0)), t.shape,
        static_cast<size_t>(t.ndim), static_cast<ONNXTensorElementDataType>(type), &out));
  }

  TabiError* sequence(size_t arg, OrtValue*& out) const {
    const TabiList& list = *args_[arg].as.list;
    if (list.size == 0) return empty_sequence(arg, out);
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

  TabiError* empty_sequence(size_t arg, OrtValue*& out) const {
    const DType dtype = args_of(table_of(function_.graph))[arg][0]->dtype;
    OrtSession* maker = *function_.empty_sequences.at(to_onnx(dtype));
    if (maker == nullptr) {
      return refuse_at(
          ErrorCode::unsupported, Text() << "args." << Escaped{model_.inputs[arg]},
          Text() << "must have an item, because ONNX Runtime cannot make an empty sequence");
    }
    const char* const name = "y";
    out = nullptr;
    return error_of(api_.Run(maker, nullptr, nullptr, nullptr, 0, &name, 1, &out));
  }

  // The session writes to the buffers on offer.
  TABI_OUTLINE TabiError* run_bound(std::span<const char*> names, OrtValue* const* inputs) {
    const Result<void> done = trying_ort([&]() -> Result<void> {
      Ort::IoBinding binding(*model_.session);
      for (size_t i = 0; i < names.size(); ++i)
        Ort::ThrowOnError(api_.BindInput(binding, names[i], inputs[i]));
      for (size_t i = 0; i < outputs_; ++i) {
        if (!can_bind(i)) {
          binding.BindOutput(function_.outputs[i], model_.host);
          continue;
        }
        OrtValue* buffer = nullptr;
        if (TabiError* error = tensor(*result(i).as.tensor, buffer)) return Failure{error};
        binding.BindOutput(function_.outputs[i], Ort::Value(buffer));
      }
      model_.session->Run(Ort::RunOptions(), binding);
      std::vector<Ort::Value> outputs = binding.GetOutputValues();
      for (size_t i = 0; i < outputs_; ++i) values_[i] = outputs.at(i).release();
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
    if (is_on_offer(out) && data != nullptr && data == address_of(*out.as.tensor)) {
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

  // So that a write to one result does not show in another.
  TABI_OUTLINE TabiError* copy(const TabiValue& from, TabiValue& out) const {
    set_null(out);
    if (from.kind == TABI_TENSOR) {
      Cell made;
      TabiError* error = duplicate(made, from_abi(context_), *from.as.tensor);
      return made.leak_to(out), error;
    }
    if (from.kind != TABI_LIST) return nullptr;
    if (!new_container(out, TABI_LIST, from.as.list->size)) return no_memory();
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
  size_t outputs_;
  std::span<OrtValue*> values_;  // the outputs, then the inputs
  Arena arena_;
  Aliases aliases_;
};

inline TabiError* OrtFunction::call(const TabiContext* context, std::span<const TabiValue> args,
                                    TabiValue* results) const {
  return OrtRun(*this, context, args, results).run();
}

}  // namespace tabi::inline v2::detail
