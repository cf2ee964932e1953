// The headers that tabi_add_bindings has written, in use.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <chrono>
#include <decoder.hpp>
#include <layers.hpp>
#include <load.hpp>
#include <plugin.hpp>
#include <tabi/engines/onnxruntime.hpp>

#include <vector>
#include <very_odd.hpp>

using namespace tabi;

TEST_CASE("numbered paths are an array of one struct") {
  STATIC_CHECK(std::is_same_v<decltype(layers::Outputs::present), std::array<layers::Present, 32>>);
  const auto step =
      tool::load_module(TABI_TEST_FILES "layers.onnx").value().get<layers::Main>().value();
  std::vector<f32> room(64, 1);
  std::array<layers::Past, 32> cache;
  for (f32* next = room.data(); layers::Past & layer : cache) {
    layer = {layers::PastKey(next, 1, 1), layers::PastValue(next + 1, 1, 1)};
    next += 2;
  }
  room[63] = 5;
  const std::array<f32, 2> ids{1, 2};
  const layers::Outputs out = step(layers::Ids(ids.data(), 1), cache).value();
  CHECK((out.logits(0, 1) == -2 && out.present[31].value(0, 0) == -5 &&
         out.present[31].key(0, 0) == -1));
  CHECK(step.into("present"_a = in_place(cache))(layers::Ids(ids.data(), 1), cache).value()(0, 0) ==
        -1);
  CHECK((room[0] == -1 && room[63] == -5));
}

TEST_CASE("any name binds") {
  const auto f =
      tool::load_module(TABI_TEST_FILES "odd.onnx").value().get<very::odd::Main>().value();
  const f32 one = 1;
  const very::odd::Outputs out = f(very::odd::For(&one, 1, 1, 1)).value();
  for (const f32* each : {out.class_.data(), out.errno_.data(), out.NULL_.data(),
                          out.input_0.data(), out.input_0_2.data(), out.a_b.data(),
                          out.i.class_[1].data(), out.g.n2.data(), out.h_1.data()})
    CHECK(*each == -1);
}

TEST_CASE("a plugin has a type for each function") {
  const Module module = Module::load(PLUGIN).value();
  const auto halve = module.get<plugin::Halve>("halve").value();
  CHECK(halve(std::vector<f32>{1, 2, 3, 4}, plugin::HalveSettings{2, {}}, 0).value()(1) == 6);
  CHECK(get<0>(module.get<plugin::New>("new").value()(7, true).value()) == 7);
  CHECK(module.get<plugin::Triple>("triple").value()(std::vector<f32>{2}).value()(0) == 6);
  const auto triple = module.get<plugin::TripleAny>("triple_any").value();
  CHECK(triple(std::vector<i32>{2}).value().dtype() == dtype_of<i32>);
}

TEST_CASE("the manual's decoding agrees with one call that has no cache") {
#include <snippets/serving.decode.inc>
  CHECK(cache[1].value.extent(2) == 10);
  std::vector<i64> whole{3, 1, 4};
  whole.insert(whole.end(), generated.begin(), generated.end());
  for (auto& layer : cache) layer.key = layer.value = empty<decoder::PresentKey>(1, 0);
  const auto logits = step(decoder::InputIds(whole.data(), 1, 10), cache).value().logits;
  for (std::size_t i = 3; i < whole.size(); ++i) {
    const auto row = logits.flat().subspan((i - 1) * 64, 64);
    CHECK(std::ranges::max_element(row) - row.begin() == whole[i]);
  }
}
