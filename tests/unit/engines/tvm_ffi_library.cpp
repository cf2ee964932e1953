// Typed functions, for tvm-ffi's own loader.

#include <cstdint>
#include <numeric>
#include <tabi/engines/tvm_ffi.hpp>

namespace {

using namespace tabi;

using Vector = Ndarray<f32, Dim<"n">>;
using Layer = SDict<Field<"value", Vector>, Field<"key", Vector>>;
using Sums = SDict<Field<"sums", ListOf<Vector>>, Field<"count", i64>>;

Result<Owned<Sums>> sums(Context& context, ListOf<Layer> layers, Optional<f32> scale) {
  Owned<ListOf<Vector>> all;
  for (const auto [value, key] : layers) {
    const auto sum = empty<Vector>(context, key.size());
    if (!sum) return sum.error();
    for (i64 i = 0; i < key.size(); ++i) (*sum)(i) = key(i) + (scale.value_or(1) * value(i));
    all.push_back(*sum);
  }
  return {all, static_cast<i64>(layers.size())};
}

Owned<Results<Vector, Str>> same(Owned<Vector> x, Str text) { return {std::move(x), text}; }

Results<i64, i32, bool> where(Context& context, Ndarray<f32, Dyn, AnyDevice> /*x*/) {
  return {reinterpret_cast<std::intptr_t>(context.stream), context.device.device_id,
          context.allocator != nullptr};
}

void scaled(Vector x, f32 by, Out<Vector> y, Where<Dim<"n"> % 2 == 0> /*dims*/) {
  for (i64 i = 0; i < x.size(); ++i) y(i) = by * x(i);
}

void score(Ndarray<f32, Dim<"n">, 4> x, Ndarray<f32, 4> w, Out<Vector> y) {
  for (i64 i = 0; i < y.size(); ++i)
    y(i) = std::inner_product(w.flat().begin(), w.flat().end(), &x(i, 0), 0.0F);
}

using Counter = Handle<i64, "test.Counter">;

}  // namespace

TABI_EXPORT_TVM_FFI(sums);
TABI_EXPORT_TVM_FFI(same);
TABI_EXPORT_TVM_FFI(score);
TABI_EXPORT_TVM_FFI(where);
TABI_EXPORT_TVM_FFI_AS(fill, [](Ndarray<f32, Dyn, Writable> x) { x(0) = 7; });
TABI_EXPORT_TVM_FFI_AS(last, [](ListOf<u64> items) { return items[items.size() - 1]; });
TABI_EXPORT_TVM_FFI_AS(counter, [] { return Counter::make(0); });
TABI_EXPORT_TVM_FFI_AS(bump, [](const Counter& counter) { return ++*counter; });
TABI_EXPORT_TVM_FFI_AS(refuse, []() -> Result<void> { return Error("not today"); });
TABI_EXPORT_TVM_FFI(scaled, "x"_a, "by"_a = 2, Doc("Scales x."));

#include <snippets/engines.tvm_ffi_export.inc>
