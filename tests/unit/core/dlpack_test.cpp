// One case for each row of the DLPack table in docs/tensors.md.

#include <cstdint>
#include <thread>

#include "support/support.hpp"

namespace test::dlpack_test {
namespace {

using Matrix = Ndarray<f32, Dyn, Dyn>;
using Loose = Ndarray<f32, Dyn, Dyn, Strided>;

struct Managed {
  explicit Managed(const DLTensor& dl, u64 flags = 0)
      : tensor{{1, 0},
               this,
               [](DLManagedTensorVersioned* self) {
                 ++static_cast<Managed*>(self->manager_ctx)->deletions;
               },
               flags,
               dl} {}

  DLManagedTensorVersioned tensor;
  int deletions = 0;
};

using Exported = std::unique_ptr<DLManagedTensorVersioned, void (*)(DLManagedTensorVersioned*)>;

Exported exported(const Tensor& tensor) {
  DLManagedTensorVersioned* managed = tensor.to_dlpack();
  REQUIRE(managed != nullptr);
  return {managed, managed->deleter};
}

}  // namespace

TEST_CASE("null strides mean row-major, and exports carry strides") {
  const Sample x({2, 3});
  CHECK(as<Matrix>(x.dl).value()(1, 2) == 5);
  CHECK(as<Loose>(x.dl).value()(1, 2) == 5);
  const Exported out = exported(Tensor::borrow(x.dl).value());
  CHECK(std::vector(out->dl_tensor.strides, out->dl_tensor.strides + 2) == std::vector<i64>{3, 1});
  CHECK(out->version.major == 1);
}

TEST_CASE("strides mean nothing on an axis of 1, or with no elements") {
  const auto f = accepts<Matrix>();
  CHECK(outcome(f(Sample({1, 3}).with_strides({-77, 1}))) == "ok");
  CHECK(outcome(f(Sample({3, 1}).with_strides({1, INT64_MIN}))) == "ok");
  CHECK(outcome(f(Sample({0, 3}).with_strides({0, 9}))) == "ok");
  CHECK(outcome(f(Sample({3, 0}).with_strides({INT64_MAX, -1}))) == "ok");
  CHECK(Tensor::borrow(Sample({1, 3}).with_strides({-77, 1})).value().is_contiguous());
}

TEST_CASE("null data is fine only with no elements") {
  Sample none({0, 3});
  none.dl.data = nullptr;
  CHECK(as<Matrix>(none.dl).value().size() == 0);
  Sample some({2, 3});
  some.dl.data = nullptr;
  CHECK(cause(accepts<Matrix>()(some.dl)) == "args[0]: data must not be null with 6 elements");
  CHECK(outcome(Tensor::borrow(some.dl)) ==
        "tensor: data must not be null with 6 elements; got f32[2,3]");
}

TEST_CASE("zero, negative and transposed strides need Strided") {
  const auto f = accepts<Matrix>();
  Sample x({2, 3});
  CHECK(cause(f(x.with_strides({0, 1}))) ==
        "args[0]: axis 0 must have stride 3, found 0 in strides [0,1], which must be [3,1]");
  CHECK(as<Loose>(x.dl).value()(1, 2) == 2);
  CHECK(cause(f(x.with_strides({1, 2}))) ==
        "args[0]: axis 1 must have stride 1, found 2 in strides [1,2], which must be [3,1]");
  CHECK(f(x.dl).error().code() == ErrorCode::layout);
  CHECK(as<Loose>(x.dl).value()(1, 2) == 5);
  x.dl.byte_offset = 3 * sizeof(f32);
  CHECK(cause(f(x.with_strides({-3, 1}))) ==
        "args[0]: axis 0 must have stride 3, found -3 in strides [-3,1], which must be [3,1]");
  CHECK(as<Loose>(x.dl).value()(1, 2) == 2);

  using Rows = Ndarray<f32, Dyn, Dyn, InnerContiguous>;
  CHECK(as<Rows>(x.with_strides({10, 1})).value()(1, 2) == 15);
  CHECK(cause(as<Rows>(x.with_strides({1, 2}))) ==
        "value: axis 1 must have stride 1, found 2 in strides [1,2], which must be [?,1]");
}

TEST_CASE("byte_offset is honoured, and folded only into an address") {
  Sample x({2, 3});
  x.dl.byte_offset = 8;
  CHECK(as<Matrix>(x.dl).value()(0, 0) == 2);
  const Exported host = exported(Tensor::borrow(x.dl).value());
  CHECK(host->dl_tensor.data == x.data + 2);
  CHECK(host->dl_tensor.byte_offset == 0);

  const Exported opaque = exported(Tensor::borrow(x.on({kDLOpenCL, 0})).value());
  CHECK(opaque->dl_tensor.data == x.data);
  CHECK(opaque->dl_tensor.byte_offset == 8);
  const auto view = as<Ndarray<f32, 2, 3, AnyDevice>>(x.dl).value();
  CHECK(view.data() == x.data);
  CHECK(view.byte_offset() == 8);
}

TEST_CASE("alignment is the element's own, on data plus offset, unless Aligned") {
  const auto plain = accepts<Matrix>();
  const auto aligned = accepts<Ndarray<f32, Dyn, Dyn, Aligned<64>>>();
  Sample x({2, 3});
  CHECK(outcome(aligned(x.dl)) == "ok");
  x.dl.byte_offset = 4;
  CHECK(outcome(plain(x.dl)) == "ok");
  CHECK(cause(aligned(x.dl)) == "args[0]: data must be aligned to 64 bytes, found it 4 past that");
  x.dl.byte_offset = 2;
  CHECK(cause(plain(x.dl)) == "args[0]: data must be aligned to 4 bytes, found it 2 past that");
  x.dl.data = reinterpret_cast<char*>(x.data) + 2;
  CHECK(as<Matrix>(x.dl).value()(0, 0) == 1);

  Sample z({2}, dtype_of<c64>);
  z.dl.byte_offset = 4;
  CHECK(as<Ndarray<c64, 2>>(z.dl).value()(1) == c64{3, 4});
}

TEST_CASE("read-only data suits a plain slot, not a Writable one, and stays read-only") {
  const Sample x({2, 3});
  Managed managed(x.dl, DLPACK_FLAG_BITMASK_READ_ONLY);
  const Tensor tensor = Tensor::adopt(&managed.tensor).value();
  const auto writes = accepts<Ndarray<f32, Dyn, Dyn, Writable>>();
  CHECK(outcome(accepts<Matrix>()(tensor)) == "ok");
  CHECK(outcome(writes(tensor)) ==
        "args[0]: must be writable, found read-only; expected writable f32[?,?], got f32[2,3]");
  CHECK(exported(tensor)->flags == DLPACK_FLAG_BITMASK_READ_ONLY);

  const Tensor writable = Tensor::borrow(x.dl).value();
  CHECK(exported(writable)->flags == 0);
  CHECK(outcome(writes(writable)) == "ok");
  CHECK(writes(writable.read_only()).error().code() == ErrorCode::access);

  const auto tries = make_function(
      [](Any value) { return outcome(as<Ndarray<f32, 2, 3, Writable>>(value)) == "ok"; });
  CHECK_FALSE(tries(Matrix(x.data, 2, 3)).value());
  CHECK(tries(writable).value());
}

TEST_CASE("lanes, unknown codes, negative extents and overflow are refused") {
  const auto refusal = [](const DLTensor& dl) {
    const Result<void> call = accepts<Matrix>()(dl);
    CHECK(call.error().code() == ErrorCode::malformed);
    CHECK(outcome(Tensor::borrow(dl)).starts_with("tensor" + cause(call).substr(7)));
    return cause(call);
  };
  CHECK(refusal(Sample({2, 3}, DLDataType{kDLFloat, 32, 4}).dl) ==
        "args[0]: lanes must be 1, found 4");
  CHECK(refusal(Sample({2, 3}, {99, 8}).dl) ==
        "args[0]: element type must be one that DLPack defines, found dtype(code 99, 8 bits)");
  CHECK(refusal(Sample({2, 3}, {kDLFloat, 24}).dl).ends_with("found dtype(code 2, 24 bits)"));
  CHECK(refusal(Sample({2, -3}).dl) == "args[0]: axis 1 must not be negative, found -3");
  CHECK(refusal(Sample({1LL << 32, 1LL << 32}).dl) ==
        "args[0]: size must be below 2^63 bits, found shape [4294967296,4294967296]");
  CHECK(refusal(Sample({0, INT64_MAX}).dl).starts_with("args[0]: size must be below"));
  CHECK(refusal(Sample({2, 3}).with_strides({INT64_MAX, 1}))
            .starts_with("args[0]: size must be below"));

  Sample x({2, 3});
  x.dl.byte_offset = UINT64_MAX - 3;
  CHECK(refusal(x.dl).ends_with("byte_offset 18446744073709551612"));
  x.dl.shape = nullptr;
  CHECK(refusal(x.dl) == "args[0]: shape must not be null at rank 2");
  x.dl.ndim = -1;
  CHECK(refusal(x.dl) == "args[0]: rank must be 0 to 64, found -1");
}

TEST_CASE("packed sizes round up, and the padded flag is honoured") {
  CHECK(Tensor::empty(dtype_of<i4>, {5}).value().byte_size() == 3);
  CHECK(Tensor::empty(dtype_of<f6e2m3fn>, {3}).value().byte_size() == 3);

  const u8 bytes[] = {0xf1, 0x87, 0x02};
  const Ndarray<i4, 5> packed(bytes);
  CHECK(std::vector<i64>{packed(0), packed(1), packed(2), packed(3), packed(4)} ==
        std::vector<i64>{1, -1, 7, -8, 2});

  const Sample x({5}, dtype_of<i4>);
  Managed managed(x.dl, 4);
  const Tensor padded = Tensor::adopt(&managed.tensor).value();
  CHECK(padded.is_padded());
  CHECK(padded.byte_size() == 5);
  CHECK(exported(padded)->flags == 4);
  CHECK(cause(accepts<Ndarray<i4, 5>>()(padded)) ==
        "args[0]: elements must be packed, found them padded to whole bytes");
}

TEST_CASE("of another major version only the deleter is used") {
  // Nothing lies behind the deleter, so the sanitizers would see a read.
  struct Prefix {
    DLPackVersion version;
    void* deletions;
    void (*deleter)(DLManagedTensorVersioned*);
  };
  int deletions = 0;
  void* volatile future =
      new Prefix{{2, 0}, &deletions, [](DLManagedTensorVersioned* self) {
                   const std::unique_ptr<Prefix> prefix(reinterpret_cast<Prefix*>(self));
                   ++*static_cast<int*>(prefix->deletions);
                 }};
  const Result<Tensor> tensor = Tensor::adopt(static_cast<DLManagedTensorVersioned*>(future));
  CHECK(outcome(tensor) == "tensor: DLPack version must be 1.x, found 2.0");
  CHECK(tensor.error().code() == ErrorCode::version);
  CHECK(deletions == 1);
}

TEST_CASE("a deleter may be null, and runs exactly once on any thread") {
  Sample x({2, 3});
  Managed managed(x.dl);
  {
    Tensor tensor = Tensor::adopt(&managed.tensor).value();
    Exported out = exported(Tensor(tensor));
    tensor = {};
    CHECK(managed.deletions == 0);
    std::thread([&out] { out.reset(); }).join();
  }
  CHECK(managed.deletions == 1);

  managed.tensor.dl_tensor.ndim = -1;
  CHECK_FALSE(Tensor::adopt(&managed.tensor));
  CHECK(managed.deletions == 2);

  DLManagedTensor legacy{x.dl, nullptr, nullptr};
  CHECK(Tensor::adopt(&legacy).value().size() == 6);
  legacy.manager_ctx = &managed;
  legacy.deleter = [](DLManagedTensor* self) {
    ++static_cast<Managed*>(self->manager_ctx)->deletions;
  };
  CHECK(Tensor::adopt(&legacy).value().has_owner());
  CHECK(managed.deletions == 3);
  CHECK(Tensor::adopt(static_cast<DLManagedTensor*>(nullptr)).error().code() ==
        ErrorCode::malformed);
}

TEST_CASE("the highest rank, and strides whose reach would wrap around") {
  CHECK(Tensor::borrow(Sample(std::vector<i64>(64, 1)).dl));
  CHECK(outcome(Tensor::borrow(Sample(std::vector<i64>(65, 1)).dl))
            .starts_with("tensor: rank must be 0 to 64, found 65"));
  CHECK(outcome(Tensor::borrow(Sample({2, 2}).with_strides({INT64_MAX, INT64_MIN})))
            .starts_with("tensor: size must be below 2^63 bits"));
}

}  // namespace test::dlpack_test
