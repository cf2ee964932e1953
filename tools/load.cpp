#include "load.hpp"

#include <cctype>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <tabi/engines/onnx.hpp>

#ifdef WITH_AOTI
#include <tabi/engines/aoti.hpp>
#endif
#ifdef WITH_IREE
#include <tabi/engines/iree.hpp>
#endif
#ifdef WITH_ONNXRUNTIME
#include <tabi/engines/onnxruntime.hpp>
#endif
#ifdef WITH_OPENVINO
#include <tabi/engines/openvino.hpp>
#endif
#ifdef WITH_TVM_FFI
#include <tabi/engines/tvm_ffi.hpp>
#endif

namespace tool {

using namespace tabi;

namespace {

std::string extension_of(const std::string& path) {
  std::string extension = detail::text_of(detail::native_path(path).extension());
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

Error in_file(const std::string& path, const Error& error) {
  return {error.code(), printable(path) + ": " + error.message()};
}

Result<Signature> read_signature(const std::string& path) {
  if (extension_of(path) == ".onnx") return read_onnx_signature(path);
  // One byte past the limit is enough to be refused for it.
  i64 size = detail::max_reflection_bytes + 1;
  std::ifstream file;
  if (path != "-") {
    const Result<detail::LocatedFile> located = detail::locate_file(path);
    if (!located) return in_file(path, located.error());
    size = std::min<i64>(size, located->stamp.size);
    file.open(detail::native_path(path), std::ios::binary);
  }
  std::istream& in = path == "-" ? std::cin : file;
  std::string text(static_cast<std::size_t>(size), '\0');
  if (!in.read(text.data(), size) && !in.eof())
    return in_file(path, Error(ErrorCode::not_found, "cannot read the file"));
  text.resize(static_cast<std::size_t>(in.gcount()));
  const Result<Signature> signature = parse_signature(text);
  return signature ? signature : in_file(path, signature.error());
}

#ifdef WITH_IREE
Result<Module> load_with_iree(const std::string& path, const LoadOptions& options) {
  IreeOptions own;
  for (const std::string& each : options.parameters) {
    const std::size_t equals = each.find('=');
    own.parameters.push_back(
        {equals == std::string::npos ? "" : each.substr(0, equals), each.substr(equals + 1)});
  }
  Result<Module> module = load_iree(path, own);
  if (!module || options.signature.empty()) return module;
  const Result<Signature> signature = read_signature(options.signature);
  return signature ? attach_signature(*module, *signature) : signature.error();
}
#endif

Result<Module> load_library(const std::string& path) {
  if (const Result<detail::LocatedFile> file = detail::locate_file(path); !file)
    return in_file(path, file.error());
  Result<Module> plugin = Module::load(path);
  if (plugin || plugin.error().code() != ErrorCode::not_plugin) return plugin;
#ifdef WITH_TVM_FFI
  if (Result<Module> other = load_tvm_ffi(path)) return other;
#endif
  return Error(
      ErrorCode::not_plugin,
      plugin.error().message() + "; a model's name must end in .onnx, .ort, .vmfb, .pt2 or .xml");
}

}  // namespace

std::string printable(std::string_view text) {
  return detail::take_string(detail::Text() << detail::Escaped{text});
}

std::string engine_for(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".onnx" || extension == ".ort") return "onnxruntime";
  if (extension == ".vmfb") return "iree";
  if (extension == ".pt2") return "aoti";
  std::error_code ignored;
  const bool is_saved_model =
      std::filesystem::exists(detail::native_path(path) / "saved_model.pb", ignored);
  return extension == ".xml" || is_saved_model ? "openvino" : "";
}

Result<Module> load_module(const std::string& path, const LoadOptions& options) {
  const std::string engine = options.engine.empty() ? engine_for(path) : options.engine;
  if (engine != "iree" && !(options.signature.empty() && options.parameters.empty()))
    return in_file(
        path, Error(ErrorCode::unsupported, "only an IREE module takes a signature or parameters"));
#ifdef WITH_AOTI
  if (engine == "aoti") {
    return load_aoti(
        path, {.missing_signature = options.allow_missing_signature ? MissingSignature::allow
                                                                    : MissingSignature::refuse});
  }
#endif
#ifdef WITH_IREE
  if (engine == "iree") return load_with_iree(path, options);
#endif
#ifdef WITH_ONNXRUNTIME
  if (engine == "onnxruntime") return load_onnxruntime(path);
#endif
#ifdef WITH_OPENVINO
  if (engine == "openvino") return load_openvino(path);
#endif
  if (engine.empty()) return load_library(path);
  return in_file(
      path, Error(ErrorCode::unsupported, "this program was built without its engine, " +
                                              printable(engine) + "; add that to TABI_COMPONENTS"));
}

Result<std::vector<Function>> read_functions(const std::string& path, const LoadOptions& options) {
  const std::string extension = extension_of(path);
  const bool as_it_is =
      options.engine.empty() && options.signature.empty() && options.parameters.empty();
  if (as_it_is &&
      (path == "-" || extension == ".json" || extension == ".txt" || extension == ".onnx")) {
    const Result<Signature> signature = read_signature(path);
    if (!signature) return signature.error();
    return std::vector<Function>{
        {extension == ".onnx" ? detail::read_onnx(path).value().name : "main", signature}};
  }
  LoadOptions to_read = options;
  to_read.allow_missing_signature = true;  // nothing is called
  const Result<Module> module = load_module(path, to_read);
  if (!module) return module.error();
  std::vector<Function> functions;
  for (const Callee& callee : module->functions()) {
    const std::string name(callee.name());
    if (!callee.reflection().empty()) {
      functions.push_back({name, parse_signature(callee.reflection())});
    } else {
      const Result<DynFunction> bound = bind_function(callee);
      functions.push_back(
          {name, bound ? Error(ErrorCode::signature, printable(name) + ": has no reflection")
                       : bound.error()});
    }
  }
  if (functions.empty()) return in_file(path, Error(ErrorCode::not_found, "lists no function"));
  return functions;
}

}  // namespace tool
