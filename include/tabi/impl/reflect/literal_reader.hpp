// Reads the values in a signature: defaults, and those of a OneOf, a Choice or an AxisOrder.
#pragma once

#include <charconv>
#include <cstdlib>

#include "tabi/impl/reflect/tree_reader.hpp"

namespace tabi::inline v3::detail {

class LiteralReader : TreeReader {
 public:
  using TreeReader::TreeReader;

  // Each must be of the kind of cell.
  TABI_SMALL bool values(u32 node, const Json& whole, Jsons list, u32 kind) {
    if (list.empty() || list.size() > max_operands) {
      return refuse(
          whole, Text() << "expected 1 to " << +max_operands << " values, found " << list.size());
    }
    const Range range = out_.nodes[node].values = out_.literals.extend(list.size());
    for (u32 i = 0; i < range.count; ++i) {
      if (!literal(range.first + i, list[i], nullptr, 0)) return false;
      if (out_.literals[range.first + i].kind != kind) {
        return expected(list[i], kind == TABI_INT ? "an integer that fits i64" : "a string");
      }
    }
    return true;
  }

  bool default_value(u32 node, const Json& json) {
    const u32 at = out_.literals.extend(1).first;
    out_.nodes[node].default_value = static_cast<i32>(at);
    return literal(at, json, &out_.nodes[node], 0);
  }

 private:
  // `node` is its slot, or null if that is not known.
  TABI_SMALL bool literal(u32 at, const Json& json, const Node* node, int depth) {
    Literal made;
    if (json.is(Type::boolean)) made = {TABI_BOOL, {}, json.text == "true" ? 1 : 0};
    if (json.is(Type::string)) made = {TABI_STRING, out_.add_text(json.text)};
    if (json.is(Type::number) || json.is(Type::object)) {
      if (!numeric(made, json, node != nullptr && is_float(node->dtype))) return false;
    }
    if (json.is(Type::array)) {
      if (depth >= max_depth) return source_.too_deep(json.offset);
      made = {TABI_LIST, out_.literals.extend(json.items.size())};
    }
    out_.literals[at] = made;
    for (u32 i = 0; made.kind == TABI_LIST && i < made.items.count; ++i) {
      if (!literal(made.items.first + i, json.items[i], out_.item_of(node, i), depth + 1))
        return false;
    }
    return true;
  }

  TABI_SMALL bool numeric(Literal& out, const Json& json, bool as_float) {
    f64 real = 0;
    if (json.is(Type::object)) {
      const Json* word =
          json.items.size() == 2 && json.items[0].text == "float" ? &json.items[1] : &json;
      if (!word->is_string("nan") && !word->is_string("inf") && !word->is_string("-inf")) {
        return expected(json, R"(null, a bool, a number, a string, a list or {"float": "inf"})");
      }
      real = std::strtod(word->text.c_str(), nullptr);
    } else if (as_float || json.text.find_first_of(".eE") != std::string::npos) {
      real = real_number(json.text);
      // NOLINTNEXTLINE(*-redundant-expression): std::isinf, without the cost of <cmath>
      if (real - real != 0) return expected(json, "a number that fits f64");
    } else {
      const char* end = json.text.data() + json.text.size();
      u64 large = 0;
      out.kind = TABI_INT;
      if (std::from_chars(json.text.data(), end, out.bits).ec == std::errc{}) return true;
      const bool fits = std::from_chars(json.text.data(), end, large).ec == std::errc{};
      out = {TABI_UINT, {}, static_cast<i64>(large)};
      return fits || expected(json, "an integer that fits 64 bits");
    }
    out = {TABI_FLOAT, {}, __builtin_bit_cast(i64, real)};
    return true;
  }
};

}  // namespace tabi::inline v3::detail
