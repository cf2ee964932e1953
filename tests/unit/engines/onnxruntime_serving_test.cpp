#include <map>
#include <tabi/engines/onnx.hpp>

#include "in_place_checks.hpp"
#include "onnxruntime_support.hpp"

namespace test {
namespace {

using Sum = Named<"sum", Vector>(Vector, Vector);
using Strings = std::vector<std::string>;
using Place = Ndarray<i64, 1, 1>;
using Advance = Results<Named<"y", Ndarray<f32, 1>>, Named<"present", Vector>>(
    Ndarray<f32, 1>, Place, Ndarray<f32, N, Writable>);

}  // namespace

TEST_CASE("the session is asked for only the outputs that are declared") {
  const auto sum = load("add").get<Sum>().value();
  CHECK(values_of(sum(Floats{1}, Floats{2}).value()) == Floats{3});
  // An allocator sees each result that the session is given a place for.
  const NotingAllocator allocator;
  const auto three = sum.with({.allocator = &allocator})(Floats{1}, Floats{2}).value();
  CHECK(three.data() == allocator.given.at(0));
  const DynFunction difference = load("add").get()->only({"difference"}).value();
  CHECK(difference.with({.allocator = &allocator})
            .call({tensor_of<f32>({1}, {1}), tensor_of<f32>({1}, {2})})
            ->as<Owned<Vector>>()
            .value()(0) == -1);
  CHECK(allocator.given.size() == 2);
  CHECK(says(load("add").get<Vector(Vector, Vector)>(), "results.difference: the callee's"));
}

TEST_CASE("an output that tabi cannot carry does not stop the others") {
  const Module module = load("deep");
  CHECK(values_of(module.get<Named<"y", Vector>(Vector)>().value()(Floats{1}).value()) ==
        Floats{-1});
  CHECK(to_string(module.get()->signature().value()) == "(x: f32[n]) -> (y: f32[n], odd: null)");
  CHECK(module.get()->by_name().call({List{1}})->as<Dict>().value()["odd"].kind() ==
        ValueKind::null);
  CHECK(says(module.get<Named<"odd", Vector>(Vector)>(),
             "results.odd: must be of a type that tabi can carry, found a tensor of rank 65"));
}

TEST_CASE("a cache in place is never copied, whichever buffers each step has") {
  const auto step = load("step").get<Advance>().value();
  std::array caches{Floats(3), Floats(3), Floats(5)};
  Floats y(1);
  for (i64 at = 0; at < 3; ++at) {
    for (Floats& cache : caches) {
      REQUIRE(outcome(step.into(y, in_place(cache))(Floats{2}, Place(&at), cache)) == "ok");
      CHECK(y[0] == static_cast<f32>(2 * (at + 1)));
    }
  }
  const i64 last = 4;
  const auto first =
      step.into("present"_a = in_place(caches[2]))(Floats{1}, Place(&last), caches[2]).value();
  const auto second =
      step.into("present"_a = in_place(caches[2]))(Floats{3}, Place(&last), caches[2]).value();
  CHECK((first(0) == 7 && second(0) == 9 && caches[2] == Floats{2, 2, 2, 0, 3}));

  Sample cache({4});
  TabiValue results[] = {{}, {TABI_NULL, TABI_IN_PLACE, {.tensor = &cache.dl}}};
  const Tensor x = tensor_of<f32>({1}, {5});
  const Tensor at = tensor_of<i64>({1, 1}, {0});
  REQUIRE(call_raw(step.callee(),
                   {detail::Access::cell(x).raw(),
                    detail::Access::cell(at).raw(),
                    {TABI_TENSOR, 0, {.tensor = &cache.dl}}},
                   results, 2) == "ok");
  CHECK((results[1].as.tensor == &cache.dl && results[1].flags == TABI_DESTINATION &&
         cache.data[0] == 5));
  tabi_release(tabi_object_of(results));
}

TEST_CASE("a prepared step keeps its binding, and reads what its arrays hold at each call") {
  const auto step = load("step").get<Advance>().value();
  Floats x{2};
  Floats y(1);
  Floats cache(3);
  i64 at = 0;
  Cancellation stop;
  PreparedCall call = step.with({.cancellation = &stop})
                          .into(y, in_place(cache))
                          .prepare(x, Place(&at), cache)
                          .value();
  CHECK(cache == Floats(3));
  for (; at < 3; ++at, ++x[0]) REQUIRE(outcome(call()) == "ok");
  CHECK((y[0] == 9 && cache == Floats{2, 3, 4}));

  Floats other(1);
  at = 0;
  REQUIRE(outcome(call.set("y"_a = other)) == "ok");
  REQUIRE(outcome(call()) == "ok");
  CHECK((y[0] == 9 && other[0] == 12));
  at = 7;
  CHECK(!call());
  at = 1;
  CHECK(outcome(call()) == "ok");
  stop.cancel();
  CHECK(call().error().code() == ErrorCode::cancelled);
}

TEST_CASE("in_place is right where the model moves elements, or reads them again") {
  check_in_place([](const std::string& name) { return load(name).functions()[0]; });

  // A session hides its graph, but not that a shape changes.
  const Ort::Env environment;
  const DynFunction grow =
      wrap_onnxruntime(Ort::Session(environment, file("grow.onnx").c_str(), {}))->get().value();
  Sample room({3, 3});
  Sample past({3, 2});
  past.dl.data = room.dl.data;
  REQUIRE(outcome(grow.into({in_place(Tensor::borrow(room.dl).value())})
                      .call({tensor_of<f32>({3, 1}, {7, 8, 9}),
                             Tensor::borrow(past.dl).value()})) == "ok");
  CHECK(Floats(room.data, room.data + 9) == Floats{0, 1, 7, 2, 3, 8, 4, 5, 9});
}

TEST_CASE("the manual's decode step runs") {
#include <snippets/serving.step.inc>
  CHECK((y(0) == 7 && cache == Floats{5, 2}));
}

TEST_CASE("a kept binding forgets an optional input, and serves threads") {
  using Call = Named<"y", Vector>(Vector, Named<"bias", Optional<Ndarray<f32, 1>>>);
  const auto f = load("defaults").get<Call>().value();
  Floats y(1);
  REQUIRE((f.into(y)(Floats{1}, Floats{2}) && y[0] == 3));
  REQUIRE((f.into(y)(Floats{1}) && y[0] == 11));
  CHECK(on_threads(4, 200, [&](f32 i) {
          Floats own(1);
          return f.into(own)(Floats{i}) && own[0] == i + 10;
        }) == 800);
}

TEST_CASE("an optional output that is absent is never taken for its buffer") {
  const auto f =
      load("defaults")
          .get<Named<"echo", Optional<Vector>>(Vector, Named<"extra", Optional<Vector>>)>()
          .value();
  const NotingAllocator allocator;
  CHECK(!f.with({.allocator = &allocator})(Floats{1})->has_value());
  Floats echo(1);
  for (const f32 extra : {3.0F, 5.0F}) {
    CHECK((f.into(echo)(Floats{1}, Floats{extra}) && echo[0] == extra));
    CHECK(!f.into(echo)(Floats{1}));
  }
}

TEST_CASE("results come from the context's allocator, whatever the graph says of their shapes") {
  const NotingAllocator allocator;
  using Rows = Ndarray<f32, Dyn, 2>;
  Sample x({3, 2});
  const auto rows = load("stale").get<Rows(Rows)>()->with({.allocator = &allocator})(x.dl).value();
  CHECK(values_of(rows) == Floats{0, 1, 2, 3, 4, 5});
  CHECK(allocator.given == std::vector<const void*>{rows.data()});
}

TEST_CASE("with an allocator the model runs once, though a dim's name is wrong") {
  using Free = Ndarray<f32, Dyn>;
  const NotingAllocator allocator;
  // Each run draws the next numbers of one sequence.
  const auto first_draw = [](const Context& context) {
    return values_of(
        load("noise").get<Free(Free, Free)>()->with(context)(Floats(1), Floats(3)).value());
  };
  CHECK(first_draw({.allocator = &allocator}) == first_draw({}));
}

TEST_CASE("a run stops at its deadline or when it is told to, and the function works afterwards") {
  const auto loop = load("endless").get<Vector(Ndarray<i64>, Vector)>().value();
  const i64 endless = INT64_MAX;
  const i64 few = 3;
  Ort::RunOptions options;
  options.SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  Floats y(1);
  for (int way = 0; way < 4; ++way) {
    Cancellation stop;
    std::thread other([&] {
      way == 0 ? (std::this_thread::sleep_for(std::chrono::milliseconds(5)), stop.cancel())
               : cancel_soon(stop);
    });
    const auto call =
        loop.with({.cancellation = &stop, .run_options = way == 2 ? &options : nullptr});
    CHECK((way == 3 ? call.into(y)(Ndarray<i64>(&endless), Floats{1}).error()
                    : call(Ndarray<i64>(&endless), Floats{1}).error())
              .code() == ErrorCode::cancelled);
    other.join();
    const Cancellation never;
    CHECK(
        loop.with({.cancellation = &never, .run_options = &options})(Ndarray<i64>(&few), Floats{1})
            .value()(0) == -1);
  }
  const auto heap = [&](int rounds) {
    for (int i = 0; i < rounds; ++i) {
      Cancellation stop;
      stop.cancel_at(std::chrono::steady_clock::now() + std::chrono::microseconds(200));
      static_cast<void>(loop.with({.cancellation = &stop})(Ndarray<i64>(&endless), Floats{1}));
    }
    return static_cast<i64>(mallinfo2().uordblks);
  };
  const i64 before = heap(20);
  CHECK(heap(300) - before < 4096);
}

TEST_CASE("a child of fork keeps its deadlines, and can drop the function") {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  auto loop =
      load_onnxruntime(file("endless.onnx"), options)->get<Vector(Ndarray<i64>, Vector)>().value();
  const auto stops = [&loop] {
    const i64 endless = INT64_MAX;
    Cancellation stop;
    cancel_soon(stop);
    return loop.with({.cancellation = &stop})(Ndarray<i64>(&endless), Floats{1}).error().code() ==
           ErrorCode::cancelled;
  };
  REQUIRE(stops());
  CHECK(holds_after_fork([&] { return stops() && (loop = {}, true); }));
  CHECK(holds_after_fork([&] { return loop = {}, true; }));
  CHECK(stops());
}

TEST_CASE("run options reach the session, and another engine's are refused") {
  const auto sum = load("add").get<Sum>().value();
  Ort::RunOptions options;
  options.SetTerminate();
  CHECK(says(sum.with({.run_options = &options})(Floats{1}, Floats{2}), "terminate flag"));
  CHECK(
      says(sum.with({.run_options = TabiHandle{"IreeRunOptions", &options}})(Floats{1}, Floats{2}),
           "run_options: must be Ort::RunOptions, found IreeRunOptions"));
}

TEST_CASE("a tensor of strings is lists of them, nested by its axes or flat") {
  const Strings odd{"", std::string("a\0b", 3), "\xff"};
  const auto same = load("strings").get<Strings(Strings)>().value();
  CHECK((same(odd).value() == odd && same(Strings{}).value().empty()));
  const Module module = load("column");
  CHECK(to_string(module.get()->signature().value()) ==
        "(words: list<list<str>>) -> (turned: list<list<str>>)");
  using Rows = std::vector<Strings>;
  const auto nested = module.get<Rows(Rows)>().value();
  CHECK(nested(Rows{{"a", "b"}, {"c", "d"}}).value() == Rows{{"a", "c"}, {"b", "d"}});
  CHECK(nested(Rows{}).value() == Rows{{}, {}});
  CHECK(says(nested(Rows{{"a", "b"}, {"c"}}),
             "args.words[1]: must be a list of 2 items, as the first is, found a list of 1 item"));
  const auto flat = module.get<Strings(Strings)>().value();
  CHECK(flat(Strings{"a", "b", "c", "d"}).value() == Strings{"a", "c", "b", "d"});
  CHECK(
      says(flat(Strings{"a"}), "args.words: must be lists nested 2 deep, or one list that fills"));
  CHECK(says(module.get()->call({List{Value(List{"a", 1})}}),
             "args.words[0][1]: must be a string, found 1"));
  CHECK(says(module.get()->call({tensor_of<f32>({1}, {1})}),
             "args.words: must be a string, found f32[1]"));
  CHECK(says(module.get<Rows(Vector)>(), "args[0]: the type is declared as f32[n]"));
  CHECK(!module.get<std::vector<Rows>(Rows)>());
  const DynFunction word = load("word").get().value();
  CHECK(word.call({"a"})->as<std::string>().value() == "a");
  CHECK(says(word.call({List{"a", "b"}}), "args.x: must be one string, found a list of 2 items"));
}

TEST_CASE("maps are dicts, whose integer keys are their digits") {
  using Scores = std::vector<std::map<std::string, f32>>;
  Sample x({2, 2});
  const auto [numbered, named] =
      load("classes").get<Results<Scores, Scores>(Ndarray<f32, N, 2>)>().value()(x.dl).value();
  CHECK(numbered == Scores{{{"10", 0}, {"-2", 1}}, {{"10", 2}, {"-2", 3}}});
  CHECK(named[1] == Scores::value_type{{"cat", 3}, {"dog", 2}});
  const DynFunction features = load("features").get().value();
  CHECK(values_of(*features.call({Dict{{"-1", 2.5}, {"7", 1}}})->as<Owned<Ndarray<f64, 1, 2>>>()) ==
        std::vector<f64>{1, 2.5});
  CHECK(features.call({Dict{}}));
  CHECK(says(features.call({Dict{{"07", 1}}}),
             R"(args.x: keys must be integers such as "-12", found "07")"));
}

TEST_CASE("a session on the host refuses a tensor on a device") {
  Sample x({1});
  x.dl.device = {kDLCUDA, 0};
  CHECK(load("add").get<Sum>().value()(x.dl, x.dl).error().code() == ErrorCode::device);
}

TEST_CASE("a file's signature is the session's, and one that is cut or foreign says so") {
  for (const char* name : {"add", "mixed", "defaults", "sequence", "twice", "column", "classes",
                           "features", "deep", "int2"}) {
    CAPTURE(name);
    CHECK(to_string(read_onnx_signature(file(std::string(name) + ".onnx")).value()) ==
          to_string(load(name).get()->signature().value()));
  }
  for (std::size_t size = 0; size < std::filesystem::file_size(file("add.onnx")); ++size) {
    CAPTURE(size);
    CHECK(says(read_onnx_signature(truncated("add.onnx", size)), "so it is"));
  }
  CHECK(says(read_onnx_signature(__FILE__), "no ONNX model"));
  CHECK(says(read_onnx_signature("missing.onnx"), "missing.onnx: cannot open the file"));
}

}  // namespace test
