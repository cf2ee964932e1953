#include <algorithm>
#include <distilgpt2.hpp>
#include <tabi/engines/onnxruntime.hpp>

#include "generate.hpp"

Generate with_tabi(const std::string& path) {
  Ort::SessionOptions options;
  options.DisableCpuMemArena();  // so that the cache is not copied out of it
  const auto step = tabi::load_onnxruntime(path, options).value().get<distilgpt2::Main>().value();
  return [step](std::vector<std::int64_t> ids, int count, auto deadline) {
    tabi::Cancellation stop;
    stop.cancel_at(deadline);
    std::array<distilgpt2::Present, 6> cache;
    for (auto& layer : cache) layer.key = layer.value = tabi::empty<distilgpt2::PresentKey>(0);
    std::vector<std::int64_t> tokens;
    while (std::ssize(tokens) < count) {
      const distilgpt2::InputIds input(ids.data(), ids.size());
      auto [logits, present] = step.with({.cancellation = &stop})(input, cache).value();
      ids = {std::ranges::max_element(logits.flat()) - logits.flat().begin()};
      tokens.push_back(ids[0]);
      cache = std::move(present);
    }
    return tokens;
  };
}
