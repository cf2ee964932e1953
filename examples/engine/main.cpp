// Prints the tokens that follow a prompt. With no folder, the model is a small one that is made up.
//   engine PLUGIN [FOLDER COUNT ID...]

#include <charconv>
#include <iostream>

#include "decoder.hpp"
#include "pool.hpp"

namespace {

int number(std::string_view word) {
  int value = -1;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error == std::errc() && end == word.data() + word.size() && value >= 0) return value;
  throw tabi::Error("expected a count or a token's id, found \"" + std::string(word) + '"');
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace engine;
  if (argc != 2 && argc < 5) throw Error("usage: engine PLUGIN [FOLDER COUNT ID...]");
  const int count = argc == 2 ? 16 : number(argv[3]);
  std::vector<i32> prompt = argc == 2 ? std::vector{3, 1, 4, 1, 5} : std::vector<i32>();
  for (int i = 4; i < argc; ++i) prompt.push_back(number(argv[i]));

  const Module plugin = Module::load(argv[1]).value();
  const Pool pool(std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8));
  Decoder decoder(plugin, argc == 2 ? small_model() : load_model(argv[2]), &pool.threads(),
                  std::ssize(prompt), std::ssize(prompt) + count);
  std::cerr << "A token is " << decoder.call_count() << " prepared calls, in an arena of "
            << decoder.arena_bytes() << " bytes.\n";
  for (i32 i = 0, token = 0; i < count; ++i) {
    token = i == 0 ? decoder.start(prompt) : decoder.next(token);
    std::cout << token << (i + 1 < count ? ' ' : '\n') << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
