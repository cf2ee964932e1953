// PyTorch's AOTInductor packages as tabi's modules. docs/aoti.md is the guide.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "tabi/bind/match.hpp"
#include "tabi/engines/aoti/call_spec.hpp"
#include "tabi/engines/aoti/run.hpp"

namespace tabi::inline v2 {

/// The options of `load_aoti`.
struct AotiOptions {
  /// The model to load from the package.
  std::string model_name = "model";
  /// How many calls may run at once.
  std::size_t runners = 1;
  /// The GPU to load it on, or -1 for the current one.
  int device_index = -1;
};

namespace detail {

inline Result<Callee> aoti_callee(const AotiFunction& function, const std::string& name,
                                  Specialise specialise) {
  return engine_callee(function, name, &function.signature, function.signature.result_count(), 0,
                       specialise);
}

// For a package without a signature, in which only the caller can say what is Writable.
inline Result<Callee> fit_aoti(const Callee& callee, std::string_view declared) {
  if (declared.empty()) return callee;
  const Result<Signature> wanted = parse_signature(declared);
  if (!wanted) return failure_of(wanted);
  AotiFunction fitted = state_of<AotiFunction>(callee);
  const Table& own = table_of(fitted.signature);
  Matcher matcher(table_of(*wanted), false);
  Mapping args;
  if (Mapping results; !matcher.match(own, args, results)) return callee;
  Builder copy = copy_of(own);
  for (const auto& [mine, theirs] : matcher.arrays())
    copy.nodes[theirs.index()].options.writable = mine->options.writable;
  fitted.signature = Signature({}, std::move(copy));
  return aoti_callee(fitted, std::string(callee.name()), nullptr);
}

inline Result<Callee> aoti_callee(const std::shared_ptr<AotiLoader>& loader,
                                  const std::string& origin) {
  auto metadata = loader->get_metadata();
  if (const auto found = metadata.find("tabi.signature"); found != metadata.end()) {
    const Result<Signature> signature = parse_signature(found->second);
    if (!signature) return failure_of(signature);
    return aoti_callee({loader, *signature, false}, "forward", nullptr);
  }
  const Result<Signature> nesting = CallSpecReader().read(loader->get_call_spec());
  if (!nesting) return failure_of(nesting);
  warn(Text() << Escaped{origin}
              << ": the package has no signature, so nothing checks the types and shapes of its "
                 "arguments against it; export it with tabi.aoti");
  const std::string& device = metadata["AOTI_DEVICE_KEY"];
  const DeviceRule rule =
      device == "cpu" ? DeviceRule::host : (device == "cuda" ? DeviceRule::cuda : DeviceRule::any);
  return aoti_callee(
      {loader, with_arrays(*nesting, [rule](Node& array) { array.options.device = rule; }), true},
      "forward", fit_aoti);
}

}  // namespace detail

/// This is `load_aoti` for a loader of your own, which the function shares.
inline Result<Module> wrap_aoti(
    const std::shared_ptr<torch::inductor::AOTIModelPackageLoader>& loader) {
  using namespace detail;
  if (!loader) return Error(ErrorCode::malformed, "wrap_aoti: expected a loader, got null");
  const std::string origin = "AOTInductor package";
  return module_of(origin, trying_aoti([&] { return aoti_callee(loader, origin); }));
}

/// Loads a `.pt2` package as a module of one function, named `forward`. The file holds machine
/// code, so it must be trusted. A package that was made without `tabi.aoti` loads with a warning,
/// because it has no types or shapes to check.
inline Result<Module> load_aoti(const std::string& path, const AotiOptions& options = {}) {
  using namespace detail;
  return module_of(path, trying_aoti([&]() -> Result<Callee> {
                     if (TabiError* error = check_file(path)) return Failure{error};
                     return aoti_callee(std::make_shared<AotiLoader>(
                                            path, options.model_name, false, options.runners,
                                            static_cast<c10::DeviceIndex>(options.device_index)),
                                        path);
                   }));
}

}  // namespace tabi::inline v2
