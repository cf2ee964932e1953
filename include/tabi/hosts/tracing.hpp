// What a framework in Python asks while it traces: whether inputs fit an operator, and what the
// outputs will be. Questions and answers are JSON, so that a plugin can answer without linking
// Python. The other side is in tabi/_operators, and is always of the same version.
#pragma once

#include <bit>
#include <charconv>
#include <span>
#include <string>
#include <vector>

#include "tabi/hosts/call.hpp"
#include "tabi/hosts/describe.hpp"
#include "tabi/hosts/shape_rules.hpp"
#include "tabi/impl/reflect/json_reader.hpp"

namespace tabi::inline v3::detail {

// Zero for anything but a number that fits.
template <class T>
T number_in(const Json& json) {
  T number{};
  std::from_chars(json.text.data(), json.text.data() + json.text.size(), number);
  return number;
}

// By a framework's name or by tabi's. Of no bits for an unknown one.
inline DType framework_dtype(std::string_view name) {
  const DType found =
      find_framework_type([name](const auto& each) { return each.name == name; }).dtype;
  return found.bits != 0 ? found : dtype_spelled(name);
}

// A value for each input. Beside JSON's own kinds there are {"array": [dtype, shape, strides,
// device]}, {"float": its bits} and {"other": the name of its type}.
class TracedInputs {
 public:
  TracedInputs(const HostOp& op, const Json& values)
      : op_(op), cells_(arena_.make<TabiValue>(op.inputs().size())) {
    for (size_t i = 0; i < op.inputs().size(); ++i)
      read(op.inputs()[i], values.items.at(i), cells_[i]);
  }

  TabiValue* cells() const { return cells_; }
  Arena& arena() { return arena_; }

 private:
  TABI_SMALL void read(const Operand& operand, const Json& value, TabiValue& cell) {
    cell = {};
    if (value.is(Json::Type::array)) {
      TabiValue* items = arena_.list(cell, value.items.size());
      for (const Json& item : value.items) read(operand, item, *items++);
    } else if (value.is(Json::Type::object)) {
      read_tagged(operand, value.items.at(0).text, value.items.at(1), cell);
    } else if (value.is(Json::Type::string) && operand.slot->kind == Kind::dtype) {
      set_dtype(cell, dtype(operand, value.text));
    } else if (value.is(Json::Type::string)) {
      set_pointer(cell, TABI_STRING, 0,
                  &(*arena_.make<TabiString>() = {value.text.data(), value.text.size()}));
    } else if (value.is(Json::Type::boolean)) {
      set_scalar(cell, value.text == "true");
    } else if (value.is(Json::Type::number)) {
      const auto large = number_in<u64>(value);
      large > INT64_MAX ? set_scalar(cell, large) : set_scalar(cell, number_in<i64>(value));
    }
  }

  void read_tagged(const Operand& operand, std::string_view tag, const Json& value,
                   TabiValue& cell) {
    if (tag == "float") return set_scalar(cell, std::bit_cast<f64>(number_in<u64>(value)));
    if (tag != "array") {
      op_.refuse(refuse_at(ErrorCode::type, Text() << operand.path,
                           Text() << "must be " << kind_name(operand.slot->rule.cell_kind)
                                  << "; expected " << operand.slot << ", got "
                                  << Escaped{value.text}));
    }
    const Json& shape = value.items.at(1);
    const Json& strides = value.items.at(2);
    const i64* device = numbers(value.items.at(3));
    DLTensor& t = *arena_.make<DLTensor>();
    t = blank_tensor({static_cast<DLDeviceType>(device[0]), static_cast<i32>(device[1])},
                     dtype(operand, value.items[0].text), {numbers(shape), shape.items.size()});
    t.data = no_data();
    if (strides.items.size() == shape.items.size()) {
      t.strides = numbers(strides);
    } else if (!order_axes(operand.slot, t, arena_)) {
      raise(no_memory());
    }
    set_pointer(cell, TABI_TENSOR, 0, &t);
  }

  DType dtype(const Operand& operand, std::string_view name) const {
    if (const DType found = framework_dtype(name); found.bits != 0 && op_.host().has(found))
      return found;
    op_.refuse(refuse_at(ErrorCode::type, Text() << operand.path,
                         Text() << "must have an element type that tabi takes from "
                                << op_.host().name << ", found " << Escaped{name}));
  }

  i64* numbers(const Json& list) {
    i64* all = arena_.make<i64>(list.items.size());
    std::transform(list.items.begin(), list.items.end(), all, number_in<i64>);
    return all;
  }

  const HostOp& op_;
  HostArena arena_;
  TabiValue* cells_;
};

// It checks ranks, element types and devices, and no sizes.
TABI_COLD Signature without_sizes(const Table& table) {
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

// Checks the inputs, and writes each output's dtype, shape, device and number of arrays. An unknown
// extent is -1, and a shape of unknown rank is null.
TABI_COLD void write_outputs(Text& out, const HostOp& op, const Json& values, bool has_sizes) {
  TracedInputs inputs(op, values);
  const Signature signature = has_sizes ? op.target().enforced : without_sizes(op.table());
  const Table& table = table_of(signature);
  const Plan plan(table);
  HostArguments args(op, plan, inputs.arena(), false);
  const TabiContext context = to_abi({}).base;
  if (TabiError* error = args.read(&context, inputs.cells())) op.refuse(error);
  if (TabiError* error = args.check(&context)) op.refuse(error);
  write_array(out, op.outputs().size(), [&](size_t i) {
    const Operand& output = op.outputs()[i];
    const Slot slot{&table, table.nodes + output.slot.index()};
    i64 shape[2 * max_rank];
    DLTensor t = blank_tensor(cpu(), slot->dtype, {});
    if (slot->kind == Kind::array) {
      describe_result(slot, args.values(), shape, t);
      t.device = result_device(slot, &context, args.cells());
    }
    out << '[' << JsonString{framework_name(t.dtype)} << ',' << (t.ndim < 0 ? "null" : "");
    if (t.ndim >= 0)
      write_array(out, static_cast<size_t>(t.ndim), [&](size_t axis) { out << t.shape[axis]; });
    out << ",[" << static_cast<int>(t.device.device_type) << ',' << t.device.device_id << "],"
        << (output.is_list() ? out_size(output.list, args.cells()) : 1) << ']';
  });
}

// Enough for the scratch of any overload that takes such inputs, wherever it starts.
TABI_COLD size_t workspace_bytes(const HostOp& op, const Json& values, int threads) {
  HostContext context;
  context.lend_threads(threads, [](i64 /*tasks*/, ParallelLoop::Task /*task*/) {});
  size_t most = 0;
  for (const Table& table : implementations(op.table())) {
    if (table.scratch.count == 0) continue;
    TracedInputs inputs(op, values);
    HostArguments args(op, op.target().plan, inputs.arena(), false);
    if (TabiError* error = args.read(&context.base, inputs.cells())) op.refuse(error);
    if (Ref(args.check(&context.base))) break;
    const Cells cells(args.cells(), args_of(table).size());
    const Side side{"args", Role::argument, args_of(table), &cells.cell(), false};
    std::vector<i64> bound(table.sizes.symbols + 1);
    Solution solution{bound.data()};
    if (check_sides({&side, 1}, &context.base, &solution, Refusal::decline) != nullptr) continue;
    size_t bytes = 0;
    if (TabiError* error =
            measure_scratch(table, &context.base, {args.cells(), nullptr, bound.data()}, bytes))
      op.refuse(error);
    most = (std::max)(most, bytes);
  }
  return most != 0 ? most + op.scratch_alignment() - 1 : 0;
}

TABI_COLD void write_dim(Text& out, const DimExpr& dim) {
  const auto start = [&](const char* tag) -> Text& {
    return out << '[' << JsonString{tag} << ',' << dim.arg().front();
  };
  switch (dim.kind()) {
    case DimKind::number: out << dim.number(); return;
    case DimKind::arg_axis: start("axis") << ',' << dim.axis(); break;
    case DimKind::arg_axes: start("axes") << ',' << dim.axis() << ',' << dim.number(); break;
    case DimKind::arg_value: start("value"); break;
    case DimKind::arg_dtype: start("dtype"); break;
    case DimKind::operation:
      write_array(out << '[' << JsonString{dim.name()} << ',', dim.operands().size(),
                  [&](size_t i) { write_dim(out, dim.operands()[i]); });
      break;
    case DimKind::any:
    case DimKind::name:
    case DimKind::dims:
    case DimKind::arg_stride: out << "null"; return;
  }
  out << ']';
}

// The dims of each output, each condition with its text, and each named dim. `present` has the
// operand of each value that is there, counting the inputs and then the outputs.
TABI_COLD void write_rules(Text& out, const HostOp& op, const Json& present) {
  std::vector<const Operand*> values;
  for (const Json& each : present.items) {
    const auto i = number_in<size_t>(each);
    values.push_back(i < op.inputs().size() ? &op.inputs()[i]
                                            : &op.outputs().at(i - op.inputs().size()));
  }
  const ShapeRules rules(op, values);
  write_array(out << '[', op.outputs().size(), [&](size_t i) {
    const std::vector<DimExpr> dims = rules.dims_of(op.outputs()[i]);
    write_array(out, dims.size(), [&](size_t axis) { write_dim(out, dims[axis]); });
  });
  const std::vector<DimExpr> conditions = rules.conditions();
  write_array(out << ',', conditions.size(), [&](size_t i) {
    write_dim(out << '[', conditions[i]);
    out << ',' << JsonString{DimBuilder::text(conditions[i])} << ']';
  });
  const auto named = rules.named_dims();
  auto next = named.begin();
  write_array(out << ',', named.size(), [&](size_t /*i*/) {
    write_dim(out << '[' << JsonString{next->first} << ',', next->second);
    out << ']', ++next;
  });
  out << ']';
}

// A question is a verb and its operands.
TABI_COLD void answer_about(const HostOp& op, std::span<const Json> question, Text& out) {
  const std::string& verb = question[0].text;
  if (verb == "describe") write_operator(out, op);
  if (verb == "outputs") write_outputs(out, op, question[1], question[2].text == "true");
  if (verb == "rules") write_rules(out, op, question[1]);
}

// Gives [null, what `answer(question, out)` writes], or the name of an exception and its message.
template <class Answer>
std::string reply_to(std::string_view question, const Answer& answer) {
  Text out;
  Ref<TabiError> failure(guarded([&]() -> TabiError* {
    Source source(question);
    Json json;
    if (!JsonReader(source, UINT32_MAX).document(json)) return source.take_error();
    answer(std::span<const Json>(json.items), out << "[null,");
    return out.complete() ? nullptr : no_memory();
  }));
  if (failure) {
    const Error error(failure.leak());
    const char* kind = as_in_python(error.code(), "TypeError", "ValueError", "RuntimeError");
    out.clear();
    out << '[' << JsonString{error.code() == ErrorCode::unsupported ? "NotImplementedError" : kind}
        << ',' << JsonString{error.what()};
  }
  return std::string((out << ']').view());
}

}  // namespace tabi::inline v3::detail
