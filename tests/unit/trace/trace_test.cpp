#include <csignal>
#include <cstdlib>
#include <set>
#include <thread>

#include "trace/support.hpp"

#if __has_include(<sys/resource.h>)
#include <sys/resource.h>
#endif

namespace test::trace_test {
namespace {

using Vector = Ndarray<f32, N>;
using Numbers = std::vector<f64>;

auto scaler(f32 by, const char* name = "scale") {
  return make_function(
      [by](Named<"x", Vector> x) -> Result<Named<"y", Owned<Vector>>> {
        if (x->size() == 1) return Error(ErrorCode::range, "too few", "args.x");
        auto y = empty<Vector>(Context{}, x->size());
        if (!y) return y.error();
        for (i64 i = 0; i < x->size(); ++i) (*y)(i) = by * (*x)(i);
        return Named<"y", Owned<Vector>>(*y);
      },
      name);
}

std::string version1() {
  return contents(fs::path(__FILE__).parent_path() / "data/version1.safetensors");
}

void check_sample(const Recording& call) {
  CHECK(call.function == "sample");
  CHECK(call.signature == DynFunction(sample_function()).signature());
  CHECK((call.duration.count() > 0 && !call.error));
  CHECK(numbers_in(call.args[0]) == Numbers{1, 4, 2, 5, 3, 6});
  const auto options = call.args[1].as<Options>().value();
  CHECK((options.scale == 0.5 && options.mode == "fast é" && !options.limit));
  CHECK(numbers_in(call.args[2]) == Numbers{41});
  CHECK(numbers_in(call.args_after[2]) == Numbers{42});
  CHECK(call.args_after[0].is_same(call.args[0]));

  const Lazy<Tensor> extra(call.args[3]);
  CHECK(extra["i4"].tensor()->dtype() == dtype_of<i4>);
  CHECK(numbers_in(*extra["i4"].value()) == Numbers{-2, 0, 1});
  CHECK(numbers_in(*extra["bf16"].value()) == Numbers{-2, 0, 1});
  CHECK((extra["bool"].tensor()->rank() == 0 && extra["empty"].tensor()->extent(1) == 2));
  CHECK(extra["\"\\\n\xff"].value()->as<std::string>().value() == "\xc3");
  const auto [yes, null, least, most, tenth, zero, huge, infinite, nan] =
      extra["numbers"]
          .value()
          ->as<std::tuple<bool, Null, i64, u64, f64, f64, f64, f64, f64>>()
          .value();
  CHECK((yes && least == INT64_MIN && most == UINT64_MAX && tenth == 0.1 && huge == 1e300));
  CHECK((zero == 0 && std::signbit(zero) && infinite == -HUGE_VAL && std::isnan(nan)));

  const Lazy<Tensor> result(call.results[0]);
  CHECK(numbers_in(*result["sums"].value()) == Numbers{2.5, 3.5, 4.5});
  CHECK(!result["state"].value()->as<Handle<int, "state">>());
  CHECK(outcome(replay(call, sample_function())) == "ok");
  CHECK(outcome(replay(call, sample_function())) == "ok");
}

}  // namespace

TEST_CASE("an observer sees arguments, results, error and duration, on both paths") {
  std::vector<std::string> seen;
  const auto note = [&seen](const ObservedCall& call) {
    CHECK(call.duration.count() > 0);
    CHECK(call.function.name() == "scale");
    const Numbers shown = numbers_in(call.error ? (*call.args)[0] : (*call.results)[0]);
    seen.push_back(cause<List>(call.results) + ' ' +
                   std::to_string(static_cast<int>(shown.back())));
  };
  const auto plain = scaler(2);
  const auto typed = observe(plain, note).value();
  CHECK(values_of(typed(floats({1, 2})).value()) == std::vector<f32>{2, 4});
  CHECK(outcome(typed(floats({7}))) == "scale: args.x: too few");
  CHECK(outcome(typed(tensor_of<i32>({1}, {5}))) == outcome(plain(tensor_of<i32>({1}, {5}))));
  CHECK(observe(DynFunction(plain), note).value().call({}, {{"x", List{3, 4}}}));
  std::vector<f32> out(2);
  REQUIRE(typed.into(out)(floats({5, 6})));
  CHECK(out == std::vector<f32>{10, 12});
  CHECK(seen == std::vector<std::string>{"ok 4", "args.x: too few 7",
                                         "args.x: element type must be f32, found i32 5", "ok 8",
                                         "ok 12"});
  CHECK(!observe(Function<void()>(), note));
}

TEST_CASE("an observer sees a call into the caller's buffer once, and may keep a copy of a list") {
  const auto twice = make_function([](Vector x, i32 /*tag*/, Out<Vector> y) { y(0) = 2 * x(0); });
  std::vector<ObservedValues> args;
  Numbers seen;
  const auto f = observe(twice, [&](const ObservedCall& call) {
                   args.push_back(call.args);
                   seen.push_back(numbers_in((*call.results)[0])[0]);
                 }).value();
  const Tensor x = floats({1}).tensor();
  const Tensor y = floats({0}).tensor();
  CHECK(f.into(y)(x, 7));
  CHECK(f.into(x)(x, 8));
  CHECK(DynFunction(f).into({y}).call({x, 9}));
  CHECK(DynFunction(f).into({y}).call({List{4}, 10}));
  CHECK(seen == Numbers{2, 2, 4, 8});
  CHECK((*args[1])[1].as<i32>().value() == 8);
#ifdef __cpp_exceptions
  const auto thrower = observe(twice, [](const ObservedCall&) { throw Error("no"); }).value();
  CHECK(outcome(DynFunction(thrower).into({y}).call({x, 1})) == "observer: no");
  CHECK(numbers_in(y) == Numbers{4});
#endif
}

TEST_CASE("an observer is safe from callers and callees that break the rules") {
  std::string args;
  const auto note = [&args](const ObservedCall& call) { args = outcome<List>(call.args); };
  const Callee f = observe(accepts<Options>().callee(), note).value();
  TabiList too_short{};
  CHECK(call_raw(f, {{TABI_LIST, 0, {.list = &too_short}}}).starts_with("args[0]: must have 3"));
  CHECK(args == "ok");
  CHECK(call_raw(f, {{TABI_LIST, 0, {.list = nullptr}}}) != "ok");
  CHECK(args.starts_with("args: expected a well-formed value"));
  CHECK(call_raw(f, {}, nullptr, 3) == "results: must have room for 0 results, found 3");

  const Callee liar = raw_callee(R"({"a":[],"r":["str"]})", 1,
                                 [](const TabiValue*, TabiValue* out) { *out = integer(1); });
  CHECK(cause(bind_function(observe(liar, note).value())->call()) ==
        "raw: results[0]: must be a string, found an integer");
#ifdef __cpp_exceptions
  const auto thrower = observe(scaler(1), [](const ObservedCall&) { throw Error("no"); }).value();
  CHECK(outcome(thrower(floats({1, 2}))) == "scale: observer: no");
  CHECK(outcome(thrower(floats({1}))) == "scale: args.x: too few");
#endif
}

TEST_CASE("a recording holds every kind of value, and a file of version 1 still loads") {
  const Tape tape;
  record_sample(tape.recorder);
  check_sample(tape.last());
  check_sample(from_bytes(version1()).value());
  // For trace/test_recordings.py.
  if (const char* copy = std::getenv("TABI_TRACE_SAMPLE")) {  // NOLINT(concurrency-mt-unsafe)
    fs::copy_file(tape.files().back(), copy);
  }
}

TEST_CASE("tensors are saved by value, wherever and however they lie") {
  Tape tape;
  const FlippingAllocator allocator;
  const Context context{.allocator = &allocator};
  const auto f = observe(accepts<DLTensor>(), tape.recorder).value();
  Sample sample({2, 2});
  sample.with_strides({-10, 0}).byte_offset = 20 * sizeof(f32);
  REQUIRE(f(sample.dl));
  CHECK(numbers_in(tape.last().args[0]) == Numbers{20, 20, 10, 10});

  std::transform(sample.data, sample.data + 256, sample.data, flipped);
  for (const DLDevice device : {cuda0, DLDevice{kDLOpenCL, 0}}) {
    sample.on(device);
    REQUIRE(f.with(context)(sample.with_strides({-10, 3})));
    CHECK(numbers_in(tape.last().args[0]) == Numbers{20, 23, 10, 13});
    REQUIRE(f.with(context)(sample.with_strides({2, 1})));
    CHECK(numbers_in(tape.last().args[0]) == Numbers{20, 21, 22, 23});
  }
  REQUIRE(tape.saved);
  CHECK(f(sample.on(cuda0)));
  CHECK(outcome(tape.saved)
            .ends_with("args[0]: copying from cuda:0 to cpu:0 needs an allocator in the Context"));
}

TEST_CASE("an argument is saved as it was, even if it was written through another") {
  Tape tape;
  const auto add = [](f32 step) {
    return make_function([step](Vector x, Ndarray<f32, N, Writable> y) { y(1) = x(1) + step; },
                         "add");
  };
  std::vector<f32> x{1, 2};
  std::vector<f32> y{0, 0};
  CHECK(numbers_in(tape.of(add(1), x, x).args[0]) == Numbers{1, 2});
  const Recording call = tape.of(add(1), x, y);
  CHECK(replay(call, add(1)));
  CHECK(outcome(replay(call, add(2))) ==
        "add: args[1][1]: must be 4 after the call, found 5; 1 of 2 elements differs, by up to 1");
}

TEST_CASE("names stay text in file names, in tensor names and in messages") {
  Tape tape;
  const auto x = floats({1});
  const Callee f = raw_callee(
      R"({"a":[["sdict",["a",["sdict",["b","unknown"]]],["a.b","unknown"],["\u001b\"","unknown"],
      ["\\x1b\"","unknown"]]],"r":[]})",
      0, [](const TabiValue*, TabiValue*) {});
  REQUIRE(bind_function(observe(f, tape.recorder).value())
              ->call({Dict{{"a", Dict{{"b", x}}}, {"a.b", x}, {"\x1b\"", x}, {"\\x1b\"", x}}}));
  CHECK(replay(tape.last(), f));

  const Recording call = tape.of(scaler(1, "../\x1b[2J\xff"), floats({1, 2}));
  CHECK(tape.files().back().ends_with("-0000000002-_____2J_.safetensors"));
  CHECK(call.function == "../\x1b[2J\xff");
  CHECK(outcome(Recording::load("\x1b")).starts_with("\\x1b: cannot open the file: "));
}

TEST_CASE("an observed function keeps the names that its caller declared") {
  const DynFunction named =
      bind_function(accepts<i32>().callee(), signature_of<void(Named<"x", i32>)>()).value();
  CHECK(outcome(observe(named, [](const ObservedCall&) {})->call({}, {{"x", 1}})) == "ok");
}

#ifdef RLIMIT_FSIZE
TEST_CASE("a write that fails halfway is reported, leaves no file and does not fail the call") {
  Tape tape;
  const auto f = observe(scaler(2), tape.recorder).value();
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  // One fails as its buffer is flushed, and one as it is written.
  for (const std::size_t size : {2U, 100'000U}) {
    const auto x = floats(std::vector<f32>(size, 1));
    const rlimit small{100, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const auto y = f(x);
    setrlimit(RLIMIT_FSIZE, &usual);
    CHECK(y.value()(1) == 2);
    CHECK(outcome(std::exchange(tape.saved, {}))
              .ends_with(".safetensors: cannot write the file: File too large"));
    CHECK(tape.files().empty());
  }
  static_cast<void>(std::signal(SIGXFSZ, handler));
  CHECK((f(floats({1, 2})) && tape.files().size() == 1));
  CHECK(!Recorder::open(tape.files()[0] + "/below"));
}
#endif

TEST_CASE("threads record at once") {
  const Tape tape;
  const Recorder other = Recorder::open(tape.folder.string()).value();
  const std::array functions{observe(scaler(2), tape.recorder).value(),
                             observe(scaler(2), other).value()};
  std::vector<std::thread> threads(4);
  for (std::size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::thread([&functions, t] {
      for (std::size_t i = 0; i < 8; ++i) {
        functions[i % 2](floats({static_cast<f32>(t), static_cast<f32>(i)})).value();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::set<Numbers> inputs;
  for (const std::string& file : tape.files()) {
    const Recording call = Recording::load(file).value();
    CHECK(replay(call, scaler(2)));
    inputs.insert(numbers_in(call.args[0]));
  }
  CHECK(inputs.size() == 32);
}

TEST_CASE("whichever allocation of a recorded call fails, it is saved whole or reported") {
  const auto plain =
      make_function([](Context& context, const DictOf<Owned<Vector>>& in,
                       Ndarray<f32, 1, Writable> out, const Options&, const Handle<int, "h">&) {
        out(0) = 1;
        auto y = empty<Vector>(context, in.at("a").value().size());
        if (y) (*y)(0) = 2;
        return y;
      });
  Tape tape;
  const auto f = observe(plain, tape.recorder).value();
  const auto handle = Handle<int, "h">::make(0);
  const Options options{1, "m", 2};
  Sample sample({1});
  int deletions = 0;
  std::size_t lost = 0;
  for (std::size_t skip = 0;; ++skip) {
    const std::size_t files = tape.files().size();
    const Allocations allocations;
    bool called = false;
    bool happened = false;
    {
      const auto in = std::tuple("a"_a = counted(sample.dl, deletions));
      f32 out[] = {0};
      const FailingAllocation failing(skip);
      called = static_cast<bool>(f(in, out, options, handle));
      happened = FailingAllocation::happened();
    }
    const bool reported = !std::exchange(tape.saved, {});
    const std::ptrdiff_t live = allocations.live();
    INFO(skip);
    REQUIRE(live == 0);
    REQUIRE(std::exchange(deletions, 0) == 1);
    REQUIRE(tape.files().size() == files + (reported ? 0 : 1));
    REQUIRE((called || !reported));
    lost += reported ? 1 : 0;
    if (!reported) REQUIRE(tape.last().error.has_value() == !called);
    if (!happened) break;
  }
  CHECK(lost > 20);
  CHECK(numbers_in(tape.last().args_after[1]) == Numbers{1});
}

#ifdef __cpp_exceptions
TEST_CASE("whichever allocation fails in reading a file, it is an error that leaks nothing") {
  const std::string bytes = version1();
  for (std::size_t skip = 0;; skip += 3) {
    const Allocations allocations;
    std::optional<FailingAllocation> failing(skip);
    // A sort can do without its buffer.
    const auto is_due = [](const Result<Recording>& call) {
      return call ? call->args.size() == 4 : call.error().code() == ErrorCode::no_memory;
    };
    const bool as_due = is_due(from_bytes(bytes));
    failing.reset();
    const std::ptrdiff_t live = allocations.live();
    if (!FailingAllocation::happened()) break;
    INFO(skip);
    REQUIRE((as_due && live == 0));
  }
}
#endif

TEST_CASE("replay gives the first difference, by path and index") {
  Tape tape;
  const auto giving = [](const Value& value) { return make_function([value] { return value; }); };
  const auto compare = [&](const Value& was, const Value& is, const ReplayOptions& options = {}) {
    return outcome(replay(tape.of(giving(was)), giving(is), options));
  };
  const auto grid = [](f32 a, f32 b) { return Dict{{"y", tensor_of<f32>({2, 2}, {0, 1, a, b})}}; };
  CHECK(compare(grid(8, 100), grid(8.5, 101)) ==
        "results[0][\"y\"][1,0]: must be 8, found 8.5; 2 of 4 elements differ, by up to 1");
  CHECK(compare(grid(8, 100), grid(8.5, 101), {.absolute = 0.5})
            .starts_with("results[0][\"y\"][1,1]"));
  CHECK(compare(grid(8, 100), grid(8.5, 101), {.absolute = 0.45, .relative = 0.01}) == "ok");
  CHECK(compare(grid(NAN, 0), grid(-NAN, -0.0F)) == "ok");
  CHECK(compare(grid(HUGE_VALF, 0), grid(1, 0), {.relative = 9}) != "ok");
  CHECK(compare(grid(1, 0), grid(NAN, 0), {.absolute = 9}) != "ok");
  CHECK(compare(1.0, 1.5, {.absolute = 1}) == "ok");
  CHECK(compare(tensor_of<i64>({}, {INT64_MAX}), tensor_of<i64>({}, {INT64_MAX - 1}),
                {.absolute = 9}) != "ok");
  CHECK(compare(tensor_of<c64>({1}, {{1, 2}}), tensor_of<c64>({1}, {{1, 3}}))
            .starts_with("results[0][0]: must be 1+2j, found 1+3j"));
  CHECK(compare(-1, UINT64_MAX) == "results[0]: must be -1, found 18446744073709551615");
  CHECK(compare(1, 1.0) == "results[0]: must be 1, found the float 1");
  CHECK(compare("abc", "ab\x1b") == R"(results[0]: must be "c" from byte 2, found "\x1b")");
  CHECK(compare(floats({1}), floats({1, 2})) == "results[0]: must be f32[1], found f32[2]");
  CHECK(compare(List{1}, List{}) ==
        "results[0]: must be a list of 1 item, found a list of 0 items");
  CHECK(compare(Dict{{"a", 1}}, Dict{{"b", 1}}) ==
        R"(results[0]: must be a dict with the key "a", found "b" in its place)");
  CHECK(compare(1, 1, {.absolute = -1}) == "tolerances must be 0 or more, found -1 and 0");
}

TEST_CASE("replay compares errors by their code, and says what it cannot run") {
  Tape tape;
  const Recording failed = tape.of(scaler(1), floats({1}));
  const Error error = failed.error.value_or(Error("none"));
  CHECK((error.message() == "args.x: too few" && error.path() == "args.x"));
  CHECK(replay(failed, scaler(2)));
  const auto same = make_function([](Owned<Vector> x) { return x; });
  CHECK(outcome(replay(failed, same)) ==
        R"(results: must be an error like "args.x: too few", found a success)");
  CHECK(outcome(replay(tape.of(same, floats({1})), scaler(1))) ==
        R"(scale: results: must be a success, found the error "scale: args.x: too few")");
  CHECK(replay(failed, accepts<Str>()).error().code() == ErrorCode::signature);

  const auto stateful = accepts<Handle<int, "h">>();
  CHECK(outcome(replay(tape.of(stateful, Handle<int, "h">::make(1)), stateful)) ==
        "args[0]: a recording does not hold the object of a handle<h>");
}

TEST_CASE("a recording runs on a function with other names, order, device or no reflection") {
  Tape tape;
  struct Pair {
    Ndarray<f32, 1> a;
    Ndarray<f32, 1, Writable> b;
  };
  const f32 a[] = {3};
  f32 b[] = {1};
  const auto host = make_function([](Named<"in", Pair> in) { return in->b(0) -= in->a(0); });
  const Recording call = tape.of(host, Pair{Ndarray<f32, 1>(a), Ndarray<f32, 1, Writable>(b)});

  const auto flat = make_function([](Named<"in.b", Ndarray<f32, 1, Writable, Cuda>> y,
                                     Named<"in.a", Ndarray<f32, 1, Aligned<4096>>> x) {
    return flipped((*y)(0) = flipped(flipped((*y)(0)) - (*x)(0)));
  });
  const FlippingAllocator allocator;
  CHECK(outcome(replay(call, flat, {.context = {cuda0, nullptr, &allocator}})) == "ok");
  CHECK(!replay(call, flat));

  const Callee bare = raw_callee(nullptr, 1, [](const TabiValue* args, TabiValue* out) {
    *out = integer(2 * args[0].as.integer);
  });
  const auto twice = make_function([](i64 n) { return 2 * n; });
  CHECK(replay(tape.of(twice, 4), bare));
  REQUIRE(bind_function(observe(bare, tape.recorder).value())->call({5}));
  CHECK(!tape.last().signature);
  CHECK(replay(tape.last(), twice));
}

TEST_CASE("a truncated, corrupt or newer file is refused with the cause") {
  const std::string good = version1();
  for (std::size_t size = 0; size < good.size(); size += 13) {
    REQUIRE(
        outcome(from_bytes(good.substr(0, size))).starts_with("the file is truncated: expected"));
  }
  CHECK(outcome(from_bytes(good + 'x')).starts_with("the file is too long"));
  const auto with = [&good](std::string_view old, std::string_view now) {
    return outcome(from_bytes(std::string(good).replace(good.rfind(old), old.size(), now)));
  };
  CHECK(with(R"(version":"1")", R"(version":"3")") ==
        "the format's version must be 1 to 2, found \"3\"; read it with a newer tabi");
  CHECK(with("tabi.version", "some.version").starts_with("is no recording"));
  CHECK(with("fast", "last").starts_with("the metadata is corrupt: its CRC-32 must be"));
  CHECK(
      with(std::string_view(")\0\0\0", 4), "(!!!").starts_with("tensor \"args.steps\" is corrupt"));
  CHECK(with("\"F32\"", "\"I32\"")
            .ends_with(R"(must be stored as "F32" [3] in 12 bytes, found "I32" [3] in 12)"));
  CHECK(outcome(from_bytes("a line of text")) ==
        "is no safetensors file: byte 8 must be '{', found 'f'");
  CHECK(from_bytes(std::string(8, '\xff') + '{').error().code() == ErrorCode::limit);
  CHECK(Recording::load(".").error().code() == ErrorCode::not_found);

  const std::string one = R"(,"t":{"dtype":"U8","shape":[1],"data_offsets":[0,1]})";
  const std::string t = "{'tensor':'t','dtype':'u8','shape':[1]}";
  const std::pair<std::string, const char*> cases[] = {
      {file_with("{]"), "header: line 1, column 2: expected a key in double quotes, found ']'"},
      {file_of_args('[' + t + ']', one, "x"), "ok"},
      {file_of_args('[' + t + ',' + t + ']', one, "x"), "repeated tensor \"t\""},
      {file_of_args('[' + t + ']', one + one, "x"), "repeated tensor \"t\""},
      {file_of_args('[' + t + ']'), "expected the name of a tensor in the file, found \"t\""},
      {file_of_args("[]", one, "x"), "tensor \"t\" is no part of the call"},
      {file_of_args("[]", R"(,"t":{"dtype":"U8","shape":[],"data_offsets":[1,2]})", "xx"),
       "must start at 0, found 1"},
      {file_of_args("[{'tensor':'t','dtype':'u8','shape':[4294967296,4294967296]}]", one, "x"),
       "size must be below 2^63 bits, found shape [4294967296,4294967296]"},
      {file_of_args("[{'tensor':'t','dtype':'u8','shape':[1],'memory':{'offset':0,'strides':[]}}]",
                    one, "x"),
       "expected a stride for each axis, which reach no lower than offset 0, found an array"},
      {file_of_args(
           "[{'tensor':'t','dtype':'u8','shape':[2],'memory':{'offset':0,'strides':[-1]}}]",
           R"(,"t":{"dtype":"U8","shape":[2],"data_offsets":[0,2]})", "xx"),
       "which reach no lower than offset 0, found an array"},
      {file_of_args("[18446744073709551616]"),
       "expected an integer that fits u64, found 18446744073709551616"},
      {file_of_args("[1e999999999999999999999]"),
       "expected a number that fits f64, found 1e999999999999999999999"},
      {file_of_args("[{'dict':[['b',1],['a',1]]}]"),
       "expected keys in ascending order, found \"a\""},
      {file_of_args(std::string(66, '[') + std::string(66, ']')), "at most 64 levels deep"},
      {file_of_args(std::string(10'000, '[')), "at most 64 levels deep"}};
  for (const auto& [bytes, end] : cases) {
    INFO(outcome(from_bytes(bytes)));
    CHECK(outcome(from_bytes(bytes)).ends_with(end));
  }
}

TEST_CASE("a call with overloads and scratch is recorded as its caller sees it, and replays") {
  const DynFunction attend =
      Module::load(TABI_TEST_PLUGIN_PREFIX "overloads_plugin" TABI_TEST_PLUGIN_SUFFIX)
          ->get("attend")
          .value();
  for (const i64 head : {1, 2}) {
    const Tape tape;
    const Tensor x = tensor_of<f32>({1, 2}, {3, 4}).slice(1, 0, head).value();
    REQUIRE(outcome(observe(attend, tape.recorder)->call({x})) == "ok");
    CHECK(tape.last().signature == attend.signature());
    CHECK(outcome(replay(tape.last(), attend)) == "ok");
  }
}

TEST_CASE("a recording's names go by position only if that is allowed") {
  Tape tape;
  const auto subtract = [](i32 a, i32 b) { return a - b; };
  const Recording call = tape.of(make_function(subtract, "f", "a"_a, "b"_a), 5, 1);
  const auto nameless = make_function(subtract, "f");
  CHECK(outcome(replay(call, nameless)).find("UncheckedNames::allow") != std::string::npos);
  CHECK(outcome(replay(call, nameless, {.names = UncheckedNames::allow})) == "ok");
}

}  // namespace test::trace_test
