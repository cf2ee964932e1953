// Text being parsed, and how a parser reports a place in it.
#pragma once

#include <string_view>

#include "tabi/core/error.hpp"
#include "tabi/core/text.hpp"

namespace tabi::inline v1::detail {

enum : u32 { max_reflection_bytes = 16U << 20U };

// Keeps the first error that a parser reports.
class Source {
 public:
  explicit Source(std::string_view text) : text_(text) {}

  std::string_view text() const { return text_; }
  TabiError* take_error() { return error_.leak(); }

  // Always false, to be returned. Lines and columns count from 1, columns in characters.
  TABI_COLD bool refuse(size_t offset, const Text& cause, ErrorCode code = ErrorCode::parse) {
    if (error_) return false;
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < offset && i < text_.size(); ++i) {
      const bool lone_return = text_[i] == '\r' && text_.substr(i + 1, 1) != "\n";
      if (text_[i] == '\n' || lone_return) {
        ++line;
        column = 1;
      } else if ((static_cast<u8>(text_[i]) & 0xc0U) != 0x80) {
        ++column;
      }
    }
    error_ = Ref<TabiError>(cause.complete()
                                ? fail(code, Text() << "reflection: line " << line << ", column "
                                                    << column << ": " << cause.view())
                                : no_memory());
    return false;
  }

  TABI_COLD bool expected(size_t offset, std::string_view what) {
    Text cause;
    cause << "expected " << what << ", found ";
    if (offset >= text_.size()) return refuse(offset, cause << "the end of the text");
    const std::string_view rest = text_.substr(offset);
    const size_t length = utf8_length(rest);
    return refuse(offset,
                  cause << '\'' << Escaped{rest.substr(0, length != 0 ? length : 1)} << '\'');
  }

  TABI_COLD bool too_deep(size_t offset) {
    return refuse(offset, Text() << "nesting must be at most " << +max_depth << " levels deep",
                  ErrorCode::limit);
  }

 private:
  std::string_view text_;
  Ref<TabiError> error_;
};

constexpr bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// -1 if `c` is no hexadecimal digit.
constexpr int hex_value(char c) {
  if (is_digit(c)) return c - '0';
  const int lower = c | 0x20;
  return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

// The value of a string of decimal digits; -1 if it is anything else, or above INT64_MAX.
constexpr i64 whole_number(std::string_view digits) {
  i64 value = digits.empty() ? -1 : 0;
  for (const char c : digits) {
    if (!is_digit(c) || value > (INT64_MAX - (c - '0')) / 10) return -1;
    value = (10 * value) + (c - '0');
  }
  return value;
}

}  // namespace tabi::inline v1::detail
