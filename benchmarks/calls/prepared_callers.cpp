// What an engine does: prepared calls, a choice among overloads, and a token of the example.

#include "../../examples/engine/decoder.hpp"
#include "direct_decoder.hpp"
#include "harness.hpp"

namespace bench {
namespace {

const char* const library = "libbench_callees.so";

// A step of an engine that has a table of C pointers.
struct Entry {
  void (*axpy)(const f32* a, const f32* b, f32 k, f32* y, i64 n);
  const f32 *a, *b;
  f32 k;
  f32* y;
  i64 n;
};

i64 unchecked(const Entry& entry, i64 /*n*/) {
  entry.axpy(entry.a, entry.b, entry.k, entry.y, entry.n);
  return last_of(entry.y, 1);
}

struct Prepared {
  PreparedCall call;
  const f32* y;
};

i64 prepared(const Prepared& step, i64 /*n*/) {
  step.call().value();
  return last_of(step.y, 1);
}

using AnyHeads = Ndarray<Any, Dyn, Dyn>;
template <class Sig>
struct Chooser {
  Function<Sig> f;
  const f32* data;
};

template <class Sig>
i64 choose(const Chooser<Sig>& chooser, i64 n) {
  i64 shapes[2][2] = {{n, 128}, {n + 1, 128}};
  const auto result = chooser.f(describe(chooser.data, float32, shapes[0]),
                                describe(chooser.data, float32, shapes[1]));
  return result ? *result : -1;
}

// The first token has the least work in its kernels, and so shows the calls most.
i64 direct_token(const DirectDecoder& decoder, i64 n) {
  return n < 0 ? -1 : decoder.step(static_cast<i32>(n), 0);
}

i64 tabi_token(const std::unique_ptr<engine::Decoder>& decoder, i64 n) try {
  const auto id = static_cast<i32>(n);
  return decoder->start({&id, 1});
} catch (const Error&) {
  return -1;
}

}  // namespace

void add_prepared_variants(Suite& suite) {
  using Vector = Ndarray<f32, Dyn>;
  const Module plugin = Module::load(suite.path(library)).value();
  const auto [a, b, c] = suite.data.rows;
  f32* y = suite.data.column;
  const auto prepare = [y](const auto& f, const f32* first, const f32* second) {
    return std::make_shared<Prepared>(
        Prepared{f.into(Ndarray<f32, Dyn, Writable>(y, 4))
                     .prepare(Vector(first, 4), Vector(second, 4), 2.0F)
                     .value(),
                 y});
  };
  using AnyVector = Ndarray<Any, Dyn>;
  suite.add<unchecked>(
      "prepared", "a C pointer, unchecked",
      std::make_shared<Entry>(Entry{
          suite.symbol<std::remove_pointer_t<decltype(Entry::axpy)>>(library, "unchecked_axpy"), a,
          b, 2, y, 4}));
  suite.add<prepared>("prepared", "tabi",
                      prepare(plugin.get<Vector(Vector, Vector, f32)>("axpy").value(), a, b));
  suite.add<prepared>(
      "prepared", "tabi, overloaded",
      prepare(plugin.get<AnyVector(AnyVector, AnyVector, f32)>("any_axpy").value(), a, b));

  using Last = i64(Ndarray<f32, Dim<"n">, 128>, Ndarray<f32, Dim<"s">, 128>);
  using Each = i64(AnyHeads, AnyHeads);
  suite.add<choose<Last>>(
      "16 overloads", "the last, alone",
      std::make_shared<Chooser<Last>>(Chooser<Last>{plugin.get<Last>("last_heads").value(), c}));
  suite.add<choose<Each>>(
      "16 overloads", "the last, chosen",
      std::make_shared<Chooser<Each>>(Chooser<Each>{plugin.get<Each>("any_heads").value(), c}));

  const std::string kernels = suite.path("libbench_engine_kernels.so");
  const engine::Model model = engine::small_model();
  suite.add<direct_token>("a token", "direct", std::make_shared<DirectDecoder>(kernels, model, 1));
  static engine::Device cpu({});
  suite.add<tabi_token>(
      "a token", "tabi",
      std::make_shared<std::unique_ptr<engine::Decoder>>(
          std::make_unique<engine::Decoder>(Module::load(kernels).value(), model, cpu, 1, 1)));
}

}  // namespace bench
