// An I/O binding that lasts from call to call, so that a buffer which comes again is not bound
// again.
#pragma once

#include <vector>

#include "tabi/engines/onnxruntime/session.hpp"

namespace tabi::inline v3::detail {

// What one name is bound to. It never owns the memory, and reads it only in a call that passes it.
class BoundBuffer {
 public:
  bool is_bound() const { return state_ != State::unbound; }
  // For an output: bound to a device alone, on which the session allocates.
  bool is_open_on(const OrtMemoryInfo* place) const {
    return state_ == State::other && data_ == place;
  }

  TABI_INLINE bool is(const DLTensor& t) const {
    return state_ == State::buffer && data_ == address_of(t) && type_ == rank_and_type(t) &&
           same_device(device_, t.device) &&
           for_all(shape_.size(), [&](size_t i) { return shape_[i] == t.shape[i]; });
  }

  void set(const DLTensor& t) {
    shape_.assign(t.shape, t.shape + t.ndim);
    state_ = State::buffer;
    data_ = address_of(t);
    type_ = rank_and_type(t);
    device_ = t.device;
  }
  void set_other(const OrtMemoryInfo* place = nullptr) {
    state_ = State::other;
    data_ = place;
  }

 private:
  enum class State : u8 { unbound, buffer, other };

  State state_ = State::unbound;
  const void* data_ = nullptr;
  u64 type_ = 0;
  DLDevice device_{};
  std::vector<i64> shape_;
};

struct OrtBinding {
  OrtBinding(const OrtModel& model, size_t output_count)
      : io(*model.session), inputs(model.ports.inputs.size()), outputs(output_count) {}

  Ort::IoBinding io;
  std::vector<BoundBuffer> inputs;
  std::vector<BoundBuffer> outputs;
};

}  // namespace tabi::inline v3::detail
