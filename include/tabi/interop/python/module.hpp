// Making tabi's types, and a module of a library's exports.
#pragma once

#include "tabi/interop/python/dict.hpp"
#include "tabi/interop/python/function.hpp"
#include "tabi/module/module.hpp"
#include "tabi/typed/export.hpp"

namespace tabi::inline v3 {

/// Whether Python's GIL is held or released while a callee runs. Python can change that with
/// `f.release_gil`. A callee that waits for a thread which may drop a tensor from Python must
/// release it.
enum class Gil : u8 { hold, release };

}  // namespace tabi::inline v3

namespace tabi::inline v3::detail {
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
        !install(made.exported, Object(PyDict_New())) ||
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
  if (std::exchange(state.shared, shared) == nullptr) Importer::enrol();
  const auto name = [](const char* text) { return PyUnicode_InternFromString(text); };
  return install(state.dlpack_name, Object(name("__dlpack__"))) &&
         install(state.version_keyword, Object(Py_BuildValue("(N)", name("max_version")))) &&
         install(state.version, Object(Py_BuildValue("(ii)", DLPACK_MAJOR_VERSION, 3))) &&
         install(state.function_type, FunctionClass::make());
}

struct ModuleOptions {
  constexpr void set(Gil value) { gil = value; }
  constexpr void set(Convert value) { convert = value; }
  constexpr void set(Unchecked /*end*/) {}

  template <class... Option>
  static constexpr ModuleOptions of(Option... options) {
    ModuleOptions all;
    return (all.set(options), ...), all;
  }

  Gil gil = Gil::hold;
  Convert convert = Convert::as_needed;
};

TABI_COLD bool add_function(PyObject* module, const Callee& callee, ModuleOptions options) {
  const Result<DynFunction> bound = guarded([&] { return bind_function(callee); },
                                            [](TabiError* error) { return Failure{error}; });
  if (!bound) return set_error(failure_of(bound).error) != nullptr;
  const Object function =
      FunctionClass::wrap(bound->with(options.convert), options.gil == Gil::release);
  const Object home(function ? PyModule_GetNameObject(module) : nullptr);
  const Object name = home ? new_key(callee.name()) : Object();
  if (!name || PyObject_SetAttrString(function.get(), "__module__", home.get()) != 0) return false;
  if (PyDict_GetItem(PyModule_GetDict(module), name.get()) != nullptr) {
    PyErr_Format(PyExc_ImportError, "%U: exports two functions named \"%U\"", home.get(),
                 name.get());
    return false;
  }
  return PyDict_SetItem(PyModule_GetDict(module), name.get(), function.get()) == 0;
}

template <Gil G, Convert C>
int add_exports(PyObject* module) {
  const TabiModule* exports = list_exports();
  if (exports == nullptr) return PyErr_NoMemory(), -1;
  if (!start()) return -1;
  const Result<std::vector<Callee>> callees = guarded(
      [exports] { return callees_in(*exports); }, [](TabiError* error) { return Failure{error}; });
  if (!callees) return set_error(failure_of(callees).error), -1;
  for (const Callee& callee : *callees) {
    if (!add_function(module, callee, {G, C})) return -1;
  }
  return 0;
}

template <Gil G, Convert C>
PyModuleDef define_module(const char* name) {
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, as_slot(add_exports<G, C>)}, {}};
  return {PyModuleDef_HEAD_INIT, name, nullptr, 0, nullptr, slots, nullptr, nullptr, nullptr};
}

}  // namespace py
}  // namespace tabi::inline v3::detail
