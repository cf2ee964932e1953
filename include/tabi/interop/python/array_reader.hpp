// What may stand for an array or a number in a call that converts: nested sequences, and whatever
// numpy.asarray takes. Lists of plain numbers stay lists, which the Converter builds or refuses.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "tabi/impl/dynamic/converter.hpp"
#include "tabi/interop/python/leaf_reader.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// A tuple of the first `size` items of a sequence, or of as many as it gives.
inline Object first_items(PyObject* sequence, Py_ssize_t size) {
  const Object islice = imported("itertools", "islice");
  const Object items(islice ? PyObject_CallFunction(islice.get(), "On", sequence, size) : nullptr);
  return Object(items ? PySequence_Tuple(items.get()) : nullptr);
}

// The length of anything that has one and takes an index, but a str or a mapping. Else -1, with an
// exception if it is a Sequence or that is no refusal.
inline Py_ssize_t sequence_size(PyObject* object, Category category) {
  // PySequence_Check misses torch.Tensor.
  const bool takes_index = PySequence_Check(object) != 0 || category == Category::exchange ||
                           category == Category::dlpack;
  const bool may_be = takes_index && category != Category::str && category != Category::mapping &&
                      (category != Category::wrapped || wrapped(object).cell.kind == TABI_LIST);
  const Py_ssize_t size = may_be ? PyObject_Size(object) : -1;
  if (size < 0 && may_be && category != Category::sequence && is_refusal(PyErr_Occurred()))
    PyErr_Clear();
  return size;
}

// For one value, whose slot is a scalar or an array that is not writable.
template <class Reader>
class ArrayReader {
 public:
  ArrayReader(Reader& reader, PyObject* whole, const Location& root)
      : reader_(reader), whole_(whole), root_(root), is_array_(root.is(Kind::array)) {
    if (!is_array_) wanted_ = root.slot->dtype;
    if (is_array_ && root.slot.choice_count() != 0) wanted_ = root.slot.choice(0);
  }

  TabiError* read(PyObject* object, const Location& where, TabiValue& cell) {
    // A copy, because a producer may run Python code.
    const Dispatch how = dispatch_cache.of(Py_TYPE(object));
    switch (how.category) {
      case Category::integer:
        return finish(reader_.integer(object, wanted_, where, cell), object, where, cell);
      case Category::floating:
        if (!is_array_ || PyFloat_Check(object) || !may_hold_integers()) break;
        return exactly(object, how, where, cell);
      case Category::list_or_tuple:
      case Category::sequence: return rows(object, how.category, where, cell);
      case Category::unknown: return other(object, where, cell);
      case Category::array_method: {
        const Object array = reader_.array_of(object);
        if (!array) return reader_.refuse(Importer::withheld(), object, where);
        return read_given(array.get(), object, where, cell);
      }
      case Category::wrapped:
        // It stands for a TensorSpec, and so can be no number or row.
        if (const TabiValue& own = wrapped(object).cell;
            own.kind == TABI_TENSOR && own.as.tensor->data == no_data()) {
          if (is_array_ && axis_of(where) == 0) break;
          return reader_.refuse(ErrorCode::type, Text() << "must have data to be converted", object,
                                where);
        }
        if (!is_array_ || wrapped(object).cell.kind != TABI_LIST) break;
        reader_.placement().offer(wrapped(object).framework, false);
        return rows(object, how.category, where, cell);
      default: break;
    }
    if (how.category < Category::exchange)
      return finish(reader_.as_it_is(object, how, where, cell), object, where, cell);
    Ref<TabiError> error(reader_.tensor(object, how, where, cell));
    if (!error) return finish(nullptr, object, where, cell);
    // Other refusals are not about how the elements lie in memory.
    const bool mendable = error->code == TABI_ERROR_TYPE || error->code == TABI_ERROR_LAYOUT;
    if (!mendable || how.category == Category::exchange || how.is_torch() || !reader_.may_retry())
      return error.leak();
    const Object numbers = by_script("as_numbers", object);
    if (numbers.get() == Py_None) return error.leak();
    reader_.forget_refusal();
    return read_given(numbers.get(), object, where, cell);
  }

 private:
  int axis_of(const Location& where) const { return where.depth - root_.depth; }

  bool may_hold_integers() const {
    if (!is_array_) return is_integer(wanted_);
    const Slot slot = root_.slot;
    if (slot.choice_count() == 0) return slot.has_variable();
    return std::any_of(slot.choices(), slot.choices() + slot.choice_count(), holds_whole_numbers);
  }

  Object by_script(const char* function, PyObject* object) const {
    return run_script(function, "(Oi)", object, int{may_hold_integers()});
  }

  // Reads an integer that its float would round as that integer.
  TABI_COLD TabiError* exactly(PyObject* object, const Dispatch& how, const Location& where,
                               TabiValue& cell) {
    if (TabiError* error = reader_.as_it_is(object, how, where, cell)) return error;
    if ((cell.flags & rounded_to_whole) != 0) {
      const Object number = run_script("exact_integer", "(O)", object);
      if (number.get() != Py_None) return read_given(number.get(), object, where, cell);
    }
    return finish(nullptr, object, where, cell);
  }

  // Reads what stands for `object`, which is null with an exception if nothing does.
  TABI_COLD TabiError* read_given(PyObject* given, PyObject* object, const Location& where,
                                  TabiValue& cell) {
    if (given == nullptr) return reader_.refuse(Importer::withheld(), object, where);
    // An array of objects can hold itself.
    if (++detours_ > max_depth) return reader_.refuse_depth(where);
    TabiError* error = read(given, where, cell);
    --detours_;
    if (error == nullptr) Reader::set_given_by(object, cell);
    return error;
  }

  TABI_COLD TabiError* other(PyObject* object, const Location& where, TabiValue& cell) {
    if (is_array_ && PyComplex_Check(object)) {
      set_scalar(cell, 0.0);
      needs_numpy_ = needs_numpy_ || fits(axis_of(where), {});
      return axis_of(where) == 0 ? stack(object, cell) : finish(nullptr, object, where, cell);
    }
    const Object numbers = by_script("as_numbers", object);
    if (numbers.get() != Py_None) return read_given(numbers.get(), object, where, cell);
    return is_array_ ? rows(object, Category::unknown, where, cell)
                     : reader_.refuse_type(object, where);
  }

  // After a leaf has been read.
  TabiError* finish(TabiError* error, PyObject* object, const Location& where, TabiValue& cell) {
    const int axis = axis_of(where);
    if (error != nullptr || (is_array_ && axis == 0)) return error;
    if (cell.kind == TABI_TENSOR) error = unwrap_number(cell);
    if (error != nullptr || !is_array_) return error;
    if (is_number(cell) && fits(axis, {})) return nullptr;
    if (cell.kind != TABI_TENSOR) return misfit(object, where, cell);
    const DLTensor& t = *cell.as.tensor;
    if (!fits(axis, {t.shape, static_cast<size_t>(t.ndim)})) return misfit(object, where, cell);
    needs_numpy_ = true;
    return nullptr;
  }

  // Makes a real tensor of rank 0 on the host its number.
  static TabiError* unwrap_number(TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    if (t.ndim != 0 || t.dtype.code == kDLComplex || !host_can_read(t.device)) return nullptr;
    const auto as = [&]<class T>(T number) -> TabiError* {
      const Result<Tensor> cast = astype(Access::make<Tensor>(Cell::share(cell)), dtype_of<T>);
      if (!cast) return failure_of(cast).error;
      std::memcpy(&number, cast->data(), sizeof number);
      return set_scalar(cell, number), nullptr;
    };
    if (DType(t.dtype) == dtype_of<u64>) return as(u64{});
    if (t.dtype.code == kDLBool) return as(false);
    return is_integer(t.dtype) ? as(i64{}) : as(f64{});
  }

  // Nested sequences. The first items give the shape.

  TABI_OUTLINE TabiError* rows(PyObject* object, Category category, const Location& where,
                               TabiValue& cell) {
    const bool builtin = category == Category::list_or_tuple;
    const Py_ssize_t size = builtin ? Py_SIZE(object) : sequence_size(object, category);
    if (size < 0) {
      return category == Category::unknown ? reader_.refuse_type(object, where)
                                           : reader_.refuse_items(object, where);
    }
    const int axis = axis_of(where);
    if (axis == max_rank) return reader_.refuse_depth(where);
    if (!is_array_ || !fits_axis(axis, size) || (size == 0 && !fits(axis + 1, {}))) {
      if (!reader_.stand_in(static_cast<size_t>(size), cell)) return no_memory();
      return misfit(object, where, cell);
    }
    const Object items = builtin ? Object::share(object) : first_items(object, size);
    if (!items) return reader_.refuse_items(object, where);
    TabiValue* cells = reader_.arena().container(cell, TABI_LIST, 0, static_cast<size_t>(size));
    if (cells == nullptr) return no_memory();

    Object previous;
    for (Py_ssize_t i = 0; i < size; ++i) {
      if (Py_SIZE(items.get()) != size) return reader_.refuse_change(object, where);
      PyObject* item = PySequence_Fast_GET_ITEM(items.get(), i);
      if (is_ragged_) {
        cells[i] = {};
      } else if (item == previous.get()) {
        cells[i] = cells[i - 1];
      } else if (rank_ == axis + 1 && PyFloat_CheckExact(item)) {
        set_scalar(cells[i], PyFloat_AS_DOUBLE(item));
        previous = {};
      } else {
        previous = Object::share(item);
        if (TabiError* error = read(item, where.item(static_cast<size_t>(i)), cells[i]))
          return error;
      }
    }
    if (Py_SIZE(items.get()) != size) return reader_.refuse_change(object, where);
    return axis == 0 && needs_numpy_ ? stack(items.get(), cell) : nullptr;
  }

  // Each leaf has been checked for what NumPy would not notice, such as a mask.
  TABI_COLD TabiError* stack(PyObject* object, TabiValue& cell) {
    const Object array = by_script("stack", object);
    needs_numpy_ = false;
    return read_given(array.get(), object, root_, cell);
  }

  // These two learn the shape, and then compare with it. One that the Converter would find too
  // large does not fit, so that its items are never read.
  bool fits_axis(int axis, i64 extent) {
    if (axis < known_) return shape_[axis] == extent;
    if (rank_ >= 0 || axis == max_rank) return false;
    shape_[known_++] = extent;
    is_too_large_ = !items_.add_axis(extent);
    return !is_too_large_;
  }
  bool fits(int axis, std::span<const i64> last_axes) {
    for (const i64 extent : last_axes) {
      if (!fits_axis(axis++, extent)) return false;
    }
    if (rank_ < 0) rank_ = axis;
    return rank_ == axis;
  }

  // The Converter has the words for a leaf that does not fit, unless arrays come before it.
  TABI_COLD TabiError* misfit(PyObject* object, const Location& where, const TabiValue& cell) {
    if (is_too_large_) {
      return reader_.refuse(ErrorCode::limit, Text() << items_, whole_, root_);
    }
    is_ragged_ = true;
    if (!needs_numpy_) return nullptr;
    if (!is_number(cell) && cell.kind != TABI_LIST && cell.kind != TABI_TENSOR) {
      return reader_.refuse(ErrorCode::type, Text() << "must hold numbers to be part of an array",
                            object, where);
    }
    const int axis = axis_of(where);
    return reader_.refuse(ErrorCode::shape,
                          Text() << "must have the shape " << Numbers{shape_ + axis, known_ - axis}
                                 << " like the first, or the array would be ragged",
                          object, where);
  }

  Reader& reader_;
  PyObject* whole_;
  const Location& root_;
  bool is_array_;
  DType wanted_ = dtype_of<i64>;
  int detours_ = 0;
  ListedItems items_;
  int known_ = 0;  // axes
  int rank_ = -1;  // until the first leaf
  bool needs_numpy_ = false;
  bool is_ragged_ = false;
  bool is_too_large_ = false;
  i64 shape_[max_rank];
};

}  // namespace py
}  // namespace tabi::inline v3::detail
