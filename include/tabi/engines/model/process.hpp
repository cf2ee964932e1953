#pragma once

#ifndef _WIN32
#include <unistd.h>
#endif

namespace tabi::inline v3::detail {

// The process that made this object. A child of `fork` has the object, but none of the threads that
// were started for it, so whatever waits for one of those never returns.
class HomeProcess {
 public:
  bool is_current() const { return id_ == current_id(); }

 private:
  static long current_id() {
#ifdef _WIN32
    return 0;
#else
    return ::getpid();
#endif
  }

  long id_ = current_id();
};

}  // namespace tabi::inline v3::detail
