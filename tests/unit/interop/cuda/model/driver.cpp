// The model's streams and events, as libcuda.so.1. It needs none of CUDA's headers.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "model.hpp"

namespace test {

Model cuda;

namespace {

enum : std::uint16_t { no_context = 201, not_in_capture = 900, capture_implicit = 906 };

struct Event {
  Model::Stream* stream;
  std::size_t position;
};

std::uintptr_t number(void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

void advance(Model::Stream& stream, std::size_t position) {
  while (stream.done < position) {
    const Model::Work work = std::move(stream.work.front());
    stream.work.pop_front();
    ++stream.done;
    work();
  }
}

}  // namespace

Model::Stream& Model::stream(void* handle) {
  Stream& found = streams[number(handle) > 1 ? handle : nullptr];
  if (found.is_destroyed) {
    static_cast<void>(std::fputs("a stream was used after it was destroyed\n", stderr));
    std::abort();
  }
  return found;
}

int Model::add(void* handle, Work work) {
  Stream& own = stream(handle);
  own.capture ? own.capture->work.push_back(std::move(work)) : own.work.push_back(std::move(work));
  return 0;
}

int Model::finish(void* handle) {
  note("synchronize", handle);
  Stream& own = stream(handle);
  if (own.capture || check_mode(handle) != 0) return not_in_capture;
  return advance(own, own.done + own.work.size()), 0;
}

int Model::check_mode(void* handle) {
  const bool is_outside = !stream(handle).capture;
  for (const auto& [other, each] : streams) {
    if (each.capture && capture_mode == 0 && is_outside) is_capture_ruined = true;
  }
  return is_capture_ruined ? not_in_capture : 0;
}

void Model::note(const std::string& call, void* handle) {
  const char* const names[] = {"legacy", "legacy", "per-thread"};
  calls.push_back(call + ' ' + (number(handle) < 3 ? names[number(handle)] : "own"));
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

int cuGetErrorName(int /*status*/, const char** name) { return *name = "CUDA_ERROR_MODELLED", 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, ordinal < 2 ? 0 : 101; }
int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) { return *bytes = gpu_bytes, 0; }

int cuDevicePrimaryCtxGetState(int device, unsigned* /*flags*/, int* active) {
  return *active = cuda.primary.at(static_cast<std::size_t>(device)).active ? 1 : 0, 0;
}
int cuDevicePrimaryCtxRetain(void** context, int device) {
  Model::Context& primary = cuda.primary.at(static_cast<std::size_t>(device));
  return primary.active = true, *context = &primary, 0;
}
int cuDevicePrimaryCtxRelease_v2(int /*device*/) { return 0; }
int cuCtxGetCurrent(void** context) { return *context = cuda.current, 0; }
int cuCtxSetCurrent(void* context) {
  return cuda.current = static_cast<Model::Context*>(context), 0;
}

int cuCtxSynchronize() {
  if (cuda.current == nullptr) return no_context;
  cuda.calls.push_back("synchronize GPU " + std::to_string(cuda.current->device));
  for (auto& [handle, stream] : cuda.streams) advance(stream, stream.done + stream.work.size());
  return 0;
}
int cuStreamSynchronize(void* stream) { return cuda.finish(stream); }

int cuStreamIsCapturing(void* stream, int* status) {
  *status = cuda.stream(stream).capture ? 1 : 0;
  for (const auto& [handle, other] : cuda.streams) {
    if (number(stream) <= 1 && other.capture && other.blocks_legacy) return capture_implicit;
  }
  return 0;
}

int cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, cuda.capture_mode), 0; }

int cuEventCreate(void** event, unsigned /*flags*/) {
  if (cuda.current == nullptr) return no_context;
  return ++cuda.live_events, *event = new Event{}, 0;
}
int cuEventDestroy_v2(void* event) {
  return --cuda.live_events, delete static_cast<Event*>(event), 0;
}
// The model has no events within a capture.
int cuEventRecord(void* event, void* stream) {
  cuda.note("record", stream);
  Model::Stream& own = cuda.stream(stream);
  *static_cast<Event*>(event) = {&own, own.done + own.work.size()};
  return own.capture ? not_in_capture : 0;
}
int cuStreamWaitEvent(void* stream, void* event, unsigned /*flags*/) {
  cuda.note("wait", stream);
  if (cuda.stream(stream).capture) return not_in_capture;
  return cuda.add(stream, [at = *static_cast<Event*>(event)] { advance(*at.stream, at.position); });
}

int cuMemcpyAsync(void* to, const void* from, std::size_t bytes, void* stream) {
  return cuda.add(stream, [=] { std::memcpy(to, from, bytes); });
}
int cuStreamDestroy_v2(void* stream) { return cuda.stream(stream).is_destroyed = true, 0; }

// For tests in Python: how many calls have ordered streams or waited for one, and a new start.
std::size_t model_calls() { return cuda.calls.size(); }
void model_reset() { cuda = {}; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace test
