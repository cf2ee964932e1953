// The allocator for CUDA. It launches a kernel, so it exists only where a CUDA compiler reads this.
#pragma once

#ifdef __CUDACC__

#include <cuda_runtime.h>

#include "tabi/impl/convert/loss.hpp"
#include "tabi/interop/cuda/kernels.hpp"
#include "tabi/interop/cuda/memory.hpp"
#include "tabi/interop/cuda/stream.hpp"
#include "tabi/interop/cuda/transfer.hpp"

namespace tabi::inline v3 {

/// Allocates, copies and converts in the order of the context's stream. A tensor knows that stream,
/// which must outlive it. A call on another stream waits for it, and the tensor is freed after all
/// such calls. The allocator has no state, and its tensors may outlive it. It exists only in a file
/// that a CUDA compiler builds, but any file can use a `Context` that points to it.
class CudaAllocator : public Allocator {
 public:
  Result<Tensor> allocate(const Context& context, const DLTensor& like,
                          std::size_t alignment) const override {
    using namespace detail;
    if (like.device.device_type != kDLCPU) return new_cuda_tensor(like, alignment, context);
    Cell made;
    if (TabiError* error = detail::allocate(made, Context{}, like, alignment))
      return Failure{error};
    return Access::make<Tensor>(std::move(made));
  }

  /// Takes any strides. It waits for the stream if the host can read either tensor. Fails with
  /// `unsupported` between two GPUs, or into packed elements with strides on a GPU.
  Result<void> copy(const Context& context, const DLTensor& from,
                    const DLTensor& to) const override {
    using namespace detail;
    const DLDevice gpu = from.device.device_type == kDLCUDA ? from.device : to.device;
    const bool crosses = !same_device(from.device, to.device);
    if (gpu.device_type != kDLCUDA ||
        (crosses && !host_can_read(from.device) && !host_can_read(to.device))) {
      return Allocator::copy(context, from, to);
    }
    if (element_count(from) == 0) return {};
    const CurrentDevice current(gpu);
    if (TabiError* error = current.error()) return Failure{error};
    return Failure{crosses ? copy_across(context, from, to) : copy_within(context, from, to)};
  }

  /// Waits for the stream only if the cast could refuse a value.
  Result<i64> convert(const Context& context, const DLTensor& from,
                      const DLTensor& to) const override {
    using namespace detail;
    if (from.device.device_type != kDLCUDA) return Allocator::convert(context, from, to);
    if (element_count(from) == 0) return -1;
    const CurrentDevice current(from.device);
    if (TabiError* error = current.error()) return Failure{error};
    cudaStream_t stream = explicit_stream(context);
    if (!may_refuse(from.dtype, to.dtype)) {
      if (TabiError* error = CastLaunch(from, to, nullptr, stream).run()) return Failure{error};
      return -1;
    }

    const char* const what = "a cast that checks its elements";
    if (TabiError* error = refuse_capture(stream, what)) return Failure{error};
    const Result<Tensor> word =
        new_cuda_tensor(blank_tensor(from.device, dtype_of<i64>, {}), 1, context);
    if (!word) return word.error();
    // All ones is above every index while unsigned, and -1 once signed.
    i64 refused = -1;
    TabiError* error =
        cuda_error(cudaMemsetAsync(word->data(), 0xff, sizeof refused, stream), what);
    if (error == nullptr) error = CastLaunch(from, to, word->data(), stream).run();
    if (error == nullptr)
      error = copy_and_wait(&refused, word->data(), sizeof refused, stream, what);
    if (error != nullptr) return Failure{error};
    return refused;
  }

 private:
  static std::size_t size_of(const DLTensor& t) {
    return static_cast<std::size_t>(detail::byte_count(t, 0));
  }

  static TabiError* copy_and_wait(void* to, const void* from, std::size_t bytes,
                                  cudaStream_t stream, const char* what) {
    const cudaError_t status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
    return detail::cuda_error(status == cudaSuccess ? cudaStreamSynchronize(stream) : status, what);
  }

  static TabiError* copy_within(const Context& context, const DLTensor& from, const DLTensor& to) {
    using namespace detail;
    cudaStream_t stream = explicit_stream(context);
    if (is_row_major(from) && is_row_major(to)) {
      return cuda_error(cudaMemcpyAsync(address_of(to), address_of(from), size_of(from),
                                        cudaMemcpyDeviceToDevice, stream),
                        "copying on the GPU");
    }
    if (is_packed(to.dtype) && !is_row_major(to)) {
      return fail(
          ErrorCode::unsupported,
          Text() << "copying on the GPU: packed elements need a row-major target, found strides "
                 << Numbers{to.strides, to.ndim} << " in " << TensorType{to});
    }
    return CastLaunch(from, to, nullptr, stream).run();
  }

  // Only row-major bytes cross, so each side may need a copy of its own.
  TabiError* copy_across(const Context& context, const DLTensor& from, const DLTensor& to) const {
    using namespace detail;
    const char* const what = "a copy between the host and the GPU";
    cudaStream_t stream = explicit_stream(context);
    if (TabiError* error = refuse_capture(stream, what)) return error;
    if (is_row_major(from) && is_row_major(to)) {
      return copy_and_wait(address_of(to), address_of(from), size_of(from), stream, what);
    }
    const DLTensor& strided = is_row_major(from) ? to : from;
    const DLDevice place = host_can_read(strided.device) ? cpu() : strided.device;
    const Result<Tensor> dense = allocate(context, blank_like(place, from), host_alignment);
    if (!dense) return failure_of(dense).error;
    // Earlier work on the stream may still be writing pinned or managed memory.
    if (host_can_read(from.device)) {
      if (TabiError* error = cuda_error(cudaStreamSynchronize(stream), what)) return error;
    }
    const Context own{context.device, context.stream, this};
    if (TabiError* error = copy_tensor(own, from, dense->dl())) return error;
    return copy_tensor(own, dense->dl(), to);
  }
};

}  // namespace tabi::inline v3

#endif
