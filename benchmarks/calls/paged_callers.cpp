// Paged attention's callers. The queries are a slice of a wider projection.

#include <tabi/tabi.hpp>

#include "harness.hpp"
#include "paged.hpp"

namespace bench::paged {
namespace {

struct Engine : Data {
  Function<Call> typed;
  Direct* direct;
  // Of the model, which the caller does not know while compiling.
  i64 heads = 32, kv_heads = 8, head = 128, page = 16, pages = 100;
};

template <class Send>
[[gnu::always_inline]] inline bool with_tensors(const Engine& e, i64 n, Send send) {
  constexpr DLDataType int32{kDLInt, 32, 1};
  i64 out[] = {n, e.heads, e.head};
  i64 q[] = {n, e.heads, e.head};
  i64 steps[] = {3 * e.heads * e.head, e.head, 1};
  i64 k[] = {e.pages, e.kv_heads, e.head / 8, e.page, 8};
  i64 v[] = {e.pages, e.kv_heads, e.head, e.page};
  i64 table[] = {n, n + 1};
  i64 lengths[] = {n};
  i64 slopes[] = {e.heads};
  return send(describe(e.cache[0].key, float16, out), describe(e.cache[1].key, float16, q, steps),
              describe(e.cache[2].key, float16, k), describe(e.cache[2].value, float16, v),
              describe(e.ids, int32, table), describe(e.mask, int32, lengths),
              describe(e.rows[0], float32, slopes));
}

i64 direct(const Engine& e, i64 n) {
  const auto send = [&](const DLTensor& out, const DLTensor& q, const DLTensor& k,
                        const DLTensor& v, const DLTensor& table, const DLTensor& lengths,
                        const DLTensor& slopes) __attribute__((always_inline)) {
    return e.direct(&out, &q, &k, &v, &table, &lengths, 2.5F, n, &slopes) == 0;
  };
  return with_tensors(e, n, send) ? 0 : -1;
}

i64 from_tensors(const Engine& e, i64 n) {
  const auto send = [&](const DLTensor& out, const DLTensor& q, const DLTensor& k,
                        const DLTensor& v, const DLTensor& table, const DLTensor& lengths,
                        const DLTensor& slopes) __attribute__((always_inline)) {
    return static_cast<bool>(e.typed(out, q, k, v, table, lengths, 2.5F, n, slopes));
  };
  return with_tensors(e, n, send) ? 0 : -1;
}

i64 from_views(const Engine& e, i64 n) {
  return e.typed(Output(const_cast<f16*>(e.cache[0].key), n, e.heads, e.head),
                 Queries(e.cache[1].key, {n, e.heads, e.head}, {3 * e.heads * e.head, e.head, 1}),
                 Keys(e.cache[2].key, e.pages, e.kv_heads, e.head / 8, e.page),
                 Values(e.cache[2].value, e.pages, e.kv_heads, e.head, e.page),
                 Table(reinterpret_cast<const i32*>(e.ids), n, n + 1),
                 Lengths(reinterpret_cast<const i32*>(e.mask), n), 2.5F, n,
                 Slopes(e.rows[0], e.heads))
             ? 0
             : -1;
}

}  // namespace
}  // namespace bench::paged

void bench::add_paged_variants(Suite& suite) {
  using namespace paged;
  const char* library = "libbench_callees.so";
  const auto engine = std::make_shared<Engine>(Engine{
      suite.data, Module::load(suite.path(library)).value().get<Call>("paged_attention").value(),
      suite.symbol<Direct>(library, "direct_paged_attention")});
  u64* sum = suite.symbol<u64*()>(library, "checksum_address")();
  suite.add<direct>("paged", "direct", engine, sum);
  suite.add<from_views>("paged", "tabi", engine, sum);
  suite.add<from_tensors>("paged", "tabi, from DLTensors", engine, sum);
}
