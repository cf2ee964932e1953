#include <algorithm>
#include <tabi/trace.hpp>

#include "support/faults.hpp"
#include "support/support.hpp"
#include "support/tagging_allocator.hpp"

namespace test::out_test {
namespace {

constexpr auto M = Dim<"m">;
constexpr auto S = Dim<"s">;
template <auto Extent, auto... Options>
using V = Ndarray<f32, Extent, Options...>;

// Gives the address that it wrote to.
u64 reverse(V<N> x, Out<V<N>> y) {
  std::reverse_copy(x.flat().begin(), x.flat().end(), y.data());
  return reinterpret_cast<std::uintptr_t>(y.data());
}

template <class A>
auto numbers() {
  return make_function([](Extent<M> m, Extent<N> n, Out<A> y) {
    for (i64 i = 0; i < m * n; ++i) y(i / n, i % n) = static_cast<f32>(i);
  });
}

}  // namespace

TEST_CASE("an Out is a result, after those that are returned") {
  const auto f = make_function(reverse);
  CHECK(to_string(signature_of<decltype(reverse)>()) == "(f32[n]) -> (u64, f32[n])");
  const auto [address, y] = f(std::vector<f32>{1, 2, 3}).value();
  CHECK(values_of(y) == std::vector<f32>{3, 2, 1});
  CHECK(address % 64 == 0);
  CHECK(get<1>(f(std::vector<f32>()).value()).size() == 0);
  CHECK(DynFunction(f).call({List{1, 2}})->as<List>()->at(1)->as<Owned<V<2>>>().value()(0) == 2);
}

TEST_CASE("the kernel writes straight to the caller's buffer, through any wrapper") {
  const auto direct = make_function(reverse);
  const auto checked = bind_function<Results<u64, V<3>>(V<3>)>(direct.callee()).value();
  const auto observed = observe(checked, [](const ObservedCall& /*call*/) {}).value();
  std::vector<f32> x{1, 2, 3};
  std::vector<f32> y(3);
  u64 address = 0;
  const auto writes_in_place = [&](const auto& f) {
    y.assign(3, 0);
    return f.into(address, y)(x) && y[0] == 3 &&
           address == reinterpret_cast<std::uintptr_t>(y.data());
  };
  const Allocations allocations;
  const bool in_place = writes_in_place(direct) && writes_in_place(checked);
  CHECK(allocations.count() == 0);
  CHECK(in_place);
  CHECK(writes_in_place(observed));

  y.resize(2);
  CHECK(cause(direct.into(address, y)(x)) ==
        "into[1]: axis 0 (n) must be 3 as in args[0] axis 0, found 2");
  // The kernel never sees an output that overlaps its input.
  CHECK(outcome(direct.into(address, x)(x)) == "ok");
  CHECK(x == std::vector<f32>{3, 2, 1});
}

TEST_CASE("an Out has its own layout, whoever provides it") {
  const auto columns = numbers<Ndarray<f32, M, N, ColumnMajor>>()(2, 3).value();
  CHECK(std::vector(columns.data(), columns.data() + 6) == std::vector<f32>{0, 3, 1, 4, 2, 5});
  CHECK(numbers<Ndarray<f32, M, N, Strides<8 * S, 1>>>()(2, 3)->stride(0) == 8);
  CHECK(numbers<Ndarray<f32, M, N, Strides<8 * S, 1>>>()(1, 9)->stride(0) == 16);
  CHECK(numbers<Ndarray<f32, M, N, Strides<64, 1>>>()(1, 3)->stride(0) == 64);
  CHECK(
      reinterpret_cast<std::uintptr_t>(numbers<Ndarray<f32, M, N, Aligned<4096>>>()(2, 3)->data()) %
          4096 ==
      0);

  const auto strided = numbers<Ndarray<f32, M, N, Strided>>();
  Sample buffer({2, 2});
  const Allocations allocations;
  const bool passed = static_cast<bool>(strided.into(buffer.dl)(2, 2));
  CHECK(allocations.count() == 0);
  CHECK(passed);
  CHECK(outcome(strided.into(buffer.with_strides({1, 10}))(2, 2)) == "ok");
  CHECK(std::tuple(buffer.data[10], buffer.data[1], buffer.data[11]) ==
        std::tuple(1.0F, 2.0F, 3.0F));
  CHECK(cause(strided.into(buffer.with_strides({0, 1}))(2, 2)) ==
        "into[0]: must not overlap itself, found strides [0,1]");
}

TEST_CASE("a kernel never sees a buffer that does not fit its Out") {
  std::vector<i64> seen;
  const auto padded =
      make_function([&seen](Extent<N> /*n*/, Out<Ndarray<f32, 2, N, Strides<8 * S, 1>>> y) {
        seen = {y.size() / 2, y.stride(0)};
        for (i64 i = 0; i < y.size(); ++i) y(i % 2, i / 2) = static_cast<f32>(i);
      });
  const auto loose = bind_function<Ndarray<f32, Dyn, Dyn, Strided>(i64)>(padded.callee()).value();
  Sample buffer({2, 3});
  CHECK(outcome(loose.into(buffer.dl)(3)) == "ok");
  CHECK(seen == std::vector<i64>{3, 8});
  CHECK(buffer.data[5] == 5);
  CHECK(loose.into(buffer.with_strides({8, 1}))(4).error().code() == ErrorCode::shape);
  CHECK(seen == std::vector<i64>{4, 8});

  int kernels_device = -1;
  const auto anywhere = make_function([&](V<N, AnyDevice> /*x*/, Out<V<N, AnyDevice>> y) {
    kernels_device = y.device().device_type;
  });
  Sample x({3});
  Sample y({3});
  CHECK(outcome(anywhere.into(y.on(cuda1))(x.dl)) ==
        "copying from cpu:0 to cuda:1 needs an allocator in the Context");
  CHECK(kernels_device == kDLCPU);
}

TEST_CASE("two Outs do not overlap, even if the caller's buffers do") {
  f32 kept = 0;
  const auto f = make_function([&kept](V<N> /*x*/, Out<V<N>> a, Out<V<N>> b) {
    a(0) = a(1) = 1;
    b(0) = b(1) = 2;
    kept = a(1);
  });
  std::array<f32, 3> room{};
  const std::span<f32> all(room);
  CHECK(outcome(f.into(all.first(2), all.last(2))(std::vector<f32>(2))) == "ok");
  CHECK(kept == 1);
  CHECK((room.front() == 1 && room.back() == 2));
}

TEST_CASE("the arguments fix an Out's shape and element type, or the call is refused") {
  using T = TypeVar<"T", f16, f32>;
  const auto f =
      make_function([](Ndarray<f32, Dims<"batch">, N> /*x*/, DTypeOf<T> /*dtype*/,
                       Named<"y", Out<Ndarray<T, Dims<"batch">, (N - 2) / 2>>> /*y*/) {});
  const Tensor y = f(Sample({2, 3, 8}).dl, dtype_of<f16>)->tensor();
  CHECK(std::vector(y.shape().begin(), y.shape().end()) == std::vector<i64>{2, 3, 3});
  CHECK(y.dtype() == dtype_of<f16>);
  CHECK(outcome(f(Sample({7}).dl, dtype_of<f16>)) ==
        "results.y: axis 1 ((n-2)/2) leaves a remainder with n = 7 from args[0] axis 0");
  CHECK(outcome(f(Sample({0}).dl, dtype_of<f16>)) ==
        "results.y: axis 1 ((n-2)/2) must be at least 0, found -1 with n = 0 from args[0] axis 0");

  const auto absent = make_function([](Optional<Ndarray<T, N>> /*x*/, Out<V<N>> /*y*/) {});
  CHECK(outcome(absent(nullptr)) ==
        "results[0]: axis 0 (n) must be known before the call, but no argument of this call binds "
        "it");
  const auto untyped =
      make_function([](Optional<Ndarray<T, Dyn>> /*x*/, Out<Ndarray<T, 2>> /*y*/) {});
  CHECK(outcome(untyped(nullptr)) ==
        "results[0]: element type (T) must be known before the call, but no argument of this call "
        "binds it");
  CHECK(numbers<Ndarray<f32, M, N>>()(i64{1} << 40, i64{1} << 40).error().path() == "results[0]");
}

TEST_CASE("an Out comes from the context's allocator, on the call's device") {
  const auto f =
      make_function([](V<N, AnyDevice> /*x*/, Out<V<N, AnyDevice>> /*a*/, Out<V<2 * N>> /*b*/) {});
  const TaggingAllocator allocator;
  int stream = 0;
  Sample x({3});
  const auto [a, b] = f.with({.stream = &stream, .allocator = &allocator})(x.on(cuda1)).value();
  CHECK(a.device().device_id == 1);
  CHECK(b.tensor().device().device_type == kDLCPU);
  CHECK(allocator.last_stream == &stream);
  CHECK(outcome(f(x.dl)) ==
        "results[0]: allocating f32[3] on cuda:1 needs an allocator in the Context");
  CHECK(make_function([](Out<V<1, Cuda>> /*y*/) {})().error().code() == ErrorCode::device);

  // The second fails, and the first is released.
  Sample large({60});
  const Allocations allocations;
  const bool failed = !f.with({.allocator = &allocator})(large.dl);
  CHECK(allocations.live() == 0);
  CHECK(failed);
}

TEST_CASE("an Out may be a record, or a list as long as the argument") {
  using Pair = SDict<Field<"v", V<N + 1>>, Field<"k", V<N>>>;
  const auto f = make_function(
      [](ListOf<V<N>> all, Out<ListOf<Pair>> pairs, Out<STuple<Named<"sum", V<1>>>> total) {
        const auto& [sum] = total;
        sum(0) = 0;
        for (std::size_t i = 0; i < all.size(); ++i)
          sum(0) += get<"k">(pairs[i])(0) = get<"v">(pairs[i])(1) = all[i](0);
      });
  const Signature signature = DynFunction(f).signature().value();
  CHECK(parse_signature(to_json(signature)).value() == signature);
  const std::vector<std::vector<f32>> all{{1}, {2}};
  const auto [pairs, total] = f(all).value();
  CHECK((pairs.size() == 2 && get<"v">(pairs[1]).size() == 2 && get<"k">(pairs[1])(0) == 2 &&
         get<0>(total)(0) == 3));
  CHECK(get<0>(f(std::vector<std::vector<f32>>()).value()).empty());
  CHECK(Lazy<Tensor>(DynFunction(f).call({List{List{1}, List{2}}}))[0][1]["v"].tensor()->size() ==
        2);
  CHECK(f.infer(all).value()[0].items()[0].items()[0].shape() == std::vector<i64>{2});
  CHECK(fail_each_allocation([&] { return f(all); }) == 8);

  struct Buffers {
    std::array<f32, 1> k;
    std::array<f32, 2> v;
  };
  std::vector<Buffers> mine(2);
  std::tuple<std::array<f32, 1>> sum;
  const Allocations allocations;
  const bool passed = static_cast<bool>(f.into(mine, sum)(all));
  CHECK(allocations.count() == 0);
  CHECK((passed && mine[1].v[1] == 2 && std::get<0>(sum)[0] == 3));
  mine.resize(3);
  std::get<0>(sum)[0] = 7;
  CHECK(outcome(f.into(mine, sum)(all)) ==
        "results[0]: would have 2 items, but the caller has places for 3");
  CHECK(std::get<0>(sum)[0] == 7);

  const auto open = make_function([](Optional<V<N>> /*x*/, Out<SDict<Field<"y", V<N>>>> /*y*/) {});
  CHECK(open(nullptr).error().path() == "results[0].y");
}

TEST_CASE("a kernel that fails leaves no Out behind") {
  const auto f = make_function([](bool fails, Out<Ndarray<f32, 2, 2, ColumnMajor>> /*y*/) {
    return fails ? Error("no") : Result<void>();
  });
  const Allocations allocations;
  const bool failed = !f(true);
  CHECK(allocations.live() == 0);
  CHECK(failed);
  CHECK(fail_each_allocation([&] { return f(false); }) == 2);
}

}  // namespace test::out_test
