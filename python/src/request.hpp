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
  i64 next = 1;
  // This thread does what no other could be started for.
  const Ref<TabiError> shortage(guarded([&]() -> TabiError* {
    for (; next < tasks; ++next) others.emplace_back(task, next);
    return nullptr;
  }));
  for (task(0); next < tasks; ++next) task(next);
  for (std::thread& each : others) each.join();
}

// A tuple and a dict, as vectorcall has them.
class Flattened {
 public:
  Flattened() = default;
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
  size_t count_ = 0;
  Object names_;
  Object values_;
};

// Autograd must know that it changes, but it carries nothing from one call to the next.
struct Workspace {
  void note_write() const {
    const Object source = Importer::source_of(Access::cell(memory).raw());
    if (source && !Autograd::note_write(source.get())) throw PythonError{};
  }

  Value memory;
};

class Request {
 public:
  // Its cells last only as long as the Invocation.
  struct Call {
    DynFunction function;  // with the outputs
    TabiContextEx2 context;
    Invocation::Given args;
    Workspace workspace;
  };

  // tabi/_core.pyi says what `args` holds.
  explicit Request(PyObject* args) {
    PyObject* parts[4] = {};
    int thread_count = 0;
    parse(args, "O!iOOOO!O!", state.function_type, &object_, &thread_count, &workspace_, parts,
          parts + 1, &PyTuple_Type, parts + 2, &PyDict_Type, parts + 3);
    if (PyTuple_Check(parts[0]) && PyDict_Check(parts[1])) outputs_.emplace(parts[0], parts[1]);
    args_ = Flattened(parts[2], parts[3]);
    if (thread_count != 0) threads_ = std::make_shared<Threads>(thread_count, run_on_new_threads);
  }

  PyObject* object() const { return object_; }
  const Callable& function() const { return FunctionClass::callable(object_); }
  const std::shared_ptr<const Threads>& threads() const { return threads_; }

  // Gives the Value that `body(invocation, call, value)` has set, as Python's.
  template <class Body>
  Object run(Convert reading, const Body& body) const {
    return checked(run_invocation(function(), reading, [&](Invocation& invocation, Value& out) {
      return guarded([&] {
        Call call{function().whole.with(function().convert), function().context, {}, {}};
        TabiError* error = read(invocation, call);
        return error != nullptr ? error : body(invocation, call, out);
      });
    }));
  }

 private:
  TabiError* read(Invocation& invocation, Call& call) const {
    if (TabiError* error = invocation.read(args_.arguments(), call.args)) return error;
    if (Invocation::Given outputs; outputs_) {
      if (TabiError* error = invocation.read_outputs(outputs_->arguments(), outputs)) return error;
      call.function = call.function.into(outputs.values, outputs.keywords);
    }
    if (threads_) call.context.threads = threads_.get();
    if (threads_ || workspace_ != Py_None) call.context.base.struct_size = sizeof call.context;
    TabiError* error = invocation.settle(call.context.base);
    return error != nullptr || workspace_ == Py_None ? error : read_workspace(invocation, call);
  }

  // It has no say in the call's framework, device or history, so it has a reader of its own.
  TabiError* read_workspace(const Invocation& invocation, Call& call) const {
    const Slot slot = slot_of<Ndarray<Any, AnyRank, Writable, AnyDevice>>();
    Object cause;
    Reader reader(nullptr, "workspace", Convert::never, cause);
    TabiValue cell;
    TabiError* error = reader.read(workspace_, {slot}, cell);
    if (error == nullptr) error = check_value({"workspace", Role::argument, slot, &cell});
    if (error != nullptr) return error;
    call.workspace.memory = share_value(cell);
    const DLTensor& t = *cell.as.tensor;
    const DLDevice device = is_set(call.context.base.device) ? call.context.base.device : cpu();
    if (host_can_read(device) ? !host_can_read(t.device) : !same_device(device, t.device)) {
      return fail(ErrorCode::device, Text() << "workspace: device must be " << DeviceName{device}
                                            << " as in the call, found " << DeviceName{t.device});
    }
    if (!reader.placement().has_only(invocation.framework()))
      return fail(ErrorCode::device,
                  Text() << "workspace: on a GPU it must be of the call's framework");
    // An empty one is too small, and not absent.
    const auto size = static_cast<size_t>(byte_count(t, 0));
    call.context.workspace = {size != 0 ? address_of(t) : no_data(), size};
    return nullptr;
  }

  PyObject* object_ = nullptr;
  PyObject* workspace_ = nullptr;
  std::shared_ptr<const Threads> threads_;
  std::optional<Flattened> outputs_;
  Flattened args_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
