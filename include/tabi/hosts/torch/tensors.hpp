// PyTorch's tensors, memory and streams, through its stable C ABI.
#pragma once

#include <memory>
#include <string>

#include "tabi/core/dlpack_allocator.hpp"
#include "tabi/core/framework_types.hpp"
#include "tabi/hosts/torch/api.hpp"
#include "tabi/impl/module/library.hpp"
#include "tabi/interop/torch/internals.hpp"

namespace tabi::inline v3::detail {

// The libtorch that the process has loaded.
class TABI_HIDDEN TorchRuntime : public torch_api::Functions {
 public:
  static bool is_loaded() { return library("cpu") != nullptr; }

  // Finds its functions, if it is loaded by now.
  TABI_COLD void start() {
    void* const core = is_started ? nullptr : library("cpu");
    if (core == nullptr) return;
    void* const hip = library("hip");
    void* const for_gpu = hip != nullptr ? hip : library("cuda");
    const auto find = [&]<class F>(F*& function, const char* name) {
      void* address = own_symbol_in(core, name);
      if (address == nullptr && for_gpu != nullptr) address = own_symbol_in(for_gpu, name);
      return (function = reinterpret_cast<F*>(address)) != nullptr;
    };
#define TABI_FIND(name, ...) \
  if (!find(name, #name)) refuse("one without " #name);
    TABI_TORCH_FUNCTIONS(TABI_FIND)
#undef TABI_FIND
#define TABI_FIND(name, ...) find(name, #name);
    TABI_TORCH_OPTIONAL_FUNCTIONS(TABI_FIND)
#undef TABI_FIND
    find_framework_type([&](const FrameworkType& type) {
      i32 (*number)() = nullptr;
      if (find(number, (std::string("aoti_torch_dtype_") + type.name).c_str()) &&
          number() < std::ssize(dtypes))
        dtypes[number()] = type.dtype;
      return false;
    });
    cpu_type = aoti_torch_device_type_cpu();
    cuda_type = aoti_torch_device_type_cuda();
    strided = aoti_torch_layout_strided();
    gpu = hip != nullptr ? kDLROCM : kDLCUDA;
    has_gpu = for_gpu != nullptr;
    internals.find_symbols(core);
    is_started = true;
  }

  void require() {
    start();
    if (!is_started) refuse("none in this process");
  }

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
  bool is_started = false;
  TorchInternals internals;

 private:
  static void* library(const std::string& part) {
#ifdef _WIN32
    return loaded_library(("torch_" + part + ".dll").c_str());
#elif defined(__APPLE__)
    return loaded_library(("@rpath/libtorch_" + part + ".dylib").c_str());
#else
    return loaded_library(("libtorch_" + part + ".so").c_str());
#endif
  }

  [[noreturn]] TABI_COLD static void refuse(const char* found) {
    raise(fail(ErrorCode::version, Text() << "expected PyTorch 2.10 or later, found " << found));
  }
};

TABI_HIDDEN inline constinit TorchRuntime torch_runtime{};

TABI_HIDDEN inline void torch_check(torch_api::Status status) {
  if (status == 0) [[likely]] {
    return;
  }
  const auto what = torch_runtime.torch_exception_get_what_without_backtrace;
  raise(fail(ErrorCode::failed,
             Text() << "torch: " << (what != nullptr ? what() : "failed, and has logged why")));
}

// Calls a function whose last parameter is its result.
template <class T, class Function, class... Args>
TABI_HIDDEN TABI_INLINE T torch_query(Function function, Args... args) {
  T answer{};
  torch_check(function(args..., &answer));
  return answer;
}

// It lives for ever, and so do its registrations.
TABI_HIDDEN inline void* new_torch_library(const char* space, const char* key) {
  return torch_query<void*>(torch_runtime.aoti_torch_library_init_impl, space, key, "tabi", 0U);
}

// A kernel gets no pointer of its own, so each operator needs functions of its own.
TABI_HIDDEN inline constexpr size_t most_torch_operators = 1024;

template <auto Delete>
struct TABI_HIDDEN TorchDeleter {
  void operator()(void* handle) const { (torch_runtime.*Delete)(handle); }
};
template <auto Delete>
using TorchOwner = std::unique_ptr<void, TorchDeleter<Delete>>;
using TorchTensor = TorchOwner<&TorchRuntime::aoti_torch_delete_tensor_object>;

// Makes `t` refer to the tensor. Gives null, or what the tensor must be and is not.
TABI_HIDDEN inline const char* describe_handle(void* tensor, bool is_written, DLTensor& t) {
  if (torch_query<i32>(torch_runtime.aoti_torch_get_layout, tensor) != torch_runtime.strided)
    return "dense";
  t.dtype =
      torch_runtime.dtype_numbered(torch_query<i32>(torch_runtime.aoti_torch_get_dtype, tensor))
          .dl();
  if (t.dtype.bits == 0) return "of an element type that tabi takes from PyTorch";
  t.device = cpu();
  if (const i32 type = torch_query<i32>(torch_runtime.aoti_torch_get_device_type, tensor);
      type != torch_runtime.cpu_type) {
    if (type != torch_runtime.cuda_type) return "on the CPU or a CUDA device";
    t.device = {torch_runtime.gpu,
                torch_query<i32>(torch_runtime.aoti_torch_get_device_index, tensor)};
  }
  t.ndim = static_cast<i32>(torch_query<i64>(torch_runtime.aoti_torch_get_dim, tensor));
  t.shape = torch_query<i64*>(torch_runtime.aoti_torch_get_sizes, tensor);
  t.strides = torch_query<i64*>(torch_runtime.aoti_torch_get_strides, tensor);
  t.byte_offset = 0;
  t.data = is_written ? torch_query<void*>(torch_runtime.torch_get_mutable_data_ptr, tensor)
                      : const_cast<void*>(torch_query<const void*>(
                            torch_runtime.torch_get_const_data_ptr, tensor));
  const bool has_data = TorchInternals::has_storage(
      t, torch_query<i64>(torch_runtime.aoti_torch_get_storage_offset, tensor));
  return has_data || element_count(t) == 0 ? nullptr : "one that has storage";
}

// As torch's functions take a DLTensor's description.
struct TABI_HIDDEN TorchLayout {
  explicit TorchLayout(const DLTensor& t) : dtype(torch_runtime.number_of(t.dtype)) {
    set_canonical(tensor, t, dims);
    if (dtype < 0)
      raise(fail(ErrorCode::type, Text() << "PyTorch has no element type " << DTypeText{t.dtype}));
    if (!host_can_read(t.device))
      device_type = torch_runtime.cuda_type, device_index = t.device.device_id;
  }

  DLTensor tensor;
  i64 dims[2 * max_rank];
  i32 dtype;
  i32 device_type = torch_runtime.cpu_type;
  i32 device_index = -1;
};

// A new tensor like `t`, whose data it sets.
TABI_HIDDEN inline TorchTensor new_torch_tensor(DLTensor& t) {
  const TorchLayout like(t);
  TorchTensor made(torch_query<void*>(torch_runtime.aoti_torch_empty_strided, t.ndim, t.shape,
                                      like.tensor.strides, like.dtype, like.device_type,
                                      like.device_index));
  t.data = torch_query<void*>(torch_runtime.torch_get_mutable_data_ptr, made.get());
  return made;
}

// For what a kernel asks of its Context, and for conversions.
class TABI_HIDDEN TorchMemory final : public FrameworkAllocator {
 public:
  TorchMemory() : FrameworkAllocator(allocate_managed) {}

  Result<void> copy(const Context& /*context*/, const DLTensor& from,
                    const DLTensor& to) const override {
    torch_check(torch_runtime.aoti_torch_copy_(view(to).get(), view(from).get(), 0));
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
    return TorchTensor(
        torch_query<void*>(torch_runtime.aoti_torch_new_tensor_handle, managed->manager_ctx));
  }

 private:
  static TorchTensor view(const DLTensor& t) {
    const TorchLayout like(t);
    return TorchTensor(torch_query<void*>(torch_runtime.aoti_torch_create_tensor_from_blob,
                                          like.tensor.data, t.ndim, t.shape, like.tensor.strides, 0,
                                          like.dtype, like.device_type, like.device_index));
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
      t.shape = torch_query<i64*>(torch_runtime.aoti_torch_get_sizes, tensor.get());
      *out = new DLManagedTensorVersioned{{DLPACK_MAJOR_VERSION, 0}, nullptr, delete_managed, 0, t};
      (*out)->manager_ctx = tensor.release();
      return nullptr;
    }));
    if (error) set_error(error_context, "RuntimeError", message_of(*error.get()));
    return error ? -1 : 0;
  }
};

// Makes a CUDA device the current one for as long as it lives.
class TABI_HIDDEN TorchDevice {
 public:
  // Gives the context that device's current stream.
  explicit TorchDevice(TabiContext& context) {
    if (context.device.device_type != torch_runtime.gpu) return;
    guard_.reset(
        torch_query<void*>(torch_runtime.aoti_torch_create_device_guard, context.device.device_id));
    if (torch_runtime.aoti_torch_get_current_cuda_stream != nullptr) {
      context.stream = torch_query<void*>(torch_runtime.aoti_torch_get_current_cuda_stream,
                                          context.device.device_id);
      return;
    }
    if (torch_runtime.torch_stream_native_handle == nullptr)
      raise(fail(ErrorCode::unsupported, Text() << "this PyTorch does not give its CUDA stream"));
    const TorchOwner<&TorchRuntime::aoti_torch_delete_stream> stream(
        torch_query<void*>(torch_runtime.aoti_torch_get_current_stream, context.device.device_id));
    context.stream = torch_query<void*>(torch_runtime.torch_stream_native_handle, stream.get());
  }

 private:
  TorchOwner<&TorchRuntime::aoti_torch_delete_device_guard> guard_;
};

}  // namespace tabi::inline v3::detail
