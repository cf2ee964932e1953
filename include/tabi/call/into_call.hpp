// Calls that put their results in the caller's own buffers.
#pragma once

#include <utility>

#include "tabi/check/check.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/copy.hpp"
#include "tabi/core/overlap.hpp"

namespace tabi::inline v2::detail {

// In a tree of outputs, the place for a result that holds no array. It never crosses the ABI.
struct Assignment {
  enum : u16 { kind = 0x100 };

  void* target;
  bool (*assign)(void* target, const TabiValue& result);  // false when memory runs out
};

// Makes `out` a row-major copy of `t` on the same device.
inline TabiError* duplicate(Cell& out, const Context& context, const DLTensor& t) {
  const DLTensor like = blank_tensor(host_can_read(t.device) ? cpu() : t.device, t.dtype,
                                     {t.shape, static_cast<size_t>(t.ndim)});
  if (TabiError* error = allocate(out, context, like, host_alignment)) return error;
  return copy_tensor(context, t, *out.raw().as.tensor);
}

// `function` is checked, and has the signature `table`.
TABI_API TabiError* call_into(const TabiFunction& function, const Table& table,
                              const TabiContext* context, const TabiValue* args,
                              const TabiValue* outputs);

// The end of such a call: puts `results` in the outputs, and releases them.
TABI_API TabiError* deliver(const Table& table, const TabiContext* context, TabiValue* results,
                            const TabiValue* outputs);

// Of a result that holds no array, unless its output is null. False when memory runs out.
TABI_INLINE bool assign(const TabiValue& result, const TabiValue& output) {
  const auto* assignment = static_cast<const Assignment*>(output.as.record);
  return output.kind == TABI_NULL || assignment->assign(assignment->target, result);
}

#ifdef TABI_DEFINITIONS

// It offers the callee each output that is safe to write directly, and copies the other results
// once all are known to fit.
class IntoCall {
 public:
  IntoCall(const Table& table, const TabiContext* context, const TabiValue* outputs)
      : table_(table), context_(context), outputs_(outputs, results_of(table).size()) {}

  TABI_OUTLINE TabiError* call(const TabiFunction& function, const TabiValue* args) {
    const size_t arg_count = args_of(table_).size();
    if (TabiError* error = check_results(table_, context_, args, outputs_.cell(), Role::output)) {
      return error;
    }
    in_place_ = (function.flags & TABI_FUNCTION_WRITES_IN_PLACE) != 0;
    if (TabiError* error = in_place_ ? refuse_self_overlap() : nullptr) return error;
    TabiValue results;
    knows_args_ = args_memory_.build(args, arg_count, arena_);
    if (!outputs_memory_.build(outputs_.data(), outputs_.size(), arena_) ||
        !offer(outputs_.cell(), results)) {
      return no_memory();
    }
    if (TabiError* error = function.call(function.state, context_, args, arg_count,
                                         results.as.list->items, results.as.list->size)) {
      return error;
    }
    const ResultGuard guard(&results, 1);
    return finish(results);
  }

  TabiError* deliver(TabiValue* results) {
    const ResultGuard guard(results, outputs_.size());
    if (!outputs_memory_.build(outputs_.data(), outputs_.size(), arena_)) return no_memory();
    return finish(Cells(results, outputs_.size()).cell());
  }

 private:
  // Nothing is copied until all is known to fit.
  TabiError* finish(const TabiValue& results) {
    if (TabiError* error = plan(results_of(table_), results, outputs_.cell())) return error;
    return guarded([this] { return copy(); });
  }

  struct Move {
    TabiValue from;
    const TabiValue* to;
    Move* next;
  };

  TabiError* refuse_self_overlap() const {
    const TabiValue* bad = nullptr;
    each_tensor(outputs_.data(), outputs_.size(), [&bad](const TabiValue& cell) {
      return !may_overlap_itself(*cell.as.tensor) || (bad = &cell, false);
    });
    if (bad == nullptr) return nullptr;
    const Side side{"into", Role::output, results_of(table_), &outputs_.cell()};
    Text path;
    const Slot slot = print_path(path, side, side.slot, *side.cell, {bad, nullptr, 0});
    Text cause;
    describe_self_overlap(cause, *bad->as.tensor);
    return refuse_value(ErrorCode::layout, path, cause, slot, *bad);
  }

  // A buffer that shares memory with anything else in the call is not offered.
  bool offer(const TabiValue& output, TabiValue& result) {
    set_null(result);
    if (output.kind == TABI_TENSOR) {
      DLTensor& t = *output.as.tensor;
      const Footprint own = footprint_of(t);
      if (knows_args_ && (is_row_major(t) || in_place_) && args_memory_.find(own) == nullptr &&
          !outputs_memory_.has_several(own)) {
        set_pointer(result, TABI_NULL, TABI_DESTINATION, &t);
      }
    }
    if (output.kind != TABI_LIST) return true;
    TabiValue* items = arena_.container(result, TABI_LIST, TABI_DESTINATION, output.as.list->size);
    for (size_t i = 0; items != nullptr && i < output.as.list->size; ++i) {
      if (!offer(output.as.list->items[i], items[i])) return false;
    }
    return items != nullptr;
  }

  static bool is_alike(const TabiValue& result, const TabiValue& output) {
    if (output.kind == Assignment::kind) return true;
    if (result.kind != output.kind) return false;
    if (result.kind == TABI_TENSOR) {
      return DType(result.as.tensor->dtype) == output.as.tensor->dtype &&
             same_shape(*result.as.tensor, *output.as.tensor);
    }
    if (result.as.list->size != output.as.list->size) return false;
    for (size_t i = 0; result.kind == TABI_DICT && i < result.as.list->size; i += 2) {
      if (string_in(result.as.list->items[i]) != string_in(output.as.list->items[i])) return false;
    }
    return true;
  }

  TabiError* plan(Slot slot, const TabiValue& result, const TabiValue& output) {
    if (output.kind == TABI_NULL) return nullptr;
    if (!is_alike(result, output)) return refuse(slot, result, output);
    if (is_container(output)) {
      const size_t step = output.kind == TABI_DICT ? 2 : 1;
      for (size_t i = step - 1; i < output.as.list->size; i += step) {
        if (TabiError* error =
                plan(slot.item(i), result.as.list->items[i], output.as.list->items[i])) {
          return error;
        }
      }
      return nullptr;
    }
    const bool in_place = output.kind == TABI_TENSOR && (result.flags & TABI_DESTINATION) != 0 &&
                          address_of(*result.as.tensor) == address_of(*output.as.tensor);
    if (in_place) return nullptr;
    auto* move = arena_.take<Move>();
    if (move == nullptr) return no_memory();
    *move = {result, &output, std::exchange(moves_, move)};
    return output.kind == TABI_TENSOR ? stage(move->from) : nullptr;
  }

  // A result may be an argument that is also an output, and must not be overwritten before it is
  // read.
  TabiError* stage(TabiValue& result) {
    const DLTensor& t = *result.as.tensor;
    if (outputs_memory_.find(footprint_of(t)) == nullptr) return nullptr;
    Cell staged;
    if (TabiError* error = duplicate(staged, from_abi(context_), t)) return error;
    return arena_.hold(std::move(staged), result) ? nullptr : no_memory();
  }

  TabiError* copy() const {
    for (const Move* move = moves_; move != nullptr; move = move->next) {
      if (move->to->kind == Assignment::kind) {
        if (!assign(move->from, *move->to)) return no_memory();
      } else if (TabiError* error =
                     copy_tensor(from_abi(context_), *move->from.as.tensor, *move->to->as.tensor)) {
        return error;
      }
    }
    return nullptr;
  }

  TABI_COLD TabiError* refuse(Slot slot, const TabiValue& result, const TabiValue& output) const {
    const Side side{"into", Role::output, results_of(table_), &outputs_.cell()};
    Text path;
    print_path(path, side, side.slot, *side.cell, {&output, slot.node, 0});
    Text cause;
    cause << "must be like the result, " << Summary{result}
          << (result.kind == TABI_DICT ? ", with the same keys" : "")
          << (result.kind == TABI_NULL ? ", so give null where one may be absent" : "");
    return refuse_value(ErrorCode::shape, path, cause, slot, output);
  }

  const Table& table_;
  const TabiContext* context_;
  const Cells outputs_;
  MemoryIndex args_memory_;
  MemoryIndex outputs_memory_;
  bool knows_args_ = false;
  bool in_place_ = false;  // the callee takes offers with any strides
  Move* moves_ = nullptr;
  Arena arena_;
};

TABI_API TabiError* call_into(const TabiFunction& function, const Table& table,
                              const TabiContext* context, const TabiValue* args,
                              const TabiValue* outputs) {
  return IntoCall(table, context, outputs).call(function, args);
}

TABI_API TabiError* deliver(const Table& table, const TabiContext* context, TabiValue* results,
                            const TabiValue* outputs) {
  return IntoCall(table, context, outputs).deliver(results);
}

#endif

}  // namespace tabi::inline v2::detail
