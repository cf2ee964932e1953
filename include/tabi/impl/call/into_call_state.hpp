#pragma once

#include <utility>

#include "tabi/call/into_call.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/core/arena.hpp"
#include "tabi/core/overlap.hpp"

namespace tabi::inline v3::detail {

// It offers the callee each output that is safe to write directly, and copies the other results
// once all are known to fit.
class IntoCall {
 public:
  IntoCall(const Table& table, const TabiContext* context, const TabiValue* outputs)
      : table_(table), context_(context), outputs_(outputs, results_of(table).size()) {}

  TABI_OUTLINE TabiError* call(const TabiFunction& function, const TabiValue* args,
                               InPlaceArgs::Needs needs) {
    TabiValue results;
    if (TabiError* error = offer(function, args, needs, results)) return error;
    if (TabiError* error = function.call(function.state, context_, args, args_of(table_).size(),
                                         results.as.list->items, results.as.list->size)) {
      return error;
    }
    const ResultGuard guard(&results, 1);
    return finish(results);
  }

  // Checks the call, and makes `results` the list of cells for the callee.
  TabiError* offer(const TabiFunction& function, const TabiValue* args, InPlaceArgs::Needs needs,
                   TabiValue& results) {
    if (TabiError* error = check_results(table_, context_, args, outputs_.cell(), Role::output))
      return error;
    flags_ = function.flags;
    args_ = args;
    in_place_ = InPlaceArgs(needs);
    if (!outputs_memory_.build(outputs_.data(), outputs_.size(), arena_)) return no_memory();
    return offer(outputs_.cell(), results, false);
  }

  // Refuses an output that is not on offer in `result`; or with `taken`, that the callee has not
  // taken.
  TABI_SMALL TabiError* require_direct(const TabiValue& result, const TabiValue& output,
                                       bool taken) const {
    for (size_t i = 0; output.kind == TABI_LIST && i < output.as.list->size; ++i) {
      const bool is_there = result.kind == TABI_LIST && i < result.as.list->size;
      if (TabiError* error = require_direct(is_there ? result.as.list->items[i] : TabiValue{},
                                            output.as.list->items[i], taken))
        return error;
    }
    if (output.kind != TABI_TENSOR) return nullptr;
    if (TabiError* error = taken && result.kind == TABI_TENSOR
                               ? require_alike(*result.as.tensor, output)
                               : nullptr)
      return error;
    if (element_count(*output.as.tensor) == 0) return nullptr;
    if (taken ? result.kind == TABI_TENSOR && is_same_view(*result.as.tensor, *output.as.tensor)
              : result.flags != 0)
      return nullptr;
    const Footprint own = footprint_of(*output.as.tensor);
    const bool overlaps =
        outputs_memory_.has_several(own) || !are_apart_from(own, args_, args_of(table_).size());
    return refuse(overlaps ? ErrorCode::access : ErrorCode::layout, output,
                  Text() << "would need a copy, which a prepared call does not make, because "
                         << (overlaps ? "it overlaps another array of the call"
                                      : "the callee cannot write to it as it lies"));
  }

  // Of an output that is a tensor. What is not known of the result is as in a TensorSpec.
  TABI_SMALL TabiError* require_alike(const DLTensor& result, const TabiValue& output) const {
    const DLTensor& t = *output.as.tensor;
    const bool has_type = result.dtype.bits == 0 || DType(result.dtype) == t.dtype;
    if (has_type && (result.ndim < 0 ||
                     (result.ndim == t.ndim && for_all(
                                                   t.ndim,
                                                   [&](int axis) {
                                                     return result.shape[axis] < 0 ||
                                                            result.shape[axis] == t.shape[axis];
                                                   }))))
      return nullptr;
    return refuse(ErrorCode::shape, output,
                  Text() << "must be like the result, " << TensorType{result});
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

  TabiError* offer(const TabiValue& output, TabiValue& result, bool in_place) {
    set_null(result);
    in_place = in_place || (output.flags & TABI_IN_PLACE) != 0;
    if (output.kind == TABI_TENSOR) return offer_tensor(output, result, in_place);
    if (output.kind != TABI_LIST) return nullptr;
    TabiValue* items = arena_.container(result, TABI_LIST, TABI_DESTINATION, output.as.list->size);
    if (items == nullptr) return no_memory();
    for (size_t i = 0; i < output.as.list->size; ++i) {
      if (TabiError* error = offer(output.as.list->items[i], items[i], in_place)) return error;
    }
    return nullptr;
  }

  // A buffer that shares memory with anything else in the call is not offered, unless that is what
  // the caller asked for and no element moves. Only a function with an Out has said, by its
  // Writable argument, that it can also lengthen that.
  TabiError* offer_tensor(const TabiValue& output, TabiValue& result, bool in_place) {
    DLTensor& t = *output.as.tensor;
    const Footprint own = footprint_of(t);
    if (in_place) {
      if (!in_place_.note(table_, args_, arena_)) return no_memory();
      if (const char* obstacle = in_place_.obstacle(t)) {
        return refuse(
            ErrorCode::access, output,
            Text() << "is in_place, so it must also be one Writable argument, found " << obstacle);
      }
    }
    const bool takes_strides = (flags_ & TABI_FUNCTION_WRITES_IN_PLACE) != 0;
    if (!(takes_strides || is_row_major(t)) || outputs_memory_.has_several(own)) return nullptr;
    if (in_place ? in_place_.lines_up(t, takes_strides) : is_apart_from_args(own)) {
      set_pointer(result, TABI_NULL, in_place ? TABI_IN_PLACE : TABI_DESTINATION, &t);
    } else if ((flags_ & TABI_FUNCTION_MAY_ALIAS) != 0) {
      set_pointer(result, TABI_NULL, TABI_ALIASED, &t);
    }
    return nullptr;
  }

  // The arguments are sorted only for the sake of many outputs.
  bool is_apart_from_args(Footprint range) {
    const size_t count = args_of(table_).size();
    if (++searches_ < 3) return are_apart_from(range, args_, count);
    if (searches_ == 3) has_index_ = args_memory_.build(args_, count, arena_);
    return has_index_ && args_memory_.find(range) == nullptr;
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
    if (output.kind == TABI_TENSOR && (result.as.tensor == output.as.tensor ||
                                       is_same_view(*result.as.tensor, *output.as.tensor)))
      return nullptr;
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

  // The output fits its slot, so the message leaves that out.
  TABI_COLD TabiError* refuse(ErrorCode code, const TabiValue& output, const Text& cause,
                              Slot slot = {}) const {
    const Side side{"into", Role::output, results_of(table_), &outputs_.cell()};
    Text path;
    print_path(path, side, side.slot, *side.cell, {&output, slot.node, 0});
    if (!cause.complete()) return no_memory();
    return refuse_at(code, path, Text() << cause.view() << "; got " << Summary{output});
  }

  TABI_COLD TabiError* refuse(Slot slot, const TabiValue& result, const TabiValue& output) const {
    Text cause;
    cause << "must be like the result, " << Summary{result}
          << (result.kind == TABI_DICT ? ", with the same keys" : "")
          << (result.kind == TABI_NULL ? ", so give null where one may be absent" : "");
    return refuse(ErrorCode::shape, output, cause, slot);
  }

  const Table& table_;
  const TabiContext* context_;
  const Cells outputs_;
  const TabiValue* args_ = nullptr;
  InPlaceArgs in_place_{InPlaceArgs::Needs::nothing};
  MemoryIndex args_memory_;
  MemoryIndex outputs_memory_;
  size_t searches_ = 0;  // among the arguments
  bool has_index_ = false;
  u64 flags_ = 0;  // the callee's
  Move* moves_ = nullptr;
  Arena arena_;
};

}  // namespace tabi::inline v3::detail
