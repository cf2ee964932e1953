// Cells into ONNX Runtime's values, and back.
#pragma once

#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/onnxruntime/device.hpp"
#include "tabi/engines/onnxruntime/function.hpp"
#include "tabi/engines/onnxruntime/maps.hpp"

namespace tabi::inline v3::detail {

inline void release_ort(OrtValue* value) { Ort::GetApi().ReleaseValue(value); }
using OrtTensor = EngineTensor<OrtValue, release_ort>;

// The value shares the tensor's memory, which is the host's or that of the session's device.
TABI_INLINE TabiError* wrap_for_ort(const OrtApi& api, const OrtModel& model, const DLTensor& t,
                                    OrtValue*& out) {
  const bool on_host = host_can_read(t.device);
  if (!on_host && !same_device(t.device, model.device)) [[unlikely]] {
    return fail(ErrorCode::device, Text()
                                       << "an array must be on the host or on the session's "
                                       << DeviceName{model.device} << ", found " << TensorType{t});
  }
  return error_of(api.CreateTensorWithDataAsOrtValue(
      on_host ? model.host : model.device_memory, address_of(t),
      static_cast<size_t>(byte_count(t, 0)), t.shape, static_cast<size_t>(t.ndim),
      model.type_for(t.dtype), &out));
}

class OrtWriter {
 public:
  explicit OrtWriter(const OrtFunction& function)
      : function_(function), model_(function.model->value) {}

  // Of an argument that is not null.
  TABI_INLINE TabiError* argument(size_t arg, const TabiValue& cell, OrtValue*& out) const {
    if (cell.kind == TABI_TENSOR && model_.ports.inputs[arg].form == Port::Form::numbers)
        [[likely]] {
      return wrap_for_ort(api_, model_, *cell.as.tensor, out);
    }
    return other(arg, cell, out);
  }

 private:
  TABI_OUTLINE TabiError* other(size_t arg, const TabiValue& cell, OrtValue*& out) const {
    const Port& port = model_.ports.inputs[arg];
    const Trail trail{nullptr, {args_of(table_of(function_.graph)), arg}, nullptr};
    const Path path{"args", &trail};
    return failure_of(trying_ort([&]() -> Result<void> {
             out = (port.in_sequence ? sequence(port, *cell.as.list, path) : item(port, cell, path))
                       .release();
             return {};
           }))
        .error;
  }

  Ort::Value item(const Port& port, const TabiValue& cell, const Path& path) const {
    if (port.form == Port::Form::strings) return StringsIn(port, path).tensor(cell);
    if (port.form == Port::Form::map) return map_from(port, *cell.as.list, path);
    OrtValue* made = nullptr;
    raise_if(wrap_for_ort(api_, model_, *cell.as.tensor, made));
    return Ort::Value{made};
  }

  Ort::Value sequence(const Port& port, const TabiList& list, const Path& path) const {
    if (list.size == 0) return empty_sequence(port, path);
    std::vector<Ort::Value> items;
    items.reserve(list.size);
    for (size_t i = 0; i < list.size; ++i) {
      const Trail trail{path.trail, {Slot{}, i}, nullptr};
      items.push_back(item(port, list.items[i], {path.label, &trail}));
    }
    return Ort::Value::CreateSequence(items);
  }

  Ort::Value empty_sequence(const Port& port, const Path& path) const {
    OrtSession* maker = nullptr;
    if (port.form != Port::Form::map)
      maker = function_.empty_sequences.at(OrtFunction::element_of(port));
    if (maker == nullptr) {
      raise(refuse_at(
          ErrorCode::unsupported, path,
          Text() << "must have an item, because ONNX Runtime cannot make an empty sequence"));
    }
    const char* const name = "y";
    OrtValue* made = nullptr;
    raise_if(error_of(api_.Run(maker, nullptr, nullptr, nullptr, 0, &name, 1, &made)));
    return Ort::Value{made};
  }

  const OrtApi& api_ = Ort::GetApi();
  const OrtFunction& function_;
  const OrtModel& model_;
};

class OrtReader {
 public:
  OrtReader(const OrtFunction& function, const TabiContext* context, Aliases& aliases)
      : function_(function), context_(context), aliases_(aliases) {}

  // It may take the value if that is a tensor of numbers.
  TABI_INLINE TabiError* output(const OrtOutput& wanted, OrtValue*& value, TabiValue& out) {
    int present = 0;
    TabiError* error = value != nullptr ? error_of(api_.HasValue(value, &present)) : nullptr;
    if (error != nullptr || present == 0) return set_null(out), error;
    if (!wanted.port->in_sequence && wanted.port->form == Port::Form::numbers) [[likely]] {
      return tensor(value, !wanted.is_input, out);
    }
    return other(wanted, Ort::ConstValue(value), out);
  }

 private:
  // A value in the session's arena would keep all of that alive.
  static bool is_in_arena(const OrtValue* value) {
    return Ort::ConstValue(value).GetTensorMemoryInfo().GetAllocatorType() == OrtArenaAllocator;
  }

  static TabiError* copy(const DLTensor& t, TabiValue& out) {
    TabiValue made{};
    if (TabiError* error = new_host_tensor(made, t, host_alignment)) return error;
    const auto bytes = static_cast<size_t>(byte_count(t, 0));
    if (bytes != 0) std::memcpy(address_of(*made.as.tensor), t.data, bytes);
    return out = made, nullptr;
  }

  // The value `is_own` unless it is an argument's memory.
  TabiError* tensor(OrtValue*& value, bool is_own, TabiValue& out) {
    ONNXTensorElementDataType type{};
    const i64* shape = nullptr;
    size_t rank = 0;
    void* data = nullptr;
    TabiError* error =
        error_of(api_.GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank));
    if (error == nullptr) error = error_of(api_.GetTensorMutableData(value, &data));
    if (error != nullptr) return error;
    const OrtModel& model = function_.model->value;
    const bool on_host =
        !is_set(model.device) ||
        Ort::ConstValue(value).GetTensorMemoryInfo().GetDeviceType() == OrtMemoryInfoDeviceType_CPU;
    DLTensor t =
        blank_tensor(on_host ? cpu() : model.device, from_onnx(file_type_of(type)), {shape, rank});
    t.data = data;
    if (const Defect defect = shape_defect(t); defect != Defect::none)
      return refuse_tensor(defect, t);
    if (is_on_offer(out) && data != nullptr && data == address_of(*out.as.tensor) &&
        DType(t.dtype) == out.as.tensor->dtype && same_shape(t, *out.as.tensor)) {
      return take_offer(out), nullptr;
    }
    if (on_host && is_own && is_in_arena(value)) return copy(t, out);
    if (!on_host && is_own && model.may_have_graphs) return copy_from_arena(t, context_, out);
    error = OrtTensor::make(out, t, 0, std::exchange(value, nullptr), model.environment.get());
    if (error == nullptr && !on_host && is_own) error = outlast_uses(out);
    return error != nullptr
               ? error
               : aliases_.separate(out, [](const TabiValue& /*arg*/) { return false; });
  }

  TABI_OUTLINE TabiError* other(const OrtOutput& wanted, Ort::ConstValue value, TabiValue& out) {
    return failure_of(trying_ort([&]() -> Result<void> {
             wanted.port->in_sequence ? sequence(wanted, value, out)
                                      : strings_or_map(wanted, value, out);
             return {};
           }))
        .error;
  }

  static void strings_or_map(const OrtOutput& wanted, Ort::ConstValue value, TabiValue& out) {
    wanted.port->form == Port::Form::map ? store_map(value, out)
                                         : StringsOut(value).store_all(out, wanted.flat_strings);
  }

  void sequence(const OrtOutput& wanted, Ort::ConstValue value, TabiValue& out) {
    const size_t size = value.GetCount();
    if (!new_container(out, TABI_LIST, size)) raise(no_memory());
    const Ort::AllocatorWithDefaultOptions allocator;
    for (size_t i = 0; i < size; ++i) {
      Ort::Value item = value.GetValue(static_cast<int>(i), allocator);
      if (wanted.port->form != Port::Form::numbers) {
        strings_or_map(wanted, item.GetConst(), out.as.list->items[i]);
        continue;
      }
      OrtValue* taken = item.release();
      TabiError* error = tensor(taken, !wanted.is_input, out.as.list->items[i]);
      release_ort(taken);
      raise_if(error);
    }
  }

  const OrtApi& api_ = Ort::GetApi();
  const OrtFunction& function_;
  const TabiContext* context_;
  Aliases& aliases_;
};

}  // namespace tabi::inline v3::detail
