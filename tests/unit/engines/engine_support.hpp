// What each engine's tests ask of it.
#pragma once

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "support/faults.hpp"
#include "support/support.hpp"
#include "warnings.hpp"

namespace test {

using Vector = Ndarray<f32, N>;
using Floats = std::vector<f32>;

inline std::string file(const std::string& name) { return TABI_TEST_FILES + name; }

template <class T>
bool says(const Result<T>& result, std::string_view part) {
  UNSCOPED_INFO(outcome(result));
  return outcome(result).find(part) != std::string::npos;
}

// A copy of the first `size` bytes of a file.
inline std::string truncated(const std::string& name, std::size_t size) {
  std::ifstream whole(file(name), std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(whole), {});
  std::string path = file("truncated-" + name);
  std::ofstream(path, std::ios::binary) << bytes.substr(0, size);
  return path;
}

// A file as a clone without Git LFS has it.
inline std::string lfs_pointer(const std::string& name) {
  std::ofstream(file(name)) << "version https://git-lfs.github.com/spec/v1\noid sha256:"
                            << std::string(64, '0') << "\nsize 9000\n";
  return file(name);
}

// malloc's bytes, which take in the engine's own.
inline i64 in_use() { return static_cast<i64>(mallinfo2().uordblks + mallinfo2().hblkhd); }

// Of the bytes in use, over 100,000 calls.
template <class Call>
i64 growth(Call call) {
  for (int i = 0; i < 1000; ++i) call(i);
  const i64 before = in_use();
  for (int i = 0; i < 100000; ++i) call(i);
  return in_use() - before;
}

// Remembers the memory that it has given.
class NotingAllocator : public Allocator {
 public:
  Result<Tensor> allocate(const Context& /*context*/, const DLTensor& like,
                          std::size_t /*alignment*/) const override {
    Tensor made =
        Tensor::empty(like.dtype, {like.shape, static_cast<std::size_t>(like.ndim)}).value();
    given.push_back(made.data());
    return made;
  }

  mutable std::vector<const void*> given;
};

inline void cancel_soon(Cancellation& stop) {
  stop.cancel_at(std::chrono::steady_clock::now() + std::chrono::milliseconds(5));
}

// Whether `check()` gives true in a child process, which is killed if it hangs.
template <class Check>
bool holds_after_fork(Check check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

// How many calls gave true.
template <class Call>
int on_threads(int threads, int calls, Call call) {
  std::atomic<int> good = 0;
  std::vector<std::thread> all;
  all.reserve(static_cast<std::size_t>(threads));
  for (int i = 0; i < threads; ++i) {
    all.emplace_back([&, i] {
      for (int j = 0; j < calls; ++j) good += call(static_cast<f32>((i * calls) + j)) ? 1 : 0;
    });
  }
  for (std::thread& thread : all) thread.join();
  return good;
}

}  // namespace test
