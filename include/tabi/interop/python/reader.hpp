// From Python's objects to the cells that Values would have, with lists and strings on the stack.
// It refuses only what no Value can hold; the rest is the runtime path's to judge.
#pragma once

#include <cmath>
#include <utility>

#include "tabi/impl/check/explain.hpp"
#include "tabi/interop/python/array_reader.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// The cells last as long as it does, whatever Python code does meanwhile to their sources.
class Reader : public LeafReader {
 public:
  Reader(const Plan* plan, const char* label, Convert convert, Object& cause)
      : LeafReader(label, convert, cause), plan_(plan) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    if (has_loans_) return_loans();
  }

  TABI_OUTLINE TabiError* read(PyObject* object, const Spot& spot, TabiValue& cell) {
    // A copy, because a producer may run Python code.
    Dispatch how = dispatch_cache.of(Py_TYPE(object));
    if (may_hold_strings(object, how.way) && !spot.is(Kind::array)) [[unlikely]] {
      const Object strings = run_script("as_strings", "(O)", object);
      if (!strings) return refuse_items(object, spot);
      if (strings.get() != Py_None) return read(strings.get(), spot, cell);
    }
    if (spot.slot.node == nullptr) return as_it_is(object, how, spot, cell);
    const bool is_tensor = how.way >= Way::exchange;
    const bool is_odd = is_tensor || how.way == Way::unknown;
    switch (spot.slot->kind) {
      case Kind::array:
        if (how.way == Way::bytes) how.way = Way::buffer;
        if (how.way == Way::exchange || PyBytes_Check(object))
          return tensor(object, how, spot, cell);
        if (converts() && !spot.is_writable()) return converted(object, spot, cell);
        break;
      case Kind::scalar:
        if (converts() && (is_odd || how.way == Way::wrapped)) return converted(object, spot, cell);
        break;
      case Kind::string:
        if (PyByteArray_Check(object)) return copy_as(PyBytes_Type, object, spot, cell);
        break;
      case Kind::list:
      case Kind::tuple:
      case Kind::list_of:
        if (is_odd || how.way == Way::bytes) return sequence(object, how, spot, cell);
        break;
      case Kind::dtype:
        if (how.way != Way::str && how.way != Way::integer && how.way != Way::none)
          return dtype(object, spot, cell);
        break;
      case Kind::either: return either(object, how, spot, cell);
      case Kind::null:
      case Kind::any:
      case Kind::handle:
      case Kind::dict_of:
      case Kind::dict:
      case Kind::kwargs:
      case Kind::args:
      case Kind::results: break;
    }
    return as_it_is(object, how, spot, cell);
  }

 private:
  friend ArrayReader<Reader>;

  static bool may_hold_strings(PyObject* object, Way way) {
    if (way != Way::numpy && way != Way::numpy_subclass) return false;
    const char kind = reinterpret_cast<const NumpyArray*>(object)->type->kind;
    return kind == 'U' || kind == 'S' || kind == 'T' || kind == 'O';
  }

  // By its type alone.
  TabiError* as_it_is(PyObject* object, const Dispatch& how, const Spot& spot, TabiValue& cell) {
    switch (how.way) {
      case Way::unknown: return refuse_type(object, spot);
      case Way::none: cell = {}; return nullptr;
      case Way::boolean: set_scalar(cell, PyObject_IsTrue(object) > 0); break;
      case Way::integer:
        return integer(object, spot.is(Kind::scalar) ? spot.slot->dtype : dtype_of<i64>, spot,
                       cell);
      case Way::floating:
        set_scalar(cell, PyFloat_AsDouble(object));
        if (!PyFloat_Check(object) && has_overflowed(object, cell.as.real))
          return refuse_overflow(object, spot);
        break;
      case Way::bytes:
      case Way::str: return str(object, spot, cell);
      case Way::list_or_tuple: return list(object, spot, cell);
      case Way::dict: return dict(object, spot, cell);
      case Way::sequence: return sequence(object, how, spot, cell);
      case Way::mapping: return copy_as(PyDict_Type, object, spot, cell);
      case Way::wrapped: return own_value(object, spot, cell);
      case Way::array_method: return array_like(object, spot, cell);
      default: return tensor(object, how, spot, cell);
    }
    return PyErr_Occurred() == nullptr ? nullptr : refuse_number(object, spot);
  }

  // Fraction raises, but Decimal and a long double give infinity.
  TABI_OUTLINE static bool has_overflowed(PyObject* number, f64 rounded) {
    if (!std::isinf(rounded)) return PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
    const Object limit(PyFloat_FromDouble(rounded));
    const bool is_finite =
        limit && PyObject_RichCompareBool(number, limit.get(), rounded > 0 ? Py_LT : Py_GT) > 0;
    return PyErr_Clear(), is_finite;
  }

  TABI_COLD TabiError* refuse_overflow(PyObject* number, const Spot& spot) {
    PyErr_Clear();
    Text cause;
    describe_range(cause, spot.is(Kind::scalar) ? spot.slot->dtype : dtype_of<f64>);
    return refuse(ErrorCode::range, cause, number, spot);
  }

  TABI_OUTLINE TabiError* converted(PyObject* object, const Spot& spot, TabiValue& cell) {
    return ArrayReader(*this, object, spot).read(object, spot, cell);
  }

  // NumPy's, PyTorch's or JAX's.
  TABI_COLD TabiError* dtype(PyObject* object, const Spot& spot, TabiValue& cell) {
    const Object name = run_script("dtype_name", "(O)", object);
    return name && name.get() != Py_None ? str(name.get(), spot, cell) : refuse_type(object, spot);
  }

  // It is read for the alternative that its type suits best. The Packer then chooses.
  TABI_COLD TabiError* either(PyObject* object, const Dispatch& how, const Spot& spot,
                              TabiValue& cell) {
    Spot best = spot;
    int most = 0;
    for (u32 i = 0; i < spot.slot.size(); ++i) {
      const int score = suitability(object, how.way, spot.slot[i]);
      if (score > most) most = score, best.slot = spot.slot[i];
    }
    return most != 0 ? read(object, best, cell) : as_it_is(object, how, spot, cell);
  }

  // 0 if the object's own type says all that is needed to read it.
  static int suitability(PyObject* object, Way way, Slot slot) {
    const bool is_tensor = way >= Way::exchange;
    const bool is_sequence = way == Way::list_or_tuple || way == Way::sequence;
    if (slot->kind == Kind::any) return way == Way::unknown ? 0 : 6;
    // What is read for writing or keeping will do for any array.
    if (slot->kind == Kind::array)
      return is_tensor || way == Way::wrapped ? 3 + (slot->options.writable ? 2 : int{slot->owned})
                                              : (way == Way::unknown ? 1 : 0);
    if (slot->kind == Kind::dtype) return way == Way::unknown || PyType_Check(object) ? 7 : 0;
    if (slot->kind == Kind::scalar) return is_tensor || way == Way::unknown ? 2 : 0;
    if (way == Way::dict || way == Way::mapping)
      return is_keyed(slot->kind) || slot->kind == Kind::dict_of ? 1 : 0;
    if (!is_sequence || is_keyed(slot->kind) || slot->kind == Kind::dict_of ||
        !has_items(slot->kind))
      return 0;
    return way == Way::list_or_tuple && is_record(slot->kind) &&
                   Py_SIZE(object) == Py_ssize_t{slot.size()}
               ? 2
               : 1;
  }

  TABI_COLD TabiError* array_like(PyObject* object, const Spot& spot, TabiValue& cell) {
    const Object array = array_of(object);
    if (!array) return refuse(Importer::withheld(), object, spot);
    const Dispatch how = dispatch_cache.of(Py_TYPE(array.get()));
    TabiError* error = tensor(array.get(), how, spot, cell);
    if (error == nullptr) set_given_by(object, cell);
    return error;
  }

  // Containers

  // Each value that no signature bounds has the limits to itself.
  bool admits(const Spot& spot, size_t items) {
    if (spot.slot.node != nullptr && has_items(spot.slot->kind)) return true;
    if (spot.level == 0) walk_ = {};
    return Depth(walk_, spot.level).admits(items);
  }

  // Makes `cell` a list that is sure to be refused: for its size, or else for its first item.
  bool stand_in(size_t size, TabiValue& cell) {
    TabiValue* first = arena().container(cell, TABI_LIST, 0, 1);
    if (first == nullptr) return false;
    *first = {};
    cell.as.list->size = size;
    return true;
  }

  TABI_OUTLINE TabiError* list(PyObject* object, const Spot& spot, TabiValue& cell) {
    const Py_ssize_t size = Py_SIZE(object);
    if (!admits(spot, static_cast<size_t>(size))) return refuse_depth(spot);
    TabiValue* cells = arena().container(cell, TABI_LIST, 0, static_cast<size_t>(size));
    if (cells == nullptr) return no_memory();
    // An item that repeats is read once, though it counts each time.
    const bool alike = spot.slot.node == nullptr || !is_record(spot.slot->kind);
    Object previous;
    size_t cost = 0;
    for (Py_ssize_t i = 0; i < size; ++i) {
      PyObject* item = PySequence_Fast_GET_ITEM(object, i);
      if (alike && item == previous.get() && cost <= walk_.items_left) {
        walk_.items_left -= cost;
        cells[i] = cells[i - 1];
        continue;
      }
      previous = Object::share(item);
      const Spot inner = spot.item(static_cast<size_t>(i));
      const size_t left = walk_.items_left;
      if (TabiError* error = read(item, inner, cells[i])) return error;
      cost = inner.level != 0 ? left - walk_.items_left : 0;
      if (Py_SIZE(object) != size) return refuse_change(object, spot);
    }
    return nullptr;
  }

  // Any other. Its length is judged before it is copied.
  TABI_COLD TabiError* sequence(PyObject* object, const Dispatch& how, const Spot& spot,
                                TabiValue& cell) {
    const Py_ssize_t size = sequence_size(object, how.way);
    if (size < 0) {
      if (how.way == Way::sequence || PyErr_Occurred() != nullptr)
        return refuse_items(object, spot);
      return as_it_is(object, how, spot, cell);
    }
    const auto count = static_cast<size_t>(size);
    if ((spot.is(Kind::list) || spot.is(Kind::tuple)) && count > spot.slot.size()) {
      if (!stand_in(count, cell)) return no_memory();
      Text cause;
      describe_count(cause, spot.slot, count);
      return refuse_value(ErrorCode::arity, Text() << path(spot), cause, spot.slot, cell);
    }
    if (count > max_items && !admits(spot, count)) return refuse_depth(spot);
    const Object items = first_items(object, size);
    return items ? list(items.get(), spot, cell) : refuse_items(object, spot);
  }

  TabiError* dict(PyObject* object, const Spot& spot, TabiValue& cell) {
    const size_t size = 2 * static_cast<size_t>(PyDict_GET_SIZE(object));
    if (!admits(spot, size)) return refuse_depth(spot);
    TabiValue* cells = arena().container(cell, TABI_DICT, 0, size);
    if (cells == nullptr) return no_memory();
    // The values wait in their cells, because reading one may change the dict.
    size_t& count = cell.as.list->size = 0;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; count < size && PyDict_Next(object, &at, &key, &value) != 0;) {
      if (!PyUnicode_Check(key)) return refuse_key(key, object, spot);
      if (!holder().hold(Object::share(value))) return no_memory();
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

  TABI_COLD TabiError* copy_as(PyTypeObject& type, PyObject* object, const Spot& spot,
                               TabiValue& cell) {
    const Object copy(PyObject_CallOneArg(as_object(&type), object));
    return copy ? read(copy.get(), spot, cell) : refuse_items(object, spot);
  }

  TabiError* own_value(PyObject* object, const Spot& spot, TabiValue& cell) {
    const Framework framework = wrapped(object).framework;
    const bool is_torch = framework.kind == Framework::Kind::torch;
    if (TabiError* error = is_torch ? require_untraced(object, spot) : nullptr) return error;
    cell = wrapped(object).cell;
    if (!holder().hold(Object::share(object))) return no_memory();
    placement().offer(framework, false);
    const bool may_change =
        spot.is_untyped() || any_slot(spot.slot, [](Slot slot) {
          return slot->kind == Kind::any || (slot->kind == Kind::array && slot->options.writable);
        });
    if (may_change && autograd() != nullptr) {
      if (TabiError* error = autograd()->add_output(object)) return error;
    }
    PyObject* history = cell.kind == TABI_HANDLE ? wrapped(object).form : Py_None;
    if (history == Py_None || autograd() == nullptr) return survey(cell, framework, spot);
    TabiError* error = autograd()->add(history, cell, Autograd::Use::read, nullptr);
    return error != nullptr ? refuse(error, object, spot) : nullptr;
  }

  // For a tensor of tabi's own that stands for one of PyTorch's.
  TABI_OUTLINE TabiError* survey_source(PyObject* source, const TabiValue& cell, const Spot& spot) {
    TabiValue held;
    if (!arena().hold(Cell::share(cell), held)) return no_memory();
    if (TabiError* error = require_untraced(source, spot)) return error;
    if (placement().framework().rank() == 0)
      placement().offer(dispatch_cache.of(Py_TYPE(source)).framework, false);
    return tell_autograd(source, held, spot);
  }

  // A value of tabi's own goes as it is. This finds its device and its sources, and borrows its
  // containers.
  TABI_OUTLINE TabiError* survey(const TabiValue& cell, const Framework& framework,
                                 const Spot& spot) {
    if (cell.kind == TABI_TENSOR) {
      const Object source = Importer::source_of(cell);
      if (TabiError* error = source ? survey_source(source.get(), cell, spot) : nullptr)
        return error;
      if (host_can_read(cell.as.tensor->device)) return nullptr;
      return placement().add(cell, framework, nullptr, spot.slot, path(spot));
    }
    if (!is_container(cell)) return nullptr;
    if (!admits(spot, cell.as.list->size)) return refuse_depth(spot);
    auto* loan = arena().take<Loan>();
    if (loan == nullptr) return no_memory();
    const TabiList& list = *cell.as.list;
    *loan = {&list, this, std::exchange(state.shared->loans, loan)};
    has_loans_ = true;
    const bool keyed = cell.kind == TABI_DICT;
    for (size_t i = keyed ? 1 : 0; i < list.size; i += keyed ? 2 : 1) {
      const TabiValue& item = list.items[i];
      if (item.kind == TABI_TENSOR
              ? host_can_read(item.as.tensor->device) && !Importer::source_of(item)
              : !is_container(item)) {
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

  const Plan* plan_;
  bool has_loans_ = false;
  Walk walk_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
