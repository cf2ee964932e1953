#pragma once

#include <string_view>
#include <utility>

#include "tabi/core/result.hpp"
#include "tabi/reflect/declaration_reader.hpp"
#include "tabi/reflect/json_reader.hpp"
#include "tabi/reflect/mlir_string.hpp"
#include "tabi/reflect/reflection_reader.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v2 {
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

// These keep the work of a call in proportion to its values.
inline TabiError* check_limits(const Builder& built) {
  const Table table = built.table();
  size_t variables = 0;
  for (u32 i = 0; i < table.symbol_count; ++i) variables += table.symbols[i].is_type ? 1 : 0;
  NameIndex sums;
  size_t terms = 0;
  for (u32 i = 0; i < built.axes.size(); ++i) {
    const Axis& axis = table.axes[i];
    if (!axis.is_sum()) continue;
    sums.try_emplace({reinterpret_cast<const char*>(table.terms + axis.terms.first),
                      axis.terms.count * sizeof(u32)});
    if (axis.terms.count > terms) terms = axis.terms.count;
  }
  const struct {
    size_t found;
    u32 most;
    const char* what;
  } counts[] = {{args_of(table).size(), max_args, "arguments"},
                {results_of(table).size(), max_args, "results"},
                {variables, max_variables, "type variables"},
                {sums.size(), max_sums, "sums of different names"},
                {terms, max_terms, "names in a sum"}};
  for (const auto& [found, most, what] : counts) {
    if (found <= most) continue;
    return fail(ErrorCode::limit, Text() << "reflection: must have at most " << most << ' ' << what
                                         << ", found " << found);
  }
  return nullptr;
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
  if (!MlirString(source).unescape() || !read_signature(source, builder)) {
    return Failure{source.take_error()};
  }
  if (TabiError* error = check_limits(builder)) return Failure{error};
  return Signature({}, std::move(builder));
}

}  // namespace tabi::inline v2
