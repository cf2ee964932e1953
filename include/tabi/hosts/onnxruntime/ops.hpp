// A module's functions as custom ops of ONNX Runtime. docs/frameworks.md is the guide.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "tabi/core/warning.hpp"
#include "tabi/hosts/onnxruntime/kernel.hpp"
#include "tabi/hosts/onnxruntime/shapes.hpp"
#include "tabi/module/module.hpp"

namespace tabi::inline v3 {
namespace detail {

// ONNX Runtime has no complex tensors, and only some builds have the types after the 4-bit
// integers.
inline bool is_op_type(DType dtype) {
  const DType* end = std::begin(onnx_types) + 23;
  return dtype.bits != 0 && dtype.code != kDLComplex &&
         std::find(std::begin(onnx_types), end, dtype) != end;
}

// A function, and what its nodes have for inputs and outputs.
struct OrtOpSchema {
  explicit OrtOpSchema(const DynFunction& function)
      : op(function, {"ONNX Runtime", is_op_type, false}), name(op.name()) {
    op.require_effect();
    for (const Operand& output : op.outputs()) outputs.push_back(&output);
    for (const Operand& input : op.inputs()) {
      op.require_plain_items(input);
      op.require_usable_layout(input);
      if (input.is_array()) inputs.push_back(&input);
      if (!input.is_written()) continue;
      outputs.push_back(&input);
      if (input.optional || (input.slot.choice_count() == 0 && !input.slot.has_variable()))
        op.refuse(input, "a Writable array that may be absent, or have any element type");
    }
    for (const auto* all : {&inputs, &outputs}) {
      for (const Operand* each : *all) {
        if (each->is_list() && (each != all->back() || each->optional))
          op.refuse(*each, "a list of arrays that is optional, or is not the last input or output");
        if (each->slot.has_variable() &&
            std::find(variables.begin(), variables.end(), each->slot.variable()) == variables.end())
          variables.push_back(each->slot.variable());
      }
    }
    // tabi cannot copy there.
    const auto is_copied = [](const Operand* each) {
      return !each->is_out || each->slot->options.device == DeviceRule::host;
    };
    const auto copied = std::find_if(outputs.begin(), outputs.end(), is_copied);
    runs_on_gpu = copied == outputs.end() &&
                  std::any_of(inputs.begin(), inputs.end(), [](const Operand* each) {
                    return each->slot->options.device != DeviceRule::host;
                  });
    runs_on_cpu = op.first_on(DeviceRule::cuda) == nullptr;
    if (!runs_on_cpu && !runs_on_gpu)
      op.refuse(
          "runs an op on a GPU only if that has an input there, and each output is an Out there");
  }

  // Each way to give the variables their element types.
  std::vector<std::vector<DType>> choices() const {
    enum : size_t { most = 1024 };
    const Table& table = op.table();
    std::vector<std::vector<DType>> all(1);
    for (const u32 variable : variables) {
      const Range own = table.symbols[variable].choices;
      const auto types = own.count != 0 ? std::span(table.choices + own.first, own.count)
                                        : std::span<const DType>(onnx_types);
      for (const std::vector<DType>& before : std::exchange(all, {})) {
        for (const DType dtype : types) {
          if (is_op_type(dtype)) all.emplace_back(before).push_back(dtype);
        }
      }
      if (all.size() > most)
        op.refuse(
            (Text()
             << "needs a kernel for each choice of the element types, and there are more than "
             << +most)
                .view());
    }
    return all;
  }

  HostOp op;
  std::string name;
  std::vector<const Operand*> inputs;
  std::vector<const Operand*> outputs;
  std::vector<u32> variables;  // the TypeVars of those
  bool runs_on_cpu = false;
  bool runs_on_gpu = false;
};

// The op for one provider and one choice of element types. ONNX Runtime infers an output's type
// only from such overloads.
class OrtOverload : public OrtCustomOp {
 public:
  OrtOverload(const OrtOpSchema& schema, std::vector<DType> types, bool on_gpu)
      : OrtCustomOp{}, schema_(schema), types_(std::move(types)), on_gpu_(on_gpu) {
    using Self = const OrtCustomOp*;
    version = ORT_API_VERSION;
    GetName = [](Self op) { return of(op).schema_.name.c_str(); };
    GetExecutionProviderType = [](Self op) {
      return of(op).on_gpu_ ? "CUDAExecutionProvider" : "CPUExecutionProvider";
    };
    GetInputTypeCount = [](Self op) { return of(op).schema_.inputs.size(); };
    GetOutputTypeCount = [](Self op) { return of(op).schema_.outputs.size(); };
    GetInputType = [](Self op, size_t i) { return of(op).type_of(*of(op).schema_.inputs[i]); };
    GetOutputType = [](Self op, size_t i) { return of(op).type_of(*of(op).schema_.outputs[i]); };
    GetInputCharacteristic = [](Self op, size_t i) { return form_of(*of(op).schema_.inputs[i]); };
    GetOutputCharacteristic = [](Self op, size_t i) { return form_of(*of(op).schema_.outputs[i]); };
    GetInputMemoryType = [](Self op, size_t i) {
      const bool on_host = of(op).schema_.inputs[i]->slot->options.device == DeviceRule::host;
      return of(op).on_gpu_ && on_host ? OrtMemTypeCPUInput : OrtMemTypeDefault;
    };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Self /*op*/) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Self /*op*/) { return 1; };
    CreateKernelV2 = [](Self op, const OrtApi* /*api*/, const OrtKernelInfo* info, void** kernel) {
      return status_of([&]() -> TabiError* {
        const HostOp& function = of(op).schema_.op;
        *kernel =
            new OrtNodeKernel{function, of(op).on_gpu_, NodeAttributes(function, info).read()};
        return nullptr;
      });
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* node) {
      return status_of(
          [=] { return OrtNodeCall(*static_cast<const OrtNodeKernel*>(kernel), node).run(); });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<OrtNodeKernel*>(kernel); };
    InferOutputShapeFn = [](Self op, OrtShapeInferContext* node) {
      return status_of(
          [=]() -> TabiError* { return OrtNodeShapes(of(op).schema_.op, node).infer(), nullptr; });
    };
  }

 private:
  static const OrtOverload& of(const OrtCustomOp* op) {
    return *static_cast<const OrtOverload*>(op);
  }

  template <class Body>
  static OrtStatus* status_of(const Body& body) noexcept {
    const Ref<TabiError> error(guarded(body));
    if (!error) return nullptr;
    return Ort::GetApi().CreateStatus(
        as_in_python(static_cast<ErrorCode>(error->code), ORT_INVALID_ARGUMENT,
                     ORT_INVALID_ARGUMENT, ORT_FAIL),
        message_of(*error.get()));
  }

  static OrtCustomOpInputOutputCharacteristic form_of(const Operand& operand) {
    if (operand.is_list()) return INPUT_OUTPUT_VARIADIC;
    return operand.optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
  }

  // Undefined stands for any.
  ONNXTensorElementDataType type_of(const Operand& operand) const {
    DType dtype = operand.slot->dtype;
    for (size_t i = 0; operand.slot.has_variable() && i < types_.size(); ++i) {
      if (schema_.variables[i] == operand.slot.variable()) dtype = types_[i];
    }
    return static_cast<ONNXTensorElementDataType>(to_onnx(dtype));
  }

  const OrtOpSchema& schema_;
  std::vector<DType> types_;  // by variable
  bool on_gpu_;
};

// ONNX Runtime takes one OrtCustomOpDomain of each name, so the options remember theirs for
// whatever library adds to it next. Sessions refer to it for ever.
inline Result<OrtCustomOpDomain*> op_domain(OrtSessionOptions* options, const std::string& name) {
  Ort::UnownedSessionOptions wrapped(options);
  const std::string key = "tabi.op_domain:" + name;
  if (!wrapped.HasConfigEntry(key.c_str())) {
    Ort::CustomOpDomain made(name.c_str());
    std::ostringstream entry;
    entry << static_cast<void*>(options) << ' '
          << static_cast<void*>(static_cast<OrtCustomOpDomain*>(made));
    wrapped.AddConfigEntry(key.c_str(), entry.str().c_str());
    wrapped.Add(made);
    return made.release();
  }
  void* owner = nullptr;
  void* domain = nullptr;
  std::istringstream(wrapped.GetConfigEntry(key.c_str())) >> owner >> domain;
  if (owner == options) return static_cast<OrtCustomOpDomain*>(domain);
  return Failure{
      fail(ErrorCode::malformed,
           Text() << "register_onnxruntime_ops: these options are a copy, and share the domain "
                  << Quoted{name} << " with their original; add to it before you copy them")};
}

// Sessions refer to it, and ONNX Runtime does not say when the last is gone. So it lives for ever.
struct OrtOps {
  void add(const Callee& callee, OrtSessionOptions* options, const std::string& domain_name) {
    auto schema = std::make_unique<const OrtOpSchema>(bind_function(callee).value());
    if (Ort::ConstSessionOptions(options).HasConfigEntry(
            attributes_key(domain_name, schema->name).c_str()))
      schema->op.refuse(
          (Text() << "has an op of that name in " << Quoted{domain_name} << " already").view());
    const std::vector<std::vector<DType>> choices = schema->choices();
    remember_attributes(options, domain_name, schema->op);
    const OrtOpSchema& kept = *schemas.emplace_back(std::move(schema));
    for (const bool on_gpu : {false, true}) {
      for (size_t i = 0; (on_gpu ? kept.runs_on_gpu : kept.runs_on_cpu) && i < choices.size(); ++i)
        raise_if(error_of(Ort::GetApi().CustomOpDomain_Add(
            domain, &overloads.emplace_back(kept, choices[i], on_gpu))));
    }
  }

  // So that a leak checker finds it reachable.
  TABI_HIDDEN static OrtOps& keep(std::unique_ptr<OrtOps> made) {
    static std::atomic<OrtOps*> last;
    made->previous = last.exchange(made.get());
    return *made.release();
  }

  OrtCustomOpDomain* domain = nullptr;
  std::vector<std::unique_ptr<const OrtOpSchema>> schemas;
  std::deque<OrtOverload> overloads;
  OrtOps* previous = nullptr;
};

}  // namespace detail

/// Makes each function of `kernels` a custom op, by its name in `domain`, for the sessions that are
/// made with `options`. The ops are never freed, so `kernels` need not outlive them.
/// Several modules may share a domain. docs/frameworks.md says which signatures can be ops.
///
/// A function that cannot be an op, or whose name the domain has already, is left out with a
/// warning, and the result has an `Error` for each of those. Fails with `malformed` if `options` is
/// null, or is a copy of options that had the domain; or if `domain` is empty or is `ai.onnx`.
inline Result<std::vector<Error>> register_onnxruntime_ops(OrtSessionOptions* options,
                                                           const Module& kernels,
                                                           const std::string& domain) {
  using namespace detail;
  const auto refuse = [](const Text& cause) {
    return Failure{
        fail(ErrorCode::malformed, Text() << "register_onnxruntime_ops: " << cause.view())};
  };
  if (options == nullptr) return refuse(Text() << "expected a session's options, got null");
  if (domain.empty() || domain == "ai.onnx" || domain.find('\0') != std::string::npos)
    return refuse(Text() << "expected a domain of your own, such as \"com.example\", got "
                         << Quoted{domain});
  return trying_ort([&]() -> Result<std::vector<Error>> {
    const Result<OrtCustomOpDomain*> shared = op_domain(options, domain);
    if (!shared) return failure_of(shared);
    OrtOps& ops = OrtOps::keep(std::make_unique<OrtOps>());
    ops.domain = *shared;
    std::vector<Error> refusals;
    for (const Callee& callee : kernels.functions()) {
      if (TabiError* error =
              guarded([&]() -> TabiError* { return ops.add(callee, options, domain), nullptr; })) {
        warn(Text() << "not registered: " << refusals.emplace_back(error).what());
      }
    }
    return refusals;
  });
}

}  // namespace tabi::inline v3
