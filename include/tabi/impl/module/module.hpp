// The definitions for module.hpp: loading a plugin, and finding its functions.
#pragma once

#include <algorithm>

#include <map>

#include "tabi/impl/module/library.hpp"
#include "tabi/impl/signature/name_index.hpp"
#include "tabi/module/module.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3 {

TABI_COLD_API Result<Module> Module::load(const std::string& path) {
  Module loaded(path);
  if (TabiError* error = loaded.open()) {
    return detail::Failure{detail::fail_in(path.empty() ? "\"\"" : path, error)};
  }
  return loaded;
}

TABI_COLD_API Result<Module> Module::of(const std::string& origin, std::vector<Callee> functions,
                                        const std::string& main) {
  Module made(origin);
  made.main_ = main;
  made.functions_ = std::move(functions);
  if (TabiError* error = made.sort()) return detail::Failure{detail::fail_in(origin, error)};
  return made;
}

TABI_COLD_API Result<Module> Module::merge(detail::Several<Module> modules) {
  using namespace detail;
  std::string origin;
  std::map<std::string_view, std::vector<Callee>> by_name;
  for (const Module& each : modules) {
    if (each.find_ != nullptr) {
      return Failure{
          fail(ErrorCode::unsupported, Text() << "merge: a module must list its functions, and "
                                              << Escaped{each.path_} << " cannot")};
    }
    origin += (&each == modules.data() ? "" : " + ") + each.path_;
    for (const Callee& callee : each.functions_) by_name[callee.name()].push_back(callee);
  }
  Module merged(origin);
  for (const auto& [name, overloads] : by_name) {
    const Result<Callee> callee = overloaded(overloads);
    if (!callee) return Failure{fail_in(origin, failure_of(callee).error)};
    merged.functions_.push_back(*callee);
  }
  return merged;
}

TABI_COLD_API Result<std::vector<Callee>> detail::callees_in(const TabiModule& record) {
  std::vector<std::vector<Callee>> runs;
  for (const TabiFunction* function : std::span(record.functions, record.function_count)) {
    const Result<Callee> callee = Callee::adopt(Unchecked{}, *function, nullptr);
    if (!callee) return failure_of(callee);
    const bool goes_on = function->struct_size >= offsetof(TabiFunction, trusted) &&
                         (function->flags & TABI_FUNCTION_OVERLOAD) != 0 && !runs.empty() &&
                         runs.back()[0].name() == callee->name();
    (goes_on ? runs.back() : runs.emplace_back()).push_back(*callee);
  }
  std::vector<Callee> all;
  for (const std::vector<Callee>& run : runs) {
    const Result<Callee> callee = overloaded(run);
    if (!callee) return failure_of(callee);
    all.push_back(*callee);
  }
  return all;
}

TABI_COLD_API TabiError* Module::open() {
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

TABI_COLD_API TabiError* Module::list(const TabiModule* record) {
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
  }
  Result<std::vector<Callee>> callees = callees_in(*record);
  if (!callees) return failure_of(callees).error;
  functions_ = *std::move(callees);
  return sort();
}

TABI_COLD_API TabiError* Module::sort() {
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

TABI_COLD_API Result<Callee> Module::find(std::string_view name) const {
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

}  // namespace tabi::inline v3
