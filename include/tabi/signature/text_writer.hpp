// The short form of a signature that people read: "(f32[batch,4], scale: f32) -> f32[batch]".
#pragma once

#include "tabi/core/text.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {

struct AxisText {
  const Table* table;
  const Axis& axis;
};

TABI_COLD void print(Text& out, AxisText text) {
  const Axis& axis = text.axis;
  if (axis.terms.count == 0) {
    axis.is_static() ? out << axis.constant : out << '?';
    return;
  }
  print_infix(out, text.table->expression(axis), "",
              [&](u32 symbol) { out << Escaped{text.table->symbol_name(symbol)}; });
}

// The element types that an array admits: "f16|bf16".
struct Choices {
  Slot slot;
};

TABI_COLD void print(Text& out, Choices choices) {
  if (choices.slot.choice_count() == 0) out << "any";
  for (u32 i = 0; i < choices.slot.choice_count(); ++i) {
    out << (i == 0 ? "" : "|") << DTypeText{choices.slot.choice(i)};
  }
}

TABI_COLD void print_options(Text& out, const Options& options, bool after_shape) {
  each_option(options, [&](const OptionField& field, u64 value) {
    if (field.follows_shape != after_shape) return;
    out << (after_shape ? " " : "") << field.spelling(value).text;
    if (field.form == OptionField::Form::bytes) out << '<' << value << '>';
    out << (after_shape ? "" : " ");
  });
}

TABI_COLD void print_array(Text& out, Slot slot) {
  print_options(out, slot->options, false);
  if (slot.has_variable()) {
    out << Escaped{slot.table->symbol_name(slot.variable())} << '<' << Choices{slot} << '>';
  } else {
    out << Choices{slot};
  }
  out << (slot->any_rank ? "[..." : "[");
  for (u32 i = 0; i < slot.size(); ++i) {
    out << (i == 0 ? "" : ",") << AxisText{slot.table, slot.axis(i)};
  }
  print_options(out << ']', slot->options, true);
}

// Without the slot's own name.
TABI_COLD void print(Text& out, Slot slot) {
  const auto items = [&](const char* open, const char* close) {
    out << open;
    for (u32 i = 0; i < slot.size(); ++i) {
      if (i != 0) out << ", ";
      if (slot[i]->named) out << Escaped{slot[i].name()} << ": ";
      print(out, slot[i]);
    }
    out << close;
  };
  out << (slot->optional ? "optional " : "") << (slot->owned ? "owned " : "");
  switch (slot->kind) {
    case Kind::null: out << "null"; break;
    case Kind::any: out << "any"; break;
    case Kind::scalar: out << DTypeText{slot->dtype}; break;
    case Kind::string: out << "str"; break;
    case Kind::handle: out << "handle<" << Escaped{slot.label()} << '>'; break;
    case Kind::array: print_array(out, slot); break;
    case Kind::list_of: items("list<", ">"); break;
    case Kind::dict_of: items("dict<", ">"); break;
    case Kind::list: items("[", "]"); break;
    case Kind::tuple: items("(", slot.size() == 1 ? ",)" : ")"); break;
    case Kind::dict: items("{", "}"); break;
    case Kind::kwargs: items("**{", "}"); break;
    case Kind::args:
    case Kind::results: items("(", ")");
  }
}

TABI_COLD void print(Text& out, const Table& table) {
  const Slot results = results_of(table);
  // A lone tuple keeps the outer parentheses, which tell it from several results.
  const bool bare = results.size() == 1 && !results[0]->named && results[0]->kind != Kind::tuple;
  out << args_of(table) << " -> " << (bare ? results[0] : results);
}

// One step of a path, into item `index` of `parent`: ".name" or "[2]".
struct PathStep {
  Slot parent;  // has no node where no signature reaches
  size_t index;
};

TABI_COLD void print(Text& out, PathStep step) {
  if (step.parent.node != nullptr && step.parent.item(step.index)->named) {
    out << '.' << Escaped{step.parent.item(step.index).name()};
  } else {
    out << '[' << step.index << ']';
  }
}

}  // namespace tabi::inline v2::detail
