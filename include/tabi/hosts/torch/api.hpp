// The part of PyTorch's stable C ABI that tabi calls. It is looked up at run time, so a library
// builds without PyTorch and suits any version from 2.10 on.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tabi::inline v3::detail::torch_api {

using std::int32_t;
using std::int64_t;
using std::size_t;
using std::uint64_t;

using Status = int32_t;  // 0 for success
using Handle = void*;
// A number's bytes, or an owned handle. That of an optional is null, or points to another.
using StackValue = uint64_t;
using Kernel = void (*)(StackValue* stack, uint64_t arg_count, uint64_t result_count);
using LoopBody = void (*)(int64_t begin, int64_t end, void* state);

// 2.10, as torch_library_impl takes it.
inline constexpr uint64_t version = (uint64_t{2} << 56U) | (uint64_t{10} << 48U);

// X(name, result, parameters...)
/// @private
#define TABI_TORCH_FUNCTIONS(X)                                                                  \
  X(aoti_torch_library_init_impl, Status, const char*, const char*, const char*, uint32_t,       \
    Handle*)                                                                                     \
  X(aoti_torch_library_init_fragment, Status, const char*, const char*, uint32_t, Handle*)       \
  X(aoti_torch_library_def, Status, Handle, const char*)                                         \
  X(torch_library_impl, Status, Handle, const char*, Kernel, uint64_t)                           \
  X(torch_call_dispatcher, Status, const char*, const char*, StackValue*, uint64_t)              \
  X(torch_parallel_for, Status, int64_t, int64_t, int64_t, LoopBody, void*)                      \
  X(torch_get_num_threads, Status, uint32_t*)                                                    \
  X(aoti_torch_grad_mode_is_enabled, bool, void)                                                 \
  X(aoti_torch_device_type_cpu, int32_t, void)                                                   \
  X(aoti_torch_device_type_cuda, int32_t, void)                                                  \
  X(aoti_torch_layout_strided, int32_t, void)                                                    \
  X(aoti_torch_is_defined, Status, Handle, bool*)                                                \
  X(aoti_torch_get_layout, Status, Handle, int32_t*)                                             \
  X(aoti_torch_get_dtype, Status, Handle, int32_t*)                                              \
  X(aoti_torch_get_device_type, Status, Handle, int32_t*)                                        \
  X(aoti_torch_get_device_index, Status, Handle, int32_t*)                                       \
  X(aoti_torch_get_dim, Status, Handle, int64_t*)                                                \
  X(aoti_torch_get_sizes, Status, Handle, int64_t**)                                             \
  X(aoti_torch_get_strides, Status, Handle, int64_t**)                                           \
  X(aoti_torch_get_storage_offset, Status, Handle, int64_t*)                                     \
  X(torch_get_const_data_ptr, Status, Handle, const void**)                                      \
  X(torch_get_mutable_data_ptr, Status, Handle, void**)                                          \
  X(aoti_torch_empty_strided, Status, int64_t, const int64_t*, const int64_t*, int32_t, int32_t, \
    int32_t, Handle*)                                                                            \
  X(aoti_torch_create_tensor_from_blob, Status, void*, int64_t, const int64_t*, const int64_t*,  \
    int64_t, int32_t, int32_t, int32_t, Handle*)                                                 \
  X(aoti_torch_copy_, Status, Handle, Handle, int32_t)                                           \
  X(aoti_torch_new_tensor_handle, Status, Handle, Handle*)                                       \
  X(aoti_torch_delete_tensor_object, Status, Handle)                                             \
  X(torch_new_list_reserve_size, Status, size_t, Handle*)                                        \
  X(torch_list_size, Status, Handle, size_t*)                                                    \
  X(torch_list_get_item, Status, Handle, size_t, StackValue*)                                    \
  X(torch_list_push_back, Status, Handle, StackValue)                                            \
  X(torch_delete_list, Status, Handle)                                                           \
  X(torch_string_length, Status, Handle, size_t*)                                                \
  X(torch_string_c_str, Status, Handle, const char**)                                            \
  X(torch_delete_string, Status, Handle)                                                         \
  X(aoti_torch_get_current_device_index, Status, int32_t*)                                       \
  X(aoti_torch_create_device_guard, Status, int32_t, Handle*)                                    \
  X(aoti_torch_delete_device_guard, Status, Handle)                                              \
  X(aoti_torch_get_current_stream, Status, int32_t, Handle*)                                     \
  X(aoti_torch_delete_stream, Status, Handle)

// These may be null. The last is in each build for CUDA, and the others are newer than 2.10.
/// @private
#define TABI_TORCH_OPTIONAL_FUNCTIONS(X)                           \
  X(torch_exception_get_what_without_backtrace, const char*, void) \
  X(torch_delete_stable_ivalue, Status, StackValue*)               \
  X(torch_stream_native_handle, Status, Handle, void**)            \
  X(aoti_torch_get_current_cuda_stream, Status, int32_t, void**)

struct Functions {
#define TABI_DECLARE(name, Result, ...) Result (*name)(__VA_ARGS__);  // NOLINT(*-macro-parentheses)
  TABI_TORCH_FUNCTIONS(TABI_DECLARE)
  TABI_TORCH_OPTIONAL_FUNCTIONS(TABI_DECLARE)
#undef TABI_DECLARE
};

}  // namespace tabi::inline v3::detail::torch_api
