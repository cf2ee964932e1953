// Reads IREE's `iree.abi.declaration`. docs/reference/rules/reflection.md says what each type
// becomes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tabi/impl/reflect/reflection_reader.hpp"
#include "tabi/impl/reflect/source.hpp"
#include "tabi/impl/signature/name_index.hpp"

namespace tabi::inline v3::detail {

class DeclarationReader : Scanner {
 public:
  DeclarationReader(Source& source, Builder& out) : Scanner(source), out_(out) {}

  TABI_SMALL bool signature() {
    for (; !at_end(); at_ += utf8_length(rest())) {
      if (utf8_length(rest()) == 0) return expected("valid UTF-8");
    }
    at_ = 0;
    const bool async = token("async");
    if (!async && !token("sync")) {
      return expected(R"(JSON, or a declaration that starts "sync func" or "async func")");
    }
    if (!require("func") || !require("@")) return false;
    while (!at_end() && peek() != '(') ++at_;
    Type args;
    Type results;
    if (!slots(args, "input") || !require("->") || !slots(results, "output")) return false;
    skip_space();
    if (!at_end()) return expected("the end of the text");

    std::vector<bool> stored(results.items.size());
    for (const Type& arg : args.items) {
      if (arg.node.stores < 0) continue;
      const auto result = static_cast<size_t>(arg.node.stores);
      if (result >= stored.size() || stored[result]) {
        return source_.refuse(arg.offset, Text() << "iree.abi.output must name each of the "
                                                 << stored.size() << " results at most once, found "
                                                 << result);
      }
      stored[result] = true;
    }
    args.node.kind = Kind::args;
    args.node.async = async;
    results.node.kind = Kind::results;
    emit(args, Builder::args_node);
    emit(results, Builder::results_node);
    return true;
  }

 private:
  // A tree, because a Table needs the number of items before the first of them.
  struct Type {
    Node node;
    std::vector<Type> items;
    size_t offset = 0;
  };

  TABI_SMALL void emit(const Type& type, u32 index) {
    out_.nodes[index] = type.node;
    if (!has_items(type.node.kind)) return;
    u32 next = out_.add_items(index, type.items.size());
    for (const Type& item : type.items) emit(item, next++);
  }

  bool token(std::string_view text) { return skip_space(), eat(text); }
  TABI_SMALL bool require(std::string_view text) {
    return token(text) || expected('\'' + std::string(text) + '\'');
  }

  std::string_view word() {
    skip_space();
    const size_t start = at_;
    for (; is_digit(peek()) || ((peek() | 0x20) >= 'a' && (peek() | 0x20) <= 'z') ||
           peek() == '_' || peek() == '.' || peek() == '$';) {
      ++at_;
    }
    return text_.substr(start, at_ - start);
  }

  // `(%name: type {attributes}, ...)`. `anonymous` with the slot's number is no name.
  TABI_SMALL bool slots(Type& parent, const char* anonymous) {
    if (!require("(")) return false;
    if (token(")")) return true;
    NameIndex names;
    for (bool more = true; more; more = token(",")) {
      if (!require("%")) return false;
      const size_t start = at_;
      std::string_view name;
      if (!slot_name(name)) return false;
      const bool named = name != anonymous + std::to_string(parent.items.size());
      if (named && !names.try_emplace(name).second) {
        return source_.refuse(start, Text() << "repeated key " << Quoted{name});
      }
      Type& slot = parent.items.emplace_back();
      if (!type(slot, 0) || (token("{") && !attributes(slot))) return false;
      slot.offset = start;
      slot.node.named = named;
      if (named) slot.node.name = out_.add_text(name);
    }
    return token(")") || expected("',' or ')'");
  }

  // A name is written bare, and may hold colons, as TensorFlow's "x:0" does.
  TABI_SMALL bool slot_name(std::string_view& name) {
    const size_t start = at_;
    while (!at_end() && !is_space(peek()) &&
           std::string_view(",%()<>{}").find(peek()) == std::string_view::npos) {
      if (eat("::")) continue;
      if (peek() == ':' && !(rest().size() > 1 && is_digit(rest()[1]))) break;
      ++at_;
    }
    name = text_.substr(start, at_ - start);
    return name.empty() ? expected("a name") : require(":");
  }

  TABI_SMALL bool type(Type& out, int depth) {
    skip_space();
    const size_t start = at_;
    if (depth >= max_depth) return source_.too_deep(start);
    if (++types_ > max_slots) return source_.too_many(start, {max_slots, "type"});
    if (token("!")) return dialect_type(out, depth);
    const std::string_view name = word();
    if (name == "tensor") return tensor(out.node);
    if (name == "tuple") {
      out.node.kind = Kind::tuple;
      if (!require("<")) return false;
      if (token(">")) return true;
      for (bool more = true; more; more = token(",")) {
        if (!type(out.items.emplace_back(), depth + 1)) return false;
      }
      return require(">");
    }
    at_ = start;
    out.node.kind = Kind::scalar;
    return element(out.node.dtype) &&
           (is_scalar(out.node.dtype) ||
            source_.refuse(start, Text() << Quoted{text_.substr(start, at_ - start)}
                                         << " can only be an array's element type"));
  }

  TABI_SMALL bool dialect_type(Type& out, int depth) {
    const std::string_view name = word();
    if (name.empty()) return expected("a type's name");
    if (name == "util.list" || name == "vm.list") {
      out.node.kind = Kind::list_of;
      Type& item = out.items.emplace_back();
      item.node.kind = Kind::any;
      return require("<") && (token("?") || type(item, depth + 1)) && require(">");
    }
    if (name == "vm.ref") {
      out.node.kind = Kind::any;
      return require("<") && (token("?") || type(out, depth + 1)) && require(">");
    }
    if (name == "hal.buffer_view") {
      out.node = any_array();
    } else if (name == "util.buffer" || name == "vm.buffer") {
      out.node.kind = Kind::string;
    } else if (name == "util.variant") {
      out.node.kind = Kind::any;
    } else {
      out.node.kind = Kind::handle;
      out.node.label = out_.add_text(name);
    }
    return !eat("<") || (step_over(">") && require(">"));
  }

  static Node any_array() {
    Node node;
    node.kind = Kind::array;
    node.any_rank = true;
    return node;
  }

  TABI_SMALL bool element(DType& out) {
    skip_space();
    const size_t start = at_;
    std::string name(word());
    if (name.empty()) return expected("a type");
    if (name == "complex") {
      if (!require("<")) return false;
      name += '<' + std::string(word()) + '>';
      if (!require(">")) return false;
    }
    out = dtype_named(name == "index" ? "i64" : name);
    return out.bits != 0 || source_.refuse(start, Text() << "unknown type " << Quoted{name});
  }

  TABI_SMALL bool tensor(Node& node) {
    if (!require("<")) return false;
    node.kind = Kind::array;
    node.any_rank = token("*");
    if (node.any_rank && !require("x")) return false;
    node.items = {out_.axes.size(), 0};
    for (skip_space(); !node.any_rank && (peek() == '?' || peek() == '-' || is_digit(peek()));
         skip_space()) {
      const size_t start = at_;
      Axis axis;
      if (!eat("?")) {
        while (is_digit(peek()) || peek() == '-' || peek() == '.') ++at_;
        const std::string_view digits = text_.substr(start, at_ - start);
        axis.constant = whole_number(digits);
        if (axis.constant < 0) {
          return source_.refuse(
              start, Text() << "expected a dim: a whole number from 0 up, or ?, found " << digits);
        }
      }
      if (++node.items.count > max_rank) {
        return source_.refuse(start, Text() << "rank must be at most " << +max_rank,
                              ErrorCode::limit);
      }
      out_.axes.append(&axis, 1);
      if (!require("x")) return false;
    }
    return element(node.dtype) && (!token(",") || step_over(">")) && require(">");
  }

  TABI_SMALL bool attributes(Type& slot) {
    if (token("}")) return true;
    i32 stores = -1;
    NameIndex seen;
    for (bool more = true; more; more = token(",")) {
      skip_space();
      const size_t key = at_;
      const bool quoted = eat("\"");
      const std::string_view name = word();
      const bool is_read =
          (name == "iree.abi.encoding" || name == "iree.abi.output") && (!quoted || eat("\""));
      if (!is_read) {
        at_ = key;
      } else if (!seen.try_emplace(name).second) {
        return source_.refuse(key, Text() << "repeated key " << Quoted{name});
      }
      if (is_read && name == "iree.abi.encoding") {
        slot = {};
        if (!require("=") || !type(slot, 0)) return false;
        continue;
      }
      if (is_read) {
        if (!require("=")) return false;
        skip_space();
        const size_t start = at_;
        const i64 index = whole_number(word());
        if (index < 0 || index > INT32_MAX) {
          return source_.expected(start, "the number of a result");
        }
        stores = static_cast<i32>(index);
      }
      if (!step_over(",}")) return false;
    }
    if (stores >= 0) {
      const bool raw = slot.node.kind == Kind::handle;
      slot = {any_array(), {}, 0};
      slot.node.raw = raw;
      slot.node.options.writable = true;
      slot.node.stores = stores;
    }
    return require("}");
  }

  // Up to one of `stops` that is outside all brackets and strings.
  TABI_SMALL bool step_over(std::string_view stops) {
    std::string open;
    while (!open.empty() || stops.find(peek()) == std::string_view::npos) {
      const char c = peek();
      if (at_end()) {
        return expected(std::string{'\'', open.empty() ? stops.back() : open.back(), '\''});
      }
      // The arrow of a function type and the comparisons of an affine set close nothing.
      if (eat("->") || (!open.empty() && open.back() == ')' && (eat(">=") || eat("<=")))) continue;
      if (const size_t i = std::string_view("([{<").find(c); i != std::string_view::npos) {
        open += ")]}>"[i];
      } else if (std::string_view(")]}>").find(c) != std::string_view::npos) {
        if (open.empty() || open.back() != c) {
          return expected(std::string{'\'', open.empty() ? stops.back() : open.back(), '\''});
        }
        open.pop_back();
      } else if (c == '"') {
        for (++at_; !at_end() && peek() != '"';) at_ += peek() == '\\' ? 2U : 1U;
        if (at_end()) return expected("a closing '\"'");
      }
      ++at_;
    }
    return true;
  }

  Builder& out_;
  size_t types_ = 0;
};

}  // namespace tabi::inline v3::detail
