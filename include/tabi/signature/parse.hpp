#pragma once

#include <string_view>
#include <utility>

#include "tabi/core/result.hpp"
#include "tabi/signature/json_reader.hpp"
#include "tabi/signature/reflection_reader.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v1 {

// Reads JSON reflection, in IREE's dialect or tabi's. A refusal gives line, column and cause.
inline Result<Signature> parse_signature(std::string_view text) {
  using namespace detail;
  if (text.size() > max_reflection_bytes) {
    return Failure{fail(ErrorCode::limit, Text() << "reflection: size must be at most "
                                                 << +max_reflection_bytes << " bytes, found "
                                                 << text.size())};
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  Source source(text);
  Json json;
  Builder builder;
  if (!JsonReader(source).document(json) || !ReflectionReader(source, builder).signature(json)) {
    return Failure{source.take_error()};
  }
  return Signature({}, std::move(builder));
}

}  // namespace tabi::inline v1
