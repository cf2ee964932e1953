#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <tabi/impl/convert/cast.hpp>

#include "support/tagging_allocator.hpp"

namespace test::copy_test {
namespace {

using Floats = std::vector<f32>;
using Bytes = std::vector<u8>;
using Numbers = std::vector<i64>;

// A view whose axes lie in any order, and may have gaps or run backwards.
struct Layout {
  Layout(const Numbers& shape, std::mt19937& random) : strides(shape.size()) {
    std::vector<std::size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2 == 0) std::shuffle(order.begin(), order.end(), random);
    i64 step = random() % 4 == 0 ? 2 : 1;
    for (const std::size_t axis : order) {
      strides[axis] = random() % 6 == 0 ? -step : step;
      if (strides[axis] < 0) first += step * (shape[axis] - 1);
      step = (step * shape[axis]) + (random() % 3 == 0 ? 1 : 0);
    }
    room = step;
  }

  // Of an element, from the first.
  i64 offset(const Numbers& shape, i64 index) const {
    i64 at = 0;
    for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
      at += index % shape[axis] * strides[axis];
    return at;
  }

  Numbers strides;
  i64 first = 0;
  i64 room = 0;
};

// Holds `run(from, to)` to a copy of one element at a time, in memory that the two may share.
template <class Run>
void check_copy(Numbers shape, DType dtype, Layout a, Layout b, i64 apart, const Run& run) {
  const i64 bits = dtype.bits;
  const i64 from = ((a.first * bits) + 7) / 8;
  const i64 to = (((b.first + apart) * bits) + 7) / 8;
  Bytes memory(static_cast<std::size_t>(((a.room + b.room + apart) * bits / 8) + 4));
  std::minstd_rand random(1);
  for (u8& byte : memory) byte = static_cast<u8>(random() >> 8U);
  const int rank = static_cast<int>(shape.size());
  const DLTensor source{memory.data() + from, {kDLCPU, 0},      rank, dtype.dl(),
                        shape.data(),         a.strides.data(), 0};
  const DLTensor target{memory.data(),    {kDLCPU, 0},         rank, dtype.dl(), shape.data(),
                        b.strides.data(), static_cast<u64>(to)};
  Bytes expected = memory;
  for (i64 i = 0; i < detail::element_count(source); ++i) {
    const i64 in = (8 * from) + (a.offset(shape, i) * bits);
    const i64 out = (8 * to) + (b.offset(shape, i) * bits);
    if (bits % 8 == 0) {
      std::memcpy(expected.data() + (out / 8), memory.data() + (in / 8), dtype.bits / 8U);
    } else {
      detail::store_bits(expected.data(), out, dtype.bits,
                         detail::load_bits(memory.data(), in, dtype.bits));
    }
  }
  run(source, target);
  CAPTURE(shape, a.strides, b.strides, bits, apart);
  REQUIRE((memory == expected));
}

const DType types[] = {dtype_of<u8>,  dtype_of<f16>,      dtype_of<f32>,
                       dtype_of<f64>, dtype_of<c128>,     dtype_of<Int<24>>,
                       dtype_of<i4>,  dtype_of<f4e2m1fn>, dtype_of<f6e2m3fn>};

}  // namespace

TEST_CASE("copy moves each element's bits and no others, whatever the strides and the overlap") {
  std::mt19937 random(1);
  for (int run = 0; run < 3000; ++run) {
    Numbers shape(random() % 4);
    for (i64& extent : shape) extent = 1 + static_cast<i64>(random() % (shape.size() < 3 ? 40 : 6));
    const Layout a(shape, random);
    const Layout b = run % 4 == 0 ? a : Layout(shape, random);
    const i64 apart = run % 3 == 0 ? a.room + 8 : static_cast<i64>(random() % 4);
    const DType dtype = types[random() % std::size(types)];
    check_copy(shape, dtype, a, b, apart, [](const DLTensor& from, const DLTensor& to) {
      REQUIRE(outcome(copy(from, to)) == "ok");
    });
  }
}

TEST_CASE("the kernels for large copies leave the gaps between a target's rows alone") {
  std::mt19937 random(2);
  for (std::size_t run = 0; run < 40; ++run) {
    const Numbers shape{2, run % 2 == 0 ? 3 : 35, 300};
    Layout a(shape, random);
    if (run % 7 == 0) a.strides[2] = 0;
    Layout b = a;
    const i64 row = run % 3 == 0 ? 320 : 301;
    b.strides = {(shape[1] * row) + 5, run % 5 == 0 ? -row : row, 1};
    b.first = shape[1] * row;
    b.room = 4 * b.strides[0];
    check_copy(shape, types[run / 2 % 4], a, b, a.room,
               [](const DLTensor& from, const DLTensor& to) {
                 detail::cast(from, 0, to, false, {.stream_from = 0, .fetches_rows = false});
               });
  }
}

TEST_CASE("copy takes views, owners, tensors and parameters, and allocates nothing") {
  const Floats x{1, 2, 3, 4, 5, 6};
  const Ndarray<f32, Dyn, Dyn, Strided> turned(x.data(), {3, 2}, {1, 3});
  const auto owned = empty<Ndarray<f32, Dyn, 2>>(3);
  const Tensor tensor = Tensor::empty(dtype_of<f32>, {3, 2}).value();
  const Tensor left = tensor.select(1, 0).value();
  const Tensor right = tensor.select(1, 1).value();
  Sample sample({3, 2});
  Floats y(6);
  const Ndarray<f32, 3, 2, Writable> view(y.data());
  const Allocations allocations;
  const bool copied = copy(turned, owned) && copy(owned, tensor) && copy(left, right) &&
                      copy(tensor, sample.dl) && copy(sample.dl, view) && copy(view, view);
  const std::size_t count = allocations.count();
  CHECK((copied && count == 0));
  CHECK(values_of(owned) == Floats{1, 4, 2, 5, 3, 6});
  CHECK(y == Floats{1, 1, 2, 2, 3, 3});

  const auto same = make_function(
      [](Named<"x", Ndarray<f32, N>> in, Out<Ndarray<f32, N>> out) { return copy(in, out); });
  CHECK(values_of(same(x).value()) == x);

  Sample one({3, 2});
  REQUIRE(copy(one.with_strides({0, 1}), view));
  CHECK(y == Floats{0, 1, 0, 1, 0, 1});
  Sample none({0, 2});
  none.dl.data = nullptr;
  CHECK(copy(none.dl, none.dl));
}

TEST_CASE("copy and std::copy can both be in scope") {
  using namespace std;
  const Tensor from[] = {tensor_of<f32>({1}, {7})};
  vector<Tensor> same(1);
  copy(begin(from), end(from), same.begin());
  const Tensor to = tensor_of<f32>({1}, {0});
  CHECK((copy(same[0], to) && copy(Context{}, to, to) && *static_cast<f32*>(to.data()) == 7));
}

TEST_CASE("copy refuses a target that does not suit, and leaves it as it was") {
  const Tensor x = tensor_of<f32>({2}, {8, 9});
  const auto refusal = [](const Result<void>& result, ErrorCode code) {
    CHECK(result.error().code() == code);
    return outcome(result);
  };
  Sample y({2});
  CHECK(refusal(copy(x, Sample({2, 1}).dl), ErrorCode::shape) ==
        "copy: the shapes must be equal; the source is f32[2], and the target is f32[2,1]");
  CHECK(refusal(copy(x, Sample({2}, dtype_of<i32>).dl), ErrorCode::type).ends_with("is i32[2]"));
  CHECK(refusal(copy(x, Tensor::borrow(y.dl)->read_only()), ErrorCode::access)
            .starts_with("copy: the target must be writable"));
  CHECK(refusal(copy(x, y.with_strides({0})), ErrorCode::layout) ==
        "copy: the target must not overlap itself, found strides [0] in f32[2]");
  CHECK(refusal(copy(Tensor(), x), ErrorCode::type).starts_with("copy: both must be arrays"));
  CHECK(refusal(copy(Owned<Ndarray<f32, 2>>(), x), ErrorCode::type).starts_with("copy: both"));
  CHECK(refusal(copy(x, Ndarray<f32, 2, Writable>()), ErrorCode::malformed)
            .starts_with("copy: the target: tensor: data must not be null"));
  CHECK(y.data[0] == 0);

  Sample nibbles({2}, dtype_of<i4>);
  DLManagedTensorVersioned padded{{1, 1}, nullptr, nullptr, detail::dlpack_padded, nibbles.dl};
  CHECK(copy(Tensor::adopt(&padded).value(), nibbles.dl).error().code() == ErrorCode::layout);
}

TEST_CASE("on a device, copy goes through the context's allocator") {
  const TaggingAllocator allocator;
  int stream = 0;
  const Context context{.stream = &stream, .allocator = &allocator};
  Sample x({2, 2});
  REQUIRE(copy(context, tensor_of<f32>({2, 2}, {1, 2, 3, 4}), x.on(cuda0)));
  CHECK(allocator.last_stream == nullptr);
  const DLTensor dense = x.dl;
  REQUIRE(copy(context, dense, x.with_strides({1, 2})));
  CHECK(Floats(x.data, x.data + 4) == Floats{1, 3, 2, 4});
  CHECK(allocator.last_stream == &stream);
  CHECK(outcome(copy(dense, Sample({2, 2}).dl)) ==
        "copy: copying from cuda:0 to cpu:0 needs an allocator in the Context");
}

TEST_CASE("the manual's copy") {
  const Tensor cache = tensor_of<f32>({2, 3}, {1, 2, 3, 4, 5, 6});
#include <snippets/tensors.copy.inc>
  CHECK(values_of(as<Ndarray<f32, 6>>(flat).value()) == Floats{2, 3, 3, 5, 6, 6});
}

}  // namespace test::copy_test
