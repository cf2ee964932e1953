#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tabi/impl/module/library.hpp"
#include "tabi/reflect/parse.hpp"
#include "tabi/trace/file.hpp"
#include "tabi/trace/value_reader.hpp"

namespace tabi::inline v3 {

/// A call that a `Recorder` saved. It owns its tensors, which are row-major and in host memory.
struct Recording {
  /// Fails with `not_found` if the file cannot be opened or is a Git LFS pointer, with `malformed`
  /// if it is truncated or corrupt, and with `version` if its format is newer.
  static Result<Recording> load(const std::string& path);

  /// The function's name.
  std::string function;
  /// It is empty if the function had no reflection.
  std::optional<Signature> signature;
  /// The arguments as they were before the call.
  List args;
  /// The arguments as the call left them. The tensors that it did not change are those of `args`.
  List args_after;
  /// If the call failed, `results` is empty and `error` is set.
  List results;
  /// @ditto
  std::optional<Error> error;
  std::chrono::nanoseconds duration{};
};

namespace detail {

class RecordingReader {
  using Type = Json::Type;

 public:
  // `read(to, size)` gives the next bytes of a file that has `size` in all.
  template <class Read>
  static Result<Recording> load(u64 size, const Read& read) {
    const auto run = [&]() -> Result<Recording> {
      RecordingReader reader;
      if (TabiError* error = reader.file(size, read)) return Failure{error};
      return std::move(reader.out_);
    };
    return guarded(run, [](TabiError* error) { return Failure{error}; });
  }

 private:
  template <class Read>
  TabiError* file(u64 size, const Read& read) {
    char start[9]{};
    u64 length = 0;
    if (TabiError* error = size >= sizeof start ? read(start, sizeof start) : nullptr) return error;
    if (TabiError* error = read_header_length(start, size, max_header_bytes, length)) return error;
    std::string text(static_cast<size_t>(length), start[8]);
    if (TabiError* error = length > 1 ? read(text.data() + 1, text.size() - 1) : nullptr) {
      return error;
    }

    Document header("header", text);
    if (!header.parse()) return header.error();
    if (TabiError* error = metadata(header)) return error;
    if (TabiError* error = index_.list(header, 8 + length, size)) return error;
    Document call("tabi.call", call_->text);
    if (!call.parse() || !contents(call)) return call.error();
    return index_.fill(read);
  }

  // The version comes first, because a newer one may change all the rest.
  TabiError* metadata(Document& header) {
    const Json* all = nullptr;
    const auto find = [&](std::string_view key, const Json*& out) {
      return header.find(*all, key, out) &&
             (out == nullptr || header.is(*out, Type::string, "a string"));
    };
    const Json* version = nullptr;
    if (!header.find(header.root(), "__metadata__", all) ||
        (all != nullptr && !find("tabi.version", version))) {
      return header.error();
    }
    if (version == nullptr) {
      return fail(ErrorCode::malformed,
                  Text() << "is no recording: its metadata has no \"tabi.version\"");
    }
    const i64 number = whole_number(version->text);
    if (number < 1 || number > newest_recording_version) {
      return fail(ErrorCode::version, Text() << "the format's version must be 1 to "
                                             << +newest_recording_version << ", found " << *version
                                             << (number > 0 ? "; read it with a newer tabi" : ""));
    }
    index_.set_version(static_cast<u32>(number));

    const Json* signature = nullptr;
    const Json* crc = nullptr;
    if (header.get(*all, "tabi.call") == nullptr || !find("tabi.call", call_) ||
        !find("tabi.signature", signature) || !find("tabi.crc32", crc)) {
      return header.error();
    }
    const u32 found = checksum(call_->text, signature != nullptr ? checksum(signature->text) : 0);
    if (crc != nullptr && whole_number(crc->text) != found) {
      return refuse_checksum(Text() << "the metadata", Text() << *crc, found);
    }
    if (signature == nullptr) return nullptr;
    const Result<Signature> parsed = parse_signature(signature->text);
    if (!parsed) return fail_in("tabi.signature", failure_of(parsed).error);
    out_.signature = *parsed;
    return nullptr;
  }

  bool contents(Document& call) {
    RecordedValues values(call, index_);
    const Json* function = call.get(call.root(), "function");
    const Json* time = call.get(call.root(), "nanoseconds");
    const Json* args = call.get(call.root(), "args");
    const Json* error = nullptr;
    i64 nanoseconds = 0;
    if (function == nullptr || time == nullptr || args == nullptr ||
        !values.bytes(*function, out_.function) || !call.whole(*time, nanoseconds) ||
        !values.list(*args, Access::cell(out_.args), Access::cell(out_.args_after)) ||
        !call.find(call.root(), "error", error)) {
      return false;
    }
    out_.duration = std::chrono::nanoseconds(nanoseconds);
    if (error != nullptr) return failure(call, values, *error);
    const Json* results = call.get(call.root(), "results");
    Cell unused;
    return results != nullptr && values.list(*results, Access::cell(out_.results), unused);
  }

  bool failure(Document& call, RecordedValues& values, const Json& json) {
    const Json* code = call.get(json, "code");
    const Json* path = call.get(json, "path");
    const Json* message = call.get(json, "message");
    i32 number = 0;
    std::string texts[2];
    if (code == nullptr || path == nullptr || message == nullptr ||
        !values.integer(*code, number) || !values.bytes(*message, texts[0]) ||
        !values.bytes(*path, texts[1])) {
      return false;
    }
    const Ref<TabiError> made(new_error(static_cast<ErrorCode>(number), texts[0], texts[1]));
    out_.error.emplace(Ref(made).leak());
    return made.get() != Ref(no_memory()).get();
  }

  Recording out_;
  TensorIndex index_;
  const Json* call_ = nullptr;
};

inline Result<Recording> load_file(const std::string& path) {
  const Result<LocatedFile> located = locate_file(path);
  if (!located) return Error(ErrorCode::not_found, located.error().message());
  File file(FileName{path.c_str()}, File::existing);
  if (!file) return Failure{refuse_file("open", ErrorCode::not_found)};
  return RecordingReader::load(static_cast<u64>(located->stamp.size),
                               [&file](void* to, size_t bytes) { return file.read(to, bytes); });
}

}  // namespace detail

inline Result<Recording> Recording::load(const std::string& path) {
  using namespace detail;
  Result<Recording> loaded = load_file(path);
  if (loaded) return loaded;
  return Failure{fail_in(path.empty() ? "\"\"" : path, failure_of(loaded).error)};
}

}  // namespace tabi::inline v3
