// Moving tensors to and from a device, through the context's allocator.
#pragma once

#include <utility>

#include "tabi/convert/astype.hpp"
#include "tabi/core/copy.hpp"
#include "tabi/core/stream_order.hpp"

namespace tabi::inline v3 {
namespace detail {

inline DLTensor blank_like(DLDevice device, const DLTensor& t) {
  return blank_tensor(device, t.dtype, {t.shape, static_cast<size_t>(t.ndim)});
}

inline Result<Tensor> copy_of(const Context& context, const DLTensor& from, DLDevice device) {
  Cell made;
  if (TabiError* error = allocate(made, context, blank_like(device, from), host_alignment))
    return Failure{error};
  if (TabiError* error = copy_tensor(context, from, *made.raw().as.tensor)) return Failure{error};
  return Access::make<Tensor>(std::move(made));
}

}  // namespace detail

/// Copies a host tensor to a new row-major one on the context's device, through the context's
/// allocator. The host tensor may change as soon as it returns. Fails with `device` if the tensor
/// is not on the host or the context has no GPU, with `type` for a null tensor, and with
/// `unsupported` if there is no allocator that can copy.
inline Result<Tensor> upload(const Context& context, const Tensor& tensor) {
  using namespace detail;
  if (!tensor || !host_can_read(tensor.device())) {
    return Failure{fail(tensor ? ErrorCode::device : ErrorCode::type,
                        Text() << "upload: expected a tensor in host memory, got "
                               << Summary{Access::cell(tensor).raw()})};
  }
  if (!is_set(context.device) || host_can_read(context.device)) {
    return Failure{fail(ErrorCode::device,
                        Text() << "upload: needs a GPU in the Context, found "
                               << DeviceName{is_set(context.device) ? context.device : cpu()})};
  }
  const Result<Tensor> dense =
      tensor.is_contiguous() && !tensor.is_padded() ? tensor : astype(tensor, tensor.dtype());
  return dense ? copy_of(context, dense->dl(), context.device) : dense;
}

/// Copies a tensor on a device to a new row-major one in host memory, through the context's
/// allocator. It waits for the context's stream. Fails with `device` if the host can already read
/// the tensor, with `layout` for padded elements, and otherwise as `upload` does.
inline Result<Tensor> download(const Context& context, const Tensor& tensor) {
  using namespace detail;
  if (!tensor || host_can_read(tensor.device())) {
    return Failure{fail(tensor ? ErrorCode::device : ErrorCode::type,
                        Text() << "download: expected a tensor that the host cannot read, got "
                               << Summary{Access::cell(tensor).raw()})};
  }
  if (is_padded(Access::cell(tensor).raw())) {
    return Failure{
        fail(ErrorCode::layout, Text() << "download: elements must be packed, found them padded in "
                                       << TensorType{tensor.dl()})};
  }
  const TabiContextEx2 abi = to_abi(context);
  StreamUses uses(&abi.base);
  if (TabiError* error = uses.add(Access::cell(tensor).raw(), false)) return Failure{error};
  return copy_of(context, tensor.dl(), cpu());
}

}  // namespace tabi::inline v3
