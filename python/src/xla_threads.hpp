// Running kernels on XLA's threads.
#pragma once

#include "support.hpp"
#include "xla_api.hpp"
// Python.h must come first.
#include <atomic>
#include <latch>
#include <memory>
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

namespace xla = xla_api;

// XLA's threads flush subnormal numbers to zero. This stops that for as long as it lives.
class KeepSubnormals {
 public:
  KeepSubnormals() {
    if ((before_ & flushes) != 0) set(before_ & ~flushes);
  }
  KeepSubnormals(const KeepSubnormals&) = delete;
  KeepSubnormals& operator=(const KeepSubnormals&) = delete;
  ~KeepSubnormals() {
    if ((before_ & flushes) != 0) set(before_);
  }

 private:
#if defined(__x86_64__) || defined(_M_X64)
  static constexpr u64 flushes = 0x8040;  // MXCSR's FTZ and DAZ
  static u64 get() { return _mm_getcsr(); }
  static void set(u64 mode) { _mm_setcsr(static_cast<u32>(mode)); }
#elif defined(__aarch64__)
  static constexpr u64 flushes = 1U << 24U;  // FPCR's FZ
  static u64 get() {
    u64 mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(u64 mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr u64 flushes = 0;  // nor does XLA know how
  static u64 get() { return 0; }
  static void set(u64 /*mode*/) {}
#endif

  u64 before_ = get();
};

// XLA's pool for one call. The caller takes tasks too, so it never waits for a thread that is busy
// with another operation.
class XlaThreads {
 public:
  explicit XlaThreads(const xla::CallFrame& frame) : api_(*frame.api), context_(frame.context) {}

  // It is 1 if XLA gives the call no pool.
  i64 count() const {
    i64 found = 1;
    xla::Query<i64*> query{{sizeof query}, context_, &found};
    return succeeds(api_.count_threads(&query)) ? found : 1;
  }

  void operator()(i64 tasks, ParallelLoop::Task task) const {
    const auto loop = std::make_shared<Loop>(tasks, task);
    for (i64 i = 1; i < tasks; ++i) {
      auto* share = new (std::nothrow) std::shared_ptr(loop);
      xla::Schedule helper{{sizeof helper}, context_, help, share};
      if (share != nullptr && !succeeds(api_.schedule(&helper))) delete share;
    }
    loop->work();
    loop->left.wait();
  }

 private:
  // A helper may start when the call is over, and then finds no task.
  struct Loop {
    Loop(i64 its_tasks, ParallelLoop::Task its_task)
        : tasks(its_tasks), task(its_task), left(its_tasks) {}

    void work() {
      for (i64 i = next++; i < tasks; i = next++) task(i), left.count_down();
    }

    i64 tasks;
    ParallelLoop::Task task;
    std::latch left;
    std::atomic<i64> next = 0;
  };

  static void help(void* share) {
    const std::unique_ptr<std::shared_ptr<Loop>> loop(static_cast<std::shared_ptr<Loop>*>(share));
    const KeepSubnormals as_in_an_eager_call;
    (*loop)->work();
  }

  bool succeeds(void* error) const {
    xla::OldError old{{sizeof old}, error};
    if (error != nullptr) api_.delete_error(&old);
    return error == nullptr;
  }

  const xla::Api& api_;
  void* context_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
