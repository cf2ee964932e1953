// CUDA's streams and memory. Opt-in: link tabi::cuda. CudaAllocator needs a CUDA compiler, and the
// rest does not. docs/cuda.md is the guide.
#pragma once

#include "tabi/interop/cuda/allocator.hpp"  // IWYU pragma: export
#include "tabi/interop/cuda/memory.hpp"     // IWYU pragma: export
#include "tabi/interop/cuda/stream.hpp"     // IWYU pragma: export
#include "tabi/interop/cuda/transfer.hpp"   // IWYU pragma: export
