// The words for values that do not fit a signature.
#pragma once

#include <span>

#include "tabi/core/cell.hpp"
#include "tabi/core/error.hpp"
#include "tabi/signature/table.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v2::detail {

enum class Role : u8 {
  argument,
  result,  // must outlive the call
  output,  // a buffer for a result: arrays must be writable, and other leaves are not looked at
  item,    // part of no call yet, so its names bind nothing
  unconverted,  // an argument; of a tensor marked `to_be_converted`, only the shape counts
};

// A flag that never crosses the ABI.
enum : u32 { to_be_converted = 1U << 31U };

// One tree of values in a call.
struct Side {
  const char* label;  // where its paths start
  Role role;
  Slot slot;
  const TabiValue* cell;
};

// A place in a call. Checks note only this, and the path is worked out if one fails.
struct Origin {
  const TabiValue* cell;
  const Node* node;
  u32 axis;
};

// The value of a symbol, or -1 while it has none. That of a type variable is 0.
struct Binding {
  i64 value;
  Origin origin;
};

enum class Problem : u8 {
  malformed,  // `inner` is the cell
  kind,
  count,
  keys,  // `inner` is the key
  range,
  handle_type,
  defect,  // `inner` is the tensor
  dtype,
  shared_dtype,  // with `other`
  rank,
  extent,
  shared_extent,  // `wanted`, from `other`
  sum,            // `wanted`
  sum_too_small,  // `wanted`
  sum_not_whole,
  place,
  shared_device,  // with `other`, or else the context
  stride,         // `wanted`
  alignment,      // `wanted`
  padded,
  read_only,
  unowned,   // `inner` is the tensor
  dangling,  // `inner` is the cell
  too_deep,
};

struct Fault {
  Problem problem;
  Origin at;
  i64 wanted = 0;
  Origin other{};
  const TabiValue* inner = nullptr;
};

// The kind of cell that carries a slot.
constexpr u32 cell_kind_of(const Node& node) {
  switch (node.kind) {
    case Kind::null:
    case Kind::any: return TABI_NULL;
    case Kind::scalar:
      if (is_integer(node.dtype)) return TABI_INT;
      return is_float(node.dtype) ? TABI_FLOAT : TABI_BOOL;
    case Kind::string: return TABI_STRING;
    case Kind::handle: return TABI_HANDLE;
    case Kind::array: return TABI_TENSOR;
    case Kind::dict_of: return TABI_DICT;
    default: return TABI_LIST;
  }
}

// The way down to a value, as a chain through the stack.
struct Trail {
  const Trail* outer;
  PathStep step;
  const TabiValue* key;  // in a dict of any keys
};

TABI_COLD void print(Text& out, const Trail* trail) {
  if (trail == nullptr) return;
  print(out, trail->outer);
  if (trail->key != nullptr) {
    out << '[' << Quoted{string_in(*trail->key)} << ']';
  } else {
    out << trail->step;
  }
}

struct Path {
  const char* label;
  const Trail* trail;
};

TABI_COLD void print(Text& out, Path path) { out << path.label << path.trail; }

// Walks in the order of the checks, so it reads only cells that have passed them.
TABI_COLD bool print_path(Text& out, const Side& side, Slot slot, const TabiValue& cell,
                          const Origin& target, const Trail* trail = nullptr) {
  if (&cell == target.cell && slot.node == target.node) {
    out << Path{side.label, trail};
    return true;
  }
  if (!has_items(slot->kind) || !is_container(cell)) return false;
  const size_t step = cell.kind == TABI_DICT ? 2 : 1;
  for (size_t i = step - 1; i < cell.as.list->size; i += step) {
    const TabiValue* item = cell.as.list->items + i;
    const Trail inner{trail, {slot, i}, step == 2 ? item - 1 : nullptr};
    if (print_path(out, side, slot.item(i), *item, target, &inner)) return true;
  }
  return false;
}

TABI_COLD TabiError* refuse_at(ErrorCode code, const Text& path, const Text& cause) {
  if (!path.complete() || !cause.complete()) return no_memory();
  return fail(code, Text() << path.view() << ": " << cause.view(), path.view());
}

// The message is "path: cause; expected slot, got value".
TABI_COLD TabiError* refuse_value(ErrorCode code, const Text& path, const Text& cause, Slot slot,
                                  const TabiValue& cell) {
  Text rest;
  rest << cause.view() << "; expected " << slot;
  if (slot->kind != Kind::args && slot->kind != Kind::results && slot->kind != Kind::kwargs) {
    rest << ", got " << Summary{cell};
  }
  return cause.complete() ? refuse_at(code, path, rest) : no_memory();
}

TABI_COLD void describe_count(Text& out, Slot slot, size_t found) {
  const char* noun = "item";
  if (slot->kind == Kind::args) noun = "argument";
  if (slot->kind == Kind::results) noun = "result";
  out << "must have " << Count{slot.size(), noun} << ", found " << found;
}

TABI_COLD void describe_range(Text& out, DType dtype) {
  if (is_integer(dtype)) {
    out << "must be " << lowest_of(dtype) << " to " << highest_of(dtype);
  } else if (dtype.code == kDLBool) {
    out << "must be 0 or 1";
  } else {
    out << "must not overflow " << DTypeText{dtype};
  }
}

class Explainer {
 public:
  Explainer(std::span<const Side> sides, const Binding* bindings, DLDevice device,
            const Fault& fault)
      : sides_(sides),
        bindings_(bindings),
        device_(device),
        fault_(fault),
        slot_{sides[0].slot.table, fault.at.node},
        cell_(*fault.at.cell) {}

  TABI_COLD TabiError* error() {
    Text path;
    locate(path, fault_.at);
    const ErrorCode code = describe();
    return refuse_value(code, path, out_, slot_, cell_);
  }

 private:
  TABI_COLD void locate(Text& out, const Origin& origin) const {
    for (const Side& side : sides_) {
      if (print_path(out, side, side.slot, *side.cell, origin)) return;
    }
  }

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
      case Problem::shared_dtype:
        out_ << "element type (" << Escaped{slot_.table->symbol_name(slot_.variable())}
             << ") must be " << DTypeText{fault_.other.cell->as.tensor->dtype} << " as in ";
        locate(out_, fault_.other);
        out_ << ", found " << DTypeText{t.dtype};
        return ErrorCode::type;
      case Problem::rank:
        out_ << "rank must be " << slot_.size() << ", found " << t.ndim;
        return ErrorCode::shape;
      case Problem::place:
        out_ << "must be "
             << (slot_->options.device == DeviceRule::host ? "in host memory" : "on a CUDA device")
             << ", found " << DeviceName{t.device};
        return ErrorCode::device;
      case Problem::shared_device:
        out_ << "device must be " << DeviceName{device_} << " as in ";
        if (fault_.other.cell == nullptr) out_ << "the Context";
        if (fault_.other.cell != nullptr) locate(out_, fault_.other);
        out_ << ", found " << DeviceName{t.device};
        return ErrorCode::device;
      case Problem::stride:
        out_ << "axis " << fault_.at.axis << " must have stride " << fault_.wanted << ", found "
             << t.strides[fault_.at.axis] << " in strides " << Numbers{t.strides, t.ndim};
        describe_strides();
        return ErrorCode::layout;
      case Problem::alignment:
        out_ << "data must be aligned to " << fault_.wanted << " bytes, found it "
             << misalignment(t, static_cast<u64>(fault_.wanted)) << " past that";
        return ErrorCode::layout;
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
    DLTensor dense = tensor();
    dense.strides = nullptr;
    out_ << ", which must be [";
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
    out_ << "axis " << fault_.at.axis;
    if (!axis.is_static()) out_ << " (" << AxisText{slot_.table, axis} << ')';
    if (fault_.problem == Problem::sum_not_whole) {
      out_ << " must leave a whole number for its dim";
    } else {
      out_ << (fault_.problem == Problem::sum_too_small ? " must be at least " : " must be ")
           << fault_.wanted;
    }
    if (fault_.problem == Problem::shared_extent) {
      out_ << " as in ";
      describe_origin(fault_.other);
    } else {
      const char* separator = " with ";
      for (u32 i = 0; i < axis.terms.count; ++i) {
        const u32 symbol = slot_.table->term(axis, i);
        if (bindings_[symbol].value < 0) continue;
        out_ << std::exchange(separator, " and ") << Escaped{slot_.table->symbol_name(symbol)}
             << " = " << bindings_[symbol].value << " from ";
        describe_origin(bindings_[symbol].origin);
      }
    }
    out_ << ", found " << tensor().shape[fault_.at.axis];
  }

  std::span<const Side> sides_;
  const Binding* bindings_;
  DLDevice device_;
  const Fault& fault_;
  Slot slot_;
  const TabiValue& cell_;
  Text out_;
};

}  // namespace tabi::inline v2::detail
