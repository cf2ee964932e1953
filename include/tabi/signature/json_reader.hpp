// Strict JSON, read into a tree that remembers where each value stood.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tabi/signature/source.hpp"

namespace tabi::inline v1::detail {

struct Json {
  enum class Type : u8 { null, boolean, number, string, array, object };

  bool is(Type wanted) const { return type == wanted; }
  bool is_string(std::string_view wanted) const { return is(Type::string) && text == wanted; }

  Type type = Type::null;
  size_t offset = 0;
  std::string text;         // a string's value; anything else but a container as written
  std::vector<Json> items;  // an object's are key, value, key, value...
};

TABI_COLD void print(Text& out, const Json& json) {
  if (json.is(Json::Type::array) || json.is(Json::Type::object)) {
    out << (json.is(Json::Type::array) ? "an array" : "an object");
    return;
  }
  const std::string_view shown = std::string_view(json.text).substr(0, 60);
  const char* quote = json.is(Json::Type::string) ? "\"" : "";
  out << quote << Escaped{shown} << (shown.size() < json.text.size() ? "..." : "") << quote;
}

class JsonReader {
 public:
  explicit JsonReader(Source& source) : source_(source), text_(source.text()) {}

  bool document(Json& out) {
    if (!value(out, 0)) return false;
    skip_space();
    return at_ == text_.size() || source_.expected(at_, "the end of the text");
  }

 private:
  // A slot can take five arrays: named, optional, owned, its own, and a sum inside.
  enum : int { max_json_depth = (5 * max_depth) + 2 };

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  void skip_space() {
    while (is_space(peek())) ++at_;
  }
  bool eat(std::string_view token) {
    if (!text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  bool value(Json& out, int depth) {
    skip_space();
    out.offset = at_;
    if (peek() == '[' || peek() == '{') return container(out, depth);
    if (peek() == '"') return string(out);
    if (eat("null")) {
      out.type = Json::Type::null;
    } else if (eat("true") || eat("false")) {
      out.type = Json::Type::boolean;
    } else if (peek() == '-' || is_digit(peek())) {
      out.type = Json::Type::number;
      if (!number()) return false;
    } else {
      return source_.expected(at_, "a JSON value");
    }
    out.text = text_.substr(out.offset, at_ - out.offset);
    return true;
  }

  bool container(Json& out, int depth) {
    if (depth >= max_json_depth) return source_.too_deep(at_);
    const bool object = text_[at_++] == '{';
    out.type = object ? Json::Type::object : Json::Type::array;
    skip_space();
    if (eat(object ? "}" : "]")) return true;
    for (bool more = true; more; more = eat(",")) {
      if (object && !key(out.items.emplace_back())) return false;
      if (!value(out.items.emplace_back(), depth + 1)) return false;
      skip_space();
    }
    return eat(object ? "}" : "]") || source_.expected(at_, object ? "',' or '}'" : "',' or ']'");
  }

  bool key(Json& out) {
    skip_space();
    out.offset = at_;
    if (peek() != '"') return source_.expected(at_, "a key in double quotes");
    if (!string(out)) return false;
    skip_space();
    return eat(":") || source_.expected(at_, "':'");
  }

  bool digits() {
    if (!is_digit(peek())) return source_.expected(at_, "a digit");
    while (is_digit(peek())) ++at_;
    return true;
  }

  bool number() {
    eat("-");
    if (!eat("0") && !digits()) return false;
    if (eat(".") && !digits()) return false;
    if (!eat("e") && !eat("E")) return true;
    if (!eat("+")) eat("-");
    return digits();
  }

  bool string(Json& out) {
    out.type = Json::Type::string;
    for (++at_; !eat("\"");) {
      if (static_cast<u8>(peek()) < 0x20) return source_.expected(at_, "a closing '\"'");
      if (eat("\\")) {
        if (!escape(out.text)) return false;
        continue;
      }
      const size_t length = utf8_length(text_.substr(at_));
      if (length == 0) return source_.expected(at_, "valid UTF-8");
      out.text += text_.substr(at_, length);
      at_ += length;
    }
    return true;
  }

  bool escape(std::string& out) {
    const size_t start = at_ - 1;
    if (const size_t i = std::string_view("\"\\/bfnrt").find(peek()); i != std::string_view::npos) {
      out += "\"\\/\b\f\n\r\t"[i];
      ++at_;
      return true;
    }
    if (!eat("u")) return source_.expected(at_, "an escape such as \\n or \\u00e9");
    u32 code = 0;
    if (!code_unit(code)) return false;
    if (code >= 0xd800 && code < 0xe000) {
      u32 low = 0;
      if (code >= 0xdc00 || !eat("\\u") || !code_unit(low) || low < 0xdc00 || low >= 0xe000) {
        return source_.refuse(start, Text()
                                         << "expected a whole surrogate pair, found half of one");
      }
      code = 0x10000 + ((code - 0xd800) << 10U) + (low - 0xdc00);
    }
    const u32 trailing =
        (code >= 0x80 ? 1U : 0U) + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
    const u32 lead = trailing != 0 ? 0xff80U >> trailing : 0;
    out += static_cast<char>(lead | (code >> (6 * trailing)));
    for (u32 i = trailing; i-- > 0;) out += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3fU));
    return true;
  }

  bool code_unit(u32& code) {
    for (int i = 0; i < 4; ++i, ++at_) {
      if (hex_value(peek()) < 0) return source_.expected(at_, "a hexadecimal digit");
      code = (16 * code) + static_cast<u32>(hex_value(peek()));
    }
    return true;
  }

  Source& source_;
  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace tabi::inline v1::detail
