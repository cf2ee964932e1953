// A framework's streams, and DLPack's numbers for them.
#pragma once

#include "tabi/interop/cuda/order.hpp"
#include "tabi/interop/python/gpu_script.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// What the script calls a framework that it serves; else null. JAX needs the package's help.
inline const char* package_of(const Framework& framework) {
  if (framework.kind == Framework::Kind::cupy) return "cupy";
  return framework.is_jax() && state.to_jax != nullptr ? "tabi.jax" : nullptr;
}

// `stream` stays as it is if the framework has no way to say. False with an exception.
TABI_INLINE bool ask_stream(const Framework& framework, DLDevice device, void*& stream) {
  if (framework.table != nullptr)
    return framework.table->current_stream(device.device_type, device.device_id, &stream) == 0;
  const char* package = device.device_type == kDLCUDA ? package_of(framework) : nullptr;
  if (package == nullptr) return true;
  const Object number = run_gpu_script("current_stream", "(si)", package, device.device_id);
  if (number) stream = PyLong_AsVoidPtr(number.get());
  return PyErr_Occurred() == nullptr;
}

TABI_COLD TabiError* no_stream(DLDevice device) {
  return fail(ErrorCode::failed,
              Text() << "the framework gave no current stream for " << DeviceName{device});
}

// The `stream` for `__dlpack__`, to which 0 is ambiguous.
inline Object stream_argument(DLDevice device, void* stream) {
  if (stream != nullptr) return Object(PyLong_FromVoidPtr(stream));
  return device.device_type == kDLCUDA ? Object(PyLong_FromLong(1)) : Object::share(Py_None);
}

// That for its framework's own stream; None, the object, if it is not on a GPU. Asked with none,
// JAX would have the host wait, and CuPy would spoil a capture.
TABI_COLD Object own_stream_argument(PyObject* array, const Framework& framework) {
  const Object pair(PyObject_CallMethod(array, "__dlpack_device__", nullptr));
  int type = 0;
  DLDevice device{kDLCUDA, 0};
  if (!pair || PyArg_ParseTuple(pair.get(), "ii", &type, &device.device_id) == 0) return {};
  if (type != kDLCUDA && type != kDLCUDAManaged) return Object::share(Py_None);
  void* stream = nullptr;
  return ask_stream(framework, device, stream) ? stream_argument(device, stream) : Object();
}

// Has `stream` wait for a tensor that is handed to another library, whose uses tabi will not see.
// False with an exception.
inline bool make_ready(const TabiValue& cell, void* stream) {
  TabiStreamOrder* order = order_of(cell);
  TabiError* error = order != nullptr
                         ? order->begin(order, stream, (cell.flags & TABI_READ_ONLY) == 0 ? 1 : 0)
                         : nullptr;
  return error == nullptr || set_error(error) != nullptr;
}

// The same for a framework that takes it by its exchange table, and so names no stream.
TABI_INLINE bool make_ready(const TabiValue& cell, const Framework& framework) {
  if (order_of(cell) == nullptr || framework.table == nullptr) return true;
  void* stream = nullptr;
  if (ask_stream(framework, cell.as.tensor->device, stream)) return make_ready(cell, stream);
  return set_error(no_stream(cell.as.tensor->device), take_exception()) != nullptr;
}

}  // namespace py
}  // namespace tabi::inline v3::detail
