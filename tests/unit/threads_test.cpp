// The preset `threads` runs these under ThreadSanitizer.

#include <atomic>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "support/support.hpp"

namespace test::threads_test {
namespace {

using Vector = Ndarray<f32, N>;
using Inputs = SDict<Field<"scale", f32>, Field<"x", Vector>>;
using Describe = Results<Vector, Str>(Inputs, ListOf<Str>);

Result<Module> load() {
  return Module::load(TABI_TEST_PLUGIN_PREFIX "cpp_plugin" TABI_TEST_PLUGIN_SUFFIX);
}

// Gives how many times `body` was true.
template <class Body>
int together(Body body) {
  std::atomic<int> good = 0;
  std::vector<std::thread> threads(16);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([&, i] {
      for (int round = 0; round < 50; ++round) good += body(static_cast<f32>(i)) ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  return good;
}

}  // namespace

TEST_CASE("threads load, bind and call at once, and share modules, functions and values") {
  const Module module = load().value();
  const auto typed = module.get<Describe>("describe").value();
  const DynFunction dynamic = module.get("describe").value();
  const auto x = floats({1, 2});
  const Value words = List{"a", "b"};
  const Error shared = module.get<void()>("fails").value()().error();
  CHECK(together([&](f32 i) {
          const auto own = load()->get<Describe>("describe").value();
          const auto copy = typed;  // NOLINT(performance-*): counts race too
          const Value out = dynamic.call({Dict{{"x", x}, {"scale", i}}, words}).value();
          return get<0>(own(Inputs(i, x), std::tuple("a")).value())(1) == 2 * i &&
                 get<1>(copy(Inputs(i, x), std::tuple("a", "b")).value()) == "ab" &&
                 Lazy<Owned<Vector>>(out)[0].tensor().value()(0) == i &&
                 !dynamic.call({x, words}) &&
                 Result<void>(shared).error().message() == "fails: on purpose";
        }) == 800);
}

TEST_CASE("the last thread to let go runs the deleter, once") {
  Sample sample({2});
  const auto keep =
      make_function([](const Owned<Vector>& x) { return Owned<ListOf<Vector>>{x, x}; });
  for (int round = 0; round < 20; ++round) {
    int deletions = 0;
    std::vector<std::thread> threads(8);
    {
      const auto list = keep(counted(sample.dl, deletions)).value();
      for (std::thread& thread : threads)
        thread = std::thread([&keep, list] { static_cast<void>(keep(list[1])); });
    }
    for (std::thread& thread : threads) thread.join();
    CHECK(deletions == 1);
  }
}

TEST_CASE("results and errors outlive their function, their module and their thread") {
  Result<Owned<Results<Vector, Str>>> result = Error("not yet");
  Result<void> failure;
  std::thread([&] {
    const Module module = load().value();
    const auto x = floats({3});
    result = module.get<Describe>("describe").value()(Inputs(2, x), std::tuple("word"));
    failure = module.get<void()>("fails").value()();
  }).join();
  CHECK((get<0>(*result)(0) == 6 && get<1>(*result) == "word"));
  CHECK(outcome(failure) == "fails: on purpose");
}

}  // namespace test::threads_test
