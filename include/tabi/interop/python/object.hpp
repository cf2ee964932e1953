// References, strings, exceptions and the GIL. All of interop/python needs the GIL unless it says
// otherwise.
#pragma once

#include <Python.h>

#include <chrono>
#include <string_view>
#include <thread>
#include <utility>

#include "tabi/core/error.hpp"

#if PY_VERSION_HEX < 0x030a0000 || defined(Py_LIMITED_API)
#error "tabi: python.hpp needs the full C API of Python 3.10 or later"
#endif

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// One reference, or none. A function that returns none has set an exception.
class Object {
 public:
  Object() = default;
  // Takes over the caller's reference.
  explicit Object(PyObject* object) noexcept : object_(object) {}
  Object(Object&& other) noexcept : object_(other.leak()) {}
  Object& operator=(Object other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  TABI_INLINE ~Object() {
    if (object_ != nullptr) Py_DECREF(object_);
  }

  static Object share(PyObject* object) { return Object(Py_NewRef(object)); }

  PyObject* get() const noexcept { return object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }
  // Hands the reference to the caller.
  PyObject* leak() noexcept { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_ = nullptr;
};

// T starts with a PyObject.
template <class T>
PyObject* as_object(T* object) {
  return reinterpret_cast<PyObject*>(object);
}

// For the tables of a type, which hold functions without their types.
template <class F>
void* as_slot(F* function) {
  return reinterpret_cast<void*>(function);
}
template <class F>
PyCFunction as_method(F* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// The end of a heap type's tp_dealloc.
inline void free_instance(PyObject* self) {
  const Object type(as_object(Py_TYPE(self)));
  Py_TYPE(self)->tp_free(self);
}

inline Object imported(const char* module, const char* name) {
  const Object found(PyImport_ImportModule(module));
  return Object(found ? PyObject_GetAttrString(found.get(), name) : nullptr);
}

// None, with no exception, if it cannot be had.
inline Object find_attribute(PyObject* object, const char* name) {
  Object found(object != nullptr ? PyObject_GetAttrString(object, name) : nullptr);
  if (!found) PyErr_Clear();
  return found.get() != Py_None ? std::move(found) : Object();
}

// An attribute of a package that is loaded already; none, with no exception, if there is none.
inline Object find_loaded(const char* package, const char* name) {
  return find_attribute(PyDict_GetItemString(PyImport_GetModuleDict(), package), name);
}

// Strings. tabi's are any bytes, so those that are not UTF-8 travel as surrogates.

inline Object new_str(std::string_view text) {
  return Object(PyUnicode_DecodeUTF8(text.empty() ? "" : text.data(),
                                     static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}
inline Object new_str(const Text& text) {
  return text.complete() ? new_str(text.view()) : Object(PyErr_NoMemory());
}

inline Object new_key(std::string_view text) {
  PyObject* key = new_str(text).leak();
  if (key != nullptr) PyUnicode_InternInPlace(&key);
  return Object(key);
}

inline std::string_view bytes_in(PyObject* bytes) {
  return {PyBytes_AS_STRING(bytes), static_cast<size_t>(PyBytes_GET_SIZE(bytes))};
}

// Points `text` at the bytes of a str, and returns the object that they live in.
inline Object encode(PyObject* str, std::string_view& text) {
  Py_ssize_t size = 0;
  if (const char* data = PyUnicode_AsUTF8AndSize(str, &size)) {
    text = {data, static_cast<size_t>(size)};
    return Object::share(str);
  }
  PyErr_Clear();
  Object bytes(PyUnicode_AsEncodedString(str, "utf-8", "surrogateescape"));
  if (bytes) text = bytes_in(bytes.get());
  return bytes;
}

// Exceptions

// Clears the exception that is set, and returns it; none if there is none.
TABI_COLD Object take_exception() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Object dropped[] = {Object(type), Object(traceback)};
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  return Object(value);
}

TABI_COLD void restore_exception(Object exception) {
  PyObject* value = exception.leak();
  PyErr_Restore(Py_NewRef(as_object(Py_TYPE(value))), value, PyException_GetTraceback(value));
}

// Whether an exception, or its type, says something about a value. A KeyboardInterrupt does not.
inline bool is_refusal(PyObject* exception) {
  return PyErr_GivenExceptionMatches(exception, PyExc_Exception) != 0 &&
         PyErr_GivenExceptionMatches(exception, PyExc_MemoryError) == 0;
}

// "BufferError: its first line".
struct ExceptionText {
  PyObject* exception;
};

TABI_COLD void print(Text& out, ExceptionText text) {
  out << Py_TYPE(text.exception)->tp_name;
  const Object str(PyObject_Str(text.exception));
  std::string_view message;
  const Object bytes = str ? encode(str.get(), message) : Object();
  PyErr_Clear();
  if (!message.empty()) out << ": " << Escaped{message.substr(0, message.find('\n'))};
}

inline PyObject* exception_for(ErrorCode code) {
  return as_in_python(code, PyExc_TypeError, PyExc_ValueError, PyExc_RuntimeError);
}

// Consumes `error` and raises it, from `cause` if there is one. Returns null.
TABI_COLD PyObject* set_error(TabiError* error, Object cause = {}) {
  const Error held(error);
  if (cause && !is_refusal(cause.get())) {
    restore_exception(std::move(cause));
    return nullptr;
  }
  const std::string_view text = held.what();
  const Object message(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
  const Object exception(message ? PyObject_CallOneArg(exception_for(held.code()), message.get())
                                 : nullptr);
  if (!exception) return nullptr;
  if (cause) PyException_SetCause(exception.get(), cause.leak());
  PyErr_SetObject(as_object(Py_TYPE(exception.get())), exception.get());
  return nullptr;
}

// The GIL

// Runs `body`, which may take the GIL. During shutdown, Python before 3.14 ends a thread that does
// so by unwinding its stack, which would run destructors without the GIL. This one sleeps instead.
template <class Body>
TABI_INLINE auto or_hang(Body body) {
  struct Guard {
    bool returned = false;
    TABI_INLINE ~Guard() {
      while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  auto result = body();
  guard.returned = true;
  return result;
}

// Runs `body` with the GIL and no exception set, from any thread. Once Python has begun to shut
// down it does nothing.
template <class Body>
void with_gil(Body body) {
  if (Py_IsInitialized() == 0) return;
  PyGILState_Release(or_hang([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject* pending[3];
    PyErr_Fetch(pending, pending + 1, pending + 2);
    body();
    PyErr_Restore(pending[0], pending[1], pending[2]);
    return state;
  }));
}

// False, with an exception, in a free-threaded Python whose GIL is off.
TABI_INLINE bool require_gil() {
#ifdef Py_GIL_DISABLED
  const Object ask = imported("sys", "_is_gil_enabled");
  const Object enabled(ask ? PyObject_CallNoArgs(ask.get()) : nullptr);
  if (enabled.get() == Py_False) {
    PyErr_SetString(PyExc_RuntimeError,
                    "tabi needs the GIL, found it turned off; run Python with -X gil=1");
  }
  return enabled.get() == Py_True;
#else
  return true;
#endif
}

}  // namespace py
}  // namespace tabi::inline v3::detail
