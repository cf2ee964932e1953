// PyTorch's tensors, memory and streams, through its stable C ABI. None of it needs the GIL.
#pragma once

#include "support.hpp"
#include "torch_api.hpp"
// Python.h must come first.
#include <memory>
#include <string>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

struct TorchRuntime : torch_api::Functions {
  // -1 if it has no such element type.
  i32 number_of(DType dtype) const {
    for (i32 i = 0; i < std::ssize(dtypes); ++i) {
      if (dtypes[i] == dtype && dtype.bits != 0) return i;
    }
    return -1;
  }
  // Of no bits if tabi has none.
  DType dtype_numbered(i32 number) const {
    return number >= 0 && number < std::ssize(dtypes) ? dtypes[number] : DType();
  }

  DType dtypes[64];
  i32 cpu_type = 0;
  i32 cuda_type = 0;
  i32 strided = 0;
  DLDeviceType gpu = kDLCUDA;  // what it calls "cuda"
  bool has_gpu = false;        // whether it was built for one
};

// `torch_start` fills it in.
inline TorchRuntime torch;

inline void require(torch_api::Status status) {
  if (status == 0) [[likely]] {
    return;
  }
  const auto what = torch.torch_exception_get_what_without_backtrace;
  raise(fail(ErrorCode::failed,
             Text() << "torch: " << (what != nullptr ? what() : "failed, and has logged why")));
}

// `find` is a Python function from a name to its address, or 0.
template <class F>
bool look_up(PyObject* find, const std::string& name, F*& function) {
  function = reinterpret_cast<F*>(
      PyLong_AsVoidPtr(checked(PyObject_CallFunction(find, "s", name.c_str())).get()));
  if (PyErr_Occurred() != nullptr) throw PythonError{};
  return function != nullptr;
}

// Calls a function whose last parameter is its result.
template <class T, class Function, class... Args>
TABI_INLINE T query(Function function, Args... args) {
  T answer{};
  require(function(args..., &answer));
  return answer;
}

// It lives for ever, and so do its registrations.
inline void* new_library(const char* space, const char* key) {
  return query<void*>(torch.aoti_torch_library_init_impl, space, key, "tabi.torch", 0U);
}

// A kernel gets no pointer of its own, so each operator needs functions of its own.
inline constexpr size_t most_operators = 1024;

template <auto Delete>
struct TorchDeleter {
  void operator()(void* handle) const { (torch.*Delete)(handle); }
};
template <auto Delete>
using TorchOwner = std::unique_ptr<void, TorchDeleter<Delete>>;
using TorchTensor = TorchOwner<&TorchRuntime::aoti_torch_delete_tensor_object>;

// Makes `t` refer to the tensor. Gives null, or what the tensor must be and is not.
inline const char* describe_handle(void* tensor, bool is_written, DLTensor& t) {
  if (query<i32>(torch.aoti_torch_get_layout, tensor) != torch.strided) return "dense";
  t.dtype = torch.dtype_numbered(query<i32>(torch.aoti_torch_get_dtype, tensor)).dl();
  if (t.dtype.bits == 0) return "of an element type that tabi takes from PyTorch";
  t.device = cpu();
  if (const i32 type = query<i32>(torch.aoti_torch_get_device_type, tensor);
      type != torch.cpu_type) {
    if (type != torch.cuda_type) return "on the CPU or a CUDA device";
    t.device = {torch.gpu, query<i32>(torch.aoti_torch_get_device_index, tensor)};
  }
  t.ndim = static_cast<i32>(query<i64>(torch.aoti_torch_get_dim, tensor));
  t.shape = query<i64*>(torch.aoti_torch_get_sizes, tensor);
  t.strides = query<i64*>(torch.aoti_torch_get_strides, tensor);
  t.byte_offset = 0;
  t.data = is_written
               ? query<void*>(torch.torch_get_mutable_data_ptr, tensor)
               : const_cast<void*>(query<const void*>(torch.torch_get_const_data_ptr, tensor));
  const bool has_data =
      Libtorch::has_storage(t, query<i64>(torch.aoti_torch_get_storage_offset, tensor));
  return has_data || element_count(t) == 0 ? nullptr : "one that has storage";
}

// As torch's functions take a DLTensor's description.
struct TorchLayout {
  explicit TorchLayout(const DLTensor& t) : dtype(torch.number_of(t.dtype)) {
    set_canonical(tensor, t, dims);
    if (dtype < 0)
      raise(fail(ErrorCode::type, Text() << "PyTorch has no element type " << DTypeText{t.dtype}));
    if (!host_can_read(t.device)) device_type = torch.cuda_type, device_index = t.device.device_id;
  }

  DLTensor tensor;
  i64 dims[2 * max_rank];
  i32 dtype;
  i32 device_type = torch.cpu_type;
  i32 device_index = -1;
};

// A new tensor like `t`, whose data it sets.
inline TorchTensor new_torch_tensor(DLTensor& t) {
  const TorchLayout like(t);
  TorchTensor made(query<void*>(torch.aoti_torch_empty_strided, t.ndim, t.shape,
                                like.tensor.strides, like.dtype, like.device_type,
                                like.device_index));
  t.data = query<void*>(torch.torch_get_mutable_data_ptr, made.get());
  return made;
}

// For what a kernel asks of its Context, and for conversions.
class TorchMemory final : public FrameworkAllocator {
 public:
  TorchMemory() : FrameworkAllocator(allocate_managed) {}

  Result<void> copy(const Context& /*context*/, const DLTensor& from,
                    const DLTensor& to) const override {
    require(torch.aoti_torch_copy_(view(to).get(), view(from).get(), 0));
    return {};
  }

  // An operator casts nothing.
  Result<i64> convert(const Context& context, const DLTensor& from,
                      const DLTensor& to) const override {
    if (DType(from.dtype) != to.dtype) return Allocator::convert(context, from, to);
    return copy(context, from, to).value(), -1;
  }

  // The torch tensor that `allocate` made for the cell, if nothing else refers to it. Else null.
  static TorchTensor take(const TabiValue& cell) {
    const DLManagedTensorVersioned* managed = managed_in(cell);
    if (managed == nullptr || managed->deleter != delete_managed ||
        !is_unique(tabi_object_of(&cell)))
      return nullptr;
    return TorchTensor(query<void*>(torch.aoti_torch_new_tensor_handle, managed->manager_ctx));
  }

 private:
  static TorchTensor view(const DLTensor& t) {
    const TorchLayout like(t);
    return TorchTensor(query<void*>(torch.aoti_torch_create_tensor_from_blob, like.tensor.data,
                                    t.ndim, t.shape, like.tensor.strides, 0, like.dtype,
                                    like.device_type, like.device_index));
  }

  static void delete_managed(DLManagedTensorVersioned* self) {
    const TorchTensor tensor(self->manager_ctx);
    delete self;
  }

  static int allocate_managed(DLTensor* like, DLManagedTensorVersioned** out, void* error_context,
                              void (*set_error)(void*, const char*, const char*)) {
    const Ref<TabiError> error(guarded([&]() -> TabiError* {
      DLTensor t = *like;
      TorchTensor tensor = new_torch_tensor(t);
      t.shape = query<i64*>(torch.aoti_torch_get_sizes, tensor.get());
      *out = new DLManagedTensorVersioned{{DLPACK_MAJOR_VERSION, 0}, nullptr, delete_managed, 0, t};
      (*out)->manager_ctx = tensor.release();
      return nullptr;
    }));
    if (error) set_error(error_context, "RuntimeError", message_of(*error.get()));
    return error ? -1 : 0;
  }
};

// Makes a CUDA device the current one for as long as it lives.
class TorchDevice {
 public:
  // Gives the context that device's current stream.
  explicit TorchDevice(TabiContext& context) {
    if (context.device.device_type != torch.gpu) return;
    guard_.reset(query<void*>(torch.aoti_torch_create_device_guard, context.device.device_id));
    if (torch.aoti_torch_get_current_cuda_stream != nullptr) {
      context.stream =
          query<void*>(torch.aoti_torch_get_current_cuda_stream, context.device.device_id);
      return;
    }
    if (torch.torch_stream_native_handle == nullptr)
      raise(fail(ErrorCode::unsupported, Text() << "this PyTorch does not give its CUDA stream"));
    const TorchOwner<&TorchRuntime::aoti_torch_delete_stream> stream(
        query<void*>(torch.aoti_torch_get_current_stream, context.device.device_id));
    context.stream = query<void*>(torch.torch_stream_native_handle, stream.get());
  }

 private:
  TorchOwner<&TorchRuntime::aoti_torch_delete_device_guard> guard_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
