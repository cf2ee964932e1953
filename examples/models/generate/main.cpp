// Greedy decoding with distilgpt2, through a header that tabi_add_bindings writes and through the
// raw API. export.py gets the model. It fails unless both give the same tokens.

#include <algorithm>
#include <iostream>
#include <stdexcept>

#include "generate.hpp"

static double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

int main(int argc, char** argv) try {
  if (argc < 5) throw std::runtime_error("usage: generate MODEL.onnx SECONDS COUNT TOKEN...");
  using Clock = std::chrono::steady_clock;
  const auto allowed = std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(std::stod(argv[2])));
  const int count = std::stoi(argv[3]);
  std::vector<std::int64_t> prompt;
  for (int i = 4; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));

  std::vector<std::int64_t> tokens[2];
  std::vector<double> times;
  std::vector<double> ratios;
  // The session that is loaded first runs a little slower, and a machine's speed drifts. So each
  // way is loaded first once, and each run is compared with its neighbour.
  for (const int first : {0, 1}) {
    Generate ways[2];
    for (const int way : {first, 1 - first})
      ways[way] = way == 0 ? with_tabi(argv[1]) : with_raw_api(argv[1]);
    for (int pair = 0; pair < 20; ++pair) {
      std::chrono::duration<double, std::milli> took[2];
      for (const int way : {pair % 2, 1 - (pair % 2)}) {
        const Clock::time_point start = Clock::now();
        tokens[way] = ways[way](prompt, count, start + allowed);
        took[way] = Clock::now() - start;
      }
      times.push_back(took[0].count() / count);
      ratios.push_back(took[0] / took[1]);
    }
  }
  if (tokens[0] != tokens[1]) throw std::runtime_error("the raw API gave other tokens");
  for (const std::int64_t token : tokens[0]) std::cout << token << ' ';
  std::cout << "\nmedian of 40: " << median(times) << " ms a token, " << median(ratios)
            << " times the raw API's\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
