#pragma once

#include <algorithm>
#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/core/callee.hpp"
#include "tabi/dynamic/dyn_function.hpp"
#include "tabi/module/library.hpp"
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
  TABI_COLD static Result<Module> load(const std::string& path) {
    Module loaded;
    loaded.path_ = path;
    if (TabiError* error = loaded.open()) {
      return detail::Failure{detail::fail_in(path.empty() ? "\"\"" : path, error)};
    }
    return loaded;
  }

  // For an engine's adapter. `origin`, such as a path, starts the module's errors. `get` with no
  // name gives the function named `main`, if that is set, as it gives an only one.
  TABI_COLD static Result<Module> of(const std::string& origin, std::vector<Callee> functions,
                                     const std::string& main = {}) {
    Module made;
    made.path_ = origin;
    made.main_ = main;
    made.functions_ = std::move(functions);
    if (TabiError* error = made.sort()) return detail::Failure{detail::fail_in(origin, error)};
    return made;
  }

  // The same for an engine that cannot list its functions. `find(name)` gives a Result<Callee>.
  template <std::invocable<std::string_view> Find>
  static Module of(const std::string& origin, Find find) {
    Module made;
    made.path_ = origin;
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

 private:
  Module() = default;

  TABI_COLD TabiError* open() {
    using namespace detail;
    const Result<Library> library = Library::open(path_);
    if (!library) return failure_of(library).error;
    void* entry = library->own_symbol(TABI_MODULE_SYMBOL);
    if (entry == nullptr) {
      return fail(ErrorCode::not_plugin,
                  Text() << "is no tabi plugin: it has no symbol " TABI_MODULE_SYMBOL
                            ", which TABI_EXPORT defines");
    }
    return list(reinterpret_cast<TabiModuleEntry>(entry)());
  }

  TABI_COLD TabiError* list(const TabiModule* record) {
    using namespace detail;
    if (record == nullptr) {
      return fail(ErrorCode::not_plugin, Text() << "is no tabi plugin: its " TABI_MODULE_SYMBOL
                                                   " gave null, as it does with no TABI_EXPORT");
    }
    // Every version starts with its size and its numbers.
    const bool numbered = record->struct_size >= offsetof(TabiModule, functions);
    if (numbered && (record->abi_major != TABI_ABI_MAJOR || record->abi_minor > TABI_ABI_MINOR)) {
      return fail(ErrorCode::version,
                  Text() << "needs ABI version " << record->abi_major << '.' << record->abi_minor
                         << ", but this program has " << TABI_ABI_MAJOR << '.' << TABI_ABI_MINOR
                         << "; build the program with a newer tabi, or the plugin with this one");
    }
    if (record->struct_size < sizeof(TabiModule)) {
      return fail(ErrorCode::malformed, Text() << "a TabiModule's struct_size must be at least "
                                               << sizeof(TabiModule) << ", found "
                                               << record->struct_size);
    }
    for (size_t i = 0; i < record->function_count; ++i) {
      if (record->functions == nullptr || record->functions[i] == nullptr) {
        return fail(ErrorCode::malformed,
                    Text() << "function " << i << " of " << record->function_count << " is null");
      }
      const Result<Callee> callee = Callee::adopt(*record->functions[i]);
      if (!callee) return failure_of(callee).error;
      functions_.push_back(*callee);
    }
    return sort();
  }

  TABI_COLD TabiError* sort() {
    using namespace detail;
    NameIndex names;
    for (const Callee& callee : functions_) {
      if (names.try_emplace(callee.name(), static_cast<u32>(names.size())).second) continue;
      return fail(ErrorCode::malformed,
                  Text() << "exports two functions named " << Quoted{callee.name()});
    }
    const std::vector<Callee> unsorted = std::exchange(functions_, {});
    for (const auto& [name, i] : names) functions_.push_back(unsorted[i]);
    return nullptr;
  }

  TABI_COLD Result<Callee> find(std::string_view name) const {
    using namespace detail;
    if (find_ != nullptr) {
      const Result<Callee> callee = find_(finder_.get(), name);
      return callee ? callee : Failure{fail_in(path_, failure_of(callee).error)};
    }
    if (name.empty() && functions_.size() == 1) return functions_[0];
    if (name.empty()) name = main_;
    const auto found =
        std::partition_point(functions_.begin(), functions_.end(),
                             [name](const Callee& callee) { return callee.name() < name; });
    if (found != functions_.end() && found->name() == name) return *found;
    Text text;
    text << Escaped{path_} << ": " << NoFunction{name} << "; it has "
         << (functions_.empty() ? "none" : "");
    for (const Callee& callee : functions_) {
      text << (&callee == functions_.data() ? "" : ", ") << Escaped{callee.name()};
    }
    return Failure{fail(ErrorCode::not_found, text)};
  }

  std::string path_;
  std::string main_;
  std::vector<Callee> functions_;
  detail::Ref<> finder_;
  Result<Callee> (*find_)(const TabiObject* finder, std::string_view name) = nullptr;
};

}  // namespace tabi::inline v2
