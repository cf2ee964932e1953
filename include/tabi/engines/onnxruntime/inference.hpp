// The shapes of a model's outputs, as ONNX Runtime infers them from its inputs and nodes alone.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "tabi/engines/onnx/unenforced.hpp"
#include "tabi/engines/onnxruntime/function.hpp"

namespace tabi::inline v3::detail {

TABI_HIDDEN inline constexpr char external_folder_key[] =
    "session.model_external_initializers_file_folder_path";

// None unless the model loads without the user's options, which may write files. `folder` has its
// external data.
TABI_COLD std::vector<Port> inferred_outputs(const OrtModel& model, const OnnxSource& source,
                                             const std::string& folder) try {
  const std::string bytes = ShapeEraser(source).model();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL)
      .AddConfigEntry("session.disable_prepacking", "1");
  options.AddConfigEntry(external_folder_key, folder.c_str());
  return ports_of(Ort::Session(model.environment->value, bytes.data(), bytes.size(), options))
      .outputs;
} catch (const Ort::Exception&) {
  return {};
}

// None unless the file is as it was.
TABI_COLD std::vector<Port> inferred_outputs(const OrtModel& model) {
  if (!model.file) return {};
  const Result<LocatedFile> file = locate_file(model.file->path);
  if (!file || file->stamp != model.file->stamp) return {};
  return inferred_outputs(model, {*file, {}}, text_of(native_path(file->path).parent_path()));
}

// A ShapeOfResult.
TABI_COLD int inferred_shape(const Callee& callee, const Table& table, const TabiValue* args,
                             std::string_view result, i64* shape) {
  const OrtModel& model = state_of<OrtFunction>(callee).model->value;
  std::call_once(model.infers, [&model] { model.inferred = inferred_outputs(model); });
  const auto output = std::ranges::find(model.inferred, result, &Port::name);
  if (output == model.inferred.end() || output->any_rank || !output->obstacle.empty()) return -1;

  // The inference takes dims of one name to be equal, though a run does not need them to be.
  std::map<std::string_view, i64> extents;
  for (const Port& input : model.ports.inputs) {
    const DLTensor* given = nullptr;
    for (u32 i = 0; i < args_of(table).size(); ++i) {
      if (args[i].kind == TABI_TENSOR && args_of(table)[i].name() == input.name)
        given = args[i].as.tensor;
    }
    for (int axis = 0; const PortDim& dim : input.dims) {
      const i64 extent =
          given != nullptr && axis < given->ndim ? given->shape[axis++] : i64{dynamic};
      if (!dim.name.empty() && extents.try_emplace(dim.name, extent).first->second != extent)
        return -1;
    }
  }
  for (const PortDim& dim : output->dims)
    *shape++ = dim.extent >= 0 ? dim.extent : extents.try_emplace(dim.name, dynamic).first->second;
  return static_cast<int>(output->dims.size());
}

}  // namespace tabi::inline v3::detail
