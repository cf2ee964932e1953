// The conversion table in docs/runtime.md. tests/integration/frameworks compares every cast with
// NumPy's.

#include <cmath>
#include <tabi/format.hpp>
#include <tabi/interop/cuda/transfer.hpp>

#include "support/tagging_allocator.hpp"

namespace test {
namespace {

// What a slot of type D receives, on one line.
template <class D>
std::string received(const Value& given) {
  const DynFunction f(make_function([](D x) { return fmt::format("{}", x); }));
  const Result<Value> result = f.call({given});
  if (!result) return cause(result);
  std::string text = result->as<std::string>().value();
  std::erase_if(text, [](char c) { return c == '\n' || c == ' '; });
  return text;
}

template <class T>
using Vector = Ndarray<T, Dyn>;
using Matrix = Ndarray<f32, Dyn, Dyn>;

// The same data, tagged as a device's. `host` must outlive it.
Tensor tagged(const Tensor& host, DLDevice device = cuda1) {
  DLTensor dl = host.dl();
  dl.device = device;
  return Tensor::adopt(dl, nullptr, nullptr).value();
}

// What a Cuda slot receives must be what a host slot does, or be refused in the same words.
template <class T>
std::string received_on_device(const Tensor& host) {
  const ConvertingAllocator allocator;
  const DynFunction f(make_function([](Owned<Ndarray<T, AnyRank, Cuda>> x) { return x; }));
  const Result<Value> result = f.with(Context{.allocator = &allocator}).call({tagged(host)});
  CHECK(allocator.conversions.size() == 1);
  std::string text = cause(result);
  if (result) {
    text = fmt::format("{}",
                       download({.allocator = &allocator}, result->as<Tensor>().value()).value());
    std::erase_if(text, [](char c) { return c == '\n' || c == ' '; });
  }
  CHECK(text == received<Ndarray<T, AnyRank>>(host));
  return text;
}

}  // namespace

TEST_CASE("another element type is cast; what would be misread is refused with its index") {
  CHECK(received<Vector<f32>>(tensor_of<f64>({3}, {0.1, -INFINITY, NAN})) == "[0.1,-inf,nan]");
  CHECK(received<Vector<i32>>(tensor_of<f32>({2}, {-3, 16777216})) == "[-3,16777216]");
  CHECK(received<Vector<bool>>(tensor_of<i64>({2}, {0, 1})) == "[false,true]");
  CHECK(received<Vector<i4>>(tensor_of<i64>({3}, {-8, 0, 7})) == "[-8,0,7]");
  CHECK(received<Vector<c64>>(tensor_of<i8>({1}, {2})) == "[2.0+0.0j]");
  CHECK(received<Ndarray<i32, 2, 2>>(tensor_of<i64>({2, 2}, {0, 1, 1LL << 31, -1LL << 40})) ==
        "args[0]: element [1,0] must be -2147483648 to 2147483647, found 2147483648");
  CHECK(received<Vector<u64>>(tensor_of<i8>({1}, {-1})) ==
        "args[0]: element [0] must be 0 to 18446744073709551615, found -1");
  CHECK(received<Vector<i64>>(tensor_of<f64>({1}, {0x1p63}))
            .starts_with("args[0]: element [0] must be -9223372036854775808 to"));
  CHECK(received<Vector<i32>>(tensor_of<f32>({2}, {1, 2.5})) ==
        "args[0]: element [1] must be a whole number, found 2.5");
  CHECK(received<Vector<i32>>(tensor_of<f32>({1}, {NAN})) ==
        "args[0]: element [0] must be a whole number, found nan");
  CHECK(received<Vector<bool>>(tensor_of<u8>({1}, {2})) ==
        "args[0]: element [0] must be 0 or 1, found 2");
  CHECK(received<Vector<f16>>(tensor_of<i32>({1}, {70000})) ==
        "args[0]: element [0] must not overflow f16, found 70000");
  CHECK(received<Vector<f8e4m3fn>>(tensor_of<f32>({1}, {500})) ==
        "args[0]: element [0] must not overflow f8e4m3fn, found 500");
  CHECK(received<Vector<f4e2m1fn>>(tensor_of<f32>({1}, {100})) ==
        "args[0]: element [0] must not overflow f4e2m1fn, found 100");
  CHECK(received<Vector<f6e2m3fn>>(List{7.7}) == "[7.5]");
  CHECK(received<Vector<f6e2m3fn>>(List{7.75}).ends_with("must not overflow f6e2m3fn, found 7.75"));
  CHECK(received<Vector<f32>>(tensor_of<c64>({1}, {{1, 2}})) ==
        "args[0]: element [0] must be real, found 1+2j");
}

TEST_CASE("a float that nobody asked to cast may round, but does not overflow") {
  CHECK(received<Vector<f16>>(tensor_of<f64>({1}, {70000})) ==
        "args[0]: element [0] must not overflow f16, found 70000");
  CHECK(received<Vector<f16>>(tensor_of<f32>({2}, {65519, 1e-30F})) == "[65500.0,0.0]");
  for (const std::string& refusal :
       {received<Vector<f16>>(tensor_of<f32>({1}, {-65520})), received<Vector<f16>>(List{7e4}),
        received<Vector<f16>>(tensor_of<bf16>({1}, {1e5})), received<Ndarray<f32>>(1e39),
        received<Vector<bf16>>(tensor_of<f32>({1}, {3.4e38F})), received<Vector<f8e5m2>>(List{7e4}),
        received<Vector<c64>>(tensor_of<c128>({1}, {{1e39, 0}})),
        received<Vector<c64>>(tensor_of<c128>({1}, {{0, 1e39}}))}) {
    CHECK(refusal.find("must not overflow") != std::string::npos);
  }
  CHECK(fmt::format("{}", astype(tensor_of<f64>({1}, {70000}), dtype_of<f16>).value()) == "[inf]");
}

TEST_CASE("other strides or alignment are gathered, and what fits is not copied") {
  Sample x({2, 3});
  const auto borrowed = [&x] { return Tensor::borrow(x.dl).value(); };
  x.with_strides({1, 2});
  CHECK(received<Matrix>(borrowed()) == "[[0.0,2.0,4.0],[1.0,3.0,5.0]]");
  CHECK(received<Ndarray<u8, 2, 3>>(borrowed()) == "[[0,2,4],[1,3,5]]");
  x.with_strides({0, -1}).byte_offset = 8;
  CHECK(received<Matrix>(borrowed()) == "[[2.0,1.0,0.0],[2.0,1.0,0.0]]");

  const DynFunction address(make_function([](Ndarray<f32, Dyn, Dyn, Strided, Aligned<32>> in) {
    return reinterpret_cast<u64>(in.data());
  }));
  const u64 moved = address.call({borrowed()}).value().as<u64>().value();
  CHECK(moved % 32 == 0);
  x.dl.byte_offset = 32;
  CHECK(address.call({borrowed()}).value().as<u64>().value() == reinterpret_cast<u64>(x.data + 8));

  u8 bytes[] = {0x0f, 0x02};
  i64 two = 2;
  DLManagedTensorVersioned padded{
      {1, 1}, nullptr, nullptr, 4, {bytes, {kDLCPU, 0}, 1, dtype_of<i4>.dl(), &two, nullptr, 0}};
  CHECK(received<Vector<i4>>(Tensor::adopt(&padded).value()) == "[-1,2]");
}

TEST_CASE("a result too large for the caches is written whole") {
  constexpr i64 rows = 4100;
  constexpr i64 columns = 2051;
  const auto row = empty<Vector<u8>>(columns);
  for (i64 i = 0; i < columns; ++i) row(i) = static_cast<u8>(i % 251);
  const Ndarray<u8, Dyn, Dyn, Strided> repeated(row.data(), {rows, columns}, {0, 1});
  const Tensor wide =
      astype(to_value(repeated).value().as<Tensor>().value(), dtype_of<f32>).value();
  const Tensor expected = astype(row.tensor(), dtype_of<f32>).value();
  i64 wrong = 0;
  for (i64 i = 0; i < rows; ++i) {
    const u8* found = static_cast<const u8*>(wide.data()) + (i * expected.byte_size());
    wrong +=
        std::equal(found, found + expected.byte_size(), static_cast<const u8*>(expected.data()))
            ? 0
            : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("numbers and nested lists are built into arrays") {
  CHECK(received<Ndarray<f32>>(3) == "3.0");
  CHECK(received<Matrix>(List{List{1, 2.5}, List{true, 4}}) == "[[1.0,2.5],[1.0,4.0]]");
  CHECK(received<Ndarray<f32, Dyn, 4>>(List{}) == "f32[0,4]");
  CHECK(received<Ndarray<Any, AnyRank>>(List{1, 2}) == "[1,2]");
  CHECK(received<Vector<u64>>(List{UINT64_MAX}) == "[18446744073709551615]");
  CHECK(received<Vector<f32>>(3) == "args[0]: rank must be 1, found 0");
  CHECK(received<Vector<i8>>(List{1, 128}) ==
        "args[0]: element [1] must be -128 to 127, found 128");
  CHECK(received<Matrix>(List{List{1, 2}, List{3}}) ==
        "args[0][1]: must be a list of 2 items like the first, or the array would be ragged");
  CHECK(received<Matrix>(List{List{1}, List{Value(List{2})}}) ==
        "args[0][1][0]: must be a number like the first, or the array would be ragged");
  CHECK(received<Vector<f32>>(List{1, "2"}) ==
        "args[0][1]: must be a number to be part of an array");
  CHECK(received<Vector<f32>>("text") == "args[0]: must be an array, found a string");
  Value wide = 1;
  for (int i = 0; i < 40; ++i) wide = List{wide, wide};
  CHECK(received<Vector<f32>>(wide) == "args[0]: rank must be 1, found 40");
  List loop;
  loop.push_back(loop);
  CHECK(received<Matrix>(loop).ends_with("a list that contains itself"));
  loop.erase(0);
}

TEST_CASE("shapes are checked before anything is converted") {
  Sample x({1LL << 40, 3}, dtype_of<f64>);
  const DynFunction f(accepts<Ndarray<f32, B, 4>>());
  CHECK(outcome(f.call({Tensor::borrow(x.with_strides({0, 0})).value()})) ==
        "args[0]: axis 1 must be 4, found 3; expected f32[batch,4], got f64[1099511627776,3]");
}

TEST_CASE("a TypeVar takes its type from the arguments that have one of its choices") {
  using A = Ndarray<TypeVar<"T", f32, f16>, Dyn>;
  const DynFunction f(make_function([](A a, A /*b*/) { return to_string(a.dtype()); }));
  const Tensor half = tensor_of<f16>({1}, {1.0});
  CHECK(f.call({List{1}, half}).value().as<std::string>().value() == "f16");
  CHECK(f.call({tensor_of<i8>({1}, {1}), List{1}}).value().as<std::string>().value() == "f32");
  CHECK(cause(f.call({floats({1}), half})) ==
        "args[1]: element type (T) must be f32 as in args[0], found f16");
}

TEST_CASE("of the types that a slot takes, a cast goes to the one that loses least") {
  // The element type that the first of two such arguments arrives with.
  const auto chosen = [](const std::string& slot, const Value& first, const Value& second) {
    DType found;
    const std::string json = R"({"a":[)" + slot + ',' + slot + R"(],"r":[]})";
    const auto note = [&found](const TabiValue* args, TabiValue* /*results*/) {
      found = args[0].as.tensor->dtype;
    };
    const Result<Value> result =
        bind_function(raw_callee(json.c_str(), 0, note))->call({first, second});
    return result ? to_string(found) : cause(result);
  };
  const auto variable = [](const std::string& choices) {
    return R"(["ndarray",["typevar","T")" + choices + "],1,null]";
  };
  const Tensor doubles = tensor_of<f64>({1}, {2049});
  const Tensor bytes = tensor_of<i8>({1}, {1});
  CHECK(chosen(variable(R"(,"f16","f32")"), doubles, doubles) == "f32");
  CHECK(chosen(variable(R"(,"f16","f32")"), List{2049.0}, List{}) == "f32");
  CHECK(chosen(variable(R"(,"f16","f32")"), bytes, bytes) == "f16");
  CHECK(chosen(variable(R"(,"f16","f32")"), bytes, doubles) == "f32");
  CHECK(chosen(variable(R"(,"f16","bf16")"), doubles, doubles) == "f16");
  CHECK(chosen(variable(R"(,"i32","f16")"), doubles, doubles) == "f16");
  CHECK(chosen(variable(R"(,"f32","i32")"), List{16777217}, List{}) == "i32");
  CHECK(chosen(variable(R"(,"i64","f32")"), List{1}, List{0.5}) == "f32");
  CHECK(chosen(variable(R"(,"f64","complex<f32>")"), bytes, tensor_of<c128>({1}, {{1, 2}})) ==
        "c64");
  CHECK(chosen(variable(""), List{1}, List{0.5}) == "f64");
  CHECK(chosen(R"(["either",["ndarray","f16",1,null],["ndarray","f32",1,null]])", doubles, bytes) ==
        "f32");
}

TEST_CASE("a Writable slot, and Convert::never, convert nothing") {
  CHECK(received<Ndarray<f32, Dyn, Writable>>(tensor_of<f64>({1}, {1})) ==
        "args[0]: element type must be f32, found f64");
  CHECK(received<Ndarray<f32, Dyn, Writable>>(List{1}) ==
        "args[0]: must be an array, found a list");
  const DynFunction f = DynFunction(accepts<Vector<f32>>()).with(Convert::never);
  CHECK(cause(f.call({tensor_of<f64>({1}, {1})})) ==
        "args[0]: element type must be f32, found f64");
  CHECK(outcome(f.with(Convert::as_needed).call({tensor_of<f64>({1}, {1})})) == "ok");
}

TEST_CASE("a host tensor is uploaded through the context's allocator") {
  using OnCuda = Ndarray<f32, Dyn, Cuda>;
  const DynFunction f(make_function([](OnCuda x, Optional<OnCuda> /*other*/) {
    return static_cast<f32>(100 * x.device().device_id) + x.data()[1];
  }));
  const TaggingAllocator allocator;
  const DynFunction on_gpu = f.with(Context{.device = cuda1, .allocator = &allocator});
  CHECK(on_gpu.call({floats({1, 2})}).value().as<f32>().value() == 102);
  CHECK(on_gpu.call({List{3, 4}}).value().as<f32>().value() == 104);
  Sample other({1});
  const Tensor remote = Tensor::borrow(other.on({kDLCUDA, 3})).value();
  CHECK(f.with(Context{.allocator = &allocator})
            .call({tensor_of<i8>({2}, {5, 6}), remote})
            .value()
            .as<f32>()
            .value() == 306);
  CHECK(f.call({floats({1, 2})}).error().code() == ErrorCode::device);
  CHECK(cause(DynFunction(accepts<Vector<f32>>()).call({remote})) ==
        "args[0]: must be in host memory, found cuda:3");
}

TEST_CASE("a tensor on a device is converted there, with the host's values and refusals") {
  CHECK(received_on_device<f32>(tensor_of<f64>({2}, {0.5, INFINITY})) == "[0.5,inf]");
  CHECK(received_on_device<f32>(tensor_of<f64>({2}, {0.5, 1e300})) ==
        "args[0]: element [1] must not overflow f32, found 1e+300");
  CHECK(received_on_device<f32>(tensor_of<i8>({}, {3})) == "3.0");
  CHECK(received_on_device<f32>(tensor_of<i8>({0}, {})) == "f32[0]");
  CHECK(received_on_device<f32>(tensor_of<c128>({2}, {{1, 0}, {1, 2}})) ==
        "args[0]: element [1] must be real, found 1+2j");
  CHECK(received_on_device<u4>(tensor_of<i64>({3}, {1, 2, 15})) == "[1,2,15]");
  CHECK(received_on_device<u4>(tensor_of<f32>({2}, {1, 2.5})) ==
        "args[0]: element [1] must be a whole number, found 2.5");
  const Tensor nibbles = astype(tensor_of<i8>({4}, {1, 2, 3, -4}), dtype_of<i4>).value();
  CHECK(received_on_device<u4>(nibbles) == "args[0]: element [3] must be 0 to 15, found -4");

  Sample x({2, 3});
  x.with_strides({-1, 8}).byte_offset = 4;
  const Tensor turned = Tensor::borrow(x.dl).value();
  CHECK(received_on_device<f32>(turned) == "[[1.0,9.0,17.0],[0.0,8.0,16.0]]");
  CHECK(received_on_device<u4>(turned) == "args[0]: element [0,2] must be 0 to 15, found 17");
}

TEST_CASE("the allocator converts on the call's stream, and only what needs it") {
  using OnCuda = Ndarray<f32, Dyn, Cuda>;
  ConvertingAllocator allocator;
  const Context context{.stream = &allocator, .allocator = &allocator};
  const DynFunction f = DynFunction(accepts<OnCuda, OnCuda>()).with(context);
  const Tensor right = tensor_of<f32>({1}, {1});
  const Tensor wrong = tensor_of<f64>({1}, {1});
  const std::string as_typed = "args[1]: element type must be f32, found f64";

  CHECK(outcome(f.call({tagged(right), tagged(right)})) == "ok");
  CHECK(cause(f.with(Convert::never).call({tagged(right), tagged(wrong)})) == as_typed);
  CHECK(cause(f.call({tagged(right), tagged(wrong, cuda0)})) == as_typed);
  CHECK(cause(f.call({tagged(wrong), 1})) == "args[1]: rank must be 1, found 0");
  CHECK(cause(DynFunction(accepts<Any, Ndarray<f32, Dyn, Cuda, Writable>>())
                  .with(context)
                  .call({1, tagged(wrong)})) == as_typed);
  CHECK(cause(DynFunction(accepts<Any, Vector<f32>>()).with(context).call({1, tagged(wrong)})) ==
        as_typed);
  CHECK(allocator.conversions.empty());

  CHECK(outcome(f.call({tagged(right), tagged(wrong)})) == "ok");
  CHECK(outcome(f.call({tagged(right), tagged(wrong, {kDLCUDAManaged, 0})})) == "ok");
  REQUIRE(allocator.conversions.size() == 2);
  for (const Context& seen : allocator.conversions) {
    CHECK(seen.stream == &allocator);
    CHECK(seen.device.device_id == 1);
  }

  const auto through = [&](const TabiAllocator* other) {
    return cause(f.with(Context{.allocator = other}).call({tagged(right), tagged(wrong)}));
  };
  const TaggingAllocator cannot;
  CHECK(through(nullptr) == as_typed);
  CHECK(through(&cannot) == as_typed);
  allocator.struct_size = offsetof(TabiAllocator, convert);
  CHECK(through(&allocator) == as_typed);
  allocator.struct_size = sizeof(TabiAllocator);

  TabiAllocator& abi = allocator;
  abi.convert = [](const TabiAllocator*, const TabiContext*, const DLTensor*, const DLTensor*,
                   i64* refused) -> TabiError* { return *refused = 1, nullptr; };
  CHECK(through(&allocator) ==
        "the allocator must refuse an element of f64[1] on cuda:1 or give -1, got index 1");
  abi.convert = [](const TabiAllocator*, const TabiContext*, const DLTensor*, const DLTensor*,
                   i64* refused) -> TabiError* { return *refused = 0, nullptr; };
  abi.copy = nullptr;
  CHECK(through(&allocator).starts_with("element 0 of f64[1] on cuda:1 does not fit f32"));
  abi.convert = [](const TabiAllocator*, const TabiContext*, const DLTensor*, const DLTensor*,
                   i64*) { return Error("the GPU is lost").to_abi(); };
  CHECK(through(&allocator) == "the GPU is lost");
}

TEST_CASE("upload and download copy through the context's allocator") {
  const TaggingAllocator allocator;
  const Context context{.device = cuda1, .allocator = &allocator};
  Sample x({2, 2});
  const Tensor host = Tensor::borrow(x.with_strides({1, 2})).value();
  const Tensor remote = upload(context, host).value();
  CHECK(fmt::format("{}", remote) == "f32[2,2] on cuda:1");
  CHECK(remote.is_contiguous());
  CHECK(received<Matrix>(download(context, remote).value()) == "[[0.0,2.0],[1.0,3.0]]");
  CHECK(outcome(upload({}, host)) == "upload: needs a GPU in the Context, found cpu:0");
  CHECK(outcome(upload(context, remote)) ==
        "upload: expected a tensor in host memory, got f32[2,2] on cuda:1");
  CHECK(outcome(download(context, host)) ==
        "download: expected a tensor that the host cannot read, got f32[2,2]");
  CHECK(outcome(download({}, remote)) ==
        "copying from cuda:1 to cpu:0 needs an allocator in the Context");
}

TEST_CASE("astype checks nothing, and is defined for every value") {
  const auto cast = [](const Tensor& tensor, DType dtype) {
    return fmt::format("{}", astype(tensor, dtype).value());
  };
  CHECK(cast(tensor_of<f32>({4}, {-1.9F, 1e30F, -1e30F, NAN}), dtype_of<i8>) ==
        "[  -1,  127, -128,    0]");
  CHECK(cast(tensor_of<i32>({2}, {257, -1}), dtype_of<u8>) == "[  1, 255]");
  // Through a double this would be a tie, and round down.
  const Tensor rounded =
      astype(tensor_of<i64>({1}, {(1LL << 62) + (1LL << 54) + 1}), dtype_of<bf16>).value();
  CHECK(static_cast<f32>(*static_cast<const bf16*>(rounded.data())) == 0x1.02p62F);
  CHECK(outcome(astype(Tensor(), dtype_of<f32>)) ==
        "astype: expected a tensor in host memory, got null");
  CHECK(astype(floats({1}).tensor(), DType(99, 8)).error().code() == ErrorCode::malformed);
}

}  // namespace test
