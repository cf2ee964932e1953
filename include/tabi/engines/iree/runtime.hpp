// IREE's statuses and references, and the objects that a function and its results keep alive.
#pragma once

#include <iree/hal/api.h>
#include <iree/modules/hal/types.h>
#include <iree/vm/api.h>

#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "tabi/engines/support.hpp"

namespace tabi::inline v3::detail {

inline std::string_view view_of(iree_string_view_t text) { return {text.data, text.size}; }

// Consumes a failed status.
TABI_COLD TabiError* iree_failure(iree_status_t status) {
  const iree_allocator_t allocator = iree_allocator_system();
  const iree_status_code_t code = iree_status_code(status);
  char* message = nullptr;
  iree_host_size_t size = 0;
  Text text;
  text << "IREE: ";
  if (iree_status_to_string(status, &allocator, &message, &size)) {
    text << EscapedLines{{message, size}};
    iree_allocator_free(allocator, message);
  } else {
    text << iree_status_code_string(code);
  }
  iree_status_free(status);
  return fail(code == IREE_STATUS_PERMISSION_DENIED ? ErrorCode::access : ErrorCode::failed, text);
}

TABI_INLINE TabiError* error_of(iree_status_t status) {
  return iree_status_is_ok(status) ? nullptr : iree_failure(status);
}

// One reference to an object of IREE's, or none.
template <class T, void (*Release)(T*)>
class IreeOwner {
 public:
  IreeOwner() = default;
  explicit IreeOwner(T* object) : object_(object) {}
  IreeOwner(const IreeOwner&) = delete;
  IreeOwner& operator=(const IreeOwner&) = delete;
  ~IreeOwner() {
    if (object_ != nullptr) Release(object_);
  }

  T* get() const { return object_; }
  // For a function of IREE's to fill.
  T** out() { return &object_; }
  T* leak() { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

using IreeBuffer = IreeOwner<iree_hal_buffer_t, iree_hal_buffer_release>;
using IreeView = IreeOwner<iree_hal_buffer_view_t, iree_hal_buffer_view_release>;
using IreeDevice = IreeOwner<iree_hal_device_t, iree_hal_device_release>;

// Buffers point into their device's allocator and their module's constants without holding either,
// so every result holds this.
struct IreeRuntime {
  IreeRuntime(iree_vm_context_t* its_context, iree_hal_device_t* its_device)
      : device(its_device), context(its_context) {
    iree_hal_device_retain(its_device);
    iree_vm_context_retain(its_context);
  }

  iree_hal_allocator_t* allocator() const { return iree_hal_device_allocator(device.get()); }

  IreeDevice device;
  IreeOwner<iree_vm_context_t, iree_vm_context_release> context;  // none for a lone buffer
  std::shared_ptr<std::mutex> mutex;                              // none if it is concurrent
};

using IreeShared = Box<IreeRuntime>;

// However often a context is wrapped, it has one lock.
TABI_HIDDEN inline Ref<IreeShared> share_iree(iree_vm_context_t* context,
                                              iree_hal_device_t* device) {
  Ref<IreeShared> shared(new IreeShared(context, device));
  if (context == nullptr ||
      (iree_vm_context_flags(context) & IREE_VM_CONTEXT_FLAG_CONCURRENT) != 0) {
    return shared;
  }
  static std::mutex mutex;
  static auto& locks = *new std::map<const iree_vm_context_t*, std::weak_ptr<std::mutex>>;
  const std::lock_guard lock(mutex);
  std::erase_if(locks, [](const auto& entry) { return entry.second.expired(); });
  shared->value.mutex = locks[context].lock();
  if (!shared->value.mutex) locks[context] = shared->value.mutex = std::make_shared<std::mutex>();
  return shared;
}

}  // namespace tabi::inline v3::detail
