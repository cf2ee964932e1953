// The words for values that do not fit a signature.
#pragma once

#include <span>

#include "tabi/impl/check/explain_dims.hpp"

namespace tabi::inline v3::detail {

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

// "an array", for "must be an array".
TABI_COLD const char* kind_for(Slot slot) {
  if (slot->kind == Kind::either) return "one of the alternatives";
  return slot->kind == Kind::dtype ? "an element type" : kind_name(cell_kind_of(*slot.node));
}

TABI_COLD void describe_count(Text& out, Slot slot, size_t found) {
  const char* noun = "item";
  if (slot->kind == Kind::args) noun = "argument";
  if (slot->kind == Kind::results) noun = "result";
  out << "must have " << Count{slot.size(), noun} << ", found " << found;
}

class Explainer {
 public:
  Explainer(const CheckedCall& call, const Fault& fault)
      : call_(call), fault_(fault), slot_(call.slot_at(fault.at)) {}

  TABI_COLD TabiError* error() {
    if (fault_.problem == Problem::no_memory) return no_memory();
    Text path;
    if (fault_.at.cell == nullptr) {
      const ErrorCode code = DimExplainer(out_, call_, fault_).whole_call(path);
      return fail(code, out_, path.view());
    }
    locate(path, fault_.at);
    const ErrorCode code = describe();
    return refuse_value(code, path, out_, slot_, cell());
  }

  // Adds why an alternative does not fit the value at `place`.
  TABI_COLD ErrorCode add_cause(Text& causes, const Origin& place) {
    Text path;
    const ErrorCode code =
        fault_.at.cell == nullptr ? DimExplainer(out_, call_, fault_).whole_call(path) : describe();
    if (fault_.at.cell != nullptr && fault_.at.cell != place.cell) {
      locate(causes, fault_.at);
      causes << ' ';
    }
    causes << out_.view();
    return code;
  }

 private:
  void locate(Text& out, const Origin& origin) const { call_.locate(out, origin); }
  const TabiValue& cell() const { return *fault_.at.cell; }
  const DLTensor& tensor() const { return *cell().as.tensor; }
  static DType dtype_at(const Origin& at) {
    return at.node->kind == Kind::array ? DType(at.cell->as.tensor->dtype) : dtype_in(*at.cell);
  }

  TABI_COLD ErrorCode describe() {
    switch (fault_.problem) {
      case Problem::malformed:
        out_ << "must be a well-formed value, found " << Summary{*fault_.inner};
        return ErrorCode::malformed;
      case Problem::kind:
        out_ << "must be " << kind_for(slot_) << ", found " << kind_name(cell().kind);
        return ErrorCode::type;
      case Problem::count:
        describe_count(out_, slot_, cell().as.list->size);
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
        out_ << ", found " << Summary{cell()};
        return ErrorCode::range;
      case Problem::not_listed:
        out_ << "must be one of " << ValuesText{slot_, ", "} << ", found ";
        cell().kind == TABI_STRING ? out_ << Quoted{string_in(cell()).substr(0, 60)}
                                   : out_ << Summary{cell()};
        return ErrorCode::range;
      case Problem::handle_type:
        out_ << "handle type must be " << Quoted{slot_.label()} << ", found "
             << Quoted{cell().as.handle->type};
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
      case Problem::dtype:
        out_ << "element type must be " << Choices{slot_} << ", found "
             << DTypeText{dtype_at(fault_.at)};
        return ErrorCode::type;
      case Problem::shared_dtype: {
        const Origin& other = call_.origins[slot_.variable()];
        out_ << "element type (" << Escaped{slot_.table->symbol_name(slot_.variable())}
             << ") must be " << DTypeText{dtype_at(other)} << " as in ";
        locate(out_, other);
        out_ << ", found " << DTypeText{dtype_at(fault_.at)};
        return ErrorCode::type;
      }
      default:
        return slot_->kind == Kind::array ? describe_array()
                                          : DimExplainer(out_, call_, fault_).dim();
    }
  }

  TABI_COLD ErrorCode describe_array() {
    const DLTensor& t = tensor();
    switch (fault_.problem) {
      case Problem::rank:
        out_ << "rank must be " << (slot_->any_rank ? "at least " : "")
             << slot_.size() - (slot_->any_rank ? 1 : 0) << ", found " << t.ndim;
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
      case Problem::uneven:
        out_ << "axes (" << AxisText{slot_.table, slot_.axis(fault_.at.axis)}
             << ") must fold into one, found strides " << Numbers{t.strides, t.ndim};
        return ErrorCode::layout;
      case Problem::overlap: describe_overlap(); return ErrorCode::layout;
      default: return DimExplainer(out_, call_, fault_).dim();
    }
  }

  TABI_COLD void describe_strides() {
    const DLTensor& t = tensor();
    DLTensor dense = t;
    dense.strides = nullptr;
    i64 found[max_rank];
    i64 ordered[max_rank];
    const bool has_order = slot_->values.count != 0;
    if (has_order) ordered_strides(pattern_of(slot_), t.shape, dense.strides = ordered);
    for (int axis = 0; axis < t.ndim; ++axis) found[axis] = stride_of(t, axis);
    out_ << "axis " << fault_.at.axis << " must have stride "
         << stride_of(dense, static_cast<int>(fault_.at.axis)) << ", found "
         << found[fault_.at.axis] << " in strides " << Numbers{found, t.ndim}
         << ", which must be [";
    for (int axis = 0; axis < dense.ndim; ++axis) {
      const bool fixed =
          has_order || slot_->options.layout == Layout::row_major || axis + 1 == dense.ndim;
      out_ << (axis == 0 ? "" : ",");
      fixed ? out_ << stride_of(dense, axis) : out_ << '?';
    }
    out_ << ']';
  }

  TABI_COLD void describe_overlap() {
    const TabiValue* other = fault_.inner;
    if (other == nullptr) {
      out_ << "must not overlap itself, found strides " << Numbers{tensor().strides, tensor().ndim};
      return;
    }
    out_ << "must overlap no other argument, found that it shares memory with ";
    if (other == &cell()) out_ << "itself, in a list that is given twice";
    if (other != &cell() && !call_.locate(out_, {other, nullptr, 0})) out_ << "a tensor in an Any";
  }

  const CheckedCall& call_;
  const Fault& fault_;
  Slot slot_;
  Text out_;
};

}  // namespace tabi::inline v3::detail
