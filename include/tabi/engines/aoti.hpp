// PyTorch's AOTInductor packages as tabi's modules. docs/engines.md is the guide.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "tabi/engines/aoti/call_spec.hpp"
#include "tabi/engines/aoti/run.hpp"
#include "tabi/impl/bind/match.hpp"

namespace tabi::inline v3 {

/// What to do with a package that was made without `tabi.aoti`, and so has no types or shapes. Its
/// code reads past the end of an argument that is too short.
enum class MissingSignature : u8 {
  /// Loading fails with `signature`.
  refuse,
  /// You promise that each call's arguments have the types and shapes that the model was exported
  /// for.
  allow
};

/// The options of `load_aoti`.
struct AotiOptions {
  /// The model to load from the package.
  std::string model_name = "model";
  /// How many calls may run at once. It must be 1 for a model that writes to its own buffers.
  std::size_t runners = 1;
  /// The GPU to load it on, or -1 for the current one.
  int device_index = -1;
  /// Whether to load a package that has no signature.
  MissingSignature missing_signature = MissingSignature::refuse;
};

namespace detail {

inline Result<Callee> aoti_callee(const AotiFunction& function, Specialise specialise) {
  return engine_callee(function, "forward", &function.signature, function.signature.result_count(),
                       0, specialise);
}

// In a package without a signature, only the caller can say what is Writable.
inline void take_writable(const Signature& declared, const Signature& own, Builder& copy) {
  Matcher matcher(table_of(declared), false);
  Mapping args;
  if (Mapping results; !matcher.match(table_of(own), args, results)) return;
  for (const auto& [mine, theirs] : matcher.arrays())
    copy.nodes[theirs.index()].options.writable = mine->options.writable;
}

inline Result<Callee> fit_aoti(const Callee& callee, std::string_view declared) {
  AotiFunction fitted = state_of<AotiFunction>(callee);
  Builder copy = copy_of(table_of(fitted.signature));
  if (!fitted.has_own_signature && !declared.empty()) {
    const Result<Signature> wanted = parse_signature(declared);
    if (!wanted) return failure_of(wanted);
    take_writable(*wanted, fitted.signature, copy);
  }
  // The compiler orders reads and writes as if no two arguments shared memory.
  any_slot(args_of(table_of(fitted.signature)), [&copy](Slot slot) {
    auto& options = copy.nodes[slot.index()].options;
    if (options.writable) options.disjoint = true;
    // Its code for a GPU would write to a copy of any other.
    if (options.writable && options.device != DeviceRule::host && options.alignment < 16)
      options.alignment = 16;
    return false;
  });
  fitted.signature = Signature({}, std::move(copy));
  return aoti_callee(fitted, nullptr);
}

// Of a package without a signature: how its arguments and results nest, and their device.
inline Result<Signature> nesting_of(AotiLoader& loader, const std::string& device) {
  const Result<Signature> nesting = CallSpecReader().read(loader.get_call_spec());
  if (!nesting) return failure_of(nesting);
  const DeviceRule rule =
      device == "cpu" ? DeviceRule::host : (device == "cuda" ? DeviceRule::cuda : DeviceRule::any);
  return with_arrays(*nesting, [rule](Node& array) { array.options.device = rule; });
}

inline Result<Callee> aoti_callee(const std::shared_ptr<AotiLoader>& loader,
                                  const AotiOptions& options) {
  auto metadata = loader->get_metadata();
  const bool has_signature = metadata.contains("tabi.signature");
  if (!has_signature && options.missing_signature == MissingSignature::refuse) {
    return Error(ErrorCode::signature,
                 "the package has no signature, so nothing can check the types and shapes of its "
                 "arguments; export it with tabi.aoti, or load it with MissingSignature::allow");
  }
  const std::string& state = metadata["tabi.writes_buffers"];
  if (state == "true" && options.runners > 1) {
    return Failure{fail(ErrorCode::unsupported,
                        Text() << "runners: must be 1, since the model writes to its own buffers "
                                  "and all runners share them, found "
                               << options.runners)};
  }
  const Result<Signature> signature = has_signature
                                          ? parse_signature(metadata["tabi.signature"])
                                          : nesting_of(*loader, metadata["AOTI_DEVICE_KEY"]);
  if (!signature) return failure_of(signature);
  const bool takes_turns = state != "false" && !loader->get_constant_fqns().empty();
  if (takes_turns && options.runners > 1) {
    warn(Text() << "an AOTInductor package does not say whether it writes to its buffers, so its "
                   "calls take turns; export it again with tabi.aoti to use several runners");
  }
  return aoti_callee(
      {loader, *signature, has_signature, takes_turns ? std::make_shared<std::mutex>() : nullptr},
      fit_aoti);
}

}  // namespace detail

/// This is `load_aoti` for a loader of your own, which the function shares. Calls of a model that
/// writes to its own buffers take turns, however many runners the loader has.
inline Result<Module> wrap_aoti(
    const std::shared_ptr<torch::inductor::AOTIModelPackageLoader>& loader,
    MissingSignature missing_signature = MissingSignature::refuse) {
  using namespace detail;
  if (!loader) return Error(ErrorCode::malformed, "wrap_aoti: expected a loader, got null");
  return module_of("AOTInductor package", trying_aoti([&] {
                     return aoti_callee(loader, {.missing_signature = missing_signature});
                   }));
}

/// Loads a `.pt2` package as a module of one function, named `forward`. The file holds machine
/// code, so it must be trusted. Fails with `signature` for a package that was made without
/// `tabi.aoti`, unless the options allow that.
inline Result<Module> load_aoti(const std::string& path, const AotiOptions& options = {}) {
  using namespace detail;
  return module_of(path, trying_aoti([&]() -> Result<Callee> {
                     if (TabiError* error = check_file(path)) return Failure{error};
                     return aoti_callee(std::make_shared<AotiLoader>(
                                            path, options.model_name, false, options.runners,
                                            static_cast<c10::DeviceIndex>(options.device_index)),
                                        options);
                   }));
}

}  // namespace tabi::inline v3
