// tabi.List, and what tabi.Dict has in common with it: a shared container, whose items are
// converted when they are read.
#pragma once

#include <algorithm>
#include <utility>

#include "tabi/impl/dynamic/rebuild.hpp"
#include "tabi/interop/python/leaves.hpp"
#include "tabi/interop/python/reader.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class ContainerClass {
 protected:
  // The rest of its methods come from `abstract`, in collections.abc.
  TABI_COLD static Object derive(const char* name, const char* abstract, PyType_Slot* slots) {
    const Object base = new_wrapper_type("tabi.Container", slots, Py_TPFLAGS_BASETYPE);
    const Object mixin = base ? imported("collections.abc", abstract) : Object();
    if (!mixin) return {};
    return Object(PyObject_CallFunction(as_object(Py_TYPE(mixin.get())), "s(OO){s:s,s:()}", name,
                                        base.get(), mixin.get(), "__module__", "tabi",
                                        "__slots__"));
  }

  static TabiList& cells(PyObject* self) { return *wrapped(self).cell.as.list; }
  static bool is_dict(PyObject* self) { return wrapped(self).cell.kind == TABI_DICT; }

  // `find` is as for `from_stored`.
  template <class Find>
  static PyObject* read(PyObject* self, Find find) {
    const Wrapped& own = wrapped(self);
    return from_stored(own.cell, find, own.form, own.framework).leak();
  }

  // A list or dict of its items.
  static Object as_builtin(PyObject* self) {
    return Object(
        PyObject_CallOneArg(as_object(is_dict(self) ? &PyDict_Type : &PyList_Type), self));
  }

  // Copies and pickles are Python's own lists and dicts, which need no extension to load.
  static PyObject* reduce(PyObject* self, PyObject* /*args*/) {
    const Object items(is_dict(self) ? PyMapping_Items(self) : Py_NewRef(self));
    const Object each(items ? PyObject_GetIter(items.get()) : nullptr);
    if (!each) return nullptr;
    if (is_dict(self)) return Py_BuildValue("(O()OOO)", &PyDict_Type, Py_None, Py_None, each.get());
    return Py_BuildValue("(O()OO)", &PyList_Type, Py_None, each.get());
  }

  static PyObject* clear(PyObject* self, PyObject* /*args*/) {
    if (!may_change(self)) return nullptr;
    // Released last, because that may run code which looks at the container.
    TabiValue moved;
    if (!new_container(moved, TABI_LIST, cells(self).size)) return PyErr_NoMemory();
    const Cell gone(moved);
    std::copy_n(cells(self).items, std::exchange(cells(self).size, 0), moved.as.list->items);
    return Py_NewRef(Py_None);
  }

  static PyObject* compare(PyObject* self, PyObject* other, int op) {
    if (op != Py_EQ && op != Py_NE) return Py_NewRef(Py_NotImplemented);
    if (Py_TYPE(other) == Py_TYPE(self) && &cells(other) == &cells(self)) {
      return PyBool_FromLong(op == Py_EQ ? 1 : 0);
    }
    const Object builtin = as_builtin(self);
    return builtin ? PyObject_RichCompare(builtin.get(), other, op) : nullptr;
  }

  static PyObject* repr(PyObject* self) {
    if (const int seen = Py_ReprEnter(self); seen != 0) {
      return seen > 0 ? PyUnicode_FromString("...") : nullptr;
    }
    const Object builtin = as_builtin(self);
    PyObject* text =
        builtin ? PyUnicode_FromFormat("tabi.%s(%R)", Py_TYPE(self)->tp_name, builtin.get())
                : nullptr;
    Py_ReprLeave(self);
    return text;
  }

  // Reads an item for `self`, which takes on its framework as a call would. False with an
  // exception.
  static bool to_item(PyObject* self, PyObject* object, Value& value) {
    Object cause;
    Framework framework;
    TabiError* error = nullptr;
    {
      Reader reader(nullptr, "value", Convert::as_needed, cause);
      TabiValue borrowed;
      TabiValue cell{};
      error = reader.read(object, {}, borrowed);
      // Nothing would free a cycle. The reader has borrowed every container that it met.
      if (error == nullptr && is_borrowed(&cells(self), &reader)) {
        error = fail(ErrorCode::malformed, Text() << "value: must not hold the container that it "
                                                     "is put in; put a copy there");
      }
      if (error == nullptr) error = own(borrowed, cell);
      framework = reader.placement().framework();
      if (error == nullptr && reader.placement().device().device_type == kDLCUDA) {
        TabiContext context = to_abi({}).base;
        error = reader.placement().settle(context);
        if (error == nullptr && !StreamNoter(framework, context).note(cell))
          error = no_stream(context.device);
        if (error != nullptr) error = reader.explain(error);
      }
      Access::cell(value) = Cell(cell);
    }
    if (error != nullptr) return set_error(error, std::move(cause)) != nullptr;
    return framework.rank() <= wrapped(self).framework.rank() ||
           enrol(self, framework, key_for(wrapped(self).cell, framework));
  }

  // False with an exception.
  static bool may_change(PyObject* self) {
    if (is_borrowed(&cells(self))) {
      PyErr_SetString(PyExc_RuntimeError, "a container must not change while a call has it");
      return false;
    }
    if (can_change(wrapped(self).cell)) return true;
    PyErr_SetString(PyExc_TypeError, "the maker of this container does not let it change");
    return false;
  }

  // Runs `body`, which may throw. False with an exception.
  template <class Body>
  static bool attempt(Body body) {
    TabiError* error = guarded([&]() -> TabiError* { return body(), nullptr; });
    if (error != nullptr) set_error(error);
    return error == nullptr;
  }
};

class ListClass : ContainerClass {
 public:
  TABI_COLD static Object make() {
    static PyMethodDef methods[] = {{"insert", insert, METH_VARARGS, nullptr},
                                    {"clear", clear, METH_NOARGS, nullptr},
                                    {"__reduce__", reduce, METH_NOARGS, nullptr},
                                    torch_function_method(),
                                    {}};
    PyType_Slot slots[] = {{Py_tp_dealloc, as_slot(free_wrapper)},
                           {Py_tp_repr, as_slot(repr)},
                           {Py_tp_richcompare, as_slot(compare)},
                           {Py_tp_iter, as_slot(PySeqIter_New)},
                           {Py_tp_methods, methods},
                           {Py_mp_length, as_slot(length)},
                           {Py_mp_subscript, as_slot(get)},
                           {Py_mp_ass_subscript, as_slot(set)},
                           {}};
    return derive("List", "MutableSequence", slots);
  }

 private:
  static Py_ssize_t length(PyObject* self) { return static_cast<Py_ssize_t>(cells(self).size); }

  // Runs `body` on the List. Returns 0, or -1 with an exception.
  template <class Body>
  static int change(PyObject* self, Body body) {
    const auto run = [&] { body(Access::make<List>(Cell::share(wrapped(self).cell))); };
    return may_change(self) && attempt(run) ? 0 : -1;
  }

  // False with an exception.
  static bool find(PyObject* self, PyObject* key, size_t& index) {
    const Py_ssize_t given = PyNumber_AsSsize_t(key, PyExc_IndexError);
    if (given == -1 && PyErr_Occurred() != nullptr) return false;
    index = static_cast<size_t>(given < 0 ? given + length(self) : given);
    if (index < cells(self).size) return true;
    PyErr_Format(PyExc_IndexError, "missing item %zd in a list of %zd", given, length(self));
    return false;
  }

  static PyObject* get(PyObject* self, PyObject* key) {
    if (PySlice_Check(key)) return slice(self, key);
    size_t index = 0;
    if (!find(self, key, index)) return nullptr;
    return read(self,
                [&] { return index < cells(self).size ? cells(self).items + index : nullptr; });
  }

  static PyObject* slice(PyObject* self, PyObject* key) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(key, &start, &stop, &step) != 0) return nullptr;
    const Py_ssize_t size = PySlice_AdjustIndices(length(self), &start, &stop, step);
    Object made(PyList_New(size));
    for (Py_ssize_t i = 0; made && i < size; ++i) {
      PyObject* item = PySequence_GetItem(self, start + (i * step));
      if (item == nullptr) return nullptr;
      PyList_SET_ITEM(made.get(), i, item);
    }
    return made.leak();
  }

  static int set(PyObject* self, PyObject* key, PyObject* object) {
    Value value;
    size_t index = 0;
    if ((object != nullptr && !to_item(self, object, value)) || !find(self, key, index)) return -1;
    return change(
        self, [&](List list) { object != nullptr ? list.set(index, value) : list.erase(index); });
  }

  static PyObject* insert(PyObject* self, PyObject* args) {
    Py_ssize_t at = 0;
    PyObject* object = nullptr;
    Value value;
    if (PyArg_ParseTuple(args, "nO:insert", &at, &object) == 0 || !to_item(self, object, value)) {
      return nullptr;
    }
    const Py_ssize_t size = length(self);
    at = std::clamp(at < 0 ? at + size : at, Py_ssize_t{0}, size);
    if (change(self, [&](List list) { list.push_back(value); }) != 0) return nullptr;
    TabiValue* items = cells(self).items;
    std::rotate(items + at, items + size, items + size + 1);
    return Py_NewRef(Py_None);
  }
};

}  // namespace py
}  // namespace tabi::inline v3::detail
