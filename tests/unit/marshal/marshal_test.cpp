#include <array>
#include <list>
#include <map>
#include <optional>

#include "support/support.hpp"

namespace test::marshal_test {
namespace {

class Pose {
 public:
  Pose(f32 x, f32 y) : x_(x), y_(y) {}
  f32 x() const { return x_; }
  f32 y() const { return y_; }

 private:
  f32 x_;
  f32 y_;
};

// Only ever passed, as a view of its own pixels.
struct Image {
  std::vector<u8> pixels;
  i64 width;
};

struct Options {
  f32 temperature;
  std::optional<i32> top_k;
  std::string stop;
};

struct Batch {
  Ndarray<i64, B> ids;
  Optional<Ndarray<i64, B>> mask;
  Options options;
};

enum class Mode : u8 { greedy, sample };

}  // namespace
}  // namespace test::marshal_test

template <>
struct tabi::Marshal<test::marshal_test::Pose> {
  using descriptor = SList<f32, f32>;
  static auto pack(const test::marshal_test::Pose& pose) { return std::tuple(pose.x(), pose.y()); }
  static test::marshal_test::Pose unpack(descriptor value) {
    return {get<0>(value), get<1>(value)};
  }
};

template <>
struct tabi::Marshal<test::marshal_test::Image> {
  static auto pack(const test::marshal_test::Image& image) {
    return Ndarray<u8, Dyn, Dyn>(image.pixels.data(), std::ssize(image.pixels) / image.width,
                                 image.width);
  }
};

namespace test::marshal_test {

TEST_CASE("a Marshal makes a type an argument, a parameter and a result, at any depth") {
  const auto flip = make_function([](Pose pose) { return Pose(pose.y(), pose.x()); });
  CHECK(flip.callee().reflection() ==
        R"({"a":[["slist","f32","f32"]],"r":[["slist","f32","f32"]],"v":1})");
  CHECK(flip(Pose(1, 2)).value().x() == 2);
  CHECK(flip(std::pair(1, 2)).value().y() == 1);
  CHECK(make_function([](SList<f32, f32> xy) { return get<1>(xy); })(Pose(1, 2)).value() == 2);

  const auto last = make_function([](ListOf<Pose> path, Named<"else", Optional<Pose>> otherwise) {
    return Owned<ListOf<Pose>>{path.empty() ? otherwise->value_or(Pose(0, 0))
                                            : path[path.size() - 1]};
  });
  CHECK(last(std::vector{Pose(1, 2), Pose(3, 4)}).value()[0].x() == 3);
  CHECK(last(std::vector<Pose>(), "else"_a = Pose(5, 6)).value()[0].y() == 6);

  Pose out(0, 0);
  CHECK(flip.into(out)(Pose(7, 8)));
  CHECK(out.x() == 8);
}

TEST_CASE("pack alone is enough to pass a type, and wins over its members") {
  const auto corner = make_function([](Ndarray<u8, 2, Dyn> image) { return image(1, 2); });
  CHECK(corner(Image{{1, 2, 3, 4, 5, 6}, 3}).value() == 6);
  CHECK(cause(corner(Image{{1, 2, 3}, 3})) == "args[0]: axis 0 must be 2, found 1");
}

TEST_CASE("a struct's members meet keys by name, not by order") {
  struct Swapped {
    std::vector<f32> b;
    const char* note;
    std::vector<f32> a;
  };
  using Vector = Ndarray<f32, Dyn>;
  const auto f = make_function([](SDict<Field<"a", Vector>, Field<"b", Vector>, Field<"note", Str>,
                                        Field<"absent", Optional<i32>>>
                                      in) {
    return get<"a">(in)(0) - get<"b">(in)(0) +
           static_cast<f32>(get<"note">(in).size() + (get<"absent">(in) ? 100 : 0));
  });
  CHECK(f(Swapped{.b = {1}, .note = "xy", .a = {10}}).value() == 11);
}

TEST_CASE("a struct is a dict in a signature") {
  CHECK(to_string(signature_of<Options(Batch)>()) ==
        "({ids: i64[batch], mask: optional i64[batch], options: {temperature: f32, top_k: optional "
        "i32, stop: str}})"
        " -> {temperature: f32, top_k: optional i32, stop: str}");
  const auto f = make_function([](const Batch& batch) {
    return Options{batch.options.temperature * 2, static_cast<i32>(batch.ids(1)),
                   batch.options.stop + "!"};
  });
  const std::vector<i64> ids{4, 5};
  const Options out = f(std::tuple("ids"_a = ids, "options"_a = Options{1.5, {}, "end"})).value();
  CHECK(out.temperature == 3);
  CHECK(out.top_k == 5);
  CHECK(out.stop == "end!");
}

TEST_CASE("a result declared as a struct of views comes back Owned") {
  struct Views {
    Ndarray<f32, Dyn> y;
  };
  struct Owners {
    Owned<Ndarray<f32, Dyn>> y;
  };
  const auto f = make_function([] { return Owners{floats({3})}; });
  CHECK(f().value().y(0) == 3);
  const Function<Views()> as_views = f;
  const Owned<Views> result = as_views().value();
  CHECK(get<"y">(result)(0) == 3);
}

TEST_CASE("a struct goes through Any by its keys, in a list too") {
  struct Range {
    i32 lo, hi;
  };
  struct Reversed {
    i32 hi, lo;
  };
  const auto low =
      make_function([](Any value) { return as<std::vector<Reversed>>(value).value()[0].lo; });
  CHECK(low(std::vector{Range{1, 9}}).value() == 1);
  CHECK(low(Owned<ListOf<Range>>{{1, 9}}).value() == 1);
  CHECK(make_function([](Any value) { return cause(as<Range>(value)); })(std::pair(1, 9)).value() ==
        "value: must be a dict, found a list");
  std::vector<bool> bits{false, true};
  CHECK(make_function([](ListOf<bool> in) { return in[1]; })(bits).value());
}

TEST_CASE("a struct of 32 members") {
  struct Wide {
    i32 a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7, c0, c1, c2, c3, c4, c5, c6,
        c7, d0, d1, d2, d3, d4, d5, d6, last_one;
  };
  Wide wide{};
  wide.c3 = 5;
  wide.last_one = 7;
  CHECK(make_function(
            [](DictOf<i32> in) { return in.at("c3").value() * in.at("last_one").value(); })(wide)
            .value() == 35);
}

TEST_CASE("the standard library's types are parameters and results") {
  using Table = std::map<std::string, std::vector<i32>>;
  const auto f = make_function([](std::span<const f32> x, std::pair<std::string_view, Mode> tag,
                                  const std::list<i32>& more, std::array<i32, 2> two) {
    return std::tuple(
        Table{{std::string(tag.first), {static_cast<i32>(x.size()), more.back(), two[1]}}},
        std::optional(tag.second));
  });
  CHECK(to_string(parse_signature(f.callee().reflection()).value()) ==
        "(f32[?], (str, u8), list<i32>, (i32, i32)) -> ((dict<list<i32>>, optional u8))");
  const auto [table, mode] =
      f(std::vector<f32>(3), std::pair("k", Mode::sample), std::vector{8}, std::pair(1, 2)).value();
  CHECK(table == Table{{"k", {3, 8, 2}}});
  CHECK(mode == Mode::sample);
}

TEST_CASE("Tensor and DLTensor are parameters that take any tensor") {
  const auto f = make_function([](const DLTensor& borrowed, Tensor kept) {
    return Results<i64, Tensor>(borrowed.strides[0], std::move(kept));
  });
  const auto kept = floats({1, 2});
  const auto [stride, same] = f(Sample({2, 2}, dtype_of<i8>).with_strides({7, 1}), kept).value();
  CHECK(stride == 7);
  CHECK(same.data() == kept.data());

  const Sample x({2});
  CHECK(cause(make_function([&x] { return Tensor::borrow(x.dl); })()) ==
        "results[0]: must have an owner, because it outlives the call, found a borrowed f32[2]");
}

}  // namespace test::marshal_test
