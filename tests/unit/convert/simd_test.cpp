// One instruction set against the fallback, or the host's run of the device's cast against its own.
// It needs only the standard library, so that it can be built for another processor.

#include <cmath>
#include <cstdio>
#include <limits>
#include <string_view>
#include <tabi/interop/cuda/device_cast.hpp>

#include "cases.hpp"

namespace test {
namespace {

using detail::Isa;
using Types = std::pair<DType, DType>;

constexpr Types vector_pairs[] = {{dtype_of<f32>, dtype_of<f16>},  {dtype_of<f16>, dtype_of<f32>},
                                  {dtype_of<f32>, dtype_of<bf16>}, {dtype_of<bf16>, dtype_of<f32>},
                                  {dtype_of<f64>, dtype_of<f32>},  {dtype_of<i64>, dtype_of<i32>},
                                  {dtype_of<u8>, dtype_of<f32>}};

int checks = 0;
int failures = 0;

void check(bool holds, const char* what, Types types, i64 number) {
  ++checks;
  if (holds || ++failures > 20) return;
  detail::Text text;
  text << what << ", " << detail::DTypeText{types.first} << " to "
       << detail::DTypeText{types.second} << ", case " << number;
  std::printf("FAILED: %.*s\n", static_cast<int>(text.view().size()), text.view().data());
}

detail::CastRun kernel(Isa isa, Types types) {
  return detail::kernels_for(isa, types.first, types.second).cast;
}

// Every value of a narrow type. Of the others, each exponent with ties and their neighbours.
std::vector<u8> edges(Random& random, DType dtype) {
  constexpr i64 count = 1 << 16;
  std::vector<u8> bytes = random.bytes(count * dtype.bits / 8);
  for (i64 i = 0; i < count; ++i) {
    // At least as low as the lowest bit that a subnormal of the target keeps.
    const u64 tie = u64{1} << (dtype.bits == 32 ? 12 + random.below(5) : 28 + random.below(20));
    const u64 noise = random.below(2) == 0 ? tie + (random.next() & (2 * tie)) : 0;
    const u64 value = (static_cast<u64>(i) << (dtype.bits > 16 ? dtype.bits - 16 : 0)) +
                      (dtype.bits > 16 ? noise + static_cast<u64>(random.below(3) - 1) : 0);
    detail::store_bits(bytes.data(), i * dtype.bits, dtype.bits, value);
  }
  return bytes;
}

void test_values(Random& random, Isa isa, Types types) {
  const auto [from, to] = types;
  Scattered source(random, from, {1 << 16}, {});
  const std::vector<u8> values = edges(random, from);
  auto* data = static_cast<u8*>(detail::address_of(source.dl));
  std::copy(values.begin(), values.end(), data);
  Outcome expected = plain_cast(source, to);
  std::vector<u8> found(expected.bytes.size());
  const bool exact = kernel(isa, types)(data, {found.data()}, 1 << 16);
  check(exact == (expected.refused < 0) &&
            same_values(found.data(), expected.bytes.data(), to, 1 << 16),
        "values", types, 0);
  kernel(Isa::portable, types)(data, {expected.bytes.data()}, 1 << 16);
  check(found == expected.bytes, "bits", types, 0);
}

// The bytes around the target must stay as they are.
void test_lengths(Random& random, Isa isa, Types types) {
  for (i64 count = 0; count <= 70; ++count) {
    for (i64 shift = 0; shift < 8; ++shift) {
      const std::vector<u8> source = random.bytes(shift + (count * types.first.bits / 8));
      std::vector<u8> found = random.bytes(128 + (count * types.second.bits / 8));
      std::vector<u8> expected = found;
      const i64 start = random.below(64);
      const bool exact = kernel(isa, types)(source.data() + shift, {found.data() + start}, count);
      check(exact == kernel(Isa::portable, types)(source.data() + shift, {expected.data() + start},
                                                  count) &&
                found == expected,
            "length", types, count);
    }
  }
}

void test_range(Isa isa) {
  const Types types{dtype_of<i64>, dtype_of<i32>};
  constexpr i64 limit = i64{1} << 31;
  for (const i64 value :
       {limit - 1, -limit, limit, -limit - 1, 2 * limit, -2 * limit, INT64_MIN, INT64_MAX}) {
    for (i64 at = 0; at < 37; ++at) {
      i64 source[37] = {-1, 1};
      u8 target[37 * 4];
      source[at] = value;
      const bool exact = kernel(isa, types)(reinterpret_cast<const u8*>(source), {target}, 37);
      check(exact == (value >= -limit && value < limit), "range", types, at);
    }
  }
}

// The float just below `limit` is the greatest that a To takes. Infinity and NaN pass as they are.
template <class From, class To>
void test_overflow(Isa isa, From limit) {
  const Types types{dtype_of<From>, dtype_of<To>};
  using Limits = std::numeric_limits<From>;
  for (const From value : {std::nextafter(limit, From{0}), limit, -limit, Limits::max(),
                           -Limits::infinity(), Limits::quiet_NaN()}) {
    for (i64 at = 0; at < 37; ++at) {
      From source[37] = {-1, 1};
      u8 target[37 * 4];
      source[at] = value;
      const bool exact = kernel(isa, types)(reinterpret_cast<const u8*>(source), {target}, 37);
      check(exact == !(std::isfinite(value) && std::abs(value) >= limit), "overflow", types, at);
    }
  }
}

struct Layout {
  std::vector<i64> shape;
  std::vector<i64> strides;
};

// Axes in any order, some sliced, reversed or broadcast.
Layout any_layout(Random& random) {
  Layout layout;
  std::vector<std::size_t> order;
  i64 room = 1500;
  for (i64 rank = random.below(5); rank > 0; --rank) {
    layout.shape.push_back(
        1 + random.below(random.below(2) == 0 ? std::min<i64>(4, room) : std::min<i64>(70, room)));
    room /= layout.shape.back();
    order.insert(order.begin() + (random.below(2) * random.below(std::ssize(order) + 1)),
                 order.size());
  }
  layout.strides.resize(order.size());
  i64 stride = 1;
  for (const std::size_t axis : order) {
    constexpr i64 factors[] = {1, 1, 1, 1, 1, 1, 2, 3, -1, 0};
    const i64 factor = factors[random.below(10)];
    layout.strides[axis] = stride * factor;
    stride = (stride * layout.shape[axis] * std::max<i64>(factor, 1)) + (random.below(4) / 3);
  }
  return layout;
}

// Each takes a way of its own, over more than one tile.
std::vector<Layout> large_layouts() {
  return {{{70, 301}, {1, 71}}, {{272, 64}, {1, 272}},  {{9, 1100}, {1, 9}},
          {{3, 3001}, {1, 3}},  {{3001, 3}, {1, 3001}}, {{2, 4200}, {8500, 2}},
          {{3, 131}, {140, 1}}, {{70, 35}, {1, 0}},     {{5, 67}, {0, 1}},
          {{4200}, {-1}},       {{1500, 3}, {4, 1}},    {{3, 2, 300}, {1, 1000, 3}},
          {{3, 11072}, {1, 3}}, {{200, 192}, {1, 200}}, {{17001}, {1}},
          {{3, 301}, {1, 0}}};
}

void test_layout(Random& random, Isa isa, Types types, const Layout& layout, i64 number) {
  const Scattered source(random, types.first, layout.shape, layout.strides);
  const i64 count = detail::element_count(source.dl);
  if (detail::may_refuse(types.first, types.second)) source.tame(random, 1 + count);
  const Outcome expected = plain_cast(source, types.second);
  const std::pair<detail::Tuning, int> ways[] = {
      {{isa, 0, false}, 0}, {{isa, 0, false}, 1}, {{isa, number % 2 * INT64_MAX, true}, 1}};
  for (const auto& [tuning, skewed] : ways) {
    std::vector<u8> found(expected.bytes.size() + 192);
    const auto address = static_cast<i64>(reinterpret_cast<std::uintptr_t>(found.data()) % 64);
    const i64 start = 64 - address + (skewed * random.below(16) * (random.below(8) == 0 ? 1 : 4));
    DLTensor target = detail::blank_tensor(detail::cpu(), types.second, layout.shape);
    target.data = found.data() + start;

    detail::cast(source.dl, 0, target, false, tuning);
    check(same_values(found.data() + start, expected.bytes.data(), types.second, count), "gather",
          types, number);
    check(detail::cast(source.dl, 0, target, true, tuning).index == expected.refused, "index",
          types, number);
    found.erase(found.begin() + start, found.begin() + start + std::ssize(expected.bytes));
    check(found == std::vector<u8>(192), "bounds", types, number);
  }
}

void test_isa(Random& random, Isa isa) {
  std::vector<Types> pairs;
  for (const Types& types : vector_pairs) {
    test_values(random, isa, types);
    if (isa != Isa::portable) test_lengths(random, isa, types);
    pairs.push_back(types);
  }
  test_range(isa);
  test_overflow<f32, f16>(isa, 65520);
  test_overflow<f32, bf16>(isa, 0x1.ffp127F);
  test_overflow<f64, f32>(isa, 0x1.ffffffp127);
  for (const int bits : {8, 16, 24, 32, 64})
    pairs.emplace_back(DType(kDLInt, bits), DType(kDLInt, bits));
  pairs.emplace_back(dtype_of<c128>, dtype_of<c128>);
  pairs.emplace_back(dtype_of<i16>, dtype_of<u8>);
  pairs.emplace_back(dtype_of<i8>, dtype_of<i4>);
  for (const Types& types : pairs) {
    i64 number = 0;
    for (const Layout& layout : large_layouts()) test_layout(random, isa, types, layout, number++);
    while (number < 60) test_layout(random, isa, types, any_layout(random), number++);
  }
}

void test_device_cast(Random& random, Types types, i64 number) {
  const Layout layout = number == 0 ? Layout{{1021}, {1}} : any_layout(random);
  const Scattered source(random, types.first, layout.shape, layout.strides);
  const i64 count = detail::element_count(source.dl);
  if (number != 0) source.tame(random, 1 + count);
  const Outcome expected = plain_cast(source, types.second);
  check(expected.refused < 0 || detail::may_refuse(types.first, types.second), "may_refuse", types,
        number);

  std::vector<u8> found = random.bytes(std::ssize(expected.bytes));
  DLTensor target = detail::blank_tensor(detail::cpu(), types.second, layout.shape);
  target.data = found.data();
  const detail::DeviceCast cast(source.dl, target);
  i64 refused = -1;
  for (i64 task = cast.tasks(); task-- > 0;) {
    if (const i64 index = cast.run(task); index >= 0) refused = index;
  }
  check(refused == expected.refused && found == expected.bytes, "device cast", types, number);
}

}  // namespace
}  // namespace test

int main(int argc, char** argv) {
  using namespace test;
  const std::string_view name = argc == 2 ? argv[1] : "";
  const std::string_view names[] = {"portable", "avx2", "avx512", "neon"};
  const auto* found = std::find(std::begin(names), std::end(names), name);
  Random random;
  if (name == "device_cast") {
    for (const DType from : every_dtype()) {
      for (const DType to : every_dtype()) {
        for (const i64 number : {0, 1}) test_device_cast(random, {from, to}, number);
      }
    }
  } else if (found != std::end(names)) {
    const auto isa = static_cast<Isa>(found - names);
    const Isa best = detail::best_isa();
    if (isa != Isa::portable && isa != best && (isa != Isa::avx2 || best != Isa::avx512)) {
      std::printf("skipped: %s, which this processor or compiler lacks\n", argv[1]);
      return 77;
    }
    test_isa(random, isa);
  } else {
    std::printf("usage: simd_test portable | avx2 | avx512 | neon | device_cast\n");
    return 2;
  }
  std::printf("%d of %d checks failed\n", failures, checks);
  return failures == 0 ? 0 : 1;
}
