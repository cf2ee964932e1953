#pragma once

#include <string_view>
#include <utility>

#include "tabi/core/result.hpp"
#include "tabi/signature/declaration_reader.hpp"
#include "tabi/signature/json_reader.hpp"
#include "tabi/signature/pasted.hpp"
#include "tabi/signature/reflection_reader.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v1 {
namespace detail {

inline bool read_signature(Source& source, Builder& builder) {
  const std::string_view text = source.text();
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && text[first] != '{' && text[first] != '[') {
    return DeclarationReader(source, builder).signature();
  }
  Json json;
  return JsonReader(source).document(json) && ReflectionReader(source, builder).signature(json);
}

}  // namespace detail

// Reads JSON reflection, in IREE's dialect or tabi's, or an `iree.abi.declaration`; either may be
// escaped as in an MLIR file. A refusal gives line, column and cause.
inline Result<Signature> parse_signature(std::string_view text) {
  using namespace detail;
  if (text.size() > max_reflection_bytes) {
    return Failure{fail(ErrorCode::limit, Text() << "reflection: size must be at most "
                                                 << +max_reflection_bytes << " bytes, found "
                                                 << text.size())};
  }
  std::string transcoded;
  Source source(without_bom(text, transcoded));
  Builder builder;
  if (!PastedString(source).unescape() || !read_signature(source, builder)) {
    return Failure{source.take_error()};
  }
  return Signature({}, std::move(builder));
}

}  // namespace tabi::inline v1
