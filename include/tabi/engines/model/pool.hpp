#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace tabi::inline v3::detail {

// What a call needs for itself and is costly to make. It holds as many as have been in use at once.
template <class T>
class Pool {
 public:
  template <class... A>
  std::unique_ptr<T> take(A&&... args) {
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      std::unique_ptr<T> last = std::move(idle_.back());
      idle_.pop_back();
      return last;
    }
    return std::make_unique<T>(std::forward<A>(args)...);
  }

  // One whose call has failed is not given back, since nothing says what state it is in.
  void give_back(std::unique_ptr<T> item) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(item));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace tabi::inline v3::detail
