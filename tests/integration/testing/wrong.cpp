// Kernels with one bug each, of the kinds that libraries of kernels have had to mend. The first
// group shows with no reference. test_check.py says what must be found in each.

#include <cstdlib>
#include <mutex>
#include <numeric>
#include <random>

#include "shapes.hpp"

namespace {

// Tails and bounds

void dropped_tail(Vector x, Out<Vector> y) {
  for (i64 i = 0; i < x.size() / 8 * 8; ++i) y(i) = 2 * x(i);
}

void dropped_last_tile(Vector x, Out<Vector> y) {
  const i64 tiles = std::max<i64>(x.size() / 256, 1);
  for (i64 i = 0; i < std::min(tiles * 256, x.size()); ++i) y(i) = x(i);
}

void unmasked_load(Vector x, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); i += 4) {
    volatile f32 lanes[4];
    for (i64 j = 0; j < 4; ++j) lanes[j] = x(i + j);
    for (i64 j = 0; j < std::min<i64>(4, x.size() - i); ++j) y(i + j) = lanes[j];
  }
}

void unmasked_store(Ndarray<f32, N, Aligned<64>> x, Out<Ndarray<f32, N, Aligned<64>>> y) {
  for (i64 i = 0; i < (x.size() + 3) / 4 * 4; ++i) y(i) = i < x.size() ? x(i) : 0;
}

void missing_halo(Vector x, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(i) - x(i - 1);
}

void empty_row_max(Matrix x, Out<Column> y) {
  for (i64 i = 0; i < x.extent(0); ++i) {
    y(i) = x(i, 0);
    for (i64 j = 1; j < x.extent(1); ++j) y(i) = std::max(y(i), x(i, j));
  }
}

void swapped_extents(Matrix x, Out<Ndarray<f32, N, M>> y) {
  for (i64 i = 0; i < x.extent(0); ++i) {
    for (i64 j = 0; j < x.extent(1); ++j) y.data()[(j * x.extent(1)) + i] = x(i, j);
  }
}

void fixed_width_copy(Ndarray<Real, N> x, Out<Ndarray<Real, N>> y) {
  if (x.size() != 0) std::memcpy(y.data(), x.data(), static_cast<size_t>(x.size()) * sizeof(f32));
}

void odd_nibble(Ndarray<u4, N> x, Out<Ndarray<u8, N>> y) {
  for (i64 i = 0; i < x.size() / 2 * 2; ++i) y(i) = (x.data()[i / 2] >> (4 * (i % 2))) & 15U;
}

void bias_by_row(Matrix x, Optional<Vector> bias, Out<Matrix> y) {
  for (i64 i = 0; i < x.size(); ++i)
    y.data()[i] = x.data()[i] + (bias ? (*bias)(i / x.extent(1)) : 0);
}

void small_scratch(Vector x, Scratch<Vector> sums, Scratch<Vector> /*spare*/, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = sums(i + 1) = x(i) + (i == 0 ? 0 : sums(i));
}

// Layouts

void ignored_row_stride(Spaced x, Out<Matrix> y) {
  for (i64 i = 0; i < x.size(); ++i) y.data()[i] = x.data()[i];
}

void ignored_inner_stride(Loose x, Out<Column> y) {
  for (i64 i = 0; i < x.extent(0); ++i) {
    y(i) = 0;
    for (i64 j = 0; j < x.extent(1); ++j) y(i) += x.data()[(i * x.stride(0)) + j];
  }
}

void ignored_output_stride(Matrix x, Out<Spaced> y) {
  for (i64 i = 0; i < x.size(); ++i) y.data()[i] = x.data()[i];
}

void borrowed_stride(Spaced a, Spaced b, Out<Matrix> y) {
  for (i64 i = 0; i < a.extent(0); ++i) {
    for (i64 j = 0; j < a.extent(1); ++j) y(i, j) = a(i, j) + b.data()[(i * a.stride(0)) + j];
  }
}

void forwards_only(Ndarray<f32, N, Strided> x, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = x.data()[i * std::abs(x.stride(0))];
}

void narrow_row_offset(Spaced x, Out<Matrix> y) {
  for (i64 i = 0; i < x.extent(0); ++i) {
    for (i64 j = 0; j < x.extent(1); ++j) y(i, j) = x.data()[static_cast<i32>(i * x.stride(0)) + j];
  }
}

void narrow_table_offset(Indices ids, Table table, Out<Matrix> y) {
  for (i64 i = 0; i < y.size(); ++i) {
    const i64 width = y.extent(1);
    y.data()[i] = table.data()[static_cast<i32>(ids(i / width) * width) + (i % width)];
  }
}

void assumed_alignment(Vector x, Out<Vector> y) {
  const auto* aligned = x.data() - (reinterpret_cast<std::uintptr_t>(x.data()) % 16 / sizeof(f32));
  for (i64 i = 0; i < x.size(); ++i) y(i) = aligned[i];
}

void reversed_in_place(Vector x, Out<Vector, MayAlias<0>> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(x.size() - 1 - i);
}

// What is uninitialised, and what is read-only

void uncleared_sum(Matrix x, Out<Column> y, Where<(N > 0)> /*dims*/) {
  for (i64 i = 0; i < x.size(); ++i) y(i / x.extent(1)) += x.data()[i];
}

void zero_times_output(Vector x, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(i) + (0 * y(i));
}

void uncleared_counts(Ndarray<u8, N> x, Scratch<Ndarray<i32, 256>> counts, Out<Ndarray<i32, N>> y) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = counts(x(i))++;
}

void no_depth(Ndarray<f32, M, K> a, Table b, Out<Matrix> y) {
  for (i64 k = 0; k < a.extent(1); ++k) {
    for (i64 i = 0; i < y.size(); ++i)
      y.data()[i] = (k == 0 ? 0 : y.data()[i]) + (a(i / y.extent(1), k) * b(k, i % y.extent(1)));
  }
}

void positives_only(Vector x, Out<Vector> y) {
  for (i64 i = 0; i < x.size(); ++i) {
    if (x(i) > 0) y(i) = x(i);
  }
}

Owned<Vector> short_result(Vector x) {
  auto y = empty<Vector>(x.size());
  for (i64 i = 0; i + 1 < x.size(); ++i) y(i) = x(i);
  return y;
}

void sorted_input(Vector x, Out<Vector> y) {
  auto* own = const_cast<f32*>(x.data());
  std::sort(own, own + x.size());
  std::copy_n(own, x.size(), y.data());
}

// Threads, and calls before

void piece_from_zero(Context& context, Vector x, Out<Vector> y) {
  context.parallel_for(x.size(), [&](i64 begin, i64 end, int /*part*/) {
    for (i64 i = begin; i < end; ++i) y(i) = x(i - begin);
  });
}

f32 idle_part(Context& context, Vector x, Scratch<Ndarray<f32, ThreadCount>> sums,
              Where<(N > 0)> /*dims*/) {
  context.parallel_for(x.size(), [&](i64 begin, i64 end, int part) {
    sums(part) = 0;
    for (i64 i = begin; i < end; ++i) sums(part) += x(i);
  });
  f32 total = 0;
  for (const f32 each : sums.flat()) total += each;
  return total;
}

void shared_scratch(Context& context, Matrix x, Scratch<Vector> row, Out<Matrix> y) {
  context.parallel_for(x.extent(0), [&](i64 begin, i64 end, int /*part*/) {
    for (i64 i = begin; i < end; ++i) {
      for (i64 j = 0; j < row.size(); ++j) row(j) = std::exp(x(i, j));
      for (i64 j = 0; j < row.size(); ++j) y(i, j) = row(row.size() - 1 - j);
    }
  });
}

f32 static_total(Vector x) {
  static f32 total = 0;
  for (const f32 each : x.flat()) total += each;
  return total;
}

void stale_weights(Vector x, Vector w, Out<Vector> y) {
  static std::vector<f32> packed;
  if (std::ssize(packed) != w.size()) packed.assign(w.data(), w.data() + w.size());
  for (i64 i = 0; i < x.size(); ++i) y(i) = x(i) * packed[static_cast<size_t>(i)];
}

// Calls that do not end well

i64 stale_count(Vector x, Where<(N > 0)> /*dims*/) {
  static i64 count = 0;
  return count += x.size();
}

void unseeded_noise(Vector /*x*/, Out<Vector> y) {
  std::ranges::fill(y.flat(), static_cast<f32>(std::random_device()() % 100000));
}

// Of a long input, each piece overwrites the sum of the others.
void last_piece_wins(Context& context, Ndarray<bf16, N> x, Out<Ndarray<bf16>> y) {
  std::mutex mutex;
  f32 total = 0;
  context.parallel_for(x.size(), [&](i64 begin, i64 end, int /*part*/) {
    const f32 own = std::accumulate(x.data() + begin, x.data() + end, 0.0F);
    const std::lock_guard lock(mutex);
    total = x.size() > 1024 ? own : total + own;
  });
  y() = total;
}

void half_cleared(Ndarray<u8, N> x, Out<Ndarray<i32, 256>> counts) {
  std::memset(counts.data(), 0, 256);
  for (const u8 each : x.flat()) ++counts(each);
}

Result<void> undeclared_limit(Vector x, Out<Vector> y) {
  if (x.size() > 1024) return Error("at most 1024 elements");
  std::ranges::copy(x.flat(), y.data());
  return {};
}

void failed_assertion(Vector x, Out<Vector> y) {
  if (x.size() % 2 != 0) std::abort();
  std::ranges::copy(x.flat(), y.data());
}

void narrow_counter(Vector x, Out<Vector> y) {
  // NOLINTNEXTLINE(bugprone-too-small-loop-variable)
  for (u8 i = 0; i < x.size(); ++i) *static_cast<volatile f32*>(&y(i)) = x(i);
}

// Those that only a reference shows

void maximum_from_zero(Matrix x, Out<Column> y, Where<(N > 0)> /*dims*/) {
  std::ranges::fill(y.flat(), 0);
  for (i64 i = 0; i < x.size(); ++i) y(i / x.extent(1)) = std::max(y(i / x.extent(1)), x.data()[i]);
}

f32 sum_without_tail(Vector x) {
  f32 total = 0;
  for (i64 i = 0; i < (x.size() < 64 ? x.size() : x.size() / 16 * 16); ++i) total += x(i);
  return total;
}

void ignored_scale(Vector x, f32 /*scale*/, Out<Vector> y) {
  std::ranges::copy(x.flat(), y.data());
}

void interleaved_groups(Ndarray<f32, M * K> q, Column k, Out<Ndarray<f32, M * K>> y) {
  for (i64 head = 0; head < q.size(); ++head) y(head) = q(head) * k(head % k.size());
}

i32 narrow_accumulator(Ndarray<i8, N> a, Ndarray<i8, N> b) {
  i16 total = 0;
  for (i64 i = 0; i < a.size(); ++i) total = static_cast<i16>(total + (a(i) * b(i)));
  return total;
}

// Its results are far below 1, and bf16 is rough.
void one_block_softmax(Ndarray<bf16, N> x, Out<Ndarray<bf16, N>> y) {
  f32 sum = 0;
  for (i64 i = 0; i < std::min<i64>(x.size(), 256); ++i) sum += std::exp(f32{x(i)});
  for (i64 i = 0; i < x.size(); ++i) y(i) = std::exp(f32{x(i)}) / sum;
}

void overwritten_residual(Vector x, Ndarray<f32, N, Writable> residual) {
  std::ranges::copy(x.flat(), residual.data());
}

void copy_f32(Vector x, Out<Vector> y) { std::ranges::copy(x.flat(), y.data()); }
void copy_wide(Vector x, Out<Vector> y, Where<N % 32 == 0, (N > 0)> /*dims*/) {
  std::copy_n(x.data(), 32, y.data());
}

}  // namespace

TABI_EXPORT_AS("one_bad_overload", overloads(copy_wide, copy_f32), "x"_a);
TABI_EXPORT(dropped_tail, "x"_a, "y"_a);
TABI_EXPORT(dropped_last_tile, "x"_a, "y"_a);
TABI_EXPORT(unmasked_load, "x"_a, "y"_a);
TABI_EXPORT(unmasked_store, "x"_a, "y"_a);
TABI_EXPORT(missing_halo, "x"_a, "y"_a);
TABI_EXPORT(empty_row_max, "x"_a, "y"_a);
TABI_EXPORT(swapped_extents, "x"_a, "y"_a);
TABI_EXPORT(fixed_width_copy, "x"_a, "y"_a);
TABI_EXPORT(odd_nibble, "x"_a, "y"_a);
TABI_EXPORT(bias_by_row, "x"_a, "bias"_a, "y"_a);
TABI_EXPORT(small_scratch, "x"_a, "y"_a);
TABI_EXPORT(ignored_row_stride, "x"_a, "y"_a);
TABI_EXPORT(ignored_inner_stride, "x"_a, "y"_a);
TABI_EXPORT(ignored_output_stride, "x"_a, "y"_a);
TABI_EXPORT(borrowed_stride, "a"_a, "b"_a, "y"_a);
TABI_EXPORT(forwards_only, "x"_a, "y"_a);
TABI_EXPORT(narrow_row_offset, "x"_a, "y"_a);
TABI_EXPORT(narrow_table_offset, "ids"_a, "table"_a, "y"_a);
TABI_EXPORT(assumed_alignment, "x"_a, "y"_a);
TABI_EXPORT(reversed_in_place, "x"_a, "y"_a);
TABI_EXPORT(uncleared_sum, "x"_a, "y"_a);
TABI_EXPORT(zero_times_output, "x"_a, "y"_a);
TABI_EXPORT(uncleared_counts, "x"_a, "y"_a);
TABI_EXPORT(no_depth, "a"_a, "b"_a, "y"_a);
TABI_EXPORT(positives_only, "x"_a, "y"_a);
TABI_EXPORT(short_result, "x"_a);
TABI_EXPORT(sorted_input, "x"_a, "y"_a);
TABI_EXPORT(piece_from_zero, "x"_a, "y"_a);
TABI_EXPORT(idle_part, "x"_a);
TABI_EXPORT(shared_scratch, "x"_a, "y"_a);
TABI_EXPORT(static_total, "x"_a);
TABI_EXPORT(stale_weights, "x"_a, "w"_a, "y"_a);
TABI_EXPORT(stale_count, "x"_a);
TABI_EXPORT(unseeded_noise, "x"_a, "y"_a);
TABI_EXPORT(last_piece_wins, "x"_a, "y"_a);
TABI_EXPORT(half_cleared, "x"_a, "counts"_a);
TABI_EXPORT(undeclared_limit, "x"_a, "y"_a);
TABI_EXPORT(failed_assertion, "x"_a, "y"_a);
TABI_EXPORT(narrow_counter, "x"_a, "y"_a);
TABI_EXPORT(maximum_from_zero, "x"_a, "y"_a);
TABI_EXPORT(sum_without_tail, "x"_a);
TABI_EXPORT(ignored_scale, "x"_a, "scale"_a = 1.0F, "y"_a);
TABI_EXPORT(interleaved_groups, "q"_a, "k"_a, "y"_a);
TABI_EXPORT(narrow_accumulator, "a"_a, "b"_a);
TABI_EXPORT(one_block_softmax, "x"_a, "y"_a);
TABI_EXPORT(overwritten_residual, "x"_a, "residual"_a);
