#include "support/tagging_allocator.hpp"

namespace test::batch_test {
namespace {

using Floats = std::vector<f32>;

Floats elements(const Tensor& tensor) {
  const Tensor dense = stack({tensor}).value();
  const auto* data = static_cast<const f32*>(dense.data());
  return {data, data + dense.size()};
}

DLTensor tagged(DLTensor t, DLDeviceType device) { return t.device = {device, 0}, t; }

std::vector<i64> shape_of(const Tensor& tensor) {
  return {tensor.shape().begin(), tensor.shape().end()};
}

}  // namespace

TEST_CASE("select and slice are views that share the owner") {
  Sample x({2, 3});
  int deletions = 0;
  Tensor row;
  {
    const Tensor whole = counted(x.dl, deletions);
    CHECK(elements(whole.select(1, 2).value()) == Floats{2, 5});
    CHECK(elements(whole.slice(1, 1, 3).value()) == Floats{1, 2, 4, 5});
    CHECK(shape_of(whole.slice(0, 2, 2).value()) == std::vector<i64>{0, 3});
    CHECK(whole.read_only().select(0, 0)->is_read_only());
    row = whole.select(0, 1).value();
  }
  CHECK((row.data() == x.data + 3 && row.has_owner() && deletions == 0));
  CHECK((row.select(0, 2)->rank() == 0 && elements(row.select(0, 2).value()) == Floats{5}));
  row = {};
  CHECK(deletions == 1);
  CHECK(!Tensor::borrow(x.dl)->select(0, 0)->has_owner());

  DLTensor backwards = x.with_strides({-3, 1});
  backwards.data = x.data + 3;
  CHECK(elements(Tensor::borrow(backwards)->select(0, 1).value()) == Floats{0, 1, 2});
  const Sample other({2, 3});
  const DLTensor handle = tagged(other.dl, kDLVulkan);
  const Tensor offset = Tensor::borrow(handle)->select(0, 1).value();
  CHECK((offset.dl().data == handle.data && offset.dl().byte_offset == 12));
}

TEST_CASE("a part that is not there is refused") {
  const Tensor x = Tensor::empty(dtype_of<f32>, {2, 3}).value();
  CHECK(outcome(x.select(2, 0)) ==
        "select: the axis must be at least 0 and below 2, found 2; the tensor is f32[2,3]");
  CHECK(outcome(x.select(1, -1)) ==
        "select: the index must be at least 0 and below 3, found -1; the tensor is f32[2,3]");
  CHECK(outcome(x.slice(1, 2, 4)) ==
        "slice: must have 0 <= begin <= end <= 3, found 2 and 4; the tensor is f32[2,3]");
  CHECK((!x.select(0, 2) && !x.slice(0, 1, 0) && !x.slice(-1, 0, 0) && !Tensor().select(0, 0)));
  const Tensor packed = Tensor::empty(dtype_of<i4>, {3, 3}).value();
  CHECK(packed.select(0, 2)->data() == static_cast<u8*>(packed.data()) + 3);
  CHECK(outcome(packed.select(0, 1)) ==
        "select: must start at a whole byte, found bit 12; the tensor is i4[3,3]");
}

TEST_CASE("reshape is a view that shares the owner and the flags") {
  Sample x({2, 3});
  int deletions = 0;
  Tensor turned = counted(x.dl, deletions).read_only().reshape({3, -1}).value();
  CHECK(shape_of(turned) == std::vector<i64>{3, 2});
  CHECK(elements(turned.select(1, 1).value()) == Floats{1, 3, 5});
  CHECK((turned.data() == x.data && turned.is_read_only() && turned.has_owner() && deletions == 0));
  turned = {};
  CHECK(deletions == 1);
  const Tensor whole = Tensor::borrow(x.dl).value();
  CHECK(!whole.reshape(std::vector<i64>{6})->has_owner());
  CHECK(elements(whole.select(0, 1)->slice(0, 2, 3)->reshape({}).value()) == Floats{5});
  CHECK(shape_of(whole.slice(0, 0, 0)->reshape({5, -1, 2}).value()) == std::vector<i64>{5, 0, 2});
  Sample buffer({2, 3});
  buffer.dl.byte_offset = 8;
  CHECK(Tensor::borrow(tagged(buffer.dl, kDLOpenCL))->reshape({6})->dl().byte_offset == 8);
}

TEST_CASE("reshape gives a view exactly when some strides do") {
  const std::vector<std::vector<i64>> shapes{{12},      {2, 6},    {6, 2},    {3, 4},
                                             {4, 1, 3}, {2, 3, 2}, {2, 2, 3}, {1, 12, 1}};
  const i64 steps[] = {-6, -2, -1, 0, 1, 2, 3, 4, 6, 12};
  for (const std::vector<i64>& before : {shapes[3], shapes[4], shapes[5]}) {
    for (std::size_t choice = 0; choice < (before.size() == 2 ? 100U : 1000U); ++choice) {
      Sample x(before);
      x.dl.data = x.data + 128;
      std::vector<i64> strides{steps[choice % 10], steps[choice / 10 % 10], steps[choice / 100]};
      const Tensor from = Tensor::borrow(x.with_strides(strides)).value();
      // Each element is its own offset.
      const Floats at = elements(from);
      for (const std::vector<i64>& after : shapes) {
        bool possible = true;
        for (std::size_t axis = after.size(), unit = 1; axis-- > 0;) {
          const auto extent = static_cast<std::size_t>(after[axis]);
          for (std::size_t i = 0; i < 12; ++i) {
            if (i / unit % extent != 0 && at[i] - at[i - unit] != at[unit] - at[0])
              possible = false;
          }
          unit *= extent;
        }
        const Result<Tensor> to = from.reshape(after);
        if (possible ? to && elements(*to) == at && shape_of(*to) == after
                     : to.error().code() == ErrorCode::layout)
          continue;
        CAPTURE(before, strides, after);
        FAIL(outcome(to));
      }
    }
  }
}

TEST_CASE("reshape refuses another count, and what would take a copy") {
  Sample x({2, 3});
  const Tensor t = Tensor::borrow(x.with_strides({1, 2})).value();
  CHECK(outcome(t.reshape({6})) ==
        "reshape: must join only axes that lie end to end in strides [1,2], found shape [6]; the "
        "tensor is f32[2,3]");
  CHECK(outcome(t.reshape({4, -1})) ==
        "reshape: must keep 6 elements, found shape [4,-1]; the tensor is f32[2,3]");
  for (const std::vector<i64>& shape : std::vector<std::vector<i64>>{
           {}, {7}, {-1, -1}, {-2, -3}, {0, -1}, {INT64_MAX, INT64_MAX, 6}})
    CHECK(t.reshape(shape).error().code() == ErrorCode::shape);
  CHECK(t.slice(0, 0, 0)->reshape({0, -1}).error().code() == ErrorCode::shape);
  CHECK(t.reshape(std::vector<i64>(65, 1)).error().code() == ErrorCode::malformed);
  CHECK(Tensor().reshape({0}).error().code() == ErrorCode::type);
}

TEST_CASE("stack makes a batch, and stack_padded one of requests that differ in length") {
  const Tensor a = tensor_of<f32>({2}, {1, 2});
  const Tensor b = tensor_of<f32>({2, 2}, {3, 0, 4, 0}).select(1, 0).value();
  const Tensor batch = stack({a, b}).value();
  CHECK((shape_of(batch) == std::vector<i64>{2, 2} && elements(batch) == Floats{1, 2, 3, 4}));
  const std::vector<Tensor> ragged{a, tensor_of<f32>({3}, {5, 6, 7}), a.slice(0, 0, 0).value()};
  CHECK(elements(stack_padded(ragged).value()) == Floats{1, 2, 0, 5, 6, 7, 0, 0, 0});
  CHECK(outcome(stack(ragged)) ==
        "stack: tensor 1 must have the shape of the first, unless stack_padded is to fill the "
        "gaps; it is f32[3], and the first is f32[2]");
  CHECK(stack({a, tensor_of<i32>({2}, {1, 2})}).error().code() == ErrorCode::type);
  CHECK(stack_padded({a, batch}).error().code() == ErrorCode::shape);
  CHECK((!stack({}) && !stack({Tensor()}) && !stack({a, Tensor()})));

  const Tensor nibbles = Tensor::empty(dtype_of<u4>, {1}).value();
  *static_cast<u8*>(nibbles.data()) = 9;
  CHECK(*static_cast<u8*>(stack({nibbles, nibbles})->data()) == 0x99);
}

TEST_CASE("on a device, the context's allocator makes and fills the batch") {
  Sample x({2});
  const Tensor remote = Tensor::borrow(tagged(x.dl, kDLCUDA)).value();
  CHECK(stack({remote, remote}).error().code() == ErrorCode::unsupported);
  CHECK(stack({remote, tensor_of<f32>({2}, {1, 2})}).error().code() == ErrorCode::device);
  const TaggingAllocator allocator;
  const Tensor batch = stack({remote, remote}, {.allocator = &allocator}).value();
  CHECK((batch.device().device_type == kDLCUDA && static_cast<const f32*>(batch.data())[3] == 1));
}

TEST_CASE("the manual's batch gives a request back") {
  const Tensor first = tensor_of<f32>({1}, {7});
  const Tensor second = tensor_of<f32>({3}, {1, 2, 3});
#include <snippets/serving.batch.inc>
  CHECK(values_of(as<Owned<Ndarray<f32, 3>>>(row).value()) == std::vector<f32>{7, 0, 0});
  CHECK((unpadded.size() == 1 && unpadded.data() == batch.data()));
}

}  // namespace test::batch_test
