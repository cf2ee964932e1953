// From Python's tensors to counted cells, which share their data.
#pragma once

#include <utility>

#include "tabi/interop/python/torch.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v2::detail {
namespace py TABI_HIDDEN {

enum : u8 { dlpack_copied = 2 };

// Whether a bare description will do. It makes no promise beyond the call, and does not say whether
// the tensor is read-only, which PyTorch's never are.
TABI_INLINE bool can_describe(const Dispatch& how, Slot slot) {
  return how.way == Way::exchange && slot->kind == Kind::array && !slot->owned &&
         (how.is_torch || !slot->options.writable);
}

// Calls `object.__dlpack__`, for a versioned capsule if it knows of those. `stream` may be null.
inline Object ask_for_capsule(PyObject* object, PyObject* stream) {
  // PyTorch exports no tensor that requires a gradient.
  const bool is_torch = dispatch_cache.of(Py_TYPE(object)).is_torch;
  const Object source(is_torch ? PyObject_CallMethod(object, "detach", nullptr)
                               : Py_NewRef(object));
  if (!source) return {};
  PyObject* args[] = {source.get(), stream != nullptr ? stream : state.version, state.version};
  Object names = stream != nullptr ? Object(Py_BuildValue("(ss)", "stream", "max_version"))
                                   : Object::share(state.version_keyword);
  if (!names) return names;
  const auto ask = [&] {
    return PyObject_VectorcallMethod(state.dlpack_name, args, 1, names.get());
  };
  Object capsule(or_hang(ask));
  if (capsule || PyErr_ExceptionMatches(PyExc_TypeError) == 0) return capsule;
  PyErr_Clear();
  names = Object(stream != nullptr ? Py_BuildValue("(s)", "stream") : nullptr);
  if (stream != nullptr && !names) return names;
  return Object(or_hang(ask));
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

  TABI_INLINE bool describe(const Dispatch& how, PyObject* object, TabiValue& cell) {
    Imported* made = how.framework.table->describe != nullptr ? start(object) : nullptr;
    if (made == nullptr) return false;
    DLTensor& t = made->head.tensor;
    // Whether packed elements are padded, only a managed tensor says.
    if (!libtorch.describe(how, object, t) || static_cast<u32>(t.ndim) > room ||
        t.data == nullptr || t.shape == nullptr || t.strides == nullptr || is_packed(t.dtype)) {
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
    const Object given = ask_for_capsule(object, nullptr);
    return given ? capsule(given.get(), object, cell) : withheld();
  }

  // `given` came from `object`, or is that.
  TABI_OUTLINE TabiError* capsule(PyObject* given, PyObject* object, TabiValue& cell) {
    if (auto* managed = consume<DLManagedTensorVersioned>(given))
      return adopt(managed, object, cell);
    if (auto* managed = consume<DLManagedTensor>(given)) {
      return has_lanes(managed->dl_tensor) ? adopt_lanes(managed, object, 0, cell)
                                           : hold(Tensor::adopt(managed), object, 0, cell);
    }
    Text cause;
    cause << (given != object ? "__dlpack__ must give" : "must be")
          << " a DLPack capsule that is unused";
    if (given != object) cause << ", found " << Escaped{Py_TYPE(given)->tp_name};
    return fail(ErrorCode::type, cause);
  }

  // Any ndarray of a known NumPy. Its own `__dlpack__` knows none of ml_dtypes' types.
  TABI_OUTLINE TabiError* any_numpy(PyObject* object, TabiValue& cell) {
    const auto& array = *reinterpret_cast<const NumpyArray*>(object);
    const DType dtype = extra_dtype(*array.type);
    if (dtype.bits == 0 || array.rank > max_rank) return dlpack(object, cell);
    const u32 flags = ((array.flags & numpy_writable) != 0 ? 0 : u32{TABI_READ_ONLY}) |
                      (is_packed(dtype) ? u32{TABI_PADDED} : 0);
    return strided({array.data, cpu(), array.rank, dtype.dl(), {}, {}, 0}, array.shape,
                   array.strides, object, flags, cell);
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
    if (buffer.suboffsets != nullptr) return refuse_strides();
    return strided({buffer.buf, cpu(), buffer.ndim, dtype.dl(), {}, {}, 0}, buffer.shape,
                   buffer.strides, view.get(), buffer.readonly != 0 ? u32{TABI_READ_ONLY} : 0,
                   cell);
  }

  // The object that a tensor came from, if this library imported it. Else null.
  static PyObject* source_of(const TabiValue& cell) {
    const Imported* tensor = imported_of(cell);
    return tensor != nullptr ? tensor->object : nullptr;
  }

  // Has an imported tensor keep alive what its object may have borrowed its data from.
  static void tie(const TabiValue& cell, PyObject* owner) {
    Imported* tensor = imported_of(cell);
    if (tensor != nullptr && tensor->owner == nullptr) tensor->owner = Py_NewRef(owner);
  }

  TABI_COLD static TabiError* withheld() {
    return new_error(ErrorCode::type, "must give its data as a tensor", {});
  }

 private:
  enum : u32 { room = 8, most_spares = 256 };

  struct Imported {
    TabiTensorObject head;
    PyObject* object;
    PyObject* owner;    // of its data; may be null
    TabiObject* inner;  // may be null
    Imported* next;
    i64 shape[room];
    i64 strides[room];
  };

  static Imported* imported_of(const TabiValue& cell) {
    const bool ours =
        cell.kind == TABI_TENSOR && is_counted(cell) && tabi_object_of(&cell)->destroy == destroy;
    return ours ? reinterpret_cast<Imported*>(tabi_object_of(&cell)) : nullptr;
  }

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
    made->owner = nullptr;
    made->inner = nullptr;
    made->next = std::exchange(made_, made);
    return made;
  }

  TABI_INLINE static void recycle(Imported* tensor) {
    if (tensor->inner != nullptr) tabi_release(tensor->inner);
    Py_DECREF(tensor->object);
    Py_XDECREF(tensor->owner);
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
      const Object before(std::exchange(
          tensor.owner, PyObject_CallMethod(tensor.object, "untyped_storage", nullptr)));
    }
    PyErr_Restore(pending[0], pending[1], pending[2]);
  }

  // Not every producer's deleter takes the GIL when it needs it.
  static void destroy(TabiObject* tensor) {
    with_gil([tensor] { recycle(reinterpret_cast<Imported*>(tensor)); });
  }

  template <class Managed>
  static Managed* consume(PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, CapsuleName<Managed>::fresh) == 0) return nullptr;
    void* managed = PyCapsule_GetPointer(capsule, CapsuleName<Managed>::fresh);
    PyCapsule_SetName(capsule, CapsuleName<Managed>::used);
    return static_cast<Managed*>(managed);
  }

  TabiError* adopt(DLManagedTensorVersioned* managed, PyObject* object, TabiValue& cell) {
    const bool known = managed != nullptr && managed->version.major == DLPACK_MAJOR_VERSION;
    // What a callee wrote to a copy would be lost.
    const bool fixed = known && (managed->flags & (dlpack_copied | u64{dlpack_read_only})) != 0;
    const u32 flags = fixed ? u32{TABI_READ_ONLY} : 0;
    if (known && has_lanes(managed->dl_tensor)) return adopt_lanes(managed, object, flags, cell);
    return hold(Tensor::adopt(managed), object, flags, cell);
  }

  template <class Managed>
  TABI_COLD TabiError* adopt_lanes(Managed* managed, PyObject* object, u32 flags, TabiValue& cell) {
    i64 shape[max_rank];
    i64 strides[max_rank];
    if (DLTensor t = managed->dl_tensor; spread_lanes(t, shape, strides)) {
      return hold(Tensor::adopt(t, managed, call_deleter<Managed>), object, flags, cell);
    }
    call_deleter<Managed>(managed);
    return fail(ErrorCode::layout, Text() << "the last axis of packed elements must have stride 1");
  }

  // `t` lacks its axes. The strides count bytes.
  TabiError* strided(DLTensor t, const Py_ssize_t* shape, const Py_ssize_t* strides,
                     PyObject* object, u32 flags, TabiValue& cell) {
    i64 axes[2][max_rank];
    t.shape = axes[0];
    t.strides = axes[1];
    if (!set_axes(t, shape, strides, byte_shift(t.dtype))) return refuse_strides();
    return hold(Tensor::adopt(t, nullptr, nullptr), object, flags, cell);
  }

  TABI_COLD static TabiError* refuse_strides() {
    return fail(ErrorCode::layout, Text() << "strides must be whole numbers of elements");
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
