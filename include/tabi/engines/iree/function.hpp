// What is known of an IREE function before it is called.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "tabi/engines/iree/reflection.hpp"

namespace tabi::inline v3 {

/// When an argument is copied into a new buffer of the device. IREE may compile a function to
/// overwrite an argument without saying so, and only a copy is sure to protect one. A `Writable`
/// argument that is copied in is also copied back.
enum class Staging : u8 {
  /// Copies an array that is not `Writable`, or that the device cannot use where it lies.
  as_needed,
  /// The same as `share`, except that a call fails if it would need a copy.
  never,
  /// Also copies `Writable` host memory, for a function that keeps it.
  always,
  /// Copies only what the device cannot use. Choose it only for a function that is known not to
  /// write to its arguments.
  share,
};

/// IREE's options for one call. Point the `run_options` of a `Context` to them.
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
}  // namespace tabi::inline v3
