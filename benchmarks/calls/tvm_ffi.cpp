// tvm-ffi as a peer, and as an engine behind tabi's adapter.

#include <tvm/ffi/container/tuple.h>

#include <tabi/engines/tvm_ffi.hpp>

#include "harness.hpp"

namespace bench {
namespace {

namespace ffi = tvm::ffi;

struct Borrowing {
  static void AllocData(DLTensor* t, const void* data) { t->data = const_cast<void*>(data); }
  static void FreeData(DLTensor* /*t*/) {}
};

ffi::Tensor wrap(const DLTensor& t) {
  return ffi::Tensor::FromNDAlloc(Borrowing(), {t.shape, static_cast<std::size_t>(t.ndim)}, t.dtype,
                                  t.device, t.data);
}

struct Peer : Data {
  Peer(const Data& data, const std::string& path)
      : Data(data),
        module(ffi::Module::LoadFromFile(path)),
        kept(data, wrap),
        adapter(load_tvm_ffi(path).value()) {}

  ffi::Function get(const char* name) const { return module->GetFunction(name).value(); }

  ffi::Module module;
  Kept<ffi::Tensor> kept;
  Module adapter;
  ffi::Function scalars = get("scalars"), raw = get("raw"), views = get("views"),
                objects = get("objects"), nested = get("nested"), kv_cache = get("kv_cache"),
                sum = get("sum"), result = get("result"), out = get("out"),
                decode = get("get_decode")().cast<ffi::Function>();
  ffi::String key_a = "a", key_b = "b", key_ids = "ids", key_mask = "mask", key_opts = "opts";
  Function<Tensors> adapted_views = adapter.get<Tensors>("views").value();
  Function<Tensors> adapted_objects = adapter.get<Tensors>("objects").value();
};

template <auto Trip>
i64 catching(const Peer& peer, i64 n) {
  try {
    return Trip(peer, n);
  } catch (const ffi::Error&) {
    return -1;
  }
}

i64 scalars(const Peer& peer, i64 n) {
  return peer.scalars(static_cast<i32>(n), 2.5F, n).cast<i64>();
}

// A TensorView needs strides, and a raw DLTensor does not.
template <class As, ffi::Function Peer::* Callee>
i64 tensors(const Peer& peer, i64 n) {
  i64 shapes[3][2] = {{n, 4}, {n, 4}, {n, 4}};
  static constinit i64 strides[] = {4, 1};
  i64* steps = std::is_pointer_v<As> ? nullptr : strides;
  DLTensor a = describe(peer.rows[0], float32, shapes[0], steps);
  DLTensor b = describe(peer.rows[1], float32, shapes[1], steps);
  DLTensor c = describe(peer.rows[2], float32, shapes[2], steps);
  if constexpr (std::is_same_v<As, ffi::Tensor>) {
    (peer.*Callee)(wrap(a), wrap(b), wrap(c));
  } else {
    (peer.*Callee)(As(&a), As(&b), As(&c));
  }
  return 0;
}

template <Function<Tensors> Peer::* Callee>
i64 adapted(const Peer& peer, i64 n) {
  return (peer.*Callee)(Rows(peer.rows[0], n), Rows(peer.rows[1], n), Rows(peer.rows[2], n)) ? 0
                                                                                             : -1;
}

i64 nested(const Peer& peer, i64 n) {
  using Map = ffi::Map<ffi::String, ffi::Any>;
  const std::vector<ffi::Tensor>& ids = peer.kept.ids[set_for(n)];
  const Map request{{peer.key_ids, ids[0]},
                    {peer.key_mask, ids[1]},
                    {peer.key_opts, ffi::Tuple<f32, i32>(2.5F, 7)}};
  const Map reply = peer.nested(request).cast<Map>();
  return reply[peer.key_a].cast<ffi::Tensor>().size(0) + reply[peer.key_b].cast<i64>();
}

i64 kv_cache(const Peer& peer, i64 n) {
  const std::vector<ffi::Tensor>& tensors = peer.kept.cache[set_for(n)];
  ffi::Array<ffi::Tuple<ffi::Tensor, ffi::Tensor>> cache;
  cache.reserve(std::ssize(tensors) / 2);
  for (std::size_t i = 0; i < tensors.size(); i += 2)
    cache.emplace_back(ffi::Tuple<ffi::Tensor, ffi::Tensor>(tensors[i], tensors[i + 1]));
  peer.kv_cache(cache);
  return 0;
}

i64 sum_of_three(const Peer& peer, i64 n) {
  i64 shapes[3][2] = {{n, 4}, {n, 4}, {n, 4}};
  DLTensor a = describe(peer.rows[0], float32, shapes[0]);
  DLTensor b = describe(peer.rows[1], float32, shapes[1]);
  DLTensor c = describe(peer.rows[2], float32, shapes[2]);
  // Packed here, since GCC would leave out of line the packing that it shared with `tensors`.
  const ffi::AnyView args[] = {&a, &b, &c};
  ffi::Any sum;
  peer.sum.CallPacked(args, 3, &sum);
  return static_cast<i64>(sum.cast<f32>());
}

i64 result(const Peer& peer, i64 n) {
  i64 shape[] = {n, 4};
  DLTensor x = describe(peer.rows[0], float32, shape);
  return last_of(peer.result(&x).cast<ffi::Tensor>().data_ptr(), 1);
}

i64 out(const Peer& peer, i64 n) {
  i64 shape[] = {n, 4};
  i64 size[] = {n};
  DLTensor x = describe(peer.rows[0], float32, shape);
  DLTensor y = describe(peer.column, float32, size);
  peer.out(&x, &y);
  return last_of(peer.column, 1);
}

i64 decode(const Peer& peer, i64 n) {
  CacheTensors past;
  CacheTensors present;
  past.set(peer.steps[0].past, n, n);
  present.set(peer.steps[0].present, n, n + 1);
  ffi::AnyView args[4 * layers];
  for (std::size_t i = 0; i < 2 * layers; ++i) {
    args[i] = &past.tensors[i];
    args[(2 * layers) + i] = &present.tensors[i];
  }
  ffi::Any none;
  peer.decode.CallPacked(args, 4 * layers, &none);
  return 0;
}

}  // namespace
}  // namespace bench

void add_variants(bench::Suite& suite) {
  using namespace bench;
  const char* library = "libbench_tvm_ffi_callees.so";
  const auto peer = std::make_shared<Peer>(suite.data, suite.path(library));
  u64* sum = suite.symbol<u64*()>(library, "checksum_address")();
  suite.add<scalars>("scalars", "tvm-ffi", peer);
  suite.add<catching<tensors<ffi::TensorView, &Peer::views>>>("tensors", "tvm-ffi, TensorView",
                                                              peer, sum);
  suite.add<catching<tensors<DLTensor*, &Peer::raw>>>("tensors", "tvm-ffi, DLTensor*", peer, sum);
  suite.add<catching<nested>>("nested", "tvm-ffi, kept tensors", peer, sum);
  suite.add<catching<kv_cache>>("kv-cache", "tvm-ffi, kept tensors", peer, sum);
  suite.add<catching<sum_of_three>>("sum", "tvm-ffi, DLTensor*", peer);
  suite.add<catching<result>>("result", "tvm-ffi, DLTensor*", peer);
  suite.add<catching<out>>("out", "tvm-ffi, DLTensor*", peer);
  suite.add<catching<decode>>("decode", "tvm-ffi, DLTensor*", peer, sum);

  suite.add<catching<tensors<ffi::TensorView, &Peer::views>>>("tvm-ffi views", "by hand", peer,
                                                              sum);
  suite.add<catching<tensors<ffi::Tensor, &Peer::views>>>("tvm-ffi views", "as in its samples",
                                                          peer, sum);
  suite.add<adapted<&Peer::adapted_views>>("tvm-ffi views", "tabi's adapter", peer, sum);
  suite.add<catching<tensors<ffi::Tensor, &Peer::objects>>>(
      "tvm-ffi owned", "by hand, as in its samples", peer, sum);
  suite.add<adapted<&Peer::adapted_objects>>("tvm-ffi owned", "tabi's adapter", peer, sum);
}
