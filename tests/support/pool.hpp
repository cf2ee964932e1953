#pragma once

#include <tabi/typed.hpp>
#include <thread>
#include <vector>

namespace test {

// Runs each task on a thread of its own.
template <class Run>
void spawn(tabi::i64 tasks, Run run) {
  std::vector<std::thread> all(static_cast<std::size_t>(tasks));
  for (tabi::i64 i = 0; std::thread & each : all) each = std::thread(run, i++);
  for (std::thread& each : all) each.join();
}

inline tabi::Threads spawning(int count) {
  return {count, [](tabi::i64 tasks, auto run) { spawn(tasks, run); }};
}

}  // namespace test
