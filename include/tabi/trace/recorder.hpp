#pragma once

#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "tabi/trace/file.hpp"
#include "tabi/trace/observe.hpp"
#include "tabi/trace/writer.hpp"

namespace tabi::inline v3 {

/// An observer for `observe` that saves each call as a safetensors file, whether it fails or not.
/// Copies share one sequence of files, and many threads and functions may use it at once. A call
/// that cannot be saved goes on as usual.
class Recorder {
 public:
  /// Receives the path of each new file, or the reason why a call was not saved. It runs on the
  /// thread that called, and the path is valid until it returns.
  using Report = std::function<void(const Result<std::string_view>&)>;

  /// Makes the folder if it is not there, and fails with `not_found` if it cannot. Without
  /// `report`, the reason why a call was not saved is printed to standard error.
  static Result<Recorder> open(const std::string& folder, Report report = {}) {
    using namespace detail;
    std::error_code code = std::make_error_code(std::errc::invalid_argument);
    std::filesystem::path path;
    if (is_path(folder)) path = std::filesystem::absolute(native_path(folder), code);
    if (!code) std::filesystem::create_directories(path, code);
    if (code) {
      return Failure{
          fail(ErrorCode::not_found,
               Text() << Quoted{folder} << ": cannot make the folder: " << code.message())};
    }
    return Recorder(text_of(path / std::to_string(unique_time())), std::move(report));
  }

  // With no move, there is no empty Recorder.
  Recorder(const Recorder&) = default;
  Recorder& operator=(const Recorder&) = default;
  ~Recorder() = default;

 private:
  friend detail::WatcherFor<Recorder>;

  struct Shared {
    Shared(std::string start, Report given) : prefix(std::move(start)), report(std::move(given)) {}

    std::string prefix;
    Report report;
    std::atomic<u64> calls = 0;
  };

  Recorder(std::string prefix, Report report)
      : shared_(new detail::Box<Shared>(std::move(prefix), std::move(report))) {}

  // Nanoseconds since 1970, and never the same twice however coarse the clock is.
  TABI_HIDDEN static i64 unique_time() {
    static std::atomic<i64> last = 0;
    const i64 now =
        std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
    for (i64 seen = last;;) {
      const i64 next = (std::max)(now, seen + 1);
      if (last.compare_exchange_weak(seen, next)) return next;
    }
  }

  detail::Ref<detail::Box<Shared>> shared_;
};

template <>
struct detail::WatcherFor<Recorder> {
  struct Before {
    u64 number;
    Snapshot args;
    Ref<TabiError> error;
  };

  WatcherFor(const Wrapped& wrapped, const Recorder& recorder) : recorder_(recorder) {
    const std::optional<Signature>& signature = wrapped.roots().signature();
    if (!signature) return;
    signature_ = to_json(*signature);
    may_write_ = any_slot(args_of(table_of(*signature)), [](Slot slot) {
      return slot->options.writable || slot->kind == Kind::any;
    });
  }

  // All the arguments are copied, because a read-only one may share its data with one that is not.
  Before before(const Wrapped& wrapped, const Context& context, const Cells& args) const {
    Before state{++shared().calls, {}, {}};
    const Result<List> values = to_list(wrapped.roots().args(), args);
    state.error = Ref(values ? state.args.take(context, wrapped.roots().args(), cell_of(*values))
                             : failure_of(values).error);
    return state;
  }

  void after(const Wrapped& wrapped, const ObservedCall& call, Before& before) const {
    Text text;
    name_file(text, before.number, call.function.name());
    const char* path = text.complete() ? text.view().data() : "";
    TabiError* error = before.error.leak();
    if (error == nullptr) {
      error = guarded([&] {
        return text.complete() ? save(path, wrapped.roots(), call, before.args) : no_memory();
      });
    }
    const Result<std::string_view> outcome =
        error == nullptr ? Result<std::string_view>(path) : Failure{fail_in(path, error)};
    if (shared().report) {
      shared().report(outcome);
    } else if (!outcome) {
      static_cast<void>(std::fprintf(stderr, "tabi: not recorded: %s\n", outcome.error().what()));
    }
  }

 private:
  Recorder::Shared& shared() const { return recorder_.shared_->value; }

  // With a terminator. Names sort in the order in which the calls began.
  void name_file(Text& out, u64 number, std::string_view function) const {
    out << shared().prefix << '-' << process_id() << '-';
    for (u64 power = 1'000'000'000; power > number; power /= 10) out << '0';
    out << number << (function.empty() ? "" : "-");
    for (const char c : function.substr(0, 64)) out << (is_word_character(c) ? c : '_');
    out << ".safetensors" << '\0';
  }

  TabiError* save(const char* path, const Roots& roots, const ObservedCall& call,
                  const Snapshot& args) const {
    Cell args_after = args.tree();
    if (TabiError* error =
            may_write_ ? args.retake(call.context, roots.args(), args_after) : nullptr) {
      return error;
    }
    Snapshot results;
    if (!call.error) {
      TabiError* error = call.results
                             ? results.take(call.context, roots.results(), cell_of(*call.results))
                             : call.results.error().to_abi();
      if (error != nullptr) return error;
    }
    const CallToSave saved{call.function.name(),
                           signature_,
                           roots,
                           args.tree().raw(),
                           args_after.raw(),
                           results.tree().raw(),
                           call.error ? &*call.error : nullptr,
                           call.duration.count(),
                           may_write_ ? args.live() : std::span<const TabiValue>()};
    return write_whole(path, [&saved](File& file) {
      return RecordingWriter().save(saved,
                                    [&file](std::string_view bytes) { return file.write(bytes); });
    });
  }

  Recorder recorder_;
  std::string signature_;
  bool may_write_ = true;
};

}  // namespace tabi::inline v3
