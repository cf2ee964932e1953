// Tensors in CUDA's three kinds of memory.
#pragma once

#include <cuda_runtime_api.h>

#include <initializer_list>
#include <new>
#include <span>

#include "tabi/core/tensor.hpp"
#include "tabi/interop/cuda/stream.hpp"

namespace tabi::inline v3 {
namespace detail {

struct CudaBlock {
  // Where a GPU's own memory comes from.
  enum class Source : u8 { pool, graph, plain };

  void* data;
  DLDevice device;
  cudaStream_t stream;
  Source source = Source::plain;
};

inline TabiError* allocation_error(cudaError_t status, const DLTensor& like) {
  if (status == cudaSuccess) return nullptr;
  return cuda_failure(status, (Text() << "allocating " << TensorType{like}).view());
}

// The block's GPU is the current one.
inline TabiError* allocate_on_gpu(CudaBlock& block, size_t bytes, const DLTensor& like) {
  int has_pools = 0;
  const cudaError_t status =
      cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, block.device.device_id);
  if (status != cudaSuccess) return allocation_error(status, like);
  const bool capturing = is_capturing(block.stream);
  if (has_pools != 0) {
    block.source = capturing ? CudaBlock::Source::graph : CudaBlock::Source::pool;
    return allocation_error(cudaMallocAsync(&block.data, bytes, block.stream), like);
  }
  if (!capturing) return allocation_error(cudaMalloc(&block.data, bytes), like);
  return fail(
      ErrorCode::device,
      Text() << "allocating " << TensorType{like}
             << ": a GPU without memory pools cannot do that while a CUDA graph is captured");
}

inline cudaError_t free_on_gpu(const CudaBlock& block) {
  // The legacy stream is that of the current device.
  const CurrentDevice current(block.device);
  if (current.status() != cudaSuccess) return current.status();
  // A graph can free only a graph's memory, and may have been given this block to read.
  if (block.source != CudaBlock::Source::graph && is_capturing(block.stream)) {
    warn(Text() << "a tensor on " << DeviceName{block.device}
                << " was dropped during a CUDA graph's capture that it was made before, so its "
                   "memory is never freed; keep it until the capture has ended");
    return cudaSuccess;
  }
  if (block.source != CudaBlock::Source::plain) return cudaFreeAsync(block.data, block.stream);
  // cudaFree does not promise to wait.
  forget_status(cudaStreamSynchronize(block.stream));
  return cudaFree(block.data);
}

inline void free_cuda_block(void* owner) {
  const CudaBlock block = *static_cast<CudaBlock*>(owner);
  delete static_cast<CudaBlock*>(owner);
  if (block.device.device_type == kDLCUDAHost) {
    forget_status(cudaFreeHost(block.data));
  } else if (block.device.device_type == kDLCUDAManaged) {
    forget_status(cudaFree(block.data));
  } else {
    forget_status(free_on_gpu(block));
  }
}

// A GPU's own memory is allocated and freed in the order of `stream`, which is not null.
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
  TabiError* error = allocation_error(current.status(), like);
  if (type == kDLCUDAHost) {
    error = allocation_error(cudaHostAlloc(&block->data, bytes, cudaHostAllocPortable), like);
  } else if (type == kDLCUDAManaged) {
    error = allocation_error(cudaMallocManaged(&block->data, bytes, cudaMemAttachGlobal), like);
  } else if (error == nullptr) {
    error = allocate_on_gpu(*block, bytes, like);
  }
  if (error != nullptr) {
    delete block;
    return Failure{error};
  }
  made.data = block->data;
  if (slack != 0) made.byte_offset = alignment - misalignment(made, alignment);
  return Tensor::adopt(made, block, free_cuda_block);
}

}  // namespace detail

/// Allocates uninitialised, row-major, page-locked host memory. Do not make or drop such a tensor
/// while a CUDA graph is being captured.
inline Result<Tensor> empty_pinned(DType dtype, std::span<const i64> shape) {
  return detail::new_cuda_tensor(detail::blank_tensor({kDLCUDAHost, 0}, dtype, shape), 1, nullptr);
}
inline Result<Tensor> empty_pinned(DType dtype, std::initializer_list<i64> shape) {
  return empty_pinned(dtype, std::span(shape.begin(), shape.size()));
}

/// Allocates uninitialised, row-major managed memory, which suits both a host array and a `Cuda`
/// one. Do not make or drop such a tensor while a CUDA graph is being captured.
inline Result<Tensor> empty_managed(DType dtype, std::span<const i64> shape) {
  return detail::new_cuda_tensor(detail::blank_tensor({kDLCUDAManaged, 0}, dtype, shape), 1,
                                 nullptr);
}
inline Result<Tensor> empty_managed(DType dtype, std::initializer_list<i64> shape) {
  return empty_managed(dtype, std::span(shape.begin(), shape.size()));
}

}  // namespace tabi::inline v3
