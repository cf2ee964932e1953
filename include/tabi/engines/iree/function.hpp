// What is known of an IREE function before it is called.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "tabi/engines/iree/reflection.hpp"

namespace tabi::inline v2 {

// When an argument is copied into a new buffer of the device's. IREE may compile a function to
// overwrite an argument and does not say so, so only a copy is sure to protect one.
enum class Staging : u8 {
  as_needed,  // if it is not Writable, or the device cannot use it where it lies
  never,      // as `share`, and needing a copy is an error
  always,     // Writable host memory too, for a function that keeps it
  share,      // only if the device cannot use it; for a function known not to write to it
};

// For Context::run_options.
struct IreeRunOptions {
  iree_vm_invocation_flags_t flags = IREE_VM_INVOCATION_FLAG_NONE;
};

namespace detail {

template <>
struct RunOptionsType<IreeRunOptions> {
  static constexpr const char* name = "IreeRunOptions";
};

struct IreeFunction : IreeReflection {
  using Options = IreeRunOptions;

  TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                  TabiValue* results) const;

  bool shares() const { return staging == Staging::share || staging == Staging::never; }
  // A GPU's driver pins the host memory that it imports, so that has to be asked for.
  bool imports() const { return on_host || shares(); }

  // The slot that says how to pass an argument.
  Slot slot_for(u32 arg) const {
    const auto found = declared_args.find(arg);
    return found != declared_args.end() && declared ? args_of(table_of(*declared))[found->second]
                                                    : args_of(table_of(signature))[arg];
  }

  Ref<IreeShared> runtime;
  iree_vm_function_t function;
  Staging staging;
  bool on_host;  // whether the device is the host
  // Where `signature` has an Any, which cannot be Writable, the caller's own slots say what is.
  std::optional<Signature> declared;
  std::map<u32, u32> declared_args;
};

}  // namespace detail
}  // namespace tabi::inline v2
