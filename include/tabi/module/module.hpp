#pragma once

#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/core/callee.hpp"
#include "tabi/dynamic/dyn_function.hpp"
#include "tabi/typed/bind.hpp"

namespace tabi::inline v2 {

class Module;

namespace detail {

template <std::same_as<Module> M>
struct Expiring<M> : ExpiringBase<M> {
  using ExpiringBase<M>::ExpiringBase;

  auto functions() const {
    std::vector<Callee> copy(M::functions().begin(), M::functions().end());
    const std::span<const Callee> all = copy;
    return RetainedSpan<const Callee, Ref<>>(all,
                                             Ref<>(new Box<std::vector<Callee>>(std::move(copy))));
  }
};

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

// The functions of a plugin, or of an engine's model. They, and what they return, outlive the
// Module.
class Module {
 public:
  // Runs the library's code, so the file must be trusted. It is never unloaded: a new version loads
  // from a new path, and a path whose file has been replaced is an error.
  TABI_COLD_API static Result<Module> load(const std::string& path);

  // For an engine's adapter. `origin`, such as a path, starts the module's errors. `get` with no
  // name gives the function named `main`, if that is set, as it gives an only one.
  TABI_COLD_API static Result<Module> of(const std::string& origin, std::vector<Callee> functions,
                                         const std::string& main = {});

  // The same for an engine that cannot list its functions. `find(name)` gives a Result<Callee>.
  template <std::invocable<std::string_view> Find>
  static Module of(const std::string& origin, Find find) {
    Module made(origin);
    made.finder_ = detail::Ref<>(new detail::Box<Find>(std::move(find)));
    made.find_ = [](const TabiObject* finder, std::string_view name) -> Result<Callee> {
      return static_cast<const detail::Box<Find>*>(finder)->value(name);
    };
    return made;
  }

  // Sorted by name.
  std::span<const Callee> functions() const& TABI_LIFETIMEBOUND { return functions_; }
  std::vector<Callee> functions() && { return std::move(functions_); }

  // Compares Sig with the function's reflection, once. The name of an only function may be left
  // out.
  template <class Sig>
  Result<Function<Sig>> get(std::string_view name = {},
                            UncheckedNames names = UncheckedNames::warn) const {
    const Result<Callee> callee = find(name);
    if (!callee) return detail::failure_of(callee);
    return bind_function<Sig>(*callee, names);
  }

  // For calls with Values, by the function's own reflection.
  Result<DynFunction> get(std::string_view name = {}) const {
    const Result<Callee> callee = find(name);
    if (!callee) return detail::failure_of(callee);
    return bind_function(*callee);
  }

  // For an engine's adapter: a copy in which `change(callee)`, which has the same name, stands for
  // a function that is listed.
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

}  // namespace tabi::inline v2

#ifdef TABI_DEFINITIONS
#include "tabi/module/loader.hpp"
#endif
