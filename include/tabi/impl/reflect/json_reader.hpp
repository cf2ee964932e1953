// Strict JSON, read into a tree that remembers where each value stood.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tabi/impl/reflect/source.hpp"

namespace tabi::inline v3::detail {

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

class JsonReader : Scanner {
 public:
  explicit JsonReader(Source& source, u32 most_values = max_json_values)
      : Scanner(source), most_values_(most_values) {}

  bool document(Json& out) {
    if (!value(out, 0)) return false;
    skip_space();
    return at_ == text_.size() || expected("the end of the text");
  }

 private:
  // A slot can take five arrays: named, optional, owned, its own, and a sum inside.
  enum : int { max_json_depth = (5 * max_depth) + 2 };

  size_t most_values_;
  size_t values_ = 0;

  TABI_SMALL bool value(Json& out, int depth) {
    skip_space();
    out.offset = at_;
    if (++values_ > most_values_) return source_.too_many(at_, {most_values_, "JSON value"});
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
      return expected("a JSON value");
    }
    out.text = text_.substr(out.offset, at_ - out.offset);
    return true;
  }

  TABI_SMALL bool container(Json& out, int depth) {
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
    return eat(object ? "}" : "]") || expected(object ? "',' or '}'" : "',' or ']'");
  }

  bool key(Json& out) {
    skip_space();
    out.offset = at_;
    if (peek() != '"') return expected("a key in double quotes");
    if (!string(out)) return false;
    skip_space();
    return eat(":") || expected("':'");
  }

  bool digits() {
    if (!is_digit(peek())) return expected("a digit");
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

  TABI_SMALL bool string(Json& out) {
    out.type = Json::Type::string;
    for (++at_; !eat("\"");) {
      if (static_cast<u8>(peek()) < 0x20) return expected("a closing '\"'");
      if (eat("\\")) {
        if (!escape(out.text)) return false;
        continue;
      }
      const size_t length = utf8_length(rest());
      if (length == 0) return expected("valid UTF-8");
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
    if (!eat("u")) return expected("an escape such as \\n or \\u00e9");
    u32 code = 0;
    if (!hexadecimal(4, code)) return false;
    if (code >= 0xd800 && code < 0xe000) {
      u32 low = 0;
      if (!eat("\\u") || !hexadecimal(4, low) || !is_surrogate_pair(code, low)) {
        return source_.refuse(start, Text()
                                         << "expected a whole surrogate pair, found half of one");
      }
      code = join_surrogates(code, low);
    }
    append_utf8(out, code);
    return true;
  }
};

}  // namespace tabi::inline v3::detail
