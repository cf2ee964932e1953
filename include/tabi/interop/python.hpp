// Calling tabi's functions from Python, through the CPython C API alone. docs/python.md is the
// guide. Include it first, as Python.h asks.
#pragma once

#include <Python.h>

#include <utility>

#include "tabi/interop/python/module.hpp"
#include "tabi/tabi.hpp"

namespace tabi::inline v3 {

/// Wraps a function as a Python callable, which keeps what `with` and `into` have set. The caller
/// must hold the GIL. It returns a new reference, or null with a Python exception set.
[[nodiscard]] TABI_HIDDEN inline PyObject* to_python(DynFunction function, Gil gil = Gil::hold) {
  if (!detail::py::start()) return nullptr;
  return detail::py::FunctionClass::wrap(std::move(function), gil == Gil::release).leak();
}

}  // namespace tabi::inline v3

/// Makes a shared library the Python module `name`, which has a function for each `TABI_EXPORT` in
/// the library. Write it at global scope, in one source file. A `Gil` and a `Convert` may follow
/// the name, in either order.
/// @show #define TABI_PYTHON_MODULE(name, ...)
#define TABI_PYTHON_MODULE(...) TABI_PYTHON_MODULE_WITH(__VA_ARGS__, ::tabi::detail::Unchecked{})

#define TABI_PYTHON_MODULE_WITH(name, ...)                                                        \
  PyMODINIT_FUNC PyInit_##name() {                                                                \
    [[maybe_unused]] constexpr auto options = ::tabi::detail::py::ModuleOptions::of(__VA_ARGS__); \
    static auto module = ::tabi::detail::py::define_module<options.gil, options.convert>(#name);  \
    return PyModuleDef_Init(&module);                                                             \
  }                                                                                               \
  static_assert(true)
