// tabi.Function: a DynFunction that Python calls.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "tabi/interop/python/invocation.hpp"
#include "tabi/interop/python/parameters.hpp"

#if PY_VERSION_HEX < 0x030c0000
#include <structmember.h>
#endif

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// It holds a TabiFunction, which lasts as long as the tabi.Function.
TABI_HIDDEN inline constexpr char callee_capsule[] = "tabi.TabiFunction";

class FunctionClass {
 public:
  TABI_COLD static Object make() {
#if PY_VERSION_HEX < 0x030c0000
    enum : int { offset = T_PYSSIZET, flag = T_BOOL, fixed = READONLY };
#else
    enum : int { offset = Py_T_PYSSIZET, flag = Py_T_BOOL, fixed = Py_READONLY };
#endif
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", offset, offsetof(Instance, entry), fixed, nullptr},
        {"__dictoffset__", offset, offsetof(Instance, attributes), fixed, nullptr},
        {"__weaklistoffset__", offset, offsetof(Instance, weak_references), fixed, nullptr},
        {"release_gil", flag, offsetof(Instance, release_gil), 0,
         "Whether other threads run during a call."},
        {}};
    static PyGetSetDef properties[] = {
        {"__signature__", signature, nullptr, nullptr, nullptr},
        {"convert", converts, set_converts, "Whether an argument may be cast or copied.", nullptr},
        {"_callee", callee, nullptr, nullptr, nullptr},
        from_package("with_context"),
        from_package("into"),
        from_package("infer"),
        from_package("scratch_bytes"),
        from_package("prepare"),
        {}};
    static PyMethodDef methods[] = {{"__reduce__", name_of, METH_NOARGS, nullptr}, {}};
    PyType_Slot slots[] = {{Py_tp_dealloc, as_slot(destroy)},
                           {Py_tp_traverse, as_slot(traverse)},
                           {Py_tp_call, as_slot(PyVectorcall_Call)},
                           {Py_tp_repr, as_slot(repr)},
                           {Py_tp_descr_get, as_slot(unbound_as_it_is)},
                           {Py_tp_members, members},
                           {Py_tp_getset, properties},
                           {Py_tp_methods, methods},
                           {}};
    PyType_Spec spec{"tabi.Function", sizeof(Instance), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                         Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                     slots};
    return Object(PyType_FromSpec(&spec));
  }

  TABI_COLD static Object wrap(DynFunction function, bool release_gil) {
    if (&function.callee().abi() == &no_function) return Object(set_error(unbound()));
    Object made(PyType_GenericAlloc(state.function_type, 0));
    if (!made) return made;
    Instance& self = instance(made.get());
    self.entry = call;
    self.release_gil = release_gil ? 1 : 0;
    self.function = new (std::nothrow) Callable(std::move(function));
    if (self.function == nullptr) return Object(PyErr_NoMemory());

    const DynTarget& target = self.function->target;
    const Slot results = results_of(target.plan.table());
    self.function->form = form_for(results.size() == 1 ? results[0] : results);
    const auto add_keys = [&] { return self.function->keys.add(args_of(target.plan.table())); };
    if (!self.function->form ||
        !guarded(add_keys, [](TabiError* error) { return set_error(error) != nullptr; })) {
      return {};
    }
    const Object name = new_str(target.original.name());
    const std::string_view about =
        target.shown ? table_of(*target.shown).string(table_of(*target.shown).doc) : "";
    const Object doc =
        name ? new_str(Text() << Description{target} << (about.empty() ? "" : "\n\n") << about)
             : Object();
    if (!doc) return {};
    self.attributes = Py_BuildValue("{s:O,s:O,s:O,s:O}", "__name__", name.get(), "__qualname__",
                                    name.get(), "__doc__", doc.get(), "__module__", Py_None);
    return self.attributes != nullptr ? std::move(made) : Object();
  }

  // Of one of this library's.
  static const Callable& callable(PyObject* self) { return *instance(self).function; }
  static bool releases_gil(PyObject* self) { return instance(self).release_gil != 0; }

 private:
  // A method that the package has, so that no extension need compile it.
  static PyGetSetDef from_package(const char* name) {
    const getter get = [](PyObject* self, void* own_name) -> PyObject* {
      const Object type = imported("tabi._calls", "ConfiguredFunction");
      if (!type && PyErr_ExceptionMatches(PyExc_ImportError) != 0)
        return PyErr_Format(PyExc_AttributeError, "%s needs the package tabi", own_name);
      const Object made(type ? PyObject_CallOneArg(type.get(), self) : nullptr);
      return made ? PyObject_GetAttrString(made.get(), static_cast<char*>(own_name)) : nullptr;
    };
    return {name, get, nullptr, "See tabi.ConfiguredFunction.", const_cast<char*>(name)};
  }

  struct Instance {
    PyObject head;
    vectorcallfunc entry;
    Callable* function;
    PyObject* attributes;
    PyObject* weak_references;
    char release_gil;
  };

  struct Description {
    const DynTarget& target;

    friend void print(Text& out, Description text) {
      out << Escaped{text.target.original.name()};
      text.target.shown ? out << table_of(*text.target.shown) : out << "(...)";
    }
  };

  static Instance& instance(PyObject* self) { return *reinterpret_cast<Instance*>(self); }

  static PyObject* call(PyObject* callable, PyObject* const* args, size_t count, PyObject* names) {
    if (!require_gil()) return nullptr;
    const Instance& self = instance(callable);
    const Callable& function = *self.function;
    const Arguments given{args, static_cast<size_t>(PyVectorcall_NARGS(count)), names,
                          self.release_gil != 0};
    const bool plain =
        function.target.reflected && function.outputs == nullptr && !function.by_name;
    if (Object out; plain && call_fast(function, given, out)) return out.leak();
    return call_any(function, given);
  }

  static PyObject* signature(PyObject* self, void* /*closure*/) {
    const DynTarget& target = instance(self).function->target;
    return Parameters::signature(target.reflected ? &target.plan : nullptr).leak();
  }

  static PyObject* converts(PyObject* self, void* /*closure*/) {
    return Py_NewRef(instance(self).function->convert == Convert::never ? Py_False : Py_True);
  }
  static int set_converts(PyObject* self, PyObject* value, void* /*closure*/) {
    if (value != Py_True && value != Py_False)
      return PyErr_SetString(PyExc_TypeError, "convert must be True or False"), -1;
    instance(self).function->convert = value == Py_True ? Convert::as_needed : Convert::never;
    return 0;
  }

  // How the package reads a function of any extension. None if `with`, `into` or `by_name` has set
  // what the record cannot carry. The capsule has a context if the function takes tentative calls,
  // which a Callee's record never says.
  static PyObject* callee(PyObject* self, void* /*closure*/) {
    const Callable& function = *instance(self).function;
    const TabiContext& context = function.context.base;
    if (function.outputs != nullptr || function.by_name || is_set(context.device) ||
        context.stream != nullptr || context.allocator != nullptr ||
        extension_of(&context) != nullptr) {
      return Py_NewRef(Py_None);
    }
    auto* record = const_cast<TabiFunction*>(&function.target.callee.abi());
    PyObject* capsule = PyCapsule_New(record, callee_capsule, nullptr);
    if (capsule != nullptr && takes_tentative_calls(function.target.callee))
      PyCapsule_SetContext(capsule, record);
    return capsule;
  }

  static PyObject* repr(PyObject* self) {
    const DynTarget& target = instance(self).function->target;
    return new_str(Text() << "<tabi.Function " << Description{target} << '>').leak();
  }

  // So it is pickled as a module's functions are.
  static PyObject* name_of(PyObject* self, PyObject* /*args*/) {
    return PyObject_GetAttrString(self, "__qualname__");
  }

  // With a __get__, help() takes it for a function.
  static PyObject* unbound_as_it_is(PyObject* self, PyObject* /*owner*/, PyObject* /*type*/) {
    return Py_NewRef(self);
  }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(instance(self).attributes);
    Py_VISIT(Py_TYPE(self));
    return 0;
  }

  static void destroy(PyObject* self) {
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs(self);
    delete instance(self).function;
    Py_XDECREF(instance(self).attributes);
    free_instance(self);
  }
};

}  // namespace py
}  // namespace tabi::inline v3::detail
