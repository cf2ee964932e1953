#pragma once

#include <vector>

#include "tabi/bind/infer.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/call/new_array.hpp"
#include "tabi/call/scratch.hpp"
#include "tabi/check/compare.hpp"
#include "tabi/check/pattern.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/impl/call/result_shape.hpp"

namespace tabi::inline v3::detail {

// Results travel back as cells, so that an Adapter can reorder them: a tensor with no data for an
// array, with its alignment as its offset; a list for a record or a container of known length, a
// dict of one item for any other container, and null for the rest.
class Inference {
 public:
  explicit Inference(const TabiContext* context) : context_(context) {}

  // `own` and `adapter` are as in Bound.
  TabiError* run(const Table& table, const Table* own, const AdapterHead* adapter,
                 const TabiValue& args, TabiValue& results) {
    const bool is_callee = own == nullptr && adapter == nullptr;
    if (is_callee && table.overload_count != 0) {
      return run_overloads(table, args, results);
    }
    i64* values = arena_.take<i64>(table.sizes.symbols);
    if (values == nullptr) return no_memory();
    const Side side{"args", Role::argument, args_of(table), &args, false};
    Solution solution{values};
    if (TabiError* error = check_sides({&side, 1}, context_, &solution)) return error;

    TabiValue inner{};
    if (own != nullptr) {
      if (TabiError* error = run(*own, nullptr, adapter, args, inner)) return error;
    } else if (adapter != nullptr) {
      TabiValue sent;
      TabiValue received;
      if (!adapter->translate(*adapter, false, args, sent, arena_)) {
        return fail(
            ErrorCode::arity,
            Text() << "args: a list must have as many items as the callee has places for, in "
                   << Brief{args_of(*adapter->offered_table)},
            "args");
      }
      if (TabiError* error = run(*adapter->offered_table, nullptr, adapter->next, sent, received))
        return error;
      if (!adapter->translate(*adapter, true, received, inner, arena_)) inner = {};
    }
    const Level level{values, args.as.list->items, is_callee};
    TabiError* error = describe(results_of(table), level, inner, results, {"results", nullptr});
    if (error != nullptr || !is_callee || table.scratch.count == 0) return error;
    return measure_scratch(table, context_, {level.args, nullptr, values}, scratch_bytes_);
  }

  // The error starts with the callee's name.
  TabiError* run(const Table& declared, const Bound& bound, const TabiValue& args,
                 TabiValue& results) {
    if (&bound.callee.abi() == &no_function) return unbound();
    TabiError* error =
        run(declared, bound.own_says_more ? bound.own : nullptr, bound.adapter, args, results);
    return error != nullptr ? failure_in(bound.callee, error).error : nullptr;
  }

  size_t scratch_bytes() const { return scratch_bytes_; }

  // Of the items of a record or a container.
  static std::vector<TensorSpec> specs_of(Slot slot, const TabiValue& cell) {
    std::vector<TensorSpec> specs(cell.kind == TABI_LIST ? cell.as.list->size : 1);
    for (size_t i = 0; i < specs.size(); ++i) fill(specs[i], slot.item(i), item_of(cell, i));
    return specs;
  }

 private:
  // Addresses are not known, so the scratch must also do for the overloads after one that is
  // chosen only if its arrays are aligned.
  TabiError* run_overloads(const Table& table, const TabiValue& args, TabiValue& results) {
    const Table* chosen = first_overload(table, context_, args, false);
    if (chosen == nullptr) return refuse_overloads(table, context_, args, false);
    TabiError* error = run(*chosen, nullptr, nullptr, args, results);
    const auto is_aligned = [](Slot slot) { return slot->options.alignment != 0; };
    if (error != nullptr || !any_slot(args_of(*chosen), is_aligned)) return error;
    Table rest = table;
    rest.overloads = chosen + 1;
    rest.overload_count -= static_cast<u32>(rest.overloads - table.overloads);
    const size_t own = std::exchange(scratch_bytes_, 0);
    TabiValue others;
    const Ref<TabiError> unfit(run_overloads(rest, args, others));
    if (unfit || own > scratch_bytes_) scratch_bytes_ = own;
    return nullptr;
  }

  // One signature on the way to the callee.
  struct Level {
    i64* values;
    const TabiValue* args;
    bool is_last;  // so it is the one that makes the Outs
  };

  static void fill(TensorSpec& spec, Slot slot, const TabiValue& cell) {
    if (slot->kind == Kind::scalar) spec.dtype_ = slot->dtype;
    if (slot->kind == Kind::array) {
      const DLTensor& t = *cell.as.tensor;
      const int rank = t.ndim > 0 ? t.ndim : 0;
      spec.shape_.assign(t.shape, t.shape + rank);
      spec.strides_.assign(t.strides, t.strides + rank);
      spec.dtype_ = t.dtype;
      spec.device_ = t.device;
      spec.rank_ = t.ndim;
      spec.alignment_ = t.byte_offset != 0 ? static_cast<u32>(t.byte_offset) : 1;
    }
    if (!has_items(slot->kind)) return;
    if (cell.kind == TABI_LIST) spec.length_ = static_cast<i64>(cell.as.list->size);
    spec.items_ = specs_of(slot, cell);
    for (u32 i = 0; is_keyed(slot->kind) && i < slot.size(); ++i)
      spec.keys_.emplace_back(slot[i].name());
  }

  static TabiValue item_of(const TabiValue& cell, size_t i) {
    if (cell.kind == TABI_DICT) return cell.as.list->items[1];
    return cell.kind == TABI_LIST && i < cell.as.list->size ? cell.as.list->items[i] : TabiValue{};
  }

  // `inner` is what the signatures nearer the callee say.
  TabiError* describe(Slot slot, const Level& level, const TabiValue& inner, TabiValue& out,
                      const Path& path, bool is_out = false) {
    out = {};
    is_out = is_out || slot->out;
    if (slot->kind == Kind::array) return array(slot, level, inner, out, path, is_out);
    if (!has_items(slot->kind)) return nullptr;

    const bool is_fixed = is_record(slot->kind) || is_out;
    const bool is_known = is_fixed || inner.kind == TABI_LIST;
    const size_t size =
        is_fixed ? out_size(slot, level.args) : (is_known ? inner.as.list->size : 1);
    if (inner.kind == TABI_LIST && inner.as.list->size != size) {
      return refuse_at(ErrorCode::arity, Text() << path,
                       Text() << "is declared with " << Count{size, "item"}
                              << ", but the callee would give " << inner.as.list->size);
    }
    TabiValue* items =
        arena_.container(out, is_known ? TABI_LIST : TABI_DICT, 0, is_known ? size : 2);
    if (items == nullptr) return no_memory();
    if (!is_known) *items++ = {};
    for (size_t i = 0; i < size; ++i) {
      const Trail trail{path.trail, {slot, i}, nullptr};
      if (TabiError* error = describe(slot.item(i), level, item_of(inner, i), items[i],
                                      {path.label, &trail}, is_out))
        return error;
    }
    return nullptr;
  }

  TabiError* array(Slot slot, const Level& level, const TabiValue& inner, TabiValue& out,
                   const Path& path, bool is_out) {
    const size_t room = slot.size() + (slot->any_rank ? size_t{max_rank} : 0);
    auto* t = arena_.take<DLTensor>();
    i64* shape = arena_.take<i64>(2 * room);
    if (t == nullptr || shape == nullptr) return no_memory();
    const bool is_known = describe_result(slot, level.values, shape, *t);
    t->device = result_device(slot, context_, level.args);
    set_pointer(out, TABI_TENSOR, 0, t);
    if (TabiError* error = is_out && is_known ? check_new_array(slot, *t) : nullptr)
      return refuse_new_array(path, error);
    const DLTensor* more = inner.kind == TABI_TENSOR ? inner.as.tensor : nullptr;
    if (TabiError* error = more != nullptr ? merge(slot, *t, *more, path) : nullptr) return error;

    t->byte_offset = alignment_of(slot->options, t->dtype);
    if (more != nullptr && more->byte_offset > t->byte_offset) t->byte_offset = more->byte_offset;
    i64* strides = shape + room;
    if (!is_out || !is_known || !level.is_last) {
      describe_strides(slot, level.values, *t, strides);
    } else if (!slot.has_own_layout() || element_count(*t) == 0) {
      row_major_strides(t->shape, t->ndim, strides);
    } else if (TabiError* error = choose_strides(slot, *t, level.values, strides)) {
      return refuse_new_array(path, error);
    }
    t->strides = strides;
    return more != nullptr && more->ndim == t->ndim ? merge_strides(slot, *t, *more, path)
                                                    : nullptr;
  }

  // Those that the slot fixes for an array that the callee returns, and -1 for the others.
  TABI_SMALL static void describe_strides(Slot slot, const i64* values, const DLTensor& t,
                                          i64* strides) {
    if (slot->options.layout == Layout::row_major)
      return row_major_strides(t.shape, t.ndim, strides);
    const Pattern pattern = pattern_of(slot);
    for (int axis = 0; axis < t.ndim; ++axis) strides[axis] = -1;
    if (slot->options.layout == Layout::inner_contiguous && t.ndim > 0) strides[t.ndim - 1] = 1;
    if (pattern.has_order && shape_defect(t) == Defect::none)
      ordered_strides(pattern, t.shape, strides);
    for (u32 i = 0;
         pattern.has_strides && t.ndim >= static_cast<int>(least_rank(slot)) && i < pattern.count;
         ++i) {
      const Axis& stride = pattern.strides[i];
      if (i == pattern.variadic) continue;
      const Partial value = stride.terms.count == 0
                                ? known_as(stride.constant)
                                : evaluate(slot.table->expression(stride), values);
      if (value.is_known() && value.undefined == Undefined::no)
        strides[pattern.axis_in(t, i)] = value.known;
    }
  }

  TABI_SMALL static TabiError* merge(Slot slot, DLTensor& t, const DLTensor& more,
                                     const Path& path) {
    t.device = more.device;
    if (t.dtype.bits == 0) t.dtype = more.dtype;
    if (t.ndim < 0) t.ndim = more.ndim, t.shape = more.shape;
    // A signless callee's integers differ in their sign alone.
    const bool same_type =
        more.dtype.bits == 0 || DType(t.dtype) == more.dtype ||
        (is_integer(t.dtype) && is_integer(more.dtype) && t.dtype.bits == more.dtype.bits);
    bool same_shape = more.ndim < 0 || t.ndim == more.ndim;
    for (int axis = 0; t.ndim == more.ndim && axis < t.ndim; ++axis) {
      if (t.shape[axis] < 0) t.shape[axis] = more.shape[axis];
      same_shape = same_shape && (more.shape[axis] < 0 || t.shape[axis] == more.shape[axis]);
    }
    if (same_type && same_shape) return nullptr;
    return refuse_at(same_type ? ErrorCode::shape : ErrorCode::type, Text() << path,
                     Text() << "is declared as " << slot << ", here " << DTypeText{t.dtype}
                            << Numbers{t.shape, t.ndim} << ", but the callee would give "
                            << DTypeText{more.dtype} << Numbers{more.shape, more.ndim});
  }

  // A stride means nothing on an axis of 1, nor in an empty array.
  TABI_SMALL static TabiError* merge_strides(Slot slot, const DLTensor& t, const DLTensor& more,
                                             const Path& path) {
    const bool is_full = for_all(t.ndim, [&t](int axis) { return t.shape[axis] > 0; });
    for (int axis = 0; axis < t.ndim; ++axis) {
      if (more.strides[axis] == -1) continue;
      const i64 own = std::exchange(t.strides[axis], more.strides[axis]);
      if (own == -1 || own == more.strides[axis] || t.shape[axis] == 1 || !is_full) continue;
      return refuse_at(ErrorCode::layout, Text() << path,
                       Text() << "is declared as " << slot << ", but the callee would give strides "
                              << Numbers{more.strides, more.ndim});
    }
    return nullptr;
  }

  const TabiContext* context_;
  size_t scratch_bytes_ = 0;
  Arena arena_;
};

TABI_API Result<std::vector<TensorSpec>> infer(const Table& declared, const Bound& bound,
                                               const TabiContext* context, const TabiValue& args) {
  Inference inference(context);
  TabiValue results;
  if (TabiError* error = inference.run(declared, bound, args, results)) return Failure{error};
  return guarded(
      [&]() -> Result<std::vector<TensorSpec>> {
        return Inference::specs_of(results_of(declared), results);
      },
      [&](TabiError* error) { return failure_in(bound.callee, error); });
}

TABI_API Result<size_t> scratch_bytes(const Table& declared, const Bound& bound,
                                      const TabiContext* context, const TabiValue& args) {
  Inference inference(context);
  TabiValue results;
  if (TabiError* error = inference.run(declared, bound, args, results)) return Failure{error};
  return inference.scratch_bytes();
}

}  // namespace tabi::inline v3::detail
