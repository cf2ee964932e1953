#pragma once

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>
#include <type_traits>

#include "tabi/core/config.hpp"

#if defined(_LIBCPP_AVAILABILITY_HAS_TO_CHARS_FLOATING_POINT) && \
    !(_LIBCPP_AVAILABILITY_HAS_TO_CHARS_FLOATING_POINT + 0)
#error "tabi needs macOS 13.3 or later: raise CMAKE_OSX_DEPLOYMENT_TARGET or -mmacosx-version-min"
#endif

namespace tabi::inline v3::detail {

// Builds messages and reflection, while compiling too. It never throws: when memory runs out it
// stops growing and `complete` turns false. Other types join in by overloading `print(Text&, T)`.
class Text {
 public:
  constexpr Text() = default;
  Text(const Text&) = delete;
  Text& operator=(const Text&) = delete;
  constexpr ~Text() { delete[] data_; }

  constexpr std::string_view view() const { return {data_, size_}; }
  constexpr bool complete() const { return complete_; }
  constexpr void clear() { size_ = 0; }
  constexpr void truncate(size_t size) { size_ = size; }

  TABI_OUTLINE constexpr Text& operator<<(std::string_view part) {
    if (part.size() > capacity_ - size_ && !grow(size_ + part.size())) return *this;
    for (const char c : part) data_[size_++] = c;
    return *this;
  }
  TABI_OUTLINE constexpr Text& operator<<(const char* part) {
    return *this << std::string_view(part);
  }
  constexpr Text& operator<<(char c) { return *this << std::string_view(&c, 1); }

  template <class T>
    requires std::is_integral_v<T>
  constexpr Text& operator<<(T number) {
    const auto bits = static_cast<u64>(+number);
    if constexpr (std::is_signed_v<T>) {
      if (number < 0) return (*this << '-').digits(0 - bits);
    }
    return digits(bits);
  }

  // The fewest digits, from six up, that read back as `number`.
  TABI_COLD Text& operator<<(double number) {
    char buffer[32]{};
    char* const last = buffer + sizeof buffer;
    std::to_chars(buffer, last, number, std::chars_format::scientific);
    const auto needed = static_cast<int>(std::string_view(buffer).find('e')) - (number < 0 ? 2 : 1);
    const char* end =
        std::to_chars(buffer, last, number, std::chars_format::general, needed > 6 ? needed : 6)
            .ptr;
    return *this << std::string_view(buffer, end);
  }

  template <class T>
  constexpr auto operator<<(const T& value) -> decltype(print(*this, value), *this) {
    print(*this, value);
    return *this;
  }

 private:
  TABI_OUTLINE constexpr Text& digits(u64 number) {
    if (number >= 10) digits(number / 10);
    return *this << static_cast<char>('0' + (number % 10));
  }

  constexpr bool grow(size_t needed) {
    const size_t capacity = (2 * needed) + 128;
    char* data =
        std::is_constant_evaluated() ? new char[capacity] : new (std::nothrow) char[capacity];
    if (data == nullptr) return complete_ = false;
    for (size_t i = 0; i < size_; ++i) data[i] = data_[i];
    delete[] data_;
    data_ = data;
    capacity_ = capacity;
    return true;
  }

  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool complete_ = true;
};

constexpr char hex_digit(unsigned value) { return "0123456789abcdef"[value & 15U]; }

// The length of the well-formed UTF-8 character that starts `text`, or 0.
constexpr size_t utf8_length(std::string_view text) {
  const auto byte = [text](size_t i) { return i < text.size() ? static_cast<u8>(text[i]) : 0U; };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = size_t{2} + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0U) != 0x80) return 0;
  }
  const bool overlong = (lead == 0xe0 && byte(1) < 0xa0) || (lead == 0xf0 && byte(1) < 0x90);
  const bool reserved = (lead == 0xed && byte(1) >= 0xa0) || (lead == 0xf4 && byte(1) >= 0x90);
  return overlong || reserved ? 0 : length;
}

// Text from outside, with control characters and broken UTF-8 escaped so that a terminal shows
// it and does not obey it.
struct Escaped {
  std::string_view text;
};

TABI_COLD void print(Text& out, Escaped escaped) {
  for (std::string_view rest = escaped.text; !rest.empty();) {
    const auto lead = static_cast<u8>(rest[0]);
    size_t length = utf8_length(rest);
    const bool c1_control = length == 2 && lead == 0xc2 && static_cast<u8>(rest[1]) < 0xa0;
    if (length == 0 || lead < 0x20 || lead == 0x7f || c1_control) {
      out << "\\x" << hex_digit(lead >> 4U) << hex_digit(lead);
      length = 1;
    } else {
      out << rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
}

struct Quoted {
  std::string_view text;
};

TABI_COLD void print(Text& out, Quoted quoted) { out << '"' << Escaped{quoted.text} << '"'; }

// "1 item", "2 items".
struct Count {
  size_t number;
  const char* noun;
};

TABI_COLD void print(Text& out, Count count) {
  out << count.number << ' ' << count.noun << (count.number == 1 ? "" : "s");
}

}  // namespace tabi::inline v3::detail
