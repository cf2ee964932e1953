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

namespace tabi::inline v2 {

// abi.h says what each covers.
enum class ErrorCode : i32 {
  failed = TABI_ERROR_FAILED,
  type = TABI_ERROR_TYPE,
  arity = TABI_ERROR_ARITY,
  shape = TABI_ERROR_SHAPE,
  layout = TABI_ERROR_LAYOUT,
  device = TABI_ERROR_DEVICE,
  access = TABI_ERROR_ACCESS,
  range = TABI_ERROR_RANGE,
  malformed = TABI_ERROR_MALFORMED,
  parse = TABI_ERROR_PARSE,
  signature = TABI_ERROR_SIGNATURE,
  not_found = TABI_ERROR_NOT_FOUND,
  not_plugin = TABI_ERROR_NOT_PLUGIN,
  version = TABI_ERROR_VERSION,
  replaced = TABI_ERROR_REPLACED,
  limit = TABI_ERROR_LIMIT,
  unsupported = TABI_ERROR_UNSUPPORTED,
  no_memory = TABI_ERROR_NO_MEMORY,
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

// Cheap to copy, and independent of the function and the arguments that it is about.
class Error : public std::exception {
 public:
  explicit Error(std::string_view message) : Error(ErrorCode::failed, message) {}
  Error(ErrorCode code, std::string_view message) : Error(detail::new_error(code, message, {})) {}
  // The message becomes "path: cause".
  TABI_COLD Error(ErrorCode code, std::string_view cause, std::string_view path)
      : Error(detail::fail(code, detail::Text() << path << (path.empty() ? "" : ": ") << cause,
                           path)) {}
  // Takes over one reference to `error`, which is not null.
  explicit Error(TabiError* error) noexcept : error_(error) {}

  // With no move, there is no empty Error.
  Error(const Error&) noexcept = default;
  Error& operator=(const Error&) noexcept = default;
  ~Error() override = default;

  ErrorCode code() const noexcept { return static_cast<ErrorCode>(error_->code); }
  // Such as "args[1].ids"; empty if the error is about no one value.
  std::string path() const { return detail::path_of(*error_.get()); }
  // Function, path, what was expected and what came.
  std::string message() const { return what(); }
  const char* what() const noexcept override { return detail::message_of(*error_.get()); }

  template <class Stream>
    requires requires(Stream& out) { out.rdbuf(); }
  friend Stream& operator<<(Stream& out, const Error& error) {
    return out << error.what(), out;
  }

  // A new reference, to return from a TabiCall.
  TabiError* to_abi() const noexcept { return detail::Ref<TabiError>(error_).leak(); }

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
}  // namespace tabi::inline v2
