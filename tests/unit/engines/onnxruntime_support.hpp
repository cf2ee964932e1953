#pragma once

#include <tabi/engines/onnxruntime.hpp>

#include "engine_support.hpp"

namespace test {

inline Module load(const std::string& name) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  return load_onnxruntime(file(name + ".onnx"), options).value();
}

// From bytes that are spoilt as soon as it has loaded.
inline Result<Module> load_bytes(const std::string& path, const Ort::SessionOptions& options = {}) {
  std::ifstream in(path, std::ios::binary);
  std::vector<char> bytes(std::istreambuf_iterator<char>(in), {});
  Result<Module> loaded = load_onnxruntime(std::as_bytes(std::span(bytes)), options);
  for (char& byte : bytes) static_cast<volatile char&>(byte) = '\xff';
  return loaded;
}

}  // namespace test
