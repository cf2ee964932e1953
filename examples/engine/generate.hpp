// Prints the tokens that follow a prompt.
#pragma once

#include <charconv>
#include <iostream>

#include "decoder.hpp"

namespace engine {

inline int number(std::string_view word) {
  int value = -1;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error == std::errc() && end == word.data() + word.size() && value >= 0) return value;
  throw Error("expected a count or a token's id, found \"" + std::string(word) + '"');
}

// The words are FOLDER COUNT ID..., or none for a small model that is made up.
inline void generate(const Module& plugin, Device& device, std::span<char*> words) {
  const int count = words.empty() ? 16 : number(words[1]);
  std::vector<i32> prompt = words.empty() ? std::vector{3, 1, 4, 1, 5} : std::vector<i32>();
  for (std::size_t i = 2; i < words.size(); ++i) prompt.push_back(number(words[i]));

  Decoder decoder(plugin, words.empty() ? small_model() : load_model(words[0]), device,
                  std::ssize(prompt), std::ssize(prompt) + count);
  std::cerr << "A token is " << decoder.call_count() << " prepared calls, in an arena of "
            << decoder.arena_bytes() << " bytes.\n";
  for (i32 i = 0, token = 0; i < count; ++i) {
    token = i == 0 ? decoder.start(prompt) : decoder.next(token);
    std::cout << token << (i + 1 < count ? ' ' : '\n') << std::flush;
  }
}

}  // namespace engine
