// Calls the plugin of examples/kernels/starter from C++, and then as the nodes of an ONNX graph. It
// prints each way's numbers on a line, for every_host.py to compare.
// Usage: engine PLUGIN GRAPH

#include <iostream>
#include <span>
#include <tabi/engines/onnxruntime.hpp>
#include <vector>

namespace {

using namespace tabi;

constexpr auto B = Dim<"batch">;
using Rows = Ndarray<f32, B, 16>;
using Weight = Ndarray<f32, 16>;
using Heads = Ndarray<f16, B, 6, 8>;
using Pages = Ndarray<f16, 7, 4, 2, 8>;
using Sums = Ndarray<f32, B, 6>;
using Indices = Ndarray<i32, Dyn>;

struct PageTable {
  std::vector<i32> indptr, indices, lengths;
};
using Table = SDict<Field<"indptr", Indices>, Field<"indices", Indices>, Field<"lengths", Indices>>;

// As every_host.py fills its arrays.
template <class Array>
Array filled(Array array, int seed) {
  for (auto& x : array.flat()) x = static_cast<f32>((seed++ * 37 % 101) - 50) / 32;
  return array;
}

void print(const char* way, const auto&... arrays) {
  std::cout << way << std::hexfloat;
  const auto each = [](const auto& array) {
    for (const f32 x : array.flat()) std::cout << ' ' << x;
  };
  (each(arrays), ...);
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::cerr << "usage: engine PLUGIN GRAPH\n", 2;
  const Module kernels = Module::load(argv[1]).value();
  const auto x = filled(empty<Rows>(3), 0);
  const auto weight = filled(empty<Weight>(), 1);
  const auto q = filled(empty<Heads>(3), 2);
  const auto k = filled(empty<Pages>(), 3);
  const auto v = filled(empty<Pages>(), 4);
  const PageTable table{.indptr{0, 1, 4, 6}, .indices{5, 2, 6, 0, 3, 1}, .lengths{3, 9, 8}};

  const auto norm = kernels.get<Rows(Rows, Weight, f32)>("rms_norm").value();
  const auto attend =
      kernels.get<Results<Heads, Sums>(Heads, Pages, Pages, Table)>("paged_attention").value();
  const auto [out, sums] = attend(q, k, v, table).value();
  print("C++", norm(x, weight, 1e-5F).value(), out, sums);

  Ort::SessionOptions options;
  register_onnxruntime_ops(options, kernels, "com.mine").value();
  using Graph =
      Results<Rows, Heads, Sums>(Rows, Weight, Heads, Pages, Pages, Indices, Indices, Indices);
  const auto graph = load_onnxruntime(argv[2], options).value().get<Graph>().value();
  const auto all = graph(x, weight, q, k, v, table.indptr, table.indices, table.lengths).value();
  print("ONNX", get<0>(all), get<1>(all), get<2>(all));
}
