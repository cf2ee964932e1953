#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <string_view>

#include "tabi/abi.h"
#include "tabi/core/limits.hpp"
#include "tabi/core/object.hpp"
#include "tabi/core/text.hpp"

namespace tabi::inline v3 {

/// The kind of an `Error`. The values are those of `TABI_ERROR_*` in the C ABI.
enum class ErrorCode : i32 {
  /// The callee's own failure, an exception that it threw, or an engine's error.
  failed = TABI_ERROR_FAILED,
  /// The wrong kind of value, element type or handle type.
  type = TABI_ERROR_TYPE,
  /// The wrong number of arguments or items, or a wrong key or keyword.
  arity = TABI_ERROR_ARITY,
  /// The wrong rank or extent, or a condition that does not hold.
  shape = TABI_ERROR_SHAPE,
  /// The wrong strides, alignment or packing, or arrays that overlap.
  layout = TABI_ERROR_LAYOUT,
  /// Data on the wrong device, or an error of CUDA's.
  device = TABI_ERROR_DEVICE,
  /// Read-only data that would be written, or data without an owner that would be kept.
  access = TABI_ERROR_ACCESS,
  /// A number that does not fit, or a value that is not among those allowed.
  range = TABI_ERROR_RANGE,
  /// A value that breaks the rules of the ABI or of DLPack, or a corrupt safetensors file or
  /// recording.
  malformed = TABI_ERROR_MALFORMED,
  /// Reflection or a model's file that cannot be read.
  parse = TABI_ERROR_PARSE,
  /// Two signatures that do not match.
  signature = TABI_ERROR_SIGNATURE,
  /// A file, function, key or index that is not there.
  not_found = TABI_ERROR_NOT_FOUND,
  /// A file that cannot be loaded, or that exports nothing.
  not_plugin = TABI_ERROR_NOT_PLUGIN,
  /// An unknown version of the ABI, of DLPack, of reflection or of a recording.
  version = TABI_ERROR_VERSION,
  /// A plugin whose file changed after it was loaded.
  replaced = TABI_ERROR_REPLACED,
  /// Something past one of the limits in docs/reference/rules/calls.md.
  limit = TABI_ERROR_LIMIT,
  /// Something that is valid, but not possible here.
  unsupported = TABI_ERROR_UNSUPPORTED,
  /// Memory ran out.
  no_memory = TABI_ERROR_NO_MEMORY,
  /// A call that a `Cancellation` stopped, or whose deadline passed.
  cancelled = TABI_ERROR_CANCELLED,
};

namespace detail {

// Of three things for Python's TypeError, ValueError and RuntimeError, the one for an error.
template <class T>
constexpr T as_in_python(ErrorCode code, T type_error, T value_error, T runtime_error) {
  if (code == ErrorCode::type || code == ErrorCode::arity) return type_error;
  const bool value =
      (code >= ErrorCode::shape && code <= ErrorCode::malformed) || code == ErrorCode::limit;
  return value ? value_error : runtime_error;
}

// Inside tabi a failure travels as a TabiError* that its receiver owns, and success as null.

TABI_HIDDEN TABI_COLD TabiError* no_memory() {
  static TabiError error{{1, nullptr}, TABI_ERROR_NO_MEMORY, "", "out of memory"};
  tabi_retain(&error.object);
  return &error;
}

TABI_COLD TabiError* new_error(ErrorCode code, std::string_view message, std::string_view path) {
  auto* error = new_object<TabiError>(message.size() + path.size() + 2, free_object);
  if (error == nullptr) return no_memory();
  char* text = bytes_behind<char>(error);
  error->code = static_cast<i32>(code);
  error->message = text;
  text += message.copy(text, message.size());
  *text++ = '\0';
  error->path = text;
  text[path.copy(text, path.size())] = '\0';
  return error;
}

TABI_COLD TabiError* fail(ErrorCode code, const Text& message, std::string_view path = {}) {
  return message.complete() ? new_error(code, message.view(), path) : no_memory();
}

inline const char* message_of(const TabiError& error) {
  return error.message != nullptr ? error.message : "failed without a message";
}
inline const char* path_of(const TabiError& error) {
  return error.path != nullptr ? error.path : "";
}

// Consumes `cause`, and puts "place: " before its message.
TABI_COLD TabiError* fail_in(std::string_view place, TabiError* cause) {
  if (place.empty()) return cause;
  const Ref<TabiError> held(cause);
  return fail(static_cast<ErrorCode>(cause->code),
              Text() << Escaped{place} << ": " << message_of(*cause), path_of(*cause));
}

}  // namespace detail

/// Why something failed. It owns its text, so it outlives the function and the arguments that it is
/// about. It is cheap to copy.
class Error : public std::exception {
 public:
  /// The code is `failed` unless one is given. The message is copied.
  explicit Error(std::string_view message) : Error(ErrorCode::failed, message) {}
  Error(ErrorCode code, std::string_view message) : Error(detail::new_error(code, message, {})) {}
  /// The message becomes `path: cause`.
  TABI_COLD Error(ErrorCode code, std::string_view cause, std::string_view path)
      : Error(detail::fail(code, detail::Text() << path << (path.empty() ? "" : ": ") << cause,
                           path)) {}
  /// Takes over one reference to `error`, which must not be null.
  explicit Error(TabiError* error) noexcept : error_(error) {}

  // With no move, there is no empty Error.
  Error(const Error&) noexcept = default;
  Error& operator=(const Error&) noexcept = default;
  ~Error() override = default;

  ErrorCode code() const noexcept { return static_cast<ErrorCode>(error_->code); }
  /// The value that the error is about, such as `args[1].ids`. It is empty if there is no one such
  /// value.
  std::string path() const { return detail::path_of(*error_.get()); }
  /// The whole text. For a refused call, that is the function's name, the path, what was expected
  /// and what came. The pointer from `what()` is valid while any copy of the error lives.
  std::string message() const { return what(); }
  /// @ditto
  const char* what() const noexcept override { return detail::message_of(*error_.get()); }

  /// Prints the message to a standard stream.
  template <class Stream>
    requires requires(Stream& out) { out.rdbuf(); }
  friend Stream& operator<<(Stream& out, const Error& error) {
    return out << error.what(), out;
  }

  /// Gives a new reference to the error, for a `TabiCall` to return.
  TabiError* to_abi() const noexcept {
    TabiError* error = detail::Ref<TabiError>(error_).leak();
    TABI_ASSUME(error != nullptr);  // or GCC warns that a failed Result's value may be read
    return error;
  }

 private:
  detail::Ref<TabiError> error_;
};

namespace detail {

[[noreturn]] TABI_COLD void raise(TabiError* error) {
#ifdef __cpp_exceptions
  throw Error(error);
#else
  static_cast<void>(std::fprintf(stderr, "tabi: %s\n", message_of(*error)));
  std::abort();
#endif
}

inline void raise_if(TabiError* error) {
  if (error != nullptr) raise(error);
}

#ifdef __cpp_exceptions
TABI_COLD TabiError* current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return error.to_abi();
  } catch (const std::bad_alloc&) {
    return no_memory();
  } catch (const std::exception& error) {
    return fail(ErrorCode::failed, Text() << "threw an exception: " << error.what());
  } catch (...) {
    return fail(ErrorCode::failed, Text() << "threw something that is no std::exception");
  }
}
#endif

// Runs `body`. What it throws becomes an error, and `failed` makes the outcome from that.
template <class Body, class Failed>
TABI_INLINE auto guarded(Body body, [[maybe_unused]] Failed failed) noexcept -> decltype(body()) {
#ifdef __cpp_exceptions
  try {
    return body();
  } catch (...) {
    return failed(current_error());
  }
#else
  return body();
#endif
}

template <class Body>
TABI_INLINE TabiError* guarded(Body body) noexcept {
  return guarded(body, [](TabiError* error) { return error; });
}

}  // namespace detail
}  // namespace tabi::inline v3
