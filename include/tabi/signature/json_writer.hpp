// Writes reflection, while compiling too. docs/reference/rules/reflection.md has the grammar.
#pragma once

#include <string_view>

#include "tabi/core/text.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

// The tag of what has children, in reflection; empty for the other kinds.
constexpr std::string_view json_tag(Kind kind) {
  switch (kind) {
    case Kind::list: return "slist";
    case Kind::tuple: return "stuple";
    case Kind::dict: return "sdict";
    case Kind::kwargs: return "sdict_kwargs";
    case Kind::list_of: return "py_homogeneous_list";
    case Kind::dict_of: return "dict_of";
    case Kind::either: return "either";
    case Kind::null:
    case Kind::any:
    case Kind::scalar:
    case Kind::string:
    case Kind::handle:
    case Kind::array:
    case Kind::dtype:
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
    if (table.sizes.conditions != 0) {
      out_ << (args_of(table).size() != 0 ? "," : "") << R"(["where")";
      for (u32 i = 0; i < table.sizes.conditions; ++i) axis(table, table.conditions[i]);
      out_ << ']';
    }
    out_ << R"(],"r":[)";
    items(results_of(table), "");
    out_ << R"(],"v":1)";
    if (table.doc.count != 0) {
      out_ << R"(,"doc":)";
      string(table.string(table.doc));
    }
    for (u32 i = 0; i < table.scratch.count; ++i) {
      out_ << (i == 0 ? R"(,"scratch":[)" : ",");
      type(scratch_of(table, i));
      out_ << (i + 1 == table.scratch.count ? "]" : "");
    }
    for (u32 i = 0; i < table.overload_count; ++i) {
      out_ << (i == 0 ? R"(,"overloads":[)" : ",");
      signature(table.overloads[i]);
      out_ << (i + 1 == table.overload_count ? "]" : "");
    }
    out_ << '}';
  }

  constexpr void literal(const Table& table, const Literal& value) {
    if (value.kind == TABI_NULL) out_ << "null";
    if (value.kind == TABI_BOOL) out_ << (value.bits != 0 ? "true" : "false");
    if (value.kind == TABI_INT) out_ << value.bits;
    if (value.kind == TABI_UINT) out_ << static_cast<u64>(value.bits);
    if (value.kind == TABI_FLOAT) real(__builtin_bit_cast(f64, value.bits));
    if (value.kind == TABI_STRING) string(table.string(value.items));
    if (value.kind != TABI_LIST) return;
    out_ << '[';
    for (u32 i = 0; i < value.items.count; ++i) {
      out_ << (i == 0 ? "" : ",");
      literal(table, table.literals[value.items.first + i]);
    }
    out_ << ']';
  }

  // It never reads back as an integer. JSON has no numbers that are not finite.
  TABI_COLD void real(f64 number) {
    Text digits;
    const std::string_view text = (digits << number).view();
    if (text.ends_with("nan") || text.ends_with("inf")) {
      out_ << R"({"float":")" << (text.ends_with("nan") ? "nan" : text) << "\"}";
    } else {
      out_ << text << (text.find_first_of(".e") == std::string_view::npos ? ".0" : "");
    }
  }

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

 private:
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
      out_ << (slot.has_default() ? R"(["default",)" : "") << (slot->out ? R"(["out",)" : "");
      out_ << (slot->optional ? R"(["optional",)" : "") << (slot->owned ? R"(["owned",)" : "");
      type(slot);
      out_ << (slot->owned ? "]" : "") << (slot->optional ? "]" : "");
      if (slot->aliases != 0) aliases(slot->aliases);
      out_ << (slot->out ? "]" : "");
      if (slot.has_default()) {
        out_ << ',';
        literal(*slot.table, slot.table->literals[slot->default_value]);
        out_ << ']';
      }
      out_ << (slot->named ? "]" : "");
    }
  }

  constexpr void aliases(u64 positions) {
    const char* separator = R"(,["may_alias",)";
    for (u32 i = 0; positions != 0; ++i, positions /= 2) {
      if (positions % 2 != 0) out_ << std::exchange(separator, ",") << i;
    }
    out_ << ']';
  }

  constexpr void values(Slot slot, const char* separator) {
    for (u32 i = 0; i < slot->values.count; ++i, separator = ",") {
      out_ << separator;
      literal(*slot.table, slot.value(i));
    }
  }

  constexpr void type(Slot slot) {
    switch (slot->kind) {
      case Kind::null: out_ << "null"; return;
      case Kind::any: string("unknown"); return;
      case Kind::scalar:
        if (slot.size() == 0 && slot->values.count == 0) return dtype(slot->dtype);
        out_ << "[\""
             << (slot.size() == 0 ? "one_of" : (is_integer(slot->dtype) ? "extent" : "flag"))
             << '"';
        slot.size() == 0 ? values(slot, ",") : axis(*slot.table, slot.axis(0));
        break;
      case Kind::string:
        if (slot->values.count == 0) return string("str");
        out_ << R"(["choice")";
        values(slot, ",");
        break;
      case Kind::dtype:
        out_ << R"(["dtype",)";
        element(slot);
        break;
      case Kind::handle:
        out_ << R"(["handle",)";
        string(slot.label());
        break;
      case Kind::array: array(slot); break;
      case Kind::either:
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

  constexpr void element(Slot slot) {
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
  }

  constexpr void array(Slot slot) {
    out_ << R"(["ndarray",)";
    element(slot);
    if (slot->any_rank) {
      out_ << ",null";
    } else {
      out_ << ',' << slot.size();
    }
    for (u32 i = 0; i < slot.size(); ++i) axis(*slot.table, slot.axis(i));
    options(slot);
  }

  constexpr void axis(const Table& table, const Axis& dim, const char* separator = ",") {
    out_ << separator << (dim.is_variadic() ? R"(["dims",)" : "");
    if (dim.terms.count != 0) {
      expression(table, table.expression(dim));
    } else {
      dim.is_static() ? out_ << dim.constant : out_ << "null";
    }
    out_ << (dim.is_variadic() ? "]" : "");
  }

  constexpr void expression(const Table& table, Expression e) {
    if (e.op() == Op::name) string(table.symbol_name(e.top().index));
    if (e.op() == Op::number) out_ << e.top().number;
    if (!is_operator(e.op())) return;
    out_ << "[\"" << operator_for(e.op()).json << '"';
    e.each_operand([&](Expression operand) { out_ << ',', expression(table, operand); });
    out_ << ']';
  }

  constexpr void options(Slot slot) {
    const char* separator = ",{";
    each_option(slot.written_options(), [&](const OptionField& field, u64 value) {
      out_ << std::exchange(separator, ",") << '"' << field.key << "\":";
      switch (field.form) {
        case OptionField::Form::flag: out_ << "true"; break;
        case OptionField::Form::word: string(field.spelling(value).json); break;
        case OptionField::Form::bytes: out_ << value;
      }
    });
    if (slot.has_own_layout()) {
      out_ << separator << (slot->strides.count != 0 ? R"("strides":[)" : R"("order":[)");
      for (u32 i = 0; i < slot->strides.count; ++i) {
        axis(*slot.table, slot.stride(i), i == 0 ? "" : ",");
      }
      values(slot, "");
      out_ << ']';
    }
    if (encode_options(slot->options) != 0) out_ << '}';
  }

  Text& out_;
};

}  // namespace tabi::inline v3::detail
