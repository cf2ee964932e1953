// What tabi.testing cannot do in Python: tensors at any address, faults, and recordings.

#include "request.hpp"
// Python.h must come first.
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <tabi/impl/reflect/source.hpp>
#include <tabi/trace/file.hpp>
#include <tabi/trace/writer.hpp>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

std::vector<i64> integers_in(PyObject* tuple) {
  std::vector<i64> all;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); ++i) {
    all.push_back(PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i)));
    if (PyErr_Occurred() != nullptr) throw PythonError{};
  }
  return all;
}

// Asks a Python function for the address of each array, whose memory outlasts the call.
class LentAllocator : public Allocator {
 public:
  explicit LentAllocator(PyObject* place) : place_(place) {}

  Result<Tensor> allocate(const Context& /*context*/, const DLTensor& like,
                          std::size_t alignment) const override {
    DLTensor t = like;
    t.data = nullptr;
    with_gil([&] {
      const Object shape(PyTuple_New(like.ndim));
      for (int i = 0; shape && i < like.ndim; ++i)
        PyTuple_SET_ITEM(shape.get(), i, PyLong_FromLongLong(like.shape[i]));
      const Object address(PyObject_CallFunction(place_, "NOn",
                                                 new_str(Text() << DTypeText{like.dtype}).leak(),
                                                 shape.get(), static_cast<Py_ssize_t>(alignment)));
      if (address) t.data = PyLong_AsVoidPtr(address.get());
    });
    if (t.data == nullptr) return Failure{no_memory()};
    return Tensor::adopt(t, nullptr, [](void* /*owner*/) {});
  }

 private:
  PyObject* place_;
};

// Has `malloc` give memory that is full of this byte, where the C library can.
void poison_heap([[maybe_unused]] int byte) {
#ifdef __GLIBC__
  mallopt(M_PERTURB, 0x100 | (byte ^ 0xff));  // NOLINT(concurrency-mt-unsafe)
  // That passes over the thread's own cache, which has up to 7 blocks of each small size.
  static void* (*volatile const fill)(void*, int, size_t) = std::memset;
  for (size_t size = 24; size <= 1032; size += 16) {
    std::unique_ptr<char[]> blocks[7];
    for (auto& block : blocks) fill((block = std::make_unique<char[]>(size)).get(), byte, size);
  }
#endif
}

// The pieces start together, so that they meet in whatever they wrongly share.
void run_together(i64 tasks, ParallelLoop::Task task) {
  std::atomic<i64> waiting = tasks;
  std::vector<std::thread> threads;
  threads.reserve(static_cast<size_t>(tasks));
  for (i64 i = 0; i < tasks; ++i) {
    threads.emplace_back([&waiting, task, i] {
      for (--waiting; waiting != 0;) std::this_thread::yield();
      task(i);
    });
  }
  for (std::thread& each : threads) each.join();
}

void run_backwards(i64 tasks, ParallelLoop::Task task) {
  while (tasks-- > 0) task(tasks);
}

#ifndef _WIN32
volatile u64* fault_note = nullptr;

void note_fault(int signal, siginfo_t* info, [[maybe_unused]] void* context) {
  fault_note[0] = reinterpret_cast<std::uintptr_t>(info->si_addr);
#if defined(__linux__) && defined(__x86_64__)
  fault_note[1] = (static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2) != 0 ? 2 : 1;
#endif
  static_cast<void>(std::raise(signal));
}
#endif

}  // namespace

Object reflection_of(PyObject* args) {
  PyObject* function = nullptr;
  parse(args, "O", &function);
  const std::optional<Signature> signature = function_in(function).signature();
  return signature ? checked(new_str(to_json(*signature))) : Object::share(Py_None);
}

Object tensor_at(PyObject* args) {
  PyObject* owner = nullptr;
  PyObject* address = nullptr;
  const char* dtype = nullptr;
  PyObject* sizes[2] = {};
  int device = 0;
  int is_writable = 0;
  parse(args, "OO!sO!O!ip", &owner, &PyLong_Type, &address, &dtype, &PyTuple_Type, sizes,
        &PyTuple_Type, sizes + 1, &device, &is_writable);
  const std::vector<i64> shape = integers_in(sizes[0]);
  std::vector<i64> strides = integers_in(sizes[1]);
  strides.resize(shape.size());
  DLTensor t = blank_tensor({static_cast<DLDeviceType>(device), 0}, dtype_spelled(dtype), shape);
  t.strides = strides.data();
  t.data = PyLong_AsVoidPtr(address);
  if (t.data == nullptr) {
    const ValueOrSpec blank(t);
    raise_if(Ref(blank.error).leak());
    return checked(from_cell(Access::cell(blank.value).raw(), Py_None, {}));
  }
  TabiValue cell;
  raise_if(new_tensor(cell, t, is_writable != 0 ? 0 : u32{TABI_READ_ONLY}, Py_NewRef(owner),
                      [](void* kept) { with_gil([kept] { Py_DECREF(kept); }); }));
  return checked(from_cell(Cell(cell).raw(), Py_None, {}));
}

Object call_watched(PyObject* args) {
  PyObject* place = nullptr;
  int fill = 0;
  int count = 0;
  int is_backwards = 0;
  PyObject* request = nullptr;
  parse(args, "OiipO!", &place, &fill, &count, &is_backwards, &PyTuple_Type, &request);
  const LentAllocator allocator(place);
  const Threads threads(count > 0 ? count : 1, is_backwards != 0 ? run_backwards : run_together);
  return Request(request).run(
      Convert::never, [&](Invocation& invocation, Request::Call& call, Value& out) {
        call.context.base.allocator = &allocator;
        call.context.base.struct_size = sizeof call.context;
        call.context.threads = count > 0 ? &threads : nullptr;
        const DynFunction strict = call.function.with(Convert::never);
        if (fill >= 0) poison_heap(fill);
        return invocation.call(DynParts(strict), call.context, call.args, true, out);
      });
}

Object watch_faults(PyObject* args) {
  PyObject* address = nullptr;
  parse(args, "O!", &PyLong_Type, &address);
#ifndef _WIN32
  fault_note = static_cast<u64*>(PyLong_AsVoidPtr(address));
  struct sigaction action{};
  action.sa_sigaction = note_fault;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS}) sigaction(signal, &action, nullptr);
#endif
  return Object::share(Py_None);
}

Object save_recording(PyObject* args) {
  const char* path = nullptr;
  PyObject* function = nullptr;
  PyObject* lists[3] = {};
  const char* message = nullptr;
  int keeps_layout = 0;
  parse(args, "yOO!O!O!zp", &path, &function, &PyList_Type, lists, &PyList_Type, lists + 1,
        &PyList_Type, lists + 2, &message, &keeps_layout);
  const DynFunction callee = function_in(function);
  const Roots roots(callee.signature());
  Object cause;
  Reader reader(nullptr, "recording", Convert::never, cause);
  Snapshot parts[3];
  for (int i = 0; i < 3; ++i) {
    TabiValue cell;
    raise_if(reader.read(lists[i], {}, cell));
    raise_if(parts[i].take({}, i < 2 ? roots.args() : roots.results(), cell));
  }
  // The writer keeps the layout of a tensor that shares its memory, as each does with its twin.
  std::vector<TabiValue> live;
  for (int i = 0; keeps_layout != 0 && i < 2; ++i)
    live.insert(live.end(), parts[0].live().begin(), parts[0].live().end());
  const Error error(message != nullptr ? message : "");
  const std::string signature = to_json(roots.signature().value());
  const Callee named = callee.callee();
  const CallToSave call{named.name(),
                        signature,
                        roots,
                        parts[0].tree().raw(),
                        parts[message != nullptr ? 0 : 1].tree().raw(),
                        parts[2].tree().raw(),
                        message != nullptr ? &error : nullptr,
                        0,
                        live};
  const Ref<TabiError> failure(write_whole(path, [&call](File& file) {
    return RecordingWriter().save(call,
                                  [&file](std::string_view bytes) { return file.write(bytes); });
  }));
  return failure ? checked(new_str(message_of(*failure.get()))) : Object::share(Py_None);
}

}  // namespace py
}  // namespace tabi::inline v3::detail
