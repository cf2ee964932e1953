// Times the example engine on a real model: a token beside the same kernels called directly, and a
// prompt on one thread and on two.
//   bench_engine PLUGIN FOLDER

#include <cstdio>

#include "../../examples/engine/decoder.hpp"
#include "../../examples/engine/pool.hpp"
#include "direct_decoder.hpp"
#include "harness.hpp"

int main(int argc, char** argv) try {
  using namespace bench;
  if (argc != 3) throw Error("usage: bench_engine PLUGIN FOLDER");
  const Module plugin = Module::load(argv[1]).value();
  const engine::Model model = engine::load_model(argv[2]);

  // The two take turns at going first, since the second finds weights in the cache. So each two
  // tokens give one ratio.
  constexpr i32 count = 200;
  engine::Device cpu({});
  engine::Decoder decoder(plugin, model, cpu, 1, count + 1);
  const DirectDecoder direct(argv[1], model, count + 1);
  i32 token = 1;
  direct.step(token, 0);
  token = decoder.start({&token, 1});
  std::vector<double> ratios;
  double total = 0;
  std::array<double, 2> seconds{};
  for (i32 position = 1; position <= count; ++position) {
    std::array<i32, 2> next{};
    const auto turn = static_cast<std::size_t>(position % 2);
    for (const std::size_t who : {turn, 1 - turn}) {
      seconds[who] += best_seconds(
          1, [&] { next[who] = who == 0 ? direct.step(token, position) : decoder.next(token); });
    }
    if (next[0] != next[1]) throw Error("the two give different tokens");
    token = next[0];
    if (turn != 0) continue;
    ratios.push_back(seconds[1] / seconds[0]);
    total += std::exchange(seconds, {})[1];
  }
  std::ranges::sort(ratios);
  std::printf("a token: %.1f ms, %.3f times the direct calls' (median of %d)\n",
              1e3 * total / count, ratios[count / 4], count / 2);

  const std::vector<i32> prompt(64, 1);
  double prefill[2];
  for (const int threads : {1, 2}) {
    const engine::Pool pool(threads);
    engine::Device threaded({.threads = &pool.threads()});
    engine::Decoder own(plugin, model, threaded, 64, 64);
    prefill[threads - 1] = best_seconds(7, [&] { own.start(prompt); });
  }
  std::printf("a prompt of 64: %.0f ms on one thread, %.2f times as fast on two\n",
              1e3 * prefill[0], prefill[0] / prefill[1]);
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
