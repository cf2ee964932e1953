// ONNX Runtime's statuses and element types, and a session's signature.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tabi/engines/support.hpp"

#if ORT_API_VERSION < 24
#error "tabi: the adapter needs ONNX Runtime 1.24 or later"
#endif

namespace tabi::inline v2::detail {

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

// By ONNXTensorElementDataType; of no bits for strings.
TABI_HIDDEN inline constexpr DType onnx_types[] = {{},
                                                   {kDLFloat, 32},
                                                   {kDLUInt, 8},
                                                   {kDLInt, 8},
                                                   {kDLUInt, 16},
                                                   {kDLInt, 16},
                                                   {kDLInt, 32},
                                                   {kDLInt, 64},
                                                   {},
                                                   {kDLBool, 8},
                                                   {kDLFloat, 16},
                                                   {kDLFloat, 64},
                                                   {kDLUInt, 32},
                                                   {kDLUInt, 64},
                                                   {kDLComplex, 64},
                                                   {kDLComplex, 128},
                                                   {kDLBfloat, 16},
                                                   {code_f8e4m3fn, 8},
                                                   {code_f8e4m3fnuz, 8},
                                                   {code_f8e5m2, 8},
                                                   {code_f8e5m2fnuz, 8},
                                                   {kDLUInt, 4},
                                                   {kDLInt, 4},
                                                   {code_f4e2m1fn, 4},
                                                   {kDLUInt, 2},
                                                   {kDLInt, 2},
                                                   {code_f8e8m0fnu, 8}};

inline DType from_onnx(ONNXTensorElementDataType type) {
  return static_cast<size_t>(type) < std::size(onnx_types) ? onnx_types[type] : DType();
}

// The number in a model's file. ONNX put f8e8m0 before the 2-bit types, and the C API after them.
constexpr int onnx_file_type(int type) {
  if (type < ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2) return type;
  return type <= ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 ? type + 1
                                                    : ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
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

// `dtype` is in the table.
inline int to_onnx(DType dtype) {
  int type = 0;
  while (onnx_types[type] != dtype) ++type;
  return type;
}

struct OrtModel {
  explicit OrtModel(std::shared_ptr<Ort::Session> its_session) : session(std::move(its_session)) {}

  // The process has one, which this holds a reference to.
  Ort::Env environment{ORT_LOGGING_LEVEL_WARNING, "tabi"};
  std::shared_ptr<Ort::Session> session;
  Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  bool file_types = takes_file_types();
  // In the signature's order.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// Inputs come first, then the initializers that a call may override.
class OrtReflector {
 public:
  explicit OrtReflector(OrtModel& model) : model_(model) {}

  Result<Signature> signature() && {
    const Ort::Session& session = *model_.session;
    model_.inputs = session.GetInputNames();
    model_.outputs = session.GetOutputNames();
    const size_t required = model_.inputs.size();
    for (std::string& name : session.GetOverridableInitializerNames())
      model_.inputs.push_back(std::move(name));

    const u32 args = out_.add_items(Builder::args_node, model_.inputs.size());
    for (u32 i = 0; i < model_.inputs.size(); ++i) {
      out_.nodes[args + i].optional = i >= required;
      const Ort::TypeInfo type = i < required
                                     ? session.GetInputTypeInfo(i)
                                     : session.GetOverridableInitializerTypeInfo(i - required);
      if (TabiError* error = slot(args + i, "args", model_.inputs[i], type)) return Failure{error};
    }
    const u32 results = out_.add_items(Builder::results_node, model_.outputs.size());
    std::set<std::string> seen;
    for (u32 i = 0; i < model_.outputs.size(); ++i) {
      if (TabiError* error =
              slot(results + i, "results", model_.outputs[i], session.GetOutputTypeInfo(i)))
        return Failure{error};
      // A graph may list an output again, but a name stands for one slot.
      if (seen.insert(model_.outputs[i]).second) continue;
      out_.nodes[results + i].named = false;
      out_.nodes[results + i].name = {};
    }
    return Signature({}, std::move(out_));
  }

 private:
  TabiError* slot(u32 node, const char* label, const std::string& name, const Ort::TypeInfo& info) {
    out_.set_name(node, name);
    const char* obstacle = type(node, info, false);
    if (obstacle == nullptr) return nullptr;
    // One that can be left out always is.
    if (label == std::string_view("args") && out_.nodes[node].optional) {
      Node gap;
      gap.named = gap.optional = true;
      gap.name = out_.nodes[node].name;
      out_.nodes[node] = gap;
      return nullptr;
    }
    return refuse_at(
        ErrorCode::unsupported, Text() << label << '.' << Escaped{name},
        Text() << "must be a tensor of numbers or a sequence of them, found " << obstacle);
  }

  // What tabi cannot carry, or null.
  const char* type(u32 node, const Ort::TypeInfo& info, bool in_sequence) {
    switch (info.GetONNXType()) {
      case ONNX_TYPE_TENSOR: return tensor(node, info.GetTensorTypeAndShapeInfo());
      case ONNX_TYPE_OPTIONAL:
        if (in_sequence) return "a sequence of optional values";
        out_.nodes[node].optional = true;
        return type(node, info.GetOptionalTypeInfo().GetOptionalElementType(), false);
      case ONNX_TYPE_SEQUENCE:
        if (in_sequence) return "a sequence of sequences";
        out_.nodes[node].kind = Kind::list_of;
        return type(out_.add_items(node, 1), info.GetSequenceTypeInfo().GetSequenceElementType(),
                    true);
      case ONNX_TYPE_MAP: return in_sequence ? "a sequence of maps" : "a map";
      case ONNX_TYPE_SPARSETENSOR: return "a sparse tensor";
      default: return "an opaque value";
    }
  }

  const char* tensor(u32 index, const Ort::ConstTensorTypeAndShapeInfo& info) {
    const DType dtype = from_onnx(info.GetElementType());
    if (dtype.bits == 0) {
      return info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING
                 ? "a tensor of strings"
                 : "a tensor of an unknown type";
    }
    const std::vector<i64> shape = info.GetShape();
    if (shape.size() > max_rank) return "a tensor of too high a rank";
    const std::vector<const char*> names = info.GetSymbolicDimensions();
    Node& node = out_.nodes[index];
    node.kind = Kind::array;
    node.dtype = dtype;
    node.any_rank = !Ort::GetApi().TensorTypeAndShape_HasShape(info);
    node.items = {out_.axes.size(), static_cast<u32>(shape.size())};
    for (size_t i = 0; i < shape.size(); ++i) {
      Axis axis{shape[i] < 0 ? i64{dynamic} : shape[i], {}};
      if (shape[i] < 0 && *names[i] != '\0') {
        const auto [dim, is_new] = dims_.try_emplace(names[i]);
        if (is_new) dim->second = out_.add_symbol(names[i]);
        axis = out_.add_axis(dim->second);
      }
      out_.axes.append(&axis, 1);
    }
    return nullptr;
  }

  OrtModel& model_;
  Builder out_;
  std::map<std::string, u32> dims_;
};

}  // namespace tabi::inline v2::detail
