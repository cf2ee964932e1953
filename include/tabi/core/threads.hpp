#pragma once

#include <utility>

#include "tabi/core/arena.hpp"
#include "tabi/core/context.hpp"

namespace tabi::inline v3 {
namespace detail {

// One `parallel_for`, as a task for each piece.
class ParallelLoop {
 public:
  // What a pool is given to call.
  struct Task {
    void operator()(i64 index) const noexcept { loop->run_piece(index); }

    ParallelLoop* loop;
  };

  // TabiThreads::parallel_for, for a pool that `run(tasks, task)` uses. Hidden, as `Run` may be.
  template <class Run>
  TABI_HIDDEN static TabiError* run(const TabiThreads& threads, i64 n, TabiLoopBody body,
                                    void* state, const Run& run) noexcept {
    for (const Piece* around = current; around != nullptr; around = around->loop->outer_) {
      if (around->loop->threads_ == &threads) return body(state, 0, n, around->part);
    }
    if (n <= 0) return nullptr;
    ParallelLoop loop(threads, n, body, state);
    if (loop.errors_ == nullptr) return no_memory();
    if (loop.tasks_ == 1) return loop.run_piece(0), loop.errors_[0];
    return loop.finish(
        guarded([&]() -> TabiError* { return run(loop.tasks_, Task{&loop}), nullptr; }));
  }

 private:
  struct Piece {
    const ParallelLoop* loop;
    i32 part;
  };

  ParallelLoop(const TabiThreads& threads, i64 n, TabiLoopBody body, void* state)
      : threads_(&threads),
        body_(body),
        state_(state),
        n_(n),
        tasks_(n < threads.count ? n : threads.count),
        errors_(arena_.take<TabiError*>(static_cast<size_t>(tasks_))) {
    for (i64 i = 0; errors_ != nullptr && i < tasks_; ++i) errors_[i] = TABI_DECLINED;
  }

  void run_piece(i64 index) noexcept {
    if (index < 0 || index >= tasks_) return;
    const auto start = [this](i64 i) {
      return (i * (n_ / tasks_)) + (i < n_ % tasks_ ? i : n_ % tasks_);
    };
    const Piece piece{this, static_cast<i32>(index)};
    const Piece* before = std::exchange(current, &piece);
    errors_[index] = body_(state_, start(index), start(index + 1), piece.part);
    current = before;
  }

  // `error` is the pool's own, or null.
  TABI_OUTLINE TabiError* finish(TabiError* error) const {
    for (i64 i = 0; i < tasks_; ++i) {
      if (errors_[i] != TABI_DECLINED) {
        Ref<TabiError> own(errors_[i]);
        if (error == nullptr) error = own.leak();
      } else if (error == nullptr) {
        error = fail(ErrorCode::failed, Text() << "threads: the pool must run all " << tasks_
                                               << " tasks, but returned without task " << i);
      }
    }
    return error;
  }

  // The piece that this thread is in.
  TABI_HIDDEN static inline thread_local const Piece* current = nullptr;

  Arena arena_;
  const Piece* outer_ = current;
  const TabiThreads* threads_;
  TabiLoopBody body_;
  void* state_;
  i64 n_;
  i64 tasks_;
  TabiError** errors_;  // by task; TABI_DECLINED until that has run
};

}  // namespace detail

/// Lends a thread pool of your own to kernels. Point a `Context` to it.
///
///     const Threads pool(4, [](i64 tasks, auto run) {
///     #pragma omp parallel for
///       for (i64 i = 0; i < tasks; ++i) run(i);
///     });
class Threads : public TabiThreads {
 public:
  /// `pool(tasks, run)` must call `run(i)` once for each `i` below `tasks`, which is at most
  /// `thread_count`, and return when all have. `run` can be copied, and never throws. A task never
  /// enters the pool again, but calls that share the `Threads` may do so at once. It throws an
  /// Error with the code `range` if `thread_count` is below 1.
  template <class Pool>
  Threads(int thread_count, Pool pool)
      : TabiThreads{sizeof(TabiThreads), thread_count, loop<Pool>},
        pool_(new detail::Box<Pool>(std::move(pool))) {
    using namespace detail;
    if (thread_count >= 1) return;
    raise(fail(ErrorCode::range,
               Text() << "threads: the count must be at least 1, found " << thread_count));
  }

 private:
  template <class Pool>
  static TabiError* loop(const TabiThreads* self, i64 n, TabiLoopBody body, void* state) {
    Pool& pool =
        static_cast<detail::Box<Pool>*>(static_cast<const Threads*>(self)->pool_.get())->value;
    return detail::ParallelLoop::run(
        *self, n, body, state,
        [&pool](i64 tasks, detail::ParallelLoop::Task run) { pool(tasks, run); });
  }

  detail::Ref<> pool_;
};

}  // namespace tabi::inline v3
