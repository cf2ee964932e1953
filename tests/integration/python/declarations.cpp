// Holds the package's own declarations of XLA's and PyTorch's C interfaces to their headers.

#define USE_CUDA  // only for its declarations
#include <torch/csrc/stable/c/shim.h>
#include <xla/ffi/api/c_api.h>

#include <cstddef>
#include <tabi/hosts/torch/api.hpp>
#include <type_traits>

#include "xla_api.hpp"

namespace {

namespace xla = tabi::xla_api;

// NOLINTBEGIN(bugprone-sizeof-expression)
#define SAME(Ours, ours, Theirs, theirs)                                 \
  static_assert(offsetof(xla::Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(xla::Ours::ours) == sizeof(Theirs::theirs))

static_assert(+xla::joins_command_buffers == XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);

using StreamQuery = xla::Query<void*>;
using DeviceQuery = xla::Query<tabi::i32>;
static_assert(offsetof(StreamQuery, context) == offsetof(XLA_FFI_Stream_Get_Args, ctx) &&
              offsetof(StreamQuery, answer) == offsetof(XLA_FFI_Stream_Get_Args, stream) &&
              offsetof(DeviceQuery, answer) ==
                  offsetof(XLA_FFI_DeviceOrdinal_Get_Args, device_ordinal));
SAME(Head, extension, XLA_FFI_CallFrame, extension_start);
SAME(Version, major, XLA_FFI_Api_Version, major_version);
SAME(Version, minor, XLA_FFI_Api_Version, minor_version);
SAME(Metadata, version, XLA_FFI_Metadata, api_version);
SAME(Metadata, traits, XLA_FFI_Metadata, traits);
SAME(Extension, type, XLA_FFI_InternalExtension, type);
SAME(Extension, metadata, XLA_FFI_Metadata_Extension, metadata);
SAME(Buffer, type, XLA_FFI_Buffer, dtype);
SAME(Buffer, data, XLA_FFI_Buffer, data);
SAME(Buffer, rank, XLA_FFI_Buffer, rank);
SAME(Buffer, dims, XLA_FFI_Buffer, dims);
SAME(Buffers, count, XLA_FFI_Args, size);
SAME(Buffers, items, XLA_FFI_Args, args);
SAME(Buffers, items, XLA_FFI_Rets, rets);
SAME(Text, size, XLA_FFI_ByteSpan, len);
SAME(Array, size, XLA_FFI_Array, size);
SAME(Array, data, XLA_FFI_Array, data);
SAME(Attributes, kinds, XLA_FFI_Attrs, types);
SAME(Attributes, names, XLA_FFI_Attrs, names);
SAME(Attributes, values, XLA_FFI_Attrs, attrs);
SAME(NewError, message, XLA_FFI_Error_Create_Args, message);
SAME(NewError, code, XLA_FFI_Error_Create_Args, errc);
SAME(Api, version, XLA_FFI_Api, api_version);
SAME(Api, new_error, XLA_FFI_Api, XLA_FFI_Error_Create);
SAME(Api, delete_error, XLA_FFI_Api, XLA_FFI_Error_Destroy);
SAME(Api, schedule, XLA_FFI_Api, XLA_FFI_ThreadPool_Schedule);
SAME(Api, count_threads, XLA_FFI_Api, XLA_FFI_ThreadPool_NumThreads);
SAME(OldError, error, XLA_FFI_Error_Destroy_Args, error);
SAME(Schedule, task, XLA_FFI_ThreadPool_Schedule_Args, task);
SAME(Schedule, state, XLA_FFI_ThreadPool_Schedule_Args, data);
SAME(Api, get_stream, XLA_FFI_Api, XLA_FFI_Stream_Get);
SAME(Api, get_device, XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get);
SAME(CallFrame, api, XLA_FFI_CallFrame, api);
SAME(CallFrame, context, XLA_FFI_CallFrame, ctx);
SAME(CallFrame, stage, XLA_FFI_CallFrame, stage);
SAME(CallFrame, args, XLA_FFI_CallFrame, args);
SAME(CallFrame, results, XLA_FFI_CallFrame, rets);
SAME(CallFrame, attributes, XLA_FFI_CallFrame, attrs);
// NOLINTEND(bugprone-sizeof-expression)

constexpr bool same(int ours, int theirs) { return ours == theirs; }
static_assert(same(xla::major_version, XLA_FFI_API_MAJOR) &&
              same(xla::metadata_extension, XLA_FFI_Extension_Metadata) &&
              same(xla::execute_stage, XLA_FFI_ExecutionStage_EXECUTE) &&
              same(xla::array_attribute, XLA_FFI_AttrType_ARRAY) &&
              same(xla::string_attribute, XLA_FFI_AttrType_STRING) &&
              same(xla::unknown_error, XLA_FFI_Error_Code_UNKNOWN) &&
              same(xla::invalid_argument, XLA_FFI_Error_Code_INVALID_ARGUMENT));

// PyTorch's handles are pointers to types of their own.
template <class A, class B>
constexpr bool passes_alike =
    std::is_same_v<A, B> || (std::is_pointer_v<A> && std::is_pointer_v<B>);

template <class R, class... A, class S, class... B>
constexpr bool calls_alike(R (* /*ours*/)(A...), S (* /*theirs*/)(B...)) {
  return passes_alike<R, S> && (passes_alike<A, B> && ...);
}

#define CALLS_ALIKE(name, ...) \
  static_assert(               \
      calls_alike(decltype(tabi::detail::torch_api::Functions::name){}, decltype(&(name)){}));
TABI_TORCH_FUNCTIONS(CALLS_ALIKE)
TABI_TORCH_OPTIONAL_FUNCTIONS(CALLS_ALIKE)
static_assert(tabi::detail::torch_api::version == TORCH_VERSION_2_10_0);

}  // namespace
