// tabi.Tensor and tabi.Handle.
#pragma once

#include "tabi/convert/astype.hpp"
#include "tabi/interop/python/importer.hpp"
#include "tabi/interop/python/results.hpp"
#include "tabi/interop/python/script.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// A type whose instances are Wrapped, and which Python cannot make.
inline Object new_wrapper_type(const char* name, PyType_Slot* slots, unsigned more_flags = 0) {
  const unsigned flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION;
  PyType_Spec spec{name, sizeof(Wrapped), 0, flags | more_flags, slots};
  return Object(PyType_FromSpec(&spec));
}

// "<tabi.Tensor f32[3,4]>"
inline PyObject* summarise(PyObject* self) {
  return new_str(Text() << '<' << Py_TYPE(self)->tp_name << ' ' << Summary{wrapped(self).cell}
                        << '>')
      .leak();
}

// A class method, which has PyTorch's functions take a tabi.Tensor or a tabi.List as their own.
inline PyObject* torch_function(PyObject* /*type*/, PyObject* given, PyObject* names) {
  static const char* known[] = {"func", "types", "args", "kwargs", nullptr};
  PyObject* parts[] = {nullptr, nullptr, nullptr, Py_None};
  if (PyArg_ParseTupleAndKeywords(given, names, "OOO|O:__torch_function__",
                                  const_cast<char**>(known), parts, parts + 1, parts + 2,
                                  parts + 3) == 0) {
    return nullptr;
  }
  return run_torch_script("torch_function", "(OOOOO)", parts[0], parts[2], parts[3],
                          state.shared->tensor_type, state.shared->list_type)
      .leak();
}

inline PyMethodDef torch_function_method() {
  return {"__torch_function__", as_method(torch_function),
          METH_VARARGS | METH_KEYWORDS | METH_CLASS, nullptr};
}

class TensorClass {
 public:
  TABI_COLD static Object make() {
    static PyMethodDef methods[] = {
        {"__dlpack__", as_method(dlpack), METH_FASTCALL | METH_KEYWORDS, nullptr},
        {"__dlpack_device__", dlpack_device, METH_NOARGS, nullptr},
        {"__array__", as_method(array), METH_VARARGS | METH_KEYWORDS, nullptr},
        {"__copy__", copy, METH_NOARGS, nullptr},
        {"__deepcopy__", copy, METH_O, nullptr},
        {"__reduce__", reduce, METH_NOARGS, nullptr},
        {"_as_torch", as_torch, METH_NOARGS, nullptr},
        torch_function_method(),
        {}};
    static PyGetSetDef properties[] = {{"shape", shape, nullptr, nullptr, nullptr},
                                       {"dtype", dtype, nullptr, nullptr, nullptr},
                                       {"device", device, nullptr, nullptr, nullptr},
                                       {}};
    PyType_Slot slots[] = {{Py_tp_dealloc, as_slot(free_wrapper)},
                           {Py_tp_repr, as_slot(summarise)},
                           {Py_tp_methods, methods},
                           {Py_tp_getset, properties},
                           {}};
    return new_wrapper_type("tabi.Tensor", slots);
  }

 private:
  static const DLTensor& dl(PyObject* self) { return *wrapped(self).cell.as.tensor; }

  static PyObject* shape(PyObject* self, void* /*closure*/) {
    Object made(PyTuple_New(dl(self).ndim));
    for (int axis = 0; made && axis < dl(self).ndim; ++axis) {
      PyObject* extent = PyLong_FromLongLong(dl(self).shape[axis]);
      if (extent == nullptr) return nullptr;
      PyTuple_SET_ITEM(made.get(), axis, extent);
    }
    return made.leak();
  }
  static PyObject* dtype(PyObject* self, void* /*closure*/) {
    return new_str(Text() << DTypeText{dl(self).dtype}).leak();
  }
  static PyObject* device(PyObject* self, void* /*closure*/) {
    return new_str(Text() << DeviceName{dl(self).device}).leak();
  }
  static PyObject* dlpack_device(PyObject* self, PyObject* /*args*/) {
    const DLDevice place = dl(self).device;
    return Py_BuildValue("(ii)", static_cast<int>(place.device_type), place.device_id);
  }

  // Copies

  static Object cast(PyObject* self, DType dtype) {
    const TabiValue& cell = wrapped(self).cell;
    if (!host_can_read(dl(self).device)) {
      return Object(
          set_error(fail(ErrorCode::type, Text() << "can copy only a tensor in host memory, got "
                                                 << Summary{cell})));
    }
    const Result<Tensor> made = astype(Access::make<Tensor>(Cell::share(cell)), dtype);
    if (!made) return Object(set_error(failure_of(made).error));
    return new_wrapper(Py_TYPE(self), Access::cell(*made).raw());
  }

  static PyObject* copy(PyObject* self, PyObject* /*memo*/) {
    return cast(self, dl(self).dtype).leak();
  }

  static PyObject* as_torch(PyObject* self, PyObject* /*args*/) {
    const Object type = imported("torch", "Tensor");
    if (!type) return nullptr;
    const Framework torch =
        dispatch_cache.of(reinterpret_cast<PyTypeObject*>(type.get())).framework;
    TabiValue& own = wrapped(self).cell;
    TabiValue cell = Cell::share(own).leak();
    const bool has_source = static_cast<bool>(Importer::source_of(cell));
    Object made = make_strides_positive(cell) && make_ready(cell, torch)
                      ? to_torch(cell, Importer::source_of(cell), torch)
                      : Object();
    const bool ties = !has_source && cell.as.record == own.as.record && can_be_source(made, cell);
    if (ties && !(Importer::tie_copies(cell, made.get()) && Importer::tie(own, made.get())))
      made = {};
    release(cell);
    if (made || PyErr_Occurred() != nullptr) return made.leak();
    return set_error(
        fail(ErrorCode::type, Text() << "PyTorch cannot hold " << Summary{wrapped(self).cell}));
  }

  // It is pickled as NumPy's array, so that loading it needs no extension.
  static PyObject* reduce(PyObject* self, PyObject* /*args*/) {
    const Object asarray = imported("numpy", "asarray");
    Object array = asarray ? as_numpy(self) : Object();
    return array ? Py_BuildValue("(O(N))", asarray.get(), array.leak()) : nullptr;
  }

  // A view. For a type that NumPy cannot view it is a copy, in ml_dtypes' type or else a wider one.
  static Object as_numpy(PyObject* self, bool may_copy = true) {
    const Object from_dlpack = imported("numpy", "from_dlpack");
    if (!from_dlpack) return {};
    const DType dtype = dl(self).dtype;
    Object view = to_numpy(from_dlpack.get(), wrapped(self).cell);
    if (view || !may_copy || !is_refusal(PyErr_Occurred()) || has_letter(dtype)) return view;
    PyErr_Clear();
    const DType real = dtype.code == kDLComplex ? DType(kDLComplex, 64) : dtype_of<f32>;
    Object wide = cast(self, is_integer(dtype) ? DType(dtype.code, 64) : real);
    if (wide) wide = to_numpy(from_dlpack.get(), wrapped(wide.get()).cell);
    for (const FrameworkType& extra : extra_types) {
      if (wide && extra.dtype == dtype)
        return run_script("narrowed", "(Os)", wide.get(), +extra.name);
    }
    return wide;
  }

  // Without it, numpy.asarray would make an array of one object.
  static PyObject* array(PyObject* self, PyObject* args, PyObject* keywords) {
    PyObject* copy = keywords != nullptr ? PyDict_GetItemString(keywords, "copy") : nullptr;
    const Object view = as_numpy(self, copy != Py_False);
    const Object method(view ? PyObject_GetAttrString(view.get(), "__array__") : nullptr);
    return method ? PyObject_Call(method.get(), args, keywords) : nullptr;
  }

  // DLPack

  struct Request {
    PyObject* max_version = Py_None;
    PyObject* dl_device = Py_None;
    PyObject* copy = Py_None;
    PyObject* stream = Py_None;

    PyObject** find(std::string_view name) {
      if (name == "max_version") return &max_version;
      if (name == "dl_device") return &dl_device;
      if (name == "copy") return &copy;
      return name == "stream" ? &stream : nullptr;
    }
  };

  static PyObject* dlpack(PyObject* self, PyObject* const* args, Py_ssize_t count,
                          PyObject* names) {
    if (count != 0) return refuse(PyExc_TypeError, "takes keywords only");
    Request request;
    for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
      std::string_view name;
      const Object bytes = encode(PyTuple_GET_ITEM(names, i), name);
      if (!bytes) return nullptr;
      PyObject** field = request.find(name);
      if (field == nullptr) {
        return refuse(PyExc_TypeError, "takes only stream, max_version, dl_device and copy");
      }
      *field = args[i];
    }
    long major = 0;
    if (PyObject* pair = request.max_version; pair != Py_None) {
      if (!PyTuple_Check(pair) || PyTuple_GET_SIZE(pair) != 2) {
        return refuse(PyExc_TypeError, "max_version must be a pair of integers");
      }
      major = PyLong_AsLong(PyTuple_GET_ITEM(pair, 0));
      if (major == -1 && PyErr_Occurred() != nullptr) return nullptr;
    }
    if (request.dl_device != Py_None) {
      const Object own(dlpack_device(self, nullptr));
      const int same = own ? PyObject_RichCompareBool(own.get(), request.dl_device, Py_EQ) : -1;
      if (same < 0) return nullptr;
      if (same == 0) return refuse(PyExc_BufferError, "cannot move a tensor to another device");
    }
    const int copy = PyObject_IsTrue(request.copy);
    if (copy < 0) return nullptr;
    const TabiValue& cell = wrapped(self).cell;
    if (!order(cell, request.stream)) return nullptr;
    const bool versioned = major >= DLPACK_MAJOR_VERSION;
    // PyTorch would write to a read-only tensor, so that is shared only on request.
    const bool guards = versioned && request.copy == Py_None &&
                        (cell.flags & TABI_READ_ONLY) != 0 && !is_padded(cell) &&
                        dl(self).device.device_type == kDLCPU;
    return to_capsule(cell, versioned, copy != 0 || guards, guards);
  }

  // None means the legacy stream, and -1 that the consumer sees to it. False with an exception.
  static bool order(const TabiValue& cell, PyObject* stream) {
    if (order_of(cell) == nullptr) return true;
    if (stream == Py_None) return make_ready(cell, nullptr);
    const long long number = PyLong_Check(stream) ? PyLong_AsLongLong(stream) : -2;
    if (number >= -1 && PyErr_Occurred() == nullptr)
      return number == -1 || make_ready(cell, PyLong_AsVoidPtr(stream));
    return refuse(PyExc_TypeError, "stream must be None, -1 or the number of a stream") != nullptr;
  }

  static PyObject* to_capsule(const TabiValue& cell, bool versioned, bool copy, bool read_only) {
    auto tensor = Access::make<Tensor>(Cell::share(cell));
    if (copy) {
      if (tensor.device().device_type != kDLCPU) {
        return refuse(PyExc_BufferError, "can copy only a tensor on the CPU");
      }
      Result<Tensor> made = astype(tensor, tensor.dtype());
      if (!made) return set_error(failure_of(made).error);
      tensor = read_only ? made->read_only() : *made;
    }
    if (!versioned && (tensor.is_read_only() || tensor.is_padded())) {
      return refuse(PyExc_BufferError, "a read-only or padded tensor needs max_version=(1, 0)");
    }
    DLManagedTensorVersioned* managed = tensor.to_dlpack();
    if (managed == nullptr) return PyErr_NoMemory();
    if (copy) managed->flags |= dlpack_copied;
    return versioned ? new_capsule(managed) : new_legacy_capsule(managed);
  }

  static PyObject* new_legacy_capsule(DLManagedTensorVersioned* inner) {
    const auto deleter = [](DLManagedTensor* self) {
      call_deleter<DLManagedTensorVersioned>(self->manager_ctx);
      delete self;
    };
    auto* managed = new (std::nothrow) DLManagedTensor{inner->dl_tensor, inner, deleter};
    if (managed != nullptr) return new_capsule(managed);
    inner->deleter(inner);
    return PyErr_NoMemory();
  }

  template <class Managed>
  static PyObject* new_capsule(Managed* managed) {
    PyObject* capsule = PyCapsule_New(managed, CapsuleName<Managed>::fresh, [](PyObject* self) {
      if (PyCapsule_IsValid(self, CapsuleName<Managed>::fresh) == 0) return;
      call_deleter<Managed>(PyCapsule_GetPointer(self, CapsuleName<Managed>::fresh));
    });
    if (capsule == nullptr) managed->deleter(managed);
    return capsule;
  }

  TABI_COLD static PyObject* refuse(PyObject* type, const char* cause) {
    return PyErr_Format(type, "__dlpack__: %s", cause);
  }
};

TABI_COLD Object make_handle_class() {
  PyType_Slot slots[] = {
      {Py_tp_dealloc, as_slot(free_wrapper)}, {Py_tp_repr, as_slot(summarise)}, {}};
  return new_wrapper_type("tabi.Handle", slots);
}

}  // namespace py
}  // namespace tabi::inline v3::detail
