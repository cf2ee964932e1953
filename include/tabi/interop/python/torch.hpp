// What an eager call uses of libtorch beyond its stable ABI: C++ symbols, which are found at run
// time, and the layouts of a few objects, each of which is tested before it is trusted.
//
// Most are for speed. A tensor's Python methods give the same answers, and are the fallback, but
// each would add over a tenth to a call. `pin` and `forbid_resize` are for correctness: no method
// can stop PyTorch from freeing memory that a callee keeps. Without `original`, a result on a GPU
// is copied.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "tabi/interop/python/dispatch.hpp"
#include "tabi/interop/python/torch_script.hpp"
#include "tabi/interop/torch/internals.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class Libtorch : public TorchInternals {
 public:
  // Looks for the functions, the first time. `object` is a torch.Tensor here and below.
  TABI_INLINE void find(PyObject* object) {
    if (!searched_) search(object);
  }
  bool is_found() const { return place_ != 0; }

  // As `table.describe`, for any object. PyTorch's spends most of its time on finding the
  // at::Tensor.
  TABI_INLINE bool describe(const Dispatch& how, PyObject* object, DLTensor& t) const {
    const ExchangeTable* table = how.framework.table;
    if (table != table_ || !how.is_torch()) return table->describe(object, &t) == 0;
    return succeeds([&]() TABI_INLINE_LAMBDA { describe_(handle_of(object), &t); });
  }

  // Whether it surely has storage, and no negation or conjugation pending. `t` describes it.
  TABI_INLINE bool is_plain(PyObject* object, const DLTensor& t) const {
    if (!is_found()) return false;
    const Handle tensor = handle_of(object);
    i64 offset;
    return !is_neg_(tensor) && (t.dtype.code != kDLComplex || !is_conj_(tensor)) &&
           storage_offset_(tensor, &offset) == 0 && has_storage(t, offset);
  }

  // False if autograd surely does not record what is done with it.
  TABI_INLINE bool may_be_recorded(PyObject* object) const {
    return !is_found() ||
           (autograd_meta_(*handle_of(object)) != nullptr && is_recorded(handle_of(object)));
  }

  // False if no tensor can have a forward-mode tangent now.
  TABI_INLINE bool may_have_tangents() const {
    return !is_found() || PyDict_GetItemWithError(forward_ad_, level_name_) != no_level_;
  }

  // Whether it surely is a torch.Tensor that autograd has never touched, and still what `t` says.
  bool is_just(PyObject* object, const DLTensor& t) const {
    DLTensor now{};
    if (Py_TYPE(object) != tensor_type_ || autograd_meta_(*handle_of(object)) != nullptr ||
        !succeeds([&] { describe_(handle_of(object), &now); })) {
      return false;
    }
    return address_of(now) == address_of(t) && DType(now.dtype) == t.dtype && now.ndim == t.ndim &&
           for_all(static_cast<size_t>(t.ndim), [&](size_t i) {
             const auto axis = static_cast<int>(i);
             return now.shape[axis] == t.shape[axis] && stride_of(now, axis) == stride_of(t, axis);
           });
  }

  // Whether it surely has no version.
  bool is_inference(PyObject* object) const {
    return is_found() && is_inference_(handle_of(object));
  }

  // False if it surely is no inference tensor outside inference mode, which nothing may write.
  bool may_be_frozen(PyObject* object) const { return !is_found() || is_frozen(handle_of(object)); }

  // Counts a write in its version. False if that is left to the caller, or it may be frozen.
  TABI_INLINE bool note_write(PyObject* object) const {
    return is_found() && (bump_version(handle_of(object)) || in_inference_mode_());
  }

  // False if no tracer or transform is active on this thread.
  TABI_INLINE bool may_be_traced() const {
    if (!is_found()) return true;
    if (included_keys == nullptr) [[unlikely]]
      find_symbol(included_keys, included_keys_name);
    return (*included_keys & tracing_keys_) != 0;
  }

  // Gives what keeps its data at its present address, whatever becomes of the tensor. None with an
  // exception.
  TABI_OUTLINE Object pin(PyObject* object) const {
    Object storage(PyObject_CallMethod(object, "untyped_storage", nullptr));
    void* impl = storage ? pointer_in(storage.get(), "_cdata") : nullptr;
    if (impl == nullptr) return storage;
    forbid_resize(storage.get(), static_cast<unsigned char*>(impl));
    // share_memory_() would free it. The deleter of shared or pinned memory tells PyTorch so, and
    // must stay.
    if (wrap_storage_ == nullptr || says(storage.get(), "is_shared") || says(object, "is_pinned"))
      return storage;
    succeeds([&] { storage = Object(wrap_storage_(share_data_(Storage(impl)))); });
    return storage;
  }

  // The tensor that its exchange table has allocated, as it is. The table itself would give
  // another, whose memory `record_stream` and `resize_` do not know. None, with no exception, for
  // any other.
  Object original(const DLManagedTensorVersioned& managed) const {
    PyObject* made = nullptr;
    if (can_wrap() && managed.deleter == deleter_)
      succeeds([&] { made = wrap_(static_cast<Handle>(managed.manager_ctx)); });
    return Object(made);
  }
  bool can_wrap() const { return deleter_ != nullptr; }

  // False if it cannot lend PyTorch's own.
  bool lend_threads(TabiThreads& threads) const {
    u32 count = 0;
    if (parallel_for_ == nullptr || count_threads_(&count) != 0) return false;
    threads = {sizeof threads, static_cast<i32>(count), run_on_threads};
    return true;
  }

 private:
  // A c10::Storage that releases nothing. Its destructor has it passed as that is.
  struct Storage {
    explicit Storage(void* pointer) : impl(pointer) {}
    Storage(const Storage&) = delete;
    Storage& operator=(const Storage&) = delete;
    ~Storage() {}  // NOLINT(*-use-equals-default)

    void* impl;
  };

  static TabiError* run_on_threads(const TabiThreads* threads, i64 n, TabiLoopBody body, void* own);

  // A managed tensor lies directly behind the at::Tensor that it keeps.
  void find_deleter() {
    const i64 size = 2;
    DLTensor like = blank_tensor(cpu(), dtype_of<f32>, {&size, 1});
    DLManagedTensorVersioned* managed = nullptr;
    if (table_ == nullptr || !find_symbol(wrap_, "_Z16THPVariable_WrapRKN2at10TensorBaseE") ||
        table_->allocate(&like, &managed, nullptr, [](void*, const char*, const char*) {}) != 0)
      return;
    if (static_cast<char*>(managed->manager_ctx) + sizeof(void*) == static_cast<void*>(managed))
      deleter_ = managed->deleter;
    managed->deleter(managed);
  }

  Handle handle_of(PyObject* object) const { return reinterpret_cast<Handle>(object) + place_; }

  static void* pointer_in(PyObject* object, const char* name) {
    const Object number = find_attribute(object, name);
    void* pointer = number ? PyLong_AsVoidPtr(number.get()) : nullptr;
    return PyErr_Clear(), pointer;
  }

  static bool says(PyObject* object, const char* method) {
    const Object answer(PyObject_CallMethod(object, method, nullptr));
    return PyErr_Clear(), answer.get() == Py_True;
  }

  // As Tensor.numpy() does, which is the only way from Python and takes only the host's tensors.
  // The flag is found by the size before it, and PyTorch is asked whether it was the right one.
  static void forbid_resize(PyObject* storage, unsigned char* impl) {
    enum : size_t { size_at = 8 + (5 * sizeof(void*)), flag_at = size_at + 9 };
    if (!says(storage, "resizable")) return;
    const Object nbytes(PyObject_CallMethod(storage, "nbytes", nullptr));
    i64 size = 0;
    std::memcpy(&size, impl + size_at, sizeof size);
    if (!nbytes || size != PyLong_AsLongLong(nbytes.get()) || impl[flag_at] != 1) return;
    impl[flag_at] = 0;
    if (says(storage, "resizable")) impl[flag_at] = 1;
  }

  TABI_COLD void search(PyObject* object) {
    searched_ = true;
    const Object facts = find_functions() ? run_torch_script("watchers", "()") : Object();
    unsigned long long keys = 0;
    const bool has_facts = facts && PyArg_ParseTuple(facts.get(), "KOOO", &keys, &forward_ad_,
                                                     &level_name_, &no_level_) != 0;
    tracing_keys_ = keys;
    PyErr_Clear();
    const void* address = has_facts ? pointer_in(object, "_cdata") : nullptr;
    // It follows the object's head, in older versions after a flag.
    for (const size_t flags : {0U, 1U}) {
      const size_t place = (sizeof(PyObject) / sizeof(void*)) + flags;
      if (address != nullptr && reinterpret_cast<Handle>(object)[place] == address) {
        place_ = place;
        const Object type = describe_ != nullptr ? find_loaded("torch", "Tensor") : Object();
        tensor_type_ = reinterpret_cast<PyTypeObject*>(type.get());
        if (type) table_ = exchange_table_of(tensor_type_);
        find_deleter();
        return;
      }
    }
  }

  bool find_functions() {
    void* library = nullptr;
#if defined(__ELF__) && defined(__cpp_exceptions)
    const Object file = find_loaded("torch._C", "__file__");
    const Object path(file ? PyUnicode_EncodeFSDefault(file.get()) : nullptr);
    PyErr_Clear();
    library = path ? dlopen(PyBytes_AS_STRING(path.get()), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
#endif
    if (!find_symbols(library)) return false;
    find_symbol(describe_, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor");
    if (find_symbol(count_threads_, "torch_get_num_threads"))
      find_symbol(parallel_for_, "torch_parallel_for");
    if (find_symbol(share_data_, "_ZN3c1035newStorageImplFromRefcountedDataPtrERKNS_7StorageE"))
      find_symbol(wrap_storage_, "_Z15THPStorage_WrapN3c107StorageE");
    return find_symbol(storage_offset_, "aoti_torch_get_storage_offset") &&
           find_symbol(autograd_meta_, "_ZNK3c1010TensorImpl13autograd_metaEv") &&
           find_symbol(included_keys, included_keys_name);
  }

  // The dispatch keys that this thread has turned on.
  TABI_HIDDEN static inline thread_local const u64* included_keys = nullptr;
  TABI_HIDDEN static constexpr char included_keys_name[] =
      "_ZN3c104impl26raw_local_dispatch_key_setE";

  // What the script's `watchers` gives, and keeps alive.
  u64 tracing_keys_ = 0;
  PyObject* forward_ad_ = nullptr;
  PyObject* level_name_ = nullptr;
  PyObject* no_level_ = nullptr;
  bool searched_ = false;
  size_t place_ = 0;                      // of the at::Tensor in its object, in pointers
  PyTypeObject* tensor_type_ = nullptr;   // null without `describe_`
  const ExchangeTable* table_ = nullptr;  // the one that `describe_` stands in for
  void (*describe_)(Handle, DLTensor*) = nullptr;
  i32 (*storage_offset_)(Handle, i64*) = nullptr;
  const void* (*autograd_meta_)(const void* impl) = nullptr;
  PyObject* (*wrap_)(Handle) = nullptr;
  void (*deleter_)(DLManagedTensorVersioned*) = nullptr;  // the table's, if `wrap_` can be used
  i32 (*count_threads_)(u32*) = nullptr;
  i32 (*parallel_for_)(i64 begin, i64 end, i64 grain, void (*)(i64, i64, void*), void*) = nullptr;
  Storage (*share_data_)(const Storage&) = nullptr;
  PyObject* (*wrap_storage_)(Storage) = nullptr;  // which takes it over
};

TABI_HIDDEN inline constinit Libtorch libtorch;

inline TabiError* Libtorch::run_on_threads(const TabiThreads* threads, i64 n, TabiLoopBody body,
                                           void* own) {
  return ParallelLoop::run(*threads, n, body, own, [](i64 tasks, ParallelLoop::Task task) {
    libtorch.parallel_for_(0, tasks, 1, run_torch_tasks, &task);
  });
}

}  // namespace py
}  // namespace tabi::inline v3::detail
