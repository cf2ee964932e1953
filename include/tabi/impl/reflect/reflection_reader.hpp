// Turns a JSON tree into a signature. docs/reference/rules/reflection.md has the grammar.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tabi/impl/reflect/dim_reader.hpp"
#include "tabi/impl/reflect/literal_reader.hpp"
#include "tabi/impl/signature/name_index.hpp"
#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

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

class ReflectionReader : TreeReader {
 public:
  using TreeReader::TreeReader;

  TABI_SMALL bool signature(const Json& root) {
    if (!root.is(Type::object)) return expected(root, R"(an object with "a" and "r")");
    if (!has_unique_keys(root)) return false;
    if (const Json* version = member(root, "v"); version != nullptr && number(*version) != 1) {
      return source_.refuse(version->offset, Text() << "version must be 1, found " << *version,
                            ErrorCode::version);
    }
    if (const Json* doc = member(root, "doc"); doc != nullptr && doc->is(Type::string)) {
      out_.doc = out_.add_text(doc->text);
    }
    Jsons conditions;
    for (const u32 node : {Builder::args_node, Builder::results_node}) {
      const char* key = node == Builder::args_node ? "a" : "r";
      const Json* list = member(root, key);
      if (list == nullptr) return refuse(root, Text() << "missing key " << Quoted{key});
      if (!list->is(Type::array)) return expected(*list, "an array of types");
      in_results_ = node == Builder::results_node;
      arg_symbols_ = out_.symbols.size();
      Jsons slots = list->items;
      if (!in_results_ && !slots.empty() && is_tagged(slots.back(), "where")) {
        conditions = operands(slots.back());
        slots = slots.first(slots.size() - 1);
      }
      if (!items(node, slots, {})) return false;
    }
    if (!source_.within(conditions.size(), max_expressions, "conditions")) return false;
    for (const Json& condition : conditions) {
      if (!dims_.condition(condition, arg_symbols_)) return false;
    }
    const Json* list = member(root, "scratch");
    return list == nullptr || scratch(*list);
  }

  // Null if the object has no such key.
  static const Json* member(const Json& object, std::string_view key) {
    for (size_t i = 0; i < object.items.size(); i += 2) {
      if (object.items[i].text == key) return &object.items[i + 1];
    }
    return nullptr;
  }

 private:
  // What a slot inherits from those around it.
  struct Around {
    int depth = 0;
    bool owned = false;
    bool in_either = false;
  };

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
      if (kind == Kind::args && is_tagged(*item, "default")) {
        if (!has_operands(*item, 2) || !slot(first + i, item->items[1], around) ||
            !LiteralReader(source_, out_).default_value(first + i, item->items[2])) {
          return false;
        }
      } else if (kind == Kind::results &&
                 (is_tagged(*item, "out") || (i != 0 && out_.nodes[first + i - 1].out))) {
        if (!out(first + i, *item)) return false;
      } else if (!slot(first + i, *item, around)) {
        return false;
      }
    }
    return true;
  }

  TABI_SMALL bool out(u32 node, const Json& json) {
    if (!is_tagged(json, "out")) return expected(json, R"("out", since those results come last)");
    const bool has_aliases = is_tagged(json.items.back(), "may_alias");
    if (!has_operands(json, has_aliases ? 2 : 1) || !slot(node, json.items[1], {}) ||
        (has_aliases && !aliases(node, json.items[2])))
      return false;
    out_.nodes[node].out = true;
    const Table table = out_.table();
    return is_fixed({&table, &out_.nodes[node]}, json);
  }

  TABI_SMALL bool aliases(u32 node, const Json& json) {
    if (out_.nodes[node].kind != Kind::array)
      return refuse(json, Text() << R"("may_alias" needs an "out" that is one array)");
    const Table table = out_.table();
    for (const Json& each : operands(json)) {
      const auto position = static_cast<u64>(number(each));
      if (position >= max_alias_positions || !can_be_aliased(args_of(table), position))
        return expected(each, "the position, below 64, of an array argument that is not disjoint");
      out_.nodes[node].aliases |= u64{1} << position;
    }
    return true;
  }

  TABI_SMALL bool scratch(const Json& list) {
    if (!list.is(Type::array)) return expected(list, R"(an array of "ndarray")");
    if (!source_.within(list.items.size(), max_operands, "scratch arrays")) return false;
    if (!dims_.add_thread_count())
      return refuse(list, Text() << "only scratch may have the dim " << Quoted{thread_count_name});
    out_.scratch = out_.nodes.extend(list.items.size());
    for (u32 i = 0; i < out_.scratch.count; ++i) {
      const Json& json = list.items[i];
      if (!is_tagged(json, "ndarray")) return expected(json, R"(an "ndarray")");
      if (!array(out_.scratch.first + i, json, {})) return false;
      const Table table = out_.table();
      if (!is_fixed(scratch_of(table, i), json)) return false;
    }
    return true;
  }

  // Of an "out", or of scratch.
  TABI_SMALL bool is_fixed(Slot out, const Json& json) {
    if (out->optional || out->kind == Kind::dict_of ||
        (out->kind != Kind::array && !has_items(out->kind))) {
      return refuse(json, Text() << R"(an "out" must be an array, or a record or list of those)");
    }
    if (has_items(out->kind)) {
      if (is_open(out->kind) && !has_sole_list_) {
        const Slot args = args_of(*out.table);
        has_sole_list_ = sole_list(args) != args.size();
        if (!has_sole_list_) {
          return refuse(json, Text() << R"(a list in an "out" needs just one list )"
                                        "among the arguments, for its length");
        }
      }
      return for_all(out.size(), [&](u32 i) { return is_fixed(out[i], json); });
    }
    bool fixed = (out.has_variable() ? out.variable() < arg_symbols_ : out->dtype.bits != 0) &&
                 (!out->any_rank || out.has_dims());
    for (u32 i = 0; i < out.size(); ++i) {
      if (!dims_.is_bound(out.axis(i), arg_symbols_, json)) return false;
      fixed = fixed && (out.axis(i).is_static() || out.axis(i).terms.count != 0);
    }
    return fixed ||
           refuse(json, Text() << "the arguments must fix the shape and the element type of "
                               << (out_.scratch.count != 0 ? "scratch" : R"(an "out")"));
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
      return has_operands(json, 1) &&
             slot(node, json.items[1], {around.depth, true, around.in_either});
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
             items(node, operands(json), {around.depth + 1, around.owned, around.in_either});
    }
    if (tag.text == json_tag(Kind::either)) return either(node, json, around);
    for (const char* each : {"extent", "flag", "one_of", "choice", "dtype"}) {
      if (tag.text == each) return constrained(node, json);
    }
    if (tag.text == "where")
      return refuse(tag, Text() << tag << " must come last among the arguments");
    if (tag.text == "default") return refuse(tag, Text() << tag << " must be an argument");
    if (tag.text == "out") return refuse(tag, Text() << tag << " must be a result");
    if (tag.text == "named") {
      return refuse(tag, Text() << tag << " must be an argument, a result or an item of a list");
    }
    if (tag.text == json_tag(Kind::kwargs)) {
      return refuse(tag, Text() << tag << " must be the last argument");
    }
    return refuse(tag, Text() << "unknown tag " << tag);
  }

  TABI_SMALL bool either(u32 node, const Json& json, Around around) {
    if (around.in_either) return refuse(json, Text() << R"(an "either" cannot be inside another)");
    if (operands(json).empty()) return refuse(json, Text() << R"("either" needs an alternative)");
    if (operands(json).size() > max_alternatives) {
      return source_.too_many(json.offset, {max_alternatives, "alternative"});
    }
    out_.nodes[node].kind = Kind::either;
    if (!items(node, operands(json), {around.depth + 1, around.owned, true})) return false;
    for (u32 i = 0; i < operands(json).size(); ++i) {
      if (!out_.nodes[out_.nodes[node].items.first + i].optional) continue;
      return refuse(operands(json)[i], Text() << R"("optional" goes around an "either")");
    }
    return true;
  }

  // A number, a string or an element type that the rest of the call has a say in.
  TABI_SMALL bool constrained(u32 index, const Json& json) {
    const std::string& tag = json.items[0].text;
    Node& node = out_.nodes[index];
    node.kind = tag == "choice" ? Kind::string : (tag == "dtype" ? Kind::dtype : Kind::scalar);
    if (node.kind == Kind::scalar)
      node.dtype = tag == "flag" ? DType(kDLBool, 8) : DType(kDLInt, 64);
    if (tag == "choice" || tag == "one_of") {
      return LiteralReader(source_, out_)
          .values(index, json, operands(json), tag == "choice" ? TABI_STRING : TABI_INT);
    }
    if (!has_operands(json, 1)) return false;
    if (node.kind == Kind::dtype) return variable(node, json.items[1]);
    node.items = out_.axes.extend(1);
    return dims_.axis(node.items.first, json.items[1]);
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
    const Json* settings = !rest.empty() && rest.back().is(Type::object) ? &rest.back() : nullptr;
    if (settings != nullptr) {
      if (!options(node.options, *settings)) return false;
      rest = rest.first(rest.size() - 1);
    }

    size_t groups = 0;
    for (const Json& dim : rest) groups += is_tagged(dim, "dims") ? 1 : 0;
    if (groups > (rank.is(Type::null) ? 1U : 0U)) {
      return refuse(rank, Text() << R"(an array takes "dims" only once, and with a rank of null)");
    }
    node.any_rank = rank.is(Type::null);
    const i64 count = node.any_rank ? static_cast<i64>(groups * rest.size()) : number(rank);
    if (count < 0) return expected(rank, "a rank: a whole number or null");
    if (count > max_rank) {
      return source_.refuse(rank.offset,
                            Text() << "rank must be at most " << +max_rank << ", found " << count,
                            ErrorCode::limit);
    }
    if (static_cast<size_t>(count) != rest.size()) {
      return refuse(rank, Text() << "rank " << rank << " needs "
                                 << Count{static_cast<size_t>(count), "dim"} << ", found "
                                 << rest.size());
    }
    node.items = out_.axes.extend(rest.size());
    for (u32 i = 0; i < rest.size(); ++i) {
      const u32 at = node.items.first + i;
      if (!(is_tagged(rest[i], "dims") ? dims_.dims(at, rest[i]) : dims_.axis(at, rest[i])))
        return false;
    }
    return settings == nullptr || own_layout(index, *settings);
  }

  TABI_SMALL bool own_layout(u32 index, const Json& settings) {
    Node& node = out_.nodes[index];
    const Json* strides = member(settings, "strides");
    const Json* order = member(settings, "order");
    const Json* list = strides != nullptr ? strides : order;
    if (list == nullptr) return true;
    if ((strides != nullptr && order != nullptr) || member(settings, "layout") != nullptr) {
      return refuse(settings, Text() << R"(give only one of "layout", "strides" and "order")");
    }
    const u32 count = node.items.count;
    if (!list->is(Type::array) || list->items.size() != count || count == 0) {
      return expected(*list, "an array with an item for each dim");
    }
    if (strides != nullptr) node.strides = out_.axes.extend(count);
    u64 seen = 0;
    for (u32 i = 0; i < count; ++i) {
      const Json& item = list->items[i];
      if (strides != nullptr && !dims_.axis(node.strides.first + i, item)) return false;
      if (strides != nullptr) continue;
      const auto axis = static_cast<u64>(number(item));
      if (node.any_rank || axis >= count || ((seen >> axis) & 1U) != 0) {
        return expected(item, "each axis of a fixed rank, once");
      }
      seen |= u64{1} << axis;
    }
    if (order != nullptr &&
        !LiteralReader(source_, out_).values(index, *order, order->items, TABI_INT))
      return false;
    out_.imply_layout(index);
    return true;
  }

  bool variable(Node& node, const Json& json) {
    if (!is_tagged(json, "typevar") || json.items.size() < 2 || !is_name(json.items[1])) {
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
    const u32 symbol = dims_.symbol(name, Symbol::Sort::type);
    if (variables_.try_emplace(name.text).second) {
      out_.symbols[symbol].choices = out_.choices.append(types.data(), types.size());
    }
    node.variable = static_cast<i32>(symbol);
    return out_.has_choices(symbol, types.data(), types.size()) ||
           refuse(name,
                  Text() << "type variable " << name << " must list the same types everywhere");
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
      if (key.text == "strides" || key.text == "order") continue;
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

  bool has_sole_list_ = false;
  bool in_results_ = false;
  u32 arg_symbols_ = 0;  // once the arguments have been read, how many symbols they have
  DimReader dims_{source_, out_};
  NameIndex variables_;  // that have listed their types
};

}  // namespace tabi::inline v3::detail
