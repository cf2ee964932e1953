// Calls with more slots than are unrolled.

#include "support/support.hpp"

namespace test::wide_test {
namespace {

using Vector = Ndarray<f32, N>;

template <std::size_t>
using Each = Vector;

template <std::size_t... I>
void call_with(std::index_sequence<I...> /*each*/) {
  const auto f =
      make_function([](Each<I>... all, Named<"text", Str> text, Named<"extra", Optional<i32>> extra,
                       Named<"last", Ndarray<f32, N + 1>> last) {
        return (all(0) + ...) + (*last)(0) + static_cast<f32>(text->size()) +
               static_cast<f32>(extra->value_or(0));
      });
  const f32 data[] = {1, 1, 1};
  const Vector x(data, 2);
  const auto count = static_cast<f32>(sizeof...(I));

  CHECK(f(Each<I>(x)..., "last"_a = std::vector<f32>(3, 100), "text"_a = std::string(40, 'x'))
            .value() == count + 140);
  CHECK(f(Each<I>(x)..., "ab", 5, std::vector<f32>(3, 100)).value() == count + 107);
  f32 out = 0;
  CHECK(f.into(out)(Each<I>(x)..., "ab", "last"_a = std::vector<f32>(3, 1)));
  CHECK(out == count + 3);

  CHECK(cause(f(Vector(data, I == 7 ? 3 : 2)..., "", nullptr, std::vector<f32>(3))) ==
        "args[7]: axis 0 (n) must be 2 as in args[0] axis 0, found 3");
  CHECK(cause(f(Each<I>(x)..., "", nullptr, std::vector<f32>(2))) ==
        "args.last: axis 0 (n+1) must be 3 with n = 2 from args[0] axis 0, found 2");
}

// The sum of two names is all that the arguments say of them.
template <std::size_t... I>
void return_from(std::index_sequence<I...> /*each*/) {
  using Sum = Ndarray<f32, Past + Seq>;
  const auto f = make_function([](Each<I>... /*all*/, Sum /*sum*/, i64 n, i64 sum) {
    return Results<Owned<Vector>, Owned<Sum>>(empty<Vector>(n), empty<Sum>(sum));
  });
  const auto x = floats({1, 2});
  const auto y = floats({1, 2, 3});
  CHECK(outcome(f(Each<I>(x)..., y, 2, 3)) == "ok");
  CHECK(cause(f(Each<I>(x)..., y, 1, 3)).starts_with("results[0]: axis 0 (n) must be 2"));
  CHECK(cause(f(Each<I>(x)..., y, 2, 4)).starts_with("results[1]: axis 0 (past+seq) must be 3"));
  const DynFunction dynamic(f);
  CHECK(outcome(dynamic.call(
            {(static_cast<void>(I), Value(x.tensor()))..., List{1, 2, 3}, 2, 3})) == "ok");
}

}  // namespace

TEST_CASE("a call is the same on both sides of the limit on unrolling") {
  call_with(std::make_index_sequence<detail::max_unrolled - 4>());
  call_with(std::make_index_sequence<detail::max_unrolled + 1>());
  return_from(std::make_index_sequence<2>());
  return_from(std::make_index_sequence<detail::max_unrolled>());
}

}  // namespace test::wide_test
