// A function for each part of a signature that a host must express, or refuse.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <tabi/typed.hpp>
#include <tuple>
#include <vector>

namespace {

using namespace tabi;

constexpr auto N = Dim<"n">;
constexpr auto M = Dim<"m">;
constexpr auto G = Dim<"group">;
constexpr auto Batch = Dims<"batch">;
using Vector = Ndarray<f32, N>;
using Real = TypeVar<"T", f32, f16>;

void scale(Ndarray<f32, Batch, N> x, f32 factor, Out<Ndarray<f32, Batch, N>> y) {
  for (std::size_t i = 0; i < x.flat().size(); ++i) y.flat()[i] = factor * x.flat()[i];
}

void scale_gradient(Ndarray<f32, Batch, N> dy, f32 factor,
                    Named<"grad_x", Out<Ndarray<f32, Batch, N>>> dx) {
  scale(dy, factor, *dx);
}

void add(Ndarray<Real, N> a, Ndarray<Real, N> b, Out<Ndarray<Real, N>> sum) {
  visit(
      [](auto x, auto y, auto z) {
        for (i64 i = 0; i < z.size(); ++i) z(i) = x(i) + y(i);
      },
      a, b, sum);
}

// It has no gradient for `b`.
void add_gradient(Ndarray<Real, N> dy, Named<"grad_a", Out<Ndarray<Real, N>>> da) {
  visit(
      [](auto x, auto z) {
        for (i64 i = 0; i < z.size(); ++i) z(i) = x(i);
      },
      dy, *da);
}

void shift(Vector x, Optional<Vector> before, Optional<Vector> after, Optional<f32> more,
           Out<Vector> y) {
  for (i64 i = 0; i < y.size(); ++i)
    y(i) = x(i) + (before ? (*before)(i) : 0) + (after ? 10 * (*after)(i) : 0) + more.value_or(0);
}

void total(ListOf<Vector> parts, Out<Vector> sum) {
  for (i64 i = 0; i < sum.size(); ++i) {
    sum(i) = 0;
    for (const Vector part : parts) sum(i) += part(i);
  }
}

void accumulate(Ndarray<f32, N, Writable> sum, Vector x) {
  for (i64 i = 0; i < x.size(); ++i) sum(i) += x(i);
}

void reverse(Ndarray<f32, N, Writable> y, Ndarray<f32, N, Strided> x) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(x.size() - 1 - i);
}

// PyTorch's dispatcher does not look into these lists.
f32 sum_firsts(Optional<ListOf<Vector>> some, ListOf<Optional<Vector>> gaps) {
  f32 sum = 0;
  for (std::size_t i = 0; some && i < some->size(); ++i) sum += (*some)[i](0);
  for (const auto each : gaps) sum += each ? (*each)(0) : 0;
  return sum;
}

// Its numbers are named as JAX's own parameters are.
void affine(Ndarray<f64, N> x, ListOf<f64> ctx, f64 self, Out<Ndarray<f64, N>> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = std::accumulate(ctx.begin(), ctx.end(), self * x(i));
}

// It writes to the cache, and gives what that held.
void swap_in(Vector x, ListOf<Ndarray<f32, N, Writable>> cache, Out<Vector> before) {
  for (i64 i = 0; i < x.size(); ++i) {
    before(i) = 0;
    for (const auto each : cache) before(i) += std::exchange(each(i), x(i));
  }
}

template <auto Length>
using Layer = SDict<Field<"key", Ndarray<f32, Length>>, Field<"value", Ndarray<f32, Length>>>;

void append(ListOf<Layer<N>> past, f32 x, Out<ListOf<Layer<N + 1>>> present) {
  for (std::size_t i = 0; i < past.size(); ++i) {
    const auto grow = [](auto from, auto to, f32 last) {
      std::copy(from.flat().begin(), from.flat().end(), to.data());
      to(from.size()) = last;
    };
    grow(get<"key">(past[i]), get<"key">(present[i]), x);
    grow(get<"value">(past[i]), get<"value">(present[i]), -x);
  }
}

void negate_all(ListOf<Vector> parts, Out<ListOf<Vector>> negated) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    for (i64 j = 0; j < parts[i].size(); ++j) negated[i](j) = -parts[i](j);
  }
}

// Sums each group of rows.
void pool(Ndarray<f32, M * G, N> x, Ndarray<f32, M> weight, Out<Ndarray<f32, M, N>> y,
          Out<Ndarray<f32, M * G>> first, Out<Ndarray<i32, G>> index,
          Where<G, N % 4 == 0, N <= 64> dims) {
  for (f32& each : y.flat()) each = 0;
  for (i64 row = 0; row < x.extent(0); ++row) {
    for (i64 i = 0; i < dims[N]; ++i) y(row / dims[G], i) += weight(row / dims[G]) * x(row, i);
    first(row) = x(row, 0);
  }
  std::iota(index.flat().begin(), index.flat().end(), 0);
}

void head(Vector x, Extent<M> count, Out<Ndarray<f32, M>> y, Where<M <= N> /*dims*/) {
  for (i64 i = 0; i < count; ++i) y(i) = x(i);
}

void join(Ndarray<f32, N> a, Ndarray<f32, M> b, Out<Ndarray<f32, N + M>> y) {
  std::copy(b.flat().begin(), b.flat().end(),
            std::copy(a.flat().begin(), a.flat().end(), y.data()));
}

// Gives its other arguments back.
void options(Vector /*x*/, OneOf<4, 8> bits, std::array<i64, 2> stride, ListOf<f32> weights,
             bool flip, Choice<"none", "causal"> mask, f64 limit, Str label,
             Out<Ndarray<f32, 8>> y) {
  const std::array<f64, 8> all{static_cast<f64>(bits),
                               static_cast<f64>(stride[0]),
                               static_cast<f64>(stride[1]),
                               std::accumulate(weights.begin(), weights.end(), 0.0),
                               flip ? 1.0 : 0.0,
                               static_cast<f64>(mask.index()),
                               limit,
                               static_cast<f64>(label.size())};
  for (std::size_t i = 0; i < all.size(); ++i) y.flat()[i] = static_cast<f32>(all[i]);
}

void same(Ndarray<TypeVar<"any">, N> x, Out<Ndarray<TypeVar<"any">, N>> y) {
  std::memcpy(y.data(), x.data(), static_cast<std::size_t>(x.size() * x.dtype().bits / 8));
}

void convert_to(Vector x, DTypeOf<Real> /*dtype*/, Out<Ndarray<Real, N>> y) {
  visit(
      [x](auto out) {
        for (i64 i = 0; i < x.size(); ++i) out(i) = x(i);
      },
      y);
}

// Copies memory as it lies, so a wrong layout shows.
void copy_columns(Ndarray<f32, M, N, ColumnMajor> x, Out<Ndarray<f32, M, N, ColumnMajor>> y) {
  std::copy_n(x.data(), x.size(), y.data());
}

void pad_rows(Ndarray<f32, M, N> x, Out<Ndarray<f32, M, N, Strides<G, 1>>> y,
              Where<G % 8 == 0> /*dims*/) {
  for (i64 row = 0; row < x.extent(0); ++row) std::copy_n(&x(row, 0), x.extent(1), &y(row, 0));
}

void copy_columns_gradient(Ndarray<f32, M, N, ColumnMajor> dy,
                           Named<"grad_x", Out<Ndarray<f32, M, N, ColumnMajor>>> dx) {
  copy_columns(dy, *dx);
}

void fold(Ndarray<f32, Batch, N> x, Out<Ndarray<f32, size_of(Batch), N>> y) {
  std::copy_n(x.data(), x.size(), y.data());
}

void clip(Vector x, f32 most, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = std::min(x(i), most);
}

void clip_gradient(f32 most, Vector x, Vector dy, Named<"grad_x", Out<Vector>> dx) {
  for (i64 i = 0; i < x.size(); ++i) dx(i) = x(i) < most ? dy(i) : 0;
}

void convert_to_gradient(Ndarray<Real, N> dy, Named<"grad_x", Out<Vector>> dx) {
  visit([dx](auto given) { std::copy_n(given.data(), given.size(), dx.data()); }, dy);
}

// The bits that a narrower type, or a comparison, would lose.
Results<i32, u32, bool> high_bits(Ndarray<i64, 1> ids, u64 seed, f64 real) {
  return {static_cast<i32>(ids(0) / (i64{1} << 32U)), static_cast<u32>(seed >> 32U),
          std::signbit(real)};
}

// Where its arrays are.
void addresses(Ndarray<f32, N, Writable> written, Vector x, Out<Ndarray<u32, 3>> y) {
  const auto low = [](const void* data) {
    return static_cast<u32>(reinterpret_cast<std::uintptr_t>(data));
  };
  y(0) = low(written.data());
  y(1) = low(x.data());
  y(2) = low(y.data());
}

Results<i64, f32> count_true(Ndarray<bool, N> flags) {
  i64 count = 0;
  for (const bool flag : flags.flat()) count += flag ? 1 : 0;
  return {count, static_cast<f32>(count) / 2};
}

Owned<Vector> twice(Context& context, Vector x, bool from_context) {
  auto y = from_context ? empty<Vector>(context, x.size()).value() : empty<Vector>(x.size());
  for (i64 i = 0; i < x.size(); ++i) y(i) = 2 * x(i);
  return y;
}

Owned<Ndarray<f32, Dyn>> positive(Vector x) {
  std::vector<f32> kept;
  std::copy_if(x.flat().begin(), x.flat().end(), std::back_inserter(kept),
               [](f32 each) { return each > 0; });
  auto y = empty<Ndarray<f32, Dyn>>(kept.size());
  std::copy(kept.begin(), kept.end(), y.data());
  return y;
}

Result<void> fails(Vector /*x*/, bool throws, Out<Vector> /*y*/) {
  if (throws) throw std::logic_error("out of luck");
  return Error("it did not converge");
}

}  // namespace

TABI_EXPORT(scale, "x"_a, "factor"_a = 2.0F,
            Doc("Multiplies by a \"factor\" \\ \"\"\" é.\nIn f32."));
TABI_EXPORT(scale_gradient, "grad_result0"_a, "factor"_a);
TABI_EXPORT(add, "a"_a, "b"_a);
TABI_EXPORT(add_gradient, "grad_result0"_a);
TABI_EXPORT(shift, "x"_a, "before"_a, "after"_a, "more"_a);
TABI_EXPORT(total, "parts"_a);
TABI_EXPORT(accumulate, "sum"_a, "x"_a);
TABI_EXPORT(reverse, "y"_a, "x"_a);
TABI_EXPORT(sum_firsts, "some"_a, "gaps"_a);
TABI_EXPORT(affine, "x"_a, "ctx"_a, "self"_a);
TABI_EXPORT(swap_in, "x"_a, "cache"_a);
TABI_EXPORT(append, "past"_a, "x"_a);
TABI_EXPORT(negate_all, "parts"_a);
TABI_EXPORT(pool, "x"_a, "weight"_a);
TABI_EXPORT(head, "x"_a, "count"_a = 2);
TABI_EXPORT(join);
TABI_EXPORT(same);
TABI_EXPORT(options, "x"_a, "bits"_a, "stride"_a = std::array{1, 2},
            "weights"_a = std::array{0.5, 0.25}, "flip"_a = false, "mask"_a = "none",
            "limit"_a = std::numeric_limits<f64>::infinity(), "label"_a = "a\") -> é");
TABI_EXPORT(convert_to, "x"_a, "dtype"_a = dtype_of<f16>);
TABI_EXPORT(copy_columns, "x"_a);
TABI_EXPORT(copy_columns_gradient, "grad_result0"_a);
TABI_EXPORT(fold, "x"_a);
TABI_EXPORT(clip, "x"_a, "most"_a = std::numeric_limits<f32>::infinity());
TABI_EXPORT(clip_gradient, "most"_a, "x"_a, "grad_result0"_a);
TABI_EXPORT(convert_to_gradient, "grad_result0"_a);
TABI_EXPORT(high_bits, "ids"_a, "seed"_a, "real"_a);
TABI_EXPORT(pad_rows, "x"_a);
TABI_EXPORT(addresses, "written"_a, "x"_a);
TABI_EXPORT(count_true, "flags"_a);
TABI_EXPORT(twice, "x"_a, "from_context"_a);
TABI_EXPORT(positive, "x"_a);
TABI_EXPORT(fails, "x"_a, "throws"_a);
TABI_EXPORT_AS(
    "late", [](Optional<Vector> /*bias*/, Vector x, f32 /*lambda*/) { return x(0); }, "bias"_a,
    "x"_a, "lambda"_a);
TABI_EXPORT_AS("skips", [](Optional<Vector> /*bias*/, Vector x) { return x(0); }, "bias"_a, "x"_a);
TABI_EXPORT_AS(
    "on_gpu", [](Ndarray<f32, N, Cuda> /*x*/, Out<Ndarray<f32, N, Cuda>> /*y*/) {}, "x"_a);

// No host takes these.
TABI_EXPORT_AS("with_handle", [](const Handle<void, "state">& /*state*/) { return 1; }, "state"_a);
TABI_EXPORT_AS("with_either", [](Either<f32, Vector> /*scale*/) { return 1; }, "scale"_a);
TABI_EXPORT_AS("with_rows", [](ListOf<ListOf<Vector>> /*rows*/) { return 1; }, "rows"_a);
TABI_EXPORT_AS("keeps", [](Owned<Vector> x) { return x; }, "x"_a);
TABI_EXPORT_AS("gives_text", [](Vector /*x*/) { return std::string("text"); }, "x"_a);
TABI_EXPORT_AS(
    "clashes", [](SDict<Field<"b", f32>> /*a*/, f32 /*a_b*/) { return 1; }, "a"_a, "a_b"_a);
// Some do not take these.
TABI_EXPORT_AS("does_nothing", [](Vector /*x*/) {}, "x"_a);
TABI_EXPORT_AS("odd name\"", [](Vector x) { return x(0); }, "x"_a);
TABI_EXPORT_AS("lambda", [](Vector x) { return x(0); }, "x"_a);
TABI_EXPORT_AS("_t", [](f32 a, f32 b) { return a + b; }, "in"_a, "in_"_a);
TABI_EXPORT_AS("writes_aligned", [](Ndarray<f32, N, Writable, Aligned<256>> /*x*/) {}, "x"_a);
TABI_EXPORT_AS("writes_columns", [](Ndarray<f32, M, N, Writable, ColumnMajor> /*x*/) {}, "x"_a);
TABI_EXPORT_AS("in_i4", [](Ndarray<i4, N> x) { return x.size(); }, "x"_a);
