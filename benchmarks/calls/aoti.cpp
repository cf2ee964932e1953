// An AOTInductor package behind tabi's adapter.

#include <ATen/ops/from_blob.h>

#include <tabi/engines/aoti.hpp>

#include "harness.hpp"

namespace bench {
namespace {

using Loader = torch::inductor::AOTIModelPackageLoader;

struct Engine : Data {
  explicit Engine(const Suite& suite)
      : Data(suite.data),
        loader(std::make_shared<Loader>(suite.path("score.pt2"))),
        score(wrap_aoti(loader)->get<Score>().value()) {}

  std::shared_ptr<Loader> loader;
  Function<Score> score;
};

// The package checks nothing, so its caller must.
template <bool Boxed>
i64 by_hand(const Engine& engine, i64 n) {
  if (weights_of(n) != 4) return -1;
  std::vector<at::Tensor> inputs;
  inputs.reserve(2);
  inputs.push_back(at::from_blob(const_cast<f32*>(engine.rows[0]), {n, 4}, at::kFloat));
  inputs.push_back(at::from_blob(const_cast<f32*>(engine.rows[1]), {4}, at::kFloat));
  const std::vector<at::Tensor> y =
      Boxed ? engine.loader->boxed_run(std::move(inputs)) : engine.loader->run(inputs);
  return last_of(y[0].const_data_ptr(), y[0].size(0));
}

}  // namespace
}  // namespace bench

void add_variants(bench::Suite& suite) {
  using namespace bench;
  const auto engine = std::make_shared<Engine>(suite);
  suite.add<by_hand<true>>("AOTInductor", "by hand", engine);
  suite.add<by_hand<false>>("AOTInductor", "as in its samples", engine);
  suite.add<score_adapted<Engine>>("AOTInductor", "tabi's adapter", engine);
}
