// The preset `threads` runs these under ThreadSanitizer.

#include <algorithm>
#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

#include "support/pool.hpp"
#include "support/support.hpp"

namespace test::parallel_test {
namespace {

TEST_CASE("parallel_for visits each index once, and no two pieces share a part") {
  for (const int count : {1, 2, 3, 8}) {
    const Threads pool = spawning(count);
    const Context context{.threads = &pool};
    CHECK(context.thread_count() == count);
    for (const i64 n : {0, 1, 2, 7, 8, 100}) {
      std::vector<int> visits(static_cast<std::size_t>(n));
      std::vector<int> pieces(static_cast<std::size_t>(count));
      context.parallel_for(n, [&](i64 begin, i64 end, int part) {
        ++pieces.at(static_cast<std::size_t>(part));
        for (i64 i = begin; i < end; ++i) ++visits.at(static_cast<std::size_t>(i));
      });
      CHECK(std::ranges::count(visits, 1) == n);
      CHECK(std::ranges::count(pieces, 1) == std::min<i64>(n, count));
    }
  }
}

TEST_CASE("with no threads, parallel_for is one call") {
  std::vector<i64> seen;
  Context().parallel_for(5, [&](i64 begin, i64 end, int part) { seen = {begin, end, part}; });
  CHECK(seen == std::vector<i64>{0, 5, 0});
  CHECK(Context().thread_count() == 1);
}

TEST_CASE("the pieces run at once") {
  const Threads pool = spawning(3);
  std::latch all(3);
  std::atomic<int> met = 0;
  Context{.threads = &pool}.parallel_for(3, [&](i64, i64, int) { all.arrive_and_wait(), ++met; });
  CHECK(met == 3);
}

TEST_CASE("a nested loop keeps its part and never enters the pool, even from another function") {
  std::atomic<int> entries = 0;
  const Threads pool(4, [&](i64 tasks, auto run) { ++entries, spawn(tasks, run); });
  const auto inner = make_function([](Context& context) {
    i64 seen = -1;
    context.parallel_for(
        10, [&](i64 begin, i64 end, int part) { seen = (i64{100} * part) + end - begin; });
    return seen;
  });
  const auto outer = make_function([&inner](Context& context, Out<Ndarray<i64, 4>> seen) {
    context.parallel_for(4, [&](i64 begin, i64, int) { seen(begin) = *inner.with(context)(); });
  });
  const auto seen = outer.with({.threads = &pool})().value();
  CHECK(values_of(seen) == std::vector<i64>{10, 110, 210, 310});
  CHECK(entries == 1);
}

TEST_CASE("each part has its own scratch, on the typed and runtime paths and when prepared") {
  const auto sums =
      make_function([](Context& context, Ndarray<f32, B, N> x,
                       Scratch<Ndarray<f32, ThreadCount, N>> own, Out<Ndarray<f32, B>> y) {
        context.parallel_for(x.extent(0), [&](i64 begin, i64 end, int part) {
          for (i64 row = begin; row < end; ++row) {
            for (i64 i = 0; i < x.extent(1); ++i) own(part, i) = 2 * x(row, i);
            y(row) = own(part, 0) + own(part, 1);
          }
        });
      });
  const Threads pool = spawning(4);
  const Context context{.threads = &pool};
  Sample x({5, 2});
  const std::vector<f32> wanted{2, 10, 18, 26, 34};
  const auto typed = sums.with(context)(x.dl).value();
  CHECK(values_of(typed) == wanted);
  const Value value = DynFunction(sums).with(context).call({Tensor::borrow(x.dl).value()}).value();
  CHECK(values_of(value.as<Ndarray<f32, Dyn>>().value()) == wanted);
  std::vector<f32> y(5);
  CHECK(outcome(sums.with(context).into(y).prepare(x.dl).value()()) == "ok");
  CHECK(y == wanted);
}

TEST_CASE("a pool that leaves a task out fails the call") {
  const Threads lazy(2, [](i64 /*tasks*/, auto run) { run(0); });
  TabiError* error = lazy.parallel_for(
      &lazy, 2, [](void*, i64, i64, i32) -> TabiError* { return nullptr; }, nullptr);
  REQUIRE(error != nullptr);
  CHECK(Error(error).message() ==
        "threads: the pool must run all 2 tasks, but returned without task 1");
}

#ifdef __cpp_exceptions
TEST_CASE("what a body throws is the call's error, once the other pieces have finished") {
  const Threads pool = spawning(4);
  std::atomic<int> finished = 0;
  std::latch thrown(2);
  const auto f = make_function(
      [&](Context& context) {
        context.parallel_for(4, [&](i64 begin, i64, int) {
          if (begin % 2 == 0) return thrown.wait(), static_cast<void>(++finished);
          thrown.count_down();
          if (begin == 1) throw Error(ErrorCode::range, "piece 1");
          throw std::runtime_error("piece 3");
        });
      },
      "f");
  const auto result = f.with({.threads = &pool})();
  CHECK(outcome(result) == "f: piece 1");
  CHECK(result.error().code() == ErrorCode::range);
  CHECK(finished == 2);
  CHECK_THROWS_AS(spawning(0), Error);
}
#endif

TEST_CASE("a loop inside a loop of one index has one piece too") {
  const Threads pool = spawning(4);
  const Context context{.threads = &pool};
  std::vector<i64> sizes;
  context.parallel_for(1, [&](i64 /*begin*/, i64 /*end*/, int /*part*/) {
    context.parallel_for(32,
                         [&](i64 begin, i64 end, int /*part*/) { sizes.push_back(end - begin); });
  });
  CHECK(sizes == std::vector<i64>{32});
}

}  // namespace
}  // namespace test::parallel_test
