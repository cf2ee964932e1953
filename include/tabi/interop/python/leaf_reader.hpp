// From Python's numbers, strings and tensors to cells, and the words for what is refused.
#pragma once

#include <utility>

#include "tabi/dynamic/dyn_function.hpp"
#include "tabi/impl/check/explain.hpp"
#include "tabi/impl/convert/bools.hpp"
#include "tabi/impl/convert/cast.hpp"
#include "tabi/impl/dynamic/nested_lists.hpp"
#include "tabi/interop/python/autograd.hpp"
#include "tabi/interop/python/location.hpp"
#include "tabi/interop/python/placement.hpp"
#include "tabi/interop/python/script.hpp"
#include "tabi/interop/python/torch.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class LeafReader {
 public:
  // An exception behind a refusal is moved to `cause`.
  LeafReader(const char* label, Convert convert, Object& cause)
      : label_(label), converts_(convert != Convert::never), cause_(cause) {}

  // For the arguments of a call.
  void report_to(Autograd& autograd) { autograd_ = &autograd; }

  // It starts the paths in refusals, and outlasts the next reading.
  void set_label(const char* label) { label_ = label; }

  Arena& arena() { return arena_; }
  Placement& placement() { return placement_; }
  const Placement& placement() const { return placement_; }
  Path path(const Location& where) const { return {label_, where.trail()}; }

  TabiError* str(PyObject* object, const Location& where, TabiValue& cell) {
    if (holder_.str(object, cell)) return nullptr;
    return refuse(ErrorCode::malformed, Text() << "must be text that UTF-8 can hold", object,
                  where);
  }

  // `wanted` is the type that it will become, which decides what one beyond 64 bits is.
  TabiError* integer(PyObject* object, DType wanted, const Location& where, TabiValue& cell) {
    const Object number(PyNumber_Index(object));
    if (!number) return refuse_number(object, where);
    int overflow = 0;
    set_scalar(cell, static_cast<i64>(PyLong_AsLongLongAndOverflow(number.get(), &overflow)));
    return overflow == 0 ? nullptr : wide_integer(number.get(), wanted, where, cell);
  }

  // It shares the object's data, unless that holds bools which need a copy.
  TABI_OUTLINE TabiError* tensor(PyObject* object, const Dispatch& how, const Location& where,
                                 TabiValue& cell) {
    if (TabiError* error =
            how.category == Category::masked ? require_unmasked(object, where) : nullptr) {
      return error;
    }
    if (TabiError* error = how.is_torch() ? require_untraced(object, where) : nullptr) return error;
    if (TabiError* error = take(object, how, where.is_output ? Slot{} : where.slot, cell))
      return refuse(error, object, where);
    const bool is_jax = how.framework.kind == Framework::Kind::jax;
    if (is_jax) cell.flags |= TABI_READ_ONLY;
    const DLTensor& t = *cell.as.tensor;
    if (TabiError* error = how.is_torch() ? check_torch(object, cell, where) : nullptr)
      return error;
    Framework framework = how.framework;
    if (TabiError* error = is_jax ? place_jax(object, where, framework) : nullptr) return error;
    const bool is_for_gpu = t.device.device_type == kDLCUDAManaged &&
                            framework.kind == Framework::Kind::cupy &&
                            (where.is_untyped() || may_leave_host(where.slot));
    if (host_can_read(t.device) && !is_for_gpu) {
      is_jax ? placement_.offer_jax(framework) : placement_.offer(framework, false);
      return t.dtype.code == kDLBool && has_odd_bools(t) ? mend_bools(object, where, cell)
                                                         : nullptr;
    }
    if (!holder_.hold(Object::share(object))) return no_memory();
    // Whoever made a capsule has chosen its stream.
    PyObject* producer = how.category != Category::capsule ? object : nullptr;
    return placement_.add(cell, framework, producer, where.slot, path(where));
  }

  // The array that `__array__` gives. None with an exception, or if that is no tensor.
  TABI_COLD Object array_of(PyObject* object) const {
    Object array = run_script("host_array", "(Oi)", object, converts_ ? 1 : 0);
    const Category category =
        array ? dispatch_cache.of(Py_TYPE(array.get())).category : Category::unknown;
    return category >= Category::exchange && category != Category::array_method ? std::move(array)
                                                                                : Object();
  }

  // For a cell that was read from an array which `object` gave. That may be a copy, so it is not
  // for writing.
  static void set_given_by(PyObject* object, TabiValue& cell) {
    if (cell.kind == TABI_TENSOR) cell.flags |= TABI_READ_ONLY;
    Importer::keep_with(cell, object);
  }

  // Refusals

  // Consumes `error`, and adds to it the exception that is set, if one is.
  TABI_COLD TabiError* explain(TabiError* error) {
    if (PyErr_Occurred() == nullptr) return error;
    const Error held(error);
    cause_ = take_exception();
    return fail(held.code(),
                Text() << held.what() << ", but raised " << ExceptionText{cause_.get()},
                path_of(*error));
  }

  // Consumes `error`. The message is "path: cause; expected slot, got type".
  TABI_COLD TabiError* refuse(TabiError* error, PyObject* object, const Location& where) {
    const Error cause(explain(error));
    Text rest;
    rest << cause.what() << "; ";
    if (where.slot.node != nullptr) rest << "expected " << where.slot << ", ";
    rest << "got " << Escaped{Py_TYPE(object)->tp_name};
    return refuse_at(cause.code(), Text() << path(where), rest);
  }
  TABI_COLD TabiError* refuse(ErrorCode code, const Text& cause, PyObject* object,
                              const Location& where) {
    return refuse(fail(code, cause), object, where);
  }

  TABI_COLD TabiError* refuse_type(PyObject* object, const Location& where) {
    const char* wanted = "None, a number, a string, an array, a list or a dict";
    if (where.slot.node != nullptr && !where.is(Kind::any)) {
      wanted = is_keyed(where.slot->kind) ? kind_name(TABI_DICT) : kind_for(where.slot);
    }
    return refuse(ErrorCode::type, Text() << "must be " << wanted, object, where);
  }
  TABI_COLD TabiError* refuse_number(PyObject* object, const Location& where) {
    return refuse(ErrorCode::type, Text() << "must give its value as a number", object, where);
  }
  TABI_COLD TabiError* refuse_key(PyObject* key, PyObject* object, const Location& where) {
    return refuse(ErrorCode::type,
                  Text() << "keys must be strings, found " << Escaped{Py_TYPE(key)->tp_name},
                  object, where);
  }
  TABI_COLD TabiError* refuse_items(PyObject* object, const Location& where) {
    return refuse(ErrorCode::type, Text() << "must give its items", object, where);
  }
  TABI_COLD TabiError* refuse_change(PyObject* object, const Location& where) {
    return refuse(ErrorCode::failed, Text() << "changed size while it was read", object, where);
  }
  // Names only the outermost step.
  TABI_COLD TabiError* refuse_depth(const Location& where) const {
    const Trail* trail = where.trail();
    while (trail != nullptr && trail->outer != nullptr) trail = trail->outer;
    return refuse_at(ErrorCode::limit, Text() << Path{label_, trail}, Text() << TooDeep{});
  }

  // Whether the last refusal says something about a value. A KeyboardInterrupt does not.
  bool may_retry() const { return !cause_ || is_refusal(cause_.get()); }
  void forget_refusal() { cause_ = {}; }

 protected:
  // `object` is a torch tensor, or a container for those.
  TABI_INLINE TabiError* require_untraced(PyObject* object, const Location& where) {
    if (dispatch_cache.of(Py_TYPE(object)).is_torch()) libtorch.find(object);
    TabiError* error = autograd_ != nullptr ? autograd_->require_untraced() : nullptr;
    return error != nullptr ? refuse(error, object, where) : nullptr;
  }

  // Of a torch tensor, and the cell for its memory.
  TabiError* tell_autograd(PyObject* object, const TabiValue& cell, const Location& where) {
    if (autograd_ == nullptr) return nullptr;
    auto use = where.is_writable() ? Autograd::Use::written : Autograd::Use::read;
    if (where.is_untyped()) use = Autograd::Use::unknown;
    TabiError* error = autograd_->add(object, cell, use, path(where));
    return error != nullptr ? refuse(error, object, where) : nullptr;
  }

  Autograd* autograd() const { return autograd_; }
  bool converts() const { return converts_; }
  Holder& holder() { return holder_; }

 private:
  TABI_COLD TabiError* wide_integer(PyObject* number, DType wanted, const Location& where,
                                    TabiValue& cell) {
    set_scalar(cell, static_cast<u64>(PyLong_AsUnsignedLongLong(number)));
    if (PyErr_Occurred() != nullptr && !holds_whole_numbers(wanted)) {
      PyErr_Clear();
      set_scalar(cell, PyLong_AsDouble(number));
      if (cell.as.real == -0x1p63) cell.flags |= rounded_to_whole;
    }
    if (PyErr_Occurred() == nullptr) return nullptr;
    PyErr_Clear();
    Text cause;
    describe_range(cause, wanted);
    return refuse(ErrorCode::range, cause << ", found an integer of more than 64 bits", number,
                  where);
  }

  TabiError* take(PyObject* object, const Dispatch& how, Slot slot, TabiValue& cell) {
    switch (how.category) {
      case Category::exchange: break;
      case Category::numpy:
        if (importer_.numpy(object, cell)) return nullptr;
        [[fallthrough]];
      case Category::numpy_subclass: return importer_.any_numpy(object, cell);
      case Category::buffer: return importer_.buffer(object, cell);
      case Category::capsule: return importer_.capsule(object, object, cell);
      default: {
        if (package_of(how.framework) == nullptr) return importer_.dlpack(object, cell);
        const Object stream = own_stream_argument(object, how.framework);
        return stream ? importer_.dlpack(object, cell, stream.get()) : Importer::withheld();
      }
    }
    const bool described = can_describe(how, slot) && importer_.describe(how, object, cell);
    return described ? nullptr : importer_.exchange(*how.framework.table, object, cell);
  }

  TABI_COLD TabiError* require_unmasked(PyObject* object, const Location& where) {
    const Object ask = imported("numpy.ma", "is_masked");
    const Object masked(ask ? PyObject_CallOneArg(ask.get(), object) : nullptr);
    if (masked && PyObject_Not(masked.get()) == 1) return nullptr;
    return refuse(ErrorCode::malformed,
                  Text() << "must have no masked elements, so call filled() on it", object, where);
  }

  TABI_COLD TabiError* mend_bools(PyObject* object, const Location& where, TabiValue& cell) {
    if (where.is_writable()) {
      // Any other is about to be refused.
      const bool fits = (cell.flags & TABI_READ_ONLY) == 0 && where.slot.admits(dtype_of<bool>);
      if (fits) normalise_bools(*cell.as.tensor);
      return nullptr;
    }
    return converts_ ? copy_bools(cell, arena_)
                     : refuse(ErrorCode::range, Text() << odd_bools, object, where);
  }

  // Gives `framework` the function that makes arrays where this one is.
  TABI_COLD TabiError* place_jax(PyObject* array, const Location& where, Framework& framework) {
    if (state.to_jax == nullptr) return nullptr;
    const Object function(PyObject_CallOneArg(state.to_jax, array));
    if (!function || PySet_Add(state.shared->kept, function.get()) != 0)
      return refuse(ErrorCode::device, Text() << "must be on one device", array, where);
    framework.from_dlpack = function.get();
    if (find_attribute(array, "committed").get() == Py_True)
      framework.kind = Framework::Kind::committed_jax;
    return nullptr;
  }

  // PyTorch

  TABI_INLINE TabiError* check_torch(PyObject* object, const TabiValue& cell,
                                     const Location& where) {
    const DLTensor& t = *cell.as.tensor;
    TabiError* error = libtorch.is_plain(object, t) ? nullptr : require_values(object, t, where);
    return error != nullptr ? error : tell_autograd(object, cell, where);
  }

  // PyTorch negates and conjugates by setting a bit, which its exchange table drops.
  TABI_COLD TabiError* require_values(PyObject* object, const DLTensor& t, const Location& where) {
    const Object offset(PyObject_CallMethod(object, "storage_offset", nullptr));
    const i64 elements = offset ? PyLong_AsLongLong(offset.get()) : -1;
    if (elements < 0 || (!Libtorch::has_storage(t, elements) && element_count(t) != 0)) {
      return refuse(ErrorCode::malformed, Text() << "must have storage", object, where);
    }
    for (const char* method : {"is_conj", "is_neg"}) {
      if (Object(PyObject_CallMethod(object, method, nullptr)).get() == Py_False) continue;
      return refuse(ErrorCode::layout,
                    Text() << "must hold its values as they read, so call resolve_" << method + 3
                           << "() on it",
                    object, where);
    }
    return nullptr;
  }

  const char* label_;
  bool converts_;
  Autograd* autograd_ = nullptr;
  Object& cause_;
  Importer importer_;  // goes last, so that what the arena holds does not count as kept
  Arena arena_;
  Holder holder_{arena_};
  Placement placement_{arena_};
};

}  // namespace py
}  // namespace tabi::inline v3::detail
