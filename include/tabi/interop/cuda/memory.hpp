// Tensors in CUDA's three kinds of memory.
#pragma once

#include <cuda_runtime_api.h>

#include <initializer_list>
#include <new>
#include <span>

#include "tabi/core/tensor.hpp"
#include "tabi/interop/cuda/stream.hpp"

namespace tabi::inline v2 {
namespace detail {

struct CudaBlock {
  void* data;
  DLDevice device;
  cudaStream_t stream;
};

inline void free_cuda_block(void* owner) {
  const CudaBlock block = *static_cast<CudaBlock*>(owner);
  delete static_cast<CudaBlock*>(owner);
  if (block.device.device_type == kDLCUDAHost) {
    forget_status(cudaFreeHost(block.data));
  } else if (block.device.device_type == kDLCUDAManaged) {
    forget_status(cudaFree(block.data));
  } else {
    // A null stream is that of the current device.
    const CurrentDevice current(block.device);
    forget_status(current.status() == cudaSuccess ? cudaFreeAsync(block.data, block.stream)
                                                  : current.status());
  }
}

// A GPU's own memory is allocated and freed in the order of `stream`.
inline Result<Tensor> new_cuda_tensor(const DLTensor& like, size_t alignment, cudaStream_t stream) {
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
  auto* block = new (std::nothrow) CudaBlock{nullptr, like.device, stream};
  if (block == nullptr) return Failure{no_memory()};
  const CurrentDevice current(like.device);
  cudaError_t status = current.status();
  if (type == kDLCUDAHost) {
    status = cudaHostAlloc(&block->data, bytes, cudaHostAllocPortable);
  } else if (type == kDLCUDAManaged) {
    status = cudaMallocManaged(&block->data, bytes, cudaMemAttachGlobal);
  } else if (status == cudaSuccess) {
    status = cudaMallocAsync(&block->data, bytes, stream);
  }
  if (status != cudaSuccess) {
    delete block;
    return Failure{cuda_failure(status, (Text() << "allocating " << TensorType{like}).view())};
  }
  made.data = block->data;
  if (slack != 0) made.byte_offset = alignment - misalignment(made, alignment);
  return Tensor::adopt(made, block, free_cuda_block);
}

}  // namespace detail

// Uninitialised, row-major, page-locked host memory.
inline Result<Tensor> empty_pinned(DType dtype, std::span<const i64> shape) {
  return detail::new_cuda_tensor(detail::blank_tensor({kDLCUDAHost, 0}, dtype, shape), 1, nullptr);
}
inline Result<Tensor> empty_pinned(DType dtype, std::initializer_list<i64> shape) {
  return empty_pinned(dtype, std::span(shape.begin(), shape.size()));
}

// Uninitialised, row-major memory that suits both host and Cuda slots.
inline Result<Tensor> empty_managed(DType dtype, std::span<const i64> shape) {
  return detail::new_cuda_tensor(detail::blank_tensor({kDLCUDAManaged, 0}, dtype, shape), 1,
                                 nullptr);
}
inline Result<Tensor> empty_managed(DType dtype, std::initializer_list<i64> shape) {
  return empty_managed(dtype, std::span(shape.begin(), shape.size()));
}

}  // namespace tabi::inline v2
