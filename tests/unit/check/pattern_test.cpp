// Dims, Strides and AxisOrder.

#include "support/support.hpp"
#include "support/tagging_allocator.hpp"

namespace test::pattern_test {
namespace {

constexpr auto Batch = Dims<"batch">;
constexpr auto S = Dim<"s">;
constexpr auto M = Dim<"m">;

template <class A>
std::vector<i64> strides_of(const A& array) {
  std::vector<i64> all(static_cast<size_t>(array.rank()));
  for (int axis = 0; i64 & stride : all) stride = array.stride(axis++);
  return all;
}

// What a callee sees: its strides, and then its elements in row-major order.
template <class A, class... More>
DynFunction shows() {
  return DynFunction(make_function([](A x, More... /*more*/) {
    std::vector<i64> seen = strides_of(x);
    for (i64 i = 0; i < x.size(); ++i)
      seen.push_back(static_cast<i64>(x(i / x.extent(1), i % x.extent(1))));
    return seen;
  }));
}
std::vector<i64> seen(const Result<Value>& result) {
  return result.value().as<std::vector<i64>>().value();
}

}  // namespace

TEST_CASE("a Dims is any axes, and the same ones throughout") {
  const auto f = accepts<Ndarray<f32, Batch, N>, Ndarray<f32, 2, Batch, N + 1>>();
  CHECK(outcome(f(Sample({3}).dl, Sample({2, 4}).dl)) == "ok");
  CHECK(outcome(f(Sample({5, 0, 3}).dl, Sample({2, 5, 0, 4}).dl)) == "ok");
  CHECK(outcome(f(Sample({5, 2, 3}).dl, Sample({2, 2, 5, 4}).dl)) ==
        "args[1]: axes (batch...) must be [5,2] as in args[0], found [2,5]; expected "
        "f32[2,batch...,n+1], got f32[2,2,5,4]");
  CHECK(!f(Sample({6, 3}).dl, Sample({2, 6, 1, 4}).dl));
  CHECK(cause(f(Sample({5, 2, 3}).dl, Sample({2, 5, 2, 3}).dl)) ==
        "args[1]: axis 3 (n+1) must be 4 with n = 3 from args[0] axis 2, found 3");
  CHECK(cause(f(Sample({3}).dl, Sample({1, 4}).dl)) == "args[1]: axis 0 must be 2, found 1");
  CHECK(cause(f(Sample({3}).dl, Sample({2}).dl)) == "args[1]: rank must be at least 2, found 1");
}

TEST_CASE("the rank and the size of a Dims are dims") {
  const auto f =
      accepts<Ndarray<f32, size_of(Batch)>, Ndarray<f32, Batch, 2>, Where<rank_of(Batch) <= 2>>();
  CHECK(outcome(f(Sample({6}).dl, Sample({2, 3, 2}).dl)) == "ok");
  CHECK(cause(f(Sample({5}).dl, Sample({2, 3, 2}).dl)) ==
        "args[0]: axis 0 (size_of(batch)) must be 6 with batch = [2,3] from args[1], found 5");
  CHECK(outcome(f(Sample({1}).dl, Sample({1, 1, 1, 2}).dl)) ==
        "rank_of(batch) <= 2 fails: batch = [1,1,1], from args[1]");
}

TEST_CASE("rows folds the axes of a Dims") {
  const auto last = make_function([](Ndarray<f32, Batch, 4> x) {
    const Ndarray<f32, Dyn, 4> rows = x.rows();
    return std::pair(rows.extent(0), rows(rows.extent(0) - 1, 3));
  });
  const auto [count, element] = last(Sample({2, 3, 4}).dl).value();
  CHECK(count == 6);
  CHECK(element == 23);
  CHECK(get<0>(last(Sample({4}).dl).value()) == 1);

  using Padded = Ndarray<f32, Batch, N, Strides<S, 1>>;
  const auto step = make_function([](Padded x) { return x.rows()(5, 1); });
  CHECK(step(Sample({2, 1, 3, 4}).with_strides({30, 7, 10, 1})).value() == 51);
  CHECK(cause(step(Sample({2, 3, 4}).with_strides({31, 10, 1}))) ==
        "args[0]: axes (batch...) must fold into one, found strides [31,10,1]");
#ifdef __cpp_exceptions
  const auto loose =
      make_function([](Ndarray<f32, Batch, N, Strided> x) { return x.rows()(1, 1); });
  CHECK(loose(Sample({2, 3, 4}).with_strides({30, 10, 2})).value() == 12);
  CHECK(loose(Sample({2, 3, 4}).with_strides({31, 10, 1})).error().code() == ErrorCode::layout);
#endif
}

TEST_CASE("a view or a new array with a Dims has the axes beside it") {
  using Rows = Ndarray<f32, Batch, 4>;
  const i64 good[] = {2, 3, 4};
  const i64 bad[] = {4, 3};
  const Owned<Rows> made = empty<Rows>(good);
  CHECK(made.rows().extent(0) == 6);
  CHECK(outcome(empty<Rows>(Context{}, bad)) == "empty: expected f32[batch...,4], got shape [4,3]");
  STATIC_CHECK(std::is_convertible_v<Owned<Ndarray<f32, B, 4>>, Owned<Rows>>);
  STATIC_CHECK(!std::is_convertible_v<Owned<Ndarray<f32, 4, B>>, Owned<Rows>>);
  STATIC_CHECK(!std::is_convertible_v<Ndarray<f32, AnyRank>, Rows>);
  STATIC_CHECK(std::is_convertible_v<Rows, Ndarray<f32, AnyRank>>);
}

TEST_CASE("strides can be fixed, shared and constrained") {
  using Matrix = Ndarray<f32, M, N, Strides<S, 1>>;
  const auto f = accepts<Matrix, Matrix, Where<S % 4 == 0>>();
  CHECK(outcome(f(Sample({2, 3}).with_strides({8, 1}), Sample({2, 3}).with_strides({8, 1}))) ==
        "ok");
  CHECK(outcome(f(Sample({2, 4}).dl, Sample({2, 4}).with_strides({4, 1}))) == "ok");
  CHECK(outcome(f(Sample({2, 3}).with_strides({8, 1}), Sample({2, 3}).with_strides({4, 1}))) ==
        "args[1]: stride 0 (s) must be 8 as in args[0] stride 0, found 4; expected f32[m,n] "
        "strides [s,1], got f32[2,3]");
  const Error odd = f(Sample({2, 3}).dl, Sample({2, 3}).dl).error();
  CHECK(odd.message() == "s % 4 == 0 fails: s = 3, from args[0] stride 0");
  CHECK(odd.code() == ErrorCode::layout);
  CHECK(cause(f(Sample({2, 3}).with_strides({-4, 1}), Sample({2, 3}).dl)) ==
        "args[0]: stride 0 (s) must be at least 0, found -4");
  // An axis of 1 binds and checks nothing, and nor does an empty array.
  CHECK(outcome(f(Sample({1, 3}).with_strides({5, 1}), Sample({1, 3}).with_strides({7, 1}))) ==
        "ok");
  CHECK(outcome(f(Sample({2, 0}).with_strides({5, 1}), Sample({2, 0}).with_strides({7, 3}))) ==
        "ok");

  const auto heads = accepts<Ndarray<f32, B, M, N, Strides<Dyn, 2 * N, 2>>>();
  CHECK(outcome(heads(Sample({2, 2, 3}).with_strides({-9, 6, 2}))) == "ok");
  CHECK(cause(heads(Sample({2, 2, 3}).with_strides({12, 7, 2}))) ==
        "args[0]: stride 1 (2*n) must be 6 with n = 3 from args[0] axis 2, found 7");
  CHECK(cause(heads(Sample({2, 2, 3}).dl)) == "args[0]: stride 2 must be 2, found 1");
}

TEST_CASE("an AxisOrder is dense in that order") {
  using Image = Ndarray<f32, B, 3, M, N, ChannelsLast>;
  using Columns = Ndarray<f32, M, N, ColumnMajor>;
  STATIC_CHECK(std::is_same_v<Image, Ndarray<f32, B, 3, M, N, AxisOrder<0, 2, 3, 1>>>);
  STATIC_CHECK(std::is_same_v<Ndarray<f32, N, ColumnMajor>, Ndarray<f32, N>>);
  STATIC_CHECK(sizeof(Columns) == sizeof(Ndarray<f32, M, N>));
  STATIC_CHECK(std::is_convertible_v<Columns, Ndarray<f32, M, N, Strided>>);
  STATIC_CHECK(!std::is_convertible_v<Columns, Ndarray<f32, M, N>> &&
               !std::is_convertible_v<Ndarray<f32, M, N>, Columns>);

  const Sample data({});
  const Image image(data.data, 2, 4, 5);
  CHECK(strides_of(image) == std::vector<i64>{60, 1, 15, 3});
  CHECK(image(1, 2, 3, 4) == 119);
  CHECK(make_function([](Image x) { return x(1, 2, 3, 4); })(image).value() == 119);
  CHECK(strides_of(empty<Image>(2, 4, 5).tensor()) == strides_of(image));

  const auto f = accepts<Columns>();
  CHECK(outcome(f(Sample({2, 3}).with_strides({1, 2}))) == "ok");
  CHECK(outcome(f(Sample({1, 3}).dl)) == "ok");
  CHECK(outcome(f(Ndarray<f32, 2, 3>(data.data))) ==
        "args[0]: axis 0 must have stride 1, found 3 in strides [3,1], which must be [1,2]; "
        "expected f32[m,n] order [1,0], got f32[2,3]");
  CHECK(!f(Sample({2, 3}).with_strides({1, 4})));
}

TEST_CASE("a conversion gives the layout that the slot asks for") {
  const Tensor rows = tensor_of<f32>({2, 3}, {0, 1, 2, 3, 4, 5});
  const Tensor doubles = tensor_of<f64>({2, 3}, {0, 1, 2, 3, 4, 5});
  const Value lists = List{List{0, 1, 2}, List{3, 4, 5}};
  for (const Value& given : {Value(rows), Value(doubles), lists}) {
    CHECK(seen(shows<Ndarray<f32, M, N, ColumnMajor>>().call({given})) ==
          std::vector<i64>{1, 2, 0, 1, 2, 3, 4, 5});
    CHECK(seen(shows<Ndarray<f32, M, N, Strides<S, 1>>, Where<S % 8 == 0>>().call({given})) ==
          std::vector<i64>{8, 1, 0, 1, 2, 3, 4, 5});
    CHECK(seen(shows<Ndarray<f32, M, N, Strides<1, 4 * S>>>().call({given})) ==
          std::vector<i64>{1, 4, 0, 1, 2, 3, 4, 5});
    CHECK(seen(shows<Ndarray<f32, M, N, Strides<N + 2, Dyn>>>().call({given})) ==
          std::vector<i64>{5, 1, 0, 1, 2, 3, 4, 5});
  }
  CHECK(cause(shows<Ndarray<f32, M, N, Strides<1, 1>>>().call({rows}))
            .starts_with("args[0]: found no strides with which a new f32[2,3] fits"));
  CHECK(shows<Ndarray<f32, M, N, ColumnMajor>>().with(Convert::never).call({rows}).error().code() ==
        ErrorCode::layout);
  // What the callee writes is never a copy.
  CHECK(shows<Ndarray<f32, M, N, ColumnMajor, Writable>>().call({rows}).error().code() ==
        ErrorCode::layout);

  const TaggingAllocator allocator;
  CHECK(seen(shows<Ndarray<f32, M, N, ColumnMajor, Cuda>>()
                 .with({cuda0, nullptr, &allocator})
                 .call({doubles})) == std::vector<i64>{1, 2, 0, 1, 2, 3, 4, 5});
  CHECK(outcome(DynFunction(accepts<Ndarray<f32, Batch, 3>>()).call({lists})) == "ok");
}

}  // namespace test::pattern_test
