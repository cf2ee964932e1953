// A call of an operator, whose outputs lie in the host's own memory.
#pragma once

#include <utility>

#include <optional>

#include "tabi/check/pattern.hpp"
#include "tabi/core/threads.hpp"
#include "tabi/hosts/arguments.hpp"
#include "tabi/impl/call/result_shape.hpp"

namespace tabi::inline v3::detail {

// A host's side of a call. The arrays of one list come in order.
class HostOutputs {
 public:
  // Sets the data of `t`, which has all else.
  virtual TabiError* allocate(size_t output, size_t item, DLTensor& t) = 0;
  // Describes an array that the host has made before the call, if it makes them so.
  virtual bool find(size_t /*output*/, size_t /*item*/, DLTensor& /*t*/) { return false; }
  // Takes a number or a row-major array that the kernel has returned. False if it must be copied.
  virtual bool adopt(size_t /*output*/, const TabiValue& /*result*/) { return false; }
  // The arguments fit. The kernel may have run by now, unless the call is Check::first.
  virtual void accepted() {}

 protected:
  ~HostOutputs() = default;
};

// Gives a dense array the strides of its slot's AxisOrder, if that has one. False when memory runs
// out.
inline bool order_axes(Slot slot, DLTensor& t, Arena& arena) {
  if (!has_axis_order(slot) || static_cast<u32>(t.ndim) != slot.size()) return true;
  t.strides = arena.take<i64>(slot.size());
  if (t.strides != nullptr) ordered_strides(pattern_of(slot), t.shape, t.strides);
  return t.strides != nullptr;
}

// The context of a host's call. It is short unless the kernel needs more.
struct HostContext : TabiContextEx2 {
  explicit HostContext(DLDevice device = {}) : TabiContextEx2(to_abi({.device = device})) {}

  template <class Pool>
  void lend_threads(int count, Pool pool) {
    threads = &threads_.emplace(count > 1 ? count : 1, std::move(pool));
    base.struct_size = sizeof(TabiContextEx2);
  }
  void lend_workspace(TabiWorkspace memory) {
    workspace = memory;
    base.struct_size = sizeof(TabiContextEx2);
  }

 private:
  std::optional<Threads> threads_;
};

// The kernel writes each Out straight to the host's memory, if that has a layout which it takes.
// All other results are copied there, unless the host adopts them.
class HostCall {
 public:
  // The callee checks the arguments in any case. The host does so beforehand to size the Outs, or
  // to act before the kernel does; or else only once the callee has declined a tentative call.
  enum class Check : bool { if_declined, first };

  HostCall(const HostOp& op, const TabiContext& context, HostOutputs& outputs, Arena& arena)
      : op_(op),
        root_(results_of(op.table())),
        context_(context),
        outputs_(outputs),
        arena_(arena),
        args_(op, op.target().plan, arena) {}

  // The error starts with the function's name.
  TABI_INLINE TabiError* run(TabiValue* inputs, Check check) && noexcept {
    TabiError* error = guarded([&]() TABI_INLINE_LAMBDA { return call(inputs, check); });
    return error != nullptr ? failure_in(op_.target().original, error).error : nullptr;
  }

 private:
  struct Offer {
    DLTensor tensor;
    Offer* next;
  };

  TABI_INLINE TabiError* call(TabiValue* inputs, Check check) {
    if (TabiError* error = args_.read(&context_, inputs)) return error;
    results_ = arena_.take<TabiValue>(root_.size());
    if (results_ == nullptr) return no_memory();
    if (check == Check::if_declined) {
      TabiError* error = lay_out_all();
      if (error == nullptr) error = try_call();
      if (error != TABI_DECLINED) return outputs_.accepted(), finish(error, op_.returned_count());
    }
    if (TabiError* error = args_.check(&context_)) return error;
    if (TabiError* error = lay_out_all()) return error;
    outputs_.accepted();
    if (TabiError* error = try_call(); error != TABI_DECLINED)
      return finish(error, op_.returned_count());
    for (u32 i = op_.returned_count(); i < root_.size(); ++i) offer(results_[i]);
    return finish(invoke(0), root_.size());
  }

  TABI_INLINE TabiError* try_call() {
    if (op_.target().tentative == nullptr) return TABI_DECLINED;
    return invoke(op_.has_outs() ? TABI_TENTATIVE_INTO : TABI_TENTATIVE);
  }

  TABI_INLINE TabiError* invoke(size_t tentative) {
    const TabiFunction& function = op_.target().callee.abi();
    return function.call(function.state, &context_, args_.cells(),
                         args_of(op_.table()).size() + tentative, results_, root_.size());
  }

  // Gives the host the first `count` results. The kernel has written the others in place.
  TABI_INLINE TabiError* finish(TabiError* error, u32 count) {
    if (error != nullptr || count == 0) return error;
    const ResultGuard guard(results_, count);
    return each_item(root_, 0, 0, {results_, count}, &HostCall::deliver);
  }

  // Calls `visit(slot, output, item, cell)` on each item of a list of results, until one fails.
  template <class Visit>
  TABI_INLINE TabiError* each_item(Slot slot, size_t output, size_t item, const TabiList& list,
                                   const Visit& visit) {
    const bool is_list = slot->kind == Kind::list_of;
    for (size_t i = 0; i < list.size; ++i) {
      if (TabiError* error =
              (this->*visit)(slot.item(i), output, is_list ? i : item, list.items[i]))
        return error;
      if (!is_list) output += op_.operand_count(slot[i]);
    }
    return nullptr;
  }

  // Each Out gets the host's array, as a tentative call takes it. Before the check this gives
  // TABI_DECLINED if the host has none.
  TABI_INLINE TabiError* lay_out_all() {
    last_ = &offers_;
    return each_item(root_, 0, 0, {results_, root_.size()}, &HostCall::lay_out);
  }

  TABI_INLINE TabiError* lay_out(Slot slot, size_t output, size_t item, TabiValue& cell) {
    if (has_items(slot->kind)) return lay_out_items(slot, output, item, cell);
    if (slot->kind != Kind::array || !op_.outputs()[output].is_out) return set_null(cell), nullptr;
    auto* made = arena_.take<Offer>();
    if (made == nullptr) return no_memory();
    made->next = nullptr;
    *std::exchange(last_, &made->next) = made;
    DLTensor& t = made->tensor;
    set_pointer(cell, TABI_TENSOR, 0, &t);
    if (args_.values() == nullptr)
      return !slot.has_own_layout() && outputs_.find(output, item, t) ? nullptr : TABI_DECLINED;
    i64* shape = arena_.take<i64>(slot.size() + (slot->any_rank ? size_t{max_rank} : 0));
    if (shape == nullptr) return no_memory();
    describe_result(slot, args_.values(), shape, t);
    t.device = result_device(slot, &context_, args_.cells());
    return allocate(slot, output, item, t);
  }

  TABI_OUTLINE TabiError* lay_out_items(Slot slot, size_t output, size_t item, TabiValue& cell) {
    if (slot->kind == Kind::list_of &&
        args_.cells()[sole_list(args_of(op_.table()))].kind != TABI_LIST) {
      return TABI_DECLINED;  // as the check will
    }
    const bool is_out = op_.operand_count(slot) != 0 && op_.outputs()[output].is_out;
    if (arena_.container(cell, TABI_LIST, is_out ? 0 : u32{TABI_DESTINATION},
                         out_size(slot, args_.cells())) == nullptr)
      return no_memory();
    return each_item(slot, output, item, *cell.as.list, &HostCall::lay_out);
  }

  // Turns the host's arrays into offers, which a callee that is not tentative may pass over.
  static void offer(TabiValue& cell) {
    if (cell.kind == TABI_NULL) return;
    cell.flags = TABI_DESTINATION;
    if (cell.kind == TABI_TENSOR) cell.kind = TABI_NULL;
    for (size_t i = 0; cell.kind == TABI_LIST && i < cell.as.list->size; ++i)
      offer(cell.as.list->items[i]);
  }

  TabiError* allocate(Slot slot, size_t output, size_t item, DLTensor& t) {
    TabiError* error = check_new_array(slot, t);
    // HostOp has seen to a slot that has one element type.
    if (error == nullptr && slot.choice_count() != 1 && !op_.host().has(t.dtype)) {
      error = fail(ErrorCode::type,
                   Text() << op_.host().name << " has no element type " << DTypeText{t.dtype});
    }
    if (error == nullptr && op_.host().has_axis_orders && !order_axes(slot, t, arena_))
      error = no_memory();
    if (error == nullptr) error = outputs_.allocate(output, item, t);
    return error != nullptr ? refuse_new_array({op_.outputs()[output].path.c_str(), nullptr}, error)
                            : nullptr;
  }

  TabiError* deliver(Slot slot, size_t output, size_t item, TabiValue& cell) {
    if (slot->kind == Kind::list_of && cell.as.list->size != out_size(slot, args_.cells())) {
      return refuse_at(ErrorCode::arity, Text() << op_.outputs()[output].path,
                       Text() << "must have " << Count{out_size(slot, args_.cells()), "item"}
                              << ", found " << cell.as.list->size);
    }
    if (has_items(slot->kind))
      return each_item(slot, output, item, *cell.as.list, &HostCall::deliver);
    if (slot->kind == Kind::null) return nullptr;
    if (slot->kind == Kind::scalar)
      return outputs_.adopt(output, cell) ? nullptr : deliver_number(slot, output, cell);
    const DLTensor& from = *cell.as.tensor;
    if (op_.outputs()[output].is_out) {
      const DLTensor& to = std::exchange(offers_, offers_->next)->tensor;
      return &from == &to ? nullptr : copy(from, to);
    }
    if (!has_axis_order(slot) && is_row_major(from) && outputs_.adopt(output, cell)) return nullptr;
    DLTensor to = blank_tensor(
        host_can_read(from.device) && slot->options.device != DeviceRule::cuda ? cpu()
                                                                               : from.device,
        from.dtype, {from.shape, static_cast<size_t>(from.ndim)});
    TabiError* error = allocate(slot, output, item, to);
    return error != nullptr ? error : copy(from, to);
  }

  TabiError* copy(const DLTensor& from, const DLTensor& to) const {
    return copy_tensor(from_abi(&context_), from, to);
  }

  TabiError* deliver_number(Slot slot, size_t output, TabiValue& cell) {
    const DType wide = cell.kind == TABI_FLOAT
                           ? dtype_of<f64>
                           : (cell.kind == TABI_UINT ? dtype_of<u64> : dtype_of<i64>);
    DLTensor from = blank_tensor(cpu(), wide, {});
    from.data = &cell.as;
    DLTensor to = blank_tensor(cpu(), slot->dtype, {});
    TabiError* error = allocate(slot, output, 0, to);
    if (error == nullptr) cast(from, 0, to, false);
    return error;
  }

  const HostOp& op_;
  Slot root_;  // of the results
  const TabiContext& context_;
  HostOutputs& outputs_;
  Arena& arena_;
  HostArguments args_;
  TabiValue* results_ = nullptr;
  Offer* offers_ = nullptr;  // in the order of the results
  Offer** last_ = &offers_;
};

}  // namespace tabi::inline v3::detail
