// Reading what tabi/_calls.py passes: a function, its context, its outputs and its arguments.
#pragma once

#include "support.hpp"
// Python.h must come first.
#include <optional>
#include <thread>
#include <vector>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// A thread for each task, so that there is no pool for a fork to break.
inline void run_on_new_threads(i64 tasks, ParallelLoop::Task task) {
  std::vector<std::thread> others;
  TabiError* error = guarded([&]() -> TabiError* {
    for (i64 i = 1; i < tasks; ++i) others.emplace_back(task, i);
    return task(0), nullptr;
  });
  for (std::thread& each : others) each.join();
  raise_if(error);
}

// A tuple and a dict, as vectorcall has them.
class Flattened {
 public:
  Flattened(PyObject* tuple, PyObject* dict)
      : count_(static_cast<size_t>(PyTuple_GET_SIZE(tuple))),
        names_(checked(PySequence_Tuple(dict))),
        values_(checked(PySequence_List(tuple))) {
    const Object named = checked(PyDict_Values(dict));
    if (PyList_SetSlice(values_.get(), PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, named.get()) != 0)
      throw PythonError{};
  }

  Arguments arguments() const {
    return {PySequence_Fast_ITEMS(values_.get()), count_, names_.get(), false};
  }

 private:
  size_t count_;
  Object names_;
  Object values_;
};

class Request {
 public:
  // Its cells last only as long as the Invocation.
  struct Call {
    DynFunction function;  // with the outputs
    TabiContextEx2 context;
    Invocation::Given args;
    TabiValue workspace;
  };

  // tabi/_core.pyi says what `args` holds.
  explicit Request(PyObject* args) {
    PyObject* parts[4] = {};
    int thread_count = 0;
    parse(args, "O!iOOOO!O!|p", state.function_type, &object_, &thread_count, &workspace_, parts,
          parts + 1, &PyTuple_Type, parts + 2, &PyDict_Type, parts + 3, &has_specs_);
    if (PyTuple_Check(parts[0]) && PyDict_Check(parts[1])) outputs_.emplace(parts[0], parts[1]);
    args_.emplace(parts[2], parts[3]);
    if (thread_count != 0) threads_ = std::make_shared<Threads>(thread_count, run_on_new_threads);
  }

  PyObject* object() const { return object_; }
  const Callable& function() const { return FunctionClass::callable(object_); }
  const std::shared_ptr<const Threads>& threads() const { return threads_; }

  // Gives the Value that `body(invocation, call, value)` has set, as Python's. Nothing may read the
  // data of a spec, so a reader converts nothing beside one.
  template <class Body>
  Object run(Convert reading, const Body& body) const {
    return checked(run_invocation(
        function(), has_specs_ != 0 ? Convert::never : reading,
        [&](Invocation& invocation, Value& out) {
          return guarded([&] {
            Call call{function().whole.with(function().convert), function().context, {}, {}};
            TabiError* error = read(invocation, call);
            return error != nullptr ? error : body(invocation, call, out);
          });
        }));
  }

 private:
  TabiError* read(Invocation& invocation, Call& call) const {
    if (TabiError* error = invocation.read(args_->arguments(), call.args)) return error;
    if (Invocation::Given outputs; outputs_) {
      if (TabiError* error = invocation.read_outputs(outputs_->arguments(), outputs)) return error;
      call.function = call.function.into(outputs.values, outputs.keywords);
    }
    if (threads_) call.context.threads = threads_.get();
    if (threads_ || workspace_ != Py_None) call.context.base.struct_size = sizeof call.context;
    TabiError* error = workspace_ != Py_None ? read_workspace(invocation, call) : nullptr;
    return error != nullptr ? error : invocation.settle(call.context.base);
  }

  TabiError* read_workspace(Invocation& invocation, Call& call) const {
    using Room = Ndarray<Any, AnyRank, Writable, AnyDevice>;
    DLDevice device = call.context.base.device;
    if (!is_set(device)) device = invocation.placement().device();
    if (TabiError* error =
            invocation.read("workspace", workspace_, {slot_of<Room>()}, call.workspace))
      return error;
    const Value given = share_value(call.workspace);
    if (const Result<Room> room = given.as<Room>(); !room)
      return fail_in("workspace", failure_of(room).error);
    const DLTensor& t = *call.workspace.as.tensor;
    if (host_can_read(device) != host_can_read(t.device)) {
      return fail(ErrorCode::device, Text() << "workspace: device must be " << DeviceName{device}
                                            << " as in the call, found " << DeviceName{t.device});
    }
    // An empty one is too small, and not absent.
    const auto size = static_cast<size_t>(byte_count(t, 0));
    call.context.workspace = {size != 0 ? address_of(t) : no_data(), size};
    return nullptr;
  }

  PyObject* object_ = nullptr;
  PyObject* workspace_ = nullptr;
  int has_specs_ = 0;
  std::shared_ptr<const Threads> threads_;
  std::optional<Flattened> outputs_;
  std::optional<Flattened> args_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
