#include "support/support.hpp"

namespace test::in_place_test {
namespace {

using Vector = Ndarray<f32, N>;
using Cache = Ndarray<f32, N, Writable>;
using Floats = std::vector<f32>;

// Gives whether its result is the argument's own memory.
template <class D>
bool increment(D x, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(i) + 1;
  return y.data() == x.data();
}

}  // namespace

TEST_CASE("an Out is its argument's memory only if the caller and the kernel both allow that") {
  Floats k{1, 2};
  bool same = false;
  const auto f = make_function(increment<Cache>);
  REQUIRE(f.into(same, in_place(k))(k));
  CHECK((same && k == Floats{2, 3}));
  REQUIRE(f.into(same, k)(k));
  CHECK((!same && k == Floats{3, 4}));
  for (const Callee& wary :
       {make_function(increment<Vector>).callee(),
        make_function(increment<Ndarray<f32, N, Writable, Disjoint>>).callee()}) {
    same = true;
    REQUIRE(bind_function<Results<bool, Vector>(Cache)>(wary)->into(same, in_place(k))(k));
    CHECK(!same);
  }
  CHECK(k == Floats{5, 6});

  const Tensor tensor = tensor_of<f32>({1}, {7});
  const List results =
      DynFunction(f).into({nullptr, in_place(tensor)}).call({tensor})->as<List>().value();
  CHECK((results[0].as<bool>().value() && results[1].is_same(tensor)));
  // The mark does not pass to the result.
  CHECK(!DynFunction(f)
             .into({nullptr, results[1]})
             .call({tensor})
             ->as<List>()
             .value()[0]
             .as<bool>()
             .value());
  CHECK(*static_cast<f32*>(tensor.data()) == 9);
}

TEST_CASE("a kernel that returns its Writable argument costs no copy") {
  const auto f = make_function([](Owned<Cache> k) {
    k(0) += 1;
    return k;
  });
  const Tensor k = tensor_of<f32>({2}, {1, 2});
  const Allocations allocations;
  const bool ok = static_cast<bool>(f.into(in_place(k))(k));
  const auto made = allocations.count();
  CHECK(made == 0);
  CHECK((ok && *static_cast<f32*>(k.data()) == 2));
}

TEST_CASE("in_place takes a container, and a longer view of the argument's memory") {
  const auto append = make_function(
      [](ListOf<Cache> past, Out<ListOf<Ndarray<f32, N + 1>>> present) {
        for (std::size_t i = 0; i < past.size(); ++i)
          present[i](past[i].size()) =
              static_cast<f32>(present[i].data() == past[i].data() ? 1 : -1);
      },
      "past"_a, "present"_a);
  Floats room(8);
  const auto views = [&room](i64 length) {
    return std::array{Cache(room.data(), length), Cache(room.data() + 4, length)};
  };
  for (i64 length = 0; length < 3; ++length)
    REQUIRE(outcome(append.into("present"_a = in_place(views(length + 1)))(views(length))) == "ok");
  CHECK((room[1] == 1 && room[2] == 1 && room[3] == 0 && room[6] == 1));

  const List cache{tensor_of<f32>({1}, {0})};
  const auto all = make_function([](ListOf<Cache> past, Out<ListOf<Vector>> present) {
    present[0](0) = present[0].data() == past[0].data() ? 1 : -1;
  });
  REQUIRE(DynFunction(all).into({in_place(cache)}).call({cache}));
  CHECK(cache[0].as<Owned<Vector>>().value()(0) == 1);
}

TEST_CASE("a result whose elements lie elsewhere than its argument's is copied over it") {
  using Past = Ndarray<f32, 2, N, Writable>;
  const auto append = make_function([](Past past, Out<Ndarray<f32, 2, N + 1>> present) {
    for (i64 row = 0; row < 2; ++row) {
      for (i64 i = 0; i < past.extent(1); ++i) present(row, i) = past(row, i);
      present(row, past.extent(1)) = 9;
    }
  });
  Floats room{1, 2, 3, 4, 0, 0};
  REQUIRE(outcome(append.into(in_place(Past(room.data(), 3)))(Past(room.data(), 2))) == "ok");
  CHECK(room == Floats{1, 2, 9, 3, 4, 9});
}

TEST_CASE("an output that is not one Writable argument cannot be in place") {
  const std::string start =
      "into[0]: is in_place, so it must also be one Writable argument, found ";
  const auto f = make_function([](Cache /*a*/, Cache /*b*/, Vector /*c*/, Out<Vector> /*y*/) {});
  Floats room(8);
  const auto at = [&room](int offset) { return Cache(room.data() + offset, 2); };
  CHECK(outcome(f.into(in_place(at(2)))(at(0), at(2), at(4))) == "ok");
  CHECK(cause(f.into(in_place(at(6)))(at(0), at(2), at(4))) ==
        start + "none that shares its memory");
  CHECK(cause(f.into(in_place(at(4)))(at(0), at(2), at(4))) ==
        start + "one that the signature does not declare Writable");
  CHECK(cause(f.into(in_place(at(0)))(at(0), at(0), at(4))) ==
        start + "several that share its memory");
  CHECK(cause(f.into(in_place(at(1)))(at(0), at(4), at(6))) ==
        start + "one that starts elsewhere in it");
  Floats none;
  CHECK(cause(make_function([](Vector /*x*/, Out<Vector> /*y*/) {}).into(in_place(none))(none)) ==
        start + "none that shares its memory");
}

}  // namespace test::in_place_test
