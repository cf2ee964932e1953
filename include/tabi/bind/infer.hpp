// `infer`: checks arguments against each signature on the way to a callee, and gathers what those
// say of the results. Nothing is called, and no data is read.
#pragma once

#include <vector>

#include "tabi/bind/entries.hpp"
#include "tabi/call/tensor_spec.hpp"
#include "tabi/check/check.hpp"
#include "tabi/core/callee.hpp"

namespace tabi::inline v2::detail {

// `args` is the list for `declared`, which `bound` has. Errors start with the callee's name.
TABI_COLD_API Result<std::vector<TensorSpec>> infer(const Table& declared, const Bound& bound,
                                                    const TabiContext* context,
                                                    const TabiValue& args);

}  // namespace tabi::inline v2::detail

#ifdef TABI_DEFINITIONS

#include "tabi/call/result_shape.hpp"
#include "tabi/core/arena.hpp"

namespace tabi::inline v2::detail {

// Results travel back as cells, so that an Adapter can reorder them: a tensor with no data for an
// array, a list for a record, a list of one item for an open container, and null for the rest.
class Inference {
 public:
  explicit Inference(const TabiContext* context) : context_(context) {}

  // `own` and `adapter` are as in Bound.
  TABI_SMALL TabiError* run(const Table& table, const Table* own, const AdapterHead* adapter,
                            const TabiValue& args, TabiValue& results) {
    i64* values = arena_.take<i64>(table.sizes.symbols);
    if (values == nullptr) return no_memory();
    const Side side{"args", Role::argument, args_of(table), &args, false};
    if (TabiError* error = check_sides({&side, 1}, context_, values)) return error;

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
                   << args_of(*adapter->offered_table),
            "args");
      }
      if (TabiError* error = run(*adapter->offered_table, nullptr, adapter->next, sent, received))
        return error;
      if (!adapter->translate(*adapter, true, received, inner, arena_)) inner = {};
    }
    return describe(results_of(table), values, args.as.list->items, inner, results,
                    {"results", nullptr});
  }

  TABI_SMALL static TensorSpec spec_of(Slot slot, const TabiValue& cell) {
    TensorSpec spec;
    if (slot->kind == Kind::scalar) spec.dtype_ = slot->dtype;
    if (slot->kind == Kind::array) {
      const DLTensor& t = *cell.as.tensor;
      spec = {t.dtype, {t.shape, t.shape + (t.ndim > 0 ? t.ndim : 0)}, t.device};
      spec.rank_ = t.ndim;
    }
    for (u32 i = 0; has_items(slot->kind) && i < slot.size(); ++i) {
      spec.items_.push_back(spec_of(slot[i], cell.as.list->items[i]));
    }
    return spec;
  }

 private:
  // `inner` is what the signatures nearer the callee say.
  TABI_SMALL TabiError* describe(Slot slot, const i64* values, const TabiValue* args,
                                 const TabiValue& inner, TabiValue& out, const Path& path,
                                 bool is_out = false) {
    out = {};
    is_out = is_out || slot->out;
    if (has_items(slot->kind)) {
      TabiValue* items = arena_.container(out, TABI_LIST, 0, slot.size());
      if (items == nullptr) return no_memory();
      const bool alike = inner.kind == TABI_LIST && inner.as.list->size == slot.size();
      for (u32 i = 0; i < slot.size(); ++i) {
        const Trail trail{path.trail, {slot, i}, nullptr};
        if (TabiError* error =
                describe(slot[i], values, args, alike ? inner.as.list->items[i] : TabiValue{},
                         items[i], {path.label, &trail}, is_out))
          return error;
      }
      return nullptr;
    }
    if (slot->kind != Kind::array) return nullptr;
    auto* t = arena_.take<DLTensor>();
    i64* shape = arena_.take<i64>(slot.size() + (slot->any_rank ? size_t{max_rank} : 0));
    if (t == nullptr || shape == nullptr) return no_memory();
    const bool is_known = describe_result(slot, values, shape, *t);
    t->device = result_device(slot, context_, args);
    set_pointer(out, TABI_TENSOR, 0, t);
    if (TabiError* error = is_out && is_known ? check_new_array(slot, *t) : nullptr)
      return refuse_new_array(path, error);
    return inner.kind == TABI_TENSOR ? merge(slot, *t, *inner.as.tensor, path) : nullptr;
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

  const TabiContext* context_;
  Arena arena_;
};

TABI_COLD_API Result<std::vector<TensorSpec>> infer(const Table& declared, const Bound& bound,
                                                    const TabiContext* context,
                                                    const TabiValue& args) {
  if (&bound.callee.abi() == &no_function) return Failure{unbound()};
  Inference inference(context);
  TabiValue results;
  if (TabiError* error = inference.run(declared, bound.own, bound.adapter, args, results))
    return blame(bound.callee, error);
  return guarded(
      [&]() -> Result<std::vector<TensorSpec>> {
        return Inference::spec_of(results_of(declared), results).items();
      },
      [&](TabiError* error) { return blame(bound.callee, error); });
}

}  // namespace tabi::inline v2::detail

#endif
