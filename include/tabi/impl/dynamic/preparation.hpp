// What stands behind a PreparedCall, and changing its cells.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tabi/core/stream_order.hpp"
#include "tabi/dynamic/prepared_call.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/impl/call/into_call_state.hpp"
#include "tabi/impl/call/kept_cells.hpp"
#include "tabi/impl/dynamic/packer.hpp"

namespace tabi::inline v3::detail {

// It never changes: `set` makes another.
class Preparation : public TabiPrepared {
 public:
  explicit Preparation(PreparedTarget its_target)
      : TabiPrepared{{1, destroy}, run_plainly, this, 0},
        target(std::move(its_target)),
        context_(target.context.base.struct_size != 0 ? &target.context.base : nullptr) {}
  Preparation(const Preparation&) = delete;
  Preparation& operator=(const Preparation&) = delete;
  ~Preparation() {
    callee_ = {};
    release_results(&results_, 1);
  }

  const Table& table() const { return table_of(target.signature); }

  // The error starts with the function's name.
  TABI_SMALL TabiError* start(const TabiValue* given_args, const TabiValue* given_outputs) {
    const Callee& callee = target.bound.callee;
    if (&callee.abi() == &no_function) return unbound();
    args = kept_.keep(args_of(table()), given_args);
    outputs = kept_.keep(results_of(table()), given_outputs);
    TabiError* error = args != nullptr && outputs != nullptr ? prepare() : no_memory();
    if (error == nullptr || error == TABI_DECLINED) order_streams();
    if (error == TABI_DECLINED) return foresee();
    return error != nullptr ? failure_in(callee, error).error : nullptr;
  }

  PreparedTarget target;
  TabiValue* args = nullptr;
  TabiValue* outputs = nullptr;

 private:
  static void destroy(TabiObject* self) {
    delete static_cast<Preparation*>(reinterpret_cast<TabiPrepared*>(self));
  }

  TABI_SMALL TabiError* prepare() {
    const Callee& callee = target.bound.callee;
    const Cells all(outputs, results_of(table()).size());
    IntoCall& into = into_.emplace(table(), context_, outputs);
    if (TabiError* error = into.offer(callee.abi(), args, target.needs, results_)) return error;
    if (TabiError* error = into.require_direct(results_, all.cell(), false)) return error;
    TabiPrepared* made = nullptr;
    if (TabiError* error = prepare_callee(callee, context_, args, args_of(table()).size(),
                                          results_.as.list->items, all.size(), &made))
      return error;
    callee_ = Ref(made);
    while (numbers_ != all.size() && !results_of(table())[numbers_]->rule.takes_buffers) ++numbers_;
    run = run_and_assign;
    if (numbers_ == 0 && target.context.cancellation == nullptr)
      run = made->run, state = made->state, state_size = made->state_size;
    return into.require_direct(results_, all.cell(), true);
  }

  // A callee that cannot be prepared checks each call. What it is sure to refuse is refused now.
  TABI_SMALL TabiError* foresee() const {
    const Cells list(args, args_of(table()).size());
    const Result<std::vector<TensorSpec>> specs =
        infer(table(), target.bound, context_, list.cell());
    const Result<size_t> bytes = scratch_bytes(table(), target.bound, context_, list.cell());
    if (!specs || !bytes) return specs ? failure_of(bytes).error : failure_of(specs).error;
    TabiError* error = check_workspace_size(from_abi(context_).workspace, *bytes);
    for (size_t i = 0; into_ && error == nullptr && i < specs->size(); ++i) {
      if (outputs[i].kind == TABI_TENSOR)
        error = into_->require_alike((*specs)[i].dl(), outputs[i]);
    }
    return error != nullptr ? failure_in(target.bound.callee, error).error : nullptr;
  }

  // Only a call with a tensor that knows its stream, or with an Any that may get one, pays for it.
  TABI_SMALL void order_streams() {
    const auto note = [this](Slot root, const TabiValue* cells, bool are_outputs) {
      for (u32 i = 0; i < root.size(); ++i) {
        const bool is_ordered = !each_tensor(
            cells + i, 1, [](const TabiValue& cell) { return order_of(cell) == nullptr; });
        if (is_ordered || (is_container(cells[i]) && has_kind(root[i], Kind::any)))
          ordered_.emplace_back(cells + i, are_outputs || may_be_written(root[i]));
      }
    };
    note(args_of(table()), args, false);
    note(results_of(table()), outputs, true);
    if (ordered_.empty()) return;
    inner_run_ = std::exchange(run, run_in_order);
    inner_state_ = std::exchange(state, this);
    state_size = 0;
  }

  static TabiError* run_in_order(void* state) noexcept {
    const auto& self = *static_cast<const Preparation*>(state);
    StreamUses uses(self.context_);
    for (const auto& [cell, writes] : self.ordered_) {
      if (TabiError* error = uses.add(*cell, writes)) return error;
    }
    return self.inner_run_(self.inner_state_);
  }

  static TabiError* run_and_assign(void* state) noexcept {
    const auto& self = *static_cast<const Preparation*>(state);
    if (is_cancelled(self.target.context.cancellation)) return cancelled();
    if (TabiError* error = self.callee_->run(self.callee_->state)) return error;
    // A number is assigned without fail.
    for (size_t i = 0; i != self.numbers_; ++i)
      assign(self.results_.as.list->items[i], self.outputs[i]);
    return nullptr;
  }

  // For a callee that cannot be prepared.
  static TabiError* run_plainly(void* state) noexcept {
    const auto& self = *static_cast<const Preparation*>(state);
    if (is_cancelled(self.target.context.cancellation)) return cancelled();
    const TabiFunction& function = self.target.bound.callee.abi();
    const size_t arg_count = args_of(self.table()).size();
    const size_t count = results_of(self.table()).size();
    if (count == 0)
      return function.call(function.state, self.context_, self.args, arg_count, nullptr, 0);
    TabiError* error = self.target.bound.first_out != 0
                           ? TABI_DECLINED
                           : function.call(function.state, self.context_, self.args,
                                           arg_count + TABI_TENTATIVE_INTO, self.outputs, count);
    if (error != TABI_DECLINED) return error;
    return call_into(function, self.table(), self.context_, self.args, self.outputs,
                     self.target.needs);
  }

  const TabiContext* context_;
  KeptCells kept_;
  std::optional<IntoCall> into_;  // which has the cells of `results_`
  TabiValue results_{};
  size_t numbers_ = 0;  // with which the results start
  Ref<TabiPrepared> callee_;
  std::vector<std::pair<const TabiValue*, bool>> ordered_;  // each, and whether it may be written
  TabiError* (*inner_run_)(void* state) = nullptr;
  void* inner_state_ = nullptr;
};

// The cells of a prepared call, with some replaced by name.
class ChangedCells {
 public:
  explicit ChangedCells(const Preparation& call)
      : args(call.args, call.args + args_of(call.table()).size()),
        outputs(call.outputs, call.outputs + results_of(call.table()).size()),
        plan_(call.table()) {}

  // The slot that a keyword is for, and its cell; or no node.
  TABI_SMALL std::pair<Slot, TabiValue*> find(std::string_view name) {
    const Slot inputs = args_of(plan_.table());
    const Slot results = results_of(plan_.table());
    if (const NamedItem* found = plan_.find(inputs, name))
      return {inputs[found->index], &args[found->index]};
    if (has_kwargs()) {
      const Slot rest = inputs[inputs.size() - 1];
      if (const NamedItem* found = plan_.find(rest, name)) {
        const TabiValue* before = args.back().as.list->items;
        TabiValue* items = arena_.container(args.back(), TABI_LIST, 0, rest.size());
        if (items == nullptr) raise(no_memory());
        std::memcpy(items, before, rest.size() * sizeof(TabiValue));
        return {rest[found->index], items + found->index};
      }
    }
    for (u32 i = 0; i < results.size(); ++i) {
      if (result_name(i) == name) return {results[i], &outputs[i]};
    }
    return {};
  }

  TABI_SMALL TabiError* set(std::string_view name, const TabiValue& value) {
    const auto [slot, cell] = find(name);
    if (cell == nullptr) return refuse_name(name);
    const Slot results = results_of(plan_.table());
    const bool is_output = slot.index() - results->items.first < results.size();
    if (is_output && any_slot(slot, [](Slot each) { return !each->rule.takes_buffers; })) {
      return fail(ErrorCode::unsupported, Text() << "set: an output must be made of arrays, and "
                                                 << Quoted{name} << " is " << Brief{slot});
    }
    const std::string label = (is_output ? "into." : "args.") + std::string(name);
    const u32 in_place = cell->flags & TABI_IN_PLACE;
    TabiError* error = Packer(plan_, arena_, {.outputs = is_output})
                           .value(slot, value, *cell, {label.c_str(), nullptr});
    if (has_record(*cell)) cell->flags |= in_place;
    return error;
  }

  std::vector<TabiValue> args;
  std::vector<TabiValue> outputs;

 private:
  bool has_kwargs() const {
    const Slot inputs = args_of(plan_.table());
    return inputs.size() != 0 && inputs[inputs.size() - 1]->kind == Kind::kwargs;
  }

  std::string result_name(u32 index) const {
    const Slot result = results_of(plan_.table())[index];
    return result->named ? std::string(result.name()) : std::to_string(index);
  }

  TABI_COLD TabiError* refuse_name(std::string_view name) const {
    Text text;
    text << "set: no argument or result is named " << Quoted{name} << "; it has ";
    const char* separator = "";
    const auto add = [&](std::string_view known) {
      text << std::exchange(separator, ", ") << Quoted{known};
    };
    const Slot inputs = args_of(plan_.table());
    for (const NamedItem& item : plan_.names(inputs)) add(item.name);
    if (has_kwargs()) {
      for (const NamedItem& item : plan_.names(inputs[inputs.size() - 1])) add(item.name);
    }
    for (u32 i = 0; i < outputs.size(); ++i) add(result_name(i));
    return fail(ErrorCode::arity, text << (*separator == '\0' ? "no names" : ""));
  }

  Plan plan_;
  Arena arena_;
};

}  // namespace tabi::inline v3::detail
