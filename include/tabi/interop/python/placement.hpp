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

  // For a tensor off the host. `object` is null, or where it came from, and outlives the call.
  TABI_OUTLINE TabiError* add(const TabiValue& tensor, const Framework& framework, PyObject* object,
                              Slot slot, const Path& path) {
    const DLDevice device = tensor.as.tensor->device;
    if (!is_set(device_)) {
      device_ = device;
      if (!remember(path.trail, first_)) return no_memory();
    }
    if (!same_device(device, device_)) return refuse_second(tensor, slot, path);
    offer(framework, true);
    const bool at_home = framework.table != nullptr && framework.table == framework_.table;
    if (object == nullptr || (at_home && !has_stream_)) return nullptr;
    auto* guest = arena_.take<Guest>();
    if (guest == nullptr) return no_memory();
    *guest = {object, framework.table, nullptr, std::exchange(guests_, guest)};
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

 private:
  // A tensor whose producer may be working on another stream than the call's.
  struct Guest {
    PyObject* object;
    const ExchangeTable* table;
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

  static bool ask_stream(const ExchangeTable* table, DLDevice device, void*& stream) {
    return table == nullptr ||
           table->current_stream(device.device_type, device.device_id, &stream) == 0;
  }

  TABI_OUTLINE TabiError* order(TabiContext& context) const {
    const DLDevice device = context.device;
    if (context.stream == nullptr && !ask_stream(framework_.table, device, context.stream)) {
      return fail(ErrorCode::failed,
                  Text() << "the framework gave no current stream for " << DeviceName{device});
    }
    // DLPack numbers the streams of these two only.
    if (device.device_type != kDLCUDA && device.device_type != kDLROCM) return nullptr;
    for (const Guest* guest = guests_; guest != nullptr; guest = guest->next) {
      if (!join(*guest, context)) {
        return refuse_at(ErrorCode::device, Text() << Path{"args", guest->trail},
                         Text() << "must be made ready on the call's stream");
      }
    }
    return nullptr;
  }

  // Has the producer make the call's stream wait for its own. One with no table has done that for
  // the default stream already.
  static bool join(const Guest& guest, const TabiContext& context) {
    void* own = nullptr;
    if (!ask_stream(guest.table, context.device, own)) return false;
    if (own == context.stream) return true;
    const Object stream(context.stream != nullptr ? PyLong_FromVoidPtr(context.stream)
                                                  : Py_NewRef(Py_None));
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

}  // namespace py
}  // namespace tabi::inline v3::detail
