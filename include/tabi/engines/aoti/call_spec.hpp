// What a package says of itself when it has no signature: how its inputs and outputs nest.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tabi/engines/support.hpp"
#include "tabi/impl/reflect/json_reader.hpp"

namespace tabi::inline v3::detail {

// Reads two serialised pytree specs. A leaf is any array. Among the arguments it may be a constant
// too, which the package does not take, so there it is optional.
class CallSpecReader {
 public:
  TABI_COLD Result<Signature> read(const std::vector<std::string>& specs) && {
    Json in;
    Json out;
    if (specs.size() != 2 || !parse(specs[0], in) || !parse(specs[1], out) ||
        in.items.size() != 2 || out.items.size() != 2 || children(in.items[1]).size() != 2) {
      return Error(ErrorCode::parse, "the package's call spec is not of a form that tabi knows");
    }
    std::vector<Item> args = items(children(in.items[1])[0]);
    for (Item& keyword : items(children(in.items[1])[1])) args.push_back(std::move(keyword));
    fill(Builder::args_node, args, true);
    fill(Builder::results_node,
         is_leaf(out.items[1]) ? std::vector<Item>{{&out.items[1], {}}} : items(out.items[1]),
         false);
    return Signature({}, std::move(out_));
  }

 private:
  struct Item {
    const Json* spec;
    std::optional<std::string> key;
  };

  static bool parse(const std::string& text, Json& out) {
    Source source(text);
    return JsonReader(source).document(out);
  }

  // A null if there is none.
  static const Json& member(const Json& object, std::string_view key) {
    static const Json none;
    for (size_t i = 0; object.is(Json::Type::object) && i < object.items.size(); i += 2) {
      if (object.items[i].text == key) return object.items[i + 1];
    }
    return none;
  }
  static bool is_leaf(const Json& spec) { return !member(spec, "type").is(Json::Type::string); }
  static std::span<const Json> children(const Json& spec) {
    const Json& list = member(spec, "children_spec");
    return list.is(Json::Type::array) ? list.items : std::span<const Json>();
  }

  // The context of a dict, and of what is flattened as one, is its keys as JSON.
  static std::vector<Item> items(const Json& spec) {
    std::vector<Item> all;
    for (const Json& child : children(spec)) all.push_back({&child, {}});
    Json keys;
    const bool keyed =
        parse(member(spec, "context").text, keys) && keys.is(Json::Type::array) &&
        keys.items.size() == all.size() &&
        for_all(all.size(), [&](size_t i) { return keys.items[i].is(Json::Type::string); });
    for (size_t i = 0; keyed && i < all.size(); ++i) all[i].key = keys.items[i].text;
    return all;
  }

  TABI_COLD void fill(u32 parent, const std::vector<Item>& all, bool are_args) {
    u32 index = out_.add_items(parent, all.size());
    for (const auto& [spec, key] : all) {
      if (key) out_.set_name(index, *key);
      Node& node = out_.nodes[index];
      if (is_leaf(*spec)) {
        node.kind = Kind::array;
        node.any_rank = true;
        node.optional = are_args;
      } else {
        const std::vector<Item> inner = items(*spec);
        node.kind = !inner.empty() && inner[0].key ? Kind::dict : Kind::list;
        fill(index, inner, are_args);
      }
      ++index;
    }
  }

  Builder out_;
};

}  // namespace tabi::inline v3::detail
