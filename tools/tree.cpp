#include "tree.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tabi/impl/reflect/cpp_writer.hpp>
#include <utility>

namespace tool {

using namespace tabi;
using detail::Slot;

namespace {

constexpr int max_path_depth = 8;

class Nester {
 public:
  explicit Nester(const Signature& signature)
      : table_(detail::table_of(signature)),
        nameless_(detail::without_dim_names(table_)),
        changed_(detail::copy_of(table_)) {}

  Trees trees() && {
    std::vector<Tree> args = nest(items_of(args_of(table_)), 0);
    std::vector<Tree> results = nest(items_of(results_of(table_)), 0);
    return {Signature({}, std::move(changed_)), std::move(args), std::move(results)};
  }

 private:
  std::vector<Tree> items_of(Slot record) {
    std::vector<Tree> items;
    for (u32 i = 0; i < record.size(); ++i) {
      const Slot slot = record[i];
      Tree tree{{}, Tree::Kind::leaf, slot.index(), {}};
      if (is_record(slot->kind) && slot->kind != NodeKind::kwargs && !slot->optional &&
          slot.size() != 0) {
        tree.items = items_of(slot);
        tree.kind = slot->kind == NodeKind::dict ? Tree::Kind::record : Tree::Kind::tuple;
        if (tree.kind == Tree::Kind::tuple &&
            std::ranges::none_of(tree.items,
                                 [](const Tree& item) { return item.name.has_value(); }))
          make_array(tree);
      }
      if (slot->named) tree.name = slot.name();
      items.push_back(std::move(tree));
    }
    return items;
  }

  // The part of a name before its first dot; nothing if there is nothing on either side of that.
  static std::string head_of(const Tree& tree) {
    const std::string name = tree.name.value_or("");
    const std::size_t dot = name.find('.');
    return dot == std::string::npos || dot + 1 == name.size() ? "" : name.substr(0, dot);
  }

  std::vector<Tree> nest(std::vector<Tree> flat, int depth) {
    std::set<std::string> names;
    for (const Tree& tree : flat) names.insert(tree.name.value_or(""));
    std::vector<Tree> nested;
    std::map<std::string, std::size_t> groups;
    for (Tree& tree : flat) {
      // Binding looks for a whole name first, so that cannot be a group's too.
      const std::string head = head_of(tree);
      if (head.empty() || names.contains(head) || depth == max_path_depth) {
        nested.push_back(std::move(tree));
        continue;
      }
      const auto [group, is_new] = groups.try_emplace(head, nested.size());
      if (is_new) nested.push_back({head, Tree::Kind::record, 0, {}});
      tree.name = tree.name.value().substr(head.size() + 1);
      nested[group->second].items.push_back(std::move(tree));
    }
    for (const auto& [head, place] : groups) finish(nested[place], head, depth);
    return nested;
  }

  void finish(Tree& group, const std::string& head, int depth) {
    // Exporters number their values, as in `input.1`.
    if (const std::string rest = group.items[0].name.value();
        group.items.size() == 1 && rest != "0" &&
        rest.find_first_not_of("0123456789") == std::string::npos) {
      group = Tree(std::move(group.items[0]));
      group.name = head + '.' + rest;
      return;
    }
    group.items = nest(std::move(group.items), depth + 1);
    std::set<std::string> names;
    for (const Tree& item : group.items) names.insert(item.name.value());
    for (std::size_t i = 0; i < group.items.size(); ++i) {
      if (!names.contains(std::to_string(i))) return;
    }
    make_array(group);
  }

  // Unless its items differ.
  void make_array(Tree& tree) {
    const Tree& first = tree.items[0];
    if (!std::ranges::all_of(tree.items, [&](const Tree& item) { return are_alike(first, item); }))
      return;
    for (const Tree& item : tree.items) keep_shared_dims(first, item);
    tree.kind = Tree::Kind::array;
    tree.count = tree.items.size();
    tree.items.resize(1);
    tree.items[0].name.reset();
  }

  static std::string type_of(const detail::Table& table, u32 node) {
    detail::Text text;
    detail::CppWriter(text).descriptor({&table, table.nodes + node});
    return take_string(text);
  }

  bool are_alike(const Tree& a, const Tree& b) const {
    if (a.kind != b.kind || a.count != b.count || a.items.size() != b.items.size()) return false;
    if (a.kind == Tree::Kind::leaf) {
      const detail::Node& node = table_.nodes[a.node];
      const detail::Table& table =
          node.kind == NodeKind::array && !node.any_rank ? detail::table_of(nameless_) : table_;
      return type_of(table, a.node) == type_of(table, b.node);
    }
    const std::vector<const Tree*> others = counterparts(a, b);
    return detail::for_all(a.items.size(), [&](std::size_t i) {
      return a.items[i].name == others[i]->name && are_alike(a.items[i], *others[i]);
    });
  }

  // The items of `b`, in the order of those of `a` that they stand for. A record's go by name.
  static std::vector<const Tree*> counterparts(const Tree& a, const Tree& b) {
    std::map<std::optional<std::string>, const Tree*> by_name;
    std::vector<const Tree*> found;
    for (const Tree& item : b.items) {
      if (a.kind == Tree::Kind::record) by_name.emplace(item.name, &item);
      found.push_back(&item);
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (const auto same = by_name.find(a.items[i].name); same != by_name.end())
        found[i] = same->second;
    }
    return found;
  }

  void keep_shared_dims(const Tree& kept, const Tree& other) {
    const std::vector<const Tree*> others = counterparts(kept, other);
    for (std::size_t i = 0; i < kept.items.size(); ++i) keep_shared_dims(kept.items[i], *others[i]);
    const detail::Node& node = table_.nodes[kept.node];
    if (kept.kind != Tree::Kind::leaf || node.kind != NodeKind::array) return;
    for (u32 i = 0; i < node.items.count; ++i) {
      detail::Axis& axis = changed_.axes[node.items.first + i];
      const detail::Expression own = table_.expression(axis);
      const detail::Expression theirs =
          table_.expression(changed_.axes[table_.nodes[other.node].items.first + i]);
      const auto same = [](const detail::Term& x, const detail::Term& y) {
        return x.op == y.op && x.index == y.index && x.number == y.number;
      };
      if (!std::equal(own.terms, own.terms + own.size, theirs.terms, theirs.terms + theirs.size,
                      same))
        axis = {};
    }
  }

  const detail::Table& table_;
  Signature nameless_;
  detail::Builder changed_;
};

}  // namespace

Trees trees_of(const Signature& signature) { return Nester(signature).trees(); }

}  // namespace tool
