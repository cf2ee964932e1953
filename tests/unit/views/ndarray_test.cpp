#include <array>
#include <cstdint>
#include <type_traits>

#include "support/support.hpp"

namespace test::ndarray_test {

using T = TypeVar<"T", f16, f32>;
using Rows = Ndarray<f32, B, 4>;

static_assert(std::is_same_v<Ndarray<f32, 4>, Ndarray<f32, 4UL>>);
static_assert(std::is_same_v<Ndarray<f32, B + 1, Writable, Strided>,
                             Ndarray<f32, 1U + B, Strided, Writable>>);
static_assert(std::is_trivially_copyable_v<Rows> &&
              std::is_trivially_copyable_v<Ndarray<T, Dyn, Strided, Cuda>>);
static_assert(sizeof(Ndarray<f32, 3, 4>) == sizeof(void*) && sizeof(Rows) == sizeof(void*) + 8);
static_assert(sizeof(Ndarray<f32, Dyn, 4, InnerContiguous>) == sizeof(void*) + 16);

// Conversions that the types prove, and no others.
static_assert(std::is_convertible_v<Ndarray<f32, Past + Seq>, Ndarray<f32, Past>>);
static_assert(std::is_convertible_v<Ndarray<f32, 2, 4, Writable, Aligned<64>>,
                                    Ndarray<T, Dyn, 4, Strided, AnyDevice>>);
static_assert(!std::is_convertible_v<Ndarray<f32, Dyn>, Ndarray<f32, 4>>);
static_assert(!std::is_convertible_v<Ndarray<f32, 4>, Ndarray<f32, 4, Writable>>);
static_assert(!std::is_convertible_v<Ndarray<f32, 4, Strided>, Ndarray<f32, 4>>);
static_assert(!std::is_convertible_v<Ndarray<f32, 4>, Ndarray<f32, 4, Aligned<16>>>);
static_assert(!std::is_convertible_v<Ndarray<f32, 4, Cuda>, Ndarray<f32, 4>>);
static_assert(!std::is_convertible_v<Ndarray<T, 4>, Ndarray<f32, 4>>);

// A temporary does not convert to a view, at any depth.
template <class D>
constexpr bool only_lvalues_convert =
    std::is_convertible_v<const Owned<D>&, D> && !std::is_convertible_v<Owned<D>, D> &&
    !std::is_convertible_v<const Owned<D>, D>;
template <class A>
concept HasFlat = requires { std::declval<A>().flat(); };
static_assert(HasFlat<Owned<Rows>&> && HasFlat<Rows> && !HasFlat<Owned<Rows>>);
static_assert(only_lvalues_convert<Rows>);
static_assert(only_lvalues_convert<SList<Rows, i32>>);
static_assert(only_lvalues_convert<SList<Rows>>);
static_assert(only_lvalues_convert<SDict<Field<"x", STuple<Rows, Rows>>>>);
static_assert(only_lvalues_convert<Optional<Rows>>);
static_assert(only_lvalues_convert<ListOf<Rows>>);
static_assert(only_lvalues_convert<DictOf<Rows>>);
static_assert(only_lvalues_convert<Any>);
static_assert(std::is_convertible_v<Owned<Str>&, Str> && !std::is_convertible_v<Owned<Str>, Str>);

TEST_CASE("a view finds its elements") {
  Sample x({});
  const Ndarray<f32, Dyn, 3, Dyn> dense(x.data, 2, 4);
  CHECK(std::vector{dense.extent(0), dense.extent(1), dense.extent(2)} ==
        std::vector<i64>{2, 3, 4});
  CHECK(std::vector{dense.stride(0), dense.stride(1), dense.stride(2)} ==
        std::vector<i64>{12, 4, 1});
  CHECK(dense(1, 2, 3) == 23);
  CHECK(dense.flat().size() == 24);

  const Ndarray<f32, Dyn, Dyn, Dyn, Strided> widened = dense;
  CHECK(widened(1, 2, 3) == 23);
  const Ndarray<f32, 3, Dyn, Strided, Writable> transposed(x.data, {3, 2}, {1, 3});
  transposed(2, 1) = -1;
  CHECK(x.data[5] == -1);
  CHECK(Ndarray<f32>(x.data + 7)() == 7);

  const i64 shape[] = {2, 5};
  const Ndarray<f32, AnyRank> any(x.data, shape);
  CHECK(any.rank() == 2);
  CHECK(any(1, 4) == 9);
}

TEST_CASE("a callee sees the caller's own data, from each kind of array") {
  const auto address =
      make_function([](Ndarray<f32, Dyn> x) { return reinterpret_cast<std::uintptr_t>(x.data()); });
  const auto same = [&](const auto& array, const void* data) {
    return address(array).value() == reinterpret_cast<std::uintptr_t>(data);
  };
  const Sample x({4});
  const std::vector<f32> vector(3);
  const std::array<f32, 2> array{};
  const auto owned = floats({1, 2});
  CHECK(same(x.dl, x.data));
  CHECK(same(&x.dl, x.data));
  CHECK(same(x.data, x.data));
  CHECK(same(Tensor::borrow(x.dl).value(), x.data));
  CHECK(same(vector, vector.data()));
  CHECK(same(std::span(vector).subspan(1), &vector[1]));
  CHECK(same(array, array.data()));
  CHECK(same(owned, owned.data()));
  CHECK(same(owned.view(), owned.data()));
  CHECK(cause(address(Tensor())) == "args[0]: must be an array, found null");
  CHECK(cause(address(static_cast<const DLTensor*>(nullptr))) ==
        "args[0]: must be an array, found null");

  const std::vector<std::array<f32, 4>> rows{{1, 2, 3, 4}, {5, 6, 7, 8}};
  CHECK(as<Rows>(rows).value()(1, 2) == 7);
}

TEST_CASE("a Writable array is written in place") {
  std::vector<f32> values{1, 2};
  CHECK(make_function([](Ndarray<f32, Dyn, Writable> x) { x(1) = 9; })(values));
  CHECK(values == std::vector<f32>{1, 9});
}

TEST_CASE("refusals name the function, the path, what was expected and what came") {
  const auto score =
      make_function([](i32 /*first*/, SDict<Field<"ids", Rows>> /*inputs*/) {}, "score");
  const Error error = score(0, std::tuple{"ids"_a = Sample({150, 3}).dl}).error();
  CHECK(error.message() ==
        "score: args[1].ids: axis 1 must be 4, found 3; expected f32[batch,4], got f32[150,3]");
  CHECK(error.path() == "args[1].ids");

  const auto f = accepts<Rows>();
  CHECK(outcome(f(Sample({2, 4}, dtype_of<f64>).dl)) ==
        "args[0]: element type must be f32, found f64; expected f32[batch,4], got f64[2,4]");
  CHECK(cause(f(Sample({8}).dl)) == "args[0]: rank must be 2, found 1");
  CHECK(cause(f(Rows(Sample({}).data, -1))) == "args[0]: axis 0 must not be negative, found -1");
}

TEST_CASE("AnyRank takes every rank, and still checks the rest") {
  const auto count =
      make_function([](Ndarray<f32, AnyRank> x) { return (i64{100} * x.rank()) + x.size(); });
  CHECK(count(Sample({}).dl).value() == 1);
  CHECK(count(Sample({2, 3, 4}).dl).value() == 324);
  CHECK(count(std::vector<f32>(5)).value() == 105);
  CHECK(count(Sample({2, 3}).with_strides({1, 2})).error().code() == ErrorCode::layout);

  const auto like = make_function(
      [](Ndarray<Any, AnyRank> x) { return empty<Ndarray<Any, AnyRank>>(x.dtype(), x.shape()); });
  const auto made = like(Sample({2, 3}, dtype_of<i16>).dl).value();
  CHECK(made.dtype() == dtype_of<i16>);
  CHECK(made.size() == 6);
}

TEST_CASE("a TypeVar has one value in a call, and visit gives it back its type") {
  using Vector = Ndarray<T, N>;
  const auto add = make_function([](Vector a, Vector b) -> Owned<Vector> {
    auto sum = empty<Vector>(a.dtype(), a.size());
    visit(
        [](auto x, auto y, auto out) {
          for (i64 i = 0; i < x.size(); ++i) out(i) = x(i) + y(i);
        },
        a, b, sum);
    return sum;
  });
  const std::vector<f16> halves{1.5, 2.0};
  const std::vector<f32> singles{1, 2};
  const auto sum = add(halves, halves).value();
  CHECK(static_cast<f32>(as<Ndarray<f16, 2>>(sum).value()(0)) == 3);
  CHECK(visit([](auto x) { return static_cast<f32>(x(1)); }, add(singles, singles).value()) == 4);
  CHECK(outcome(add(halves, singles)) ==
        "args[1]: element type (T) must be f16 as in args[0], found f32; expected T<f16|f32>[n], "
        "got f32[2]");
  CHECK(cause(add(Sample({2}, dtype_of<bf16>).dl, halves)) ==
        "args[0]: element type must be f16|f32, found bf16");

  const auto wrong =
      make_function([](Vector a) -> Owned<Vector> { return empty<Ndarray<f32, N>>(a.size()); });
  CHECK(outcome(wrong(singles)) == "ok");
  CHECK(cause(wrong(halves)) ==
        "results[0]: element type (T) must be f16 as in args[0], found f32");
}

TEST_CASE("empty gives aligned memory that the last copy frees") {
  const Allocations allocations;
  bool aligned = false;
  {
    const auto small = empty<Ndarray<u8, Dyn>>(1);
    const Owned<Ndarray<f32, Dyn, Dyn>> wide = empty<Ndarray<f32, Dyn, 3, Aligned<4096>>>(2);
    const Tensor shared = wide.tensor();
    aligned = reinterpret_cast<std::uintptr_t>(small.data()) % 64 == 0 &&
              reinterpret_cast<std::uintptr_t>(shared.data()) % 4096 == 0;
  }
  const auto [made, live] = std::pair(allocations.count(), allocations.live());
  CHECK(aligned);
  CHECK(made == 2);
  CHECK(live == 0);
  CHECK(empty<Ndarray<f32, Dyn>>(Context{}, 1LL << 50).error().code() == ErrorCode::no_memory);
  CHECK(outcome(empty<Ndarray<T, 2>>(Context{}, dtype_of<i8>)) ==
        "empty: element type must be f16|f32, found i8");
}

TEST_CASE("an Owned parameter shares the caller's owner, and refuses what has none") {
  Owned<Rows> kept;
  const auto keep = make_function([&kept](Owned<Rows> x) { return kept = std::move(x); });
  const Sample x({2, 4});
  int deletions = 0;
  CHECK(keep(counted(x.dl, deletions)).value().data() == x.data);
  CHECK(deletions == 0);
  CHECK(kept(1, 0) == 4);
  kept = {};
  CHECK(deletions == 1);
  CHECK(cause(keep(Tensor::borrow(x.dl).value())) ==
        "args[0]: must have an owner, because it outlives the call, found a borrowed f32[2,4]");
  CHECK(cause(make_function([] { return Owned<Rows>(); })()) ==
        "results[0]: must be an array, found null");
}

}  // namespace test::ndarray_test
