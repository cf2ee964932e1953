// Turns a JSON tree into a signature. docs/reflection.md has the grammar.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tabi/reflect/json_reader.hpp"
#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/name_index.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {

// From MLIR's name of an element type; zero bits if there is none.
TABI_SMALL TABI_OUTLINE DType dtype_named(std::string_view name) {
  for (const DTypeName& known : dtype_names) {
    if (name == known.reflection) return known.dtype;
  }
  const bool is_unsigned = name.starts_with("ui");
  if (is_unsigned || name.starts_with("si")) name.remove_prefix(1);
  const i64 bits =
      name.starts_with('i') && !name.starts_with("i0") ? whole_number(name.substr(1)) : -1;
  if (bits < 2 || bits > 64) return {};
  return {is_unsigned ? kDLUInt : kDLInt, static_cast<int>(bits)};
}

class ReflectionReader {
 public:
  ReflectionReader(Source& source, Builder& out) : source_(source), out_(out) {}

  TABI_SMALL bool signature(const Json& root) {
    if (!root.is(Type::object)) return expected(root, R"(an object with "a" and "r")");
    if (!has_unique_keys(root)) return false;
    if (const Json* version = member(root, "v"); version != nullptr && number(*version) != 1) {
      return source_.refuse(version->offset, Text() << "version must be 1, found " << *version,
                            ErrorCode::version);
    }
    for (const u32 node : {Builder::args_node, Builder::results_node}) {
      const char* key = node == Builder::args_node ? "a" : "r";
      const Json* list = member(root, key);
      if (list == nullptr) return refuse(root, Text() << "missing key " << Quoted{key});
      if (!list->is(Type::array)) return expected(*list, "an array of types");
      in_results_ = node == Builder::results_node;
      if (!items(node, list->items, {})) return false;
    }
    return true;
  }

 private:
  using Type = Json::Type;
  using Jsons = std::span<const Json>;

  // What a slot inherits from those around it.
  struct Around {
    int depth = 0;
    bool owned = false;
  };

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

  static const Json* member(const Json& object, std::string_view key) {
    for (size_t i = 0; i < object.items.size(); i += 2) {
      if (object.items[i].text == key) return &object.items[i + 1];
    }
    return nullptr;
  }

  bool is_new(NameIndex& seen, const Json& key) {
    return seen.try_emplace(key.text).second || refuse(key, Text() << "repeated key " << key);
  }

  bool has_unique_keys(const Json& object) {
    NameIndex seen;
    for (size_t i = 0; i < object.items.size(); i += 2) {
      if (!is_new(seen, object.items[i])) return false;
    }
    return true;
  }

  bool has_operands(const Json& tagged, size_t count) {
    return operands(tagged).size() == count ||
           refuse(tagged, Text() << tagged.items[0] << " takes " << Count{count, "operand"}
                                 << ", found " << operands(tagged).size());
  }

  TABI_SMALL bool items(u32 parent, Jsons list, Around around) {
    const Kind kind = out_.nodes[parent].kind;
    const u32 first = out_.add_items(parent, list.size());
    if (const size_t types = out_.nodes.size() - size_t{2}; types > max_slots) {
      return source_.too_many(list[list.size() - (types - max_slots)].offset, {max_slots, "type"});
    }
    NameIndex names;
    for (u32 i = 0; i < list.size(); ++i) {
      const Json* item = &list[i];
      if (is_keyed(kind) || (is_record(kind) && is_tagged(*item, "named"))) {
        const size_t size = is_keyed(kind) ? 2 : 3;
        if (!item->is(Type::array) || item->items.size() != size) {
          return expected(*item, is_keyed(kind) ? R"(["key", type])" : R"(["named", "key", type])");
        }
        const Json& key = item->items[size - 2];
        if (!key.is(Type::string)) return expected(key, "a key");
        if (!is_new(names, key)) return false;
        out_.set_name(first + i, key.text);
        item = &item->items.back();
      } else if (kind == Kind::args && i + 1 == list.size() &&
                 is_tagged(*item, json_tag(Kind::kwargs))) {
        return kwargs(first + i, *item, names);
      }
      if (!slot(first + i, *item, around)) return false;
    }
    return true;
  }

  // Its keys and the named arguments are all keywords of one call.
  bool kwargs(u32 node, const Json& json, NameIndex& names) {
    out_.nodes[node].kind = Kind::kwargs;
    if (!items(node, operands(json), {1, false})) return false;
    for (const Json& field : operands(json)) {
      if (!is_new(names, field.items[0])) return false;
    }
    return true;
  }

  TABI_SMALL bool slot(u32 node, const Json& json, Around around) {
    if (around.depth >= max_depth) return source_.too_deep(json.offset);
    if (json.is(Type::null)) return true;
    if (json.is(Type::string)) return primitive(node, json, around);
    if (!json.is(Type::array) || json.items.empty()) return expected(json, "a type");
    const Json& tag = json.items[0];
    if (!tag.is(Type::string)) return expected(tag, R"(a tag such as "ndarray")");

    if (tag.text == "ndarray") return array(node, json, around);
    if (tag.text == "owned") {
      return has_operands(json, 1) && slot(node, json.items[1], {around.depth, true});
    }
    if (tag.text == "optional") {
      if (out_.nodes[node].optional) {
        return refuse(tag, Text() << "a slot can be optional only once");
      }
      out_.nodes[node].optional = true;
      return has_operands(json, 1) && slot(node, json.items[1], around);
    }
    if (tag.text == "handle") return has_operands(json, 1) && handle(node, json.items[1]);
    for (const Kind kind : {Kind::list, Kind::tuple, Kind::dict, Kind::list_of, Kind::dict_of}) {
      if (tag.text != json_tag(kind)) continue;
      out_.nodes[node].kind = kind;
      return (is_record(kind) || has_operands(json, 1)) &&
             items(node, operands(json), {around.depth + 1, around.owned});
    }
    if (tag.text == "named") {
      return refuse(tag, Text() << tag << " must be an argument, a result or an item of a list");
    }
    if (tag.text == json_tag(Kind::kwargs)) {
      return refuse(tag, Text() << tag << " must be the last argument");
    }
    return refuse(tag, Text() << "unknown tag " << tag);
  }

  bool primitive(u32 index, const Json& name, Around around) {
    Node& node = out_.nodes[index];
    if (name.text == "unknown") {
      node.kind = Kind::any;
      node.owned = around.owned && !in_results_;
    } else if (name.text == "str") {
      node.kind = Kind::string;
    } else {
      node.kind = Kind::scalar;
      if (!dtype(node.dtype, name)) return false;
      if (!is_scalar(node.dtype)) {
        return refuse(name, Text() << name << " can only be an array's element type");
      }
    }
    return true;
  }

  bool dtype(DType& out, const Json& name) {
    if (!name.is(Type::string)) return expected(name, "an element type");
    out = dtype_named(name.text);
    return out.bits != 0 || refuse(name, Text() << "unknown type " << name);
  }

  bool handle(u32 node, const Json& name) {
    if (!is_name(name) || name.text.find('\0') != std::string::npos) {
      return expected(name, "a handle's type name");
    }
    out_.nodes[node].kind = Kind::handle;
    out_.nodes[node].label = out_.add_text(name.text);
    return true;
  }

  TABI_SMALL bool array(u32 index, const Json& json, Around around) {
    Jsons rest = operands(json);
    if (rest.size() < 2) {
      return refuse(json, Text() << R"("ndarray" needs an element type and a rank)");
    }
    Node& node = out_.nodes[index];
    node.kind = Kind::array;
    node.owned = around.owned && !in_results_;
    if (is_tagged(rest[0], "typevar")) {
      if (!variable(node, rest[0])) return false;
    } else if (!rest[0].is_string("unknown") && !dtype(node.dtype, rest[0])) {
      return false;
    }

    const Json& rank = rest[1];
    rest = rest.subspan(2);
    if (!rest.empty() && rest.back().is(Type::object)) {
      if (!options(node.options, rest.back())) return false;
      rest = rest.first(rest.size() - 1);
    }
    node.any_rank = rank.is(Type::null);
    const i64 count = node.any_rank ? 0 : number(rank);
    if (count < 0) return expected(rank, "a rank: a whole number or null");
    if (count > max_rank) {
      return source_.refuse(rank.offset,
                            Text() << "rank must be at most " << +max_rank << ", found " << rank,
                            ErrorCode::limit);
    }
    if (static_cast<size_t>(count) != rest.size()) {
      return refuse(rank, Text() << "rank " << rank << " needs "
                                 << Count{static_cast<size_t>(count), "dim"} << ", found "
                                 << rest.size());
    }
    node.items = out_.axes.extend(rest.size());
    for (u32 i = 0; i < rest.size(); ++i) {
      if (!axis(out_.axes[node.items.first + i], rest[i])) return false;
    }
    return true;
  }

  bool variable(Node& node, const Json& json) {
    if (json.items.size() < 2 || !is_name(json.items[1])) {
      return expected(json, R"(["typevar", "name", types...])");
    }
    const Json& name = json.items[1];
    std::vector<DType> types;
    for (const Json& choice : operands(json).subspan(1)) {
      DType type;
      if (!dtype(type, choice)) return false;
      for (const DType earlier : types) {
        if (earlier == type) return refuse(choice, Text() << "repeated type " << choice);
      }
      types.push_back(type);
    }
    const auto [entry, added] = variables_.try_emplace(name.text);
    if (added) entry->second = out_.add_variable(name.text, types.data(), types.size());
    node.variable = static_cast<i32>(entry->second);
    return out_.has_choices(entry->second, types.data(), types.size()) ||
           refuse(name,
                  Text() << "type variable " << name << " must list the same types everywhere");
  }

  bool axis(Axis& out, const Json& json) {
    if (json.is(Type::null)) return true;
    out.constant = number(json);
    if (out.is_static()) return true;
    const Operator* op = operator_in(json);
    if (op == nullptr && !is_name(json)) {
      return expected(json, "a dim: a whole number from 0 up, null, a name or a sum");
    }
    if (op == nullptr) return out = out_.add_axis(dim_named(json)), true;
    size_t names = 0;
    Chain chain(op->op);
    if (!operation(chain, json, 1, names)) return false;
    out = out_.add_axis(chain.finish());
    return source_.within(names, max_terms, (std::string("names in a ") + op->json).c_str());
  }

  static const Operator* operator_in(const Json& json) {
    for (const Operator& op : operators) {
      if (is_tagged(json, op.json)) return &op;
    }
    return nullptr;
  }

  u32 dim_named(const Json& name) {
    const auto [entry, added] = dims_.try_emplace(name.text);
    if (added) entry->second = out_.add_dim(name.text);
    return entry->second;
  }

  // Adds the operands of `json` to `chain`. Past the limit, it only counts their names.
  TABI_SMALL bool operation(Chain& chain, const Json& json, int depth, size_t& names) {
    if (depth > max_expression_depth) {
      return source_.too_many(json.offset, {max_expression_depth, "nested operator"});
    }
    for (const Json& operand : operands(json)) {
      Term leaf{Op::number, 0, number(operand)};
      if (const Operator* op = operator_in(operand)) {
        Chain inner(op->op);
        if (!operation(inner, operand, depth + 1, names)) return false;
        if (names <= max_terms && !chain.add(inner.finish())) {
          return refuse(operand, Text() << "the numbers in a dim must not overflow");
        }
      } else if (is_name(operand)) {
        leaf = {Op::name, dim_named(operand), 0};
        if (++names <= max_terms) chain.add({&leaf, 1});
      } else if (leaf.number < 0 || !chain.add({&leaf, 1})) {
        return expected(operand, "a name or a whole number from 0 up");
      }
    }
    return chain.has_names() || names > max_terms ||
           refuse(json, Text() << "a " << json.items[0].text << " needs a name");
  }

  bool option(u64& value, const OptionField& field, const Json& json) {
    if (field.form == OptionField::Form::flag) {
      value = json.text == "true" ? 1 : 0;
      return json.is(Type::boolean) || expected(json, "true or false");
    }
    if (field.form == OptionField::Form::bytes) {
      value = static_cast<u64>(number(json));
      return is_valid_alignment(value) || expected(json, "a power of two up to 2^30");
    }
    Text words;
    for (value = 0; value < std::size(field.values); ++value) {
      if (json.is_string(field.values[value].json)) return true;
      words << (value == 0 ? "one of " : ", ") << Quoted{field.values[value].json};
    }
    return expected(json, words.view());
  }

  bool options(Options& out, const Json& object) {
    u64 bits = 0;
    for (size_t i = 0; i < object.items.size(); i += 2) {
      const Json& key = object.items[i];
      const OptionField* field = option_fields;
      while (field != std::end(option_fields) && key.text != field->key) ++field;
      // An option that is not understood is a check that would not be made.
      if (field == std::end(option_fields)) return refuse(key, Text() << "unknown option " << key);
      u64 value = 0;
      if (!option(value, *field, object.items[i + 1])) return false;
      bits |= value << field->shift;
    }
    out = decode_options(bits);
    return has_unique_keys(object);
  }

  Source& source_;
  Builder& out_;
  bool in_results_ = false;
  NameIndex dims_;
  NameIndex variables_;
};

}  // namespace tabi::inline v2::detail
