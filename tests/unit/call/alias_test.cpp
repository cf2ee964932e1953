#include "support/support.hpp"

namespace test::alias_test {
namespace {

using Vector = Ndarray<f32, N, Strided>;
using Target = Ndarray<f32, N, Strided, Writable>;

const f32* written = nullptr;

void add(Vector a, Vector b, Vector c, Out<Vector, MayAlias<0, 1>> y) {
  written = y.data();
  for (i64 i = 0; i < y.size(); ++i) y(i) = a(i) + b(i) + c(y.size() - 1 - i);
}

TEST_CASE("MayAlias is in the reflection, and plays no part in a match") {
  const Signature signature = signature_of<decltype(add)>();
  CHECK(to_string(signature).ends_with("-> strided f32[n] may_alias<0,1>"));
  CHECK(to_cpp(signature).ends_with("Strided>, MayAlias<0, 1>>)"));
  CHECK(parse_signature(to_json(signature)).value() == signature);
  CHECK((signature.results()[0].may_alias(1) && !signature.results()[0].may_alias(2)));
  const Callee callee = make_function(add).callee();
  CHECK(&bind_function<Vector(Vector, Vector, Vector)>(callee)->callee().abi() == &callee.abi());
}

TEST_CASE("an output is written in place just if it is exactly a listed argument, on every path") {
  const auto f = make_function(add, "a"_a, "b"_a, "c"_a);
  using Reordered = Vector(Named<"c", Vector>, Named<"b", Vector>, Named<"a", Vector>);
  const auto reordered = bind_function<Reordered>(f.callee()).value();
  const DynFunction dynamic(f);
  // Each is a first element and a stride.
  const std::pair<i64, i64> places[] = {{0, 1}, {1, 1}, {0, 2}, {8, 1}};
  const std::pair<i64, i64> own = places[0];
  for (const auto& a : places) {
    for (const auto& b : places) {
      for (const auto& c : places) {
        const bool in_place =
            (a == own || a.first == 8) && (b == own || b.first == 8) && c.first == 8;
        for (int path = 0; path < 4; ++path) {
          Sample memory({});
          const auto at = [&](std::pair<i64, i64> place) {
            return Target(memory.data + place.first, {3}, {place.second});
          };
          const auto value = [&](auto place) { return to_value(at(place)).value(); };
          std::vector<f32> wanted(3);
          for (i64 i = 0; f32 & each : wanted) each = at(a)(i) + at(b)(i) + at(c)(2 - i), ++i;
          if (path == 0) f.into(at(own))(at(a), at(b), at(c)).value();
          if (path == 1) reordered.into(at(own))(at(c), at(b), at(a)).value();
          if (path == 2) dynamic.into({value(own)}).call({value(a), value(b), value(c)}).value();
          if (path == 3) {
            const auto prepared = f.into(at(own)).prepare(at(a), at(b), at(c));
            CHECK(static_cast<bool>(prepared) == in_place);
            if (!prepared) continue;
            (*prepared)().value();
          }
          CHECK(std::vector(memory.data, memory.data + 3) == wanted);
          CHECK((written == memory.data) == in_place);
        }
      }
    }
  }
}

TEST_CASE("marking the output in_place loses nothing that MayAlias allows") {
  const auto f = bind_function<Vector(Target, Vector, Target)>(make_function(add).callee()).value();
  Sample memory({});
  const Target x(memory.data, {3}, {1});
  const Target other(memory.data + 8, {3}, {1});
  f.into(in_place(x)).prepare(x, other, other).value()().value();
  CHECK(written == x.data());
  f.into(in_place(x))(other, other, x).value();
  CHECK(written != x.data());
}

TEST_CASE("x += b allocates nothing") {
  using Rows = Ndarray<f32, N>;
  const auto f =
      make_function([](Rows a, Rows b, Out<Rows, MayAlias<0>> y) { y(0) = a(0) + b(0); });
  std::vector<f32> x{1};
  const std::vector<f32> b{2};
  const Allocations allocations;
  const bool ok = static_cast<bool>(f.into(x)(x, b));
  CHECK(allocations.count() == 0);
  CHECK((ok && x[0] == 3));
}

}  // namespace
}  // namespace test::alias_test
