// Stops the runs of an engine that must be told to, from another thread. That thread starts with
// the first run that can be cancelled, and looks at each one every millisecond.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "tabi/core/context.hpp"
#include "tabi/engines/model/process.hpp"

namespace tabi::inline v3::detail {

class WatchdogThread {
 public:
  WatchdogThread() = default;
  WatchdogThread(const WatchdogThread&) = delete;
  WatchdogThread& operator=(const WatchdogThread&) = delete;
  ~WatchdogThread() {
    if (!thread_.joinable()) return;
    {
      const std::lock_guard lock(mutex_);
      ending_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

  // Gives what `run()` does, or `cancelled` if that fails after `stop()`. Once the cancellation is
  // set, `stop()` runs again and again until `run` returns.
  template <class Run, class Stop>
  TabiError* watch(const TabiCancellation& cancellation, const Run& run, const Stop& stop) {
    Watch watch{&cancellation, &stop,
                [](const void* self) { (*static_cast<const Stop*>(self))(); }};
    add(watch);
    Ref<TabiError> error(guarded(run));
    const std::lock_guard lock(mutex_);
    std::erase(watches_, &watch);
    return error && watch.stopped ? cancelled() : error.leak();
  }

  const HomeProcess home;

 private:
  struct Watch {
    const TabiCancellation* cancellation;
    const void* state;
    void (*stop)(const void* state);
    bool stopped = false;
  };

  // So that a stream of short runs does not wake the thread for each.
  enum : u8 { rounds_before_sleep = 100 };

  void add(Watch& watch) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) thread_ = std::thread([this] { patrol(); });
    watches_.push_back(&watch);
    if (std::exchange(idle_rounds_, 0) >= rounds_before_sleep) wake_.notify_one();
  }

  void patrol() {
    for (std::unique_lock lock(mutex_); !ending_;) {
      for (Watch* watch : watches_) {
        if (!is_cancelled(watch->cancellation)) continue;
        watch->stop(watch->state);
        watch->stopped = true;
      }
      if (watches_.empty() && ++idle_rounds_ >= rounds_before_sleep) {
        wake_.wait(lock);
      } else {
        wake_.wait_for(lock, std::chrono::milliseconds(1));
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Watch*> watches_;
  int idle_rounds_ = 0;
  bool ending_ = false;
  std::thread thread_;
};

// Has a thread for the current process. A child of `fork` abandons its parent's, whose lock may be
// held for ever.
class Watchdog {
 public:
  Watchdog() = default;
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() {
    if (const WatchdogThread* last = thread_; is_usable(last)) delete last;
  }

  WatchdogThread& thread() {
    WatchdogThread* known = thread_;
    if (is_usable(known)) return *known;
    auto made = std::make_unique<WatchdogThread>();
    return thread_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

 private:
  static bool is_usable(const WatchdogThread* thread) {
    return thread != nullptr && thread->home.is_current();
  }

  std::atomic<WatchdogThread*> thread_ = nullptr;
};

inline const TabiCancellation* cancellation_in(const TabiContext* context) {
  const TabiContextEx2* more = extension_of(context);
  return more != nullptr ? more->cancellation : nullptr;
}

}  // namespace tabi::inline v3::detail
