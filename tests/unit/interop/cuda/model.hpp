// A model of CUDA's runtime and driver, by the rules in their headers, which tests link in place of
// CUDA. It shows what tabi asks of CUDA, and nothing about a real GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <string>
#include <tabi/core/context.hpp>
#include <vector>

namespace test {

struct Model {
  struct Context {
    int device;
    bool active;
  };

  std::array<Context, 2> primary{{{0, false}, {1, false}}};
  Context* current = nullptr;
  cudaError_t last_error = cudaSuccess;
  bool has_pools = true;
  cudaStream_t captured = nullptr;  // a blocking stream, or none
  std::vector<std::string> calls;   // those on memory and streams
};

inline Model cuda;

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
