#pragma once

#include <string>
#include <string_view>

#include "tabi/signature/signature.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3::detail {

class CppWriter {
 public:
  explicit CppWriter(Text& out) : out_(out) {}

  TABI_COLD void signature(const Table& table) {
    const Slot results = results_of(table);
    const u32 returned = returned_count(table);
    if (returned == 0) out_ << "void";
    out_ << (returned > 1 ? "Results<" : "");
    items(results, 0, returned, "");
    out_ << (returned > 1 ? ">(" : "(");
    const char* separator = items(args_of(table), 0, args_of(table).size(), "");
    separator = items(results, returned, results.size(), separator);
    for (u32 i = 0; i < table.scratch.count; ++i) {
      out_ << std::exchange(separator, ", ") << "Scratch<";
      type(scratch_of(table, i));
      out_ << '>';
    }
    for (u32 i = 0; i < table.sizes.conditions; ++i) {
      // In parentheses, because of `>`.
      const bool bare = table.conditions[i].is_name();
      out_ << (i == 0 ? separator : ", ") << (i == 0 ? "Where<" : "") << (bare ? "" : "(");
      axis(table, table.conditions[i], "");
      out_ << (bare ? "" : ")") << (i + 1 == table.sizes.conditions ? ">" : "");
    }
    out_ << ')';
  }

  // Without its name.
  TABI_COLD void descriptor(Slot slot) {
    out_ << (slot->optional ? "Optional<" : "") << (slot->owned ? "Owned<" : "")
         << (slot->out ? "Out<" : "");
    type(slot);
    const char* separator = ", MayAlias<";
    for (u32 i = 0; i < max_alias_positions; ++i) {
      if ((slot->aliases >> i) % 2 != 0) out_ << std::exchange(separator, ", ") << i;
    }
    out_ << (slot->aliases != 0 ? ">" : "");
    for (const bool open : {slot->out, slot->owned, slot->optional}) out_ << (open ? ">" : "");
  }

  // Octal escapes end after three digits, so no name can run on into code.
  TABI_COLD void literal(const char* before, std::string_view text) {
    out_ << before << '"';
    for (const char c : text) {
      const auto byte = static_cast<u8>(c);
      if (byte < 0x20 || byte >= 0x7f) {
        out_ << '\\' << (byte >> 6) << ((byte >> 3) & 7) << (byte & 7);
      } else {
        out_ << (c == '"' || c == '\\' || c == '?' ? "\\" : "") << c;
      }
    }
    out_ << '"';
  }

 private:
  TABI_COLD void dtype(DType type) {
    const bool has_alias = type.bits >= 4 && (type.bits & (type.bits - 1)) == 0;
    if (type.bits == 0) {
      out_ << "Any";
    } else if (is_integer(type) && !has_alias) {
      out_ << (type.code == kDLInt ? "Int<" : "UInt<") << type.bits << '>';
    } else {
      out_ << DTypeText{type};
    }
  }

  TABI_COLD void items(Slot parent, const char* open) {
    out_ << open;
    items(parent, 0, parent.size(), "");
    out_ << '>';
  }

  // Gives the separator for what follows.
  TABI_COLD const char* items(Slot parent, u32 first, u32 end, const char* separator) {
    for (u32 i = first; i < end; ++i) {
      const Slot slot = parent[i];
      out_ << std::exchange(separator, ", ");
      if (slot->named) {
        literal(is_keyed(parent->kind) ? "Field<" : "Named<", slot.name());
        out_ << ", ";
      }
      descriptor(slot);
      out_ << (slot->named ? ">" : "");
    }
    return separator;
  }

  TABI_COLD void values(Slot slot, const char* open) {
    for (u32 i = 0; i < slot->values.count; ++i) {
      const Literal& value = slot.value(i);
      out_ << (i == 0 ? open : ", ");
      if (value.kind == TABI_STRING) literal("", slot.table->string(value.items));
      if (value.kind == TABI_INT)
        value.bits == INT64_MIN ? out_ << "INT64_MIN" : out_ << value.bits;
    }
    out_ << '>';
  }

  TABI_COLD void scalar(Slot slot) {
    if (slot->values.count != 0) return values(slot, "OneOf<");
    if (slot.size() == 0) return dtype(slot->dtype);
    axis(*slot.table, slot.axis(0), is_integer(slot->dtype) ? "Extent<" : "Flag<");
    out_ << '>';
  }

  TABI_COLD void type(Slot slot) {
    switch (slot->kind) {
      case Kind::null: out_ << "Null"; break;
      case Kind::any: out_ << "Any"; break;
      case Kind::scalar: scalar(slot); break;
      case Kind::string:
        slot->values.count != 0 ? values(slot, "Choice<") : static_cast<void>(out_ << "Str");
        break;
      case Kind::dtype:
        out_ << "DTypeOf<";
        variable(*slot.table, slot.variable());
        out_ << '>';
        break;
      case Kind::either: items(slot, "Either<"); break;
      case Kind::handle:
        literal("Handle<void, ", slot.label());
        out_ << '>';
        break;
      case Kind::array: array(slot); break;
      case Kind::list_of: items(slot, "ListOf<"); break;
      case Kind::dict_of: items(slot, "DictOf<"); break;
      case Kind::list: items(slot, "SList<"); break;
      case Kind::dict: items(slot, "SDict<"); break;
      case Kind::kwargs: items(slot, "Kwargs<"); break;
      case Kind::tuple: items(slot, "STuple<"); break;
      case Kind::args:
      case Kind::results: break;  // which no other slot holds
    }
  }

  TABI_COLD void variable(const Table& table, u32 symbol) {
    literal("TypeVar<", table.symbol_name(symbol));
    const Range choices = table.symbols[symbol].choices;
    for (u32 i = 0; i < choices.count; ++i) {
      out_ << ", ";
      dtype(table.choices[choices.first + i]);
    }
    out_ << '>';
  }

  TABI_COLD void array(Slot slot) {
    out_ << "Ndarray<";
    slot.has_variable() ? variable(*slot.table, slot.variable()) : dtype(slot->dtype);
    if (slot->any_rank && !slot.has_dims()) out_ << ", AnyRank";
    for (u32 i = 0; i < slot.size(); ++i) axis(*slot.table, slot.axis(i), ", ");
    each_option(slot.written_options(), [this](const OptionField& field, u64 value) {
      out_ << ", " << field.spelling(value).cpp;
      if (field.form == OptionField::Form::bytes) out_ << '<' << value << '>';
    });
    for (u32 i = 0; i < slot->strides.count; ++i) {
      axis(*slot.table, slot.stride(i), i == 0 ? ", Strides<" : ", ");
    }
    if (slot->values.count != 0) values(slot, ", AxisOrder<");
    out_ << (slot->strides.count != 0 ? ">>" : ">");
  }

  TABI_COLD void axis(const Table& table, const Axis& dim, const char* before) {
    out_ << before;
    if (dim.terms.count == 0) {
      dim.is_static() ? out_ << dim.constant : out_ << "Dyn";
      return;
    }
    InfixWriter(out_, " ", name, table).write(table.expression(dim));
  }

  TABI_COLD static void name(Text& out, const Term& leaf, const Table& table) {
    const Symbol::Sort sort = table.symbols[leaf.index].sort;
    if (sort == Symbol::Sort::type) return CppWriter(out).variable(table, leaf.index);
    if (table.scratch.count != 0 && sort == Symbol::Sort::dim &&
        table.symbol_name(leaf.index) == thread_count_name)
      return static_cast<void>(out << "ThreadCount");
    CppWriter(out).literal(sort == Symbol::Sort::dims ? "Dims<" : "Dim<",
                           table.symbol_name(leaf.index));
    out << '>';
  }

  Text& out_;
};

}  // namespace tabi::inline v3::detail
