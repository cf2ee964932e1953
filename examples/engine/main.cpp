#include "generate.hpp"
#include "pool.hpp"

int main(int argc, char** argv) try {
  using namespace engine;
  if (argc != 2 && argc < 5) throw Error("usage: engine PLUGIN [FOLDER COUNT ID...]");
  const Pool pool(std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8));
  Device cpu({.threads = &pool.threads()});
  generate(Module::load(argv[1]).value(), cpu, {argv + 2, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
