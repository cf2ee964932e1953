// ONNX Runtime's sessions as tabi's modules. docs/onnxruntime.md is the guide.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "tabi/bind/match.hpp"
#include "tabi/core/path.hpp"
#include "tabi/engines/onnxruntime/run.hpp"

namespace tabi::inline v2 {
namespace detail {

inline Result<Callee> ort_callee(const OrtFunction& function, const std::string& name,
                                 const Signature& signature, Specialise specialise) {
  return engine_callee(function, name, &signature, signature.result_count(),
                       TABI_FUNCTION_LOOSE_DIMS, specialise);
}

// A caller that contradicts the graph's shapes gets a callee that has them, and so is refused.
inline Result<Callee> fit_ort(const Callee& callee, std::string_view declared) {
  const auto& function = state_of<OrtFunction>(callee);
  const Signature claimed = claimed_shapes(function.graph);
  bool agrees = true;
  if (!declared.empty()) {
    const Result<Signature> wanted = parse_signature(declared);
    if (!wanted) return failure_of(wanted);
    Mapping args;
    Mapping results;
    agrees = Matcher(table_of(*wanted), false).match(table_of(claimed), args, results);
  }
  return ort_callee(function, std::string(callee.name()),
                    agrees ? enforced_shapes(claimed) : claimed, nullptr);
}

inline Result<Callee> ort_callee(Ref<Box<OrtModel>> model) {
  const Ort::AllocatorWithDefaultOptions allocator;
  const std::string name =
      model->value.session->GetModelMetadata().GetGraphNameAllocated(allocator).get();
  const Result<Signature> signature = OrtReflector(model->value).signature();
  if (!signature) return unusable(name, signature.error());
  return ort_callee(OrtFunction(std::move(model), *signature), name, *signature, fit_ort);
}

}  // namespace detail

// A module of one function, which has the name of the model's graph. Its results hold the session.
inline Result<Module> wrap_onnxruntime(std::shared_ptr<Ort::Session> session) {
  using namespace detail;
  if (!session || static_cast<OrtSession*>(*session) == nullptr) {
    return Error(ErrorCode::malformed, "wrap_onnxruntime: expected a session, got null");
  }
  return module_of("ONNX model", trying_ort([&] {
                     return ort_callee(Ref(new Box<OrtModel>(std::move(session))));
                   }));
}

inline Result<Module> wrap_onnxruntime(Ort::Session&& session) {
  return wrap_onnxruntime(std::make_shared<Ort::Session>(std::move(session)));
}

// The same for a model's file.
inline Result<Module> load_onnxruntime(const std::string& path,
                                       const Ort::SessionOptions& options = {}) {
  using namespace detail;
  return module_of(path, trying_ort([&]() -> Result<Callee> {
                     if (TabiError* error = check_file(path)) return Failure{error};
                     Ref model(new Box<OrtModel>(nullptr));
                     model->value.session = std::make_shared<Ort::Session>(
                         model->value.environment, native_path(path).c_str(), options);
                     return ort_callee(std::move(model));
                   }));
}

}  // namespace tabi::inline v2
