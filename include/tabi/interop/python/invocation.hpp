// Any call, by the runtime path, from Python's arguments to a Value.
#pragma once

#include <new>
#include <span>
#include <utility>

#include "tabi/interop/python/call.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class Invocation {
 public:
  // They last as long as the Invocation.
  struct Given {
    std::span<const Value> values;
    std::span<const BorrowedKeyword> keywords;
  };

  Invocation(const Callable& function, Convert reading, Object& cause)
      : function_(function), reader_(&function.target.plan, "args", reading, cause) {
    reader_.report_to(autograd_);
    reader_.placement().note_stream(function.context.base.stream);
  }

  const Placement& placement() const { return reader_.placement(); }
  const Framework& framework() const { return placement().framework(); }

  bool has_shared_containers() const { return reader_.has_borrows(); }

  TabiError* read(const Arguments& args, Given& given) {
    return read_all(args, {root(args_of(function_.target.plan.table())), {}, 0, -1}, given);
  }
  TabiError* read_outputs(const Arguments& outputs, Given& given) {
    reader_.set_label("into");
    return read_all(outputs, {root(results_of(function_.target.plan.table())), {}, 0, -1, true},
                    given);
  }
  TabiError* read(const char* label, PyObject* object, const Location& where, TabiValue& cell) {
    reader_.set_label(label);
    return reader_.read(object, where, cell);
  }

  // Once all is read.
  TabiError* settle(TabiContext& context) {
    TabiError* error = placement().settle(context);
    return error != nullptr ? reader_.explain(error) : nullptr;
  }

  // `parts` is the function, perhaps with other outputs.
  TabiError* call(const DynParts& parts, const TabiContextEx2& context, const Given& args,
                  bool release_gil, Value& out) {
    const bool is_watched = framework().kind == Framework::Kind::torch && libtorch.may_be_traced();
    const Object guard = is_watched ? run_torch_script("suspend_transforms", "()") : Object();
    if (is_watched && !guard)
      return reader_.explain(fail(ErrorCode::failed, Text() << "PyTorch must suspend transforms"));
    has_called_ = true;
    context_ = context.base;
    args_ = args;
    TabiError* error =
        invoke(function_, context, framework(), release_gil, [&](const TabiContext* abi) {
          TabiError* own =
              parts.target.call(abi, parts.convert, args.values, args.keywords, parts.outputs, out);
          return own == nullptr && parts.by_name ? name_results(parts.target, out) : own;
        });
    Ref<TabiError> unordered(placement().finish(context_));
    return error != nullptr ? error : unordered.leak();
  }

  // After `call`, whatever that gave. False with an exception.
  bool finish(Value& out) {
    return !has_called_ || (autograd_.finish(function_.target.original.name(), framework(), out) &&
                            (!function_.target.has_devices || note_streams(out)));
  }

 private:
  Slot root(Slot slot) const { return function_.target.reflected ? slot : Slot{}; }

  // The callee may have put tensors in a shared container too.
  TABI_OUTLINE bool note_streams(Value& out) const {
    StreamNoter noter(framework(), context_);
    const auto note_items = [&noter](const Value& arg) {
      TabiValue cell = Access::cell(arg).raw();
      return !is_container(cell) || noter.note(cell);
    };
    return noter.note(const_cast<TabiValue&>(Access::cell(out).raw())) &&
           for_all(args_.values.size(), [&](size_t i) { return note_items(args_.values[i]); }) &&
           for_all(args_.keywords.size(),
                   [&](size_t i) { return note_items(args_.keywords[i].second); });
  }

  TabiError* read_all(const Arguments& from, const Location& root, Given& given) {
    auto* cells = reader_.arena().take<TabiValue>(from.count);
    if (cells == nullptr) return no_memory();
    for (size_t i = 0; i < from.count; ++i) {
      if (TabiError* error = reader_.read(from.values[i], root.item(i), cells[i])) return error;
    }
    given.values = {reinterpret_cast<const Value*>(cells), from.count};
    if (TabiError* error =
            from.names != nullptr
                ? read_keywords(from.names, from.values + from.count, root, given.keywords)
                : nullptr) {
      return error;
    }
    return root.slot.node == nullptr ? own_all(cells, from.count) : nullptr;
  }

  TABI_OUTLINE TabiError* read_keywords(PyObject* names, PyObject* const* values,
                                        const Location& root,
                                        std::span<const BorrowedKeyword>& keywords) {
    const auto count = static_cast<size_t>(PyTuple_GET_SIZE(names));
    // They are never destroyed, because the reader holds what they refer to.
    auto* made = reinterpret_cast<BorrowedKeyword*>(
        reader_.arena().take<std::byte>(count * sizeof(BorrowedKeyword)));
    auto* keys = reader_.arena().take<TabiValue>(count);
    if (made == nullptr || keys == nullptr) return no_memory();
    const Plan* plan = &function_.target.plan;
    const bool has_args = root.slot.node != nullptr && root.slot.size() != 0;
    const Location last = root.item(has_args ? root.slot.size() - 1 : 0);
    for (size_t i = 0; i < count; ++i) {
      PyObject* name = PyTuple_GET_ITEM(names, static_cast<Py_ssize_t>(i));
      if (TabiError* error = reader_.str(name, root, keys[i])) return error;
      Location where = root.entry(plan, keys[i]);
      if (where.slot.node == nullptr && last.is(Kind::kwargs)) where = last.entry(plan, keys[i]);
      TabiValue cell;
      if (TabiError* error = reader_.read(values[i], where, cell)) return error;
      ::new (made + i) BorrowedKeyword(string_in(keys[i]), Access::make<Value>(Cell(cell)));
    }
    keywords = {made, count};
    return nullptr;
  }

  // No signature says what a callee without reflection keeps.
  TABI_OUTLINE TabiError* own_all(TabiValue* cells, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      TabiValue owned{};
      TabiError* error = own(cells[i], owned);
      if (!reader_.arena().hold(Cell(owned), cells[i]) && error == nullptr) return no_memory();
      if (error != nullptr) return error;
    }
    return nullptr;
  }

  const Callable& function_;
  Reader reader_;
  Autograd autograd_{reader_.arena()};
  bool has_called_ = false;
  TabiContext context_;  // these two are set once it has
  Given args_;
};

// Gives the Value that `run(invocation, value)` has set, as Python's. Null with an exception.
template <class Run>
PyObject* run_invocation(const Callable& function, Convert reading, const Run& run) {
  Object cause;
  Object made;
  TabiError* error = nullptr;
  {
    Invocation invocation(function, reading, cause);
    Value out;  // goes first, so that an argument which only it holds does not count as kept
    error = run(invocation, out);
    if (invocation.finish(out) && error == nullptr)
      made = from_cell(Access::cell(out).raw(), function.form.get(), invocation.framework());
    // A producer's deleter may run Python code, which no exception must be set for.
    if (PyErr_Occurred() != nullptr) cause = take_exception();
  }
  if (error != nullptr) return fail_call(function, error, std::move(cause));
  if (!made) restore_exception(std::move(cause));
  return made.leak();
}

TABI_OUTLINE PyObject* call_any(const Callable& function, const Arguments& args) {
  return run_invocation(function, function.convert, [&](Invocation& invocation, Value& out) {
    Invocation::Given given;
    TabiContextEx2 context = function.context;
    TabiError* error = invocation.read(args, given);
    if (error == nullptr) error = invocation.settle(context.base);
    return error != nullptr ? error
                            : invocation.call(function, context, given, args.release_gil, out);
  });
}

}  // namespace py
}  // namespace tabi::inline v3::detail
