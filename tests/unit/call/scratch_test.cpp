#include <algorithm>

#include "support/pool.hpp"
#include "support/support.hpp"
#include "support/tagging_allocator.hpp"

namespace test::scratch_test {
namespace {

using Vector = Ndarray<f32, N>;
using Declared = Vector(Vector);

struct Seen {
  const void* first;
  const void* second;
  i64 rows;
  bool has_workspace;
} seen;

void reversed(Context& context, Vector x, Scratch<Ndarray<f32, ThreadCount, N>> rows,
              Scratch<Ndarray<u8, N + 1, Aligned<128>>> bytes, Out<Vector> y) {
  seen = {rows.data(), bytes.data(), rows.extent(0), context.workspace.data != nullptr};
  std::ranges::fill(bytes.flat(), u8{255});
  for (i64 i = 0; i < x.size(); ++i) rows(0, i) = x(i);
  for (i64 i = 0; i < x.size(); ++i) y(i) = rows(0, x.size() - 1 - i);
}

struct Memory {
  Context context(std::size_t offset, std::size_t size) {
    return {.workspace = {bytes + offset, size}};
  }

  alignas(128) std::byte bytes[1024];
};

const std::vector<f32> three{1, 2, 3};

TEST_CASE("scratch is in the reflection, and callers do not see it") {
  const Signature signature = signature_of<decltype(reversed)>();
  CHECK(to_string(signature) ==
        "(f32[n]) -> f32[n] with scratch writable f32[thread_count(),n], "
        "writable aligned<128> u8[n+1]");
  CHECK(parse_signature(to_json(signature)).value() == signature);
  CHECK(signature.arg_count() == 1);
  CHECK(signature.scratch().at(1).alignment() == 128);
  CHECK(to_cpp(signature).find(R"(Scratch<Ndarray<f32, ThreadCount, Dim<"n">, Writable>>)") !=
        std::string::npos);

  const auto f = make_function(reversed);
  const auto bound = bind_function<Declared>(f.callee()).value();
  CHECK(&bound.callee().abi() == &f.callee().abi());
  const auto y = bound(three).value();
  CHECK(values_of(y) == std::vector<f32>{3, 2, 1});
  const Function<void(Vector, Out<Vector>)> converted = f;
  CHECK(converted.scratch_bytes(three).value() == 132);
}

TEST_CASE("scratch is cut from the workspace, and then nothing is allocated") {
  const auto f = make_function(reversed);
  Memory memory;
  std::vector<f32> y(3);
  const Allocations allocations;
  const bool ok = static_cast<bool>(f.with(memory.context(0, 132)).into(y)(three));
  CHECK(allocations.count() == 0);
  CHECK((ok && y == std::vector<f32>{3, 2, 1}));
  CHECK((seen.first == memory.bytes && seen.second == memory.bytes + 128));
  CHECK(!seen.has_workspace);
}

TEST_CASE("scratch_bytes follows the arguments and the threads, however the callee is bound") {
  const auto f = make_function(reversed, "f", "x"_a);
  const Threads pool = spawning(20);
  const Context context{.threads = &pool};
  const TensorSpec spec(dtype_of<f32>, {3});
  CHECK(f.scratch_bytes(spec).value() == 128 + 4);
  CHECK(f.with(context).scratch_bytes("x"_a = spec).value() == 256 + 4);
  const auto adapted = bind_function<Ndarray<f32, 3>(Ndarray<f32, 3>)>(f.callee()).value();
  CHECK(adapted.with(context).scratch_bytes(spec).value() == 256 + 4);
  CHECK(bind_function(f.callee())->with(context).scratch_bytes({spec}).value() == 256 + 4);
  CHECK(outcome(adapted.with(context)(three)) == "ok");
  CHECK(seen.rows == 20);
  CHECK(accepts<Vector>().scratch_bytes(spec).value() == 0);
  CHECK(cause(f.scratch_bytes(TensorSpec(dtype_of<f64>, {3}))) ==
        cause(f(Sample({3}, dtype_of<f64>).dl)));
}

TEST_CASE("a bad workspace is refused before anything is written") {
  const auto f = make_function(reversed, "f");
  Memory memory;
  std::vector<f32> y{7, 7, 7};
  const auto with = [&](const Context& context) {
    const std::string message = outcome(f.with(context).into(y)(three));
    CHECK(outcome(f.with(context)(three)) == message);
    CHECK(outcome(f.with(context).into(y).prepare(three)) == message);
    return message;
  };
  CHECK(with(memory.context(0, 131)) == "f: workspace: must have at least 132 bytes, found 131");
  CHECK(with(memory.context(1, 512)) ==
        "f: scratch[0]: the workspace must be aligned to 4 bytes, found an address 1 past that");
  CHECK(with(memory.context(64, 512)) ==
        "f: scratch[1]: the workspace must be aligned to 128 bytes, found an address 64 past that");
  CHECK(y == std::vector<f32>{7, 7, 7});

  const Ndarray<f32, N, Writable> inside(reinterpret_cast<f32*>(memory.bytes + 128), 3);
  const std::string start = "f: workspace: its first 132 bytes must overlap no array of the call, ";
  CHECK(outcome(f.with(memory.context(0, 512))(inside)) == start + "found an argument there");
  CHECK(outcome(f.with(memory.context(0, 512)).into(inside)(three)) ==
        start + "found an output there");
}

TEST_CASE("scratch that has no size is refused, in a plan as in a call") {
  const auto refusal = [](const auto& f, const auto& arg) {
    CHECK(outcome(f.infer(arg)) == outcome(f(arg)));
    return outcome(f(arg));
  };
  const auto square = make_function([](Extent<N>, Scratch<Ndarray<f32, N, N>>) {});
  CHECK(refusal(square, i64{1} << 31).starts_with("scratch[0]: tensor: size must be below 2^63"));
  const auto flat = make_function([](Extent<N>, Scratch<Ndarray<f32, N * N - 1>>) {});
  CHECK(refusal(flat, i64{1} << 40).ends_with("but n * n - 1 overflows"));
  CHECK(refusal(flat, 0).ends_with("but n * n - 1 is -1"));
  const auto open = make_function([](Optional<Vector>, Scratch<Vector>) {});
  CHECK(refusal(open, nullptr).ends_with("no argument of this call binds one of its names"));
  using Bytes = Scratch<Ndarray<u8, N>>;
  const auto many = make_function(
      [](Extent<N>, Bytes, Bytes, Bytes, Bytes, Bytes, Bytes, Bytes, Bytes, Bytes) {});
  CHECK(refusal(many, (i64{1} << 60) - 1).ends_with("together must be below 2^63 bytes"));
}

TEST_CASE("scratch has the type and the layout that the call gives it") {
  using T = TypeVar<"T", f16, f32>;
  const auto f = make_function([](Ndarray<T, B, N>, Scratch<Ndarray<T, B, N, ColumnMajor>> room) {
    return (i64{100} * room.dtype().bits) + room.stride(1);
  });
  Memory memory;
  const Sample x({3, 2}, dtype_of<f16>);
  CHECK(f(x.dl).value() == 1603);
  CHECK(f.with(memory.context(0, 12))(x.dl).value() == 1603);
  CHECK(f.scratch_bytes(x.dl).value() == 12);
}

TEST_CASE("the workspace is on the call's device, and scratch for the host is not in it") {
  using Remote = Ndarray<f32, N, Cuda>;
  const auto f = make_function([](Remote, Scratch<Vector> host, Scratch<Remote> remote) {
    seen = {host.data(), remote.data(), remote.device().device_id, false};
  });
  Sample x({3});
  Memory memory;
  CHECK(f.scratch_bytes(x.on(cuda1)).value() == 12);
  CHECK(outcome(f.with(memory.context(0, 12))(x.dl)) == "ok");
  CHECK((seen.first != memory.bytes && seen.second == memory.bytes && seen.rows == 1));
  const TaggingAllocator allocator;
  CHECK(outcome(f.with({.allocator = &allocator})(x.dl)) == "ok");
  CHECK(outcome(f(x.dl)) ==
        "scratch[1]: allocating f32[3] on cuda:1 needs an allocator in the Context");
}

TEST_CASE("reflection with bad scratch or aliases is refused") {
  const auto with = [](const std::string& result, const std::string& rest) {
    return outcome(parse_signature(R"({"a":[["ndarray","f32",1,"n"],"f32"],"r":[)" + result + "]" +
                                   rest + "}"));
  };
  const auto has = [](const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
  };
  CHECK(has(with("", R"(,"scratch":[["ndarray","f32",1,"m"]])"), R"(no argument binds "m")"));
  CHECK(has(with("", R"(,"scratch":[["ndarray","f32",1,null]])"), "element type of scratch"));
  CHECK(has(with("", R"(,"scratch":["f32"])"), R"(expected an "ndarray")"));
  CHECK(has(with(R"x(["ndarray","f32",1,"thread_count()"])x", R"(,"scratch":[])"), "only scratch"));
  CHECK(with(R"(["out",["ndarray","f32",1,"n"],["may_alias",0]])", "") == "ok");
  for (const std::string position : {"1", "2", "-1"})
    CHECK(has(with(R"(["out",["ndarray","f32",1,"n"],["may_alias",)" + position + "]]", ""),
              "expected the position"));
}

}  // namespace
}  // namespace test::scratch_test
