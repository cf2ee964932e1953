// tvm-ffi's functions as tabi's, and the reverse. docs/engines.md is the guide.
#pragma once

#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>

#include <optional>
#include <string>
#include <string_view>

#include "tabi/engines/tvm_ffi/call.hpp"
#include "tabi/engines/tvm_ffi/export.hpp"  // IWYU pragma: export
#include "tabi/engines/tvm_ffi/kernel.hpp"

namespace tabi::inline v3 {
namespace detail {

inline Result<Callee> tvm_callee(const TvmFunction::Target& target, const std::string& name,
                                 std::string_view reflection) {
  if (!reflection.empty()) {
    const Result<Signature> signature = parse_signature(reflection);
    if (!signature) return failure_of(signature);
    return engine_callee(TvmFunction(target, *signature), name, &*signature,
                         signature->result_count(), 0);
  }
  // The caller's signature gives the keys of its dicts, and the number of results.
  return engine_callee(
      TvmFunction(target, std::nullopt), name, nullptr, 1, TABI_FUNCTION_TAKES_DICTS,
      [](const Callee& self, std::string_view declared) {
        if (declared.empty()) return Result<Callee>(self);
        return tvm_callee(state_of<TvmFunction>(self).target(), std::string(self.name()), declared);
      });
}

inline TvmFunction::Target tvm_target(const ffi::Function& function) {
  void* object = const_cast<ffi::Object*>(static_cast<const ffi::Object*>(function.get()));
  return {TVMFFIFunctionGetCellPtr(object)->safe_call, object,
          Ref<>(new Box<ffi::Function>(function))};
}

// Runs code of tvm-ffi's, which throws.
template <class Body>
auto trying_tvm(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const ffi::Error& error) {
    return Failure{fail(ErrorCode::failed,
                        Text() << Escaped{error.kind()} << ": " << EscapedLines{error.message()})};
  } catch (const Error& error) {
    return error;
  }
}

// `library`, if it is known, has the functions without tvm-ffi's wrappers around them.
inline Module tvm_module(const std::string& origin, const ffi::Module& module,
                         std::optional<Library> library) {
  return Module::of(origin, [module, library](std::string_view wanted) {
    return trying_tvm([&]() -> Result<Callee> {
      const std::string name(wanted);
      const bool spellable = name.find('\0') == std::string::npos;
      const ffi::Optional<ffi::Function> function = module->GetFunction(name, true);
      if (!spellable || !function.has_value())
        return Failure{fail(ErrorCode::not_found, Text() << NoFunction{name})};
      TvmFunction::Target target = tvm_target(*function);
      if (void* symbol =
              library ? library->own_symbol((ffi::symbol::tvm_ffi_symbol_prefix + name).c_str())
                      : nullptr) {
        target.call = reinterpret_cast<TVMFFISafeCallType>(symbol);
        target.handle = nullptr;
      }
      const std::string metadata = module->GetFunctionMetadata(name, true).value_or("");
      const size_t start = tvm_metadata_start.size();
      return tvm_callee(target, name,
                        metadata.starts_with(tvm_metadata_start)
                            ? metadata.substr(start, metadata.size() - start - 1)
                            : "");
    });
  });
}

}  // namespace detail

/// Gives a module of this one function, which it keeps alive. `name` starts the messages of its
/// errors.
inline Result<Module> wrap_tvm_ffi(const tvm::ffi::Function& function,
                                   const std::string& name = "") {
  using namespace detail;
  if (!function.defined())
    return Error(ErrorCode::malformed, "wrap_tvm_ffi: expected a function, got null");
  return module_of("tvm-ffi function", tvm_callee(tvm_target(function), name, {}));
}

/// Gives the functions of a module and of its imports. tvm-ffi cannot list them, so `functions()`
/// is empty and `get()` needs a name.
inline Result<Module> wrap_tvm_ffi(const tvm::ffi::Module& module) {
  return detail::tvm_module("tvm-ffi module", module, std::nullopt);
}

/// Loads a shared library of tvm-ffi's functions. As with `Module::load`, the file must be trusted
/// and is never unloaded, and it fails with `not_plugin` or `replaced`. Only a function that tabi
/// exported has a signature for binding to compare.
inline Result<Module> load_tvm_ffi(const std::string& path) {
  using namespace detail;
  const Result<Module> loaded = trying_tvm([&]() -> Result<Module> {
    const Library library = Library::open(path).value();
    return tvm_module(path, ffi::Module::LoadFromFile(locate_file(path).value().path), library);
  });
  return loaded ? loaded : Failure{fail_in(path, failure_of(loaded).error)};
}

/// Lays the signature `Sig` over a function of tvm-ffi's that takes its outputs as arguments, and
/// gives a kernel for `TABI_EXPORT_AS`, `overloads` or `make_function`. Each `Out` and `Scratch` is
/// passed in its parameter's place, and a `Where` is not passed. `Sig` returns nothing or a number.
///
/// The first call loads the library, as `load_tvm_ffi` does, and fails if that or the name cannot
/// be found. A call fails with `access` if the function keeps an argument.
template <class Sig>
auto tvm_ffi_kernel(std::string path, std::string name) {
  auto find = [path = std::move(path), name = std::move(name)] {
    return detail::state_of<detail::TvmFunction>(
               load_tvm_ffi(path).value().get(name).value().callee())
        .target();
  };
  return detail::TvmKernel<Sig, decltype(find)>(std::move(find));
}

/// Does the same for a function that you have, such as one that was just compiled.
template <class Sig>
auto tvm_ffi_kernel(const tvm::ffi::Function& function) {
  auto find = [function] {
    return detail::state_of<detail::TvmFunction>(
               wrap_tvm_ffi(function).value().get().value().callee())
        .target();
  };
  return detail::TvmKernel<Sig, decltype(find)>(std::move(find));
}

/// Converts one of tvm-ffi's values, sharing tensor data and rebuilding containers. An `ffi::Array`
/// or `ffi::List` becomes a `List`, and an `ffi::Map` or `ffi::Dict` with string keys becomes a
/// `Dict`. An object that tabi has no kind for becomes a `Handle` with tvm-ffi's type key, and goes
/// back as it was.
inline Result<Value> from_tvm_ffi(tvm::ffi::AnyView value) {
  using namespace detail;
  return trying_tvm([&]() -> Result<Value> {
    TabiValue cell{};
    ResultGuard guard(&cell, 1);
    raise_if(TvmReader().value(value.CopyToTVMFFIAny(), cell, {"value", nullptr}));
    guard.dismiss();
    return Access::make<Value>(Cell(cell));
  });
}

/// Converts a value for tvm-ffi, sharing tensor data and rebuilding containers. A `List` becomes an
/// `ffi::Array`, and a `Dict` becomes an `ffi::Map`.
inline Result<tvm::ffi::Any> to_tvm_ffi(const Value& value) {
  using namespace detail;
  return trying_tvm([&]() -> Result<ffi::Any> {
    return {Unchecked{},
            [&] { return to_tvm(slot_of<Any>(), Access::cell(value).raw(), {"value", nullptr}); }};
  });
}

}  // namespace tabi::inline v3
