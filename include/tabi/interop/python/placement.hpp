// The device, stream and framework of a call, as its arguments decide them.
#pragma once

#include <utility>

#include "tabi/check/path.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/interop/python/importer.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class Placement {
 public:
  explicit Placement(Arena& arena) : arena_(arena) {}

  const Framework& framework() const { return framework_; }
  DLDevice device() const { return is_set(device_) ? device_ : cpu(); }

  // Before any tensor, for a call whose stream need not be its framework's.
  void note_stream(const void* stream) { has_stream_ = stream != nullptr; }

  // A framework with a tensor off the host comes before any without. Among equals the first wins.
  TABI_INLINE void offer(const Framework& framework, bool off_host) {
    const int rank = framework.rank() + (off_host && framework.rank() != 0 ? 2 : 0);
    if (rank <= rank_) return;
    rank_ = rank;
    framework_ = framework;
  }

  // The same for an array of JAX's, where one that is committed to a device decides.
  void offer_jax(const Framework& framework) {
    if (framework_.kind == Framework::Kind::jax && framework.kind == Framework::Kind::committed_jax)
      framework_ = framework;
    offer(framework, false);
  }

  // For a tensor off the host, or in managed memory that a GPU is to use. `object` is null, or
  // where it came from, and outlives the call.
  TABI_OUTLINE TabiError* add(const TabiValue& tensor, const Framework& framework, PyObject* object,
                              Slot slot, const Path& path) {
    DLDevice device = tensor.as.tensor->device;
    if (device.device_type == kDLCUDAManaged)
      device = is_set(device_) ? device_ : DLDevice{kDLCUDA, device.device_id};
    if (!is_set(device_)) {
      device_ = device;
      if (!remember(path.trail, first_)) return no_memory();
    }
    if (!same_device(device, device_)) return refuse_second(tensor, slot, path);
    offer(framework, true);
    // Only a framework with a table is sure to stay the call's.
    const bool at_home = framework.table != nullptr && framework.table == framework_.table;
    if (object == nullptr || (at_home && !has_stream_)) return nullptr;
    auto* guest = arena_.take<Guest>();
    if (guest == nullptr) return no_memory();
    const bool is_written = slot.node != nullptr && slot->options.writable;
    *guest = {object, framework, nullptr, is_written, nullptr, std::exchange(guests_, guest)};
    return remember(path.trail, guest->trail) ? nullptr : no_memory();
  }

  // The same for one of a framework with a table. False if `add` must look at it.
  bool add_fast(DLDevice device, const Framework& framework) {
    if (is_set(device_)) return same_device(device, device_) && framework.table == framework_.table;
    device_ = device;
    offer(framework, true);
    return true;
  }

  // Fills in the device and the stream, unless they are set. An exception may be set beside the
  // error, as its cause.
  TABI_INLINE TabiError* settle(TabiContext& context) const {
    if (!is_set(context.device)) context.device = device_;
    return !is_set(context.device) || host_can_read(context.device) ? nullptr : order(context);
  }

  // After the call, even one that failed: each guest's own stream waits for it. So its framework
  // sees what was written, and does not use the memory again too soon.
  TabiError* finish(const TabiContext& context) const {
    TabiError* error = nullptr;
    void* last = context.stream;
    for (const Guest* guest = guests_; guest != nullptr && error == nullptr; guest = guest->next) {
      if (std::exchange(last, guest->stream) != guest->stream)
        error = join_streams(context.device, guest->stream, context.stream);
    }
    return error;
  }

  // Whether each tensor off the host is sure to be on this framework's stream.
  bool has_only(const Framework& framework) const {
    const auto agrees = [&framework](const Framework& other) {
      return other.table == framework.table && package_of(other) == package_of(framework);
    };
    const Guest* guest = guests_;
    while (guest != nullptr && agrees(guest->framework)) guest = guest->next;
    return guest == nullptr && (rank_ <= 2 || agrees(framework_));
  }

 private:
  // A tensor whose producer may be working on another stream than the call's.
  struct Guest {
    PyObject* object;
    Framework framework;
    void* stream;  // its own
    bool is_written;
    const Trail* trail;
    Guest* next;
  };

  bool remember(const Trail* trail, const Trail*& copy) {
    for (const Trail** link = &copy; trail != nullptr; trail = trail->outer) {
      auto* step = arena_.take<Trail>();
      if (step == nullptr) return false;
      *step = *trail;
      *std::exchange(link, &step->outer) = step;
    }
    return true;
  }

  TABI_OUTLINE TabiError* order(TabiContext& context) const {
    const DLDevice device = context.device;
    if (context.stream == nullptr && !ask_stream(framework_, device, context.stream))
      return no_stream(device);
    // DLPack numbers the streams of these two only.
    if (device.device_type != kDLCUDA && device.device_type != kDLROCM) return nullptr;
    for (Guest* guest = guests_; guest != nullptr; guest = guest->next) {
      if (!join(*guest, context)) {
        return refuse_at(ErrorCode::device, Text() << Path{"args", guest->trail},
                         Text() << "must be made ready on the call's stream");
      }
      // Only on CUDA can tabi have that stream wait for the write.
      if (device.device_type == kDLROCM && guest->is_written && guest->stream != context.stream) {
        return refuse_at(
            ErrorCode::device, Text() << Path{"args", guest->trail},
            Text() << "must be on the call's stream to be written under ROCm, found it "
                      "on another framework's");
      }
    }
    return nullptr;
  }

  // Has the producer make the call's stream wait for its own. One that cannot say which that is has
  // done so for the default stream already.
  static bool join(Guest& guest, const TabiContext& context) {
    if (!ask_stream(guest.framework, context.device, guest.stream)) return false;
    if (same_stream(guest.stream, context.stream)) return true;
    const Object stream = stream_argument(context.device, context.stream);
    return stream && ask_for_capsule(guest.object, stream.get());
  }

  // The Checker does not look inside an Any, and would not know where the device came from.
  TABI_COLD TabiError* refuse_second(const TabiValue& tensor, Slot slot, const Path& path) const {
    Text cause;
    cause << "device must be " << DeviceName{device_} << " as in " << Path{path.label, first_}
          << ", found " << DeviceName{tensor.as.tensor->device};
    return slot.node != nullptr
               ? refuse_value(ErrorCode::device, Text() << path, cause, slot, tensor)
               : refuse_at(ErrorCode::device, Text() << path, cause);
  }

  Arena& arena_;
  Framework framework_;
  int rank_ = 0;
  bool has_stream_ = false;
  DLDevice device_{};
  const Trail* first_ = nullptr;
  Guest* guests_ = nullptr;
};

// Has the tensors on a GPU that a call leaves behind know its stream, if they know none.
class StreamNoter {
 public:
  StreamNoter(const Framework& framework, const TabiContext& context)
      : needs_keeper_(framework.kind == Framework::Kind::cupy), stream_(context.stream) {}

  // False with an exception.
  TABI_OUTLINE bool note(TabiValue& cell, Depth depth = Walk()) {
    if (cell.kind == TABI_TENSOR) {
      const DLDevice device = cell.as.tensor->device;
      if (device.device_type == kDLCUDA && needs_keeper_ && !keeper_) {
        keeper_ = run_gpu_script("stream_object", "(i)", device.device_id);
        if (!keeper_) return false;
      }
      return Importer::note_stream(cell, stream_, keeper_.get());
    }
    if (!is_container(cell) || !is_counted(cell) || !depth.admits(cell.as.list->size) ||
        (!can_change(cell) && !is_unique(tabi_object_of(&cell))))
      return true;
    for (size_t i = 0; i < cell.as.list->size; ++i) {
      if (!note(cell.as.list->items[i], depth.inner())) return false;
    }
    return true;
  }

 private:
  bool needs_keeper_;  // a stream of CuPy's ends with its object
  void* stream_;
  Object keeper_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
