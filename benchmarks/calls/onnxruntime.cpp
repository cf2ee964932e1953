// ONNX Runtime behind tabi's adapter.

#include <tabi/engines/onnxruntime.hpp>

#include "harness.hpp"

namespace bench {
namespace {

struct Engine : Data {
  explicit Engine(const Suite& suite) : Data(suite.data) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    session =
        std::make_shared<Ort::Session>(environment, suite.path("score.onnx").c_str(), options);
    score = wrap_onnxruntime(session)->get<Score>().value();
  }

  Ort::Env environment{ORT_LOGGING_LEVEL_FATAL};
  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::shared_ptr<Ort::Session> session;
  Function<Score> score;
};

constexpr const char* inputs[] = {"x", "w"};
constexpr const char* outputs[] = {"y"};

std::array<Ort::Value, 2> arguments(const Engine& engine, const Ort::MemoryInfo& memory, i64 n) {
  const i64 x[] = {static_cast<i64>(rows_of(n)), 4};
  const auto w = static_cast<i64>(weights_of(n));
  return {Ort::Value::CreateTensor(memory, const_cast<f32*>(engine.rows[0]), 4 * rows_of(n), x, 2),
          Ort::Value::CreateTensor(memory, const_cast<f32*>(engine.rows[1]), weights_of(n), &w, 1)};
}

i64 by_hand(const Engine& engine, i64 n) try {
  Ort::Value y(nullptr);
  engine.session->Run(Ort::RunOptions(nullptr), inputs, arguments(engine, engine.memory, n).data(),
                      2, outputs, &y, 1);
  ONNXTensorElementDataType type{};
  const i64* shape = nullptr;
  std::size_t rank = 0;
  Ort::ThrowOnError(
      Ort::GetApi().GetTensorElementTypeAndShapeDataReference(y, &type, &shape, &rank));
  return last_of(y.GetTensorData<f32>(), shape[0]);
} catch (const Ort::Exception&) {
  return -1;
}

// The samples describe the memory for each call, and take results and shapes as vectors.
i64 sample(const Engine& engine, i64 n) try {
  const Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::vector<Ort::Value> y = engine.session->Run(
      Ort::RunOptions(nullptr), inputs, arguments(engine, memory, n).data(), 2, outputs, 1);
  return last_of(y[0].GetTensorData<f32>(), y[0].GetTensorTypeAndShapeInfo().GetShape()[0]);
} catch (const Ort::Exception&) {
  return -1;
}

// A decode step, whose past and present are the same memory.

using Token = Ndarray<f32, 1, 8, 64>;
using Position = Ndarray<i64, 1, 1>;
using Past = Ndarray<f32, Dim<"n">, 8, 64, Writable>;
using Present = Ndarray<f32, Dim<"n">, 8, 64>;
using Decode = Results<Token, Present, Present>(Token, Position, Past, Past);

Ort::Value value_of(const Ort::MemoryInfo& memory, const auto& array) {
  const Tensor tensor = array.tensor();
  return Ort::Value::CreateTensor(memory, array.data(), array.flat().size(), tensor.dl().shape,
                                  tensor.shape().size());
}

struct Decoder {
  Decoder(const Suite& suite, i64 length)
      : key(empty<Present>(length)), value(empty<Present>(length)) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    session =
        std::make_shared<Ort::Session>(environment, suite.path("decode.onnx").c_str(), options);
    step = wrap_onnxruntime(session)->get<Decode>().value();
    std::ranges::fill(x.flat(), 1);

    binding = Ort::IoBinding(*session);
    binding.BindInput("x", value_of(memory, x));
    binding.BindInput("at", value_of(memory, at));
    binding.BindInput("past_key", value_of(memory, key));
    binding.BindInput("past_value", value_of(memory, value));
    binding.BindOutput("y", value_of(memory, y));
    binding.BindOutput("key", value_of(memory, key));
    binding.BindOutput("value", value_of(memory, value));
  }

  // The refusal is of a position past the end.
  void prepare(i64 n) const {
    at(0, 0) = n < 0 ? key.extent(0) : n;
    x(0, 0, 0) = static_cast<f32>(n);
  }

  Ort::Env environment{ORT_LOGGING_LEVEL_FATAL};
  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Owned<Ndarray<f32, 1, 8, 64, Writable>> x = empty<Token>();
  Owned<Ndarray<f32, 1, 8, 64, Writable>> y = empty<Token>();
  Owned<Ndarray<i64, 1, 1, Writable>> at = empty<Position>();
  Owned<Past> key;
  Owned<Past> value;
  std::shared_ptr<Ort::Session> session;
  Ort::IoBinding binding{nullptr};
  Function<Decode> step;
};

// Everything is bound once, and nothing is checked.
template <class Step>
i64 bound_once(const Step& decoder, i64 n) try {
  decoder.prepare(n);
  decoder.session->Run(Ort::RunOptions(nullptr), decoder.binding);
  return last_of(decoder.y.data(), 1);
} catch (const Ort::Exception&) {
  return -1;
}

i64 decode_in_place(const Decoder& decoder, i64 n) {
  decoder.prepare(n);
  const auto done = decoder.step.into(decoder.y, in_place(decoder.key), in_place(decoder.value))(
      decoder.x, decoder.at, decoder.key, decoder.value);
  return done ? last_of(decoder.y.data(), 1) : -1;
}

// The same with many caches, on the runtime path.
struct Caches {
  explicit Caches(const Suite& suite) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    session =
        std::make_shared<Ort::Session>(environment, suite.path("caches.onnx").c_str(), options);
    std::vector<Value> args{x.tensor(), at.tensor()};
    std::vector<Value> results{y.tensor()};
    binding = Ort::IoBinding(*session);
    binding.BindInput("x", value_of(memory, x));
    binding.BindInput("at", value_of(memory, at));
    binding.BindOutput("y", value_of(memory, y));
    for (int i = 0; i < 60; ++i) {
      const auto cache = empty<Ndarray<f32, 8, 4>>();
      binding.BindInput(("past" + std::to_string(i)).c_str(), value_of(memory, cache));
      binding.BindOutput(("present" + std::to_string(i)).c_str(), value_of(memory, cache));
      args.emplace_back(cache.tensor());
      results.emplace_back(in_place(cache.tensor()));
    }
    step = wrap_onnxruntime(session)->get()->into(results).prepare(args).value();
  }

  void prepare(i64 n) const {
    at(0, 0) = n < 0 ? 8 : n;
    x(0, 0) = static_cast<f32>(n);
  }

  Ort::Env environment{ORT_LOGGING_LEVEL_FATAL};
  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Owned<Ndarray<f32, 1, 4, Writable>> x = empty<Ndarray<f32, 1, 4>>();
  Owned<Ndarray<f32, 1, 4, Writable>> y = empty<Ndarray<f32, 1, 4>>();
  Owned<Ndarray<i64, 1, 1, Writable>> at = empty<Position>();
  std::shared_ptr<Ort::Session> session;
  Ort::IoBinding binding{nullptr};
  PreparedCall step;
};

i64 decode_prepared(const Caches& caches, i64 n) {
  caches.prepare(n);
  return caches.step() ? last_of(caches.y.data(), 1) : -1;
}

}  // namespace
}  // namespace bench

void add_variants(bench::Suite& suite) {
  using namespace bench;
  const auto engine = std::make_shared<Engine>(suite);
  suite.add<by_hand>("ONNX Runtime", "by hand", engine);
  suite.add<sample>("ONNX Runtime", "as in its samples", engine);
  suite.add<score_adapted<Engine>>("ONNX Runtime", "tabi's adapter", engine);
  for (const i64 length : {16, 512, 16384}) {
    const auto decoder = std::make_shared<Decoder>(suite, length);
    const std::string workload = "cache of " + std::to_string(length);
    suite.add<bound_once<Decoder>>(workload.c_str(), "I/O binding by hand", decoder);
    suite.add<decode_in_place>(workload.c_str(), "tabi's in_place", decoder);
  }
  const auto caches = std::make_shared<Caches>(suite);
  suite.add<bound_once<Caches>>("60 caches", "I/O binding by hand", caches);
  suite.add<decode_prepared>("60 caches", "tabi, prepared", caches);
}
