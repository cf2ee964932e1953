// Undoes what editors and MLIR files do to reflection text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tabi/impl/reflect/source.hpp"

namespace tabi::inline v3::detail {

// Text without its byte order mark, as UTF-8. `room` holds it if it was UTF-16.
TABI_SMALL TABI_OUTLINE std::string_view without_bom(std::string_view text, std::string& room) {
  if (text.starts_with("\xef\xbb\xbf")) return text.substr(3);
  const bool big_endian = text.starts_with("\xfe\xff");
  if (!big_endian && !text.starts_with("\xff\xfe")) return text;
  const auto unit = [&](size_t at) {
    return (u32{static_cast<u8>(text[at + (big_endian ? 0 : 1)])} << 8U) |
           static_cast<u8>(text[at + (big_endian ? 1 : 0)]);
  };
  // What is broken stays broken, for the reader to refuse in its place.
  for (size_t at = 2; at + 1 < text.size(); at += 2) {
    const bool pair = at + 3 < text.size() && is_surrogate_pair(unit(at), unit(at + 2));
    append_utf8(room, pair ? join_surrogates(unit(at), unit(at + 2)) : unit(at));
    if (pair) at += 2;
  }
  if (text.size() % 2 != 0) room += '\xff';
  return room;
}

// Reads an MLIR string such as `iree.abi = "{\22a\22:[]...}"`, with or without its name and quotes.
class MlirString : Scanner {
 public:
  explicit MlirString(Source& source) : Scanner(source) {}

  // Makes the source read as what the string holds. Any other text is left as it is.
  TABI_SMALL bool unescape() {
    skip_space();
    const bool attribute = eat("iree.abi.declaration") || eat("iree.abi");
    skip_space();
    if (attribute && !eat("=")) return expected("'='");
    skip_space();
    const bool quoted = eat("\"");
    if (attribute && !quoted) return expected("'\"'");
    if (!quoted && !has_only_escaped_quotes()) return true;

    std::string plain;
    std::vector<u32> origins;
    while (quoted ? peek() != '"' : !at_end()) {
      if (at_end()) return expected("a closing '\"'");
      origins.push_back(static_cast<u32>(at_));
      char c = text_[at_++];
      if (c == '\\' && !escape(c)) return false;
      plain += c;
    }
    origins.push_back(static_cast<u32>(at_));
    eat("\"");
    skip_space();
    if (!at_end()) return expected("the end of the text");
    source_.replace(std::move(plain), std::move(origins));
    return true;
  }

 private:
  bool has_only_escaped_quotes() const {
    const size_t quote = text_.find('"');
    return quote == std::string_view::npos ? text_.find("\\22") != std::string_view::npos
                                           : quote > 0 && text_[quote - 1] == '\\';
  }

  bool escape(char& out) {
    if (const size_t i = std::string_view("\"\\nt").find(peek()); i != std::string_view::npos) {
      out = "\"\\\n\t"[i];
      ++at_;
      return true;
    }
    u32 byte = 0;
    if (!hexadecimal(2, byte)) return false;
    out = static_cast<char>(byte);
    return true;
  }
};

}  // namespace tabi::inline v3::detail
