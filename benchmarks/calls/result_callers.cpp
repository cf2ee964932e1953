// The callers of the workloads that give something back. Each reads one element, and releases the
// rest.

#include <ranges>
#include <tabi/tabi.hpp>

#include "harness.hpp"
#include "results.hpp"

namespace bench {
namespace {

const char* const library = "libbench_callees.so";

struct Engine : Data {
  explicit Engine(const Suite& suite)
      : Data(suite.data),
        plugin(Module::load(suite.path(library)).value()),
        direct_sum(suite.symbol<DirectSum>(library, "direct_sum")),
        direct_result(suite.symbol<DirectResult>(library, "direct_result")),
        direct_out(suite.symbol<DirectOut>(library, "direct_out")),
        direct_decode(suite.symbol<DirectDecode>(library, "direct_decode")) {}

  Module plugin;
  DirectSum* direct_sum;
  DirectResult* direct_result;
  DirectOut* direct_out;
  DirectDecode* direct_decode;
  Function<Sum> sum = plugin.get<Sum>("sum_of_three").value();
  Function<FirstColumn> returned = plugin.get<FirstColumn>("returned").value();
  Function<FirstColumn> out = plugin.get<FirstColumn>("out").value();
  Function<Decode> decode = plugin.get<Decode>("decode").value();
};

using Buffer = Ndarray<f32, Dim<"batch">, Writable>;

// For callers that use `value()`.
template <auto Trip>
i64 catching(const Engine& engine, i64 n) {
  try {
    return Trip(engine, n);
  } catch (const Error&) {
    return -1;
  }
}

i64 direct_sum(const Engine& engine, i64 n) {
  i64 shapes[3][2] = {{n, 4}, {n, 4}, {n, 4}};
  const DLTensor a = describe(engine.rows[0], float32, shapes[0]);
  const DLTensor b = describe(engine.rows[1], float32, shapes[1]);
  const DLTensor c = describe(engine.rows[2], float32, shapes[2]);
  f32 sum;
  return engine.direct_sum(&a, &b, &c, &sum) == 0 ? static_cast<i64>(sum) : -1;
}

[[gnu::always_inline]] inline i64 tabi_sum(const Engine& engine, i64 n) {
  const auto& rows = engine.rows;
  return static_cast<i64>(engine.sum(Rows(rows[0], n), Rows(rows[1], n), Rows(rows[2], n)).value());
}

i64 direct_result(const Engine& engine, i64 n) {
  i64 shape[] = {n, 4};
  const DLTensor x = describe(engine.rows[0], float32, shape);
  DLManagedTensorVersioned* y = engine.direct_result(&x);
  if (y == nullptr) return -1;
  const i64 first = last_of(data_of(&y->dl_tensor), 1);
  y->deleter(y);
  return first;
}

template <Function<FirstColumn> Engine::* Callee>
[[gnu::always_inline]] inline i64 tabi_result(const Engine& engine, i64 n) {
  return static_cast<i64>((engine.*Callee)(Rows(engine.rows[0], n)).value()(0));
}

i64 direct_out(const Engine& engine, i64 n) {
  i64 shape[] = {n, 4};
  i64 size[] = {n};
  const DLTensor x = describe(engine.rows[0], float32, shape);
  const DLTensor y = describe(engine.column, float32, size);
  return engine.direct_out(&x, &y) == 0 ? last_of(engine.column, 1) : -1;
}

template <Function<FirstColumn> Engine::* Callee>
[[gnu::always_inline]] inline i64 tabi_into(const Engine& engine, i64 n) {
  (engine.*Callee).into(Buffer(engine.column, n))(Rows(engine.rows[0], n)).value();
  return last_of(engine.column, 1);
}

template <std::size_t Placing>
i64 direct_decode(const Engine& engine, i64 n) {
  const Step& step = engine.steps[Placing];
  if (step.past.size() > layers || step.present.size() != step.past.size()) return -1;
  CacheTensors past;
  CacheTensors present;
  past.set(step.past, n, n);
  present.set(step.present, n, n + 1);
  return -engine.direct_decode(past.tensors, present.tensors, step.past.size());
}

template <std::size_t Placing>
[[gnu::always_inline]] inline i64 tabi_decode(const Engine& engine, i64 n) {
  using In = Keys<Dim<"past">>;
  using Output = Ndarray<f16, Dim<"batch">, 8, Dim<"past"> + 1, 128, Writable>;
  const auto past = [n](const Layer& layer) {
    return std::pair(In(layer.key, n, n), In(layer.value, n, n));
  };
  const auto present = [n](const Layer& layer) {
    return std::pair(Output(layer.key, n, n + 1), Output(layer.value, n, n + 1));
  };
  const Step& step = engine.steps[Placing];
  engine.decode
      .into(step.present | std::views::transform(present))(step.past | std::views::transform(past))
      .value();
  return 0;
}

}  // namespace

void add_result_variants(Suite& suite) {
  const auto engine = std::make_shared<Engine>(suite);
  u64* sum = suite.symbol<u64*()>(library, "checksum_address")();
  suite.add<direct_sum>("sum", "direct", engine);
  suite.add<catching<tabi_sum>>("sum", "tabi", engine);
  suite.add<direct_result>("result", "direct", engine);
  suite.add<catching<tabi_result<&Engine::returned>>>("result", "tabi", engine);
  suite.add<catching<tabi_result<&Engine::out>>>("result", "tabi, from an Out", engine);
  suite.add<catching<tabi_into<&Engine::returned>>>("result", "tabi, through into", engine);
  suite.add<direct_out>("out", "direct", engine);
  suite.add<catching<tabi_into<&Engine::out>>>("out", "tabi", engine);
  suite.add<direct_decode<0>>("decode", "direct", engine, sum);
  suite.add<catching<tabi_decode<0>>>("decode", "tabi", engine, sum);
  suite.add<direct_decode<1>>("decode, mixed", "direct", engine, sum);
  suite.add<catching<tabi_decode<1>>>("decode, mixed", "tabi", engine, sum);
  suite.add<direct_decode<2>>("decode, random", "direct", engine, sum);
  suite.add<catching<tabi_decode<2>>>("decode, random", "tabi", engine, sum);
}

}  // namespace bench
