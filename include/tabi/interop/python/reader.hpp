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
    if (has_borrows_) end_borrows();
  }

  bool has_borrows() const { return has_borrows_; }

  TABI_OUTLINE TabiError* read(PyObject* object, const Location& where, TabiValue& cell) {
    // A copy, because a producer may run Python code.
    Dispatch how = dispatch_cache.of(Py_TYPE(object));
    if (may_hold_strings(object, how.category) && !where.is(Kind::array)) [[unlikely]] {
      const Object strings = run_script("as_strings", "(O)", object);
      if (!strings) return refuse_items(object, where);
      if (strings.get() != Py_None) return read(strings.get(), where, cell);
    }
    if (where.slot.node == nullptr) return as_it_is(object, how, where, cell);
    const bool is_tensor = how.category >= Category::exchange;
    const bool is_odd = is_tensor || how.category == Category::unknown;
    switch (where.slot->kind) {
      case Kind::array:
        if (how.category == Category::bytes) how.category = Category::buffer;
        if (how.category == Category::exchange || PyBytes_Check(object))
          return tensor(object, how, where, cell);
        if (converts() && !where.is_writable()) return converted(object, where, cell);
        break;
      case Kind::scalar:
        if (converts() && (is_odd || how.category == Category::wrapped))
          return converted(object, where, cell);
        break;
      case Kind::string:
        if (PyByteArray_Check(object)) return copy_as(PyBytes_Type, object, where, cell);
        break;
      case Kind::list:
      case Kind::tuple:
      case Kind::list_of:
        if (is_odd || how.category == Category::bytes) return sequence(object, how, where, cell);
        break;
      case Kind::dtype:
        if (how.category != Category::str && how.category != Category::integer &&
            how.category != Category::none)
          return dtype(object, where, cell);
        break;
      case Kind::either: return either(object, how, where, cell);
      case Kind::null:
      case Kind::any:
      case Kind::handle:
      case Kind::dict_of:
      case Kind::dict:
      case Kind::kwargs:
      case Kind::args:
      case Kind::results: break;
    }
    return as_it_is(object, how, where, cell);
  }

 private:
  friend ArrayReader<Reader>;

  static bool may_hold_strings(PyObject* object, Category category) {
    if (category != Category::numpy && category != Category::numpy_subclass) return false;
    const char kind = reinterpret_cast<const NumpyArray*>(object)->type->kind;
    return kind == 'U' || kind == 'S' || kind == 'T' || kind == 'O';
  }

  // By its type alone.
  TabiError* as_it_is(PyObject* object, const Dispatch& how, const Location& where,
                      TabiValue& cell) {
    switch (how.category) {
      case Category::unknown: return refuse_type(object, where);
      case Category::none: cell = {}; return nullptr;
      case Category::boolean: set_scalar(cell, PyObject_IsTrue(object) > 0); break;
      case Category::integer:
        return integer(object, where.is(Kind::scalar) ? where.slot->dtype : dtype_of<i64>, where,
                       cell);
      case Category::floating:
        set_scalar(cell, PyFloat_AsDouble(object));
        if (PyFloat_Check(object)) break;
        if (has_overflowed(object, cell.as.real)) return refuse_overflow(object, where);
        if (PyErr_Occurred() == nullptr && is_rounded_to_whole(object, cell.as.real))
          cell.flags |= rounded_to_whole;
        break;
      case Category::bytes:
      case Category::str: return str(object, where, cell);
      case Category::list_or_tuple: return list(object, where, cell);
      case Category::dict: return dict(object, where, cell);
      case Category::sequence: return sequence(object, how, where, cell);
      case Category::mapping: return copy_as(PyDict_Type, object, where, cell);
      case Category::wrapped: return own_value(object, where, cell);
      case Category::array_method: return array_like(object, where, cell);
      default: return tensor(object, how, where, cell);
    }
    return PyErr_Occurred() == nullptr ? nullptr : refuse_number(object, where);
  }

  // Fraction raises, but Decimal and a long double give infinity.
  TABI_OUTLINE static bool has_overflowed(PyObject* number, f64 rounded) {
    if (!std::isinf(rounded)) return PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
    const Object limit(PyFloat_FromDouble(rounded));
    const bool is_finite =
        limit && PyObject_RichCompareBool(number, limit.get(), rounded > 0 ? Py_LT : Py_GT) > 0;
    return PyErr_Clear(), is_finite;
  }

  // A Fraction, a Decimal or a long double may have more digits than a float.
  TABI_OUTLINE static bool is_rounded_to_whole(PyObject* number, f64 rounded) {
    if (!is_whole(rounded) || std::abs(rounded) > 0x1p64) return false;
    const Object whole(PyLong_FromDouble(rounded));
    // What has only __float__ is equal to nothing, but has no order either.
    const bool differs = whole && PyObject_RichCompareBool(number, whole.get(), Py_NE) > 0 &&
                         PyObject_RichCompareBool(number, whole.get(), Py_LT) >= 0;
    return PyErr_Clear(), differs;
  }

  TABI_COLD TabiError* refuse_overflow(PyObject* number, const Location& where) {
    PyErr_Clear();
    Text cause;
    describe_range(cause, where.is(Kind::scalar) ? where.slot->dtype : dtype_of<f64>);
    return refuse(ErrorCode::range, cause, number, where);
  }

  TABI_OUTLINE TabiError* converted(PyObject* object, const Location& where, TabiValue& cell) {
    return ArrayReader(*this, object, where).read(object, where, cell);
  }

  // NumPy's, PyTorch's or JAX's.
  TABI_COLD TabiError* dtype(PyObject* object, const Location& where, TabiValue& cell) {
    const Object name = run_script("dtype_name", "(O)", object);
    return name && name.get() != Py_None ? str(name.get(), where, cell)
                                         : refuse_type(object, where);
  }

  // It is read for the alternative that its type suits best. The Packer then chooses.
  TABI_COLD TabiError* either(PyObject* object, const Dispatch& how, const Location& where,
                              TabiValue& cell) {
    Location best = where;
    int most = 0;
    for (u32 i = 0; i < where.slot.size(); ++i) {
      const int score = suitability(object, how.category, where.slot[i]);
      if (score > most) most = score, best.slot = where.slot[i];
    }
    return most != 0 ? read(object, best, cell) : as_it_is(object, how, where, cell);
  }

  // 0 if the object's own type says all that is needed to read it.
  static int suitability(PyObject* object, Category category, Slot slot) {
    const bool is_tensor = category >= Category::exchange;
    const bool is_sequence = category == Category::list_or_tuple || category == Category::sequence;
    if (slot->kind == Kind::any) return category == Category::unknown ? 0 : 6;
    // What is read for writing or keeping will do for any array.
    if (slot->kind == Kind::array)
      return is_tensor || category == Category::wrapped
                 ? 3 + (slot->options.writable ? 2 : int{slot->owned})
                 : (category == Category::unknown ? 1 : 0);
    if (slot->kind == Kind::dtype)
      return category == Category::unknown || PyType_Check(object) ? 7 : 0;
    if (slot->kind == Kind::scalar) return is_tensor || category == Category::unknown ? 2 : 0;
    if (category == Category::dict || category == Category::mapping)
      return is_keyed(slot->kind) || slot->kind == Kind::dict_of ? 1 : 0;
    if (!is_sequence || is_keyed(slot->kind) || slot->kind == Kind::dict_of ||
        !has_items(slot->kind))
      return 0;
    return category == Category::list_or_tuple && is_record(slot->kind) &&
                   Py_SIZE(object) == Py_ssize_t{slot.size()}
               ? 2
               : 1;
  }

  TABI_COLD TabiError* array_like(PyObject* object, const Location& where, TabiValue& cell) {
    const Object array = array_of(object);
    if (!array) return refuse(Importer::withheld(), object, where);
    const Dispatch how = dispatch_cache.of(Py_TYPE(array.get()));
    TabiError* error = tensor(array.get(), how, where, cell);
    if (error == nullptr) set_given_by(object, cell);
    return error;
  }

  // Containers

  // Each value that no signature bounds has the limits to itself.
  bool admits(const Location& where, size_t items) {
    if (where.slot.node != nullptr && has_items(where.slot->kind)) return true;
    if (where.level == 0) walk_ = {};
    return Depth(walk_, where.level).admits(items);
  }

  // Makes `cell` a list that is sure to be refused: for its size, or else for its first item.
  bool stand_in(size_t size, TabiValue& cell) {
    TabiValue* first = arena().container(cell, TABI_LIST, 0, 1);
    if (first == nullptr) return false;
    *first = {};
    cell.as.list->size = size;
    return true;
  }

  TABI_OUTLINE TabiError* list(PyObject* object, const Location& where, TabiValue& cell) {
    const Py_ssize_t size = Py_SIZE(object);
    if (!admits(where, static_cast<size_t>(size))) return refuse_depth(where);
    TabiValue* cells = arena().container(cell, TABI_LIST, 0, static_cast<size_t>(size));
    if (cells == nullptr) return no_memory();
    // An item that repeats is read once, though it counts each time.
    const bool alike = where.slot.node == nullptr || !is_record(where.slot->kind);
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
      const Location inner = where.item(static_cast<size_t>(i));
      const size_t left = walk_.items_left;
      if (TabiError* error = read(item, inner, cells[i])) return error;
      cost = inner.level != 0 ? left - walk_.items_left : 0;
      if (Py_SIZE(object) != size) return refuse_change(object, where);
    }
    return nullptr;
  }

  // Any other. Its length is judged before it is copied.
  TABI_COLD TabiError* sequence(PyObject* object, const Dispatch& how, const Location& where,
                                TabiValue& cell) {
    const Py_ssize_t size = sequence_size(object, how.category);
    if (size < 0) {
      if (how.category == Category::sequence || PyErr_Occurred() != nullptr)
        return refuse_items(object, where);
      return as_it_is(object, how, where, cell);
    }
    const auto count = static_cast<size_t>(size);
    if ((where.is(Kind::list) || where.is(Kind::tuple)) && count > where.slot.size()) {
      if (!stand_in(count, cell)) return no_memory();
      Text cause;
      describe_count(cause, where.slot, count);
      return refuse_value(ErrorCode::arity, Text() << path(where), cause, where.slot, cell);
    }
    if (count > max_items && !admits(where, count)) return refuse_depth(where);
    const Object items = first_items(object, size);
    return items ? list(items.get(), where, cell) : refuse_items(object, where);
  }

  TabiError* dict(PyObject* object, const Location& where, TabiValue& cell) {
    const size_t size = 2 * static_cast<size_t>(PyDict_GET_SIZE(object));
    if (!admits(where, size)) return refuse_depth(where);
    TabiValue* cells = arena().container(cell, TABI_DICT, 0, size);
    if (cells == nullptr) return no_memory();
    // The values wait in their cells, because reading one may change the dict.
    size_t& count = cell.as.list->size = 0;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; count < size && PyDict_Next(object, &at, &key, &value) != 0;) {
      if (!PyUnicode_Check(key)) return refuse_key(key, object, where);
      if (!holder().hold(Object::share(value))) return no_memory();
      if (TabiError* error = str(key, where, cells[count++])) return error;
      set_pointer(cells[count++], TABI_NULL, 0, value);
    }
    sort_by_key(*cell.as.list);
    for (size_t i = 0; i < count; i += 2) {
      value = static_cast<PyObject*>(cells[i + 1].as.record);
      if (TabiError* error = read(value, where.entry(plan_, cells[i]), cells[i + 1])) return error;
    }
    return nullptr;
  }

  TABI_COLD TabiError* copy_as(PyTypeObject& type, PyObject* object, const Location& where,
                               TabiValue& cell) {
    const Object copy(PyObject_CallOneArg(as_object(&type), object));
    return copy ? read(copy.get(), where, cell) : refuse_items(object, where);
  }

  TabiError* own_value(PyObject* object, const Location& where, TabiValue& cell) {
    const Framework framework = wrapped(object).framework;
    const bool is_torch = framework.kind == Framework::Kind::torch;
    if (TabiError* error = is_torch ? require_untraced(object, where) : nullptr) return error;
    cell = wrapped(object).cell;
    if (!holder().hold(Object::share(object))) return no_memory();
    placement().offer(framework, false);
    const bool may_change = where.is_untyped() || where.is_output || may_be_written(where.slot);
    if (may_change && autograd() != nullptr) {
      if (TabiError* error = autograd()->add_output(object)) return error;
    }
    PyObject* history = cell.kind == TABI_HANDLE ? wrapped(object).form : Py_None;
    if (history == Py_None || autograd() == nullptr) return survey(cell, framework, where);
    TabiError* error = autograd()->add(history, cell, Autograd::Use::read);
    return error != nullptr ? refuse(error, object, where) : nullptr;
  }

  // For a tensor of tabi's own that stands for one of PyTorch's.
  TABI_OUTLINE TabiError* survey_source(PyObject* source, const TabiValue& cell,
                                        const Location& where) {
    TabiValue held;
    if (!arena().hold(Cell::share(cell), held)) return no_memory();
    if (TabiError* error = require_untraced(source, where)) return error;
    if (placement().framework().rank() == 0)
      placement().offer(dispatch_cache.of(Py_TYPE(source)).framework, false);
    return tell_autograd(source, held, where);
  }

  // A value of tabi's own goes as it is. This finds its device and its sources, and borrows its
  // containers.
  TABI_OUTLINE TabiError* survey(const TabiValue& cell, const Framework& framework,
                                 const Location& where) {
    if (cell.kind == TABI_TENSOR) {
      const Object source = Importer::source_of(cell);
      if (TabiError* error = source ? survey_source(source.get(), cell, where) : nullptr)
        return error;
      if (host_can_read(cell.as.tensor->device)) return nullptr;
      return placement().add(cell, framework, nullptr, where.slot, path(where));
    }
    if (!is_container(cell)) return nullptr;
    if (!admits(where, cell.as.list->size)) return refuse_depth(where);
    auto* borrow = arena().take<Borrow>();
    if (borrow == nullptr) return no_memory();
    const TabiList& list = *cell.as.list;
    *borrow = {&list, this, std::exchange(state.shared->borrows, borrow)};
    has_borrows_ = true;
    const bool keyed = cell.kind == TABI_DICT;
    for (size_t i = keyed ? 1 : 0; i < list.size; i += keyed ? 2 : 1) {
      const TabiValue& item = list.items[i];
      if (item.kind == TABI_TENSOR
              ? host_can_read(item.as.tensor->device) && !Importer::source_of(item)
              : !is_container(item)) {
        continue;
      }
      const Location inner = keyed ? where.entry(plan_, list.items[i - 1]) : where.item(i);
      if (TabiError* error = survey(item, framework, inner)) return error;
    }
    return nullptr;
  }

  TABI_OUTLINE void end_borrows() const {
    for (Borrow** link = &state.shared->borrows; *link != nullptr;) {
      if ((*link)->borrower == this) {
        *link = (*link)->next;
      } else {
        link = &(*link)->next;
      }
    }
  }

  const Plan* plan_;
  bool has_borrows_ = false;
  Walk walk_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
