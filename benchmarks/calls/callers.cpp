// Each caller packs from raw pointers and run-time extents on every call.

#include <ranges>
#include <tabi/tabi.hpp>
#include <tuple>

#include "harness.hpp"

namespace bench {
namespace {

using Reordered = void(Named<"c", Rows>, Named<"a", Rows>, Named<"b", Rows>);
using Shuffled = SDict<Field<"b", i64>, Field<"a", Ndarray<f32, Dyn, 4>>>(
    SDict<Field<"opts", STuple<f32, i32>>, Field<"mask", Ids>, Field<"ids", Ids>>);

struct Engine : Data {
  Engine(const Data& data, Module its_plugin) : Data(data), plugin(std::move(its_plugin)) {
    const Kept<Value> kept(data, [](const DLTensor& t) { return Tensor::borrow(t).value(); });
    for (std::size_t i = 0; i < 5; ++i) {
      List pairs;
      for (std::size_t j = 0; j < 2 * layers; j += 2)
        pairs.push_back(List{kept.cache[i][j], kept.cache[i][j + 1]});
      prepared[0].args[i] = {i + 2, 2.5, i + 2};
      prepared[1].args[i] = kept.rows[i];
      prepared[2].args[i] = {
          Dict{{"ids", kept.ids[i][0]}, {"mask", kept.ids[i][1]}, {"opts", List{2.5, 7}}}};
      prepared[3].args[i] = {pairs};
    }
  }

  Module plugin;
  Function<Scalars> scalars = plugin.get<Scalars>("scalars").value();
  Function<Tensors> tensors = plugin.get<Tensors>("tensors").value();
  Function<Reordered> reordered = plugin.get<Reordered>("named").value();
  Function<Nested> nested = plugin.get<Nested>("nested").value();
  Function<Shuffled> shuffled = plugin.get<Shuffled>("nested").value();
  Function<KvCache> kv_cache = plugin.get<KvCache>("kv_cache").value();
  ByHand by_hand = *plugin.get<Handle<const ByHand, "bench.ByHand">()>("by_hand").value()().value();
  // For the runtime path: each workload's function, and its sets of arguments.
  struct Prepared {
    DynFunction function;
    std::array<std::vector<Value>, 5> args{};
  } prepared[4] = {{*plugin.get("scalars")},
                   {*plugin.get("tensors")},
                   {*plugin.get("nested")},
                   {*plugin.get("kv_cache")}};
};

[[gnu::always_inline]] inline TabiValue cell(DLTensor& tensor) {
  return {TABI_TENSOR, TABI_READ_ONLY, {.tensor = &tensor}};
}
[[gnu::always_inline]] inline TabiValue cell(TabiList& list, u32 flags = 0) {
  return {TABI_LIST, flags, {.list = &list}};
}
[[gnu::always_inline]] inline void make_null(TabiValue& result) {
  result.kind = TABI_NULL;
  result.flags = 0;
}

[[gnu::cold]] i64 refused(TabiError* error) {
  tabi_release(&error->object);
  return -1;
}

// scalars

i64 direct_scalars(const Engine& engine, i64 n) {
  i64 result;
  return engine.by_hand.direct_scalars(static_cast<i32>(n), 2.5F, n, &result) == 0 ? result : -1;
}

i64 by_hand_scalars(const Engine& engine, i64 n) {
  const TabiValue args[] = {{TABI_INT, 0, {.integer = static_cast<i32>(n)}},
                            {TABI_FLOAT, 0, {.real = 2.5}},
                            {TABI_INT, 0, {.integer = n}}};
  TabiValue result;
  make_null(result);
  if (TabiError* error = engine.by_hand.scalars(nullptr, nullptr, args, 3, &result, 1)) {
    return refused(error);
  }
  return result.as.integer;
}

i64 tabi_scalars(const Engine& engine, i64 n) {
  auto result = engine.scalars(static_cast<i32>(n), 2.5F, n);
  return result ? *result : -1;
}

// tensors

i64 direct_tensors(const Engine& engine, i64 n) {
  i64 shapes[3][2] = {{n, 4}, {n, 4}, {n, 4}};
  const DLTensor a = describe(engine.rows[0], float32, shapes[0]);
  const DLTensor b = describe(engine.rows[1], float32, shapes[1]);
  const DLTensor c = describe(engine.rows[2], float32, shapes[2]);
  return -engine.by_hand.direct_tensors(&a, &b, &c);
}

i64 by_hand_tensors(const Engine& engine, i64 n) {
  i64 shapes[3][2] = {{n, 4}, {n, 4}, {n, 4}};
  DLTensor a = describe(engine.rows[0], float32, shapes[0]);
  DLTensor b = describe(engine.rows[1], float32, shapes[1]);
  DLTensor c = describe(engine.rows[2], float32, shapes[2]);
  const TabiValue args[] = {cell(a), cell(b), cell(c)};
  TabiError* error = engine.by_hand.tensors(nullptr, nullptr, args, 3, nullptr, 0);
  return error == nullptr ? 0 : refused(error);
}

i64 tabi_tensors(const Engine& engine, i64 n) {
  return engine.tensors(Rows(engine.rows[0], n), Rows(engine.rows[1], n), Rows(engine.rows[2], n))
             ? 0
             : -1;
}

i64 tabi_dl_tensors(const Engine& engine, i64 n) {
  i64 shapes[3][2] = {{n, 4}, {n, 4}, {n, 4}};
  const DLTensor a = describe(engine.rows[0], float32, shapes[0]);
  const DLTensor b = describe(engine.rows[1], float32, shapes[1]);
  const DLTensor c = describe(engine.rows[2], float32, shapes[2]);
  return engine.tensors(a, b, c) ? 0 : -1;
}

i64 tabi_reordered(const Engine& engine, i64 n) {
  return engine.reordered(Rows(engine.rows[2], n), Rows(engine.rows[0], n), Rows(engine.rows[1], n))
             ? 0
             : -1;
}

// nested

[[gnu::always_inline]] inline i64 finish_nested(TabiObject* owner, const DLTensor* a, i64 b) {
  const i64 result = a->shape[0] + b;
  tabi_release(owner);
  return result;
}

i64 direct_nested(const Engine& engine, i64 n) {
  i64 shapes[2][2] = {{n, n + 1}, {n, n + 1}};
  const DLTensor ids = describe(engine.ids, int64, shapes[0]);
  const DLTensor mask = describe(engine.mask, int64, shapes[1]);
  TabiTensorObject* a;
  i64 b;
  if (engine.by_hand.direct_nested(&ids, &mask, 2.5F, 7, &a, &b) != 0) return -1;
  return finish_nested(&a->object, &a->tensor, b);
}

i64 by_hand_nested(const Engine& engine, i64 n) {
  i64 shapes[2][2] = {{n, n + 1}, {n, n + 1}};
  DLTensor ids = describe(engine.ids, int64, shapes[0]);
  DLTensor mask = describe(engine.mask, int64, shapes[1]);
  TabiValue opts[] = {{TABI_FLOAT, 0, {.real = 2.5}}, {TABI_INT, 0, {.integer = 7}}};
  TabiList opts_list{opts, 2};
  TabiValue request[] = {cell(ids), cell(mask), cell(opts_list)};
  TabiList request_list{request, 3};
  const TabiValue arg = cell(request_list);

  TabiValue reply[2];
  make_null(reply[0]);
  make_null(reply[1]);
  TabiList reply_list{reply, 2};
  TabiValue result = cell(reply_list, TABI_DESTINATION);
  if (TabiError* error = engine.by_hand.nested(nullptr, nullptr, &arg, 1, &result, 1)) {
    return refused(error);
  }
  return finish_nested(tabi_object_of(reply), reply[0].as.tensor, reply[1].as.integer);
}

i64 tabi_nested(const Engine& engine, i64 n) {
  auto reply =
      engine.nested(Request(Ids(engine.ids, n, n + 1), Ids(engine.mask, n, n + 1), {2.5F, 7}));
  return reply ? get<"a">(*reply).extent(0) + get<"b">(*reply) : -1;
}

i64 tabi_shuffled(const Engine& engine, i64 n) {
  auto reply =
      engine.shuffled(Request(Ids(engine.ids, n, n + 1), Ids(engine.mask, n, n + 1), {2.5F, 7}));
  return reply ? get<"a">(*reply).extent(0) + get<"b">(*reply) : -1;
}

// kv-cache

struct Described {
  void set(const f16* data, i64 n) {
    shape[0] = n;
    shape[1] = 8;
    shape[2] = n + 1;
    shape[3] = 128;
    tensor = describe(data, float16, shape);
  }

  DLTensor tensor;
  i64 shape[4];
};

i64 direct_kv_cache(const Engine& engine, i64 n) {
  if (engine.cache.size() > layers) return -1;
  CacheTensors cache;
  cache.set(engine.cache, n, n + 1);
  return -engine.by_hand.direct_kv_cache(cache.tensors, engine.cache.size());
}

i64 by_hand_kv_cache(const Engine& engine, i64 n) {
  if (engine.cache.size() > layers) return -1;
  struct {
    Described key, value;
    TabiValue pair[2];
    TabiList list;
  } frames[layers];
  TabiValue items[layers];
  auto* frame = frames;
  TabiValue* item = items;
  for (const Layer& layer : engine.cache) {
    frame->key.set(layer.key, n);
    frame->value.set(layer.value, n);
    frame->pair[0] = cell(frame->key.tensor);
    frame->pair[1] = cell(frame->value.tensor);
    frame->list = {frame->pair, 2};
    *item++ = cell(frame++->list);
  }
  TabiList list{items, engine.cache.size()};
  const TabiValue arg = cell(list);
  TabiError* error = engine.by_hand.kv_cache(nullptr, nullptr, &arg, 1, nullptr, 0);
  return error == nullptr ? 0 : refused(error);
}

i64 tabi_kv_cache(const Engine& engine, i64 n) {
  const auto views = [n](const Layer& layer) {
    return std::pair(Heads(layer.key, n, n + 1), Heads(layer.value, n, n + 1));
  };
  return engine.kv_cache(engine.cache | std::views::transform(views)) ? 0 : -1;
}

// The runtime path

template <std::size_t Workload>
i64 runtime(const Engine& engine, i64 n) {
  const Engine::Prepared& prepared = engine.prepared[Workload];
  Result<Value> result = prepared.function.call(prepared.args[set_for(n)]);
  if (!result) return -1;
  if constexpr (Workload == 0) return *result->as<i64>();
  if constexpr (Workload == 2) {
    const Dict reply = *result->as<Dict>();
    return reply["a"].as<Tensor>()->extent(0) + *reply["b"].as<i64>();
  }
  return 0;
}

}  // namespace

void add_own_variants(Suite& suite) {
  const char* library = "libbench_callees.so";
  const auto engine =
      std::make_shared<Engine>(suite.data, Module::load(suite.path(library)).value());
  u64* sum = suite.symbol<u64*()>(library, "checksum_address")();
  suite.add<direct_scalars>("scalars", "direct", engine, sum);
  suite.add<by_hand_scalars>("scalars", "by hand", engine, sum);
  suite.add<tabi_scalars>("scalars", "tabi", engine, sum);
  suite.add<runtime<0>>("scalars", "tabi, runtime path", engine, sum);
  suite.add<direct_tensors>("tensors", "direct", engine, sum);
  suite.add<by_hand_tensors>("tensors", "by hand", engine, sum);
  suite.add<tabi_tensors>("tensors", "tabi", engine, sum);
  suite.add<tabi_dl_tensors>("tensors", "tabi, from DLTensors", engine, sum);
  suite.add<tabi_reordered>("tensors", "tabi, names in another order", engine, sum);
  suite.add<runtime<1>>("tensors", "tabi, runtime path", engine, sum);
  suite.add<direct_nested>("nested", "direct", engine, sum);
  suite.add<by_hand_nested>("nested", "by hand", engine, sum);
  suite.add<tabi_nested>("nested", "tabi", engine, sum);
  suite.add<tabi_shuffled>("nested", "tabi, names in another order", engine, sum);
  suite.add<runtime<2>>("nested", "tabi, runtime path", engine, sum);
  suite.add<direct_kv_cache>("kv-cache", "direct", engine, sum);
  suite.add<by_hand_kv_cache>("kv-cache", "by hand", engine, sum);
  suite.add<tabi_kv_cache>("kv-cache", "tabi", engine, sum);
  suite.add<runtime<3>>("kv-cache", "tabi, runtime path", engine, sum);
}

}  // namespace bench
