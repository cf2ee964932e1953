// Signatures and operators as JSON, for Python. tabi/_operators/signature.py has the same fields.
#pragma once

#include <algorithm>
#include <span>

#include "tabi/core/framework_types.hpp"
#include "tabi/hosts/operator.hpp"
#include "tabi/signature/json_writer.hpp"

namespace tabi::inline v3::detail {

struct JsonString {
  std::string_view text;
};
inline void print(Text& out, JsonString value) { JsonWriter(out).string(value.text); }

inline const char* json_bool(bool value) { return value ? "true" : "false"; }

// An array of what `write(i)` writes.
template <class Write>
void write_array(Text& out, size_t size, const Write& write) {
  out << '[';
  for (size_t i = 0; i < size; ++i) out << (i == 0 ? "" : ","), write(i);
  out << ']';
}

inline const char* kind_word(Slot slot) {
  switch (slot->kind) {
    case Kind::scalar:
      if (is_integer(slot->dtype)) return "int";
      return is_float(slot->dtype) ? "float" : "bool";
    case Kind::null: return "null";
    case Kind::any: return "any";
    case Kind::string: return "str";
    case Kind::handle: return "handle";
    case Kind::array: return "array";
    case Kind::dtype: return "dtype";
    case Kind::either: return "either";
    case Kind::list_of: return "list_of";
    case Kind::dict_of: return "dict_of";
    case Kind::list: return "list";
    case Kind::dict: return "dict";
    case Kind::kwargs: return "kwargs";
    case Kind::tuple:
    case Kind::args:
    case Kind::results: break;
  }
  return "tuple";
}

// The fields of a Node.
TABI_COLD void write_node(Text& out, Slot slot) {
  const bool may_be_float =
      !std::all_of(slot.choices(), slot.choices() + slot.choice_count(),
                   [](DType dtype) { return is_integer(dtype) || dtype.code == kDLBool; }) ||
      (slot->kind == Kind::array && slot.choice_count() == 0);
  out << '[' << slot.index() << ',' << JsonString{kind_word(slot)} << ',';
  (slot->named ? out << JsonString{slot.name()} : out << "null") << ',';
  write_array(out, has_children(slot->kind) ? slot.size() : 0,
              [&](size_t i) { write_node(out, slot[i]); });
  write_array(out << ',', slot->values.count,
              [&](size_t i) { JsonWriter(out).literal(*slot.table, slot.value(i)); });
  for (const bool flag :
       {slot->optional, slot->options.writable, slot->kind == Kind::scalar && slot.size() != 0,
        slot->options.device == DeviceRule::cuda, slot->options.device == DeviceRule::host,
        may_be_float}) {
    out << ',' << json_bool(flag);
  }
  out << ',' << slot->variable << ']';
}

TABI_COLD void write_default(Text& out, Slot slot, const TabiValue& cell) {
  if (cell.kind == TABI_LIST) {
    write_array(out, cell.as.list->size,
                [&](size_t i) { write_default(out, slot, cell.as.list->items[i]); });
  } else if (cell.kind == TABI_STRING) {
    out << JsonString{string_in(cell)};
  } else if (slot->kind == Kind::dtype && cell.kind == TABI_INT) {
    out << JsonString{framework_name(dtype_in(cell))};
  } else {
    JsonWriter(out).literal(*slot.table, {cell.kind, {}, cell.as.integer});
  }
}

// The fields of an Operand.
TABI_COLD void write_operand(Text& out, const Operand& operand) {
  out << '[' << JsonString{operand.name} << ',' << JsonString{operand.path} << ',';
  write_node(out, operand.slot);
  operand.is_list() ? write_node(out << ',', operand.list) : void(out << ",null");
  out << ',' << json_bool(operand.optional) << ',';
  write_default(out, operand.slot, operand.fallback != nullptr ? *operand.fallback : TabiValue{});
  const bool is_whole = operand.is_list() && operand.is_whole(operand.list);
  out << ',' << (is_whole ? operand.list : operand.slot).index() << ']';
}

// The fields of an Operator.
TABI_COLD void write_operator(Text& out, const HostOp& op) {
  const Table& table = op.table();
  out << '[' << JsonString{op.name()};
  for (const auto* all : {&op.inputs(), &op.outputs()})
    write_array(out << ',', all->size(), [&](size_t i) { write_operand(out, (*all)[i]); });
  out << ',' << JsonString{op.target().original.reflection()};
  out << ',' << JsonString{to_string(op.target().enforced)};
  out << ',' << JsonString{table.string(table.doc)};
  write_array(out << ',', table.sizes.nodes,
              [&](size_t i) { out << op.operand_count({&table, table.nodes + i}); });
  out << ',' << json_bool(op.is_capturable()) << ']';
}

}  // namespace tabi::inline v3::detail
