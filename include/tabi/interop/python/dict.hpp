// tabi.Dict.
#pragma once

#include <string_view>
#include <utility>

#include "tabi/core/heap.hpp"
#include "tabi/interop/python/containers.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class DictClass : ContainerClass {
 public:
  TABI_COLD static Object make() {
    static PyMethodDef methods[] = {
        {"clear", clear, METH_NOARGS, nullptr},
        {"popitem", pop_first, METH_NOARGS, nullptr},
        {"update", as_method(update), METH_VARARGS | METH_KEYWORDS, nullptr},
        {"__reduce__", reduce, METH_NOARGS, nullptr},
        {}};
    PyType_Slot slots[] = {{Py_tp_dealloc, as_slot(free_wrapper)},
                           {Py_tp_repr, as_slot(repr)},
                           {Py_tp_richcompare, as_slot(compare)},
                           {Py_tp_iter, as_slot(keys)},
                           {Py_tp_methods, methods},
                           {Py_sq_contains, as_slot(contains)},
                           {Py_mp_length, as_slot(length)},
                           {Py_mp_subscript, as_slot(get)},
                           {Py_mp_ass_subscript, as_slot(set)},
                           {}};
    return derive("Dict", "MutableMapping", slots);
  }

 private:
  // Reading

  static Py_ssize_t length(PyObject* self) { return static_cast<Py_ssize_t>(cells(self).size / 2); }

  static const TabiValue* find(PyObject* self, PyObject* key) {
    return find_by_key(key,
                       [self](std::string_view name) { return find_value(cells(self), name); });
  }

  static PyObject* missing(PyObject* key) {
    const Object args(PyTuple_Pack(1, key));
    if (args) PyErr_SetObject(PyExc_KeyError, args.get());
    return nullptr;
  }

  static int contains(PyObject* self, PyObject* key) { return find(self, key) != nullptr ? 1 : 0; }

  static PyObject* get(PyObject* self, PyObject* key) {
    const auto value = [&] { return find(self, key); };
    return value() != nullptr ? read(self, value) : missing(key);
  }

  // As they are now, so that the dict may change during a loop.
  static PyObject* keys(PyObject* self) {
    const Object all(PyList_New(0));
    for (size_t i = 0; all && i < cells(self).size; i += 2) {
      const Object key = new_str(string_in(cells(self).items[i]));
      if (!key || PyList_Append(all.get(), key.get()) != 0) return nullptr;
    }
    return all ? PyObject_GetIter(all.get()) : nullptr;
  }

  // Changing. The functions that give a bool are false with an exception. No Python code may run
  // between `may_change` and the edit.

  static bool reserve(PyObject* self, size_t count) {
    TabiListObject* object = list_object_of(wrapped(self).cell);
    return object->reserve(object, count) != 0 || PyErr_NoMemory() != nullptr;
  }

  // Leaves the key's former value in `value`.
  static bool put(PyObject* self, std::string_view name, Cell& value) {
    if (!may_change(self) || !reserve(self, cells(self).size + 2)) return false;
    return swap_entry(cells(self), name, value) || PyErr_NoMemory() != nullptr;
  }

  // Points `name` at the bytes of a key, and returns the object that they live in.
  static Object name_of(PyObject* key, std::string_view& name) {
    if (PyUnicode_Check(key)) return encode(key, name);
    return Object(
        PyErr_Format(PyExc_TypeError, "keys must be strings, found %s", Py_TYPE(key)->tp_name));
  }

  static int set(PyObject* self, PyObject* key, PyObject* object) {
    if (object == nullptr) return erase(self, key) ? 0 : -1;
    std::string_view name;
    const Object bytes = name_of(key, name);
    Value value;
    return bytes && to_item(self, object, value) && put(self, name, Access::cell(value)) ? 0 : -1;
  }

  static bool erase(PyObject* self, PyObject* key) {
    if (!may_change(self)) return false;
    if (find(self, key) == nullptr) return missing(key) != nullptr;
    std::string_view name;
    const Object bytes = encode(key, name);
    const Cell gone = bytes ? erase_entry(cells(self), name) : Cell();
    return static_cast<bool>(bytes);
  }

  static PyObject* pop_first(PyObject* self, PyObject* /*args*/) {
    if (length(self) == 0) return PyErr_SetNone(PyExc_KeyError), nullptr;
    const Object key = new_str(string_in(cells(self).items[0]));
    const Object value(key ? get(self, key.get()) : nullptr);
    return value && erase(self, key.get()) ? PyTuple_Pack(2, key.get(), value.get()) : nullptr;
  }

  static PyObject* update(PyObject* self, PyObject* args, PyObject* keywords) {
    const Object given(PyObject_Call(as_object(&PyDict_Type), args, keywords));
    TabiValue made;
    if (!given) return nullptr;
    if (!new_container(made, TABI_DICT, 2 * static_cast<size_t>(PyDict_GET_SIZE(given.get())))) {
      return PyErr_NoMemory();
    }
    const Cell held(made);
    TabiList& added = *made.as.list;
    PyObject* key = nullptr;
    PyObject* object = nullptr;
    TabiValue* entry = added.items;
    for (Py_ssize_t at = 0; PyDict_Next(given.get(), &at, &key, &object) != 0; entry += 2) {
      std::string_view name;
      const Object bytes = name_of(key, name);
      Value value;
      if (!bytes || !to_item(self, object, value)) return nullptr;
      if (!new_string(entry[0], name)) return PyErr_NoMemory();
      entry[1] = Access::cell(value).leak();
    }
    return merge(self, added) ? Py_NewRef(Py_None) : nullptr;
  }

  // Leaves the former values in `added`. Many new keys go to the dict's end, and are then sorted in
  // together.
  static bool merge(PyObject* self, TabiList& added) {
    const bool together = added.size > few_cells;
    if (together && (!may_change(self) || !reserve(self, cells(self).size + added.size)))
      return false;
    TabiList& dict = cells(self);
    const TabiList before = dict;
    if (together) sort_by_key(added);
    for (TabiValue* entry = added.items; entry != added.items + added.size; entry += 2) {
      const std::string_view name = string_in(entry[0]);
      if (!together) {
        Cell value(std::exchange(entry[1], {}));
        const bool done = put(self, name, value);
        entry[1] = value.leak();
        if (!done) return false;
      } else if (TabiValue* old = find_value(before, name)) {
        std::swap(*old, entry[1]);
      } else if (dict.size == before.size || string_in(dict.items[dict.size - 2]) != name) {
        // Strs that differ can have the same bytes, through surrogates.
        dict.items[dict.size++] = std::exchange(entry[0], {});
        dict.items[dict.size++] = std::exchange(entry[1], {});
      }
    }
    if (together) sort_by_key(dict);
    return true;
  }

  enum : u16 { few_cells = 512 };
};

}  // namespace py
}  // namespace tabi::inline v3::detail
