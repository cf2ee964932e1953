// Between IREE's buffer views and tensors.
#pragma once

#include <bit>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/iree/runtime.hpp"

namespace tabi::inline v3::detail {

// IREE's kinds of number, with DLPack's codes. Each side takes the first that matches.
struct IreeNumber {
  u8 iree;
  u8 dlpack;
};
TABI_HIDDEN inline constexpr IreeNumber iree_numbers[] = {
    {IREE_HAL_NUMERICAL_TYPE_FLOAT_IEEE, kDLFloat},
    {IREE_HAL_NUMERICAL_TYPE_INTEGER, kDLInt},
    {IREE_HAL_NUMERICAL_TYPE_INTEGER_SIGNED, kDLInt},
    {IREE_HAL_NUMERICAL_TYPE_INTEGER_UNSIGNED, kDLUInt},
    {IREE_HAL_NUMERICAL_TYPE_BOOLEAN, kDLBool},
    {IREE_HAL_NUMERICAL_TYPE_FLOAT_BRAIN, kDLBfloat},
    {IREE_HAL_NUMERICAL_TYPE_FLOAT_COMPLEX, kDLComplex},
    {IREE_HAL_NUMERICAL_TYPE_FLOAT_8_E5M2, code_f8e5m2},
    {IREE_HAL_NUMERICAL_TYPE_FLOAT_8_E4M3FN, code_f8e4m3fn},
    {IREE_HAL_NUMERICAL_TYPE_FLOAT_8_E5M2_FNUZ, code_f8e5m2fnuz},
    {IREE_HAL_NUMERICAL_TYPE_FLOAT_8_E4M3_FNUZ, code_f8e4m3fnuz},
    {IREE_HAL_NUMERICAL_TYPE_FLOAT_8_E8M0_FNU, code_f8e8m0fnu},
};

// Opaque, as IREE's compiler has it, for a type that its runtime does not name.
inline iree_hal_element_type_t iree_element(DType dtype) {
  for (const IreeNumber number : iree_numbers) {
    if (number.dlpack == dtype.code) return iree_hal_make_element_type(number.iree, dtype.bits);
  }
  return dtype.bits;
}

// A view's signless and opaque elements take the type that its slot has, if that is as wide.
inline DType element_of(iree_hal_buffer_view_t* view, DType wanted) {
  const iree_hal_element_type_t element = iree_hal_buffer_view_element_type(view);
  const auto kind = iree_hal_element_numerical_type(element);
  const auto bits = static_cast<int>(iree_hal_element_bit_count(element));
  const bool open = kind == IREE_HAL_NUMERICAL_TYPE_UNKNOWN ||
                    (kind == IREE_HAL_NUMERICAL_TYPE_INTEGER && is_integer(wanted));
  if (open && bits == wanted.bits) return wanted;
  for (const IreeNumber number : iree_numbers) {
    if (number.iree == kind) return {number.dlpack, bits};
  }
  return {kDLOpaqueHandle, bits};
}

// DLPack packs elements of any width. IREE packs those of 2 and 4 bits, and pads the others to a
// power of two bytes.
inline TabiError* check_packing(DType dtype, const Path& path) {
  if (dtype.bits > 1 && std::has_single_bit(static_cast<unsigned>(dtype.bits))) return nullptr;
  return refuse_at(ErrorCode::unsupported, path,
                   Text() << "elements must have 2, 4, 8 or a higher power of two bits, because "
                             "IREE pads any others, found "
                          << DTypeText{dtype});
}

using IreeTensor = EngineTensor<iree_hal_buffer_view_t, iree_hal_buffer_view_release>;

inline const IreeRuntime& runtime_of(const IreeTensor& tensor) {
  return static_cast<const IreeShared*>(tensor.engine)->value;
}

constexpr bool stays_mapped(iree_hal_memory_type_t type, iree_hal_buffer_usage_t usage) {
  return (type & IREE_HAL_MEMORY_TYPE_HOST_VISIBLE) != 0 &&
         (usage & IREE_HAL_BUFFER_USAGE_MAPPING_PERSISTENT) != 0;
}

inline iree_hal_buffer_params_t iree_device_memory() {
  iree_hal_buffer_params_t params{};
  params.usage = IREE_HAL_BUFFER_USAGE_DEFAULT;
  params.access = IREE_HAL_MEMORY_ACCESS_ALL;
  params.type = IREE_HAL_MEMORY_TYPE_DEVICE_LOCAL;
  return params;
}

// Whether the host can read what the device's functions return.
inline bool is_host_device(const IreeRuntime& runtime) {
  iree_hal_buffer_params_t granted = iree_device_memory();
  iree_hal_allocator_query_buffer_compatibility(runtime.allocator(), granted, host_alignment,
                                                &granted, nullptr);
  return stays_mapped(granted.type, granted.usage);
}

inline bool is_writable(const iree_hal_buffer_view_t* view) {
  const iree_hal_buffer_t* buffer = iree_hal_buffer_view_buffer(view);
  return (iree_hal_buffer_allowed_access(buffer) & IREE_HAL_MEMORY_ACCESS_WRITE) != 0;
}

// Runs `sync` on a mapping, if the host has a cache of the buffer that the device does not see.
inline TabiError* sync_cache(iree_hal_buffer_t* buffer, iree_hal_memory_access_t access,
                             decltype(iree_hal_buffer_mapping_flush_range)& sync) {
  const iree_hal_memory_type_t type = iree_hal_buffer_memory_type(buffer);
  const iree_hal_buffer_usage_t usage = iree_hal_buffer_allowed_usage(buffer);
  const bool scoped = (usage & IREE_HAL_BUFFER_USAGE_MAPPING_SCOPED) != 0 &&
                      (type & IREE_HAL_MEMORY_TYPE_HOST_VISIBLE) != 0;
  if ((type & IREE_HAL_MEMORY_TYPE_HOST_COHERENT) != 0 || !(scoped || stays_mapped(type, usage)) ||
      (iree_hal_buffer_allowed_access(buffer) & access) == 0 ||
      iree_hal_buffer_byte_length(buffer) == 0) {
    return nullptr;
  }
  iree_hal_buffer_mapping_t mapping;
  iree_status_t status = iree_hal_buffer_map_range(
      buffer, scoped ? IREE_HAL_MAPPING_MODE_SCOPED : IREE_HAL_MAPPING_MODE_PERSISTENT, access, 0,
      IREE_HAL_WHOLE_BUFFER, &mapping);
  if (!iree_status_is_ok(status)) return iree_failure(status);
  status = sync(&mapping, 0, IREE_HAL_WHOLE_BUFFER);
  return error_of(scoped ? iree_status_join(status, iree_hal_buffer_unmap_range(&mapping))
                         : status);
}

// Before the host reads what the device has written.
inline TabiError* show_to_host(iree_hal_buffer_t* buffer) {
  return sync_cache(buffer, IREE_HAL_MEMORY_ACCESS_READ, iree_hal_buffer_mapping_invalidate_range);
}

// Before the device reads what the host may have written.
inline TabiError* show_to_device(iree_hal_buffer_t* buffer) {
  return sync_cache(buffer, IREE_HAL_MEMORY_ACCESS_WRITE, iree_hal_buffer_mapping_flush_range);
}

// Makes `out` a tensor that shares the view: in host memory if that can stay mapped, and otherwise
// with the buffer as its handle.
TABI_OUTLINE TabiError* wrap_view(TabiValue& out, iree_hal_buffer_view_t* view, DType wanted,
                                  IreeShared* runtime, const Path& path) {
  const iree_host_size_t rank = iree_hal_buffer_view_shape_rank(view);
  const iree_hal_encoding_type_t encoding = iree_hal_buffer_view_encoding_type(view);
  if (rank > max_rank || encoding != IREE_HAL_ENCODING_TYPE_DENSE_ROW_MAJOR) {
    return fail(ErrorCode::unsupported,
                Text() << "a buffer view must be dense, row-major and of rank at most " << +max_rank
                       << ", found encoding " << encoding << " and rank " << rank);
  }
  i64 shape[max_rank];
  const iree_hal_dim_t* dims = iree_hal_buffer_view_shape_dims(view);
  for (size_t axis = 0; axis < rank; ++axis) shape[axis] = static_cast<i64>(dims[axis]);
  DLTensor t = blank_tensor(cpu(), element_of(view, wanted), {shape, rank});
  if (const Defect defect = shape_defect(t); defect != Defect::none)
    return refuse_tensor(defect, t);
  if (TabiError* error = check_packing(t.dtype, path)) return error;

  iree_hal_buffer_t* buffer = iree_hal_buffer_view_buffer(view);
  const auto bytes = static_cast<iree_device_size_t>(byte_count(t, 0));
  if (iree_hal_buffer_byte_length(buffer) < bytes) {
    return fail(ErrorCode::malformed, Text() << "a buffer for " << TensorType{t} << " must have "
                                             << bytes << " bytes, found "
                                             << iree_hal_buffer_byte_length(buffer));
  }
  if (!stays_mapped(iree_hal_buffer_memory_type(buffer), iree_hal_buffer_allowed_usage(buffer))) {
    t.device = {kDLExtDev, 0};
    t.data = buffer;
  } else if (bytes != 0) {
    iree_hal_buffer_mapping_t mapping;
    iree_status_t status = iree_hal_buffer_map_range(
        buffer, IREE_HAL_MAPPING_MODE_PERSISTENT, IREE_HAL_MEMORY_ACCESS_READ, 0, bytes, &mapping);
    if (!iree_status_is_ok(status)) return iree_failure(status);
    t.data = mapping.contents.data;
    if (TabiError* error = show_to_host(buffer)) return error;
  }

  iree_hal_buffer_view_retain(view);
  return IreeTensor::make(out, t, is_writable(view) ? 0 : TABI_READ_ONLY, view, runtime);
}

// Copies the start of the buffer into a row-major host tensor.
inline TabiError* download(const IreeRuntime& runtime, iree_hal_buffer_t* buffer,
                           const DLTensor& to) {
  const auto bytes = static_cast<iree_device_size_t>(byte_count(to, 0));
  if (bytes == 0) return nullptr;
  // A transfer that maps the buffer does not do this itself.
  if (TabiError* error = show_to_host(buffer)) return error;
  return error_of(iree_hal_device_transfer_d2h(runtime.device.get(), buffer, 0, address_of(to),
                                               bytes, IREE_HAL_TRANSFER_BUFFER_FLAG_DEFAULT,
                                               iree_infinite_timeout()));
}

inline TabiError* download(Cell& out, const IreeTensor& from) {
  DLTensor like = from.head.tensor;
  like.device = cpu();
  if (TabiError* error = allocate(out, {}, like, host_alignment)) return error;
  return download(runtime_of(from), iree_hal_buffer_view_buffer(from.object), *out.raw().as.tensor);
}

inline TabiError* allocate_buffer(IreeBuffer& out, const IreeRuntime& runtime, i64 bytes) {
  return error_of(iree_hal_allocator_allocate_buffer(runtime.allocator(), iree_device_memory(),
                                                     static_cast<iree_device_size_t>(bytes),
                                                     out.out()));
}

inline TabiError* upload(IreeBuffer& out, const IreeRuntime& runtime, const DLTensor& from) {
  const i64 bytes = byte_count(from, 0);
  if (TabiError* error = allocate_buffer(out, runtime, bytes); error != nullptr || bytes == 0)
    return error;
  return error_of(iree_hal_device_transfer_h2d(
      runtime.device.get(), address_of(from), out.get(), 0, static_cast<iree_device_size_t>(bytes),
      IREE_HAL_TRANSFER_BUFFER_FLAG_DEFAULT, iree_infinite_timeout()));
}

// Makes `out` a view like the tensor's, of a copy that is made without leaving the device.
inline TabiError* copy_view(IreeView& out, const IreeRuntime& runtime, const IreeTensor& from) {
  iree_hal_buffer_t* source = iree_hal_buffer_view_buffer(from.object);
  const i64 bytes = byte_count(from.head.tensor, 0);
  IreeBuffer copy;
  TabiError* error =
      host_can_read(from.head.tensor.device) ? show_to_device(source) : show_to_host(source);
  if (error == nullptr) error = allocate_buffer(copy, runtime, bytes);
  if (error == nullptr && bytes != 0) {
    error = error_of(iree_hal_device_transfer_d2d(
        runtime.device.get(), source, 0, copy.get(), 0, static_cast<iree_device_size_t>(bytes),
        IREE_HAL_TRANSFER_BUFFER_FLAG_DEFAULT, iree_infinite_timeout()));
  }
  if (error != nullptr) return error;
  return error_of(iree_hal_buffer_view_create_like(copy.get(), from.object, iree_allocator_system(),
                                                   out.out()));
}

// Whether the device takes a row-major host tensor where it lies. The buffer holds its owner, if it
// has one.
inline bool import_buffer(IreeBuffer& out, const IreeRuntime& runtime, const TabiValue& cell,
                          bool writable) {
  const DLTensor& t = *cell.as.tensor;
  iree_hal_external_buffer_t memory{};
  memory.type = IREE_HAL_EXTERNAL_BUFFER_TYPE_HOST_ALLOCATION;
  memory.size = static_cast<iree_device_size_t>(byte_count(t, 0));
  memory.handle.host_allocation.ptr = address_of(t);
  if (memory.size == 0 || misalignment(t, IREE_HAL_HEAP_BUFFER_ALIGNMENT) != 0) return false;

  iree_hal_buffer_params_t params = iree_device_memory();
  params.type = IREE_HAL_MEMORY_TYPE_HOST_LOCAL | IREE_HAL_MEMORY_TYPE_DEVICE_VISIBLE;
  if (!writable) params.access = IREE_HAL_MEMORY_ACCESS_READ;
  iree_hal_buffer_release_callback_t callback{};
  if (owns_data(cell)) {
    callback = {[](void* owner, iree_hal_buffer_t* /*buffer*/) { release_object(owner); },
                tabi_object_of(&cell)};
  }
  iree_status_t status =
      iree_hal_allocator_import_buffer(runtime.allocator(), params, &memory, callback, out.out());
  if (!iree_status_is_ok(status)) return iree_status_free(status), false;
  if (owns_data(cell)) retain(cell);
  return true;
}

inline TabiError* make_view(IreeView& out, iree_hal_buffer_t* buffer, const DLTensor& t) {
  iree_hal_dim_t dims[max_rank];
  for (int axis = 0; axis < t.ndim; ++axis) dims[axis] = static_cast<iree_hal_dim_t>(t.shape[axis]);
  return error_of(iree_hal_buffer_view_create(
      buffer, static_cast<iree_host_size_t>(t.ndim), dims, iree_element(t.dtype),
      IREE_HAL_ENCODING_TYPE_DENSE_ROW_MAJOR, iree_allocator_system(), out.out()));
}

}  // namespace tabi::inline v3::detail
