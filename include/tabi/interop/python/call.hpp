// The context of a call from Python, and the fast path.
#pragma once

#include <cstddef>
#include <utility>

#include "tabi/impl/dynamic/parts.hpp"
#include "tabi/interop/python/allocator.hpp"
#include "tabi/interop/python/fast_reader.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

struct Callable : DynParts {
  using DynParts::DynParts;

  Keys keys;
  Object form;  // of its results
  bool uses_threads = (target.original.abi().flags & TABI_FUNCTION_THREADS) != 0;
  bool has_lazy_results = any_slot(results_of(target.plan.table()), [](Slot slot) {
    return is_open(slot->kind) || slot->kind == Kind::any || slot->kind == Kind::either;
  });
};

// What vectorcall gives, and how to make the call.
struct Arguments {
  PyObject* const* values;  // those by position, then those with names
  size_t count;             // by position
  PyObject* names;          // may be null
  bool release_gil;
};

// A context with the framework's allocator and threads, where it has none of its own. The framework
// outlasts it.
class CallContext {
 public:
  TABI_INLINE CallContext(const TabiContextEx2& given, const Framework& framework,
                          const Callable& function)
      : abi_(given), allocator_(framework) {
    if (abi_.base.allocator == nullptr && EagerAllocator::serves(framework, abi_.base.device))
      abi_.base.allocator = &allocator_;
    if (function.uses_threads && framework.kind == Framework::Kind::torch &&
        abi_.threads == nullptr && abi_.base.device.device_type != kDLCUDA &&
        libtorch.lend_threads(threads_)) {
      abi_.threads = &threads_;
      abi_.base.struct_size = sizeof abi_;
    }
  }
  CallContext(const CallContext&) = delete;
  CallContext& operator=(const CallContext&) = delete;
  ~CallContext() = default;

  const TabiContext* abi() const { return &abi_.base; }

 private:
  TabiContextEx2 abi_;
  EagerAllocator allocator_;
  TabiThreads threads_;
};

// `body` throws nothing.
template <class Body>
TABI_INLINE auto maybe_without_gil(bool release_gil, Body body) {
  PyThreadState* thread = release_gil ? PyEval_SaveThread() : nullptr;
  auto outcome = body();
  if (thread != nullptr) or_hang([thread] { return PyEval_RestoreThread(thread), true; });
  return outcome;
}

template <class Body>
TABI_INLINE TabiError* invoke(const Callable& function, const TabiContextEx2& given,
                              const Framework& framework, bool release_gil, Body body) {
  const CallContext context(given, framework, function);
  return maybe_without_gil(release_gil, [&]() TABI_INLINE_LAMBDA {
    return guarded([&]() TABI_INLINE_LAMBDA {
      return is_cancelled(given.cancellation) ? cancelled() : body(context.abi());
    });
  });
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
    if (source) error = autograd.add(source.get(), cell, Autograd::Use::read);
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

  // What stays in a container must know its stream.
  if (context.base.device.device_type == kDLCUDA && function.has_lazy_results) return false;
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
  if (TabiError* error = invoke(function, context, framework, args.release_gil, body)) {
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

}  // namespace py
}  // namespace tabi::inline v3::detail
