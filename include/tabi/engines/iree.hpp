// IREE's modules as tabi's. docs/iree.md is the guide.
#pragma once

#include <iree/runtime/api.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/engines/iree/invocation.hpp"
#include "tabi/engines/iree/parameters.hpp"
#include "tabi/engines/onnx.hpp"  // IWYU pragma: export
#include "tabi/impl/bind/match.hpp"

namespace tabi::inline v3 {

/// The options of `load_iree`.
struct IreeOptions {
  /// The name of the HAL driver, whose default device is used.
  std::string driver = "local-task";
  Staging staging = Staging::as_needed;
  /// The files that hold the module's weights.
  // NOLINTNEXTLINE(readability-redundant-member-init): so that an initialiser may leave it out
  std::vector<IreeParameters> parameters{};
};

namespace detail {

inline Result<Callee> iree_callee(const IreeFunction& function, Specialise specialise) {
  return engine_callee(function, std::string(view_of(iree_vm_function_name(&function.function))),
                       &function.signature, function.convention.results.size(),
                       TABI_FUNCTION_SIGNLESS, specialise);
}

// Notes each argument that the caller declares with a Writable array, and the function with an Any.
inline void note_writable(IreeFunction& function, const Signature& declared, const Mapping& args) {
  const Slot own = args_of(table_of(function.signature));
  for (u32 i = 0; i < own.size(); ++i) {
    if (!args.is_direct() &&
        (args.items[i].op != Mapping::Op::pass || args.items[i].path.size() != 1))
      continue;
    const u32 given = args.is_direct() ? i : args.items[i].path[0].index;
    if (any_slot(own[i], [](Slot slot) { return slot->kind == Kind::any; }) &&
        any_slot(args_of(table_of(declared))[given],
                 [](Slot slot) { return slot->options.writable; })) {
      function.declared = declared;
      function.declared_args.emplace(i, given);
    }
  }
}

// The caller's signature says what IREE's cannot: signs, which arguments may be written, which
// results to bring to the host, and all but the VM's types where there is no reflection.
inline Result<Callee> fit_iree(const Callee& callee, std::string_view declared) {
  if (declared.empty()) return callee;
  const Result<Signature> wanted = parse_signature(declared);
  if (!wanted) return failure_of(wanted);
  IreeFunction fitted = state_of<IreeFunction>(callee);
  if (fitted.vague) {
    fitted.signature = with_arrays(with_sorted_keys(table_of(*wanted), callee.abi().result_count),
                                   [](Node& array) { array.options.layout = Layout::row_major; });
    if (TabiError* error =
            check_convention("the declaration", fitted.signature, fitted.convention)) {
      return Failure{error};
    }
    return iree_callee(fitted, nullptr);
  }
  const Table& own = table_of(fitted.signature);
  Matcher matcher(table_of(*wanted), true);
  Mapping args;
  if (Mapping results; !matcher.match(own, args, results)) return callee;
  note_writable(fitted, *wanted, args);
  Builder copy = copy_of(own);
  for (const auto& [mine, theirs] : matcher.arrays()) {
    Node& array = copy.nodes[static_cast<u32>(theirs.node - own.nodes)];
    if (is_integer(mine->dtype) && is_integer(array.dtype)) array.dtype = mine->dtype;
    array.options.writable = array.options.writable || mine->options.writable;
    if (mine->options.device != DeviceRule::cuda) array.options.device = mine->options.device;
  }
  fitted.signature = Signature({}, std::move(copy));
  return iree_callee(fitted, nullptr);
}

inline Result<Callee> iree_function(const Ref<IreeShared>& runtime,
                                    const iree_vm_function_t& function, Staging staging) {
  Result<IreeReflection> reflection = reflect(function);
  if (!reflection)
    return unusable(std::string(view_of(iree_vm_function_name(&function))), reflection.error());
  const bool on_host = is_host_device(runtime->value);
  if (!on_host) {
    reflection->signature = with_arrays(
        reflection->signature, [](Node& array) { array.options.device = DeviceRule::any; });
  }
  return iree_callee({std::move(*reflection), runtime, function, staging, on_host, {}, {}},
                     fit_iree);
}

// IREE compiles an ONNX graph's initializers in, even those that are listed as inputs.
inline Result<Callee> with_signature(const Callee& callee, const Signature& given) {
  const auto* own = state_if<IreeFunction>(callee);
  if (own == nullptr) {
    return failure_in(
        callee,
        fail(ErrorCode::unsupported,
             Text() << "attach_signature: expected a function of IREE's that can be called"));
  }
  Builder copy = copy_of(table_of(given));
  Range& args = copy.nodes[Builder::args_node].items;
  while (args.count > own->signature.arg_count() &&
         copy.nodes[args.first + args.count - 1].optional)
    --args.count;
  IreeFunction function = *own;
  function.vague = false;
  function.signature = with_arrays({{}, std::move(copy)}, [own](Node& array) {
    array.options.layout = Layout::row_major;
    if (!own->on_host) array.options.device = DeviceRule::any;
  });
  if (TabiError *error = compare_signatures(
          "the signature", function.signature, own->signature, own->convention, [](Slot a, Slot b) {
            return vm_type_of(*a.node) != vm_type_of(*b.node) || arrays_conflict(a, b);
          })) {
    return failure_in(callee, error);
  }
  return iree_callee(function, fit_iree);
}

// The compiler gives a function from ONNX or PyTorch a twin, which takes fences.
inline std::string main_among(const std::vector<Callee>& functions) {
  for (size_t i = 0; functions.size() == 2 && i < 2; ++i) {
    std::string name(functions[i].name());
    if (functions[1 - i].name() == name + "$async") return name;
  }
  return {};
}

inline Result<Module> iree_module(const std::string& origin, iree_vm_context_t* context,
                                  iree_hal_device_t* device, Staging staging) {
  const Ref<IreeShared> runtime = share_iree(context, device);
  const iree_vm_module_t* last =
      iree_vm_context_module_at(context, iree_vm_context_module_count(context) - 1);
  std::vector<Callee> functions;
  for (size_t i = 0; i < iree_vm_module_signature(last).export_function_count; ++i) {
    iree_vm_function_t function{};
    if (TabiError* error = error_of(iree_vm_module_lookup_function_by_ordinal(
            last, IREE_VM_FUNCTION_LINKAGE_EXPORT, i, &function))) {
      return Failure{fail_in(origin, error)};
    }
    if (view_of(iree_vm_function_name(&function)).starts_with("__")) continue;
    const Result<Callee> callee = iree_function(runtime, function, staging);
    if (!callee) return failure_of(callee);
    functions.push_back(*callee);
  }
  const std::string main = main_among(functions);
  return Module::of(origin, std::move(functions), main);
}

// One for the process, because IREE keeps the types that it registers in globals.
TABI_HIDDEN inline const Result<iree_runtime_instance_t*>& iree_instance() {
  static const auto& instance =
      *new Result<iree_runtime_instance_t*>([]() -> Result<iree_runtime_instance_t*> {
        iree_runtime_instance_options_t options;
        iree_runtime_instance_options_initialize(&options);
        iree_runtime_instance_options_use_all_available_drivers(&options);
        iree_runtime_instance_t* made = nullptr;
        if (TabiError* error =
                error_of(iree_runtime_instance_create(&options, iree_allocator_system(), &made))) {
          return Failure{error};
        }
        return made;
      }());
  return instance;
}

TABI_COLD Failure refuse_iree_null(const char* function) {
  return {fail(ErrorCode::malformed,
               Text() << function << ": expected IREE's objects, got a null pointer")};
}

}  // namespace detail

/// Gives the functions of the module that was added to your context last. They and their results
/// retain the context and the device. Calls take a lock unless the context is concurrent, but your
/// own use of the context does not take it.
inline Result<Module> wrap_iree(iree_vm_context_t* context, iree_hal_device_t* device,
                                Staging staging = Staging::as_needed) {
  if (context == nullptr || device == nullptr || iree_vm_context_module_count(context) == 0) {
    return detail::refuse_iree_null("wrap_iree");
  }
  return detail::iree_module("IREE module", context, device, staging);
}

/// Gives one function of any module in the context.
inline Result<Module> wrap_iree(iree_vm_context_t* context, iree_hal_device_t* device,
                                const iree_vm_function_t& function,
                                Staging staging = Staging::as_needed) {
  using namespace detail;
  if (context == nullptr || device == nullptr || function.module == nullptr)
    return refuse_iree_null("wrap_iree");
  return module_of("IREE module", iree_function(share_iree(context, device), function, staging));
}

/// Loads a `.vmfb` file into a context of its own, which its functions and their results keep
/// alive. The file holds machine code, so it must be trusted.
inline Result<Module> load_iree(const std::string& path, const IreeOptions& options = {}) {
  using namespace detail;
  const Result<iree_runtime_instance_t*>& instance = iree_instance();
  if (!instance) return failure_of(instance);
  IreeDevice device;
  IreeOwner<iree_runtime_session_t, iree_runtime_session_release> session;
  iree_runtime_session_options_t defaults;
  iree_runtime_session_options_initialize(&defaults);
  TabiError* error = check_file(path);
  if (error == nullptr) {
    error = error_of(iree_runtime_instance_try_create_default_device(
        *instance, iree_make_cstring_view(options.driver.c_str()), device.out()));
  }
  if (error == nullptr) {
    error = error_of(iree_runtime_session_create_with_device(
        *instance, &defaults, device.get(), iree_allocator_system(), session.out()));
  }
  if (error == nullptr) error = append_parameters(session.get(), options.parameters);
  if (error == nullptr)
    error = error_of(
        iree_runtime_session_append_bytecode_module_from_file(session.get(), path.c_str()));
  if (error != nullptr) return Failure{fail_in(path, error)};
  return iree_module(path, iree_runtime_session_context(session.get()), device.get(),
                     options.staging);
}

/// Gives a copy of an IREE module in which one function has this signature, such as one from
/// `read_onnx_signature`. Binding then checks names and shapes against it. Its arguments and
/// results must be in the compiled function's order. The name may be left out if the module has
/// only one function.
///
/// Fails with `not_found` if there is no such function, with `unsupported` if it is not IREE's, and
/// with `signature` if the signature contradicts the compiled function.
inline Result<Module> attach_signature(const Module& module, const Signature& signature,
                                       std::string_view function = {}) {
  return module.replacing(function, [&signature](const Callee& callee) {
    return detail::with_signature(callee, signature);
  });
}

/// Gives a `Tensor` that retains the buffer view and its device, and that goes to IREE's functions
/// as that view. Its device is `kDLExtDev` unless the host can read it. Fails with `unsupported`
/// unless the view is dense and row-major.
inline Result<Tensor> from_iree(iree_hal_buffer_view_t* view, iree_hal_device_t* device) {
  using namespace detail;
  if (view == nullptr || device == nullptr) return refuse_iree_null("from_iree");
  TabiValue cell;
  if (TabiError* error =
          wrap_view(cell, view, {}, share_iree(nullptr, device).get(), {"from_iree", nullptr}))
    return Failure{error};
  return Access::make<Tensor>(Cell(cell));
}

/// Gives the buffer view behind a tensor, or null if the tensor is not IREE's. The view is not
/// retained for you, and is valid while the tensor lives.
inline iree_hal_buffer_view_t* to_iree(const Tensor& tensor) {
  const detail::IreeTensor* own = detail::IreeTensor::in(detail::Access::cell(tensor).raw());
  return own != nullptr ? own->object : nullptr;
}

/// Gives the tensor itself if the host can read it, and otherwise a copy in host memory. Fails with
/// `device` for a tensor that is neither on the host nor IREE's.
inline Result<Tensor> download_iree(const Tensor& tensor) {
  using namespace detail;
  if (tensor && host_can_read(tensor.device())) return tensor;
  const IreeTensor* own = IreeTensor::in(Access::cell(tensor).raw());
  if (own == nullptr) {
    return Failure{fail(ErrorCode::device, Text()
                                               << "download_iree: expected a tensor of IREE's, got "
                                               << Summary{Access::cell(tensor).raw()})};
  }
  Cell copy;
  if (TabiError* error = download(copy, *own)) return Failure{error};
  return Access::make<Tensor>(std::move(copy));
}

}  // namespace tabi::inline v3
