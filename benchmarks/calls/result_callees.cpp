// The callees that give something back, with tabi and as direct C calls.

#include "results.hpp"

namespace bench {
namespace {

f32 sum_of_three(Rows a, Rows b, Rows c) { return a(0, 0) + b(0, 0) + c(0, 0); }

Owned<Column> returned(Rows x) {
  auto y = empty<Column>(x.extent(0));
  y(0) = x(x.extent(0) - 1, 0);
  return y;
}

void out(Rows x, Out<Column> y) { y(0) = x(x.extent(0) - 1, 0); }

[[gnu::always_inline]] inline void decode(Past past, Out<Present> present) {
  u64 sum = 0;
  for (std::size_t i = 0; i < past.size(); ++i) {
    const auto [key, value] = past[i];
    const auto [new_key, new_value] = present[i];
    sum += digest(key.data(), key.extent(2)) + digest(new_key.data(), new_key.extent(0)) +
           digest(value.data(), value.extent(2)) + digest(new_value.data(), new_value.extent(0));
  }
  checksum += sum;
}

struct Managed {
  DLManagedTensorVersioned managed;
  i64 shape;
  i64 stride;
};

}  // namespace

TABI_EXPORT(sum_of_three);
TABI_EXPORT(returned);
TABI_EXPORT(out);
TABI_EXPORT(decode);

extern "C" int direct_sum(const DLTensor* a, const DLTensor* b, const DLTensor* c, f32* sum) {
  return sum_body(a, b, c, sum) ? 0 : 1;
}

extern "C" DLManagedTensorVersioned* direct_result(const DLTensor* x) {
  if (!is_rows(x)) return nullptr;
  const i64 size = x->shape[0];
  auto* made = static_cast<Managed*>(
      std::malloc(sizeof(Managed) + 63 + (static_cast<std::size_t>(size) * sizeof(f32))));
  if (made == nullptr) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* data = reinterpret_cast<void*>((reinterpret_cast<std::uintptr_t>(made + 1) + 63) &
                                       ~std::uintptr_t{63});
  *made = {{{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
            nullptr,
            [](DLManagedTensorVersioned* self) { std::free(self); },
            0,
            {data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &made->shape, &made->stride, 0}},
           size,
           1};
  write_column(x, data);
  return &made->managed;
}

extern "C" int direct_out(const DLTensor* x, const DLTensor* y) { return out_body(x, y) ? 0 : 1; }

extern "C" int direct_decode(const DLTensor* past, const DLTensor* present,
                             std::size_t layer_count) {
  const auto in = [](const DLTensor* all) { return [all](std::size_t i) { return all + i; }; };
  return decode_body(in(past), in(present), 2 * layer_count) ? 0 : 1;
}

}  // namespace bench
