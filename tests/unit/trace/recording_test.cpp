// What a recording can hold, and where that ends.

#include <cstdlib>

#include "trace/support.hpp"

namespace test::trace_test {
namespace {

// One element at a time, so that each write shows in the reads that follow.
template <auto... Layout>
auto running_sum() {
  return make_function(
      [](Ndarray<f32, N, Layout...> x, Ndarray<f32, N, Writable, Layout...> y) {
        for (i64 i = 0; i < x.size(); ++i) y(i) += x(i);
      },
      "add");
}

const DType small_floats[] = {dtype_of<f8e4m3fnuz>, dtype_of<f8e5m2fnuz>, dtype_of<f8e8m0fnu>,
                              dtype_of<f6e2m3fn>,   dtype_of<f6e3m2fn>,   dtype_of<f4e2m1fn>};

}  // namespace

TEST_CASE("arguments that shared memory share it in the replay") {
  Tape tape;
  std::vector<f32> x{1, 2, 3, 4, 5, 6};
  const auto add = running_sum<>();
  CHECK(outcome(replay(tape.of(add, x, x), add)) == "ok");
  const Recording shifted = tape.of(add, std::span(x).first(3), std::span(x).subspan(1, 3));
  CHECK(numbers_in(shifted.args_after[1]) == std::vector<f64>{6, 12, 20});
  CHECK(outcome(replay(shifted, add)) == "ok");

  const auto strided = running_sum<Strided>();
  using Loose = Ndarray<f32, N, Writable, Strided>;
  const Recording reversed = tape.of(strided, Loose(&x[5], {3}, {-2}), Loose(&x[1], {3}, {2}));
  CHECK(reversed.args[0].as<Tensor>()->is_contiguous());
  CHECK(outcome(replay(reversed, strided)) == "ok");
  const std::vector<f32> ones{1, 1, 1};
  CHECK(outcome(replay(tape.of(strided, ones, Loose(x.data(), {3}, {0})), strided)) == "ok");

  // Interleaved arrays share no element, so a function that needs them dense agrees.
  CHECK(outcome(replay(tape.of(strided, Loose(x.data(), {3}, {2}), Loose(&x[1], {3}, {2})), add)) ==
        "ok");
}

TEST_CASE("a call with a contract is recorded, and replayed in the layouts that it asks for") {
  using Columns = Ndarray<f32, B, N, ColumnMajor>;
  using Padded = Ndarray<f32, Dims<"leading">, N, Strides<4 * Dim<"s">, 1>>;
  using Scale = Either<f32, SDict<Field<"by", f32>>, Ndarray<f32, N>>;
  const auto scaled = [](f32 more) {
    return make_function(
        [more](Columns x, Padded bias, Scale scale, DTypeOf<TypeVar<"T">> /*type*/,
               Choice<"a"> /*mode*/, Out<Columns> y, Where<N % 3 == 0> /*dims*/) {
          for (i64 i = 0; i < 6; ++i)
            y(i / 3, i % 3) = x(i / 3, i % 3) + bias.rows()(i / 3, i % 3) +
                              (more * static_cast<f32>(scale.index()));
        },
        "scaled", "x"_a, "bias"_a, "scale"_a, "type"_a = dtype_of<bf16>, "mode"_a = "a",
        Doc("Text."));
  };
  Tape tape;
  Sample x({2, 3});
  Sample bias({2, 1, 3});
  const Recording call = tape.of(scaled(1), x.with_strides({1, 2}), bias.with_strides({8, 8, 1}),
                                 std::tuple("by"_a = 2));

  CHECK(call.signature == DynFunction(scaled(1)).signature());
  CHECK(numbers_in(call.results[0]) == std::vector<f64>{1, 4, 7, 10, 13, 16});
  CHECK(outcome(replay(call, scaled(1))) == "ok");
  CHECK(
      outcome(replay(call, scaled(2))).starts_with("scaled: results[0][0,0]: must be 1, found 2"));
  CHECK(outcome(replay(tape.of(scaled(1), x.dl, bias.dl, floats({1, 2, 3})), scaled(1))) == "ok");
}

TEST_CASE("small floats have safetensors' names, in a file of version 2") {
  Tape tape;
  const Tensor powers = tensor_of<f32>({2, 2}, {0.5, 1, 2, 4});
  List all;
  for (const DType dtype : small_floats) all.push_back(astype(powers, dtype).value());
  all.push_back(astype(tensor_of<f32>({1}, {2}), dtype_of<f4e2m1fn>).value());
  all.push_back(powers);
  all.push_back(powers);
  const Recording fresh = tape.of(accepts<Any>(), all);
  if (const char* copy = std::getenv("TABI_TRACE_SAMPLE")) {  // NOLINT(concurrency-mt-unsafe)
    fs::copy_file(tape.files().back(), copy);
  }
  const fs::path stored = fs::path(__FILE__).parent_path() / "data/version2.safetensors";
  for (const Recording& call : {fresh, Recording::load(stored.string()).value()}) {
    const List loaded = call.args[0].as<List>().value();
    for (std::size_t i = 0; i < std::size(small_floats); ++i) {
      CHECK(loaded[i].as<Tensor>()->dtype() == small_floats[i]);
      CHECK(numbers_in(loaded[i]) == std::vector<f64>{0.5, 1, 2, 4});
    }
    CHECK(numbers_in(loaded[6]) == std::vector<f64>{2});
    CHECK(replay(call, accepts<Any>()));
  }

  const Recording old =
      from_bytes(file_of_args("[{'tensor':'t','dtype':'f8e8m0fnu','shape':[1,1]}]",
                              R"(,"t":{"dtype":"U8","shape":[1],"data_offsets":[0,1]})", "\x80"))
          .value();
  CHECK(numbers_in(old.args[0]) == std::vector<f64>{2});
}

TEST_CASE("what no file could hold is reported at once, and the call goes on") {
  Tape tape;
  const auto f = observe(accepts<Any>(), tape.recorder).value();
  const auto why_not = [&](const Value& value) {
    CHECK(f(value));
    CHECK(tape.files().empty());
    return std::exchange(tape.saved, {}).error().code();
  };
  List loop{1};
  loop.push_back(loop);
  CHECK(why_not(loop) == ErrorCode::limit);
  loop.erase(1);
  CHECK(why_not(std::string(std::size_t{9} << 20U, 'x')) == ErrorCode::limit);
  Value doubled = tensor_of<u8>({}, {1});
  for (int i = 0; i < 60; ++i) doubled = List{doubled, doubled};
  CHECK(why_not(doubled) == ErrorCode::limit);
  Sample sample({i64{1} << 50});
  CHECK(why_not(Tensor::borrow(sample.with_strides({0})).value()) == ErrorCode::no_memory);

  Value deep;
  for (int i = 0; i < 64; ++i) deep = Dict{{"k", deep}};
  CHECK(why_not(List{deep}) == ErrorCode::limit);
  CHECK(replay(tape.of(accepts<Any>(), deep), accepts<Any>()));
}

}  // namespace test::trace_test
