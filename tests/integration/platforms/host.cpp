// Needs no test framework, so that it can be built for any target. Its argument is plugin.cpp's
// library.

#include <cstdio>
#include <tabi/format.hpp>
#include <tabi/tabi.hpp>
#include <tabi/trace.hpp>
#include <vector>

using namespace tabi;

namespace {

// A view stores only what its type leaves open, in every ABI.
using T = TypeVar<"T", f16, f32>;
static_assert(sizeof(Ndarray<f32>) == 8);
static_assert(sizeof(Ndarray<f32, 3, 4>) == 8);
static_assert(sizeof(Ndarray<f32, Dyn, 4>) == 16);
static_assert(sizeof(Ndarray<f32, 3, 4, InnerContiguous>) == 16);
static_assert(sizeof(Ndarray<f32, Dyn, 4, Strided>) == 32);
static_assert(sizeof(Ndarray<f32, 4, Cuda>) == 16);
static_assert(sizeof(Ndarray<f32, 4, AnyDevice>) == 24);
static_assert(sizeof(Ndarray<T, 4>) == 16);
static_assert(sizeof(Owned<Ndarray<f32, 4>>) == 24);
static_assert(sizeof(Out<Ndarray<f32, 4>>) == 8);
static_assert(sizeof(Named<"x", Ndarray<f32, 4>>) == 8);
static_assert(sizeof(SList<Ndarray<f32, 4>, Ndarray<i32, 4>>) == 16);
static_assert(sizeof(Value) == 16);

struct Shuffled {
  f32 shift;
  f32 scale;
};

int failures = 0;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("failed: %s\n", what);
  ++failures;
}

void call(const char* path) {
  const Module module = Module::load(path).value();
  expect(module.functions().size() == 3, "every export is listed");
  expect(module.get<i64(i64)>("negate").value()(3).value() == -3, "a typed call");

  const DynFunction transform = module.get("transform").value();
  const std::string signature = fmt::format("{}", transform.signature().value());
  expect(signature.find("extra: f32 = 0.1)") != std::string::npos, "a default's digits");

  using Transform = Ndarray<f32, Dyn>(Ndarray<f32, Dyn, 2>, Shuffled, f32);
  const std::vector<f32> x{1, 2};
  const auto y = module.get<Transform>("transform")
                     .value()(Ndarray<f32, Dyn, 2>(x.data(), 1), Shuffled{1, 10}, 0.0F)
                     .value();
  expect(y.size() == 2 && y(1) == 21, "members are matched by name");

  const DynFunction count =
      observe(module.get("count").value(), [](const ObservedCall&) {}).value();
  expect(fmt::format("{}", count.call({List{1, 2.5}}).value()) == "2", "a conversion");
  expect(!Module::load("missing") && !Recording::load("missing"), "a missing file");
}

void arithmetic() {
  using detail::Op;
  const struct {
    Op op;
    i64 a, b;
    bool overflows;
  } cases[] = {{Op::add, INT64_MAX, 1, true},          {Op::add, INT64_MIN, -1, true},
               {Op::add, INT64_MAX, INT64_MIN, false}, {Op::subtract, 0, INT64_MIN, true},
               {Op::subtract, -1, INT64_MIN, false},   {Op::multiply, INT64_MIN, -1, true},
               {Op::multiply, -1, INT64_MIN, true},    {Op::multiply, INT64_MAX, -1, false},
               {Op::multiply, INT64_MAX / 2, 3, true}, {Op::multiply, INT64_MIN / 2, 2, false},
               {Op::multiply, INT64_MAX, 0, false}};
  for (const auto& each : cases) {
    i64 out = 0;
    expect(detail::overflows(each.op, each.a, each.b, out) == each.overflows, "a dim's overflow");
  }
  i64 product = INT64_MAX / 2;
  expect(detail::multiply(product, 2) && !detail::multiply(product, 2), "a size's overflow");
  u64 size = UINT64_MAX / 3;
  expect(detail::grow(size, 3) && !detail::grow(size, 2), "a count's overflow");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  call(argv[1]);
  arithmetic();
  return failures;
}
