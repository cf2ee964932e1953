// Trusted entries, compiled guards and reordering must accept and refuse what the plain way does.

#include <array>
#include <optional>
#include <tuple>

#include "support/faults.hpp"
#include "support/support.hpp"

namespace test::entries_test {
namespace {

using Rows = Ndarray<f32, B, 4>;
using Pairs = ListOf<STuple<Rows, Optional<i8>>>;

template <int Answer>
TabiError* answer(void* /*state*/, const TabiContext* /*context*/, const TabiValue* /*args*/,
                  std::size_t /*count*/, TabiValue* results, std::size_t /*result_count*/) {
  *results = integer(Answer);
  return nullptr;
}

// Whether a call, declared as one signature, reaches the trusted entry of a callee that has
// another.
template <class Declared, class Own = Declared, class... A>
bool is_trusted(const A&... args) {
  const std::string json = to_json(signature_of<Own>());
  const TabiFunction record{sizeof record, "", json.c_str(),          answer<0>,
                            nullptr,       1,  TABI_FUNCTION_CHECKED, answer<1>};
  return bind_function<Declared>(Callee::adopt(record).value()).value()(args...).value() == 1;
}

}  // namespace

TEST_CASE("only arguments whose types prove their slots take the trusted entry") {
  Sample x({2, 4});
  const Rows rows(x.data, 2);
  using Free = Ndarray<f32, Dyn, Dyn>;
  CHECK(is_trusted<i32(Rows, i64, f64, Str)>(rows, 1, 1.0F, "text"));
  CHECK(is_trusted<i32(Pairs)>(std::vector{std::pair(rows, std::optional<i8>())}));
  CHECK(is_trusted<i32(Rows), i32(Ndarray<f32, N, 4>)>(rows));
  CHECK(!is_trusted<i32(Rows)>(x.dl));
  CHECK(!is_trusted<i32(Rows)>(Free(x.data, 2, 4)));
  CHECK(!is_trusted<i32(Rows)>(Ndarray<f32, B, 4, Strided>(rows)));
  CHECK(!is_trusted<i32(Ndarray<f32, 4>)>(std::vector<f32>(4)));
  CHECK(!is_trusted<i32(i32)>(i64{1}));
  CHECK(!is_trusted<i32(u32)>(1));
  CHECK(!is_trusted<i32(f32)>(1.0));
  CHECK(!is_trusted<i32(Optional<i8>)>(1));
  CHECK(!is_trusted<i32(Pairs)>(std::vector{std::pair(rows, std::optional<i32>())}));
  CHECK(!is_trusted<i32(Free), i32(Rows)>(Free(x.data, 2, 4)));
  CHECK(!is_trusted<i32(ListOf<i32>), i32(SList<i32>)>(std::vector{1}));
  CHECK(!is_trusted<i32(Any), i32(i32)>(1));
  CHECK(!is_trusted<i32(Rows), i32(Owned<Rows>)>(rows));

  using Ab = i32(Named<"a", Rows>, Named<"b", i32>);
  CHECK(is_trusted<i32(Named<"b", i32>, Named<"a", Rows>), Ab>(1, rows));
  CHECK(!is_trusted<i32(Named<"b", i32>, Named<"a", Free>), Ab>(1, Free(x.data, 2, 4)));
}

TEST_CASE("the trusted entry checks all that types leave open") {
  Sample x({2, 4});
  const Rows rows(x.data, 2);
  const auto two = accepts<Rows, Rows>();
  CHECK(cause(two(rows, Rows(x.data, 3))) ==
        "args[1]: axis 0 (batch) must be 2 as in args[0] axis 0, found 3");
  CHECK(cause(two(Rows(x.data, -1), Rows(x.data, -1))) ==
        "args[0]: axis 0 must not be negative, found -1");
  CHECK(cause(accepts<Rows>()(Rows(x.data, i64{1} << 60)))
            .starts_with("args[0]: size must be below"));
  CHECK(cause(two(rows, Rows(static_cast<f32*>(nullptr), 2))) ==
        "args[1]: data must not be null with 8 elements");
  CHECK(cause(two(rows, Owned<Rows>())) == "args[1]: must be an array, found null");
  using Wide = Ndarray<f32, Dyn, Aligned<64>>;
  CHECK(cause(accepts<Wide>()(Wide(x.data + 1, 2)))
            .starts_with("args[0]: data must be aligned to 64"));
  using Gaps = Ndarray<f32, Dyn, Strided>;
  CHECK(cause(accepts<Gaps>()(Gaps(x.data, {3}, {i64{1} << 62})))
            .starts_with("args[0]: size must be below"));
  using Remote = Ndarray<f32, Dyn, Cuda>;
  CHECK(cause(accepts<Remote, Remote>()(Remote(cuda0, x.data, 1), Remote(cuda1, x.data, 1)))
            .starts_with("args[1]: device must be cuda:0"));
  CHECK(cause(accepts<Remote>()(Remote({kDLCPU, 0}, x.data, 1)))
            .starts_with("args[0]: must be on a CUDA device"));
  using Either = Ndarray<TypeVar<"T", f32, i32>, Dyn>;
  CHECK(cause(accepts<Either, Either>()(std::array{1}, std::array{1.0F}))
            .starts_with("args[1]: element type (T)"));
  using Longer = Ndarray<f32, B + 1>;
  CHECK(cause(accepts<Rows, Longer>()(rows, Longer(x.data, 2)))
            .starts_with("args[1]: axis 0 (batch+1) must be 3"));
  CHECK(cause(accepts<Str>()(static_cast<const char*>(nullptr))) ==
        "args[0]: must be a string, found null");
  CHECK(cause(accepts<Handle<int, "int">>()(Handle<int, "int">())) ==
        "args[0]: must be a handle, found null");
}

TEST_CASE("records in another order reach their slots, in arguments and results") {
  using In = SDict<Field<"x", i32>, Field<"y", SDict<Field<"p", Str>, Field<"q", i32>>>>;
  using Out = SDict<Field<"s", Str>, Field<"n", Optional<SDict<Field<"u", i32>, Field<"v", i32>>>>>;
  const auto callee = make_function(
      [](Named<"a", In> a,
         Named<"b", i32> b) -> Result<Owned<Results<Named<"out", Out>, Named<"b", i32>>>> {
        if (*b < 0) return Error("no");
        const auto& [x, y] = *a;
        Owned<Out> out{get<"p">(y), {}};
        if (x != 0) get<"n">(out).emplace(x, get<"q">(y));
        return {out, *b};
      });
  using OtherIn = SDict<Field<"y", SDict<Field<"q", i32>, Field<"p", Str>>>, Field<"x", i32>>;
  using OtherOut =
      SDict<Field<"n", Optional<SDict<Field<"v", i32>, Field<"u", i32>>>>, Field<"s", Str>>;
  const auto f = bind_function<Results<Named<"b", i32>, Named<"out", OtherOut>>(
      Named<"b", i32>, Named<"a", OtherIn>)>(callee.callee())
                     .value();
  const auto [b, out] = f(1, OtherIn({2, "text"}, 3)).value();
  const auto [v, u] = get<"n">(out).value();
  CHECK(std::tuple(b, u, v, get<"s">(out) == "text") == std::tuple(1, 3, 2, true));
  CHECK(!get<"n">(get<"out">(f(1, OtherIn({2, ""}, 0)).value())));
  CHECK(outcome(f(-1, OtherIn({2, ""}, 0))) == "no");
#ifdef __cpp_exceptions  // without them, the callee aborts if it cannot copy its string
  CHECK(fail_each_allocation([&] { return f(1, OtherIn({2, "text"}, 3)); }) > 0);
#endif
}

TEST_CASE("a call writes to nothing that binding made, so threads share no written memory") {
  Sample x({2, 4});
  const Rows rows(x.data, 2);
  using Sig = i32(Named<"b", i32>, Named<"a", Rows>);
  Frozen frozen;
  const auto exact = make_function(
      [](Named<"a", Rows> a, Named<"b", i32> b) { return static_cast<i32>(a->size()) + *b; });
  const auto reordered = bind_function<Sig>(exact.callee()).value();
  const auto guarded =
      bind_function<Sig>(
          raw_callee(nullptr, 1,
                     [](const TabiValue* args, TabiValue* results) { *results = *args; }),
          UncheckedNames::allow)
          .value();
  const DynFunction dynamic(exact);
  const int sum = frozen.while_read_only([&] {
    return *exact(rows, 1) + *reordered(1, rows) + *guarded(1, rows) +
           *dynamic.call({*to_value(rows), 1})->as<i32>();
  });
  CHECK(sum == 28);
}

}  // namespace test::entries_test
