#include <chrono>
#include <thread>

#include "support/support.hpp"

namespace test::cancellation_test {
namespace {

using Vector = Ndarray<f32, N>;
using Floats = std::vector<f32>;
using Clock = std::chrono::steady_clock;

// A clock that the test moves.
struct TestClock {
  using duration = std::chrono::milliseconds;
  using time_point = std::chrono::time_point<TestClock>;
  static time_point now() { return time_point(elapsed); }
  static inline duration elapsed{0};
};

constexpr std::string_view message = "f: the call was cancelled, or its deadline passed";

}  // namespace

TEST_CASE("a deadline may be of any clock and may move, until it has passed") {
  using std::chrono::seconds;
  Cancellation stop;
  stop.cancel_at(std::chrono::system_clock::time_point::max());
  CHECK(!stop.cancelled());
  stop.cancel_at(TestClock::now() + seconds(1));
  TestClock::elapsed += std::chrono::milliseconds(999);
  CHECK(!stop.cancelled());
  stop.cancel_at(TestClock::now() + std::chrono::duration<f64>(1.5));
  TestClock::elapsed += seconds(1);
  CHECK(!stop.cancelled());
  TestClock::elapsed += seconds(1);
  CHECK(stop.cancelled());
  stop.cancel_at(Clock::now() + seconds(1000));
  CHECK(stop.cancelled());
}

TEST_CASE("a call that is cancelled already does not start, on any path") {
  int calls = 0;
  const auto f = make_function([&calls](Vector /*x*/, Out<Vector> y,
                                        Out<Vector> z) { y(0) = z(0) = static_cast<f32>(++calls); },
                               "f", "x"_a, "y"_a, "z"_a);
  const auto plain = make_function([&calls](i32 /*x*/) { ++calls; }, "f");
  Cancellation stop;
  const Context context{.cancellation = &stop};
  Floats y(1);
  Floats z(1);
  const auto each = [&] {
    return std::vector{outcome(f.with(context)(Floats{1})),
                       outcome(f.with(context).into(y, z)(Floats{1})),
                       outcome(f.into("y"_a = y).with(context)(Floats{1})),
                       outcome(DynFunction(f).with(context).call({List{1}})),
                       outcome(DynFunction(plain).with(context).call({1}))};
  };
  CHECK(each() == std::vector<std::string>(5, "ok"));
  stop.cancel();
  CHECK(each() == std::vector(5, std::string(message)));
  CHECK(plain.with(context)(1).error().code() == ErrorCode::cancelled);
  CHECK(calls == 5);
  CHECK(DynFunction(plain).with(context).with(Context{}).call({1}));
}

TEST_CASE("a kernel that stops halfway fails, and works afterwards") {
  Cancellation* stop = nullptr;
  const auto f = make_function(
      [&stop](Context& context, Vector x, Out<Vector> y) {
        for (i64 i = 0; i < x.size() && !context.cancelled(); ++i) {
          y(i) = x(i);
          if (stop != nullptr) stop->cancel();
        }
      },
      "f");
  const auto reordered = bind_function<Ndarray<f32, 2>(Vector)>(f.callee()).value();
  Floats y(2);
  for (int path = 0; path < 3; ++path) {
    Cancellation own;
    stop = &own;
    const Context context{.cancellation = &own};

    CHECK((path == 0 ? outcome(f.with(context)(y))
                     : (path == 1 ? outcome(f.with(context).into(y)(Floats{1, 2}))
                                  : outcome(reordered.with(context)(y)))) == message);
    stop = nullptr;
  }
  CHECK(values_of(f(Floats{3, 4}).value()) == Floats{3, 4});
}

TEST_CASE("another thread, or a deadline, stops a kernel that would never end") {
  const auto f = make_function(
      [](Context& context) {
        while (!context.cancelled()) std::this_thread::yield();
      },
      "f");
  Cancellation stop;
  std::thread other([&stop] { stop.cancel(); });
  CHECK(outcome(f.with({.cancellation = &stop})()) == message);
  other.join();
  Cancellation timed;
  timed.cancel_at(Clock::now() + std::chrono::milliseconds(2));
  CHECK(outcome(f.with({.cancellation = &timed})()) == message);
}

TEST_CASE("a context is no longer than version 1.0's unless it must be") {
  const Cancellation stop;
  CHECK(detail::to_abi({.stream = &TestClock::elapsed}).base.struct_size == 32);
  CHECK(detail::to_abi({.cancellation = &stop}).base.struct_size == 56);
  const TabiContextEx cut{{32, {}, nullptr, nullptr}, &stop, {}};
  CHECK(detail::from_abi(&cut.base).cancellation == nullptr);
}

}  // namespace test::cancellation_test
