// The `tabi` command. docs/tool.md is the guide.

#include <CLI/CLI.hpp>
#include <cmath>
#include <fstream>
#include <iostream>
#include <tabi/core/path.hpp>

#include "diff.hpp"
#include "header.hpp"
#include "inspect.hpp"
#include "load.hpp"
#include "replay.hpp"

namespace {

using namespace tabi;

struct Arguments {
  std::string model;
  std::string newer;
  tool::LoadOptions load;
  tool::Format format = tool::Format::tree;
  tool::HeaderOptions header;
  std::string output;
  std::vector<std::string> recordings;
  std::string function;
  ReplayOptions replay;
};

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& description,
                      Arguments& to) {
  CLI::App& command = *app.add_subcommand(name, description);
  command
      .add_option(
          "model", to.model,
          "A plugin, or an .onnx, .vmfb, .pt2 or .xml file. It is loaded, so it must be trusted")
      ->required();
  command.add_option("--engine", to.load.engine, "In place of the one for the file's extension")
      ->check(CLI::IsMember({"aoti", "iree", "onnxruntime", "openvino"}));
  command.add_option("--signature", to.load.signature,
                     "For an IREE module: a .json or .onnx file with its signature");
  command
      .add_option("--parameters", to.load.parameters,
                  "For an IREE module: FILE or SCOPE=FILE with its weights")
      ->allow_extra_args(false);
  return command;
}

// Each of these gives whether all went well.

bool inspect(const Arguments& arguments) {
  bool all = true;
  const std::vector<tool::Function> functions =
      tool::read_functions(arguments.model, arguments.load).value();
  for (const auto& [name, signature] : functions) {
    const Result<void> printed =
        signature ? tool::print_function(name, *signature, arguments.format, std::cout)
                  : signature.error();
    if (!printed) std::cerr << printed.error() << '\n';
    all = all && printed;
  }
  return all;
}

bool header(const Arguments& arguments) {
  const std::vector<tool::Function> functions =
      tool::read_functions(arguments.model, arguments.load).value();
  const std::string origin = detail::text_of(detail::native_path(arguments.model).filename());
  const Result<std::string> text = tool::header_for(origin, functions, arguments.header);
  if (!text) throw Error(tool::printable(arguments.model) + ": " + text.error().message());
  if (arguments.output.empty()) return std::cout << *text, true;
  if (std::ofstream(detail::native_path(arguments.output), std::ios::binary) << *text << std::flush)
    return true;
  throw Error(tool::printable(arguments.output) +
              ": cannot write the file: " + std::generic_category().message(errno));
}

bool replay(const Arguments& arguments) {
  const Module module = tool::load_module(arguments.model, arguments.load).value();
  // Engines name a model's only function differently.
  const bool is_model =
      !arguments.load.engine.empty() || !tool::engine_for(arguments.model).empty();
  std::optional<std::string> function;
  if (!arguments.function.empty() || (is_model && module.get())) function = arguments.function;
  return tool::replay_files(module, arguments.recordings, function, arguments.replay, std::cout)
      .value();
}

bool diff(const Arguments& arguments) {
  const std::vector<tool::Function> before =
      tool::read_functions(arguments.model, arguments.load).value();
  std::vector<tool::Function> after = tool::read_functions(arguments.newer, arguments.load).value();
  // Engines name a model's only function differently, and a signature's file gives it no name.
  const auto is_unnamed = [](const std::string& path, const std::vector<tool::Function>& all) {
    return all.size() == 1 && (all[0].name == "main" || !tool::engine_for(path).empty());
  };
  if (before.size() == 1 && after.size() == 1 &&
      (is_unnamed(arguments.model, before) || is_unnamed(arguments.newer, after)))
    after[0].name = before[0].name;
  return tool::print_differences(before, after, std::cout);
}

// Gives the exit status back, once all that was printed is known to have been written.
int flushed(int status) {
  if (std::cout.flush()) return status;
  throw Error("cannot write to standard output: " + std::generic_category().message(errno));
}

}  // namespace

int main(int argc, char** argv) try {
  Arguments to;
  CLI::App app("Looks into models and plugins, and writes C++ bindings for them.", "tabi");
  app.require_subcommand(1);
  app.set_version_flag("--version", std::to_string(TABI_VERSION_MAJOR) + '.' +
                                        std::to_string(TABI_VERSION_MINOR) + '.' +
                                        std::to_string(TABI_VERSION_PATCH));

  CLI::App& inspects = add_command(
      app, "inspect",
      "Show the functions of a model or a plugin, or a signature in a .json or .txt file or from -",
      to);
  CLI::App& formats =
      *inspects.add_option_group("Formats", "In place of a tree")->require_option(0, 1);
  const auto add_format = [&](const char* flag, tool::Format format, const char* description) {
    formats.add_flag_callback(flag, [&to, format] { to.format = format; }, description);
  };
  add_format("--text", tool::Format::text, "One line for each function, as errors show it");
  add_format("--cpp", tool::Format::cpp, "A C++ function type for each");
  add_format("--json", tool::Format::json, "JSON reflection");
  add_format("--iree", tool::Format::iree, "JSON reflection in IREE's dialect");

  CLI::App& writes = add_command(
      app, "header", "Write a header with the structs and function types to call it by", to);
  to.header.name_space = "model";
  writes.add_option("-n,--namespace", to.header.name_space)->capture_default_str();
  writes.add_option("-o,--output", to.output, "The header's file; by default it is printed");
  writes.add_option("--only", to.header.outputs, "An output to declare; by default all are")
      ->allow_extra_args(false);
  writes.add_option("--writable", to.header.writable, "An input to declare Writable, for in_place")
      ->allow_extra_args(false);
  writes
      .add_option("--dynamic", to.header.dynamic,
                  "A dim that the model names wrongly, to declare as Dyn")
      ->allow_extra_args(false);

  CLI::App& replays =
      add_command(app, "replay", "Run recorded calls, and report where the results differ", to);
  replays.add_option("recordings", to.recordings, "Files, or folders of .safetensors files")
      ->required();
  replays.add_option("--function", to.function,
                     "By default a model's only one, or else the one that was recorded");
  replays.add_flag("--allow-missing-signature", to.load.allow_missing_signature,
                   "Run a .pt2 that was made without tabi.aoti, whose shapes nothing can check");
  replays
      .add_option("--absolute", to.replay.absolute,
                  "A float matches within absolute + relative * |recorded|")
      ->check(CLI::NonNegativeNumber);
  replays.add_option("--relative", to.replay.relative, "Both are 0 unless given")
      ->check(CLI::NonNegativeNumber);
  replays.add_flag_callback(
      "--allow-unchecked-names", [&to] { to.replay.names = UncheckedNames::allow; },
      "UncheckedNames::allow: pass by position what the function has no names for");

  CLI::App& compares = add_command(
      app, "diff", "Say which callers of a model or a plugin a newer one would fail, and why", to);
  compares.add_option("newer", to.newer, "What is to take its place")->required();

  try {
    app.parse(argc, argv);
    if (std::isnan(to.replay.absolute + to.replay.relative))
      throw CLI::ValidationError("a tolerance must be a number, found nan");
  } catch (const CLI::ParseError& error) {
    return flushed(app.exit(error) == 0 ? 0 : 2);
  }
  if (compares) return flushed(diff(to) ? 0 : 1);
  return flushed((inspects ? inspect(to) : (writes ? header(to) : replay(to))) ? 0 : 1);
} catch (const std::exception& error) {
  std::cerr << "tabi: " << error.what() << '\n';
  return 1;
}
