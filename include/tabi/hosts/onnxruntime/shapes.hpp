// Shape inference for a node of a custom op. It only informs the graph: ONNX Runtime discards its
// errors, so what does not fit is left for the run to refuse.
#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tabi/hosts/onnxruntime/attributes.hpp"
#include "tabi/hosts/shape_rules.hpp"

namespace tabi::inline v3::detail {

class OrtNodeShapes {
 public:
  OrtNodeShapes(const HostOp& op, OrtShapeInferContext* node) : op_(op), node_(node) {}

  void infer() && {
    size_t count = 0;
    raise_if(error_of(api_.ShapeInferContext_GetInputCount(node_, &count)));
    std::vector<const Operand*> present;
    size_t next = 0;
    for (const Operand& input : op_.inputs()) {
      const size_t size = input.is_array() && input.is_list() ? count - (std::min)(next, count) : 1;
      for (size_t item = 0; item < size; ++item) {
        const bool is_there =
            input.is_array() ? next < count && add_array(input, next) : add_attribute(input);
        if (input.is_array() && next < count) ++next;
        if (is_there) present.push_back(&input);
      }
    }

    // ONNX Runtime does not say how many outputs the node has, and writes past them if it is told
    // to. So of a list, which comes last, only the first gets a shape.
    const ShapeRules rules(op_, present);
    size_t index = 0;
    for (const Operand& output : op_.outputs()) {
      std::optional<Shape> shape =
          output.slot->any_rank && !output.slot.has_dims() ? std::nullopt : std::optional(Shape());
      const std::vector<DimExpr> dims = rules.dims_of(output);
      for (size_t axis = 0; shape && axis < dims.size(); ++axis) {
        const std::optional<Shape> part =
            output.slot.axis(axis).is_variadic() ? axes(dims[axis]) : Shape{size(dims[axis])};
        part ? static_cast<void>(shape->insert(shape->end(), part->begin(), part->end()))
             : shape.reset();
      }
      set(index++, dtype_of_output(output.slot), shape);
    }
    for (const Operand& input : op_.inputs()) {
      if (!input.is_written()) continue;
      const auto first = std::find_if(values_.begin(), values_.end(), [&](const Given& value) {
        return value.slot.node == input.slot.node;
      });
      if (first != values_.end()) set(index, first->dtype, first->shape);
      ++index;
    }
  }

 private:
  enum : u16 { longest_name = 256 };

  // A number, a name, or neither.
  struct Size {
    i64 number = -1;
    std::string name{};  // NOLINT(*-redundant-member-init): it may be left out
  };
  using Shape = std::vector<Size>;

  // A value of the inputs.
  struct Given {
    Slot slot;
    DType dtype;
    std::optional<Shape> shape;  // none if its rank is unknown or wrong
    i64 number = -1;
  };

  bool add_array(const Operand& input, size_t index) {
    OrtTensorTypeAndShapeInfo* raw = nullptr;
    if (!succeeded(api_.ShapeInferContext_GetInputTypeShape(node_, index, &raw)) || raw == nullptr)
      return false;
    const Ort::ConstTensorTypeAndShapeInfo info(raw);
    const std::vector<const char*> names = info.GetSymbolicDimensions();
    Shape shape;
    for (const i64 extent : info.GetShape()) shape.push_back({extent, names[shape.size()]});
    // An unknown rank comes as rank 0.
    const Slot slot = input.slot;
    const bool fits = slot->any_rank ? !shape.empty() && shape.size() + 1 >= slot.size()
                                     : shape.size() == slot.size();
    values_.push_back({slot, from_onnx(file_type_of(info.GetElementType())),
                       fits ? std::optional(shape) : std::nullopt});
    return true;
  }

  bool add_attribute(const Operand& input) {
    const OrtOpAttr* attribute = nullptr;
    const bool is_given =
        succeeded(api_.ShapeInferContext_GetAttribute(node_, input.name.c_str(), &attribute));
    if (!is_given && input.fallback == nullptr) return false;
    Given made{input.slot, {}, {}};
    if (size_t size = 0; is_given) {
      if (!succeeded(
              api_.ReadOpAttr(attribute, ORT_OP_ATTR_INT, &made.number, sizeof made.number, &size)))
        made.number = -1;
      made.dtype = from_onnx(static_cast<u64>(made.number));
    } else if (input.fallback->kind <= TABI_INT) {
      made.number = input.fallback->as.integer;
      made.dtype = dtype_in(*input.fallback);
    }
    values_.push_back(std::move(made));
    return true;
  }

  DType dtype_of_output(Slot slot) const {
    for (const Given& value : values_) {
      if (slot.has_variable() && value.slot->variable == slot->variable) return value.dtype;
    }
    return slot.choice_count() == 1 ? slot.choice(0) : DType();
  }

  std::optional<Shape> axes(const DimExpr& dim) const {
    if (dim.kind() != DimKind::arg_axes) return std::nullopt;
    const std::optional<Shape>& all = values_[dim.arg()[0]].shape;
    return all ? std::optional(Shape(all->begin() + dim.axis(), all->end() - dim.number()))
               : std::nullopt;
  }

  Size size(const DimExpr& dim) const {
    if (dim.kind() == DimKind::number) return {dim.number()};
    if (dim.kind() == DimKind::arg_value) return {values_[dim.arg()[0]].number};
    if (dim.kind() == DimKind::arg_axis) {
      const std::optional<Shape>& all = values_[dim.arg()[0]].shape;
      return all ? *((dim.axis() < 0 ? all->end() : all->begin()) + dim.axis()) : Size();
    }
    if (dim.kind() != DimKind::operation) return {};
    const Op op = op_tagged(dim.name());
    const DimExpr& first = dim.operands()[0];
    if (op == Op::bits_of) return {values_[first.arg()[0]].dtype.bits};
    std::optional<Shape> operands = takes_name(op) ? axes(first) : Shape();
    if (!operands) return {};
    if (op == Op::rank_of) return {std::ssize(*operands)};
    for (size_t i = 0; !takes_name(op) && i < dim.operands().size(); ++i)
      operands->push_back(size(dim.operands()[i]));
    if (operands->empty()) return {1};  // the size of no axes
    Size total = operands->front();
    for (size_t i = 1; i < operands->size(); ++i)
      total = combined(op == Op::size_of ? Op::multiply : op, total, (*operands)[i]);
    return total;
  }

  // Equal names promise equal sizes, so an expression's name is its text. A long one gets a new
  // name in its place, or the text could double with each node.
  static Size combined(Op op, const Size& a, const Size& b) {
    if (i64 value = 0; a.number >= 0 && b.number >= 0)
      return {apply(op, a.number, b.number, value) == Undefined::no ? value : -1};
    const auto text = [](const Size& each) {
      return each.number >= 0 ? std::to_string(each.number) : each.name;
    };
    if (text(a).empty() || text(b).empty() || text(a).size() + text(b).size() > longest_name)
      return {};
    if ((op == Op::min || op == Op::max) && a.number < 0 && b.number < 0 && a.name == b.name)
      return a;
    const Operator& spelling = operator_for(op);
    return {-1, spelling.precedence != 0 ? '(' + text(a) + ' ' + spelling.cpp + ' ' + text(b) + ')'
                                         : spelling.cpp + ('(' + text(a) + ", " + text(b) + ')')};
  }

  void set(size_t index, DType dtype, std::optional<Shape> shape) const {
    if (!shape || !op_.host().has(dtype)) return;
    // Each size needs a number or a name.
    static std::atomic<u64> unnamed;
    std::vector<i64> numbers;
    std::vector<const char*> names;
    for (Size& each : *shape) {
      if (each.number < 0 && each.name.empty())
        each.name = std::string(op_.name()) + "_unknown_" + std::to_string(++unnamed);
      numbers.push_back(each.number);
      names.push_back(each.number < 0 ? each.name.c_str() : "");
    }
    OrtTensorTypeAndShapeInfo* raw = nullptr;
    raise_if(error_of(api_.CreateTensorTypeAndShapeInfo(&raw)));
    const Ort::TensorTypeAndShapeInfo info(raw);
    raise_if(error_of(
        api_.SetTensorElementType(raw, static_cast<ONNXTensorElementDataType>(to_onnx(dtype)))));
    raise_if(error_of(api_.SetDimensions(raw, numbers.data(), numbers.size())));
    raise_if(error_of(api_.SetSymbolicDimensions(raw, names.data(), names.size())));
    raise_if(error_of(api_.ShapeInferContext_SetOutputTypeShape(node_, index, raw)));
  }

  const OrtApi& api_ = Ort::GetApi();
  const HostOp& op_;
  OrtShapeInferContext* node_;
  std::vector<Given> values_;  // as ShapeRules counts them
};

}  // namespace tabi::inline v3::detail
