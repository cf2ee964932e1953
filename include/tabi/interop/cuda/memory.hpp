// Tensors in CUDA's three kinds of memory.
#pragma once

#include <cuda_runtime_api.h>

#include <initializer_list>
#include <memory>
#include <span>

#include "tabi/core/tensor.hpp"
#include "tabi/interop/cuda/pool.hpp"

namespace tabi::inline v3 {
namespace detail {

inline TabiError* allocation_error(cudaError_t status, const DLTensor& like) {
  if (status == cudaSuccess) return nullptr;
  Text what;
  what << "allocating " << TensorType{like};
  if (status != cudaErrorStreamCaptureUnsupported || like.device.device_type != kDLCUDA)
    return cuda_failure(status, what.view());
  return fail(ErrorCode::device,
              what << ": a GPU without memory pools cannot do that while a CUDA graph is captured");
}

// A GPU's own memory is allocated and freed in the order of the context's stream.
inline Result<Tensor> new_cuda_tensor(const DLTensor& like, size_t alignment,
                                      const Context& context) {
  if (const Defect defect = shape_defect(like); defect != Defect::none) {
    return Failure{refuse_tensor(defect, like)};
  }
  const DLDeviceType type = like.device.device_type;
  if (!cuda_can_read(like.device) && type != kDLCUDAHost) {
    return Failure{fail(ErrorCode::device, Text() << "CUDA cannot allocate " << TensorType{like})};
  }
  DLTensor made =
      blank_tensor(like.device, like.dtype, {like.shape, static_cast<size_t>(like.ndim)});
  if (element_count(like) == 0) return Tensor::adopt(made, nullptr, nullptr);

  constexpr size_t cuda_alignment = 256;
  const size_t slack = alignment > cuda_alignment ? alignment : 0;
  const size_t bytes = static_cast<size_t>(byte_count(like, 0)) + slack;
  const CurrentDevice current(like.device);
  cudaError_t status = current.status();
  void (*release)(void*) = GpuBlock::release;
  std::unique_ptr<GpuBlock> block;
  if (type == kDLCUDAHost) {
    status = cudaHostAlloc(&made.data, bytes, cudaHostAllocPortable);
    release = [](void* data) { forget_status(cudaFreeHost(data)); };
  } else if (type == kDLCUDAManaged) {
    status = cudaMallocManaged(&made.data, bytes, cudaMemAttachGlobal);
    release = [](void* data) { forget_status(cudaFree(data)); };
  } else if (status == cudaSuccess) {
    block = std::make_unique<GpuBlock>(like.device, context);
    status = block->allocate(bytes);
    made.data = block->data();
  }
  if (TabiError* error = allocation_error(status, like)) return Failure{error};
  if (slack != 0) made.byte_offset = alignment - misalignment(made, alignment);
  TabiStreamOrder* order = block ? block->order() : nullptr;
  TabiValue cell;
  if (TabiError* error =
          new_tensor(cell, made, 0, block ? block.release() : made.data, release, order))
    return Failure{error};
  return Access::make<Tensor>(Cell(cell));
}

}  // namespace detail

/// Allocates uninitialised, row-major, page-locked host memory. Do not make or drop such a tensor
/// while a CUDA graph is being captured.
inline Result<Tensor> empty_pinned(DType dtype, std::span<const i64> shape) {
  return detail::new_cuda_tensor(detail::blank_tensor({kDLCUDAHost, 0}, dtype, shape), 1, {});
}
inline Result<Tensor> empty_pinned(DType dtype, std::initializer_list<i64> shape) {
  return empty_pinned(dtype, std::span(shape.begin(), shape.size()));
}

/// Allocates uninitialised, row-major managed memory, which suits both a host array and a `Cuda`
/// one. Do not make or drop such a tensor while a CUDA graph is being captured.
inline Result<Tensor> empty_managed(DType dtype, std::span<const i64> shape) {
  return detail::new_cuda_tensor(detail::blank_tensor({kDLCUDAManaged, 0}, dtype, shape), 1, {});
}
inline Result<Tensor> empty_managed(DType dtype, std::initializer_list<i64> shape) {
  return empty_managed(dtype, std::span(shape.begin(), shape.size()));
}

}  // namespace tabi::inline v3
