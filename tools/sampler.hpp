#pragma once

#include <random>
#include <span>
#include <tabi/tabi.hpp>
#include <vector>

namespace tool {

// Makes up arguments for a signature, with no data and always in the same order. They meet most of
// its conditions, and often stray from its layouts, so `infer` must say which are calls.
class Sampler {
 public:
  // It favours the sizes that lie near the numbers of either signature.
  Sampler(const tabi::Signature& signature, const tabi::Signature& other);

  std::vector<tabi::Value> next();

 private:
  std::size_t below(std::size_t count) { return random_() % count; }
  tabi::i64 size();
  void choose(tabi::u32 symbol);
  tabi::DType element(std::span<const tabi::DType> choices);
  tabi::Value value(tabi::detail::Slot slot);
  tabi::Value scalar(tabi::detail::Slot slot);
  tabi::Value array(tabi::detail::Slot slot);

  tabi::Signature signature_;
  std::mt19937 random_{0};  // NOLINT(cert-msc32-c, cert-msc51-cpp, bugprone-random-generator-seed)
  std::vector<tabi::i64> sizes_;
  std::vector<tabi::i64> values_;               // by symbol
  std::vector<std::vector<tabi::i64>> shapes_;  // of each Dims
  std::size_t until_odd_ = 0;                   // arrays, before the one whose layout strays
  std::size_t length_ = 0;                      // of each list
};

}  // namespace tool
