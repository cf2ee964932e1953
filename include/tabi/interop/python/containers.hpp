// tabi.List and tabi.Dict: a shared container, whose items are converted when they are read.
#pragma once

#include <algorithm>
#include <string_view>
#include <utility>

#include "tabi/dynamic/rebuild.hpp"
#include "tabi/interop/python/leaves.hpp"
#include "tabi/interop/python/reader.hpp"

namespace tabi::inline v2::detail {
namespace py TABI_HIDDEN {

// What the two have in common.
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

  static Py_ssize_t length(PyObject* self) {
    return static_cast<Py_ssize_t>(cells(self).size / (is_dict(self) ? 2 : 1));
  }

  static PyObject* read(PyObject* self, const TabiValue* item) {
    return from_item(*item, wrapped(self).form, wrapped(self).framework).leak();
  }

  // A list or dict of its items.
  static Object as_builtin(PyObject* self) {
    return Object(
        PyObject_CallOneArg(as_object(is_dict(self) ? &PyDict_Type : &PyList_Type), self));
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
      Reader reader(nullptr, "value", cause);
      TabiValue borrowed;
      TabiValue cell{};
      error = reader.read(object, {}, borrowed);
      if (error == nullptr) error = own(borrowed, cell);
      Access::cell(value) = Cell(cell);
      framework = reader.placement().framework();
    }
    if (error != nullptr) return set_error(error, std::move(cause)) != nullptr;
    return framework.rank() <= wrapped(self).framework.rank() ||
           enrol(self, framework, key_for(wrapped(self).cell, framework));
  }

  // Runs `body` on the List or Dict. Returns 0, or -1 with an exception.
  template <class Container, class Body>
  static int change(PyObject* self, Body body) {
    for (const Loan* loan = state.shared->loans; loan != nullptr; loan = loan->next) {
      if (loan->list != &cells(self)) continue;
      PyErr_SetString(PyExc_RuntimeError, "a container must not change while a call has it");
      return -1;
    }
    if (!can_change(wrapped(self).cell)) {
      PyErr_SetString(PyExc_TypeError, "the maker of this container does not let it change");
      return -1;
    }
    TabiError* error = guarded([&]() -> TabiError* {
      body(Access::make<Container>(Cell::share(wrapped(self).cell)));
      return nullptr;
    });
    if (error != nullptr) set_error(error);
    return error != nullptr ? -1 : 0;
  }
};

class ListClass : ContainerClass {
 public:
  TABI_COLD static Object make() {
    static PyMethodDef methods[] = {{"insert", insert, METH_VARARGS, nullptr}, {}};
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
    return find(self, key, index) ? read(self, cells(self).items + index) : nullptr;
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
    return change<List>(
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
    if (change<List>(self, [&](List list) { list.push_back(value); }) != 0) return nullptr;
    TabiValue* items = cells(self).items;
    std::rotate(items + at, items + size, items + size + 1);
    return Py_NewRef(Py_None);
  }
};

class DictClass : ContainerClass {
 public:
  TABI_COLD static Object make() {
    PyType_Slot slots[] = {{Py_tp_dealloc, as_slot(free_wrapper)},
                           {Py_tp_repr, as_slot(repr)},
                           {Py_tp_richcompare, as_slot(compare)},
                           {Py_tp_iter, as_slot(keys)},
                           {Py_sq_contains, as_slot(contains)},
                           {Py_mp_length, as_slot(length)},
                           {Py_mp_subscript, as_slot(get)},
                           {Py_mp_ass_subscript, as_slot(set)},
                           {}};
    return derive("Dict", "MutableMapping", slots);
  }

 private:
  static const TabiValue* find(PyObject* self, PyObject* key) {
    return find_by_key(cells(self), key);
  }

  static PyObject* missing(PyObject* key) {
    const Object args(PyTuple_Pack(1, key));
    if (args) PyErr_SetObject(PyExc_KeyError, args.get());
    return nullptr;
  }

  static int contains(PyObject* self, PyObject* key) { return find(self, key) != nullptr ? 1 : 0; }

  static PyObject* get(PyObject* self, PyObject* key) {
    const TabiValue* value = find(self, key);
    return value != nullptr ? read(self, value) : missing(key);
  }

  // As they are now, so that the dict may change during a loop.
  static PyObject* keys(PyObject* self) {
    const Object all(PyList_New(0));
    for (size_t i = 0; all && i < cells(self).size; i += 2) {
      const Object key(read(self, cells(self).items + i));
      if (!key || PyList_Append(all.get(), key.get()) != 0) return nullptr;
    }
    return all ? PyObject_GetIter(all.get()) : nullptr;
  }

  static int set(PyObject* self, PyObject* key, PyObject* object) {
    if (object == nullptr && find(self, key) == nullptr) return missing(key), -1;
    if (!PyUnicode_Check(key)) {
      PyErr_Format(PyExc_TypeError, "keys must be strings, found %s", Py_TYPE(key)->tp_name);
      return -1;
    }
    std::string_view name;
    const Object bytes = encode(key, name);
    Value value;
    if (!bytes || (object != nullptr && !to_item(self, object, value))) return -1;
    return change<Dict>(self, [&](Dict dict) {
      object != nullptr ? dict.set(name, value) : static_cast<void>(dict.erase(name));
    });
  }
};

}  // namespace py
}  // namespace tabi::inline v2::detail
