// Text being parsed, and how a parser reports a place in it.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/core/dtype.hpp"
#include "tabi/core/error.hpp"
#include "tabi/core/numerals.hpp"
#include "tabi/core/text.hpp"

namespace tabi::inline v3::detail {

// Keeps the first error that a parser reports.
class Source {
 public:
  explicit Source(std::string_view text) : text_(text), written_(text) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() = default;

  // From now on the text is `decoded`. `origins` gives the offset as written of each byte, and of
  // the end.
  void replace(std::string decoded, std::vector<u32> origins) {
    decoded_ = std::move(decoded);
    origins_ = std::move(origins);
    text_ = decoded_;
  }

  std::string_view text() const { return text_; }
  TabiError* take_error() { return error_.leak(); }

  // Always false, to be returned. Lines and columns count from 1, columns in characters.
  TABI_COLD bool refuse(size_t offset, const Text& cause, ErrorCode code = ErrorCode::parse) {
    if (error_) return false;
    size_t line = 1;
    size_t column = 1;
    if (!origins_.empty()) {
      offset = origins_[offset < origins_.size() ? offset : origins_.size() - 1];
    }
    for (size_t i = 0; i < offset && i < written_.size(); ++i) {
      const bool lone_return = written_[i] == '\r' && written_.substr(i + 1, 1) != "\n";
      if (written_[i] == '\n' || lone_return) {
        ++line;
        column = 1;
      } else if ((static_cast<u8>(written_[i]) & 0xc0U) != 0x80) {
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

  TABI_COLD bool too_many(size_t offset, Count most) {
    return refuse(offset, Text() << "must have at most " << most << ", found more",
                  ErrorCode::limit);
  }

  // For a limit on the whole signature, which no one place exceeds.
  TABI_COLD bool within(size_t found, u32 most, const char* what) {
    if (found <= most || error_) return found <= most;
    error_ = Ref(fail(ErrorCode::limit, Text() << "reflection: must have at most " << most << ' '
                                               << what << ", found " << found));
    return false;
  }

  TABI_COLD bool too_deep(size_t offset) {
    return refuse(offset, Text() << "nesting must be at most " << +max_depth << " levels deep",
                  ErrorCode::limit);
  }

 private:
  std::string_view text_;
  std::string_view written_;
  std::string decoded_;
  std::vector<u32> origins_;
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

// The reverse of DTypeText; zero bits if there is no such type.
inline DType dtype_spelled(std::string_view name) {
  for (const DTypeName& known : dtype_names) {
    if (name == known.cpp) return known.dtype;
  }
  const i64 bits =
      name.starts_with('i') || name.starts_with('u') ? whole_number(name.substr(1)) : 0;
  if (bits < 2 || bits > 64) return {};
  return {name[0] == 'u' ? kDLUInt : kDLInt, static_cast<int>(bits)};
}

constexpr bool is_surrogate_pair(u32 high, u32 low) {
  return high >> 10U == 0x36 && low >> 10U == 0x37;
}
constexpr u32 join_surrogates(u32 high, u32 low) {
  return 0x10000 + ((high - 0xd800) << 10U) + (low - 0xdc00);
}

inline void append_utf8(std::string& out, u32 code) {
  const u32 trailing =
      (code >= 0x80 ? 1U : 0U) + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
  const u32 lead = trailing != 0 ? 0xff80U >> trailing : 0;
  out += static_cast<char>(lead | (code >> (6 * trailing)));
  for (u32 i = trailing; i-- > 0;) out += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3fU));
}

// A position in a Source, for the readers to build on.
class Scanner {
 protected:
  explicit Scanner(Source& source) : source_(source), text_(source.text()) {}

  bool at_end() const { return at_ >= text_.size(); }
  char peek() const { return at_end() ? '\0' : text_[at_]; }
  std::string_view rest() const { return at_end() ? "" : text_.substr(at_); }
  bool expected(std::string_view what) { return source_.expected(at_, what); }

  void skip_space() {
    while (is_space(peek())) ++at_;
  }

  bool eat(std::string_view token) {
    if (!rest().starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  bool hexadecimal(int digits, u32& value) {
    for (int i = 0; i < digits; ++i, ++at_) {
      if (hex_value(peek()) < 0) return expected("a hexadecimal digit");
      value = (16 * value) + static_cast<u32>(hex_value(peek()));
    }
    return true;
  }

  Source& source_;
  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace tabi::inline v3::detail
