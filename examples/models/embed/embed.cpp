// Sentence embeddings with all-MiniLM-L6-v2, through one function type on any engine. export.py
// gets the model. Each line of input is a sentence's token ids, and each line of output its
// embedding.

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <tabi/tabi.hpp>
#include <vector>

#include "load.hpp"

using namespace tabi;

inline constexpr auto B = Dim<"batch">;
inline constexpr auto Seq = Dim<"seq">;
constexpr i64 width = 384;

using Ids = Ndarray<i64, B, Seq>;
using Encoder = Named<"last_hidden_state", Ndarray<f32, B, Seq, width>>(
    Named<"input_ids", Ids>, Named<"token_type_ids", Ids>, Named<"attention_mask", Ids>);

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4) throw Error("usage: embed MODEL [ENGINE [SIGNATURE]] < TOKEN_IDS");
  // This calls load_onnxruntime, load_iree and attach_signature, load_aoti or load_openvino.
  const Module model =
      tool::load_module(argv[1], {argc > 2 ? argv[2] : "", argc > 3 ? argv[3] : "", {}}).value();
  const Function<Encoder> encode = model.get<Encoder>().value();

  std::vector<std::vector<i64>> sentences;
  i64 longest = 0;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    sentences.emplace_back(std::istream_iterator<i64>(words), std::istream_iterator<i64>());
    if (!words.eof() || sentences.back().empty())
      throw Error("expected token ids, found \"" + line + '"');
    longest = std::max(longest, std::ssize(sentences.back()));
  }
  const auto zeros = [&] {
    auto array = empty<Ids>(sentences.size(), longest);
    std::ranges::fill(array.flat(), 0);
    return array;
  };
  const auto ids = zeros();
  const auto mask = zeros();
  for (std::size_t i = 0; i < sentences.size(); ++i) {
    std::ranges::copy(sentences[i], &ids(i, 0));
    std::fill_n(&mask(i, 0), sentences[i].size(), 1);
  }

  const auto hidden =
      encode("input_ids"_a = ids, "attention_mask"_a = mask, "token_type_ids"_a = zeros()).value();

  // The mean over a sentence's tokens, scaled to length 1.
  for (std::size_t i = 0; i < sentences.size(); ++i) {
    std::vector<f64> sums(width);
    f64 squares = 0;
    for (std::size_t k = 0; k < sums.size(); ++k) {
      for (std::size_t j = 0; j < sentences[i].size(); ++j) sums[k] += hidden(i, j, k);
      squares += sums[k] * sums[k];
    }
    for (const f64 sum : sums) std::cout << std::setprecision(9) << sum / std::sqrt(squares) << ' ';
    std::cout << '\n';
  }
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
