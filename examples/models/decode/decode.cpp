// Greedy decoding with a KV cache that starts empty. The model has flat names such as
// `past_key_values.0.key`, for any number of layers.

#include <algorithm>
#include <iostream>
#include <string>
#include <tabi/engines/onnxruntime.hpp>
#include <vector>

using namespace tabi;

inline constexpr auto Past = Dim<"past">;
inline constexpr auto Seq = Dim<"seq">;
constexpr i64 layers = 2;
constexpr i64 heads = 2;
constexpr i64 head_size = 8;

template <auto Length>
using Heads = Ndarray<f32, 1, heads, Length, head_size>;
template <auto Length>
using Cache = ListOf<SDict<Field<"key", Heads<Length>>, Field<"value", Heads<Length>>>>;
using Decoder =
    Results<Named<"logits", Ndarray<f32, 1, Seq, Dyn>>, Named<"present", Cache<Past + Seq>>>(
        Named<"input_ids", Ndarray<i64, 1, Seq>>, Named<"past_key_values", Cache<Past>>);

int main(int argc, char** argv) try {
  if (argc < 4) throw Error("usage: decode MODEL.onnx STEPS TOKEN...");
  const Function<Decoder> step = load_onnxruntime(argv[1]).value().get<Decoder>().value();

  std::vector<i64> tokens;
  for (int i = 3; i < argc; ++i) tokens.push_back(std::stoll(argv[i]));
  Owned<Cache<Past>> cache;
  for (i64 i = 0; i < layers; ++i) cache.push_back({empty<Heads<Past>>(0), empty<Heads<Past>>(0)});

  for (int left = std::stoi(argv[2]); left > 0; --left) {
    auto [logits, present] =
        step(Ndarray<i64, 1, Seq>(tokens.data(), tokens.size()), cache).value();
    const f32* last = &logits(0, logits.extent(1) - 1, 0);
    tokens = {std::max_element(last, last + logits.extent(2)) - last};
    cache = std::move(present);
    std::cout << tokens[0] << (left > 1 ? ' ' : '\n');
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
