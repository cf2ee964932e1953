// The module that the tests of the IREE adapter call.
#pragma once

#include <tabi/engines/iree.hpp>

#include "engine_support.hpp"

namespace test {

using Add = Vector(Vector, Vector);
using Unary = Vector(Vector);

inline Module load(Staging staging = Staging::as_needed, const char* driver = "local-sync") {
  return load_iree(file("functions.vmfb"), {driver, staging}).value();
}

// The objects that a user of IREE's own API has.
struct Session {
  Session() {
    iree_runtime_instance_t* instance = detail::iree_instance().value();
    IREE_CHECK_OK(iree_runtime_instance_try_create_default_device(
        instance, iree_make_cstring_view("local-sync"), &device));
    iree_runtime_session_options_t options;
    iree_runtime_session_options_initialize(&options);
    IREE_CHECK_OK(iree_runtime_session_create_with_device(instance, &options, device,
                                                          iree_allocator_system(), &session));
    IREE_CHECK_OK(iree_runtime_session_append_bytecode_module_from_file(
        session, file("functions.vmfb").c_str()));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    iree_runtime_session_release(session);
    iree_hal_device_release(device);
  }

  Module wrap(const char* name, Staging staging = Staging::as_needed) const {
    iree_vm_function_t function;
    IREE_CHECK_OK(
        iree_runtime_session_lookup_function(session, iree_make_cstring_view(name), &function));
    return wrap_iree(iree_runtime_session_context(session), device, function, staging).value();
  }

  // Of two floats, in a buffer that can be mapped only in the given way.
  Tensor tensor(f32* data, iree_hal_buffer_usage_t mapping) const {
    detail::IreeBuffer buffer;
    IREE_CHECK_OK(iree_hal_heap_buffer_wrap(
        iree_hal_buffer_placement_undefined(),
        IREE_HAL_MEMORY_TYPE_DEVICE_LOCAL | IREE_HAL_MEMORY_TYPE_HOST_VISIBLE,
        IREE_HAL_MEMORY_ACCESS_ALL, IREE_HAL_BUFFER_USAGE_DEFAULT | mapping, 8,
        iree_make_byte_span(data, 8), iree_hal_buffer_release_callback_null(),
        iree_allocator_system(), buffer.out()));
    return tensor(buffer.get());
  }

  Tensor tensor(iree_hal_buffer_t* buffer) const {
    detail::IreeView view;
    const iree_hal_dim_t size = 2;
    IREE_CHECK_OK(iree_hal_buffer_view_create(buffer, 1, &size, IREE_HAL_ELEMENT_TYPE_FLOAT_32,
                                              IREE_HAL_ENCODING_TYPE_DENSE_ROW_MAJOR,
                                              iree_allocator_system(), view.out()));
    return from_iree(view.get(), device).value();
  }

  iree_hal_device_t* device = nullptr;
  iree_runtime_session_t* session = nullptr;
};

}  // namespace test
