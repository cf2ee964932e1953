#pragma once

#include <string>
#include <string_view>

#include "tabi/signature/signature.hpp"

namespace tabi::inline v2 {
namespace detail {

class CppWriter {
 public:
  explicit CppWriter(Text& out) : out_(out) {}

  TABI_COLD void signature(const Table& table) {
    const Slot results = results_of(table);
    if (results.size() == 0) {
      out_ << "void";
    } else {
      items(results, results.size() == 1 ? "" : "Results<", results.size() == 1 ? "" : ">");
    }
    items(args_of(table), "(", ")");
  }

 private:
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

  TABI_COLD void items(Slot parent, const char* open, const char* close) {
    out_ << open;
    for (u32 i = 0; i < parent.size(); ++i) {
      const Slot slot = parent[i];
      if (i != 0) out_ << ", ";
      if (slot->named) {
        literal(is_keyed(parent->kind) ? "Field<" : "Named<", slot.name());
        out_ << ", ";
      }
      out_ << (slot->optional ? "Optional<" : "") << (slot->owned ? "Owned<" : "");
      type(slot);
      out_ << (slot->owned ? ">" : "") << (slot->optional ? ">" : "") << (slot->named ? ">" : "");
    }
    out_ << close;
  }

  TABI_COLD void type(Slot slot) {
    switch (slot->kind) {
      case Kind::null: out_ << "Null"; break;
      case Kind::any: out_ << "Any"; break;
      case Kind::scalar: dtype(slot->dtype); break;
      case Kind::string: out_ << "Str"; break;
      case Kind::handle:
        literal("Handle<void, ", slot.label());
        out_ << '>';
        break;
      case Kind::array: array(slot); break;
      case Kind::list_of: items(slot, "ListOf<", ">"); break;
      case Kind::dict_of: items(slot, "DictOf<", ">"); break;
      case Kind::list: items(slot, "SList<", ">"); break;
      case Kind::dict: items(slot, "SDict<", ">"); break;
      case Kind::kwargs: items(slot, "Kwargs<", ">"); break;
      case Kind::tuple: items(slot, "STuple<", ">"); break;
      case Kind::args:
      case Kind::results: break;  // which no other slot holds
    }
  }

  TABI_COLD void array(Slot slot) {
    out_ << "Ndarray<";
    if (slot.has_variable()) {
      literal("TypeVar<", slot.table->symbol_name(slot.variable()));
      for (u32 i = 0; i < slot.choice_count(); ++i) {
        out_ << ", ";
        dtype(slot.choice(i));
      }
      out_ << '>';
    } else {
      dtype(slot->dtype);
    }
    if (slot->any_rank) out_ << ", AnyRank";
    for (u32 i = 0; i < slot.size(); ++i) axis(*slot.table, slot.axis(i));
    each_option(slot->options, [this](const OptionField& field, u64 value) {
      out_ << ", " << field.spelling(value).cpp;
      if (field.form == OptionField::Form::bytes) out_ << '<' << value << '>';
    });
    out_ << '>';
  }

  TABI_COLD void axis(const Table& table, const Axis& dim) {
    out_ << ", ";
    if (dim.terms.count == 0) {
      dim.is_static() ? out_ << dim.constant : out_ << "Dyn";
      return;
    }
    print_infix(out_, table.expression(dim), " ", [&](u32 symbol) {
      literal("Dim<", table.symbol_name(symbol));
      out_ << '>';
    });
  }

  Text& out_;
};

}  // namespace detail

// The function type with this signature, ready to paste after `using namespace tabi`.
inline std::string to_cpp(const Signature& signature) {
  detail::Text text;
  detail::CppWriter(text).signature(detail::table_of(signature));
  return detail::take_string(text);
}

}  // namespace tabi::inline v2
