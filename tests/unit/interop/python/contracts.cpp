// More exports of kernels.cpp's modules, whose signatures state a whole contract.
#include <cstdint>
#include <cstring>
#include <tabi/typed.hpp>

namespace {

using namespace tabi;

constexpr auto Batch = Dims<"batch">;
constexpr auto M = Dim<"m">;
constexpr auto N = Dim<"n">;
using Rows = Ndarray<f32, Batch, N>;
using Vector = Ndarray<f32, N>;

void scale_rows(Rows x, Either<f32, Vector> by, Choice<"up", "down"> way, Out<Rows> y,
                Where<N % 2 == 0, N> dims) {
  for (i64 at = 0; at < x.size(); ++at) {
    const f32 factor = by.index() == 0 ? std::get<0>(by) : std::get<1>(by)(at % dims[N]);
    y.data()[at] = way == "up" ? x.data()[at] * factor : x.data()[at] / factor;
  }
}

using T = TypeVar<"T", bf16, f32, u8, f8e4m3fn, bool>;

void zeros(Extent<N> n, DTypeOf<T> /*dtype*/, Out<Ndarray<T, N>> y) {
  visit([&](auto out) { std::memset(out.data(), 0, static_cast<size_t>(n) * sizeof out(0)); }, y);
}

using Columns = Ndarray<f32, M, N, ColumnMajor>;

u64 copy_columns(Columns x, Out<Columns> y) {
  std::memcpy(y.data(), x.data(), static_cast<size_t>(x.size()) * sizeof(f32));
  return reinterpret_cast<std::uintptr_t>(x.data());
}

using Pair = STuple<Vector, Vector>;
using Scales = SDict<Field<"k", f32>>;

}  // namespace

TABI_EXPORT(scale_rows, "x"_a, "by"_a = 0.5F, "way"_a = "up", Doc("Scales each row."));
TABI_EXPORT(zeros, "n"_a, "dtype"_a = dtype_of<f32>);
TABI_EXPORT(copy_columns);
TABI_EXPORT_AS("firsts",
               [](ListOf<Vector> all, Out<ListOf<SDict<Field<"first", Ndarray<f32, 1>>>>> outs) {
                 for (std::size_t i = 0; i < all.size(); ++i) get<0>(outs[i])(0) = all[i](0);
               });
TABI_EXPORT_AS("write_columns", [](Ndarray<f32, M, N, ColumnMajor, Writable> x) { x(0, 1) = 7; });
TABI_EXPORT_AS("apart", [](Ndarray<f32, N, Writable, Disjoint> /*y*/, Vector /*x*/) {});
TABI_EXPORT_AS("block", [](OneOf<16, 32> size) -> i64 { return size; });
TABI_EXPORT_AS("which", [](Either<Pair, Ndarray<f64, N>, Vector, i64, f32, Str, Scales, Null> x) {
  return x.index();
});
TABI_EXPORT_AS("reply", [](i32 which) -> Either<Owned<Vector>, Scales, Owned<Str>> {
  if (which == 0) return Owned<Vector>(empty<Vector>(2));
  if (which == 1) return Scales{2.0F};
  return Owned<Str>("text");
});
