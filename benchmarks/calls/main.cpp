// Measures every variant, after making sure that all of a workload's do the same work.
//   [SEED=N] bench_calls FOLDER [PEER...]

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#define COUNTING
#endif

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <tabi/tabi.hpp>
#include <thread>
#include <vector>

#include "harness.hpp"

namespace bench {
namespace {

[[gnu::noinline]] u64 repeat(const Variant& variant, i64 count) {
  const auto trip = variant.trip;
  const void* state = variant.state.get();
  u64 sum = 0;
  for (i64 i = 0; i < count; ++i) sum += static_cast<u64>(trip(state, 2 + (i & 3)));
  return sum;
}

double nanoseconds(const Variant& variant, int threads = 1) {
  const i64 count = static_cast<i64>(0.5 / best_seconds(3, [&] { repeat(variant, 100); })) + 1;
  const auto run = [&] {
    std::vector<std::jthread> others;
    for (int i = 1; i < threads; ++i) others.emplace_back([&] { repeat(variant, count); });
    repeat(variant, count);
  };
  return 1e9 * best_seconds(15, run) / static_cast<double>(count);
}

// Counting

struct Counts {
  double instructions = 0;
  double allocations = 0;
};

constexpr int counted_calls = 400;

// Under callgrind, makes a dump for each variant. False if this is not under it.
bool dump_counts([[maybe_unused]] const Suite& suite) {
#ifdef COUNTING
  if (RUNNING_ON_VALGRIND == 0) return false;
  CALLGRIND_START_INSTRUMENTATION;
  for (const Variant& variant : suite.variants) {
    repeat(variant, 40);
    CALLGRIND_ZERO_STATS;
    repeat(variant, counted_calls);
    CALLGRIND_DUMP_STATS;
  }
  return true;
#else
  return false;
#endif
}

std::string shell_quoted(std::string_view word) {
  std::string quoted = " '";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + '\'';
}

// Runs this program again under callgrind. Empty if that cannot be done.
std::vector<Counts> count(const Suite& suite, std::span<char*> words) {
  const std::string dumps = suite.path("callgrind.out");
  std::string command = "valgrind -q --tool=callgrind --instr-atstart=no --compress-strings=no" +
                        shell_quoted("--callgrind-out-file=" + dumps);
  for (const char* word : words) command += shell_quoted(word);
#ifndef COUNTING
  command = "false";
#endif
  // NOLINTNEXTLINE(bugprone-command-processor, concurrency-mt-unsafe)
  if (std::system(command.c_str()) != 0) return {};

  const std::set<std::string> allocators = {"cfn=malloc", "cfn=calloc", "cfn=realloc",
                                            "cfn=posix_memalign", "cfn=aligned_alloc"};
  std::vector<Counts> all(suite.variants.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    std::ifstream dump(dumps + '.' + std::to_string(i + 1));
    for (std::string line, previous; std::getline(dump, line); previous = line) {
      if (line.starts_with("totals:"))
        all[i].instructions = std::stod(line.substr(7)) / counted_calls;
      if (line.starts_with("calls=") && allocators.contains(previous))
        all[i].allocations += std::stod(line.substr(6)) / counted_calls;
    }
  }
  return all;
}

bool does_the_work(const Variant& variant, std::map<std::string, u64>& checksums) {
  if (variant.checksum != nullptr) *variant.checksum = 0;
  u64 sum = repeat(variant, 100);
  if (variant.checksum != nullptr) sum += *variant.checksum;
  return checksums.try_emplace(variant.workload, sum).first->second == sum &&
         sum != static_cast<u64>(-100) &&
         (variant.workload == "scalars" || variant.workload == "prepared" ||
          variant.trip(variant.state.get(), -2) == -1);
}

// Their memory is never touched.
std::vector<Step> place_steps() {
  static const auto memory = empty<Ndarray<f16, 4 * layers, 5 * 8 * 6 * 128>>();
  std::vector<f16*> blocks(4 * layers);
  for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i] = &memory(i, 0);
  std::vector<Step> steps(3);
  for (std::size_t placing = 0; placing < steps.size(); ++placing) {
    if (placing == 2) std::ranges::shuffle(blocks, std::mt19937(1));
    for (std::size_t i = 0; i < layers; ++i) {
      const std::size_t in = placing == 1 ? 4 * i : 2 * i;
      const std::size_t out = in + (placing == 1 ? 2 : 2 * layers);
      steps[placing].past.push_back({blocks[in], blocks[in + 1]});
      steps[placing].present.push_back({blocks[out], blocks[out + 1]});
    }
  }
  return steps;
}

void report_worst(const Suite& suite, std::span<const Counts> counts, std::string_view workload) {
  const auto first = static_cast<std::size_t>(
      std::ranges::find(suite.variants, workload, &Variant::workload) - suite.variants.begin());
  std::size_t worst = first;
  for (std::size_t i = first; i < counts.size() && suite.variants[i].workload == workload; ++i) {
    if (counts[i].instructions > counts[worst].instructions) worst = i;
  }
  std::printf("%s: the worst is \"%s\", at %.1f times the first\n",
              suite.variants[worst].workload.c_str(), suite.variants[worst].name.c_str(),
              counts[worst].instructions / counts[first].instructions);
}

int report(const Suite& suite, std::span<char*> words) {
  std::map<std::string, u64> checksums;
  for (const Variant& variant : suite.variants) {
    if (does_the_work(variant, checksums)) continue;
    std::printf("%s, %s: gives another checksum, or takes a wrong shape\n",
                variant.workload.c_str(), variant.name.c_str());
    return 1;
  }
  const std::vector<Counts> counts = count(suite, words);
  std::printf("%-16s %-32s %12s %8s %10s %12s\n", "workload", "variant", "instructions", "/ first",
              "ns", "allocations");
  for (std::size_t i = 0, first = 0; i < suite.variants.size(); ++i) {
    const Variant& variant = suite.variants[i];
    if (variant.workload != suite.variants[first].workload) first = i, std::printf("\n");
    std::printf("%-16s %-32s ", variant.workload.c_str(), variant.name.c_str());
    if (counts.empty()) {
      std::printf("%12s %8s %10.1f %12s\n", "-", "-", nanoseconds(variant), "-");
    } else {
      std::printf("%12.0f %8.2f %10.1f %12.3g\n", counts[i].instructions,
                  counts[i].instructions / counts[first].instructions, nanoseconds(variant),
                  counts[i].allocations);
    }
  }
  std::printf("\n");
  for (const char* workload : {"varied, typed", "varied, runtime", "64 arrays"}) {
    if (!counts.empty()) report_worst(suite, counts, workload);
  }
  const Variant& typed = *std::ranges::find(suite.variants, "tabi", &Variant::name);
  std::printf("\nscalars, tabi: %.1f ns on one thread, %.1f ns on each of two\n",
              nanoseconds(typed), nanoseconds(typed, 2));
  report_scaling();
  report_growth();
  if (counts.empty()) std::printf("skipped: instructions and allocations, which need valgrind\n");
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  using namespace bench;
  if (argc < 2) throw Error("usage: bench_calls FOLDER [PEER...]");
  const auto floats = empty<Ndarray<f32, Dyn>>(128);
  for (i64 i = 0; i < floats.size(); ++i) floats(i) = static_cast<f32>(i);
  const auto integers = empty<Ndarray<i64, Dyn>>(128);
  const auto halves = empty<Ndarray<f16, Dyn>>(1 << 17);
  std::vector<Layer> cache(layers);
  for (std::size_t i = 0; i < layers; ++i) cache[i] = {&halves(64 * i), &halves((64 * i) + 32)};
  const std::vector<Step> steps = place_steps();
  Suite suite{argv[1],
              {{&floats(0), &floats(32), &floats(64)},
               &integers(0),
               &integers(8),
               cache,
               &floats(96),
               steps},
              {}};

  add_own_variants(suite);
  add_result_variants(suite);
  add_paged_variants(suite);
  add_prepared_variants(suite);
  const char* seed = std::getenv("SEED");  // NOLINT(concurrency-mt-unsafe)
  add_sweep(suite, seed != nullptr ? static_cast<unsigned>(std::stoul(seed)) : 1);
  for (const std::string_view peer : std::span(argv + 2, argv + argc)) {
    suite.symbol<decltype(add_variants)>(std::string(peer.substr(peer.rfind('/') + 1)).c_str(),
                                         "add_variants")(suite);
  }
  // By workload, in the order in which those first came.
  std::map<std::string, std::size_t> order;
  std::multimap<std::size_t, Variant> sorted;
  for (const Variant& variant : std::exchange(suite.variants, {})) {
    sorted.emplace(order.try_emplace(variant.workload, order.size()).first->second, variant);
  }
  for (const auto& [place, variant] : sorted) suite.variants.push_back(variant);
  return dump_counts(suite) ? 0 : report(suite, {argv, argv + argc});
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 2;
}
