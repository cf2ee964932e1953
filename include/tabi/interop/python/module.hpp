// Making tabi's types, and a module of a library's exports.
#pragma once

#include "tabi/interop/python/dict.hpp"
#include "tabi/interop/python/function.hpp"
#include "tabi/typed/export.hpp"

namespace tabi::inline v2::detail {
namespace py TABI_HIDDEN {

// Moves `made` to `field` for ever. False if it is none.
template <class T>
bool install(T*& field, Object made) {
  field = reinterpret_cast<T*>(made.leak());
  return field != nullptr;
}

// That of the first library to ask. Null with an exception.
TABI_COLD Shared* find_shared() {
  PyObject* all = PyInterpreterState_GetDict(PyInterpreterState_Get());
  if (all == nullptr) return PyErr_NoMemory(), nullptr;
  PyObject* found = PyDict_GetItemString(all, shared_name);
  if (found == nullptr) {
    Shared made{};
    if (!install(made.tensor_type, TensorClass::make()) ||
        !install(made.handle_type, make_handle_class()) ||
        !install(made.list_type, ListClass::make()) ||
        !install(made.dict_type, DictClass::make()) ||
        !install(made.wrappers, Object(PyDict_New())) ||
        !install(made.kept, Object(PySet_New(nullptr)))) {
      return nullptr;
    }
    // Another thread may have come first while those ran Python code.
    if (PyDict_GetItemString(all, shared_name) != nullptr) return find_shared();
    static Shared shared;
    shared = made;
    const Object capsule(PyCapsule_New(&shared, shared_name, nullptr));
    return capsule && PyDict_SetItemString(all, shared_name, capsule.get()) == 0 ? &shared
                                                                                 : nullptr;
  }
  return static_cast<Shared*>(PyCapsule_GetPointer(found, shared_name));
}

// False with an exception.
TABI_COLD bool start() {
  if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
    PyErr_SetString(PyExc_RuntimeError, "tabi works only in the main interpreter");
    return false;
  }
  Shared* shared = require_gil() ? find_shared() : nullptr;
  if (shared == nullptr) return false;
  if (state.function_type != nullptr) return true;
  state.shared = shared;
  const auto name = [](const char* text) { return PyUnicode_InternFromString(text); };
  return install(state.dlpack_name, Object(name("__dlpack__"))) &&
         install(state.version_keyword, Object(Py_BuildValue("(N)", name("max_version")))) &&
         install(state.version, Object(Py_BuildValue("(ii)", DLPACK_MAJOR_VERSION, 3))) &&
         install(state.function_type, FunctionClass::make());
}

TABI_COLD bool add_function(PyObject* module, const TabiFunction& exported, bool release_gil) {
  const Result<DynFunction> bound = guarded(
      [&]() -> Result<DynFunction> {
        const Result<Callee> callee = Callee::adopt(exported);
        return callee ? bind_function(*callee) : failure_of(callee);
      },
      [](TabiError* error) { return Failure{error}; });
  if (!bound) return set_error(failure_of(bound).error) != nullptr;
  const Object function = FunctionClass::wrap(*bound, release_gil);
  const Object home(function ? PyModule_GetNameObject(module) : nullptr);
  if (!home || PyObject_SetAttrString(function.get(), "__module__", home.get()) != 0) return false;
  if (PyDict_GetItemString(PyModule_GetDict(module), exported.name) != nullptr) {
    PyErr_Format(PyExc_ImportError, "%U: exports two functions named \"%s\"", home.get(),
                 exported.name);
    return false;
  }
  return PyModule_AddObjectRef(module, exported.name, function.get()) == 0;
}

template <bool ReleaseGil>
int add_exports(PyObject* module) {
  const TabiModule* exports = list_exports();
  if (exports == nullptr) return PyErr_NoMemory(), -1;
  if (!start()) return -1;
  for (size_t i = 0; i < exports->function_count; ++i) {
    if (!add_function(module, *exports->functions[i], ReleaseGil)) return -1;
  }
  return 0;
}

template <bool ReleaseGil>
PyModuleDef define_module(const char* name) {
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, as_slot(add_exports<ReleaseGil>)}, {}};
  return {PyModuleDef_HEAD_INIT, name, nullptr, 0, nullptr, slots, nullptr, nullptr, nullptr};
}

}  // namespace py
}  // namespace tabi::inline v2::detail
