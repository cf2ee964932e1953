// The words for values that do not fit a signature.
#pragma once

#include <span>

#include "tabi/check/path.hpp"
#include "tabi/check/rule.hpp"

namespace tabi::inline v2::detail {

// What the Checker knows of a call so far.
struct CheckedCall {
  std::span<const Side> sides;
  i64* values = nullptr;      // by symbol, as in Bindings
  Origin* origins = nullptr;  // where each got its value
  DLDevice device;
  Origin device_origin{};  // with no cell if that is the context
};

struct Fault {
  Problem problem;
  Origin at;
  i64 wanted = 0;                    // of an axis that is an expression
  Origin other{};                    // the open expression that such an axis is at odds with
  const TabiValue* inner = nullptr;  // the cell or key at fault, which may lie inside an Any
};

// `context` is null unless it is what is wrong.
TABI_COLD TabiError* refuse_counts(const TabiContext* context, size_t results, size_t wanted) {
  if (context != nullptr) {
    return fail(ErrorCode::malformed, Text() << "a TabiContext's struct_size must be at least "
                                             << sizeof(TabiContext) << ", found "
                                             << context->struct_size);
  }
  Text text;
  text << "results: must have room for " << Count{wanted, "result"} << ", found ";
  return fail(ErrorCode::arity, results == wanted ? text << "a null pointer" : text << results,
              "results");
}

TABI_COLD void describe_count(Text& out, Slot slot, size_t found) {
  const char* noun = "item";
  if (slot->kind == Kind::args) noun = "argument";
  if (slot->kind == Kind::results) noun = "result";
  out << "must have " << Count{slot.size(), noun} << ", found " << found;
}

// False if the place lies inside an Any.
TABI_COLD bool locate(Text& out, const CheckedCall& call, const Origin& place) {
  for (const Side& side : call.sides) {
    if (print_path(out, side, side.slot, *side.cell, place).node != nullptr) return true;
  }
  return false;
}

// `other` is null if the array overlaps itself.
TABI_COLD TabiError* refuse_overlap(const CheckedCall& call, const Origin& at,
                                    const TabiValue* other) {
  Text path;
  locate(path, call, at);
  Text cause;
  if (const DLTensor& t = *at.cell->as.tensor; other == nullptr) {
    cause << "must not overlap itself, found strides " << Numbers{t.strides, t.ndim};
  } else {
    cause << "must overlap no other argument, found that it shares memory with ";
    if (other == at.cell) cause << "itself, in a list that is given twice";
    if (other != at.cell && !locate(cause, call, {other, nullptr, 0}))
      cause << "a tensor in an Any";
  }
  return refuse_value(ErrorCode::layout, path, cause, {call.sides[0].slot.table, at.node},
                      *at.cell);
}

class Explainer {
 public:
  Explainer(const CheckedCall& call, const Fault& fault)
      : call_(call),
        fault_(fault),
        slot_{call.sides[0].slot.table, fault.at.node},
        cell_(*fault.at.cell) {}

  TABI_COLD TabiError* error() {
    Text path;
    locate(path, fault_.at);
    const ErrorCode code = describe();
    return refuse_value(code, path, out_, slot_, cell_);
  }

 private:
  void locate(Text& out, const Origin& origin) const { detail::locate(out, call_, origin); }

  const DLTensor& tensor() const { return *cell_.as.tensor; }

  TABI_COLD ErrorCode describe() {
    switch (fault_.problem) {
      case Problem::malformed:
        out_ << "must be a well-formed value, found " << Summary{*fault_.inner};
        return ErrorCode::malformed;
      case Problem::kind:
        out_ << "must be " << kind_name(cell_kind_of(*slot_.node)) << ", found "
             << kind_name(cell_.kind);
        return ErrorCode::type;
      case Problem::count:
        describe_count(out_, slot_, cell_.as.list->size);
        return ErrorCode::arity;
      case Problem::keys:
        out_ << "keys must be strings in ascending order, each once, found ";
        if (fault_.inner->kind == TABI_STRING && is_well_formed(*fault_.inner)) {
          out_ << Quoted{string_in(*fault_.inner)} << " out of place";
        } else {
          out_ << Summary{*fault_.inner};
        }
        return ErrorCode::malformed;
      case Problem::range:
        describe_range(out_, slot_->dtype);
        out_ << ", found " << Summary{cell_};
        return ErrorCode::range;
      case Problem::handle_type:
        out_ << "handle type must be " << Quoted{slot_.label()} << ", found "
             << Quoted{cell_.as.handle->type};
        return ErrorCode::type;
      case Problem::defect:
        detail::describe(out_, defect_of(*fault_.inner->as.tensor), *fault_.inner->as.tensor);
        return ErrorCode::malformed;
      case Problem::unowned:
        out_ << "must have an owner, because it outlives the call, found a borrowed "
             << Summary{*fault_.inner};
        return ErrorCode::access;
      case Problem::dangling:
        out_ << "must be counted, because it outlives the call, found "
             << kind_name(fault_.inner->kind) << " that is borrowed";
        return ErrorCode::access;
      case Problem::too_deep: out_ << TooDeep{}; return ErrorCode::limit;
      default: return describe_array();
    }
  }

  TABI_COLD ErrorCode describe_array() {
    const DLTensor& t = tensor();
    switch (fault_.problem) {
      case Problem::dtype:
        out_ << "element type must be " << Choices{slot_} << ", found " << DTypeText{t.dtype};
        return ErrorCode::type;
      case Problem::shared_dtype: {
        const Origin& other = call_.origins[slot_.variable()];
        out_ << "element type (" << Escaped{slot_.table->symbol_name(slot_.variable())}
             << ") must be " << DTypeText{other.cell->as.tensor->dtype} << " as in ";
        locate(out_, other);
        out_ << ", found " << DTypeText{t.dtype};
        return ErrorCode::type;
      }
      case Problem::rank:
        out_ << "rank must be " << slot_.size() << ", found " << t.ndim;
        return ErrorCode::shape;
      case Problem::device:
        out_ << "must be "
             << (slot_->options.device == DeviceRule::host ? "in host memory" : "on a CUDA device")
             << ", found " << DeviceName{t.device};
        return ErrorCode::device;
      case Problem::shared_device:
        out_ << "device must be " << DeviceName{call_.device} << " as in ";
        if (call_.device_origin.cell == nullptr) out_ << "the Context";
        if (call_.device_origin.cell != nullptr) locate(out_, call_.device_origin);
        out_ << ", found " << DeviceName{t.device};
        return ErrorCode::device;
      case Problem::stride: describe_strides(); return ErrorCode::layout;
      case Problem::alignment: {
        const u32 alignment = alignment_of(slot_->options, t.dtype);
        out_ << "data must be aligned to " << alignment << " bytes, found it "
             << misalignment(t, alignment) << " past that";
        return ErrorCode::layout;
      }
      case Problem::padded:
        out_ << "elements must be packed, found them padded to whole bytes";
        return ErrorCode::layout;
      case Problem::read_only:
        out_ << "must be writable, found read-only";
        return ErrorCode::access;
      default: describe_axis(); return ErrorCode::shape;
    }
  }

  TABI_COLD void describe_strides() {
    const DLTensor& t = tensor();
    DLTensor dense = t;
    dense.strides = nullptr;
    out_ << "axis " << fault_.at.axis << " must have stride "
         << stride_of(dense, static_cast<int>(fault_.at.axis)) << ", found "
         << t.strides[fault_.at.axis] << " in strides " << Numbers{t.strides, t.ndim}
         << ", which must be [";
    for (int axis = 0; axis < dense.ndim; ++axis) {
      const bool fixed = slot_->options.layout == Layout::row_major || axis + 1 == dense.ndim;
      out_ << (axis == 0 ? "" : ",");
      fixed ? out_ << stride_of(dense, axis) : out_ << '?';
    }
    out_ << ']';
  }

  TABI_COLD void describe_origin(const Origin& origin) {
    locate(out_, origin);
    out_ << " axis " << origin.axis;
  }

  TABI_COLD void describe_axis() {
    const Axis& axis = slot_.axis(fault_.at.axis);
    const Expression dim = slot_.table->expression(axis);
    i64 wanted = axis.is_static() ? axis.constant : fault_.wanted;
    if (axis.is_name()) wanted = call_.values[dim.top().index];
    out_ << "axis " << fault_.at.axis;
    if (!axis.is_static()) out_ << " (" << AxisText{slot_.table, axis} << ')';
    if (fault_.problem == Problem::expression_not_whole) {
      out_ << " must leave a whole number for its dim";
    } else {
      out_ << (fault_.problem == Problem::expression_too_small ? " must be at least " : " must be ")
           << wanted;
    }
    if (fault_.problem == Problem::shared_extent) {
      out_ << " as in ";
      describe_origin(axis.is_name() ? call_.origins[dim.top().index] : fault_.other);
    } else {
      const char* separator = " with ";
      for (const auto& [op, symbol, number] : std::span(dim.terms, dim.size)) {
        if (op != Op::name || call_.values[symbol] < 0) continue;
        out_ << std::exchange(separator, " and ") << Escaped{slot_.table->symbol_name(symbol)}
             << " = " << call_.values[symbol] << " from ";
        describe_origin(call_.origins[symbol]);
      }
    }
    out_ << ", found " << tensor().shape[fault_.at.axis];
  }

  const CheckedCall& call_;
  const Fault& fault_;
  Slot slot_;
  const TabiValue& cell_;
  Text out_;
};

}  // namespace tabi::inline v2::detail
