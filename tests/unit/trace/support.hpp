// What the tests of tabi/trace.hpp share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <tabi/trace.hpp>

#include "support/support.hpp"

namespace test::trace_test {

namespace fs = std::filesystem;

// A Recorder with a folder of its own, which goes when it does.
struct Tape {
  Tape() = default;
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape() { fs::remove_all(folder); }

  static fs::path new_folder() {
    static int made = 0;
    return fs::temp_directory_path() /
           ("tabi-" + std::to_string(detail::process_id()) + '-' + std::to_string(++made));
  }

  std::vector<std::string> files() const {
    std::vector<std::string> all;
    for (const auto& entry : fs::directory_iterator(folder)) all.push_back(entry.path().string());
    std::sort(all.begin(), all.end());
    return all;
  }
  Recording last() const {
    REQUIRE(!files().empty());
    return Recording::load(files().back()).value();
  }

  // The recording of one call.
  template <class F, class... A>
  Recording of(const F& function, A&&... args) {
    static_cast<void>(observe(function, recorder).value()(args...));
    REQUIRE(outcome(saved) == "ok");
    return last();
  }

  fs::path folder = new_folder();
  Result<void> saved;  // the last failure
  Recorder recorder = Recorder::open(folder.string(), [this](const Result<std::string_view>& file) {
                        if (!file) saved = file.error();
                      }).value();
};

inline std::string contents(const fs::path& file) {
  std::string bytes(fs::file_size(file), '\0');
  std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

inline Result<Recording> from_bytes(std::string_view rest) {
  return detail::RecordingReader::load(rest.size(), [&rest](void* to, std::size_t size) {
    rest.remove_prefix(rest.copy(static_cast<char*>(to), size));
    return static_cast<TabiError*>(nullptr);
  });
}

inline std::string file_with(const std::string& header, const std::string& data = "") {
  const u64 size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

// With no checksum. `args` is JSON with ' for its quotes, and `tensors` more of the header.
inline std::string file_of_args(const std::string& args, const std::string& tensors = "",
                                const std::string& data = "") {
  std::string call;
  for (const char c : "{'function':'f','nanoseconds':0,'results':[],'args':" + args + '}') {
    call += c == '\'' ? std::string("\\\"") : std::string(1, c);
  }
  return file_with(
      R"({"__metadata__":{"tabi.version":"1","tabi.call":")" + call + "\"}" + tensors + '}', data);
}

inline std::vector<f64> numbers_in(const Value& value) {
  const Tensor wide = astype(value.as<Tensor>().value(), dtype_of<f64>).value();
  const auto* first = static_cast<const f64*>(wide.data());
  return {first, first + wide.size()};
}

// Its "device" memory is host memory with the bits flipped, so that reading it directly shows.
class FlippingAllocator : public Allocator {
 public:
  Result<Tensor> allocate(const Context& /*context*/, const DLTensor& like,
                          std::size_t /*alignment*/) const override {
    auto* host = new Tensor(
        Tensor::empty(like.dtype, {like.shape, static_cast<std::size_t>(like.ndim)}).value());
    DLTensor tagged = host->dl();
    tagged.device = like.device;
    return Tensor::adopt(tagged, host, [](void* owner) { delete static_cast<Tensor*>(owner); });
  }

  Result<void> copy(const Context& /*context*/, const DLTensor& from,
                    const DLTensor& to) const override {
    if (!detail::is_row_major(from) || !detail::is_row_major(to)) return Error("cannot gather");
    auto* target = static_cast<char*>(detail::address_of(to));
    for (const char byte : detail::bytes_of(from)) *target++ = static_cast<char>(~byte);
    return {};
  }
};

inline f32 flipped(f32 number) { return std::bit_cast<f32>(~std::bit_cast<u32>(number)); }

// The call in data/version1.safetensors, with a value of each kind.

struct Options {
  f64 scale;
  std::string mode;
  std::optional<i32> limit;
};
struct Summed {
  Owned<Ndarray<f32, B>> sums;
  Handle<int, "state"> state;
};

inline Function<Summed(Named<"x", Ndarray<f32, B, 2, Strided>>, Named<"options", Options>,
                       Named<"steps", Ndarray<i64, 1, Writable>>, Named<"extra.0", DictOf<Any>>)>
sample_function() {
  return make_function(
      [](Named<"x", Ndarray<f32, B, 2, Strided>> x, const Named<"options", Options>& options,
         Named<"steps", Ndarray<i64, 1, Writable>> steps, Named<"extra.0", DictOf<Any>>) {
        auto sums = empty<Ndarray<f32, B>>(x->extent(0));
        for (i64 i = 0; i < sums.size(); ++i) {
          sums(i) = static_cast<f32>(options->scale) * ((*x)(i, 0) + (*x)(i, 1));
        }
        ++(*steps)(0);
        return Summed{sums, Handle<int, "state">::make(0)};
      },
      "sample");
}

inline void record_sample(const Recorder& recorder) {
  const f32 x[] = {1, 2, 3, 4, 5, 6};
  i64 steps[] = {41};
  const Tensor few = tensor_of<f32>({3}, {-2, 0, 1});
  const std::map<std::string, Value> extra{
      {"bf16", astype(few, dtype_of<bf16>).value()},
      {"bool", tensor_of<bool>({}, {true})},
      {"empty", tensor_of<u16>({0, 2}, {})},
      {"i4", astype(few, dtype_of<i4>).value()},
      {"numbers",
       List{true, nullptr, INT64_MIN, UINT64_MAX, 0.1, -0.0, 1e300, -HUGE_VAL, std::nan("")}},
      {"\"\\\n\xff", "\xc3"}};
  REQUIRE(observe(sample_function(), recorder)
              .value()(Ndarray<f32, B, 2, Strided>(x, {3, 2}, {1, 3}), Options{0.5, "fast é", {}},
                       steps, extra));
}

}  // namespace test::trace_test
