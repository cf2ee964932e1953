// Calling a DynFunction with Python's arguments.
#pragma once

#include <cstddef>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "tabi/impl/dynamic/parts.hpp"
#include "tabi/interop/python/fast_reader.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

struct Callable : DynParts {
  using DynParts::DynParts;

  Keys keys;
  Object form;  // of its results
};

// What vectorcall gives, and how to make the call.
struct Arguments {
  PyObject* const* values;  // those by position, then those with names
  size_t count;             // by position
  PyObject* names;          // may be null
  bool release_gil;
};

// A framework allocates the element types that it lacks as bytes.
class FrameworkAllocator : public DLPackAllocator {
 public:
  using DLPackAllocator::DLPackAllocator;

  Result<Tensor> allocate(const Context& context, const DLTensor& like,
                          size_t alignment) const override {
    Result<Tensor> typed = DLPackAllocator::allocate(context, like, alignment);
    if (typed && typed->dtype() == like.dtype) return typed;
    const i64 size = byte_count(like, 0);
    Result<Tensor> made = DLPackAllocator::allocate(
        context, blank_tensor(like.device, dtype_of<u8>, {&size, 1}), alignment);
    if (!made) return made;
    DLTensor t = like;
    t.data = made->dl().data;
    t.byte_offset = made->dl().byte_offset;
    const TabiValue owner = Access::cell(*made).leak();
    return Tensor::adopt(t, tabi_object_of(&owner), release_object);
  }
};

// Runs `body`, with the framework's allocator in `context` unless that has one.
template <class Body>
TABI_INLINE TabiError* invoke(TabiContextEx2 context, const Framework& framework, bool release_gil,
                              Body body) {
  const ExchangeTable* table = framework.table;
  const FrameworkAllocator allocator(table != nullptr ? table->allocate : nullptr);
  if (context.base.allocator == nullptr && table != nullptr) context.base.allocator = &allocator;
  PyThreadState* thread = release_gil ? PyEval_SaveThread() : nullptr;
  TabiError* error = guarded([&]() TABI_INLINE_LAMBDA {
    return is_cancelled(context.cancellation) ? cancelled() : body(&context.base);
  });
  if (thread != nullptr) or_hang([thread] { return PyEval_RestoreThread(thread), true; });
  return error;
}

TABI_COLD PyObject* fail_call(const Callable& function, TabiError* error, Object cause = {}) {
  return set_error(failure_in(function.target.original, error).error, std::move(cause));
}

// The results of a call on the fast path that has kept a tensor, so that they may be views of it.
TABI_OUTLINE Object from_views(const Callable& function, FastReader& reader, const TabiValue* args,
                               TabiValue* results) {
  const Plan& plan = function.target.plan;
  Autograd autograd(reader.arena());
  Value out;
  TabiError* error = rebuild_results(plan, results, out);
  each_tensor(args, args_of(plan.table()).size(), [&](const TabiValue& cell) {
    const Object source = error == nullptr ? Importer::source_of(cell) : Object();
    if (source) error = autograd.add(source.get(), cell, Autograd::Use::read, nullptr);
    return error == nullptr;
  });
  if (error != nullptr) return Object(fail_call(function, error));
  const Framework& framework = reader.placement().framework();
  if (!autograd.finish(function.target.original.name(), framework, out)) return {};
  return from_cell(Access::cell(out).raw(), function.form.get(), framework);
}

// False if the call is not for the fast path, and has not been made. Otherwise `out` is its result,
// or none with an exception.
TABI_INLINE bool call_fast(const Callable& function, const Arguments& args, Object& out) {
  if (function.context.base.stream != nullptr) return false;
  const Plan& plan = function.target.plan;
  FastReader reader(plan, function.keys);
  const TabiValue* cells = reader.arguments(args.values, args.count, args.names);
  TabiContextEx2 context = function.context;
  if (cells == nullptr || Ref(reader.placement().settle(context.base))) {
    if (PyErr_Occurred() != nullptr && !is_refusal(PyErr_Occurred())) return true;
    PyErr_Clear();
    return false;
  }

  const Framework& framework = reader.placement().framework();
  const bool is_torch = framework.kind == Framework::Kind::torch;
  if (is_torch && (libtorch.may_be_traced() || libtorch.may_have_tangents())) return false;

  const Slot root = results_of(plan.table());
  TabiValue results;
  if (root.size() != 0 && !lay_out(root, results, reader.arena())) return false;
  TabiValue* items = root.size() != 0 ? results.as.list->items : nullptr;
  const TabiFunction& callee = function.target.callee.abi();
  // What suits the overloads together may still need converting for each.
  const size_t count = args_of(plan.table()).size() + function.target.tries_overloads;
  const auto body = [&](const TabiContext* abi) TABI_INLINE_LAMBDA {
    return callee.call(callee.state, abi, cells, count, items, root.size());
  };
  if (TabiError* error = invoke(context, framework, args.release_gil, body)) {
    if (error == TABI_DECLINED) return false;
    fail_call(function, error);
  } else if (root.size() == 0) {
    out = Object::share(Py_None);
  } else {
    const ResultGuard guard(items, root.size());
    const bool one = root.size() == 1;
    out = is_torch && reader.importer().is_any_kept()
              ? from_views(function, reader, cells, items)
              : from_result(plan, one ? root[0] : root, function.form.get(), one ? *items : results,
                            framework);
  }
  return true;
}

// Any call, by the runtime path, from Python's arguments to a Value.
class Invocation {
 public:
  Invocation(const DynParts& function, Object& cause)
      : function_(function), reader_(&function.target.plan, "args", function.convert, cause) {
    reader_.report_to(autograd_);
    root_.level = -1;
    if (function.target.reflected) root_.slot = args_of(function.target.plan.table());
    reader_.placement().note_stream(function.context.base.stream);
  }

  const Framework& framework() const { return reader_.placement().framework(); }

  TabiError* run(const Arguments& given, Value& out) {
    const auto [args, count, names, release_gil] = given;
    auto* cells = reader_.arena().take<TabiValue>(count);
    if (cells == nullptr) return no_memory();
    for (size_t i = 0; i < count; ++i) {
      if (TabiError* error = reader_.read(args[i], root_.item(i), cells[i])) return error;
    }
    std::span<const BorrowedKeyword> keywords;
    if (TabiError* error = names != nullptr ? read(names, args + count, keywords) : nullptr) {
      return error;
    }
    if (TabiError* error = root_.slot.node == nullptr ? own_all(cells, count) : nullptr) {
      return error;
    }

    TabiContextEx2 context = function_.context;
    if (TabiError* error = reader_.placement().settle(context.base)) return reader_.explain(error);
    const std::span values(reinterpret_cast<const Value*>(cells), count);
    const bool is_watched = framework().kind == Framework::Kind::torch && libtorch.may_be_traced();
    const Object guard = is_watched ? run_torch_script("suspend_transforms", "()") : Object();
    if (is_watched && !guard)
      return reader_.explain(fail(ErrorCode::failed, Text() << "PyTorch must suspend transforms"));
    has_called_ = true;
    return invoke(context, framework(), release_gil, [&](const TabiContext* abi) {
      TabiError* error =
          function_.target.call(abi, function_.convert, values, keywords, function_.outputs, out);
      return error == nullptr && function_.by_name ? name_results(function_.target, out) : error;
    });
  }

  // After `run`, whatever that gave. False with an exception.
  bool finish(Value& out) {
    return !has_called_ || autograd_.finish(function_.target.original.name(), framework(), out);
  }

 private:
  TABI_OUTLINE TabiError* read(PyObject* names, PyObject* const* values,
                               std::span<const BorrowedKeyword>& keywords) {
    const auto count = static_cast<size_t>(PyTuple_GET_SIZE(names));
    // They are never destroyed, because the reader holds what they refer to.
    auto* made = reinterpret_cast<BorrowedKeyword*>(
        reader_.arena().take<std::byte>(count * sizeof(BorrowedKeyword)));
    auto* keys = reader_.arena().take<TabiValue>(count);
    if (made == nullptr || keys == nullptr) return no_memory();
    const Plan* plan = &function_.target.plan;
    const bool has_args = root_.slot.node != nullptr && root_.slot.size() != 0;
    const Location last = root_.item(has_args ? root_.slot.size() - 1 : 0);
    for (size_t i = 0; i < count; ++i) {
      PyObject* name = PyTuple_GET_ITEM(names, static_cast<Py_ssize_t>(i));
      if (TabiError* error = reader_.str(name, root_, keys[i])) return error;
      Location where = root_.entry(plan, keys[i]);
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

  const DynParts& function_;
  Location root_;
  Reader reader_;
  Autograd autograd_{reader_.arena()};
  bool has_called_ = false;
};

TABI_OUTLINE PyObject* call_any(const Callable& function, const Arguments& args) {
  Object cause;
  Object made;
  TabiError* error = nullptr;
  {
    Invocation invocation(function, cause);
    Value out;  // goes first, so that an argument which only it holds does not count as kept
    error = invocation.run(args, out);
    if (invocation.finish(out) && error == nullptr)
      made = from_cell(Access::cell(out).raw(), function.form.get(), invocation.framework());
    // A producer's deleter may run Python code, which no exception must be set for.
    if (PyErr_Occurred() != nullptr) cause = take_exception();
  }
  if (error != nullptr) return fail_call(function, error, std::move(cause));
  if (!made) restore_exception(std::move(cause));
  return made.leak();
}

}  // namespace py
}  // namespace tabi::inline v3::detail
