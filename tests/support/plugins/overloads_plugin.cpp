// Each overload gives its own number.

#include <tabi/typed.hpp>

using namespace tabi;

namespace {

constexpr auto N = Dim<"n">;

template <i64 Number, class... Parameters>
i64 numbered(Parameters... /*parameters*/) {
  return Number;
}

template <class T, auto Head>
void attend(Ndarray<T, N, Head> x, f32 scale, Out<Ndarray<T, N, Head>> y) {
  for (T& each : y.flat())
    each = static_cast<T>(static_cast<f32>(x(0, 0)) * scale * static_cast<f32>(x.extent(1)));
}

void attend_any(Ndarray<f32, N, Dim<"d">> /*x*/, f32 /*scale*/, Scratch<Ndarray<f32, N>> /*room*/,
                Out<Ndarray<f32, N, Dim<"d">>> y) {
  for (f32& each : y.flat()) each = -1;
}

bool no() { return false; }

}  // namespace

TABI_EXPORT_AS("which",
               overloads(when(no, numbered<0, Ndarray<f32, N>>), numbered<1, Ndarray<f32, N, Cuda>>,
                         when([] { return true; }, numbered<2, Ndarray<f32, N, Aligned<64>>>),
                         numbered<3, Ndarray<f32, N>, Where<N % 2 == 0>>,
                         numbered<4, Ndarray<f16, N>>, numbered<5, Ndarray<f64, N, Strided>>),
               "x"_a);
TABI_EXPORT_AS("attend", overloads(attend<f16, 2>, attend<f32, 2>, attend<f32, 4>, attend_any),
               "x"_a, "scale"_a = 1.0F, Doc("Attends."));
TABI_EXPORT_AS("absent", overloads(when(no, numbered<0>)));
TABI_EXPORT_AS("alone", overloads(when(no, numbered<0>), numbered<1>));
