// Runs recorded calls against the functions of a module, and reports where they differ.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <tabi/tabi.hpp>
#include <tabi/trace.hpp>
#include <vector>

#include "load.hpp"
#include "replay.hpp"

namespace {

using namespace tabi;
using tool::printable;

constexpr std::string_view usage =
    R"(usage: replay [--function NAME] [--absolute X] [--relative X] MODULE RECORDING...

MODULE is a plugin, a tvm-ffi library or a model of any engine. It is loaded, and so must be
trusted. Each RECORDING is a file, or a folder of .safetensors files. It is run against the function
NAME, or else against the one that it names.
A float matches if it is within absolute + relative * |recorded|; both are 0 unless given.
The exit status is 0 if all match, 1 if any does not or cannot be run, and 2 for a bad command.
)";

struct Command {
  std::optional<std::string> function;
  ReplayOptions options;
  std::vector<std::string> paths;  // the module, then the recordings
};

Result<Command> parse(std::span<char*> words) {
  Command command;
  for (auto at = words.begin(); at != words.end(); ++at) {
    const std::string word = *at;
    if (!word.starts_with('-')) {
      command.paths.push_back(word);
    } else if (word != "--function" && word != "--absolute" && word != "--relative") {
      return Error("unknown option " + printable(word));
    } else if (++at == words.end()) {
      return Error(word + " needs a value");
    } else if (word == "--function") {
      command.function = *at;
    } else {
      char* end = nullptr;
      const double number = std::strtod(*at, &end);
      if (end == *at || *end != '\0' || !std::isfinite(number) || number < 0) {
        return Error(word + " must be a number from 0 up, found \"" + printable(*at) + '"');
      }
      (word == "--absolute" ? command.options.absolute : command.options.relative) = number;
    }
  }
  if (command.paths.size() < 2) return Error("expected a module and at least one recording");
  return command;
}

}  // namespace

int main(int argc, char** argv) {
  const std::span<char*> words(argv + 1, argv + argc);
  if (std::find(words.begin(), words.end(), std::string_view("--help")) != words.end()) {
    std::cout << usage;
    return 0;
  }
  const Result<Command> command = parse(words);
  if (!command) {
    std::cerr << command.error().message() << "\n\n" << usage;
    return 2;
  }
  const Result<Module> module = tool::load_module(command->paths[0]);
  const Result<bool> matches =
      module ? tool::replay_files(*module, std::span(command->paths).subspan(1), command->function,
                                  command->options, std::cout)
             : module.error();
  if (!matches) std::cerr << matches.error().message() << '\n';
  return matches && *matches ? 0 : 1;
}
