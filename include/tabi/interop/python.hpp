// Calling tabi's functions from Python, through the CPython C API alone. docs/python.md is the
// guide. Include it first, as Python.h asks.
#pragma once

#include <Python.h>

#include <utility>

#include "tabi/interop/python/module.hpp"
#include "tabi/tabi.hpp"

namespace tabi::inline v2 {

// A new reference to a callable, or null with an exception set. It needs the GIL. The callable
// keeps what `with` and `into` have set.
[[nodiscard]] TABI_HIDDEN inline PyObject* to_python(DynFunction function, Gil gil = Gil::hold) {
  if (!detail::py::start()) return nullptr;
  return detail::py::FunctionClass::wrap(std::move(function), gil == Gil::release).leak();
}

}  // namespace tabi::inline v2

// At global scope, in one source file of a shared library: makes it the Python module `name`, which
// has each of its TABI_EXPORTs. A tabi::Gil and a tabi::Convert may follow the name, in any order.
#define TABI_PYTHON_MODULE(...) TABI_PYTHON_MODULE_WITH(__VA_ARGS__, ::tabi::detail::Unchecked{})

#define TABI_PYTHON_MODULE_WITH(name, ...)                                                       \
  PyMODINIT_FUNC PyInit_##name() {                                                               \
    constexpr auto options = ::tabi::detail::py::ModuleOptions::of(__VA_ARGS__);                 \
    static auto module = ::tabi::detail::py::define_module<options.gil, options.convert>(#name); \
    return PyModuleDef_Init(&module);                                                            \
  }                                                                                              \
  static_assert(true)
