// tabi.Tensor and tabi.Handle.
#pragma once

#include "tabi/convert/cast.hpp"
#include "tabi/interop/python/importer.hpp"
#include "tabi/interop/python/results.hpp"

namespace tabi::inline v2::detail {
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

class TensorClass {
 public:
  TABI_COLD static Object make() {
    static PyMethodDef methods[] = {
        {"__dlpack__", as_method(dlpack), METH_FASTCALL | METH_KEYWORDS, nullptr},
        {"__dlpack_device__", dlpack_device, METH_NOARGS, nullptr},
        {"__array__", as_method(array), METH_VARARGS | METH_KEYWORDS, nullptr},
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

  // Without it, numpy.asarray would make an array of one object.
  static PyObject* array(PyObject* self, PyObject* args, PyObject* keywords) {
    const Object numpy(PyImport_ImportModule("numpy"));
    const Object view(numpy ? PyObject_CallMethod(numpy.get(), "from_dlpack", "O", self) : nullptr);
    const Object method(view ? PyObject_GetAttrString(view.get(), "__array__") : nullptr);
    return method ? PyObject_Call(method.get(), args, keywords) : nullptr;
  }

  struct Request {
    PyObject* max_version = Py_None;
    PyObject* dl_device = Py_None;
    PyObject* copy = Py_None;
    PyObject* stream = Py_None;  // tabi has no stream of its own to order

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
    return to_capsule(wrapped(self).cell, major >= DLPACK_MAJOR_VERSION, copy != 0);
  }

  static PyObject* to_capsule(const TabiValue& cell, bool versioned, bool copy) {
    auto tensor = Access::make<Tensor>(Cell::share(cell));
    if (copy) {
      if (tensor.device().device_type != kDLCPU) {
        return refuse(PyExc_BufferError, "can copy only a tensor on the CPU");
      }
      Result<Tensor> made = astype(tensor, tensor.dtype());
      if (!made) return set_error(failure_of(made).error);
      tensor = *made;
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
}  // namespace tabi::inline v2::detail
