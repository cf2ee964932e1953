// The model's runtime, on its driver.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstring>
#include <new>
#include <tabi/interop/cuda/driver.hpp>
#include <utility>

#include "model.hpp"

namespace {

using test::cuda;
using test::Model;

// tabi declares the driver's functions itself. Each parameter must be of the size and kind that
// CUDA's header has.
template <class... Ours, class... Theirs>
constexpr bool is_alike(int (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs)) && ...);  // NOLINT(bugprone-sizeof-expression)
}
#define ALIKE(member, symbol, ...) \
  static_assert(is_alike(decltype(tabi::detail::CudaDriver::member){}, &(symbol)));
TABI_CUDA_FUNCTIONS(ALIKE)
static_assert(CU_STREAM_CAPTURE_MODE_RELAXED == +tabi::detail::RelaxedCapture::relaxed);
static_assert(CU_EVENT_DISABLE_TIMING == 2 && CUDA_ERROR_STREAM_CAPTURE_IMPLICIT == 906);

cudaError_t finish(int status) {
  if (status != 0) cuda.last_error = status;
  return static_cast<cudaError_t>(status);
}

// Memory is never used again, so that what is read after its end shows.
cudaError_t allocate(void** data, std::size_t size) {
  if (size > test::gpu_bytes) return finish(cudaErrorMemoryAllocation);
  *data = std::memset(::operator new(size, std::align_val_t{256}), 0xab, size);
  return cuda.allocations[*data] = size, cudaSuccess;
}
void poison(void* data) {
  if (const auto entry = cuda.allocations.extract(data)) std::memset(data, 0xdd, entry.mapped());
}

Model::Graph& graph_in(void* handle) { return *static_cast<Model::Graph*>(handle); }
cudaStream_t or_per_thread(cudaStream_t stream) {
  return stream != nullptr ? stream : cudaStreamPerThread;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetLastError() {
  return static_cast<cudaError_t>(std::exchange(cuda.last_error, 0));
}
const char* cudaGetErrorName(cudaError_t status) {
  return status == cudaErrorInvalidValue ? "cudaErrorInvalidValue" : "cudaErrorOther";
}
const char* cudaGetErrorString(cudaError_t /*status*/) { return "as modelled"; }

// Devices

cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) {
  return *device = cuda.current != nullptr ? cuda.current->device : 0, cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  if (device > 1) return finish(cudaErrorInvalidDevice);
  cuda.current = &cuda.primary.at(static_cast<std::size_t>(device));
  return cuda.current->active = true, cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = cuda.has_pools ? 1 : 0;
  return finish(attribute == cudaDevAttrMemoryPoolsSupported ? cudaSuccess : cudaErrorInvalidValue);
}

// Streams and events

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  *stream = reinterpret_cast<cudaStream_t>(new char);
  return cuda.stream(*stream).blocks_legacy = flags != cudaStreamNonBlocking, cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return finish(cuStreamDestroy(stream)); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return finish(cuda.finish(stream)); }
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return cuda.stream(stream).work.empty() ? cudaSuccess : cudaErrorNotReady;
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* state) {
  return finish(cuda.add(stream, [=] { function(state); }));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if (cuda.current == nullptr) cudaSetDevice(0);
  return finish(cuEventCreate(event, flags));
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return finish(cuEventDestroy(event)); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return finish(cuEventRecord(event, stream));
}
cudaError_t cudaEventRecord_ptsz(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecord(event, or_per_thread(stream));
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return finish(cuStreamWaitEvent(stream, event, flags));
}
cudaError_t cudaStreamWaitEvent_ptsz(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return cudaStreamWaitEvent(or_per_thread(stream), event, flags);
}

// Memory

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  return *pool = reinterpret_cast<cudaMemPool_t>(&cuda), cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr name, void* value) {
  if (name == cudaMemPoolAttrReleaseThreshold) test::pool_keeps = *static_cast<cuuint64_t*>(value);
  return cudaSuccess;
}
cudaError_t cudaMallocFromPoolAsync(void** data, std::size_t size, cudaMemPool_t /*pool*/,
                                    cudaStream_t stream) {
  cuda.check_mode(stream);
  return cuda.note("allocate", stream), allocate(data, size);
}
cudaError_t cudaMallocAsync(void** data, std::size_t size, cudaStream_t stream) {
  return cuda.note("allocate from the default pool", stream), allocate(data, size);
}
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  cuda.check_mode(stream);
  return cuda.note("free", stream), finish(cuda.add(stream, [data] { poison(data); }));
}
cudaError_t cudaMalloc(void** data, std::size_t size) {
  return cuda.calls.emplace_back("allocate"), allocate(data, size);
}
cudaError_t cudaFree(void* data) {
  return cuda.calls.emplace_back("free"), poison(data), cudaSuccess;
}
cudaError_t cudaHostAlloc(void** data, std::size_t size, unsigned /*flags*/) {
  return cudaMalloc(data, size);
}
cudaError_t cudaMallocManaged(void** data, std::size_t size, unsigned /*flags*/) {
  return cudaMalloc(data, size);
}
cudaError_t cudaFreeHost(void* data) { return cudaFree(data); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return finish(cuda.add(stream, [=] { std::memcpy(to, from, size); }));
}
cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t size, cudaStream_t stream) {
  return finish(cuda.add(stream, [=] { std::memset(to, byte, size); }));
}

// Graphs

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return cuda.stream(stream).capture = std::make_unique<Model::Graph>(), cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = reinterpret_cast<cudaGraph_t>(cuda.stream(stream).capture.release());
  return std::exchange(cuda.is_capture_ruined, false) ? cudaErrorStreamCaptureInvalidated
                                                      : cudaSuccess;
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* capture) {
  CUstreamCaptureStatus found{};
  const CUresult status = cuStreamIsCapturing(stream, &found);
  return *capture = static_cast<cudaStreamCaptureStatus>(found), finish(status);
}
#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* capture,
                                     unsigned long long* /*id*/, cudaGraph_t* graph,
                                     const cudaGraphNode_t** /*nodes*/,
                                     const cudaGraphEdgeData** /*edges*/, std::size_t* /*count*/) {
#else
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* capture,
                                     unsigned long long* /*id*/, cudaGraph_t* graph,
                                     const cudaGraphNode_t** /*nodes*/, std::size_t* /*count*/) {
#endif
  *graph = reinterpret_cast<cudaGraph_t>(cuda.stream(stream).capture.get());
  return cudaStreamIsCapturing(stream, capture);
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* state, cudaHostFn_t destroy,
                                 unsigned /*count*/, unsigned /*flags*/) {
  *object = reinterpret_cast<cudaUserObject_t>(new std::shared_ptr<void>(state, destroy));
  return cudaSuccess;
}
cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object,
                                      unsigned /*count*/, unsigned flags) {
  auto* kept = reinterpret_cast<std::shared_ptr<void>*>(object);
  graph_in(graph).user_objects.push_back(*kept);
  if (flags == cudaGraphUserObjectMove) delete kept;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *runnable = reinterpret_cast<cudaGraphExec_t>(new Model::Graph(graph_in(graph)));
  return cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  return finish(cuda.add(stream, [graph = graph_in(runnable)] {
    for (const Model::Work& work : graph.work) work();
  }));
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete &graph_in(graph), cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) {
  return delete &graph_in(runnable), cudaSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
