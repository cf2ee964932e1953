// The extension that growth.py measures.
#include <tabi/interop/python.hpp>

namespace {

using namespace tabi;

PyObject* new_echo() {
  return to_python(DynFunction(make_function([](Value value) { return value; }, "echo")));
}

// A function with this reflection, which has no results and does nothing.
PyObject* declare(PyObject* /*module*/, PyObject* reflection) {
  TabiFunction record{};
  record.struct_size = sizeof record;
  record.name = "declared";
  record.signature = PyUnicode_AsUTF8(reflection);
  record.call = [](void*, const TabiContext*, const TabiValue*, std::size_t, TabiValue*,
                   std::size_t) -> TabiError* { return nullptr; };
  if (record.signature == nullptr) return nullptr;
  const Result<DynFunction> bound = bind_function(Callee::adopt(record).value());
  return bound ? to_python(*bound) : PyErr_Format(PyExc_ValueError, "%s", bound.error().what());
}

}  // namespace

PyMODINIT_FUNC PyInit_growth() {
  static PyMethodDef methods[] = {{"declare", declare, METH_O, nullptr}, {}};
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "growth", nullptr, -1, methods, {}, {}, {}, {}};
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr && PyModule_AddObject(module, "echo", new_echo()) != 0) Py_CLEAR(module);
  return module;
}
