// A model of CUDA, by the rules in its headers, which tests link in place of it. Its memory is the
// host's. A stream does no work until something waits for it, so a missing wait gives a wrong
// value. It shows what tabi asks of CUDA, and nothing about a real GPU.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace test {

struct Model {
  using Work = std::function<void()>;

  struct Context {
    int device;
    bool active;
  };
  struct Graph {
    std::vector<Work> work;
    std::vector<std::shared_ptr<void>> user_objects;
  };
  struct Stream {
    std::deque<Work> work;
    std::size_t done = 0;
    bool blocks_legacy = true;
    bool is_destroyed = false;
    std::unique_ptr<Graph> capture;
  };

  // Any handle that has not been seen is a new stream.
  Stream& stream(void* handle);
  // These give CUDA's status.
  int add(void* handle, Work work);
  int finish(void* handle);
  // Of a call that CUDA forbids outside a capture while there is one.
  int check_mode(void* handle);
  // Adds to `calls`.
  void note(const std::string& call, void* handle);

  std::array<Context, 2> primary{{{0, false}, {1, false}}};
  Context* current = nullptr;
  int last_error = 0;
  int capture_mode = 0;
  bool is_capture_ruined = false;
  bool has_pools = true;
  std::map<void*, std::size_t> allocations;  // that are not yet freed
  std::map<void*, Stream> streams;
  int live_events = 0;
  std::vector<std::string> calls;  // those on memory and streams
  std::string kernel;              // the parameters of the last one that was launched
};

inline constexpr std::size_t gpu_bytes = std::size_t{1} << 33U;

extern Model cuda;
inline std::size_t pool_keeps = 0;  // bytes. A process makes its pool once.

}  // namespace test
