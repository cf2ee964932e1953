// What a host asks while it traces: whether inputs fit an operator, and what the outputs will be.

#include "support.hpp"
// Python.h must come first.
#include <optional>
#include <tabi/hosts/shape_rules.hpp>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

// Reads a list with a value for each input. An array is a tuple that describes it.
class Inputs {
 public:
  Inputs(const HostOp& op, PyObject* list)
      : op_(op), cells_(arena_.make<TabiValue>(op.inputs().size())) {
    for (size_t i = 0; i < op.inputs().size(); ++i)
      read(op.inputs()[i], item(list, i).get(), cells_[i]);
  }

  TabiValue* cells() const { return cells_; }
  Arena& arena() { return arena_; }

 private:
  static Object item(PyObject* sequence, size_t i) {
    return checked(PySequence_GetItem(sequence, static_cast<Py_ssize_t>(i)));
  }

  void read(const Operand& operand, PyObject* value, TabiValue& cell) {
    if (PyTuple_Check(value)) return array(operand, value, cell);
    if (PyList_Check(value)) {
      const auto size = static_cast<size_t>(PyList_GET_SIZE(value));
      TabiValue* items = arena_.list(cell, size);
      for (size_t i = 0; i < size; ++i) read(operand, item(value, i).get(), items[i]);
    } else if (PyUnicode_Check(value) && operand.slot->kind == Kind::dtype) {
      set_dtype(cell, dtype(operand, PyUnicode_AsUTF8(value)));
    } else {
      Location where{operand.slot};
      const char* label = operand.path.c_str();
      Object cause;
      Reader reader(&op_.target().plan, label, Convert::never, cause);
      TabiValue borrowed;
      TabiValue owned{};
      TabiError* error = reader.read(value, where, borrowed);
      if (error == nullptr) error = own(borrowed, owned);
      if (!arena_.hold(Cell(owned), cell) && error == nullptr) error = no_memory();
      if (error != nullptr) op_.refuse(error);
    }
  }

  DType dtype(const Operand& operand, const char* name) const {
    if (name == nullptr) throw PythonError{};
    if (const DType found = dtype_named(name); found.bits != 0 && op_.host().has(found))
      return found;
    op_.refuse(refuse_at(ErrorCode::type, Text() << operand.path,
                         Text() << "must have an element type that tabi takes from "
                                << op_.host().name << ", found " << Escaped{name}));
  }

  i64* numbers(PyObject* list) {
    i64* all = arena_.make<i64>(static_cast<size_t>(PyList_GET_SIZE(list)));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); ++i) {
      all[i] = PyLong_AsLongLong(PyList_GET_ITEM(list, i));
      if (PyErr_Occurred() != nullptr) throw PythonError{};
    }
    return all;
  }

  void array(const Operand& operand, PyObject* spec, TabiValue& cell) {
    const char* name = nullptr;
    PyObject* shape = nullptr;
    PyObject* strides = nullptr;
    int device_type = 0;
    int device_id = 0;
    parse(spec, "sO!O!(ii)", &name, &PyList_Type, &shape, &PyList_Type, &strides, &device_type,
          &device_id);
    DLTensor& t = *arena_.make<DLTensor>(1);
    t = blank_tensor({static_cast<DLDeviceType>(device_type), device_id}, dtype(operand, name),
                     {numbers(shape), static_cast<size_t>(PyList_GET_SIZE(shape))});
    t.data = no_data();
    if (PyList_GET_SIZE(strides) == t.ndim) {
      t.strides = numbers(strides);
    } else if (!order_axes(operand.slot, t, arena_)) {
      raise(no_memory());
    }
    set_pointer(cell, TABI_TENSOR, 0, &t);
  }

  const HostOp& op_;
  HostArena arena_;
  TabiValue* cells_;
};

// It checks ranks, element types and devices, and no sizes.
Signature without_sizes(const Table& table) {
  Builder copy = copy_of(table);
  copy.conditions = {};
  for (Axis& axis : copy.axes) {
    if (!axis.is_variadic()) axis = {};
  }
  for (Node& node : copy.nodes) {
    node.out = false;
    node.strides = {};
    if (node.kind == Kind::scalar) node.items = {};
    if (node.kind == Kind::array) node.values = {};
  }
  return {{}, std::move(copy)};
}

Object describe_output(Slot slot, size_t count, const HostArguments& args,
                       const TabiContext& context) {
  i64 shape[2 * max_rank];
  DLTensor t = blank_tensor(cpu(), slot->dtype, {});
  if (slot->kind == Kind::array) {
    describe_result(slot, args.values(), shape, t);
    t.device = result_device(slot, &context, args.cells());
  }
  const std::string_view name = framework_name(t.dtype);
  const Object extents =
      t.ndim < 0 ? Object::share(Py_None)
                 : new_list(
                       static_cast<size_t>(t.ndim),
                       [&](size_t i) { return Object(PyLong_FromLongLong(t.shape[i])); });
  return build("(OO(ii)n)", checked(new_str(name)).get(), extents.get(),
               static_cast<int>(t.device.device_type), t.device.device_id,
               static_cast<Py_ssize_t>(count));
}

Object tuple_of(const DimExpr& dim) {
  const auto value = [&] { return static_cast<Py_ssize_t>(dim.arg().front()); };
  const auto number = static_cast<long long>(dim.number());
  switch (dim.kind()) {
    case DimKind::number: return checked(PyLong_FromLongLong(number));
    case DimKind::arg_axis: return build("(sni)", "axis", value(), dim.axis());
    case DimKind::arg_axes: return build("(sniL)", "axes", value(), dim.axis(), number);
    case DimKind::arg_value: return build("(sn)", "value", value());
    case DimKind::arg_dtype: return build("(sn)", "dtype", value());
    case DimKind::operation:
      return build("(sO)", dim.name().c_str(), new_list(dim.operands().size(), [&](size_t i) {
                                                 return tuple_of(dim.operands()[i]);
                                               }).get());
    case DimKind::any:
    case DimKind::name:
    case DimKind::dims:
    case DimKind::arg_stride: break;
  }
  return Object::share(Py_None);
}

}  // namespace

Object infer_outputs(PyObject* args) {
  PyObject* capsule = nullptr;
  PyObject* values = nullptr;
  int has_sizes = 0;
  parse(args, "OOp", &capsule, &values, &has_sizes);
  const HostOp& op = *operator_in(capsule);
  Inputs inputs(op, values);
  const Signature signature = has_sizes != 0 ? op.target().enforced : without_sizes(op.table());
  const Table& table = table_of(signature);
  const Plan plan(table);
  HostArguments read(op, plan, inputs.arena(), false);
  const TabiContext context = to_abi({}).base;
  if (TabiError* error = read.read(&context, inputs.cells())) op.refuse(error);
  if (TabiError* error = read.check(&context)) op.refuse(error);
  return new_list(op.outputs().size(), [&](size_t i) {
    const Operand& output = op.outputs()[i];
    const size_t count = output.is_list() ? out_size(output.list, read.cells()) : 1;
    return describe_output({&table, table.nodes + output.slot.index()}, count, read, context);
  });
}

Object workspace_bytes(PyObject* args) {
  PyObject* capsule = nullptr;
  PyObject* values = nullptr;
  int threads = 1;
  parse(args, "OOi", &capsule, &values, &threads);
  const HostOp& op = *operator_in(capsule);
  HostContext context;
  context.lend_threads(threads, [](i64 /*tasks*/, ParallelLoop::Task /*task*/) {});
  size_t most = 0;
  for (const Table& table : implementations(op.table())) {
    if (table.scratch.count == 0) continue;
    Inputs inputs(op, values);
    HostArguments read(op, op.target().plan, inputs.arena(), false);
    if (TabiError* error = read.read(&context.base, inputs.cells())) op.refuse(error);
    if (Ref(read.check(&context.base))) break;
    const Cells cells(read.cells(), args_of(table).size());
    const Side side{"args", Role::argument, args_of(table), &cells.cell(), false};
    std::vector<i64> bound(table.sizes.symbols + 1);
    Solution solution{bound.data()};
    if (check_sides({&side, 1}, &context.base, &solution, Refusal::decline) != nullptr) continue;
    size_t bytes = 0;
    if (TabiError* error =
            measure_scratch(table, &context.base, {read.cells(), nullptr, bound.data()}, bytes))
      op.refuse(error);
    most = (std::max)(most, bytes);
  }
  return checked(PyLong_FromSize_t(most != 0 ? most + op.scratch_alignment() - 1 : 0));
}

Object shape_rules(PyObject* args) {
  PyObject* capsule = nullptr;
  PyObject* values = nullptr;
  parse(args, "OO", &capsule, &values);
  const HostOp& op = *operator_in(capsule);
  const ShapeRules rules(op, Inputs(op, values).cells());
  const Object shapes = new_list(op.outputs().size(), [&](size_t i) {
    const std::vector<DimExpr> dims = rules.dims_of(op.outputs()[i]);
    return new_list(dims.size(), [&](size_t axis) { return tuple_of(dims[axis]); });
  });
  const std::vector<DimExpr> all = rules.conditions();
  const Object conditions = new_list(all.size(), [&](size_t i) {
    return build("(OO)", tuple_of(all[i]).get(), checked(new_str(to_string(all[i]))).get());
  });
  return build("(OO)", shapes.get(), conditions.get());
}

}  // namespace py
}  // namespace tabi::inline v3::detail
