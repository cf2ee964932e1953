// From Python's tensors to counted cells, which share their data.
#pragma once

#include <optional>
#include <utility>

#include "tabi/interop/python/streams.hpp"
#include "tabi/interop/python/torch.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

enum : u8 { dlpack_copied = 2 };

// Whether a bare description will do. It makes no promise beyond the call, and does not say whether
// the tensor is read-only. PyTorch's never are, and are pinned if they are kept.
TABI_INLINE bool can_describe(const Dispatch& how, Slot slot) {
  return how.category == Category::exchange &&
         (how.is_torch() || (slot.node != nullptr && slot->kind == Kind::array && !slot->owned &&
                             !slot->options.writable));
}

// Calls `object.__dlpack__`, for a versioned capsule if it knows of those. `stream` may be null.
inline Object ask_for_capsule(PyObject* object, PyObject* stream) {
  // PyTorch exports no tensor that requires a gradient.
  const bool is_torch = dispatch_cache.of(Py_TYPE(object)).is_torch();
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
        pin(*tensor);
        tabi_release(&tensor->head.object);
      }
    }
  }

  // Lets the other libraries know this one's tensors.
  static void enrol() {
    static Library library{destroy, nullptr};
    library.next = std::exchange(state.shared->libraries, &library);
  }

  TABI_INLINE bool is_any_kept() const {
    for (const Imported* tensor = made_; tensor != nullptr; tensor = tensor->next) {
      if (!is_unique(&tensor->head.object)) return true;
    }
    return false;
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

  TABI_OUTLINE TabiError* dlpack(PyObject* object, TabiValue& cell, PyObject* stream = nullptr) {
    const Object given = ask_for_capsule(object, stream != Py_None ? stream : nullptr);
    return given ? capsule(given.get(), object, cell) : withheld();
  }

  // `given` came from `object`, or is that.
  TABI_OUTLINE TabiError* capsule(PyObject* given, PyObject* object, TabiValue& cell) {
    if (auto* managed = consume<DLManagedTensorVersioned>(given)) {
      if (dispatch_cache.of(Py_TYPE(object)).framework.kind == Framework::Kind::cupy)
        mend_strides(managed->dl_tensor);
      return adopt(managed, object, cell);
    }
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

  // Has an imported tensor keep alive what its object may have borrowed its data from.
  static void keep_with(const TabiValue& cell, PyObject* owner) {
    Imported* tensor = imported_of(cell);
    if (tensor != nullptr && tensor->owner == nullptr) tensor->owner = Py_NewRef(owner);
  }

  // A tensor's source is the torch tensor by which autograd knows its memory: the one that it came
  // from, or one that it has been tied to. None, with no exception, if it has none.
  TABI_INLINE static Object source_of(const TabiValue& cell) {
    const bool may_have =
        imported_of(cell) != nullptr || PyDict_GET_SIZE(state.shared->exported) != 0;
    return may_have ? find_source(cell) : Object();
  }

  // Replaces `cell` with an equal one that has this source. False with an exception.
  TABI_OUTLINE static bool tie(TabiValue& cell, PyObject* source) {
    const Imported* before = imported_of(cell);
    const TabiValue inner =
        before != nullptr && before->is_tie && before->note == nullptr ? inner_of(cell) : cell;
    auto* made = new_object<Imported>(0, destroy);
    if (made == nullptr) return PyErr_NoMemory() != nullptr;
    retain(inner);
    made->head.tensor = *inner.as.tensor;
    made->object = Py_NewRef(source);
    made->owner = nullptr;
    made->inner = tabi_object_of(&inner);
    made->note = nullptr;
    made->is_tie = true;
    made->is_inner_ordered = order_of(inner) != nullptr;
    const u32 flags = cell.flags & ~u32{TABI_ORDERED};
    release(std::exchange(cell, pointer_cell(TABI_TENSOR, flags, &made->head.tensor)));
    set_order(cell, order_of(inner));
    return true;
  }

  // Gives a source to the copies of a cell too, for as long as that lives. False with an exception.
  TABI_COLD static bool tie_copies(const TabiValue& cell, PyObject* source) {
    return static_cast<bool>(run_torch_script("remember", "(ONO)", state.shared->exported,
                                              PyLong_FromVoidPtr(untied(cell).as.record), source));
  }

  // What was there before `tie`. It is borrowed from `cell`.
  static TabiValue untied(TabiValue cell) {
    for (const Imported* each; (each = imported_of(cell)) != nullptr && each->is_tie;)
      cell = inner_of(cell);
    return cell;
  }

  // Has a tensor on a GPU know the stream that made it, unless it knows one. It then keeps
  // `keeper`, which may be null, and without which that stream would end. `cell` may give way to an
  // equal one. False with an exception.
  TABI_OUTLINE static bool note_stream(TabiValue& cell, void* stream, PyObject* keeper) {
    TabiStreamOrder* order = order_of(cell);
    if (cell.as.tensor->device.device_type != kDLCUDA || !is_counted(cell) ||
        (order != nullptr && (keeper == nullptr || imported_of(cell) != nullptr)))
      return true;
    if (imported_of(cell) == nullptr && !tie(cell, Py_None)) return false;
    Imported& tensor = *imported_of(cell);
    if (tensor.note == nullptr) {
      tensor.note = new (std::nothrow) StreamNote{Object(Py_XNewRef(keeper)), {}};
      if (tensor.note == nullptr) return PyErr_NoMemory() != nullptr;
      tensor.order =
          order != nullptr ? order : &tensor.note->order.emplace(cell.as.tensor->device, stream);
    }
    return set_order(cell, tensor.order), true;
  }

  // Whether nothing can reach its source but this cell, and the caller's one reference.
  static bool owns_source(const TabiValue& cell) {
    const Imported* tensor = imported_of(cell);
    return tensor != nullptr && tensor->is_tie && is_unique(&tensor->head.object) &&
           Py_REFCNT(tensor->object) == 2;
  }

  TABI_COLD static TabiError* withheld() {
    return new_error(ErrorCode::type, "must give its data as a tensor", {});
  }

 private:
  enum : u32 { room = 8, most_spares = 256 };

  struct StreamNote {
    Object keeper;
    std::optional<CudaOrder> order;
  };

  // It starts as a TabiOrderedTensorObject does. Every library reads it, so its layout is part of
  // state.hpp's.
  struct Imported {
    TabiTensorObject head;
    const void* self;
    TabiStreamOrder* order;
    StreamNote* note;  // may be null
    PyObject* object;
    PyObject* owner;    // of its data; may be null
    TabiObject* inner;  // may be null
    Imported* next;
    bool is_tie;
    bool is_inner_ordered;
    i64 shape[room];
    i64 strides[room];
  };

  TABI_INLINE static Imported* imported_of(const TabiValue& cell) {
    if (cell.kind != TABI_TENSOR || !is_counted(cell)) return nullptr;
    TabiObject* object = tabi_object_of(&cell);
    for (const Library* each = state.shared->libraries; each != nullptr; each = each->next) {
      if (object->destroy == each->destroy_tensor) return reinterpret_cast<Imported*>(object);
    }
    return nullptr;
  }

  // Of a tie.
  static TabiValue inner_of(const TabiValue& cell) {
    const Imported& tie = *imported_of(cell);
    const u32 flags =
        (cell.flags & ~u32{TABI_ORDERED}) | (tie.is_inner_ordered ? u32{TABI_ORDERED} : 0);
    return pointer_cell(TABI_TENSOR, flags,
                        &reinterpret_cast<TabiTensorObject*>(tie.inner)->tensor);
  }

  TABI_OUTLINE static Object find_source(const TabiValue& cell) {
    const Imported* tensor = imported_of(cell);
    if (tensor != nullptr && dispatch_cache.of(Py_TYPE(tensor->object)).is_torch())
      return Object::share(tensor->object);
    if (PyDict_GET_SIZE(state.shared->exported) == 0) return {};
    const Object key(PyLong_FromVoidPtr(untied(cell).as.record));
    PyObject* reference =
        key ? PyDict_GetItemWithError(state.shared->exported, key.get()) : nullptr;
    Object source(reference != nullptr ? PyObject_CallNoArgs(reference) : nullptr);
    PyErr_Clear();
    return source.get() != Py_None ? std::move(source) : Object();
  }

  // Null when memory runs out.
  TABI_INLINE Imported* start(PyObject* object) {
    Imported* made = spares;
    if (made != nullptr) [[likely]] {
      spares = made->next;
      --spare_count;
      made->head.object.count = 1;
    } else {
      made = new_object<Imported>(0, destroy);
      if (made == nullptr) return nullptr;
      made->note = nullptr;
    }
    made->object = Py_NewRef(object);
    made->owner = nullptr;
    made->inner = nullptr;
    made->is_tie = false;
    made->next = std::exchange(made_, made);
    return made;
  }

  TABI_INLINE static void recycle(Imported* tensor) {
    if (tensor->note != nullptr) [[unlikely]] {
      recycle_noted(tensor);
      return;
    }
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

  // For a tensor that outlives the call. PyTorch can move a tensor's data, or give it other data.
  TABI_OUTLINE static void pin(Imported& tensor) {
    PyObject* pending[3];
    PyErr_Fetch(pending, pending + 1, pending + 2);
    if (dispatch_cache.of(Py_TYPE(tensor.object)).is_torch()) {
      const Object before(std::exchange(tensor.owner, libtorch.pin(tensor.object).leak()));
    }
    PyErr_Restore(pending[0], pending[1], pending[2]);
  }

  // Not every producer's deleter takes the GIL when it needs it.
  static void destroy(TabiObject* tensor) {
    with_gil([tensor] { recycle(reinterpret_cast<Imported*>(tensor)); });
  }

  // Its stream must wait for the others before the memory goes, and must outlast that.
  TABI_OUTLINE static void recycle_noted(Imported* tensor) {
    StreamNote* note = std::exchange(tensor->note, nullptr);
    note->order.reset();
    recycle(tensor);
    delete note;
  }

  // CuPy 14.2 divides a negative stride by the element's size as if it had no sign.
  TABI_COLD static void mend_strides(const DLTensor& t) {
    const i64 size = t.dtype.bits / 8;
    for (int axis = 0; size != 0 && t.strides != nullptr && axis < t.ndim; ++axis)
      t.strides[axis] =
          static_cast<i64>(static_cast<u64>(t.strides[axis]) * static_cast<u64>(size)) / size;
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
}  // namespace tabi::inline v3::detail
