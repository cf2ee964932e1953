#pragma once

#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <tabi/tabi.hpp>
#include <tabi/trace.hpp>

namespace tool {

// Runs each recording, or each in a folder, and reports where it differs. It runs `function`, or
// else the one that it names. Gives whether all match.
tabi::Result<bool> replay_files(const tabi::Module& module, std::span<const std::string> paths,
                                const std::optional<std::string>& function,
                                const tabi::ReplayOptions& options, std::ostream& out);

}  // namespace tool
