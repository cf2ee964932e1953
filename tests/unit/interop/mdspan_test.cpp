// Without Catch2, whose library is not built for the libc++ that std::mdspan may need.

#include <algorithm>
#include <cstdio>
#include <optional>
#include <string>
#include <tabi/interop/mdspan.hpp>
#include <tabi/tabi.hpp>
#include <vector>

#if defined(TABI_TEST_CCCL)
#include <cuda/std/mdspan>
namespace md = cuda::std;
#elif defined(TABI_TEST_STD)
#include <mdspan>
namespace md = std;
#endif

#if defined(TABI_TEST_CCCL) || defined(TABI_TEST_STD)

namespace {

using namespace tabi;

int failures = 0;

void expect(bool holds, int line) {
  if (holds) return;
  std::puts(("line " + std::to_string(line) + " failed").c_str());
  ++failures;
}
#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), __LINE__)

template <class T>
bool says(const Result<T>& result, std::string_view start) {
  const std::string message = result ? "ok" : result.error().message();
  if (!message.starts_with(start)) std::puts(message.c_str());
  return message.starts_with(start);
}

using Rows = md::extents<int, md::dynamic_extent, 3>;
using Right = md::mdspan<const f32, Rows>;
using Left = md::mdspan<const f32, Rows, md::layout_left>;
using Stepped = md::mdspan<const f32, Rows, md::layout_stride>;
using Written = md::mdspan<f32, md::dextents<std::size_t, 1>>;
using Matrix = Ndarray<f32, Dyn, 3>;
using AnyMatrix = Ndarray<f32, Dyn, 3, Strided>;

template <class M, class D>
constexpr bool stands_for = std::is_same_v<typename Marshal<M>::descriptor, D>;
static_assert(stands_for<Right, Matrix> && stands_for<Left, AnyMatrix> &&
              stands_for<Stepped, AnyMatrix> && stands_for<Written, Ndarray<f32, Dyn, Writable>>);
static_assert(
    stands_for<md::mdspan<const i8, md::dextents<int, 1>, md::layout_left>, Ndarray<i8, Dyn>>);
static_assert(stands_for<md::mdspan<const f16, md::extents<int>>, Ndarray<f16>>);
static_assert(std::is_convertible_v<const Owned<Right>&, Right> &&
              !std::is_convertible_v<Owned<Right>, Right>);

const f32 numbers[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

template <class M>
f32 at(const M& matrix, int row, int column) {
  return matrix[md::array<int, 2>{row, column}];
}

Stepped stepped(int rows, int outer, int inner) {
  return {numbers, {Rows(rows), md::array<int, 2>{outer, inner}}};
}

void arguments() {
  const f32* seen = nullptr;
  const auto dense = make_function([&seen](Matrix x) { return seen = x.data(), x(1, 2); });
  EXPECT(dense(Right(numbers, 4)).value() == 5);
  EXPECT(seen == numbers);
  EXPECT(dense(stepped(2, 3, 1)).value() == 5);
  EXPECT(says(dense(Left(numbers, 4)), "args[0]: axis 1 must have stride 1, found 4"));
  EXPECT(says(dense(md::mdspan<const f32, md::dextents<int, 2>>(numbers, 3, 4)),
              "args[0]: axis 1 must be 3, found 4"));

  const auto strided = make_function([](AnyMatrix x) { return x(1, 2); });
  EXPECT(strided(Left(numbers, 4)).value() == 9);
  EXPECT(strided(stepped(2, 6, 2)).value() == 10);

  const auto only = make_function([](Ndarray<f32> x) { return x(); });
  EXPECT(only(md::mdspan<const f32, md::extents<int>>(numbers + 7)).value() == 7);
  EXPECT(make_function([](Matrix x) { return x.size(); })(Right()).value() == 0);

  // The runtime path gathers.
  EXPECT(DynFunction(dense).call({to_value(Left(numbers, 4)).value()})->as<f32>().value() == 9);
}

struct Batch {
  Right first;
  std::vector<Left> others;
  std::optional<Written> out;
};

void containers() {
  using Slots = SDict<Field<"first", Matrix>, Field<"others", ListOf<AnyMatrix>>,
                      Field<"out", Optional<Ndarray<f32, Dyn, Writable>>>>;
  const auto f = make_function([](const Slots& batch) {
    const auto& out = get<"out">(batch);
    if (out.has_value()) (*out)(0) = get<"first">(batch)(1, 0) + get<"others">(batch)[1](1, 1);
  });
  f32 sum = 0;
  const Batch batch{Right(numbers, 2), {Left(numbers, 2), Left(numbers, 4)}, Written(&sum, 1)};
  EXPECT(f(batch));
  EXPECT(sum == 3 + 5);
  EXPECT(make_function([](const Batch& own) { return at(own.others[1], 1, 1); })(batch).value() ==
         5);
}

void parameters() {
  const auto left = make_function([](Left x) { return at(x, 1, 2); }, "left");
  EXPECT(left(AnyMatrix(numbers, {4, 3}, {1, 4})).value() == 9);
  EXPECT(says(left(Matrix(numbers, 4)),
              "left: mdspan: axis 0 must have stride 1, found 3; got f32[4,3]"));

  const auto step = make_function([](Stepped x) { return x.empty() ? -1 : at(x, 0, 2); });
  EXPECT(step(AnyMatrix(numbers, {1, 3}, {-5, 2})).value() == 4);
  EXPECT(step(AnyMatrix(numbers, {0, 3}, {0, -1})).value() == -1);
  EXPECT(says(step(AnyMatrix(numbers + 2, {2, 3}, {3, -1})),
              "mdspan: axis 1 must have a positive stride, found -1"));
  EXPECT(says(step(AnyMatrix(numbers, {2, 3}, {0, 1})),
              "mdspan: axis 0 must have a positive stride, found 0"));

  const Matrix huge(numbers, i64{1} << 30);
  const char* const too_far = "mdspan: extents and offsets must be at most 2147483647";
  EXPECT(says(as<Right>(huge), too_far));
  EXPECT(says(step(AnyMatrix(numbers, {2, 3}, {i64{1} << 31, 1})), too_far));
}

void results() {
  const auto make = make_function([](i32 rows) -> Owned<Matrix> {
    auto y = empty<Matrix>(rows);
    std::copy_n(numbers, y.size(), y.data());
    return y;
  });
  const Owned<Matrix> array = make(4).value();
  EXPECT(as<Right>(array).value().data_handle() == array.data());

  const auto y = bind_function<Right(i32)>(make.callee()).value()(4).value();
  const Right view = y;
  EXPECT(view.data_handle() == y.data() && at(view, 3, 1) == 10 && at(y.view(), 1, 0) == 3);

  f32 room[6] = {};
  EXPECT(make.into(md::mdspan<f32, Rows>(room, 2))(2));
  EXPECT(room[5] == 5);

  const auto several = make_function([&] { return Owned<ListOf<Matrix>>{*make(1), array}; });
  const auto list = bind_function<ListOf<Right>()>(several.callee()).value()().value();
  const Owned<Right> second = list[1];
  EXPECT(second.view().data_handle() == array.data());
  const Lazy<Owned<Right>> lazy(DynFunction(several).call());
  const Owned<Right> again = lazy[1].tensor().value();
  EXPECT(again.view().data_handle() == array.data());
}

}  // namespace

#ifdef TABI_TEST_STD
void as_in_the_manual() {
  const auto halve = [](Ndarray<f32, Dim<"n">, 4> x, Out<Ndarray<f32, Dim<"n">, 4>> half) {
    std::ranges::transform(x.flat(), half.data(), [](f32 each) { return each / 2; });
  };
  const Module kernels = Module::of("", {make_function(halve, "normalise").callee()}).value();
  const f32 data[] = {2, 4, 6, 8};
  const int n = 1;
#include <snippets/tensors.mdspan.inc>
  EXPECT(view.extent(0) == 1 && view.data_handle()[3] == 4);
}
#endif

int main() {
  arguments();
  containers();
  parameters();
  results();
#ifdef TABI_TEST_STD
  as_in_the_manual();
#endif
  return failures;
}

#endif
