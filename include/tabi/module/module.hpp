#pragma once

#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/bind/overloaded.hpp"
#include "tabi/core/callee.hpp"
#include "tabi/dynamic/dyn_function.hpp"
#include "tabi/typed/bind.hpp"

namespace tabi::inline v3 {

class Module;

namespace detail {

template <std::same_as<Module> M>
struct Expiring<M> : ExpiringBase<M> {
  using ExpiringBase<M>::ExpiringBase;

  auto functions() const {
    std::vector<Callee> copy(M::functions().begin(), M::functions().end());
    const std::span<const Callee> all(copy.data(), copy.size());
    return RetainedSpan<const Callee, Ref<>>(all,
                                             Ref<>(new Box<std::vector<Callee>>(std::move(copy))));
  }
};

// A callee for each function of a plugin, or for each run of overloads. None is null.
TABI_COLD_API Result<std::vector<Callee>> callees_in(const TabiModule& record);

struct NoFunction {
  std::string_view name;
};

TABI_COLD void print(Text& out, NoFunction missing) {
  if (missing.name.empty()) {
    out << "expected the name of a function";
  } else {
    out << "no function is named " << Quoted{missing.name};
  }
}

}  // namespace detail

/// The functions of a plugin, or of an engine's model. They, and what they return, outlive the
/// `Module`.
class Module {
 public:
  /// Loads a plugin from a file. No search path is used. This runs the library's code, so the file
  /// must be trusted. A plugin is never unloaded, so load a new version from a new path.
  ///
  /// Fails with `not_found` if the file cannot be opened, and with `not_plugin` if it cannot be
  /// loaded or exports nothing. Fails with `replaced` if the file has changed since it was first
  /// loaded, and with `version` if it needs another version of the ABI. Fails with `malformed` if
  /// its exports break the ABI's rules, or two have one name; and with `signature` if overloads
  /// have different parameters.
  TABI_COLD_API static Result<Module> load(const std::string& path);

  /// Makes a module of callees, for an engine's adapter. `origin`, such as a path, starts the
  /// module's errors. Fails with `malformed` if two have one name.
  /// @show static Result<Module> of(const std::string& origin, std::vector<Callee> functions)
  // `get` with no name gives the function named `main`, if that is set, as it gives an only one.
  TABI_COLD_API static Result<Module> of(const std::string& origin, std::vector<Callee> functions,
                                         const std::string& main = {});

  /// Makes a module for an engine that cannot list its functions. `get()` calls `find(name)`, which
  /// gives a `Result<Callee>`, and `functions()` is empty.
  template <std::invocable<std::string_view> Find>
  static Module of(const std::string& origin, Find find) {
    Module made(origin);
    made.finder_ = detail::Ref<>(new detail::Box<Find>(std::move(find)));
    made.find_ = [](const TabiObject* finder, std::string_view name) -> Result<Callee> {
      return static_cast<const detail::Box<Find>*>(finder)->value(name);
    };
    return made;
  }

  /// Gives the functions of all the modules. Those of one name become overloads, in that order, so
  /// a plugin for a GPU can lie over one for the CPU. Fails with `signature` if two of one name
  /// have different parameters or no reflection, and with `unsupported` for a module that cannot
  /// list its functions.
  /// @show static Result<Module> merge(Range<Module> modules)
  TABI_COLD_API static Result<Module> merge(detail::Several<Module> modules);

  /// Lists the callees, sorted by name. The span is valid while the module lives.
  std::span<const Callee> functions() const& TABI_LIFETIMEBOUND {
    return {functions_.data(), functions_.size()};
  }
  std::vector<Callee> functions() && { return std::move(functions_); }

  /// Finds a function and binds it to `Sig`. The name may be left out if the module has only one
  /// function. Fails with `not_found` if there is no such function, and otherwise as
  /// `bind_function` does.
  template <class Sig>
  Result<Function<Sig>> get(std::string_view name = {},
                            UncheckedNames names = UncheckedNames::refuse) const {
    const Result<Callee> callee = find(name);
    if (!callee) return detail::failure_of(callee);
    return bind_function<Sig>(*callee, names);
  }

  /// Does the same for the runtime path, by the function's own reflection.
  Result<DynFunction> get(std::string_view name = {}) const {
    const Result<Callee> callee = find(name);
    if (!callee) return detail::failure_of(callee);
    return bind_function(*callee);
  }

  /// Gives a copy of the module in which `change(callee)` stands for one of the functions that it
  /// lists. `change` gives a `Result<Callee>` that has the same name. Fails with `not_found` if
  /// there is no such function, or with the error of `change`.
  template <std::invocable<const Callee&> Change>
  Result<Module> replacing(std::string_view name, const Change& change) const {
    const Result<Callee> before = find(name);
    const Result<Callee> after = before ? change(*before) : before;
    if (!after) return detail::failure_of(after);
    Module copy = *this;
    for (Callee& each : copy.functions_) {
      if (each.name() == before->name()) each = *after;
    }
    return copy;
  }

 private:
  explicit Module(std::string origin) : path_(std::move(origin)) {}

  TABI_COLD_API TabiError* open();
  TABI_COLD_API TabiError* list(const TabiModule* record);
  TABI_COLD_API TabiError* sort();
  TABI_COLD_API Result<Callee> find(std::string_view name) const;

  std::string path_;
  std::string main_;
  std::vector<Callee> functions_;
  detail::Ref<> finder_;
  Result<Callee> (*find_)(const TabiObject* finder, std::string_view name) = nullptr;
};

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/module/module.hpp"
#endif
