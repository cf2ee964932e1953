// Prints the functions of a plugin or a model, or the signature in a file or on standard input.

#include <fstream>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <tabi/tabi.hpp>

#include "load.hpp"

namespace {

using namespace tabi;

constexpr std::string_view usage = R"(usage: inspect [--text | --json | --iree | --cpp] [FILE]

FILE is a plugin or a model of any engine, which is loaded and so must be trusted; or it holds JSON
reflection or an iree.abi.declaration. Without it, or with -, a signature is read from standard input.
)";

Result<std::string> print(const Signature& signature, std::string_view form) {
  if (form == "--json" || form == "--iree") {
    return to_json(signature, form == "--iree" ? Dialect::iree : Dialect::tabi);
  }
  return form == "--cpp" ? to_cpp(signature) : to_string(signature);
}

// Prints a line, or else the error. `label` starts both.
bool show(const std::string& label, const Result<Signature>& signature, std::string_view form) {
  const Result<std::string> text = signature ? print(*signature, form) : signature.error();
  if (text) std::cout << label << *text << '\n';
  if (!text) std::cerr << label << text.error().message() << '\n';
  return static_cast<bool>(text);
}

bool show_module(const std::string& path, std::string_view form) {
  const Result<Module> plugin = tool::load_module(path);
  if (!plugin) {
    std::cerr << plugin.error().message() << '\n';
    return false;
  }
  bool all = true;
  for (const Callee& function : plugin->functions()) {
    const std::string label = std::string(function.name()) + ": ";
    const Result<DynFunction> bound = bind_function(function);
    if (!bound) {
      all = show("", bound.error(), form);
    } else if (const std::optional<Signature> signature = bound->signature()) {
      all = show(label, *signature, form) && all;
    } else {
      std::cout << label << "no reflection\n";
    }
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  std::string_view form = "--text";
  std::string path;
  for (const std::string_view word : std::span(argv + 1, argv + argc)) {
    if (word == "--text" || word == "--json" || word == "--iree" || word == "--cpp") {
      form = word;
    } else if (path.empty() && (word == "-" || !word.starts_with('-'))) {
      path = word;
    } else {
      (word == "--help" ? std::cout : std::cerr) << usage;
      return word == "--help" ? 0 : 2;
    }
  }

  if (!tool::engine_for(path).empty()) return show_module(path, form) ? 0 : 1;
  std::ifstream file;
  if (!path.empty() && path != "-") file.open(path, std::ios::binary);
  std::istream& in = path.empty() || path == "-" ? std::cin : file;
  // A little more than any reflection may be, so that a huge file is not read to its end.
  std::string bytes(std::size_t{17} << 20U, '\0');
  in.read(bytes.data(), std::ssize(bytes));
  if (in.bad() || (in.fail() && !in.eof())) {
    std::cerr << path << ": cannot read the file\n";
    return 1;
  }
  bytes.resize(static_cast<std::size_t>(in.gcount()));

  const bool library = bytes.starts_with("\177ELF") || bytes.starts_with("\xcf\xfa\xed\xfe");
  return (library && file.is_open() ? show_module(path, form)
                                    : show("", parse_signature(bytes), form))
             ? 0
             : 1;
}
