// Kernels with no bug, each of which could be mistaken for one that has.

#include <functional>
#include <mutex>
#include <numeric>
#include <string>

#include "shapes.hpp"

namespace {

// It rounds differently with each count of threads, and with their timing.
f32 locked_sum(Context& context, Loose x) {
  std::mutex mutex;
  f32 total = 0;
  context.parallel_for(x.size(), [&](i64 begin, i64 end, int /*part*/) {
    f32 own = 0;
    for (i64 i = begin; i < end; ++i) own += x(i / x.extent(1), i % x.extent(1));
    const std::lock_guard lock(mutex);
    total += own;
  });
  return total;
}

// It sums in its own type, and in the order of memory.
void rough_sum(Ndarray<Real, N, Strided> x, Out<Ndarray<Real>> y) {
  const auto sum = [](auto in, auto out) {
    out() = 0.0F;
    for (i64 i = 0; i < in.size(); ++i)
      out() = out() + in(in.stride(0) < 0 ? in.size() - 1 - i : i);
  };
  visit(sum, x, y);
}

// NumPy's own sum of bf16 stops growing at 256.
f32 exact_sum(Ndarray<bf16, N> x) { return std::accumulate(x.data(), x.data() + x.size(), 0.0F); }

void divide(Ndarray<i32, N> a, Ndarray<i32, N> b, Out<Ndarray<i32, N>> y) {
  for (i64 i = 0; i < a.size(); ++i) y(i) = b(i) != 0 ? a(i) / b(i) : (std::abort(), 0);
}

// It gives NaN and infinities.
void log_product(Vector x, Out<Vector> y) {
  f32 product = 1;
  for (i64 i = 0; i < x.size(); ++i) y(i) = std::log(x(i)) * (product *= 3 * x(i));
}

// The sum may be near zero, so that a rounding changes everything.
void normalise(Context& context, Vector x, Scratch<Ndarray<f32, ThreadCount>> sums,
               Out<Vector, MayAlias<0>> y) {
  std::ranges::fill(sums.flat(), 0);
  context.parallel_for(x.size(), [&](i64 begin, i64 end, int part) {
    for (i64 i = begin; i < end; ++i) sums(part) += x(i);
  });
  const f32 total = std::accumulate(sums.data(), sums.data() + sums.size(), 0.0F);
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(i) / total;
}

// Of equal elements it takes the last, and NumPy the first.
i64 argmax(Ndarray<bf16, N> x, Where<(N > 0)> /*dims*/) {
  i64 best = 0;
  for (i64 i = 0; i < x.size(); ++i) best = f32{x(i)} >= f32{x(best)} ? i : best;
  return best;
}

// The count says how much of the output is written.
i64 nonzero(Ndarray<bool, N> mask, Out<Ndarray<i64, N>> places) {
  i64 count = 0;
  for (i64 i = 0; i < mask.size(); ++i) {
    if (mask(i)) places(count++) = i;
  }
  return count;
}

void gather(Indices ids, Table table, Out<Matrix> y) {
  for (i64 i = 0; i < y.size(); ++i) y.data()[i] = table(ids(i / y.extent(1)), i % y.extent(1));
}

// It writes only some rows.
void scatter(Spaced x, Indices ids, Ndarray<f32, K, N, Strided, Writable> table) {
  for (i64 i = 0; i < x.extent(0); ++i) {
    for (i64 j = 0; j < x.extent(1); ++j) table(ids(i), j) += x(i, j);
  }
}

Result<void> checked_root(Vector x, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); ++i) {
    if (x(i) < 0) return Error(ErrorCode::range, "expected no negative number");
    y(i) = std::sqrt(x(i));
  }
  return {};
}

// It reads the padding between its rows, and ignores that.
void wide_rows(Ndarray<f32, M, N, Strides<K, 1>, Aligned<16>> x,
               Out<Ndarray<f32, M, N, ColumnMajor>> y, Where<K % 4 == 0, K >= N> /*dims*/) {
  for (i64 i = 0; i < x.extent(0); ++i) {
    for (i64 j = 0; j < (i + 1 < x.extent(0) ? (x.extent(1) + 3) / 4 * 4 : x.extent(1)); ++j) {
      const volatile f32 lane = x.data()[(i * x.stride(0)) + j];
      if (j < x.extent(1)) y(i, j) = lane;
    }
  }
}

void quantise(Vector x, Out<Ndarray<i4, N>> y) {
  for (i64 i = 0; i < x.size(); ++i)
    y(i) = i4::from_bits(static_cast<u8>(std::lround(3 * x(i)) & 15));
}

// It has no branch, so it writes one element past its count.
i64 compact(Vector x, Out<Vector> y) {
  i64 count = 0;
  for (i64 i = 0; i < x.size(); count += x(i++) > 0 ? 1 : 0) y(count) = x(i);
  return count;
}

// Each row has a count of its own.
void ragged(Matrix x, Out<Matrix> y, Out<Indices> lengths) {
  for (i64 i = 0; i < x.extent(0); ++i) {
    lengths(i) = 0;
    for (i64 j = 0; j < x.extent(1); ++j) {
      if (x(i, j) > 0) y(i, lengths(i)++) = x(i, j);
    }
  }
}

// The mask must select just as many as the output has.
void masked(Vector x, Ndarray<bool, N> mask, Extent<M> /*count*/, Out<Column> y) {
  for (i64 i = 0, at = 0; i < x.size(); ++i) {
    if (mask(i)) y(at++) = x(i);
  }
}

// The offsets must cover the input.
void running_sums(Vector x, Ndarray<i64, M + 1> offsets, Out<Vector> y) {
  for (i64 part = 0; part + 1 < offsets.size(); ++part) {
    f32 sum = 0;
    for (i64 i = offsets(part); i < offsets(part + 1); ++i) y(i) = sum += x(i);
  }
}

Result<f32> search_sorted(Vector xs, f32 least, f32 most) {
  if (least >= most) return Error("expected least < most");
  if (std::ranges::adjacent_find(xs.flat(), std::greater_equal()) != xs.flat().end())
    return Error("expected xs to increase");
  return static_cast<f32>(std::ranges::lower_bound(xs.flat(), most) -
                          std::ranges::lower_bound(xs.flat(), least));
}

// One rounding of the base moves a large angle by much more.
void angles(Ndarray<i64, N> positions, f32 base, Out<Vector> y) {
  for (i64 i = 0; i < y.size(); ++i)
    y(i) = std::sin(static_cast<f32>(positions(i)) * std::pow(base, -0.01F));
}

void max_pool(Matrix x, Extent<K> size, Out<Ndarray<f32, M / K, N / K>> y) {
  std::ranges::fill(y.flat(), -2);
  for (i64 i = 0; i < x.extent(0); ++i) {
    for (i64 j = 0; j < x.extent(1); ++j)
      y(i / size, j / size) = std::max(y(i / size, j / size), x(i, j));
  }
}

struct Layer {
  Vector weight;
  Optional<Either<f32, Vector>> bias;
};

Owned<Vector> layers(Vector x, ListOf<Layer> all, Choice<"sum", "product"> mode,
                     Out<ListOf<Vector>> each) {
  auto y = empty<Vector>(x.size());
  std::ranges::copy(x.flat(), y.data());
  for (size_t at = 0; at < all.size(); ++at) {
    const Layer layer = all[at];
    for (i64 i = 0; i < x.size(); ++i) {
      y(i) = mode.index() == 0 ? y(i) + layer.weight(i) : y(i) * layer.weight(i);
      if (layer.bias)
        y(i) += layer.bias->index() == 0 ? std::get<0>(*layer.bias) : std::get<1>(*layer.bias)(i);
      each[at](i) = y(i);
    }
  }
  return y;
}

}  // namespace

TABI_EXPORT(locked_sum, "x"_a);
TABI_EXPORT(rough_sum, "x"_a, "y"_a);
TABI_EXPORT(exact_sum, "x"_a);
TABI_EXPORT(divide, "a"_a, "b"_a, "y"_a);
TABI_EXPORT(log_product, "x"_a, "y"_a);
TABI_EXPORT(normalise, "x"_a, "y"_a);
TABI_EXPORT(argmax, "x"_a);
TABI_EXPORT(nonzero, "mask"_a, "places"_a);
TABI_EXPORT(gather, "ids"_a, "table"_a, "y"_a);
TABI_EXPORT(scatter, "x"_a, "ids"_a, "table"_a);
TABI_EXPORT(checked_root, "x"_a, "y"_a);
TABI_EXPORT(wide_rows, "x"_a, "y"_a);
TABI_EXPORT(quantise, "x"_a, "y"_a);
TABI_EXPORT(compact, "x"_a, "y"_a);
TABI_EXPORT(ragged, "x"_a, "y"_a, "lengths"_a);
TABI_EXPORT(masked, "x"_a, "mask"_a, "count"_a, "y"_a);
TABI_EXPORT(running_sums, "x"_a, "offsets"_a, "y"_a);
TABI_EXPORT(search_sorted, "xs"_a, "least"_a, "most"_a);
TABI_EXPORT(angles, "positions"_a, "base"_a = 10000.0F, "y"_a);
TABI_EXPORT(max_pool, "x"_a, "size"_a, "y"_a);
TABI_EXPORT(layers, "x"_a, "all"_a, "mode"_a, "each"_a);
