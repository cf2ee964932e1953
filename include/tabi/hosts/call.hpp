// A call of an operator, whose outputs lie in the host's own memory.
#pragma once

#include <utility>

#include "tabi/check/pattern.hpp"
#include "tabi/hosts/arguments.hpp"
#include "tabi/impl/call/result_shape.hpp"

namespace tabi::inline v3::detail {

// Each array of the outputs gets one of these calls. Those of one list come in order.
class HostOutputs {
 public:
  // Sets the data of `t`, which has all else.
  virtual TabiError* allocate(size_t output, size_t item, DLTensor& t) = 0;
  // Takes a row-major array that the kernel has returned. False if it must be copied.
  virtual bool adopt(size_t /*output*/, const TabiValue& /*result*/) { return false; }
  // The call has been accepted, and the kernel runs next.
  virtual void will_run() {}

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

// The kernel writes each Out straight to the host's memory, if that has a layout which it takes.
// All other results are copied there, unless the host adopts them.
class HostCall {
 public:
  HostCall(const HostOp& op, const TabiContext& context, HostOutputs& outputs, Arena& arena)
      : op_(op),
        context_(context),
        outputs_(outputs),
        arena_(arena),
        args_(op, op.target().plan, arena) {}

  // The error starts with the function's name.
  TabiError* run(TabiValue* inputs) && noexcept {
    TabiError* error = guarded([&] { return call(inputs); });
    return error != nullptr ? blame(op_.target().original, error).error : nullptr;
  }

 private:
  struct Offer {
    DLTensor tensor;
    Offer* next;
  };

  TabiError* call(TabiValue* inputs) {
    if (TabiError* error = args_.read(&context_, inputs)) return error;
    const Slot root = results_of(op_.table());
    TabiValue results;
    if (TabiError* error = lay_out(root, 0, 0, results)) return error;
    outputs_.will_run();
    const TabiFunction& function = op_.target().callee.abi();
    if (TabiError* error =
            function.call(function.state, &context_, args_.cells(), args_of(op_.table()).size(),
                          results.as.list->items, root.size())) {
      return error;
    }
    const ResultGuard guard(&results, 1);
    return deliver(root, 0, 0, results);
  }

  // Calls `visit(slot, output, item, cell)` on each item of a list of results, until one fails.
  template <class Visit>
  TabiError* each_item(Slot slot, size_t output, size_t item, const TabiList& list,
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

  TabiError* lay_out(Slot slot, size_t output, size_t item, TabiValue& cell) {
    set_null(cell);
    if (has_items(slot->kind)) {
      if (arena_.container(cell, TABI_LIST, TABI_DESTINATION, out_size(slot, args_.cells())) ==
          nullptr)
        return no_memory();
      return each_item(slot, output, item, *cell.as.list, &HostCall::lay_out);
    }
    if (slot->kind != Kind::array || !op_.outputs()[output].is_out) return nullptr;
    auto* offer = arena_.take<Offer>();
    i64* shape = arena_.take<i64>(slot.size() + (slot->any_rank ? size_t{max_rank} : 0));
    if (offer == nullptr || shape == nullptr) return no_memory();
    offer->next = nullptr;
    *std::exchange(last_, &offer->next) = offer;
    DLTensor& t = offer->tensor;
    describe_result(slot, args_.values(), shape, t);
    t.device = result_device(slot, &context_, args_.cells());
    set_pointer(cell, TABI_NULL, TABI_DESTINATION, &t);
    return allocate(slot, output, item, t);
  }

  TabiError* allocate(Slot slot, size_t output, size_t item, DLTensor& t) {
    TabiError* error = check_new_array(slot, t);
    if (error == nullptr && !op_.host().has(t.dtype)) {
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
    if (slot->kind == Kind::scalar) return deliver_number(slot, output, cell);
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
  const TabiContext& context_;
  HostOutputs& outputs_;
  Arena& arena_;
  HostArguments args_;
  Offer* offers_ = nullptr;  // in the order of the results
  Offer** last_ = &offers_;
};

}  // namespace tabi::inline v3::detail
