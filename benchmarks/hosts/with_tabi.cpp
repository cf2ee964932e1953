// A plugin for every host. It is an extension too, to set beside tabi.load.

#include <tabi/interop/python.hpp>
// Python.h must come first.
#include <tabi/hosts/torch.hpp>

#include "work.hpp"

using namespace tabi;
using Rows = Ndarray<f32, Dim<"batch">, 4>;

void scale(Rows x, f32 factor, Out<Rows> y) { scale_into(x.data(), x.size(), factor, y.data()); }
TABI_EXPORT(scale, "x"_a, "factor"_a);

void scale_in_place(Ndarray<f32, Dyn, 4, Writable> x, f32 factor) {
  scale_into(x.data(), x.size(), factor, x.data());
}
TABI_EXPORT(scale_in_place, "x"_a, "factor"_a);

void scale_gradient(Rows dy, f32 factor, Named<"grad_x", Out<Rows>> dx) { scale(dy, factor, *dx); }
TABI_EXPORT_AS("trained", scale, "x"_a, "factor"_a);
TABI_EXPORT(scale_gradient, "grad_result0"_a, "factor"_a);

TABI_PYTHON_MODULE(with_tabi);
TABI_TORCH_LIBRARY(with_tabi);
