// The callees of prepared calls and of overloads, and the same kernel for a table of C pointers.

#include <tabi/typed.hpp>

namespace bench {
namespace {

using namespace tabi;

constexpr auto N = Dim<"n">;

template <class T>
void axpy(Ndarray<T, N> a, Ndarray<T, N> b, f32 k, Out<Ndarray<T, N>> y) {
  y(0) = (static_cast<T>(k) * a(0)) + b(a.size() - 1);
}

template <class T, int Head>
i64 heads(Ndarray<T, N, Head> q, Ndarray<T, Dim<"s">, Head> k) {
  return q.extent(0) + k.extent(0) + Head;
}

}  // namespace

TABI_EXPORT_AS("axpy", axpy<f32>);
TABI_EXPORT_AS("any_axpy", overloads(axpy<f64>, axpy<i32>, axpy<f32>));
TABI_EXPORT_AS("last_heads", heads<f32, 128>);
TABI_EXPORT_AS("any_heads",
               overloads(heads<f16, 32>, heads<f16, 64>, heads<f16, 96>, heads<f16, 128>,
                         heads<bf16, 32>, heads<bf16, 64>, heads<bf16, 96>, heads<bf16, 128>,
                         heads<f64, 32>, heads<f64, 64>, heads<f64, 96>, heads<f64, 128>,
                         heads<f32, 32>, heads<f32, 64>, heads<f32, 96>, heads<f32, 128>));

extern "C" void unchecked_axpy(const f32* a, const f32* b, f32 k, f32* y, i64 n) {
  y[0] = (k * a[0]) + b[n - 1];
}

}  // namespace bench
