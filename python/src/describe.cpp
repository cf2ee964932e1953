// Signatures and operators as plain Python data, which tabi/_signature.py gives names to.

#include "support.hpp"
// Python.h must come first.
#include <utility>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

constexpr char operator_capsule[] = "tabi.Operator";

const char* word_for(Slot slot) {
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

PyObject* as_bool(bool value) { return value ? Py_True : Py_False; }

Object literal(Slot slot, size_t i) {
  const Literal& value = slot.value(i);
  return slot->kind == Kind::string ? new_str(slot.table->string(value.items))
                                    : Object(PyLong_FromLongLong(value.bits));
}

// The fields of a Node.
Object node_of(Slot slot) {
  const Object items = new_list(has_children(slot->kind) ? slot.size() : 0,
                                [slot](size_t i) { return node_of(slot[i]); });
  const Object values = new_list(slot->values.count, [slot](size_t i) { return literal(slot, i); });
  const Object name = slot->named ? checked(new_str(slot.name())) : Object::share(Py_None);
  const bool is_cuda = slot->options.device == DeviceRule::cuda;
  const bool may_be_float =
      !std::all_of(slot.choices(), slot.choices() + slot.choice_count(),
                   [](DType dtype) { return is_integer(dtype) || dtype.code == kDLBool; }) ||
      (slot->kind == Kind::array && slot.choice_count() == 0);
  return build("(IsOOOOOOOOi)", slot.index(), word_for(slot), name.get(), items.get(), values.get(),
               as_bool(slot->optional), as_bool(slot->options.writable),
               as_bool(slot->kind == Kind::scalar && slot.size() != 0), as_bool(is_cuda),
               as_bool(may_be_float), slot->variable);
}

Object plain_value(Slot slot, const TabiValue& cell) {
  if (cell.kind == TABI_LIST) {
    return new_list(cell.as.list->size,
                    [&](size_t i) { return plain_value(slot, cell.as.list->items[i]); });
  }
  if (slot->kind == Kind::dtype && cell.kind == TABI_INT)
    return new_str(framework_name(dtype_in(cell)));
  return from_cell(cell, Py_None, {});
}

// The fields of an Operand.
Object fields_of(const Operand& operand) {
  const Object fallback = operand.fallback != nullptr
                              ? checked(plain_value(operand.slot, *operand.fallback))
                              : Object::share(Py_None);
  const Object list = operand.is_list() ? node_of(operand.list) : Object::share(Py_None);
  const Slot whole =
      operand.is_list() && operand.is_whole(operand.list) ? operand.list : operand.slot;
  return build("(OOOOOOI)", checked(new_str(operand.name)).get(),
               checked(new_str(operand.path)).get(), node_of(operand.slot).get(), list.get(),
               as_bool(operand.optional), fallback.get(), whole.index());
}

}  // namespace

Object signature_tree(PyObject* args) {
  PyObject* function = nullptr;
  parse(args, "O", &function);
  const std::optional<Signature> signature = function_in(function).signature();
  if (!signature) return Object::share(Py_None);
  const Table& table = table_of(*signature);
  return build("(OO)", node_of(args_of(table)).get(), node_of(results_of(table)).get());
}

const SharedOp& operator_in(PyObject* capsule) {
  return in_capsule<operator_capsule, SharedOp>(capsule);
}

Object describe_operator(const SharedOp& op) {
  const Object inputs =
      new_list(op->inputs().size(), [&](size_t i) { return fields_of(op->inputs()[i]); });
  const Object outputs =
      new_list(op->outputs().size(), [&](size_t i) { return fields_of(op->outputs()[i]); });
  const Object reflection = checked(new_str(op->target().original.reflection()));
  const Object counts = new_list(op->table().sizes.nodes, [&](size_t i) {
    return PyLong_FromUnsignedLong(op->operand_count({&op->table(), op->table().nodes + i}));
  });
  return build("(OOOOOO)", capsule_of<operator_capsule>(std::make_unique<SharedOp>(op)).get(),
               inputs.get(), outputs.get(), reflection.get(), counts.get(),
               as_bool(op->is_capturable()));
}

}  // namespace py
}  // namespace tabi::inline v3::detail
