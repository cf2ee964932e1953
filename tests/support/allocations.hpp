// Linking allocations.cpp replaces operator new, for plugins too if the program exports its
// symbols.
#pragma once

#include <cstddef>

namespace test {

// Counts this thread's allocations from now on.
class Allocations {
 public:
  Allocations();
  std::size_t count() const;
  // Made and not yet freed.
  std::ptrdiff_t live() const;

 private:
  std::size_t made_;
  std::size_t freed_;
};

// While this lives, the allocation after `skip` more fails.
class FailingAllocation {
 public:
  explicit FailingAllocation(std::size_t skip);
  FailingAllocation(const FailingAllocation&) = delete;
  FailingAllocation& operator=(const FailingAllocation&) = delete;
  ~FailingAllocation();

  static bool happened();
};

}  // namespace test
