// The same engine on a GPU. Its plugin lies over the CPU's, and each step is one CUDA graph.

#include <map>
#include <tabi/interop/cuda.hpp>

#include "../generate.hpp"

namespace engine {
namespace {

class Gpu final : public Device {
 public:
  Gpu() : Device({.device = {kDLCUDA, 0}}) {
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "the engine needs a GPU")
        .value();
    context.stream = stream;
    context.allocator = &allocator_;
  }

  Tensor place(const Tensor& weight) const override { return upload(context, weight).value(); }
  Tensor indices(i64 count) const override { return empty_managed(dtype_of<i32>, {count}).value(); }

  const f32* run(const std::vector<PreparedCall>& step, const Tensor& logits) override {
    Replay& replay = replays_[&step];
    if (replay.graph == nullptr)
      replay = {capture(step), empty_pinned(logits.dtype(), logits.shape()).value()};
    check_cuda(cudaGraphLaunch(replay.graph, cuda_stream(context))).value();
    copy(context, logits, replay.logits).value();  // which waits for the stream
    return static_cast<const f32*>(replay.logits.data());
  }

 private:
  // It lasts as long as the program.
  struct Replay {
    cudaGraphExec_t graph = nullptr;
    Tensor logits;
  };

  cudaGraphExec_t capture(const std::vector<PreparedCall>& step) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    check_cuda(cudaStreamBeginCapture(cuda_stream(context), cudaStreamCaptureModeGlobal)).value();
    for (const PreparedCall& call : step) call().value();
    check_cuda(cudaStreamEndCapture(cuda_stream(context), &graph)).value();
    check_cuda(cudaGraphInstantiate(&runnable, graph, 0)).value();
    check_cuda(cudaGraphDestroy(graph)).value();
    return runnable;
  }

  CudaAllocator allocator_;
  std::map<const void*, Replay> replays_;  // by step
};

}  // namespace
}  // namespace engine

int main(int argc, char** argv) try {
  using namespace engine;
  if (argc != 3 && argc < 6)
    throw Error("usage: engine_cuda CUDA_PLUGIN CPU_PLUGIN [FOLDER COUNT ID...]");
  const Module plugin =
      Module::merge({Module::load(argv[1]).value(), Module::load(argv[2]).value()}).value();
  Gpu gpu;
  generate(plugin, gpu, {argv + 3, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
