#include "model.hpp"

#include <cstddef>
#include <string_view>
#include <utility>

namespace {

using test::cuda;
using test::Model;

cudaError_t finish(cudaError_t status) {
  if (status != cudaSuccess) cuda.last_error = status;
  return status;
}

// `null` is what the entry point takes a null stream for.
cudaError_t note(const std::string& call, cudaStream_t stream, const char* null = "legacy") {
  const char* name = stream == cudaStreamLegacy ? "legacy" : "own";
  cuda.calls.push_back(call + ' ' + (stream != nullptr ? name : null));
  return cudaSuccess;
}

int get_context(void** context) { return *context = cuda.current, 0; }
int set_context(void* context) { return cuda.current = static_cast<Model::Context*>(context), 0; }
int get_device(int* device, int ordinal) { return *device = ordinal, 0; }
int get_primary_state(int device, unsigned* /*flags*/, int* active) {
  return *active = cuda.primary.at(static_cast<std::size_t>(device)).active ? 1 : 0, 0;
}

alignas(256) char memory[256];

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(cuda.last_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t status) {
  return status == cudaErrorInvalidValue ? "cudaErrorInvalidValue" : "cudaErrorOther";
}
const char* cudaGetErrorString(cudaError_t /*status*/) { return "as modelled"; }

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

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const std::string_view name = symbol;
  if (name == "cuCtxGetCurrent") *function = reinterpret_cast<void*>(get_context);
  if (name == "cuCtxSetCurrent") *function = reinterpret_cast<void*>(set_context);
  if (name == "cuDeviceGet") *function = reinterpret_cast<void*>(get_device);
  if (name == "cuDevicePrimaryCtxGetState") *function = reinterpret_cast<void*>(get_primary_state);
  return cudaSuccess;
}
cudaError_t cudaGetDriverEntryPointByVersion_ptsz(const char* symbol, void** function,
                                                  unsigned version, unsigned long long flags,
                                                  cudaDriverEntryPointQueryResult* result) {
  return cudaGetDriverEntryPointByVersion(symbol, function, version, flags, result);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* capture) {
  *capture = stream == cuda.captured ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  const bool implicit = stream == cudaStreamLegacy && cuda.captured != nullptr;
  return finish(implicit ? cudaErrorStreamCaptureImplicit : cudaSuccess);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return note("synchronize", stream); }

cudaError_t cudaMallocAsync(void** data, std::size_t /*size*/, cudaStream_t stream) {
  *data = memory;
  return cuda.has_pools ? note("allocate", stream) : finish(cudaErrorNotSupported);
}
cudaError_t cudaFreeAsync(void* /*data*/, cudaStream_t stream) { return note("free", stream); }
cudaError_t cudaMalloc(void** data, std::size_t /*size*/) {
  return *data = memory, cuda.calls.emplace_back("allocate"), cudaSuccess;
}
cudaError_t cudaFree(void* /*data*/) { return cuda.calls.emplace_back("free"), cudaSuccess; }
cudaError_t cudaHostAlloc(void** data, std::size_t size, unsigned /*flags*/) {
  return cudaMalloc(data, size);
}
cudaError_t cudaMallocManaged(void** data, std::size_t size, unsigned /*flags*/) {
  return cudaMalloc(data, size);
}
cudaError_t cudaFreeHost(void* data) { return cudaFree(data); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* /*event*/, unsigned /*flags*/) {
  return cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t stream) {
  return note("record", stream);
}
cudaError_t cudaEventRecord_ptsz(cudaEvent_t /*event*/, cudaStream_t stream) {
  return note("record", stream, "per-thread");
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t /*event*/, unsigned /*flags*/) {
  return note("wait", stream);
}
cudaError_t cudaStreamWaitEvent_ptsz(cudaStream_t stream, cudaEvent_t /*event*/,
                                     unsigned /*flags*/) {
  return note("wait", stream, "per-thread");
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
