#pragma once

#include <tabi/engines/onnxruntime.hpp>

#include "engine_support.hpp"

namespace test {

inline Module load(const std::string& name) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  return load_onnxruntime(file(name + ".onnx"), options).value();
}

}  // namespace test
