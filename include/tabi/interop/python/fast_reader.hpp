// The fast path: arguments that go straight to the cells of the signature, and results that come
// straight from them. It refuses nothing. The callee checks, and all else is left to the Reader.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "tabi/impl/dynamic/converter.hpp"
#include "tabi/impl/dynamic/rebuild.hpp"
#include "tabi/interop/python/reader.hpp"
#include "tabi/interop/python/results.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// The names of a signature's arguments and of their items, as interned strs.
class Keys {
 public:
  // False with an exception.
  bool add(Slot slot) {
    if (slot->named) {
      if (slot.index() >= keys_.size()) keys_.resize(slot.index() + 1);
      keys_[slot.index()] = new_key(slot.name());
      if (of(slot) == nullptr) return false;
    }
    for (u32 i = 0; has_items(slot->kind) && i < slot.size(); ++i) {
      if (!add(slot[i])) return false;
    }
    return true;
  }

  // The slot has a name.
  PyObject* of(Slot slot) const { return keys_[slot.index()].get(); }

 private:
  std::vector<Object> keys_;
};

// "No" may leave an exception set.
class FastReader {
 public:
  FastReader(const Plan& plan, const Keys& keys) : plan_(plan), keys_(keys) {}

  Arena& arena() { return arena_; }
  const Importer& importer() const { return importer_; }
  const Placement& placement() const { return placement_; }

  // A cell for each argument, or null for "no".
  TABI_INLINE const TabiValue* arguments(PyObject* const* args, size_t count, PyObject* names) {
    const Slot root = args_of(plan_.table());
    auto* cells = count <= root.size() ? arena_.take<TabiValue>(root.size()) : nullptr;
    if (cells == nullptr) return nullptr;
    for (size_t i = 0; i < count; ++i) {
      if (!read(root[i], args[i], cells[i])) return nullptr;
    }
    const bool complete = count == root.size() && names == nullptr;
    return complete || keywords(root, count, args + count, names, cells) ? cells : nullptr;
  }

 private:
  enum : u8 { most_keywords = 64 };

  TABI_INLINE bool read(Slot slot, PyObject* object, TabiValue& cell) {
    return slot->kind == Kind::array && object != Py_None ? tensor(slot, object, cell)
                                                          : other(slot, object, cell);
  }

  TABI_INLINE bool tensor(Slot slot, PyObject* object, TabiValue& cell) {
    // A copy, because a producer may run Python code.
    const Dispatch how = dispatch_cache.of(Py_TYPE(object));
    if (how.category == Category::numpy) {
      if (!importer_.numpy(object, cell)) return false;
    } else if (!can_describe(how, slot) || !importer_.describe(how, object, cell) ||
               (how.is_torch() && !is_plain_torch(slot, object, *cell.as.tensor))) {
      return false;
    }
    const DLTensor& t = *cell.as.tensor;
    if (type_misfit(slot, t) != Problem::none || needs_conversion(slot, cell)) return false;
    if (t.dtype.code == kDLBool && has_odd_bools(t)) return false;
    if (!host_can_read(t.device)) return placement_.add_fast(t.device, how.framework);
    placement_.offer(how.framework, false);
    return true;
  }

  TABI_INLINE static bool is_plain_torch(Slot slot, PyObject* object, const DLTensor& t) {
    return libtorch.is_plain(object, t) && !libtorch.may_be_recorded(object) &&
           (!slot->options.writable || libtorch.note_write(object));
  }

  TABI_OUTLINE bool other(Slot slot, PyObject* object, TabiValue& cell) {
    if (object == Py_None) return cell = {}, slot->optional || slot->kind == Kind::null;
    switch (slot->kind) {
      case Kind::scalar: return scalar(slot, object, cell);
      case Kind::list_of:
      case Kind::list:
      case Kind::tuple: return list(slot, object, cell);
      case Kind::dict: return dict(slot, object, cell);
      case Kind::string: return PyUnicode_CheckExact(object) && holder_.str(object, cell);
      case Kind::handle:
        if (Py_TYPE(object) != state.shared->handle_type) return false;
        cell = wrapped(object).cell;
        return (wrapped(object).form == Py_None ||
                !libtorch.may_be_recorded(wrapped(object).form)) &&
               holder_.hold(Object::share(object));
      case Kind::null:
      case Kind::any:
      case Kind::array:
      case Kind::dtype:
      case Kind::either:
      case Kind::dict_of:
      case Kind::kwargs:
      case Kind::args:
      case Kind::results: break;
    }
    return false;
  }

  TABI_INLINE static bool scalar(Slot slot, PyObject* object, TabiValue& cell) {
    if (PyFloat_CheckExact(object)) return set_scalar(cell, PyFloat_AS_DOUBLE(object)), true;
    if (PyBool_Check(object)) return set_scalar(cell, object == Py_True), true;
    if (!PyLong_CheckExact(object)) return false;
    int overflow = 0;
    const i64 number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (is_float(slot->dtype)) return set_scalar(cell, static_cast<f64>(number)), overflow == 0;
    set_scalar(cell, number);
    return overflow == 0 && (number < 0 || cell.as.uinteger <= highest_of(slot->dtype));
  }

  TABI_INLINE bool list(Slot slot, PyObject* object, TabiValue& cell) {
    if (!PyTuple_Check(object) && !PyList_Check(object)) return false;
    const Py_ssize_t size = Py_SIZE(object);
    const bool open = slot->kind == Kind::list_of;
    if (!open && size != static_cast<Py_ssize_t>(slot.size())) return false;
    TabiValue* cells = arena_.container(cell, TABI_LIST, 0, static_cast<size_t>(size));
    if (cells == nullptr) return false;
    Slot inner = slot[0];
    const bool is_list = PyList_Check(object);
    for (Py_ssize_t i = 0; i < size; ++i, inner.node += open ? 0 : 1) {
      PyObject* item = is_list ? PyList_GET_ITEM(object, i) : PyTuple_GET_ITEM(object, i);
      const Object held(is_list ? Py_NewRef(item) : nullptr);
      if (!read(inner, item, cells[i]) || Py_SIZE(object) != size) return false;
    }
    return true;
  }

  TABI_OUTLINE bool dict(Slot slot, PyObject* object, TabiValue& cell) {
    if (!PyDict_CheckExact(object)) return false;
    TabiValue* cells = arena_.container(cell, TABI_LIST, 0, slot.size());
    Py_ssize_t unused = PyDict_GET_SIZE(object);
    for (u32 i = 0; cells != nullptr && i < slot.size(); ++i) {
      const Object item(Py_XNewRef(PyDict_GetItemWithError(object, keys_.of(slot[i]))));
      if (!item && PyErr_Occurred() != nullptr) return false;
      if (!given(slot[i], item.get(), unused, cells[i])) return false;
    }
    return cells != nullptr && unused == 0;
  }

  // Keywords that are written in a call are interned. Comparing each with each suits only a few.
  TABI_OUTLINE bool keywords(Slot root, size_t positional, PyObject* const* values, PyObject* names,
                             TabiValue* cells) {
    const Py_ssize_t count = names != nullptr ? PyTuple_GET_SIZE(names) : 0;
    if (count > most_keywords) return false;
    Py_ssize_t unused = count;
    for (size_t i = positional; i < root.size(); ++i) {
      PyObject* value = nullptr;
      for (Py_ssize_t k = 0; root[i]->named && k < count; ++k) {
        if (PyTuple_GET_ITEM(names, k) == keys_.of(root[i])) value = values[k];
      }
      if (!given(root[i], value, unused, cells[i])) return false;
    }
    return unused == 0;
  }

  // `object` is null if it was left out.
  TABI_INLINE bool given(Slot slot, PyObject* object, Py_ssize_t& unused, TabiValue& cell) {
    if (object == nullptr) {
      if (slot.has_default()) return cell = slot.default_cell(), true;
      return cell = {}, slot->optional && slot->kind != Kind::kwargs;
    }
    --unused;
    return read(slot, object, cell);
  }

  const Plan& plan_;
  const Keys& keys_;
  Arena arena_;
  Holder holder_{arena_};
  Importer importer_;
  Placement placement_{arena_};
};

// From a result that has been checked. Only what stays lazy becomes a Value first.
TABI_OUTLINE Object from_result(const Plan& plan, Slot slot, PyObject* form, const TabiValue& cell,
                                const Framework& framework) {
  if (!is_container(cell)) return from_cell(cell, form, framework);
  if (!is_record(slot->kind)) {
    TabiValue value{};
    TabiError* error = rebuild(plan, slot, cell, value);
    const Cell held(value);
    return error != nullptr ? Object(set_error(error)) : from_cell(value, form, framework);
  }
  return new_record(form, [&](size_t index, PyObject* item_form) {
    return from_result(plan, slot[index], item_form, cell.as.list->items[index], framework);
  });
}

}  // namespace py
}  // namespace tabi::inline v3::detail
