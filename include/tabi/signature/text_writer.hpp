// The short form of a signature that people read: "(f32[batch,4], scale: f32) -> f32[batch]".
#pragma once

#include "tabi/core/limits.hpp"
#include "tabi/core/text.hpp"
#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {

struct AxisText {
  const Table* table;
  const Axis& axis;
  const char* space = "";  // around operators
};

TABI_COLD void print(Text& out, AxisText text) {
  const Axis& axis = text.axis;
  if (axis.terms.count == 0) {
    axis.is_static() ? out << axis.constant : out << '?';
    return;
  }
  const auto name = [](Text& to, const Term& leaf, const Table& table) {
    to << Escaped{table.symbol_name(leaf.index)};
  };
  InfixWriter(out, text.space, name, *text.table).write(text.table->expression(axis));
  out << (axis.is_variadic() ? "..." : "");
}

// Those of a OneOf, a Choice or an AxisOrder.
struct ValuesText {
  Slot slot;
  const char* separator;
};

TABI_COLD void print(Text& out, ValuesText text) {
  for (u32 i = 0; i < text.slot->values.count; ++i) {
    const Literal& value = text.slot.value(i);
    out << (i == 0 ? "" : text.separator);
    value.kind == TABI_STRING ? out << Quoted{text.slot.table->string(value.items)}
                              : out << value.bits;
  }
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

TABI_COLD void print_element(Text& out, Slot slot) {
  if (slot.has_variable()) {
    out << Escaped{slot.table->symbol_name(slot.variable())} << '<' << Choices{slot} << '>';
  } else {
    out << Choices{slot};
  }
}

TABI_COLD void print_axes(Text& out, const Table* table, Range axes) {
  for (u32 i = 0; i < axes.count; ++i) {
    out << (i == 0 ? "[" : ",") << AxisText{table, table->axes[axes.first + i]};
  }
  out << (axes.count == 0 ? "[]" : "]");
}

TABI_COLD void print_array(Text& out, Slot slot) {
  print_options(out, slot.written_options(), false);
  print_element(out, slot);
  if (slot->any_rank && slot.size() == 0) {
    out << "[...]";
  } else {
    print_axes(out, slot.table, slot->items);
  }
  if (slot->strides.count != 0) print_axes(out << " strides ", slot.table, slot->strides);
  if (slot->values.count != 0) out << " order [" << ValuesText{slot, ","} << ']';
  print_options(out, slot->options, true);
}

TABI_COLD void print_scalar(Text& out, Slot slot) {
  if (slot->values.count != 0) {
    out << ValuesText{slot, "|"};
  } else if (slot.size() != 0) {
    out << (is_integer(slot->dtype) ? "extent<" : "flag<") << AxisText{slot.table, slot.axis(0)}
        << '>';
  } else {
    slot->kind == Kind::string ? out << "str" : out << DTypeText{slot->dtype};
  }
}

TABI_COLD void print_default(Text& out, Slot slot) {
  const Literal& literal = slot.table->literals[slot->default_value];
  Text value;
  if (slot->kind == Kind::dtype && literal.kind == TABI_INT) {
    value << DTypeText{DType(static_cast<u8>(literal.bits), static_cast<u8>(literal.bits >> 8))};
  } else {
    JsonWriter(value).literal(*slot.table, literal);
  }
  out << " = " << Escaped{value.view()};
}

// Writes the items of a long record, and only counts those that go on repeating the last few. The
// numbers in their names play no part, so `past.1.key` repeats `past.0.key`.
class RepeatFolder {
 public:
  explicit RepeatFolder(Text& out) : out_(out) {}

  TABI_COLD void add(std::string_view name, std::string_view type) {
    Text& own = recent_[count_++ % kept];
    own.clear();
    for (const char c : name) {
      if (c < '0' || c > '9') own << c;
    }
    own << type;
    bool repeats = false;
    for (const Text& other : recent_)
      repeats = repeats || (&other != &own && other.view() == own.view());
    if (!repeats) finish();
    if (!repeats || ++run_ <= shown) out_ << (count_ == 1 ? "" : ", ") << name << type;
  }

  void finish() {
    if (run_ > shown) out_ << ", ... " << run_ - shown << " more like these";
    run_ = 0;
  }

 private:
  enum : u32 { kept = 5, shown = 2 };

  Text& out_;
  Text recent_[kept];
  u32 count_ = 0;
  u32 run_ = 0;  // of repeats
};

// Without the slot's own name.
TABI_COLD void print_slot(Text& out, Slot slot, bool folds) {
  const auto items = [&](const char* open, const char* close) {
    RepeatFolder folder(out << open);
    for (u32 i = 0; i < slot.size(); ++i) {
      Text name;
      Text type;
      const bool is_long = folds && slot.size() > 8;
      if (!is_long && i != 0) out << ", ";
      if (slot[i]->named) (is_long ? name : out) << Escaped{slot[i].name()} << ": ";
      print_slot(is_long ? type : out, slot[i], folds);
      if (slot[i].has_default()) print_default(is_long ? type : out, slot[i]);
      if (is_long) folder.add(name.view(), type.view());
    }
    folder.finish();
    out << close;
  };
  out << (slot->optional ? "optional " : "") << (slot->owned ? "owned " : "");
  switch (slot->kind) {
    case Kind::null: out << "null"; break;
    case Kind::any: out << "any"; break;
    case Kind::scalar:
    case Kind::string: print_scalar(out, slot); break;
    case Kind::dtype: print_element(out << "dtype ", slot); break;
    case Kind::either: items("either<", ">"); break;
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
  const char* separator = " may_alias<";
  for (u32 i = 0; i < max_alias_positions; ++i) {
    if ((slot->aliases >> i) % 2 != 0) out << std::exchange(separator, ",") << i;
  }
  out << (slot->aliases != 0 ? ">" : "");
}

TABI_COLD void print_signature(Text& out, const Table& table, bool folds) {
  const Slot results = results_of(table);
  // A lone tuple keeps the outer parentheses, which tell it from several results.
  const bool bare = results.size() == 1 && !results[0]->named && results[0]->kind != Kind::tuple;
  print_slot(out, args_of(table), folds);
  print_slot(out << " -> ", bare ? results[0] : results, folds);
  const char* separator = " where ";
  for (u32 i = 0; i < table.sizes.conditions; ++i) {
    out << std::exchange(separator, ", ") << AxisText{&table, table.conditions[i], " "};
  }
  for (u32 i = 0; i < table.scratch.count; ++i)
    print_slot(out << (i == 0 ? " with scratch " : ", "), scratch_of(table, i), folds);
}

inline void print(Text& out, Slot slot) { print_slot(out, slot, false); }
inline void print(Text& out, const Table& table) { print_signature(out, table, false); }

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

}  // namespace tabi::inline v3::detail
