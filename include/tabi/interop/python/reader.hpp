// From Python's objects to the cells that Values would have, with lists and strings on the stack.
// It refuses only what no Value can hold; the rest is the runtime path's to judge.
#pragma once

#include <new>
#include <string_view>
#include <utility>

#include "tabi/dynamic/plan.hpp"
#include "tabi/interop/python/dispatch.hpp"
#include "tabi/interop/python/placement.hpp"

namespace tabi::inline v2::detail {
namespace py TABI_HIDDEN {

// Where a value stands. Its slot has no node where no signature reaches.
struct Spot {
  Slot slot{};
  Trail step{};
  int depth = 0;

  const Trail* trail() const { return depth != 0 ? &step : nullptr; }
  bool is(Kind kind) const { return slot.node != nullptr && slot->kind == kind; }

  TABI_INLINE Spot item(size_t index) const {
    const bool known =
        slot.node != nullptr && (is_record(slot->kind) ? index < slot.size() : is_open(slot->kind));
    if (!known) return {{}, {trail(), {{}, index}, nullptr}, depth + 1};
    return {slot.item(index), {trail(), {slot, index}, nullptr}, depth + 1};
  }

  // The plan may be null if the slot has no node.
  Spot entry(const Plan* plan, const TabiValue& key) const {
    if (slot.node != nullptr && is_record(slot->kind)) {
      if (const NamedItem* found = plan->find(slot, string_in(key))) return item(found->index);
    }
    return {is(Kind::dict_of) ? slot[0] : Slot{}, {trail(), {}, &key}, depth + 1};
  }
};

// Keeps objects alive for as long as itself. Its arena must outlast it.
class Holder {
 public:
  explicit Holder(Arena& arena) : arena_(arena) {}
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  TABI_INLINE ~Holder() {
    for (; held_ != nullptr; held_ = held_->previous) Py_DECREF(held_->object);
  }

  // False when memory runs out.
  bool hold(Object object) {
    auto* held = arena_.take<Held>();
    if (held != nullptr) *held = {object.leak(), std::exchange(held_, held)};
    return held != nullptr;
  }

  // Makes `cell` borrow the bytes of a str or a bytes. False with an exception.
  bool str(PyObject* object, TabiValue& cell) {
    std::string_view text = PyBytes_Check(object) ? bytes_in(object) : "";
    Object owner = PyBytes_Check(object) ? Object::share(object) : encode(object, text);
    if (!owner) return false;
    auto* record = arena_.take<TabiString>();
    if (record == nullptr || !hold(std::move(owner))) return PyErr_NoMemory(), false;
    *record = {text.data(), text.size()};
    set_pointer(cell, TABI_STRING, 0, record);
    return true;
  }

 private:
  struct Held {
    PyObject* object;
    Held* previous;
  };

  Arena& arena_;
  Held* held_ = nullptr;
};

// The cells last as long as it does, whatever Python code does meanwhile to their sources.
class Reader {
 public:
  // An exception behind a refusal is moved to `cause`.
  Reader(const Plan* plan, const char* label, Object& cause)
      : plan_(plan), label_(label), cause_(cause) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    if (has_loans_) return_loans();
  }

  Arena& arena() { return arena_; }
  Placement& placement() { return placement_; }
  const Placement& placement() const { return placement_; }

  TABI_OUTLINE TabiError* read(PyObject* object, const Spot& spot, TabiValue& cell) {
    // A copy, because a producer may run Python code.
    const Dispatch how = dispatch_cache.of(Py_TYPE(object));
    switch (how.way) {
      case Way::unknown: return refuse_type(object, spot);
      case Way::none: cell = {}; return nullptr;
      case Way::boolean: set_scalar(cell, PyObject_IsTrue(object) > 0); break;
      case Way::integer: return integer(object, spot, cell);
      case Way::floating: set_scalar(cell, PyFloat_AsDouble(object)); break;
      case Way::bytes:
        if (spot.is(Kind::array)) return tensor(object, {Way::buffer, false, {}}, spot, cell);
        [[fallthrough]];
      case Way::str: return str(object, spot, cell);
      case Way::list_or_tuple: return list(object, spot, cell);
      case Way::dict: return dict(object, spot, cell);
      case Way::sequence:
      case Way::mapping: return copied(object, how.way, spot, cell);
      case Way::wrapped:
        cell = wrapped(object).cell;
        if (!holder_.hold(Object::share(object))) return no_memory();
        placement_.offer(wrapped(object).framework, false);
        return survey(cell, wrapped(object).framework, spot);
      case Way::array_method: return array_like(object, spot, cell);
      default: return tensor(object, how, spot, cell);
    }
    return PyErr_Occurred() == nullptr ? nullptr : refuse_number(object, spot);
  }

  TabiError* str(PyObject* object, const Spot& spot, TabiValue& cell) {
    if (holder_.str(object, cell)) return nullptr;
    return refuse(ErrorCode::malformed, Text() << "must be text that UTF-8 can hold", object, spot);
  }

  // Consumes `error`, and adds to it the exception that is set, if one is.
  TABI_COLD TabiError* explain(TabiError* error) {
    if (PyErr_Occurred() == nullptr) return error;
    const Error held(error);
    cause_ = take_exception();
    return fail(held.code(),
                Text() << held.what() << ", but raised " << ExceptionText{cause_.get()},
                path_of(*error));
  }

 private:
  Path path(const Spot& spot) const { return {label_, spot.trail()}; }

  TabiError* integer(PyObject* object, const Spot& spot, TabiValue& cell) {
    const Object number(PyNumber_Index(object));
    if (!number) return refuse_number(object, spot);
    int overflow = 0;
    set_scalar(cell, static_cast<i64>(PyLong_AsLongLongAndOverflow(number.get(), &overflow)));
    return overflow == 0 ? nullptr : wide_integer(number.get(), spot, cell);
  }

  TABI_COLD TabiError* wide_integer(PyObject* number, const Spot& spot, TabiValue& cell) {
    const DType dtype = spot.is(Kind::scalar) ? spot.slot->dtype : dtype_of<i64>;
    if (is_float(dtype)) {
      set_scalar(cell, PyLong_AsDouble(number));
    } else {
      set_scalar(cell, static_cast<u64>(PyLong_AsUnsignedLongLong(number)));
    }
    if (PyErr_Occurred() == nullptr) return nullptr;
    PyErr_Clear();
    Text cause;
    describe_range(cause, dtype);
    return refuse(ErrorCode::range, cause << ", found an integer of more than 64 bits", number,
                  spot);
  }

  // Tensors

  TABI_OUTLINE TabiError* tensor(PyObject* object, const Dispatch& how, const Spot& spot,
                                 TabiValue& cell) {
    if (TabiError* error = take(object, how, spot.slot, cell)) return refuse(error, object, spot);
    const DLTensor& t = *cell.as.tensor;
    if (how.is_torch && is_near_null(t) && element_count(t) != 0) {
      return refuse(ErrorCode::malformed, Text() << "must have storage", object, spot);
    }
    if (how.is_torch && may_be_unresolved(t)) {
      if (TabiError* error = require_resolved(object, t, spot)) return error;
    }
    if (host_can_read(t.device)) {
      placement_.offer(how.framework, false);
      return nullptr;
    }
    if (!holder_.hold(Object::share(object))) return no_memory();
    return placement_.add(cell, how.framework, object, spot.slot, path(spot));
  }

  TabiError* take(PyObject* object, const Dispatch& how, Slot slot, TabiValue& cell) {
    if (how.way == Way::buffer) return importer_.buffer(object, cell);
    if (how.way == Way::numpy && importer_.numpy(object, cell)) return nullptr;
    if (how.way != Way::exchange) return importer_.dlpack(object, cell);
    const ExchangeTable& table = *how.framework.table;
    const bool described =
        slot.node != nullptr && can_describe(how, slot) && importer_.describe(table, object, cell);
    return described ? nullptr : importer_.exchange(table, object, cell);
  }

  // What `__array__` gives may be a copy, so it is not for writing.
  TABI_COLD TabiError* array_like(PyObject* object, const Spot& spot, TabiValue& cell) {
    const Object array(PyObject_CallMethod(object, "__array__", nullptr));
    const Way way = array ? dispatch_cache.of(Py_TYPE(array.get())).way : Way::unknown;
    if (way < Way::exchange || way == Way::array_method) {
      return refuse(Importer::withheld(), object, spot);
    }
    TabiError* error = read(array.get(), spot, cell);
    if (error == nullptr) cell.flags |= TABI_READ_ONLY;
    return error;
  }

  TABI_OUTLINE TabiError* require_resolved(PyObject* object, const DLTensor& t, const Spot& spot) {
    const bool complex = t.dtype.code == kDLComplex;
    const Object set(PyObject_CallMethodNoArgs(object, complex ? state.is_conj : state.is_neg));
    if (set.get() == Py_False) return nullptr;
    return refuse(ErrorCode::layout,
                  Text() << "must hold its values as they read, so call "
                         << (complex ? "resolve_conj()" : "resolve_neg()") << " on it",
                  object, spot);
  }

  // Containers

  bool admits(const Spot& spot, size_t items) { return Depth(walk_, spot.depth - 1).admits(items); }

  TABI_OUTLINE TabiError* list(PyObject* object, const Spot& spot, TabiValue& cell) {
    const Py_ssize_t size = Py_SIZE(object);
    if (!admits(spot, static_cast<size_t>(size))) return refuse_depth(spot);
    TabiValue* cells = arena_.container(cell, TABI_LIST, 0, static_cast<size_t>(size));
    if (cells == nullptr) return no_memory();
    for (Py_ssize_t i = 0; i < size; ++i) {
      const Object item = Object::share(PySequence_Fast_GET_ITEM(object, i));
      if (TabiError* error = read(item.get(), spot.item(static_cast<size_t>(i)), cells[i])) {
        return error;
      }
      if (Py_SIZE(object) != size) {
        return refuse(ErrorCode::failed, Text() << "changed size while it was read", object, spot);
      }
    }
    return nullptr;
  }

  TabiError* dict(PyObject* object, const Spot& spot, TabiValue& cell) {
    const size_t size = 2 * static_cast<size_t>(PyDict_GET_SIZE(object));
    if (!admits(spot, size)) return refuse_depth(spot);
    TabiValue* cells = arena_.container(cell, TABI_DICT, 0, size);
    if (cells == nullptr) return no_memory();
    // The values wait in their cells, because reading one may change the dict.
    size_t& count = cell.as.list->size = 0;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; count < size && PyDict_Next(object, &at, &key, &value) != 0;) {
      if (!PyUnicode_Check(key)) return refuse_key(key, object, spot);
      if (!holder_.hold(Object::share(value))) return no_memory();
      if (TabiError* error = str(key, spot, cells[count++])) return error;
      set_pointer(cells[count++], TABI_NULL, 0, value);
    }
    sort_by_key(*cell.as.list);
    for (size_t i = 0; i < count; i += 2) {
      value = static_cast<PyObject*>(cells[i + 1].as.record);
      if (TabiError* error = read(value, spot.entry(plan_, cells[i]), cells[i + 1])) return error;
    }
    return nullptr;
  }

  TABI_COLD TabiError* copied(PyObject* object, Way way, const Spot& spot, TabiValue& cell) {
    PyTypeObject* type = way == Way::mapping ? &PyDict_Type : &PyTuple_Type;
    const Object copy(PyObject_CallOneArg(as_object(type), object));
    if (copy) return read(copy.get(), spot, cell);
    return refuse(ErrorCode::type, Text() << "must give its items", object, spot);
  }

  // A value of tabi's own goes as it is. This finds its device, and borrows its containers.
  TABI_OUTLINE TabiError* survey(const TabiValue& cell, const Framework& framework,
                                 const Spot& spot) {
    if (cell.kind == TABI_TENSOR && !host_can_read(cell.as.tensor->device)) {
      return placement_.add(cell, framework, nullptr, spot.slot, path(spot));
    }
    if (!is_container(cell)) return nullptr;
    if (!admits(spot, cell.as.list->size)) return refuse_depth(spot);
    auto* loan = arena_.take<Loan>();
    if (loan == nullptr) return no_memory();
    const TabiList& list = *cell.as.list;
    *loan = {&list, this, std::exchange(state.shared->loans, loan)};
    has_loans_ = true;
    const bool keyed = cell.kind == TABI_DICT;
    for (size_t i = keyed ? 1 : 0; i < list.size; i += keyed ? 2 : 1) {
      const TabiValue& item = list.items[i];
      if (item.kind == TABI_TENSOR ? host_can_read(item.as.tensor->device) : !is_container(item)) {
        continue;
      }
      const Spot inner = keyed ? spot.entry(plan_, list.items[i - 1]) : spot.item(i);
      if (TabiError* error = survey(item, framework, inner)) return error;
    }
    return nullptr;
  }

  TABI_OUTLINE void return_loans() const {
    for (Loan** link = &state.shared->loans; *link != nullptr;) {
      if ((*link)->borrower == this) {
        *link = (*link)->next;
      } else {
        link = &(*link)->next;
      }
    }
  }

  // Refusals

  // Consumes `error`. The message is "path: cause; expected slot, got type".
  TABI_COLD TabiError* refuse(TabiError* error, PyObject* object, const Spot& spot) {
    const Error cause(explain(error));
    Text rest;
    rest << cause.what() << "; ";
    if (spot.slot.node != nullptr) rest << "expected " << spot.slot << ", ";
    rest << "got " << Escaped{Py_TYPE(object)->tp_name};
    return refuse_at(cause.code(), Text() << path(spot), rest);
  }
  TABI_COLD TabiError* refuse(ErrorCode code, const Text& cause, PyObject* object,
                              const Spot& spot) {
    return refuse(fail(code, cause), object, spot);
  }

  TABI_COLD TabiError* refuse_type(PyObject* object, const Spot& spot) {
    const char* wanted = "None, a number, a string, an array, a list or a dict";
    if (spot.slot.node != nullptr && !spot.is(Kind::any)) {
      wanted =
          kind_name(is_keyed(spot.slot->kind) ? u32{TABI_DICT} : cell_kind_of(*spot.slot.node));
    }
    return refuse(ErrorCode::type, Text() << "must be " << wanted, object, spot);
  }
  TABI_COLD TabiError* refuse_number(PyObject* object, const Spot& spot) {
    return refuse(ErrorCode::type, Text() << "must give its value as a number", object, spot);
  }
  TABI_COLD TabiError* refuse_key(PyObject* key, PyObject* object, const Spot& spot) {
    return refuse(ErrorCode::type,
                  Text() << "keys must be strings, found " << Escaped{Py_TYPE(key)->tp_name},
                  object, spot);
  }
  // Names only the outermost step.
  TABI_COLD TabiError* refuse_depth(const Spot& spot) const {
    const Trail* trail = spot.trail();
    while (trail->outer != nullptr) trail = trail->outer;
    return refuse_at(ErrorCode::limit, Text() << Path{label_, trail}, Text() << TooDeep{});
  }

  const Plan* plan_;
  const char* label_;
  Object& cause_;
  bool has_loans_ = false;
  Walk walk_;
  Arena arena_;
  Holder holder_{arena_};
  Importer importer_;
  Placement placement_{arena_};
};

}  // namespace py
}  // namespace tabi::inline v2::detail
