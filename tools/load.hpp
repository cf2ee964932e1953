// Opens a plugin or a model, on whichever engines the program was built with.
#pragma once

#include <optional>
#include <string>
#include <tabi/tabi.hpp>
#include <vector>

namespace tool {

struct LoadOptions {
  std::string engine;                    // by default the one for the file's extension
  std::string signature;                 // for IREE: a .json or .onnx file
  std::vector<std::string> parameters;   // for IREE: FILE or SCOPE=FILE
  bool allow_missing_signature = false;  // for AOTInductor
};

// The engine for a model's file; empty for any other.
std::string engine_for(const std::string& path);

tabi::Result<tabi::Module> load_module(const std::string& path, const LoadOptions& options = {});

struct Function {
  std::string name;
  tabi::Result<tabi::Signature> signature;
};

// The same files, and those of a signature alone. An .onnx file needs no engine for this.
tabi::Result<std::vector<Function>> read_functions(const std::string& path,
                                                   const LoadOptions& options);

// With escapes for control characters, which a terminal would obey.
std::string printable(std::string_view text);

}  // namespace tool
