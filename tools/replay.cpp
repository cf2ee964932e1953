#include "replay.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "load.hpp"

namespace tool {

using namespace tabi;

namespace {

// A folder stands for its recordings, in the order in which they were made.
Result<std::vector<std::string>> list_files(std::span<const std::string> paths) {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code code;
    if (!fs::is_directory(path, code)) {
      files.push_back(path);
      continue;
    }
    const auto before = std::ssize(files);
    for (fs::directory_iterator at(path, code); !code && at != fs::end(at); at.increment(code)) {
      if (at->path().extension() == ".safetensors") files.push_back(at->path().string());
    }
    if (code) return Error(printable(path) + ": cannot read the folder: " + code.message());
    if (std::ssize(files) == before) return Error(printable(path) + ": has no .safetensors file");
    std::sort(files.begin() + before, files.end());
  }
  return files;
}

Result<void> replay_file(const Module& module, const std::string& file,
                         const std::optional<std::string>& name, const ReplayOptions& options) {
  const Result<Recording> recording = Recording::load(file);
  if (!recording) return recording.error();
  const Result<DynFunction> function = module.get(name.value_or(recording->function));
  if (!function) return function.error();
  return replay(*recording, *function, options);
}

}  // namespace

Result<bool> replay_files(const Module& module, std::span<const std::string> paths,
                          const std::optional<std::string>& function, const ReplayOptions& options,
                          std::ostream& out) {
  const Result<std::vector<std::string>> files = list_files(paths);
  if (!files) return files.error();
  std::size_t done = 0;
  std::size_t matched = 0;
  for (const std::string& file : *files) {
    // Shown before the call, which may be slow, hang or crash.
    out << '[' << ++done << '/' << files->size() << "] " << printable(file) << ": " << std::flush;
    const Result<void> outcome = replay_file(module, file, function, options);
    out << (outcome ? "ok" : "FAILED\n  " + outcome.error().message()) << '\n';
    matched += outcome ? 1U : 0U;
  }
  out << matched << " of " << done << " match\n";
  return matched == done;
}

}  // namespace tool
