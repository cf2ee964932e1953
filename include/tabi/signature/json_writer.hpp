// Writes reflection, while compiling too. docs/reflection.md has the grammar.
#pragma once

#include <string_view>

#include "tabi/core/text.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {

// The tag of a container in reflection; empty for the other kinds.
constexpr std::string_view json_tag(Kind kind) {
  switch (kind) {
    case Kind::list: return "slist";
    case Kind::tuple: return "stuple";
    case Kind::dict: return "sdict";
    case Kind::kwargs: return "sdict_kwargs";
    case Kind::list_of: return "py_homogeneous_list";
    case Kind::dict_of: return "dict_of";
    case Kind::null:
    case Kind::any:
    case Kind::scalar:
    case Kind::string:
    case Kind::handle:
    case Kind::array:
    case Kind::args:
    case Kind::results: break;
  }
  return "";
}

class JsonWriter {
 public:
  constexpr explicit JsonWriter(Text& out) : out_(out) {}

  constexpr void signature(const Table& table) {
    out_ << R"({"a":[)";
    items(args_of(table), "");
    out_ << R"(],"r":[)";
    items(results_of(table), "");
    out_ << R"(],"v":1})";
  }

 private:
  constexpr void string(std::string_view text) {
    out_ << '"';
    for (const char c : text) {
      const auto byte = static_cast<u8>(c);
      if (byte < 0x20 || byte == 0x7f) {
        out_ << "\\u00" << hex_digit(byte >> 4U) << hex_digit(byte);
      } else {
        out_ << (c == '"' || c == '\\' ? "\\" : "") << c;
      }
    }
    out_ << '"';
  }

  constexpr void dtype(DType type) {
    if (is_integer(type)) {
      out_ << (type.code == kDLInt ? "\"i" : "\"ui") << type.bits << '"';
    } else {
      string(type.bits != 0 ? find_name(type)->reflection : "unknown");
    }
  }

  constexpr void items(Slot parent, const char* separator) {
    for (u32 i = 0; i < parent.size(); ++i, separator = ",") {
      const Slot slot = parent[i];
      out_ << separator;
      if (slot->named) {
        out_ << (is_keyed(parent->kind) ? "[" : R"(["named",)");
        string(slot.name());
        out_ << ',';
      }
      out_ << (slot->optional ? R"(["optional",)" : "") << (slot->owned ? R"(["owned",)" : "");
      type(slot);
      out_ << (slot->owned ? "]" : "") << (slot->optional ? "]" : "") << (slot->named ? "]" : "");
    }
  }

  constexpr void type(Slot slot) {
    switch (slot->kind) {
      case Kind::null: out_ << "null"; return;
      case Kind::any: string("unknown"); return;
      case Kind::scalar: dtype(slot->dtype); return;
      case Kind::string: string("str"); return;
      case Kind::handle:
        out_ << R"(["handle",)";
        string(slot.label());
        break;
      case Kind::array: array(slot); break;
      case Kind::list_of:
      case Kind::dict_of:
      case Kind::list:
      case Kind::tuple:
      case Kind::dict:
      case Kind::kwargs:
      case Kind::args:
      case Kind::results:
        out_ << '[';
        string(json_tag(slot->kind));
        items(slot, ",");
    }
    out_ << ']';
  }

  constexpr void array(Slot slot) {
    out_ << R"(["ndarray",)";
    if (slot.has_variable()) {
      out_ << R"(["typevar",)";
      string(slot.table->symbol_name(slot.variable()));
      for (u32 i = 0; i < slot.choice_count(); ++i) {
        out_ << ',';
        dtype(slot.choice(i));
      }
      out_ << ']';
    } else {
      dtype(slot->dtype);
    }
    if (slot->any_rank) {
      out_ << ",null";
    } else {
      out_ << ',' << slot.size();
    }
    for (u32 i = 0; i < slot.size(); ++i) axis(*slot.table, slot.axis(i));
    options(slot->options);
  }

  constexpr void axis(const Table& table, const Axis& dim) {
    if (dim.terms.count != 0) {
      expression(table, table.expression(dim));
    } else {
      dim.is_static() ? out_ << ',' << dim.constant : out_ << ",null";
    }
  }

  constexpr void expression(const Table& table, Expression dim) {
    const Term& top = dim.top();
    out_ << ',';
    if (top.op == Op::name) string(table.symbol_name(top.index));
    if (top.op == Op::number) out_ << top.number;
    if (!is_operator(top.op)) return;
    out_ << "[\"" << operator_for(top.op).json << '"';
    dim.each_operand(top.op, [&](Expression operand) { expression(table, operand); });
    out_ << ']';
  }

  constexpr void options(const Options& set) {
    const char* separator = ",{";
    each_option(set, [&](const OptionField& field, u64 value) {
      out_ << std::exchange(separator, ",") << '"' << field.key << "\":";
      switch (field.form) {
        case OptionField::Form::flag: out_ << "true"; break;
        case OptionField::Form::word: string(field.spelling(value).json); break;
        case OptionField::Form::bytes: out_ << value;
      }
    });
    if (encode_options(set) != 0) out_ << '}';
  }

  Text& out_;
};

}  // namespace tabi::inline v2::detail
