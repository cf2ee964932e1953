#include "header.hpp"

#include <algorithm>
#include <map>
#include <tabi/impl/reflect/cpp_writer.hpp>
#include <utility>

#include "choose.hpp"
#include "identifiers.hpp"
#include "tree.hpp"

namespace tool {

using namespace tabi;

namespace {

constexpr std::size_t line_width = 100;

std::string literal(std::string_view text) {
  detail::Text out;
  detail::CppWriter(out).literal("", text);
  return take_string(out);
}

// Where the string literal that starts at `at` ends.
std::size_t end_of_literal(std::string_view code, std::size_t at) {
  while (code[++at] != '"') at += code[at] == '\\' ? 1U : 0U;
  return at + 1;
}

// One statement, broken after its commas, or its `=`, wherever it would pass the width.
std::string wrapped(std::string_view code, const std::string& indent = "") {
  std::string out = indent;
  std::size_t line_start = 0;
  for (std::size_t from = 0, at = 0; from < code.size(); from = at) {
    while (at < code.size() && code.substr(at, 2) != ", " && code.substr(at, 3) != " = ")
      at = code[at] == '"' ? end_of_literal(code, at) : at + 1;
    at = std::min(code.size(), code.find(' ', at + 1));
    std::string_view piece = code.substr(from, at - from);
    if (from != 0 && out.size() - line_start + piece.size() > line_width) {
      line_start = out.size() + 1;
      out += '\n' + indent + "    ";
      piece.remove_prefix(1);
    }
    out += piece;
  }
  return out + '\n';
}

std::string joined(const std::vector<std::string>& parts, const std::string& separator) {
  std::string out;
  for (const std::string& part : parts) out += (out.empty() ? "" : separator) + part;
  return out;
}

class HeaderWriter {
 public:
  // So that no type or dim takes a member's name, which would hide it in that struct.
  void reserve_members(const std::vector<Tree>& items) {
    for (const std::string& member : members_of(items)) names_.reserve(member);
    for (const Tree& item : items) reserve_members(item.items);
  }

  std::string take_type_name(const std::string& name) { return names_.take(type_name_for(name)); }

  // For a name that no struct uses, so that a member may have it too.
  std::string claim(const std::string& name) { return names_.reserve(name), name; }

  // `prefix` starts the names of the function's other types.
  void add_function(const std::string& alias, const std::string& prefix, const Trees& trees) {
    trees_ = &trees;
    const bool has_struct = trees.results.size() > 1 && fits_struct(trees.results);
    std::string outputs;
    if (has_struct)
      outputs = prefix.empty() ? claim("Outputs") : take_type_name(prefix + "outputs");
    const std::vector<std::string> args = slots(trees.args, prefix, "input", false);
    std::string result = has_struct ? add_struct(outputs, trees.results, prefix, true)
                                    : joined(slots(trees.results, prefix, "output", true), ", ");
    if (!has_struct && trees.results.size() != 1)
      result = trees.results.empty() ? "void" : "tabi::Results<" + result + '>';

    std::string head = wrapped("using " + alias + " = " + result + '(');
    head.pop_back();
    start_block(true);
    body_ += head + (args.empty() ? ");\n" : "\n");
    for (const std::string& arg : args)
      body_ += wrapped(arg + (&arg == &args.back() ? ");" : ","), "    ");
  }

  std::string text() const { return dims_text_ + body_; }

 private:
  static std::vector<std::string> members_of(const std::vector<Tree>& items) {
    // A name that can stay as it is comes before one that is changed to it.
    std::vector<std::string> members(items.size());
    Scope scope;
    for (const bool unchanged : {true, false}) {
      for (std::size_t i = 0; i < items.size(); ++i) {
        if (!items[i].name) continue;
        const std::string nearest = identifier_for(items[i].name.value());
        if ((nearest == items[i].name) == unchanged) members[i] = scope.take(nearest);
      }
    }
    return members;
  }

  static bool fits_struct(const std::vector<Tree>& items) {
    return items.size() <= detail::max_members &&
           std::ranges::all_of(items, [](const Tree& item) { return item.name.has_value(); });
  }

  // A struct or a function stands apart, and aliases stand together.
  void start_block(bool stands_apart) {
    if (std::exchange(after_apart_, stands_apart) || stands_apart) body_ += '\n';
  }

  std::vector<std::string> slots(const std::vector<Tree>& items, const std::string& prefix,
                                 const std::string& unnamed, bool is_result,
                                 const std::string& wrapper = "Named") {
    std::vector<std::string> all;
    for (const Tree& item : items) {
      const std::string name = item.name.value_or(unnamed + std::to_string(all.size()));
      std::string own = type(item, prefix + name, is_result);
      if (item.name) own.insert(0, "tabi::" + wrapper + '<' + literal(name) + ", ").push_back('>');
      all.push_back(own);
    }
    return all;
  }

  // Declares what the tree needs, by names made from `path`, and gives its type.
  std::string type(const Tree& tree, const std::string& path, bool is_result) {
    if (tree.kind == Tree::Kind::array)
      return "std::array<" + type(tree.items[0], path, is_result) + ", " +
             std::to_string(tree.count) + '>';
    if (tree.kind == Tree::Kind::record && fits_struct(tree.items))
      return add_struct(take_type_name(path), tree.items, path + '_', is_result);
    if (tree.kind != Tree::Kind::leaf) {
      const bool keyed = tree.kind == Tree::Kind::record;
      const std::string items =
          joined(slots(tree.items, path + '_', "", is_result, keyed ? "Field" : "Named"), ", ");
      return add_alias(path, (keyed ? "tabi::SDict<" : "tabi::STuple<") + items + '>');
    }
    detail::Text text;
    detail::CppWriter(text).descriptor(trees_->slot(tree));
    const std::string own = qualified(text.view());
    return is_self_contained(tree) ? own : add_alias(path, own);
  }

  bool is_self_contained(const Tree& leaf) const {
    const detail::Slot slot = trees_->slot(leaf);
    return !slot->optional && (slot->kind == NodeKind::scalar || slot->kind == NodeKind::null ||
                               slot->kind == NodeKind::handle || slot->kind == NodeKind::dtype);
  }

  std::string add_alias(const std::string& path, const std::string& type) {
    std::string name = take_type_name(path);
    start_block(false);
    body_ += wrapped("using " + name + " = " + type + ';');
    return name;
  }

  // The members of a result keep their memory alive.
  std::string member_type(const Tree& tree, const std::string& path, bool is_result) {
    if (tree.kind == Tree::Kind::array)
      return "std::array<" + member_type(tree.items[0], path, is_result) + ", " +
             std::to_string(tree.count) + '>';
    const bool is_view = tree.kind == Tree::Kind::leaf
                             ? !is_self_contained(tree)
                             : tree.kind == Tree::Kind::tuple || !fits_struct(tree.items);
    const std::string own = type(tree, path, is_result);
    return is_result && is_view ? "tabi::Owned<" + own + '>' : own;
  }

  std::string add_struct(const std::string& name, const std::vector<Tree>& items,
                         const std::string& prefix, bool is_result) {
    const std::vector<std::string> members = members_of(items);
    std::string text = "struct " + name + " {\n";
    std::vector<std::string> keys;
    bool is_renamed = false;
    for (std::size_t i = 0; i < items.size(); ++i) {
      const std::string& key = items[i].name.value();
      std::string line = member_type(items[i], prefix + key, is_result) + ' ';
      if (line.size() + members[i].size() + 3 > line_width)
        line.replace(line.size() - 1, 1, "\n      ");
      text += "  " + line + members[i] + ";\n";
      const bool has_nul = key.find('\0') != std::string::npos;
      keys.push_back(has_nul ? '{' + literal(key) + ',' + std::to_string(key.size()) + '}'
                             : literal(key));
      is_renamed = is_renamed || members[i] != key;
    }
    if (is_renamed)
      text += '\n' + wrapped("static constexpr std::string_view tabi_keys[] = {" +
                                 joined(keys, ", ") + "};",
                             "  ");
    start_block(true);
    body_ += text + "};\n";
    return name;
  }

  // Puts `tabi::` before each of the library's names, and a constant in place of each Dim.
  std::string qualified(std::string_view code) {
    constexpr std::string_view letters =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    std::string out;
    for (std::size_t at = 0, end = 0; at < code.size(); at = end) {
      end = code[at] == '"'
                ? end_of_literal(code, at)
                : std::max(at + 1, std::min(code.size(), code.find_first_not_of(letters, at)));
      const std::string word(code.substr(at, end - at));
      if (word == "Dim") {
        const std::size_t name = end + 1;
        end = end_of_literal(code, name) + 1;
        out += dim(std::string(code.substr(name, end - 1 - name)));
      } else {
        out += (is_usable(word) && word != "INT64_MIN" ? "tabi::" : "") + word;
      }
    }
    return out;
  }

  const std::string& dim(const std::string& quoted) {
    const auto [found, is_new] = dims_.try_emplace(quoted);
    if (!is_new) return found->second;
    found->second = names_.take(identifier_for(quoted));
    dims_text_ +=
        (dims_text_.empty() ? "\n" : "") +
        wrapped("inline constexpr auto " + found->second + " = tabi::Dim<" + quoted + ">;");
    return found->second;
  }

  Scope names_;
  const Trees* trees_ = nullptr;
  std::map<std::string, std::string> dims_;  // by their literals
  std::string dims_text_;
  std::string body_;
  bool after_apart_ = true;
};

bool is_namespace(const std::string& name) {
  for (std::size_t from = 0;;) {
    const std::size_t end = name.find("::", from);
    if (!is_usable(name.substr(from, end - from))) return false;
    if (end == std::string::npos) return true;
    from = end + 2;
  }
}

}  // namespace

Result<std::string> header_for(const std::string& origin, const std::vector<Function>& functions,
                               const HeaderOptions& options) {
  if (!is_namespace(options.name_space)) {
    return Error(ErrorCode::parse,
                 "the namespace must be such as decoder or my::decoder, found \"" +
                     printable(options.name_space) + '"');
  }
  const Result<std::vector<Function>> declared = as_declared(functions, options);
  if (!declared) return declared.error();
  HeaderWriter writer;
  std::string skipped;
  std::vector<std::pair<std::string, Trees>> all;
  for (const auto& [name, signature] : *declared) {
    if (!signature && declared->size() == 1) return signature.error();
    if (!signature) skipped += "// Left out, for want of a signature: " + literal(name) + '\n';
    if (!signature) continue;
    const Trees& trees = all.emplace_back(name, trees_of(*signature)).second;
    for (const Tree& arg : trees.args) writer.reserve_members(arg.items);
    writer.reserve_members(trees.results);
  }
  // The name of a model's only function changes with its exporter.
  const bool is_only = declared->size() == 1;
  std::vector<std::string> aliases;
  aliases.reserve(all.size());
  for (const auto& [name, trees] : all)
    aliases.push_back(is_only ? writer.claim("Main") : writer.take_type_name(name));
  for (std::size_t i = 0; i < all.size(); ++i)
    writer.add_function(aliases[i], is_only ? "" : all[i].first + '_', all[i].second);

  return "// Written by `tabi header`, from " + literal(origin) + '\n' + skipped +
         "#pragma once\n\n#include <array>\n#include <string_view>\n#include "
         "<tabi/tabi.hpp>\n\nnamespace " +
         options.name_space + " {\n" + writer.text() + "\n}  // namespace " + options.name_space +
         '\n';
}

}  // namespace tool
