#pragma once

#include <bit>
#include <cstddef>

#include "tabi/core/context.hpp"

namespace tabi::inline v3 {

/// Stops the calls whose `Context` points to it, which then fail with `cancelled`. It stays
/// cancelled, so use a new one for each request. Any thread may call its functions at any time. No
/// call starts once it is cancelled, and docs/serving.md says which engines also stop in the middle
/// of one.
class Cancellation : public TabiCancellation {
 public:
  Cancellation() : TabiCancellation{sizeof(TabiCancellation), poll} {}
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation() = default;

  /// Takes no lock, so a signal handler may call it too.
  void cancel() noexcept { detail::atomic_swap(cancelled_, 1); }

  /// Cancels at `deadline`, which is a `std::chrono::time_point` of any clock. It replaces any
  /// earlier deadline.
  template <class TimePoint>
  void cancel_at(TimePoint deadline) noexcept {
    const Now now = [] { return seconds_of(TimePoint::clock::now()); };
    detail::atomic_swap(deadline_, no_deadline);
    detail::atomic_swap(now_, reinterpret_cast<std::size_t>(now));
    detail::atomic_swap(deadline_, std::bit_cast<u64>(seconds_of(deadline)));
  }

  /// Whether `cancel` has been called or the deadline has passed.
  bool cancelled() const noexcept {
    using detail::atomic_read;
    if (atomic_read(cancelled_) != 0) return true;
    const u64 deadline = atomic_read(deadline_);
    if (deadline == no_deadline) return false;
    const auto now = reinterpret_cast<Now>(atomic_read(now_));  // NOLINT(*-no-int-to-ptr)
    // If the deadline has changed meanwhile, the clock may be that of the new one.
    if (now() < std::bit_cast<f64>(deadline) || atomic_read(deadline_) != deadline) return false;
    detail::atomic_swap(cancelled_, 1);
    return true;
  }

 private:
  using Now = f64 (*)();
  TABI_HIDDEN static constexpr u64 no_deadline = ~u64{0};

  // By its members alone, which spares every user's file the cost of <chrono>.
  template <class TimePoint>
  static f64 seconds_of(TimePoint time) {
    using Period = typename TimePoint::period;
    return static_cast<f64>(time.time_since_epoch().count()) * Period::num / Period::den;
  }

  static int poll(const TabiCancellation* self) {
    return static_cast<const Cancellation*>(self)->cancelled() ? 1 : 0;
  }

  mutable u64 cancelled_ = 0;
  u64 deadline_ = no_deadline;  // the bits of its seconds
  std::size_t now_ = 0;
};

}  // namespace tabi::inline v3
