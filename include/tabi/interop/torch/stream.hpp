// Torch's current stream, on which all its work goes, and on which it takes a tensor to be ready.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <memory>
#include <optional>

#include "tabi/core/stream_order.hpp"
#include "tabi/core/tensor.hpp"
#include "tabi/interop/cuda/order.hpp"

namespace tabi::inline v3::detail {

// Torch has no way to ask whether a back end has something, but to try.
template <class Get>
auto if_supported(const Get& get) -> decltype(get()) {
  try {
    return get();
  } catch (const c10::Error&) {
    return {};
  }
}

// In PyTorch 2.10 a back end cannot be asked, and only its default stream has a known handle.
template <class Backend>
void* native_handle(const Backend& backend, c10::Stream stream) {
  if constexpr (requires { backend.getStreamNativeHandle(stream); }) {
    return backend.getStreamNativeHandle(stream);
  } else {
    TORCH_CHECK(stream.id() == 0, "this version gives the handle of no stream but the default one");
    return nullptr;
  }
}

// None unless the device is a CUDA GPU, and torch can say.
TABI_OUTLINE std::optional<void*> current_torch_stream(DLDevice device) {
  if (device.device_type != kDLCUDA) return std::nullopt;
  return if_supported([device] {
    const c10::impl::DeviceGuardImplInterface& backend = *c10::impl::getDeviceGuardImpl(at::kCUDA);
    const at::Device gpu(at::kCUDA, static_cast<c10::DeviceIndex>(device.device_id));
    return std::optional(native_handle(backend, backend.getStream(gpu)));
  });
}

// Makes a CUDA stream torch's current one, as getStreamFromExternal would, which only a build for
// CUDA has. Another kind of device leaves that as it is.
inline void make_current(c10::OptionalStreamGuard& guard, DLDevice device, void* stream) {
  if (device.device_type != kDLCUDA) return;
  const at::Device gpu(at::kCUDA, static_cast<c10::DeviceIndex>(device.device_id));
  if (current_torch_stream(device) == stream) return;
  // torch knows the legacy stream, which is 1, as 0.
  const auto id = reinterpret_cast<c10::StreamId>(stream);
  guard.reset_stream(c10::Stream(c10::Stream::UNSAFE, gpu, id != 1 ? id : 0));
}

// Tensor::record_stream, which only a build for CUDA has.
inline void record_torch_stream(const at::Tensor& tensor, c10::Stream stream) {
  c10::impl::getDeviceGuardImpl(at::kCUDA)->recordDataPtrOnStream(tensor.storage().data_ptr(),
                                                                  stream);
}

// Has torch's current stream wait for a tensor that knows another. The cell then holds that use
// open, so that the memory outlives whatever torch does with it. False if there is no need.
TABI_OUTLINE bool begin_torch_use(Cell& cell) {
  const TabiValue& tensor = cell.raw();
  const TabiStreamOrder* order = order_of(tensor);
  const std::optional<void*> stream =
      order != nullptr ? current_torch_stream(tensor.as.tensor->device) : std::nullopt;
  if (!stream || (order->stream == *stream && atomic_read(order->others) == 0)) return false;
  const TabiContext context{sizeof context, {}, *stream, nullptr};
  auto uses = std::make_unique<StreamUses>(&context);
  raise_if(uses->add(tensor, true));
  TabiValue held;
  raise_if(new_tensor(held, *tensor.as.tensor, tensor.flags, uses.release(),
                      [](void* use) { delete static_cast<StreamUses*>(use); }));
  return cell = Cell(held), true;
}

}  // namespace tabi::inline v3::detail
