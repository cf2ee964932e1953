// What the readers of reflection's JSON tree share.
#pragma once

#include <span>
#include <string_view>

#include "tabi/impl/reflect/json_reader.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

class TreeReader {
 public:
  TreeReader(Source& source, Builder& out) : source_(source), out_(out) {}

 protected:
  using Type = Json::Type;
  using Jsons = std::span<const Json>;

  bool refuse(const Json& at, const Text& cause) { return source_.refuse(at.offset, cause); }
  bool expected(const Json& at, std::string_view what) {
    return refuse(at, Text() << "expected " << what << ", found " << at);
  }

  static i64 number(const Json& json) {
    return json.is(Type::number) ? whole_number(json.text) : -1;
  }
  static bool is_name(const Json& json) { return json.is(Type::string) && !json.text.empty(); }
  static bool is_tagged(const Json& json, std::string_view tag) {
    return json.is(Type::array) && !json.items.empty() && json.items[0].is_string(tag);
  }
  static Jsons operands(const Json& tagged) { return Jsons(tagged.items).subspan(1); }

  bool has_operands(const Json& tagged, size_t count) {
    return operands(tagged).size() == count ||
           refuse(tagged, Text() << tagged.items[0] << " takes " << Count{count, "operand"}
                                 << ", found " << operands(tagged).size());
  }

  Source& source_;
  Builder& out_;
};

}  // namespace tabi::inline v3::detail
