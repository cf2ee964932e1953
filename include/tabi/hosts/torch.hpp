// Functions as PyTorch's operators. It needs exceptions, and none of PyTorch's headers or
// libraries. docs/pytorch.md is the guide.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tabi/core/warning.hpp"
#include "tabi/hosts/torch/registry.hpp"
#include "tabi/module/module.hpp"
#include "tabi/typed/export.hpp"

namespace tabi::inline v3 {
namespace detail {

// Defines the exports of this library as they are made, since its files start in any order. If
// PyTorch is not loaded by then, that waits until Python asks for them.
class TABI_HIDDEN TorchLibrary {
 public:
  explicit TorchLibrary(const char* space) noexcept {
    name = space;
    Export::on_new = start;
    start();
  }

  // [] asks for the namespace, the numbers of the operators, and which names were taken.
  static const char* ask(const char* question) noexcept {
    thread_local std::string reply;
    const Ref<TabiError> error(guarded([&]() -> TabiError* {
      reply = reply_to(question, [](std::span<const Json> parts, Text& out) {
        parts.empty() ? list(out) : TorchRegistry::answer(parts, out);
      });
      return nullptr;
    }));
    return error ? R"(["MemoryError",""])" : reply.c_str();
  }

 private:
  struct State {
    const Export* last_seen = nullptr;
    std::vector<size_t> numbers;
    std::vector<std::string> clashes;
  };

  static State& state() {
    static auto& shared = *new State;
    return shared;
  }

  static void start() noexcept {
    if (!TorchRuntime::is_loaded()) return;
    if (TabiError* error = guarded([]() -> TabiError* { return define_new(), nullptr; })) {
      Export::on_new = nullptr;
      warn(Text() << "not registered: " << Error(error).what());
    }
  }

  static void define_new() {
    const std::lock_guard lock(TorchRegistry::mutex());
    TorchRegistry::require_namespace(name);
    torch_runtime.require();
    const Export* const end = std::exchange(state().last_seen, Export::last);
    for (const Export* each = Export::last; each != end; each = each->next) {
      if (TabiError* error = guarded([each]() -> TabiError* { return define(*each), nullptr; })) {
        const Error refusal(error);
        warn(Text() << "not registered: " << refusal.what());
        if (refusal.code() == ErrorCode::failed) state().clashes.emplace_back(refusal.what());
      }
    }
  }

  static void define(const Export& exported) {
    std::vector<const TabiFunction*> overloads;
    for (const Exported* each = &exported; each != nullptr; each = each->next_overload) {
      if (each->exists == nullptr || each->exists()) overloads.push_back(&each->function.base);
    }
    const TabiModule record{sizeof record, TABI_ABI_MAJOR, TABI_ABI_MINOR, overloads.data(),
                            overloads.size()};
    const std::vector<Callee> callees = callees_in(record).value();
    for (const Callee& callee : callees) {
      const size_t number = TorchRegistry::add(bind_function(callee).value());
      TorchRegistry::define(number, name, std::string(callee.name()));
      state().numbers.push_back(number);
    }
  }

  static void list(Text& out) {
    const std::lock_guard lock(TorchRegistry::mutex());
    define_new();
    const State& all = state();
    write_array(out << '[' << JsonString{name} << ',', all.numbers.size(),
                [&](size_t i) { out << all.numbers[i]; });
    write_array(out << ',', all.clashes.size(),
                [&](size_t i) { out << JsonString{all.clashes[i]}; });
    out << ']';
  }

  static inline constinit const char* name = nullptr;
};

}  // namespace detail

/// Defines each function of `kernels` as the operator `space::name` of the libtorch that this
/// program has loaded, so that a `.pt2` which calls them runs. The operators last until the program
/// ends, so `kernels` need not outlive them. They have no gradients.
///
/// A function that cannot be an operator, or whose name is taken, is left out with a warning, and
/// the result has an `Error` for each of those. Fails with `malformed` if `space` is no identifier
/// or is PyTorch's own, and with `version` unless libtorch 2.10 or later is loaded.
TABI_HIDDEN inline Result<std::vector<Error>> register_torch_ops(const Module& kernels,
                                                                 const std::string& space) {
  using namespace detail;
  TabiError* obstacle = guarded([&]() -> TabiError* {
    const std::lock_guard lock(TorchRegistry::mutex());
    return TorchRegistry::require_namespace(space), torch_runtime.require(), nullptr;
  });
  if (obstacle != nullptr) return Failure{fail_in("register_torch_ops", obstacle)};
  std::vector<Error> refusals;
  for (const Callee& callee : kernels.functions()) {
    TabiError* error = guarded([&]() -> TabiError* {
      const size_t number = TorchRegistry::add(bind_function(callee).value());
      return TorchRegistry::define(number, space, std::string(callee.name())), nullptr;
    });
    if (error != nullptr) warn(Text() << "not registered: " << refusals.emplace_back(error).what());
  }
  return refusals;
}

}  // namespace tabi::inline v3

/// Has a plugin define its exports as `torch.ops.<space>.<name>` when it is loaded into a process
/// that has PyTorch 2.10 or later. Write it once, at namespace scope, in any of the plugin's source
/// files. A function that cannot be an operator is left out with a warning. In a process without
/// PyTorch the plugin is an ordinary one.
#define TABI_TORCH_LIBRARY(space)                                                   \
  extern "C" TABI_PLUGIN_API const char* tabi_torch_library(const char* question) { \
    return ::tabi::detail::TorchLibrary::ask(question);                             \
  }                                                                                 \
  static const ::tabi::detail::TorchLibrary tabi_torch_library_start(#space)
