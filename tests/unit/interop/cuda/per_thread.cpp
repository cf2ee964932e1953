// As nvcc's --default-stream per-thread would.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM

#include <tabi/interop/cuda/stream.hpp>

#include "per_thread.hpp"

namespace test::per_thread {

cudaStream_t stream_of(const tabi::Context& context) { return tabi::cuda_stream(context); }

cudaStream_t launch_stream(const tabi::Context& context) {
  Launch launch;
  tabi::on_cuda_stream(context, launch).value();
  return launch.seen;
}

bool wait_for_null(const tabi::Context& context) {
  return static_cast<bool>(tabi::wait_for_stream(context, nullptr));
}

}  // namespace test::per_thread
