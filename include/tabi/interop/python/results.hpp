// From Values to Python's objects.
//
// A Value does not tell a tuple from a list, so a form says what each container becomes. Forms are
// made of Python's objects, which outlast a signature and mean the same to every library:
//
//   None                          anything; containers are lazy
//   (None, item)                  a lazy container
//   (list or tuple, item, ...)
//   (dict, (key, item), ...)
#pragma once

#include <string_view>
#include <utility>

#include "tabi/convert/astype.hpp"
#include "tabi/core/value.hpp"
#include "tabi/interop/python/importer.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

TABI_COLD Object form_for(Slot slot) {
  if (!has_items(slot->kind)) return Object::share(Py_None);
  Object form(PyTuple_New(Py_ssize_t{1} + slot.size()));
  if (!form) return form;
  PyTypeObject* type = slot->kind == Kind::list ? &PyList_Type : &PyTuple_Type;
  if (is_keyed(slot->kind)) type = &PyDict_Type;
  PyTuple_SET_ITEM(form.get(), 0, Py_NewRef(is_open(slot->kind) ? Py_None : as_object(type)));
  for (u32 i = 0; i < slot.size(); ++i) {
    Object item = form_for(slot[i]);
    if (item && is_keyed(slot->kind)) {
      item = Object(Py_BuildValue("(NO)", new_key(slot[i].name()).leak(), item.get()));
    }
    if (!item) return item;
    PyTuple_SET_ITEM(form.get(), Py_ssize_t{1} + i, item.leak());
  }
  return form;
}

// Wrappers

inline Object new_wrapper(PyTypeObject* type, const TabiValue& cell) {
  Object made(type->tp_alloc(type, 0));
  if (made) Cell::share(cell).leak_to(wrapped(made.get()).cell);
  return made;
}

// A container or handle has one wrapper at a time for each framework, found by this key.
inline Object key_for(const TabiValue& cell, const Framework& framework) {
  const void* identity[] = {cell.as.record, framework.table, framework.from_dlpack};
  return Object(
      PyBytes_FromStringAndSize(reinterpret_cast<const char*>(identity), sizeof identity));
}

inline PyObject* find_wrapper(PyObject* key) {
  PyObject* address = PyDict_GetItem(state.shared->wrappers, key);
  return as_object(address != nullptr ? PyLong_AsVoidPtr(address) : nullptr);
}

inline void withdraw(PyObject* wrapper) {
  const Object key(std::exchange(wrapped(wrapper).key, nullptr));
  if (key && find_wrapper(key.get()) == wrapper) PyDict_DelItem(state.shared->wrappers, key.get());
}

// Makes it the wrapper for `framework`. False with an exception.
inline bool enrol(PyObject* wrapper, const Framework& framework, Object key) {
  withdraw(wrapper);
  const Object address(key ? PyLong_FromVoidPtr(wrapper) : nullptr);
  if (!address || PyDict_SetItem(state.shared->wrappers, key.get(), address.get()) != 0)
    return false;
  wrapped(wrapper).framework = framework;
  wrapped(wrapper).key = key.leak();
  return true;
}

TABI_OUTLINE Object only_wrapper(PyTypeObject* type, const TabiValue& cell, PyObject* form,
                                 const Framework& framework) {
  Object key = key_for(cell, framework);
  if (!key) return key;
  // One with no references is waiting to be freed.
  PyObject* found = find_wrapper(key.get());
  if (found != nullptr && Py_REFCNT(found) > 0) return Object::share(found);
  Object made = new_wrapper(type, cell);
  if (!made || !enrol(made.get(), framework, std::move(key))) return {};
  wrapped(made.get()).form = Py_NewRef(form);
  return made;
}

inline void free_wrapper(PyObject* self) {
  const Cell cell(wrapped(self).cell);
  const Object form(wrapped(self).form);
  withdraw(self);
  free_instance(self);
}

// Tensors

// DLPack has `from_managed` take the tensor over, but PyTorch's does not when it fails. The count
// here shows whether the deleter has run.
inline Object hand_over(const ExchangeTable& table, const TabiValue& cell) {
  struct Offer {
    TabiObject object;
    DLManagedTensorVersioned managed;
    DLManagedTensorVersioned* inner;
  };
  const Ref<Offer> offer(new_object<Offer>(0, [](TabiObject* object) {
    if (auto* inner = reinterpret_cast<Offer*>(object)->inner) inner->deleter(inner);
    free_object(object);
  }));
  if (offer) offer->inner = Access::make<Tensor>(Cell::share(cell)).to_dlpack();
  if (!offer || offer->inner == nullptr) return Object(PyErr_NoMemory());
  offer->managed = *offer->inner;
  offer->managed.manager_ctx = Ref<Offer>(offer).leak();
  offer->managed.deleter = [](DLManagedTensorVersioned* self) {
    release_object(self->manager_ctx);
  };

  void* object = nullptr;
  if (table.from_managed(&offer->managed, &object) == 0) return Object(as_object(object));
  if (!is_unique(&offer->object)) tabi_release(&offer->object);
  return {};
}

inline bool has_negative_stride(const DLTensor& t) {
  for (int axis = 0; t.strides != nullptr && axis < t.ndim; ++axis) {
    if (t.strides[axis] < 0) return true;
  }
  return false;
}

// Puts a copy in the place of a host tensor that has a negative stride. False with an exception.
TABI_COLD bool make_strides_positive(TabiValue& cell) {
  const DLTensor& t = *cell.as.tensor;
  if (!has_negative_stride(t) || !host_can_read(t.device)) return true;
  Result<Tensor> copy = astype(Access::make<Tensor>(Cell::share(cell)), t.dtype);
  if (!copy) return set_error(failure_of(copy).error) != nullptr;
  release(std::exchange(cell, Access::cell(*copy).leak()));
  return true;
}

// Older NumPy takes no tensor that is read-only, and then makes every array so.
inline Object to_numpy(PyObject* from_dlpack, TabiValue cell) {
  const bool writable = (cell.flags & TABI_READ_ONLY) == 0;
  if (!writable && is_known_numpy()) cell.flags &= ~u32{TABI_READ_ONLY};
  Object made = new_wrapper(state.shared->tensor_type, cell);
  if (made) made = Object(PyObject_CallOneArg(from_dlpack, made.get()));
  if (made && dispatch_cache.of(Py_TYPE(made.get())).category == Category::numpy) {
    int& flags = reinterpret_cast<NumpyArray*>(made.get())->flags;
    flags = writable ? flags | numpy_writable : flags & ~numpy_writable;
  }
  return made;
}

// What PyTorch has allocated for the cell; else none, with no exception.
inline Object original_of(const TabiValue& cell) {
  const DLManagedTensorVersioned* managed = managed_in(Importer::untied(cell));
  return managed != nullptr ? libtorch.original(*managed) : Object();
}

// A new tensor of the framework's, for the same memory. None, with no exception, if that cannot
// hold it. PyTorch aborts on a negative stride.
inline Object export_tensor(const TabiValue& cell, const Framework& framework) {
  const bool safe = !has_negative_stride(*cell.as.tensor);
  const bool is_on_torch_gpu =
      framework.kind == Framework::Kind::torch && !host_can_read(cell.as.tensor->device);
  Object made = is_on_torch_gpu ? original_of(cell) : Object();
  if (made) {
    // For the sake of `record_stream`, though others share the memory.
    made = Object(libtorch.pin(made.get()) ? PyObject_CallMethod(made.get(), "detach", nullptr)
                                           : nullptr);
  } else if (safe && framework.table != nullptr) {
    made = hand_over(*framework.table, cell);
  } else if (framework.kind == Framework::Kind::numpy && framework.from_dlpack != nullptr) {
    made = to_numpy(framework.from_dlpack, cell);
  } else if (safe && framework.from_dlpack != nullptr) {
    made = new_wrapper(state.shared->tensor_type, cell);
    if (made) made = Object(PyObject_CallOneArg(framework.from_dlpack, made.get()));
  }
  if (!made && PyErr_Occurred() != nullptr && is_refusal(PyErr_Occurred())) PyErr_Clear();
  return made;
}

// The same from PyTorch, as a view of `source`.
TABI_OUTLINE Object view_of(PyObject* source, const TabiValue& cell, const Framework& framework) {
  if (libtorch.is_just(source, *cell.as.tensor))
    return Object(PyObject_GetItem(source, Py_Ellipsis));
  const Object made = export_tensor(cell, framework);
  return made ? run_torch_script("alias", "(OOi)", source, made.get(), 1) : Object();
}

// Either of those. PyTorch has no read-only tensors, so it gets a copy of such a one.
inline Object to_torch(const TabiValue& cell, Object source, const Framework& framework) {
  Object made = std::move(source);
  if (!made) {
    made = export_tensor(cell, framework);
  } else if (!Importer::owns_source(cell)) {
    made = view_of(made.get(), cell, framework);
  }
  if (!made || (cell.flags & TABI_READ_ONLY) == 0) return made;
  return Object(PyObject_CallMethod(made.get(), "clone", nullptr));
}

// tabi's own if the framework cannot hold it.
inline Object from_tensor(const TabiValue& cell, Object source, const Framework& framework) {
  if (!make_ready(cell, framework)) return {};
  Object made = framework.kind == Framework::Kind::torch
                    ? to_torch(cell, std::move(source), framework)
                    : export_tensor(cell, framework);
  if (made || PyErr_Occurred() != nullptr) return made;
  made = new_wrapper(state.shared->tensor_type, cell);
  if (!made || cell.as.tensor->device.device_type != kDLCUDA || order_of(cell) != nullptr)
    return made;
  void* stream = nullptr;
  if (!ask_stream(framework, cell.as.tensor->device, stream))
    return Object(set_error(no_stream(cell.as.tensor->device), take_exception()));
  return Importer::note_stream(wrapped(made.get()).cell, stream, nullptr) ? std::move(made)
                                                                          : Object();
}

// The same for a result that has no copies. If PyTorch has allocated it, it is an ordinary tensor.
inline Object from_tensor(const TabiValue& cell, const Framework& framework) {
  if (framework.kind != Framework::Kind::torch) return from_tensor(cell, {}, framework);
  if (Object source = Importer::source_of(cell))
    return from_tensor(cell, std::move(source), framework);
  const TabiValue inner = Importer::untied(cell);
  const DLManagedTensorVersioned* managed = managed_in(inner);
  if (managed == nullptr || (cell.flags & TABI_READ_ONLY) != 0 ||
      (inner.as.record != cell.as.record && !is_unique(tabi_object_of(&inner))))
    return from_tensor(cell, {}, framework);
  if (Object made = libtorch.original(*managed))
    return make_ready(cell, framework) ? std::move(made) : Object();
  Object made = from_tensor(cell, {}, framework);
  const bool needs_copy = made && !libtorch.can_wrap() && !host_can_read(cell.as.tensor->device) &&
                          dispatch_cache.of(Py_TYPE(made.get())).is_torch();
  return needs_copy ? Object(PyObject_CallMethod(made.get(), "clone", nullptr)) : std::move(made);
}

// Whether `made`, which stands for a cell with no source, can be that.
inline bool can_be_source(const Object& made, const TabiValue& cell) {
  return made && (cell.flags & TABI_READ_ONLY) == 0 &&
         dispatch_cache.of(Py_TYPE(made.get())).is_torch() && !libtorch.is_inference(made.get());
}

TABI_INLINE bool has_copies(const TabiValue& cell) {
  return is_counted(cell) && !is_unique(tabi_object_of(&cell));
}

// The same for one that has copies, which PyTorch will then get as views of the first.
TABI_OUTLINE Object from_shared(const TabiValue& cell, const Framework& framework) {
  Object source = Importer::source_of(cell);
  const bool has_source = static_cast<bool>(source);
  Object made = from_tensor(cell, std::move(source), framework);
  if (!has_source && can_be_source(made, cell) && !Importer::tie_copies(cell, made.get()))
    return {};
  return made;
}

// Containers. Python code may run, and change one, between any two items.

// `is_stored` says that the cell is inside a lazy container.
inline Object from_cell(const TabiValue& cell, PyObject* form, const Framework& framework,
                        bool is_stored = false);

// An item of a lazy container, or of a record in one. `find()` gives where it is now, or null. The
// first torch tensor that is made for an item becomes its source.
template <class Find>
Object from_stored(const TabiValue& container, Find find, PyObject* form, Framework framework) {
  const bool is_shared = has_copies(*find());
  const Cell item = Cell::share(*find());
  const TabiValue& cell = item.raw();
  if (cell.kind != TABI_TENSOR) return from_cell(cell, form, framework, true);
  const Object source = Importer::source_of(cell);
  if (source && framework.rank() == 0)
    framework = dispatch_cache.of(Py_TYPE(source.get())).framework;
  Object made = from_tensor(cell, Object(Py_XNewRef(source.get())), framework);
  if (source || !can_be_source(made, cell)) return made;
  auto* place = const_cast<TabiValue*>(find());
  const bool may_tie = place != nullptr && place->as.record == cell.as.record &&
                       can_change(container) && !is_borrowed(container.as.list);
  if (may_tie && !Importer::tie(*place, made.get())) return {};
  if ((is_shared || !may_tie) && !Importer::tie_copies(cell, made.get())) return {};
  return made;
}

inline Py_ssize_t item_count(PyObject* form) { return PyTuple_GET_SIZE(form) - 1; }
inline bool is_dict_form(PyObject* form) {
  return PyTuple_GET_ITEM(form, 0) == as_object(&PyDict_Type);
}
// Of a dict's form.
inline PyObject* key_at(PyObject* form, size_t index) {
  return PyTuple_GET_ITEM(PyTuple_GET_ITEM(form, index + 1), 0);
}

// The list, tuple or dict of a form. `make(index, its form)` gives each item.
template <class Make>
Object new_record(PyObject* form, Make make) {
  const Py_ssize_t size = item_count(form);
  const bool keyed = is_dict_form(form);
  const bool tuple = PyTuple_GET_ITEM(form, 0) == as_object(&PyTuple_Type);
  Object made(keyed ? PyDict_New() : (tuple ? PyTuple_New(size) : PyList_New(size)));
  for (size_t i = 0; made && i < static_cast<size_t>(size); ++i) {
    PyObject* part = PyTuple_GET_ITEM(form, i + 1);
    Object item = make(i, keyed ? PyTuple_GET_ITEM(part, 1) : part);
    if (!item || (keyed && PyDict_SetItem(made.get(), key_at(form, i), item.get()) != 0)) return {};
    if (!keyed) PySequence_Fast_ITEMS(made.get())[i] = item.leak();
  }
  return made;
}

// What `find` gives for the key's bytes. Null, with no exception, if it can be no key.
template <class Find>
const TabiValue* find_by_key(PyObject* key, Find find) {
  std::string_view name;
  const Object bytes = PyUnicode_Check(key) ? encode(key, name) : Object();
  if (!bytes) PyErr_Clear();
  return bytes ? find(name) : nullptr;
}

inline Object new_lazy(const TabiValue& cell, PyObject* form, const Framework& framework) {
  return only_wrapper(cell.kind == TABI_DICT ? state.shared->dict_type : state.shared->list_type,
                      cell, form, framework);
}

// None, with no exception, if it lacks an item of the form.
inline Object from_record(const TabiValue& cell, PyObject* form, const Framework& framework,
                          bool is_stored) {
  const TabiList& list = *cell.as.list;
  Object made = new_record(form, [&](size_t index, PyObject* item_form) {
    const auto find = [&]() -> const TabiValue* {
      if (!is_dict_form(form)) return index < list.size ? list.items + index : nullptr;
      return find_by_key(key_at(form, index),
                         [&](std::string_view name) { return find_value(list, name); });
    };
    const TabiValue* item = find();
    if (item == nullptr) return Object();
    if (is_stored) return from_stored(cell, find, item_form, framework);
    if (item->kind == TABI_TENSOR && !has_copies(*item) && !has_copies(cell))
      return from_tensor(Cell::share(*item).raw(), framework);
    return from_cell(Cell::share(*item).raw(), item_form, framework);
  });
  if (!made || !is_stored || PyTuple_Check(made.get())) return made;
  const Object stored = new_lazy(cell, Py_None, framework);
  return stored ? run_script("linked", "(OO)", made.get(), stored.get()) : Object();
}

// What has been put in a lazy container need not have the form of its items, and then stays lazy.
TABI_OUTLINE Object from_container(const TabiValue& cell, PyObject* form,
                                   const Framework& framework, bool is_stored) {
  const bool keyed = cell.kind == TABI_DICT;
  PyObject* items = Py_None;
  if (form != Py_None) {
    const auto size = static_cast<size_t>(item_count(form));
    if (PyTuple_GET_ITEM(form, 0) == Py_None) {
      items = PyTuple_GET_ITEM(form, 1);
    } else if (keyed == is_dict_form(form) && cell.as.list->size == (keyed ? 2 : 1) * size) {
      Object made = from_record(cell, form, framework, is_stored);
      if (made || PyErr_Occurred() != nullptr) return made;
    }
  }
  return new_lazy(cell, items, framework);
}

inline Object from_cell(const TabiValue& cell, PyObject* form, const Framework& framework,
                        bool is_stored) {
  switch (cell.kind) {
    case TABI_NULL: return Object::share(Py_None);
    case TABI_BOOL: return Object::share(cell.as.integer != 0 ? Py_True : Py_False);
    case TABI_INT: return Object(PyLong_FromLongLong(cell.as.integer));
    case TABI_UINT: return Object(PyLong_FromUnsignedLongLong(cell.as.uinteger));
    case TABI_FLOAT: return Object(PyFloat_FromDouble(cell.as.real));
    case TABI_STRING: return new_str(string_in(cell));
    case TABI_TENSOR:
      return has_copies(cell) ? from_shared(cell, framework) : from_tensor(cell, framework);
    case TABI_LIST:
    case TABI_DICT: return from_container(cell, form, framework, is_stored);
    case TABI_HANDLE: return only_wrapper(state.shared->handle_type, cell, Py_None, {});
    default:
      return Object(set_error(fail(
          ErrorCode::malformed, Text() << "expected a well-formed value, got " << Summary{cell})));
  }
}

}  // namespace py
}  // namespace tabi::inline v3::detail
