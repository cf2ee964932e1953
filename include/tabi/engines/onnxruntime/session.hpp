// ONNX Runtime's statuses and element types, and what a session takes and gives.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "tabi/engines/model/watchdog.hpp"
#include "tabi/engines/onnx/in_place.hpp"
#include "tabi/engines/onnx/types.hpp"

#if ORT_API_VERSION < 24
#error "tabi: the adapter needs ONNX Runtime 1.24 or later"
#endif

namespace tabi::inline v3::detail {

template <>
struct RunOptionsType<Ort::RunOptions> {
  static constexpr const char* name = "Ort::RunOptions";
};

// Consumes a failed status.
TABI_COLD TabiError* ort_failure(OrtStatus* status) {
  TabiError* error =
      fail(ErrorCode::failed,
           Text() << "ONNX Runtime: " << EscapedLines{Ort::GetApi().GetErrorMessage(status)});
  Ort::GetApi().ReleaseStatus(status);
  return error;
}

TABI_INLINE TabiError* error_of(OrtStatus* status) {
  return status != nullptr ? ort_failure(status) : nullptr;
}

// Runs code of the C++ API's, which throws.
template <class Body>
auto trying_ort(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const Ort::Exception& error) {
    return Failure{
        fail(ErrorCode::failed, Text() << "ONNX Runtime: " << EscapedLines{error.what()})};
  }
}

// ONNX put f8e8m0 before the 2-bit types, and the C API after them.
constexpr u64 file_type_of(ONNXTensorElementDataType type) {
  const auto number = static_cast<u64>(type);
  return number < 24 || number > 26 ? number : 24 + ((number - 23) % 3);
}
constexpr int api_type_of(int file_type) {
  return file_type < 24 ? file_type : 24 + ((file_type - 22) % 3);
}

// Some versions give the C API's numbers, but take a file's when they make a tensor.
TABI_COLD bool takes_file_types() {
  const OrtApi& api = Ort::GetApi();
  const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  u8 byte = 0;
  OrtValue* made = nullptr;
  if (!Ort::Status(api.CreateTensorWithDataAsOrtValue(host, &byte, 1, nullptr, 0,
                                                      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2, &made))
           .IsOK()) {
    return false;
  }
  return Ort::Value(made).GetTensorTypeAndShapeInfo().GetElementType() !=
         ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
}

TABI_COLD void read_type(Port& port, const Ort::ConstTypeInfo& info) {
  switch (info.GetONNXType()) {
    case ONNX_TYPE_TENSOR: {
      const Ort::ConstTensorTypeAndShapeInfo tensor = info.GetTensorTypeAndShapeInfo();
      const std::vector<const char*> names = tensor.GetSymbolicDimensions();
      for (const i64 extent : tensor.GetShape())
        port.dims.push_back({extent, names[port.dims.size()]});
      port.any_rank = !Ort::GetApi().TensorTypeAndShape_HasShape(tensor);
      set_tensor(port, file_type_of(tensor.GetElementType()));
      break;
    }
    case ONNX_TYPE_OPTIONAL:
      if (set_optional(port))
        read_type(port, info.GetOptionalTypeInfo().GetOptionalElementType().GetConst());
      break;
    case ONNX_TYPE_SEQUENCE:
      if (set_sequence(port))
        read_type(port, info.GetSequenceTypeInfo().GetSequenceElementType().GetConst());
      break;
    case ONNX_TYPE_MAP: {
      const Ort::TypeInfo value = info.GetMapTypeInfo().GetMapValueType();
      set_map(port, file_type_of(info.GetMapTypeInfo().GetMapKeyType()),
              value.GetONNXType() == ONNX_TYPE_TENSOR
                  ? file_type_of(value.GetTensorTypeAndShapeInfo().GetElementType())
                  : 0);
      break;
    }
    case ONNX_TYPE_SPARSETENSOR: port.obstacle = "a sparse tensor"; break;
    default: port.obstacle = "an opaque value";
  }
}

// Inputs come first, then the initializers that a call may override.
TABI_COLD Ports ports_of(const Ort::Session& session) {
  const auto add = [](std::vector<Port>& all, const std::string& name,
                      const Ort::TypeInfo& type) -> Port& {
    Port& port = all.emplace_back();
    port.name = name;
    read_type(port, type.GetConst());
    return port;
  };
  Ports ports;
  for (size_t i = 0; const std::string& name : session.GetInputNames())
    add(ports.inputs, name, session.GetInputTypeInfo(i++));
  for (size_t i = 0; const std::string& name : session.GetOverridableInitializerNames())
    add(ports.inputs, name, session.GetOverridableInitializerTypeInfo(i++)).optional = true;
  for (size_t i = 0; const std::string& name : session.GetOutputNames())
    add(ports.outputs, name, session.GetOutputTypeInfo(i++));
  return ports;
}

struct OrtModel {
  explicit OrtModel(std::shared_ptr<Ort::Session> its_session) : session(std::move(its_session)) {}
  OrtModel(const OrtModel&) = delete;
  OrtModel& operator=(const OrtModel&) = delete;
  // A child of `fork` abandons the session, which would wait for its parent's threads to end.
  ~OrtModel() {
    if (home.is_current()) return;
    static_cast<void>(environment.leak());
    static_cast<void>(new (std::nothrow) std::shared_ptr<Ort::Session>(std::move(session)));
  }

  // Once there is a session.
  TABI_COLD void describe() {
    ports = ports_of(*session);
    const OrtApi& api = Ort::GetApi();
    const size_t inputs = session->GetInputCount();
    std::vector<const OrtMemoryInfo*> places(inputs + ports.outputs.size() + 1);
    on_host =
        Ort::Status(api.SessionGetMemoryInfoForInputs(*session, places.data(), inputs)).IsOK() &&
        Ort::Status(api.SessionGetMemoryInfoForOutputs(*session, places.data() + inputs,
                                                       ports.outputs.size()))
            .IsOK();
    for (const OrtMemoryInfo* each : places) {
      const Ort::ConstMemoryInfo place(each);
      if (each == nullptr || place.GetDeviceType() == OrtMemoryInfoDeviceType_CPU) continue;
      on_host = false;
      if (place.GetAllocatorName() != "Cuda") continue;
      device = {kDLCUDA, place.GetDeviceId()};
      device_memory = each;
    }
    for (size_t i = 0; i < inputs; ++i)
      input_on_device.push_back(places[i] != nullptr &&
                                Ort::ConstMemoryInfo(places[i]).GetAllocatorName() == "Cuda");
  }

  ONNXTensorElementDataType type_for(DType dtype) const {
    return static_cast<ONNXTensorElementDataType>(file_types ? to_onnx(dtype)
                                                             : api_type_of(to_onnx(dtype)));
  }

  HomeProcess home;
  // The process has one. Results refer to it too, since it has the code that frees them.
  Ref<Box<Ort::Env>> environment{new Box<Ort::Env>(ORT_LOGGING_LEVEL_WARNING, "tabi")};
  std::shared_ptr<Ort::Session> session;
  Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  bool file_types = takes_file_types();
  Ports ports;
  std::optional<InPlacePairs> in_place;  // none for a session whose graph tabi has not seen
  std::optional<LocatedFile> file;       // as it was loaded, if tabi loaded a file
  mutable std::once_flag infers;
  mutable std::vector<Port> inferred;  // its outputs, once `infer` has asked for them
  bool on_host = true;                 // whether it takes and gives everything there
  DLDevice device{};                   // the CUDA device that it uses, if any
  const OrtMemoryInfo* device_memory = nullptr;
  std::vector<bool> input_on_device;  // whether the graph reads it there
  mutable std::shared_mutex turns;    // on that device
  mutable std::atomic<bool> may_have_graphs = false;
  mutable Watchdog watchdog;
};

}  // namespace tabi::inline v3::detail
