// The extension tabi._core: its types, its table of functions, and loading plugins.

#include "support.hpp"
// Python.h must come first.
#include <string>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

[[noreturn]] void refuse_file(const Error& error) {
  PyErr_SetObject(error.code() == ErrorCode::not_found ? PyExc_FileNotFoundError : PyExc_OSError,
                  checked(new_str(error.message())).get());
  throw PythonError{};
}

ModuleOptions options_of(PyObject* function) {
  return {
      find_attribute(function, "release_gil").get() == Py_True ? Gil::release : Gil::hold,
      find_attribute(function, "convert").get() == Py_True ? Convert::as_needed : Convert::never};
}

Object own_function(PyObject* args) {
  PyObject* function = nullptr;
  parse(args, "O", &function);
  if (Py_TYPE(function) == state.function_type) return Object::share(function);
  return FunctionClass::wrap(function_in(function), options_of(function).gil == Gil::release);
}

Object add_overloads(PyObject* args) {
  PyObject* module = nullptr;
  PyObject* functions = nullptr;
  parse(args, "O!O!", &PyModule_Type, &module, &PyTuple_Type, &functions);
  std::vector<Callee> callees;
  callees.reserve(static_cast<size_t>(PyTuple_GET_SIZE(functions)));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(functions); ++i)
    callees.push_back(function_in(PyTuple_GET_ITEM(functions, i)).callee());
  const ModuleOptions options = options_of(checked(PySequence_GetItem(functions, 0)).get());
  return add_function(module, overloaded(callees).value(), options) ? Object::share(Py_None)
                                                                    : Object();
}

Object read_safetensors(PyObject* args) {
  const char* path = nullptr;
  parse(args, "y", &path);
  const Result<Dict> tensors = load_safetensors(path);
  if (!tensors) refuse_file(tensors.error());
  return from_cell(Access::cell(*tensors).raw(), Py_None, {});
}

Object add_plugin(PyObject* args) {
  PyObject* module = nullptr;
  const char* path = nullptr;
  int converts = 0;
  int releases_gil = 0;
  PyObject* to_jax = nullptr;
  parse(args, "O!yppO", &PyModule_Type, &module, &path, &converts, &releases_gil, &to_jax);
  if (state.to_jax == nullptr) state.to_jax = Py_NewRef(to_jax);
  const Result<Module> plugin = Module::load(path);
  if (!plugin) refuse_file(plugin.error());
  const ModuleOptions options{releases_gil != 0 ? Gil::release : Gil::hold,
                              converts != 0 ? Convert::as_needed : Convert::never};
  const std::span<const Callee> all = plugin->functions();
  return new_list(all.size(), [&](size_t i) {
    return add_function(module, all[i], options) ? new_str(all[i].name()) : Object();
  });
}

template <Object (*Body)(PyObject*)>
PyMethodDef method(const char* name) {
  const PyCFunction call = [](PyObject* /*module*/, PyObject* args) noexcept -> PyObject* {
    try {
      return Body(args).leak();
    } catch (const PythonError&) {
      return nullptr;
    } catch (...) {
      const Error error(current_error());
      if (error.code() != ErrorCode::unsupported) return set_error(error.to_abi());
      if (const Object message = new_str(error.what()))
        PyErr_SetObject(PyExc_NotImplementedError, message.get());
      return nullptr;
    }
  };
  return {name, call, METH_VARARGS, nullptr};
}

int fill_module(PyObject* module) {
  if (!start()) return -1;
  for (PyTypeObject* type :
       {state.function_type, state.shared->tensor_type, state.shared->handle_type,
        state.shared->list_type, state.shared->dict_type}) {
    if (PyModule_AddType(module, type) != 0) return -1;
  }
  const Object version(
      PyUnicode_FromFormat("%d.%d.%d", TABI_VERSION_MAJOR, TABI_VERSION_MINOR, TABI_VERSION_PATCH));
  return PyModule_AddObjectRef(module, "__version__", version.get());
}

}  // namespace

DynFunction function_in(PyObject* function) {
  if (std::string_view(Py_TYPE(function)->tp_name) != "tabi.Function") {
    raise(fail(ErrorCode::type,
               Text() << "expected a tabi.Function, got " << Escaped{Py_TYPE(function)->tp_name}));
  }
  const Object capsule = find_attribute(function, "_callee");
  if (PyCapsule_IsValid(capsule.get(), callee_capsule) == 0) {
    const Object name = checked(PyObject_GetAttrString(function, "__name__"));
    PyErr_Format(PyExc_NotImplementedError,
                 "%S: must be a plain function, found one with a context or outputs of its own, or "
                 "from an extension whose tabi is older than this package",
                 name.get());
    throw PythonError{};
  }
  const Convert convert = options_of(function).convert;
  if (Py_TYPE(function) == state.function_type)
    return FunctionClass::callable(function).whole.with(convert);
  // The record's state lives as long as the Python object, so a wrapper holds that.
  struct Kept {
    PyObject* owner;
    const TabiFunction* function;
  };
  const auto* record =
      static_cast<TabiFunction*>(PyCapsule_GetPointer(capsule.get(), callee_capsule));
  TabiFunction wrapper{
      sizeof(TabiFunction), record->name, record->signature, nullptr, nullptr, record->result_count,
      record->flags,        nullptr};
  wrapper.flags &= ~u64{TABI_FUNCTION_TENTATIVE};
  if (PyCapsule_GetContext(capsule.get()) != nullptr) wrapper.flags |= TABI_FUNCTION_TENTATIVE;
  wrapper.call = [](void* self, const TabiContext* context, const TabiValue* args, size_t arg_count,
                    TabiValue* results, size_t result_count) {
    const TabiFunction& inner = *static_cast<const Kept*>(self)->function;
    return inner.call(inner.state, context, args, arg_count, results, result_count);
  };
  wrapper.state = new Kept{Py_NewRef(function), record};
  const Callee callee = Callee::adopt(Unchecked{}, wrapper, [](void* self) {
                          const std::unique_ptr<Kept> kept(static_cast<Kept*>(self));
                          with_gil([&kept] { Py_DECREF(kept->owner); });
                        }).value();
  return bind_function(callee).value().with(convert);
}

}  // namespace py
}  // namespace tabi::inline v3::detail

PyMODINIT_FUNC PyInit__core() {  // NOLINT(bugprone-reserved-identifier): Python chooses the name
  using namespace tabi::detail::py;
  static PyMethodDef methods[] = {method<add_plugin>("add_plugin"),
                                  method<add_overloads>("add_overloads"),
                                  method<read_safetensors>("read_safetensors"),
                                  method<own_function>("own_function"),
                                  method<call_configured>("call"),
                                  method<infer_results>("infer_results"),
                                  method<scratch_size>("scratch_size"),
                                  method<new_spec>("new_spec"),
                                  method<placeholder>("placeholder"),
                                  method<prepare>("prepare"),
                                  method<run_prepared>("run_prepared"),
                                  method<set_prepared>("set_prepared"),
                                  method<signature_tree>("signature_tree"),
                                  method<reflection_of>("reflection_of"),
                                  method<tensor_at>("tensor_at"),
                                  method<call_watched>("call_watched"),
                                  method<watch_faults>("watch_faults"),
                                  method<save_recording>("save_recording"),
                                  method<torch_operator>("torch_operator"),
                                  method<check_torch_namespace>("check_torch_namespace"),
                                  method<ask_torch>("ask_torch"),
                                  method<ask_xla>("ask_xla"),
                                  method<xla_operator>("xla_operator"),
                                  method<xla_handlers>("xla_handlers"),
                                  method<xla_stream_probe>("xla_stream_probe"),
                                  method<xla_probed_stream>("xla_probed_stream"),
                                  {}};
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, as_slot(fill_module)}, {}};
  static PyModuleDef module{
      PyModuleDef_HEAD_INIT, "tabi._core", nullptr, 0, methods, slots, nullptr, nullptr, nullptr};
  return PyModuleDef_Init(&module);
}
