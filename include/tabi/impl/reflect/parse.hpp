#pragma once

#include <string>
#include <utility>

#include "tabi/impl/reflect/declaration_reader.hpp"
#include "tabi/impl/reflect/json_reader.hpp"
#include "tabi/impl/reflect/mlir_string.hpp"
#include "tabi/impl/reflect/reflection_reader.hpp"
#include "tabi/impl/signature/parameters.hpp"
#include "tabi/reflect/parse.hpp"  // NOLINT(misc-header-include-cycle)

namespace tabi::inline v3 {

namespace detail {

// These keep the work of a call in proportion to its values.
inline bool is_within_limits(Source& source, const Builder& built) {
  const Table table = built.table();
  size_t variables = 0;
  for (u32 i = 0; i < table.sizes.symbols; ++i)
    variables += table.symbols[i].sort == Symbol::Sort::type ? 1 : 0;
  NameIndex sums;
  for (u32 i = 0; i < built.axes.size(); ++i) {
    if (!table.axes[i].is_expression()) continue;
    // A number that is added makes no new work for the solver.
    Expression dim = table.expression(table.axes[i]);
    if (dim.top().op == Op::add && dim.right().top().op == Op::number) dim = dim.left();
    sums.try_emplace({reinterpret_cast<const char*>(dim.terms), dim.size * sizeof(Term)});
  }
  return source.within(args_of(table).size(), max_args, "arguments") &&
         source.within(results_of(table).size(), max_args, "results") &&
         source.within(variables, max_variables, "type variables") &&
         source.within(sums.size(), max_expressions, "sums of different names");
}

TABI_SMALL inline bool read_overloads(Source& source, const Json& list, const Table& whole,
                                      std::vector<Signature>& overloads) {
  if (!list.is(Json::Type::array))
    return source.refuse(list.offset, Text() << "expected an array of signatures, found " << list);
  if (!source.within(list.items.size(), max_overloads, "overloads")) return false;
  for (const Json& json : list.items) {
    Builder builder;
    if (!ReflectionReader(source, builder).signature(json) || !is_within_limits(source, builder))
      return false;
    overloads.emplace_back(Unchecked{}, std::move(builder));
    if (Text cause; parameters_differ(cause, whole, table_of(overloads.back())))
      return source.refuse(json.offset, cause);
  }
  return true;
}

TABI_SMALL inline bool read_any_form(Source& source, Builder& builder,
                                     std::vector<Signature>& overloads) {
  if (!MlirString(source).unescape()) return false;
  const std::string_view text = source.text();
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && text[first] != '{' && text[first] != '[')
    return DeclarationReader(source, builder).signature();
  Json json;
  if (!JsonReader(source).document(json) || !ReflectionReader(source, builder).signature(json))
    return false;
  const Json* list = ReflectionReader::member(json, "overloads");
  return list == nullptr || read_overloads(source, *list, builder.table(), overloads);
}

}  // namespace detail

TABI_COLD_API Result<Signature> parse_signature(std::string_view text) {
  using namespace detail;
  if (text.size() > max_reflection_bytes) {
    return Failure{fail(ErrorCode::limit, Text() << "reflection: size must be at most "
                                                 << +max_reflection_bytes << " bytes, found "
                                                 << text.size())};
  }
  std::string transcoded;
  Source source(without_bom(text, transcoded));
  Builder builder;
  std::vector<Signature> overloads;
  if (!read_any_form(source, builder, overloads) || !is_within_limits(source, builder)) {
    return Failure{source.take_error()};
  }
  return Signature({}, std::move(builder), overloads);
}

}  // namespace tabi::inline v3
