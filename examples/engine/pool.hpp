// The engine's own threads. tabi has none: it only lends these to the kernels.
#pragma once

#include <atomic>
#include <functional>
#include <tabi/tabi.hpp>
#include <thread>
#include <vector>

namespace engine {

class Pool {
 public:
  explicit Pool(int count)
      : threads_(count, [this](tabi::i64 tasks, auto run) {
          job_ = [=](int i) { i < tasks ? run(i) : void(); };
          meet(), job_(0), meet();
        }) {
    for (int i = 1; i < count; ++i) workers_.emplace_back([this, i] { serve(i); });
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    job_ = nullptr;
    meet();
    for (std::thread& worker : workers_) worker.join();
  }

  const tabi::Threads& threads() const { return threads_; }

 private:
  void serve(int index) {
    for (meet(); job_; meet()) job_(index), meet();
  }

  // A barrier. It spins before it sleeps, since the next kernel usually comes at once.
  void meet() {
    const unsigned round = round_;
    if (++arrived_ == threads_.count) arrived_ = 0, ++round_, round_.notify_all();
    for (int i = 0; i < 10000 && round_ == round; ++i) std::this_thread::yield();
    round_.wait(round);
  }

  tabi::Threads threads_;
  std::atomic<int> arrived_ = 0;
  std::atomic<unsigned> round_ = 0;
  std::function<void(int)> job_;  // empty to stop
  std::vector<std::thread> workers_;
};

}  // namespace engine
