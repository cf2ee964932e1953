#include "inspect.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tree.hpp"

namespace tool {

using namespace tabi;

namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;

std::string leaf_text(const Trees& trees, const Tree& leaf) {
  detail::Node node = *trees.slot(leaf).node;
  node.named = false;
  const std::string value = SignatureNode({}, trees.signature, leaf.node).default_json();
  node.default_value = detail::no_default;
  return take_string(detail::Text() << detail::Slot{trees.slot(leaf).table, &node}) +
         (value.empty() ? "" : " = " + value);
}

void add_rows(const Trees& trees, const std::vector<Tree>& items, const std::string& indent,
              Rows& rows) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    std::string label =
        indent + (items[i].name ? printable(items[i].name.value()) : std::to_string(i));
    const Tree* tree = &items[i];
    for (; tree->kind == Tree::Kind::array; tree = tree->items.data())
      label += '[' + std::to_string(tree->count) + ']';
    rows.emplace_back(label, tree->kind == Tree::Kind::leaf ? leaf_text(trees, *tree) : "");
    add_rows(trees, tree->items, indent + "  ", rows);
  }
}

void print_tree(const std::string& name, const Signature& signature, std::ostream& out) {
  const Trees trees = trees_of(signature);
  Rows rows{{printable(name), ""}};
  if (!signature.doc().empty()) rows.emplace_back("  " + printable(signature.doc()), "");
  if (!trees.args.empty()) rows.emplace_back("  inputs", "");
  add_rows(trees, trees.args, "    ", rows);
  if (!trees.results.empty()) rows.emplace_back("  outputs", "");
  add_rows(trees, trees.results, "    ", rows);
  if (!signature.scratch().empty()) rows.emplace_back("  scratch", "");
  for (const SignatureNode& array : signature.scratch())
    rows.emplace_back("    " + to_string(array), "");
  if (!signature.conditions().empty()) rows.emplace_back("  where", "");
  for (const DimExpr& condition : signature.conditions())
    rows.emplace_back("    " + to_string(condition), "");
  if (!signature.overloads().empty()) rows.emplace_back("  overloads", "");
  for (const Signature& overload : signature.overloads())
    rows.emplace_back("    " + to_string(overload), "");

  constexpr std::size_t widest = 40;
  std::size_t width = 0;
  for (const auto& [label, type] : rows) {
    if (!type.empty() && label.size() <= widest) width = std::max(width, label.size());
  }
  for (const auto& [label, type] : rows) {
    out << label << std::string(type.empty() ? 0 : 2 + width - std::min(width, label.size()), ' ')
        << type << '\n';
  }
}

}  // namespace

Result<void> print_function(const std::string& name, const Signature& signature, Format format,
                            std::ostream& out) {
  switch (format) {
    case Format::tree: print_tree(name, signature, out); break;
    case Format::text: out << printable(name) << ": " << to_string(signature) << '\n'; break;
    case Format::cpp: out << printable(name) << ": " << to_cpp(signature) << '\n'; break;
    case Format::json: out << to_json(signature) << '\n'; break;
    case Format::iree: {
      const Result<std::string> json = to_json(signature, Dialect::iree);
      if (!json) return Error(json.error().code(), printable(name) + ": " + json.error().message());
      out << *json << '\n';
      break;
    }
  }
  return {};
}

}  // namespace tool
