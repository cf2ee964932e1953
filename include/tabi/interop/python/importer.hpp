// From Python's tensors to counted cells, which share their data.
#pragma once

#include <bit>
#include <string_view>
#include <utility>

#include "tabi/interop/python/dispatch.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {
namespace py TABI_HIDDEN {

// The public start of NumPy's PyArray_Descr and PyArrayObject.
struct NumpyType {
  PyObject head;
  PyTypeObject* scalar_type;
  char kind;
  char letter;
  char byte_order;
  char unused;
  int number;
};
struct NumpyArray {
  PyObject head;
  char* data;
  int rank;
  Py_ssize_t* shape;
  Py_ssize_t* strides;  // in bytes
  PyObject* base;
  NumpyType* type;
  int flags;
};
enum : int { numpy_builtin_types = 24, numpy_writable = 0x400 };
enum : u8 { dlpack_copied = 2 };

// By the letters that NumPy and the struct module share, at their native sizes. Of no bits if
// unknown.
constexpr DType dtype_of_letter(char letter) {
  switch (letter) {
    case '?': return {kDLBool, 8};
    case 'b': return {kDLInt, 8};
    case 'B': return {kDLUInt, 8};
    case 'h': return {kDLInt, 16};
    case 'H': return {kDLUInt, 16};
    case 'i': return {kDLInt, 32};
    case 'I': return {kDLUInt, 32};
    case 'l': return {kDLInt, 8 * sizeof(long)};
    case 'L': return {kDLUInt, 8 * sizeof(long)};
    case 'q': return {kDLInt, 64};
    case 'Q': return {kDLUInt, 64};
    case 'e': return {kDLFloat, 16};
    case 'f': return {kDLFloat, 32};
    case 'd': return {kDLFloat, 64};
    case 'F': return {kDLComplex, 64};
    case 'D': return {kDLComplex, 128};
    default: return {};
  }
}

// Of no bits unless it holds plain numbers in the host's byte order.
inline DType dtype_of_buffer(const Py_buffer& buffer) {
  std::string_view format = buffer.format != nullptr ? buffer.format : "B";
  const std::string_view native = std::endian::native == std::endian::little ? "@=<" : "@=>!";
  if (format.find_first_of(native) == 0) format.remove_prefix(1);
  if (format == "Zf" || format == "Zd") format = format == "Zf" ? "F" : "D";
  DType dtype = dtype_of_letter(format.size() == 1 ? format[0] : '\0');
  // A long has 4 bytes in the formats that name a byte order.
  if (is_integer(dtype) && buffer.itemsize == 4) dtype.bits = 32;
  return dtype.bits == 8 * buffer.itemsize ? dtype : DType();
}

// Gives `t`, which has its rank and room for its axes, those of an array whose strides count
// 2^shift for each element. False if one is no whole number of elements. Row-major strides are left
// null, which spares every later check a loop.
template <class Int>
TABI_INLINE bool set_axes(DLTensor& t, const Int* shape, const Int* strides, int shift) {
  u64 expected = u64{1} << shift;
  u64 misfit = 0;
  for (i64 axis = t.ndim; axis-- > 0;) {
    misfit |= static_cast<u64>(strides[axis]) ^ expected;
    expected *= static_cast<u64>(t.shape[axis] = shape[axis]);
  }
  if (misfit == 0) [[likely]] {
    t.strides = nullptr;
    return true;
  }
  Int all = 0;
  for (int axis = 0; axis < t.ndim; ++axis) {
    t.strides[axis] = strides[axis] >> shift;
    all |= shape[axis] > 1 ? strides[axis] : 0;
  }
  return (all & ((1 << shift) - 1)) == 0;
}

// For strides that count bytes.
constexpr int byte_shift(DType dtype) { return std::countr_zero(dtype.bits) - 3; }

// Whether a bare description will do. It makes no promise beyond the call, and does not say whether
// the tensor is read-only, which PyTorch's never are.
TABI_INLINE bool can_describe(const Dispatch& how, Slot slot) {
  return how.way == Way::exchange && slot->kind == Kind::array && !slot->owned &&
         (how.is_torch || !slot->options.writable);
}

// PyTorch conjugates by setting a bit, which its exchange table drops. That also negates
// `z.conj().imag`, whose elements are never side by side.
TABI_INLINE bool may_be_unresolved(const DLTensor& t) {
  if (t.dtype.code != kDLFloat) return t.dtype.code == kDLComplex;
  int axis = t.ndim - 1;
  while (axis >= 0 && t.shape[axis] == 1) --axis;
  return axis < 0 || (t.strides != nullptr && t.strides[axis] != 1);
}

// PyTorch gives a view of storage that has been freed as null plus its offset. No memory lies this
// low, so that much can be noticed.
TABI_INLINE bool is_near_null(const DLTensor& t) {
  return reinterpret_cast<std::uintptr_t>(t.data) < (1U << 16U);
}

// Calls `object.__dlpack__`, for a versioned capsule if it knows of those. `stream` may be null.
inline Object ask_for_capsule(PyObject* object, PyObject* stream) {
  PyObject* args[] = {object, stream != nullptr ? stream : state.version, state.version};
  Object names = stream != nullptr ? Object(Py_BuildValue("(ss)", "stream", "max_version"))
                                   : Object::share(state.version_keyword);
  if (!names) return names;
  Object capsule(PyObject_VectorcallMethod(state.dlpack_name, args, 1, names.get()));
  if (capsule || PyErr_ExceptionMatches(PyExc_TypeError) == 0) return capsule;
  PyErr_Clear();
  names = Object(stream != nullptr ? Py_BuildValue("(s)", "stream") : nullptr);
  if (stream != nullptr && !names) return names;
  return Object(PyObject_VectorcallMethod(state.dlpack_name, args, 1, names.get()));
}

template <class Managed>
struct CapsuleName {
  TABI_HIDDEN static constexpr char fresh[] = "dltensor_versioned";
  TABI_HIDDEN static constexpr char used[] = "used_dltensor_versioned";
};
template <>
struct CapsuleName<DLManagedTensor> {
  TABI_HIDDEN static constexpr char fresh[] = "dltensor";
  TABI_HIDDEN static constexpr char used[] = "used_dltensor";
};

// Holds one reference to each tensor that it makes. A callee may keep one, and let go of it on any
// thread.
class Importer {
 public:
  Importer() = default;
  Importer(const Importer&) = delete;
  Importer& operator=(const Importer&) = delete;
  TABI_INLINE ~Importer() {
    while (made_ != nullptr) {
      Imported* tensor = std::exchange(made_, made_->next);
      if (is_unique(&tensor->head.object)) [[likely]] {
        recycle(tensor);
      } else {
        hold_storage(*tensor);
        tabi_release(&tensor->head.object);
      }
    }
  }

  // The two short cuts allocate nothing. False means that `exchange` or `dlpack` must be asked.

  TABI_INLINE bool describe(const ExchangeTable& table, PyObject* object, TabiValue& cell) {
    Imported* made = table.describe != nullptr ? start(object) : nullptr;
    if (made == nullptr) return false;
    DLTensor& t = made->head.tensor;
    // Whether packed elements are padded, only a managed tensor says.
    if (table.describe(object, &t) != 0 || static_cast<u32>(t.ndim) > room || is_near_null(t) ||
        t.shape == nullptr || t.strides == nullptr || is_packed(t.dtype)) {
      return false;
    }
    // The object's own can change while a callee keeps the tensor.
    const i64* shape = std::exchange(t.shape, made->shape);
    const i64* strides = std::exchange(t.strides, made->strides);
    set_pointer(cell, TABI_TENSOR, TABI_COUNTED, &t);
    return set_axes(t, shape, strides, 0);
  }

  TABI_INLINE bool numpy(PyObject* object, TabiValue& cell) {
    const auto& array = *reinterpret_cast<const NumpyArray*>(object);
    const NumpyType& type = *array.type;
    const DType dtype = dtype_of_letter(type.letter);
    const bool usual = dtype.bits != 0 && type.number < numpy_builtin_types &&
                       (type.byte_order == '=' || type.byte_order == '|') &&
                       static_cast<u32>(array.rank) <= room;
    Imported* made = usual ? start(object) : nullptr;
    if (made == nullptr) return false;
    DLTensor& t = made->head.tensor;
    t = {array.data, cpu(), array.rank, dtype.dl(), made->shape, made->strides, 0};
    const u32 access = (array.flags & numpy_writable) != 0 ? 0 : u32{TABI_READ_ONLY};
    set_pointer(cell, TABI_TENSOR, TABI_COUNTED | access, &t);
    return set_axes(t, array.shape, array.strides, byte_shift(dtype));
  }

  // The errors of these name no place, and an exception may be set beside one, as its cause.

  TABI_OUTLINE TabiError* exchange(const ExchangeTable& table, PyObject* object, TabiValue& cell) {
    DLManagedTensorVersioned* managed = nullptr;
    if (PyErr_Occurred() != nullptr || table.to_managed(object, &managed) != 0) return withheld();
    return adopt(managed, object, cell);
  }

  TABI_OUTLINE TabiError* dlpack(PyObject* object, TabiValue& cell) {
    const Object capsule = ask_for_capsule(object, nullptr);
    if (!capsule) return withheld();
    if (auto* managed = consume<DLManagedTensorVersioned>(capsule))
      return adopt(managed, object, cell);
    if (auto* managed = consume<DLManagedTensor>(capsule)) {
      return hold(Tensor::adopt(managed), object, 0, cell);
    }
    return fail(ErrorCode::type, Text() << "__dlpack__ must give a DLPack capsule that is unused, "
                                        << "found " << Escaped{Py_TYPE(capsule.get())->tp_name});
  }

  TABI_OUTLINE TabiError* buffer(PyObject* object, TabiValue& cell) {
    const Object view(PyMemoryView_FromObject(object));
    if (!view) return withheld();
    const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.get());
    const DType dtype = dtype_of_buffer(buffer);
    if (dtype.bits == 0) {
      return fail(ErrorCode::type, Text() << "must hold numbers in the host's byte order, found "
                                          << "the format " << Quoted{buffer.format});
    }
    static_assert(PyBUF_MAX_NDIM <= max_rank);
    i64 shape[max_rank];
    i64 strides[max_rank];
    DLTensor t{buffer.buf, cpu(), buffer.ndim, dtype.dl(), shape, strides, 0};
    if (buffer.suboffsets != nullptr ||
        !set_axes(t, buffer.shape, buffer.strides, byte_shift(dtype))) {
      return fail(ErrorCode::layout, Text() << "strides must be whole numbers of elements");
    }
    const u32 access = buffer.readonly != 0 ? u32{TABI_READ_ONLY} : 0;
    return hold(Tensor::adopt(t, nullptr, nullptr), view.get(), access, cell);
  }

  TABI_COLD static TabiError* withheld() {
    return new_error(ErrorCode::type, "must give its data as a tensor", {});
  }

 private:
  enum : u32 { room = 8, most_spares = 256 };

  struct Imported {
    TabiTensorObject head;
    PyObject* object;
    PyObject* storage;  // may be null
    TabiObject* inner;  // may be null
    Imported* next;
    i64 shape[room];
    i64 strides[room];
  };

  // Null when memory runs out.
  TABI_INLINE Imported* start(PyObject* object) {
    Imported* made = spares;
    if (made != nullptr) [[likely]] {
      spares = made->next;
      --spare_count;
      made->head.object.count = 1;
    } else if (made = new_object<Imported>(0, destroy); made == nullptr) {
      return nullptr;
    }
    made->object = Py_NewRef(object);
    made->storage = nullptr;
    made->inner = nullptr;
    made->next = std::exchange(made_, made);
    return made;
  }

  TABI_INLINE static void recycle(Imported* tensor) {
    if (tensor->inner != nullptr) tabi_release(tensor->inner);
    Py_DECREF(tensor->object);
    Py_XDECREF(tensor->storage);
    if (spare_count < most_spares) [[likely]] {
      tensor->next = std::exchange(spares, tensor);
      ++spare_count;
    } else {
      free_object(&tensor->head.object);
    }
  }

  // For a tensor that outlives the call. PyTorch's `module.half()` gives its object other data.
  TABI_OUTLINE static void hold_storage(Imported& tensor) {
    PyObject* pending[3];
    PyErr_Fetch(pending, pending + 1, pending + 2);
    if (dispatch_cache.of(Py_TYPE(tensor.object)).is_torch) {
      tensor.storage = PyObject_CallMethod(tensor.object, "untyped_storage", nullptr);
    }
    PyErr_Restore(pending[0], pending[1], pending[2]);
  }

  // Not every producer's deleter takes the GIL when it needs it.
  static void destroy(TabiObject* tensor) {
    with_gil([tensor] { recycle(reinterpret_cast<Imported*>(tensor)); });
  }

  template <class Managed>
  static Managed* consume(const Object& capsule) {
    if (PyCapsule_IsValid(capsule.get(), CapsuleName<Managed>::fresh) == 0) return nullptr;
    void* managed = PyCapsule_GetPointer(capsule.get(), CapsuleName<Managed>::fresh);
    PyCapsule_SetName(capsule.get(), CapsuleName<Managed>::used);
    return static_cast<Managed*>(managed);
  }

  TabiError* adopt(DLManagedTensorVersioned* managed, PyObject* object, TabiValue& cell) {
    // What a callee wrote to a copy would be lost.
    const bool copied = managed != nullptr && managed->version.major == DLPACK_MAJOR_VERSION &&
                        (managed->flags & dlpack_copied) != 0;
    return hold(Tensor::adopt(managed), object, copied ? u32{TABI_READ_ONLY} : 0, cell);
  }

  TabiError* hold(Result<Tensor> tensor, PyObject* object, u32 flags, TabiValue& cell) {
    if (!tensor) return failure_of(tensor).error;
    Imported* made = start(object);
    if (made == nullptr) return no_memory();
    const TabiValue inner = Access::cell(*tensor).leak();
    made->inner = tabi_object_of(&inner);
    made->head.tensor = *inner.as.tensor;
    set_pointer(cell, TABI_TENSOR, inner.flags | flags, &made->head.tensor);
    return nullptr;
  }

  TABI_HIDDEN static inline Imported* spares = nullptr;
  TABI_HIDDEN static inline u32 spare_count = 0;

  Imported* made_ = nullptr;
};

}  // namespace py
}  // namespace tabi::inline v2::detail
