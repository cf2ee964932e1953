// What the parts of the extension tabi._core share. Unlike the headers, they use exceptions.
#pragma once

#include <tabi/interop/python.hpp>
// Python.h must come first.
#include <memory>
#include <string_view>
#include <tabi/hosts/tracing.hpp>
#include <tuple>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// Thrown while a Python exception is set.
struct PythonError {};

inline Object checked(Object object) {
  if (!object) throw PythonError{};
  return object;
}
inline Object checked(PyObject* object) { return checked(Object(object)); }

// As Py_BuildValue.
template <class... Args>
Object build(const char* format, Args... args) {
  return checked(Py_BuildValue(format, args...));
}

// As PyArg_ParseTuple.
template <class... Args>
void parse(PyObject* tuple, const char* format, Args... args) {
  if (PyArg_ParseTuple(tuple, format, args...) == 0) throw PythonError{};
}

// A list of `make(i)`, which gives an Object.
template <class Make>
Object new_list(size_t size, const Make& make) {
  Object list = checked(PyList_New(0));
  for (size_t i = 0; i < size; ++i) {
    if (PyList_Append(list.get(), checked(make(i)).get()) != 0) throw PythonError{};
  }
  return list;
}

// A capsule that owns the object, and the object in one.
template <const char* Name, class T>
Object capsule_of(std::unique_ptr<T> object) {
  Object made = checked(PyCapsule_New(object.get(), Name, [](PyObject* self) {
    delete static_cast<T*>(PyCapsule_GetPointer(self, Name));
  }));
  std::ignore = object.release();
  return made;
}
template <const char* Name, class T>
T& in_capsule(PyObject* capsule) {
  void* object = PyCapsule_GetPointer(capsule, Name);
  if (object == nullptr) throw PythonError{};
  return *static_cast<T*>(object);
}

// A tabi.Function of any extension, as this one's. It keeps that alive.
DynFunction function_in(PyObject* function);

// Operators cross to Python in capsules.
using SharedOp = std::shared_ptr<const HostOp>;
inline constexpr char operator_capsule[] = "tabi.Operator";

// The module's functions. tabi/_core.pyi says what each takes and gives.
Object signature_tree(PyObject* args);
Object reflection_of(PyObject* args);
Object tensor_at(PyObject* args);
Object call_watched(PyObject* args);
Object watch_faults(PyObject* args);
Object save_recording(PyObject* args);
Object call_configured(PyObject* args);
Object infer_results(PyObject* args);
Object scratch_size(PyObject* args);
Object new_spec(PyObject* args);
Object placeholder(PyObject* args);
Object prepare(PyObject* args);
Object run_prepared(PyObject* args);
Object set_prepared(PyObject* args);
Object torch_operator(PyObject* args);
Object check_torch_namespace(PyObject* args);
Object ask_torch(PyObject* args);
Object ask_xla(PyObject* args);
Object xla_operator(PyObject* args);
Object xla_handlers(PyObject* args);
Object xla_stream_probe(PyObject* args);
Object xla_probed_stream(PyObject* args);

}  // namespace py
}  // namespace tabi::inline v3::detail
