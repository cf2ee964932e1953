#pragma once

#include <cuda_runtime_api.h>

#include <tabi/core/context.hpp>

namespace test {

// What a file that is compiled for per-thread default streams gets from tabi.
namespace per_thread {
cudaStream_t stream_of(const tabi::Context& context);
cudaStream_t launch_stream(const tabi::Context& context);
bool wait_for_null(const tabi::Context& context);
}  // namespace per_thread

// The same type in both kinds of file, so that a template's instances could be mixed up.
struct Launch {
  void operator()(cudaStream_t stream) { seen = stream; }
  cudaStream_t seen = cudaStreamPerThread;
};

}  // namespace test
