#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// Gives `count` tokens that follow the prompt, each the likeliest. It throws once the deadline
// has passed, even in the middle of a step.
using Generate = std::function<std::vector<std::int64_t>(
    std::vector<std::int64_t> prompt, int count, std::chrono::steady_clock::time_point deadline)>;

Generate with_tabi(const std::string& path);
Generate with_raw_api(const std::string& path);
