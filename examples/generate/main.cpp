// Greedy decoding with distilgpt2, through a header that tabi_add_bindings writes and through the
// raw API. export.py gets the model. It fails unless both give the same tokens.

#include <algorithm>
#include <iostream>
#include <stdexcept>

#include "generate.hpp"

int main(int argc, char** argv) try {
  if (argc < 5) throw std::runtime_error("usage: generate MODEL.onnx SECONDS COUNT TOKEN...");
  using Clock = std::chrono::steady_clock;
  const auto allowed = std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(std::stod(argv[2])));
  const int count = std::stoi(argv[3]);
  std::vector<std::int64_t> prompt;
  for (int i = 4; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));

  const Generate ways[] = {with_tabi(argv[1]), with_raw_api(argv[1])};
  std::vector<std::int64_t> tokens[2];
  std::chrono::duration<double, std::milli> best[] = {Clock::duration::max(),
                                                      Clock::duration::max()};
  for (int turn = 0; turn < 20; ++turn) {
    const Clock::time_point start = Clock::now();
    tokens[turn % 2] = ways[turn % 2](prompt, count, start + allowed);
    best[turn % 2] = std::min<decltype(+best[0])>(best[turn % 2], Clock::now() - start);
  }
  if (tokens[0] != tokens[1]) throw std::runtime_error("the raw API gave other tokens");
  for (const std::int64_t token : tokens[0]) std::cout << token << ' ';
  std::cout << "\nms a token, best of 10: tabi " << best[0].count() / count << ", raw API "
            << best[1].count() / count << ", ratio " << best[0] / best[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
