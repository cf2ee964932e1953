#include <tvm/ffi/container/dict.h>
#include <tvm/ffi/container/list.h>

#include <tabi/engines/tvm_ffi.hpp>
#include <tabi/trace.hpp>

#include "engine_support.hpp"
#include "support/tagging_allocator.hpp"

namespace test {
namespace {

namespace ffi = tvm::ffi;

template <class Body>
Module wrap(Body body) {
  return wrap_tvm_ffi(ffi::Function::FromTyped(body), "f").value();
}

Module library() { return load_tvm_ffi(file("libtvm_ffi_library.so")).value(); }

Module echo() {
  return wrap([](ffi::AnyView value) { return ffi::Any(value); });
}

using Layer = SDict<Field<"key", Vector>, Field<"value", Vector>>;
using Sums = SDict<Field<"count", i64>, Field<"sums", ListOf<Vector>>>(ListOf<Layer>);

struct KeyAndValue {
  Floats key;
  Floats value;
};

// Gives the number of the GPU that the innermost allocator used.
i64 forward(Context& context) {
  const Module allocating = wrap([] {
    const i64 size = 2;
    return ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, {&size, 1}, dtype_of<f32>.dl(), cuda1);
  });
  return allocating.get<Ndarray<f32, 2, Cuda>()>()->with(context)()->device().device_id;
}

}  // namespace

TABI_EXPORT_TVM_FFI(forward);

TEST_CASE("any function takes a tabi signature, whichever of tvm-ffi's types it asks for") {
  Sample x({2, 3});
  const Module plain = wrap([&](const ffi::Tensor& a, ffi::TensorView b, DLTensor* c,
                                const ffi::String& text, bool flag, f64 number) {
    CHECK((a.data_ptr() == x.data && b.data_ptr() == x.data && c->data == x.data));
    return a.stride(0) + static_cast<i64>(text.size()) + (flag ? 10 : 0) + static_cast<i64>(number);
  });
  using Rows = Ndarray<f32, B, 3>;
  const auto f = plain.get<f32(Rows, Rows, Rows, Str, bool, f32)>().value();
  CHECK(f(Rows(x.data, 2), x.dl, x.dl, "a long enough text", true, 100).value() == 131);
  CHECK(cause(f(Rows(x.data, 1), x.dl, x.dl, "", true, 1)) ==
        "f: args[1]: axis 0 (batch) must be 1 as in args[0] axis 0, found 2");

  const Module nested = wrap([&](const ffi::Map<ffi::String, ffi::Any>& map,
                                 const ffi::Dict<ffi::String, i64>& dict,
                                 const ffi::List<ffi::Tensor>& list) {
    CHECK(list[0].data_ptr() == x.data);
    const ffi::Dict<ffi::String, ffi::Any> out{{"z", map["b"]}, {"y", ffi::Shape({dict["k"], 2})}};
    return ffi::Array<ffi::Any>{out, ffi::List<i64>{4}};
  });
  using In = SDict<Field<"b", i32>, Field<"a", i32>>;
  using Out = Results<SDict<Field<"z", f32>, Field<"y", ListOf<i64>>>, SList<i8>>;
  const auto [dict, list] = nested.get<Out(In, DictOf<i64>, ListOf<Rows>)>()
                                .value()(In(1, 2), std::tuple("k"_a = 3), std::tuple(x.dl))
                                .value();
  CHECK(std::tuple(get<"z">(dict), get<"y">(dict)[0], get<0>(list)) == std::tuple(1.0F, 3, 4));
  const Value out = nested.get()
                        ->call({Dict{{"b", 8}}, Dict{{"k", 3}}, List{Tensor::borrow(x.dl).value()}})
                        .value();
  CHECK(*Lazy<Tensor>(out)[0]["z"].value()->as<i32>() == 8);
}

TEST_CASE("values go both ways without copying data") {
  const auto x = floats({1, 2});
  const Value value =
      Dict{{"x", List{x, "text", 2.5, nullptr}}, {"h", Handle<int, "test.Int">::make(4)}};
  const ffi::Any any = to_tvm_ffi(value).value();
  const auto tensor = any.cast<ffi::Map<ffi::String, ffi::Any>>()["x"]
                          .cast<ffi::Array<ffi::Any>>()[0]
                          .cast<ffi::Tensor>();
  CHECK(tensor.data_ptr() == x.data());
  const Lazy<Tensor> back(from_tvm_ffi(any));
  CHECK(back["x"][0].tensor()->data() == x.data());
  CHECK(*back["x"][1].value()->as<std::string>() == "text");
  CHECK(back["h"].value()->is_same(value.as<Dict>().value()["h"]));
  CHECK(to_tvm_ffi(*back["x"][0].value())->cast<ffi::Tensor>().same_as(tensor));

  const Value device = from_tvm_ffi(cuda1).value();
  CHECK(*wrap([](DLDevice given) { return given.device_id; }).get()->call({device})->as<i32>() ==
        1);
  CHECK(outcome(from_tvm_ffi(ffi::Map<i64, i64>{{1, 2}})) ==
        "value: keys must be strings, found 1");
  ffi::List<ffi::Any> loop;
  loop.push_back(loop);
  CHECK(says(from_tvm_ffi(loop), "must nest at most 64 levels deep"));
  loop.clear();
}

TEST_CASE("a u64 above the range of i64 travels as a BigInt") {
  const auto same = echo().get<u64(u64)>().value();
  for (const u64 number : {u64{0}, (u64{1} << 63) - 1, u64{1} << 63, ~u64{0}}) {
    CHECK(same(number).value() == number);
    CHECK(to_tvm_ffi(number)->cast<ffi::BigInt>() == ffi::BigInt(number));
  }
  CHECK(says(echo().get<i64(u64)>().value()(~u64{0}), "found 18446744073709551615"));
  for (const f64 beyond : {0x1p64, -0x1p64, -0x1.8p63}) {
    const Value big = from_tvm_ffi(ffi::BigInt(beyond)).value();
    CHECK(!big.as<u64>());
    CHECK(to_tvm_ffi(big)->cast<ffi::BigInt>() == ffi::BigInt(beyond));
  }
}

TEST_CASE("an error that a function returns is a failure, unless its slot can hold it") {
  const Module module =
      wrap([]() -> ffi::Expected<i64> { return ffi::Error("ValueError", "not today", ""); });
  CHECK(outcome(module.get<void()>().value()()) == "f: ValueError: not today");
  CHECK(outcome(module.get<i64()>().value()()) == "f: ValueError: not today");
  CHECK(to_tvm_ffi(module.get()->call().value())->cast<ffi::Error>().message() == "not today");
}

TEST_CASE("tvm-ffi cannot confirm the names of arguments") {
  const Module module = wrap([](i64 a, i64 b) { return a - b; });
  using Subtract = i64(Named<"a", i64>, Named<"b", i64>);
  const auto subtract = module.get<Subtract>("", UncheckedNames::allow).value();
  CHECK(subtract("b"_a = 1, "a"_a = 3).value() == 2);
  CHECK(says(module.get<Subtract>("", UncheckedNames::refuse), "has no names to check"));
  CHECK(echo().get<Layer(Layer)>("", UncheckedNames::refuse));
}

TEST_CASE("nothing dangles that a function returns or keeps") {
  Sample x({2});
  int deletions = 0;
  const auto same = echo().get<Vector(Vector)>().value();
  const auto copy = same(x.dl).value();
  const auto inner = echo().get<ListOf<Vector>(ListOf<Vector>)>().value()(std::tuple(x.dl)).value();
  const auto tail =
      wrap([](const ffi::Tensor& t) { return t.as_strided(ffi::Shape({1}), ffi::Shape({1}), 1); })
          .get<Ndarray<f32, 1>(Vector)>()
          .value()(x.dl)
          .value();
  Tensor shared = same(counted(x.dl, deletions).read_only())->tensor();

  ffi::Array<ffi::Tensor> kept;
  const auto keep =
      wrap([&](const ffi::Tensor& t) { kept.push_back(t); }).get<void(Vector)>().value();
  CHECK(says(keep(x.dl), "args: the function has kept a borrowed f32[2]"));
  CHECK(keep(counted(x.dl, deletions)));
  x.data[0] = x.data[1] = 9;
  CHECK(std::tuple(values_of(copy), values_of(inner[0]), values_of(tail)) ==
        std::tuple(Floats{0, 1}, Floats{0, 1}, Floats{1}));
  CHECK((shared.data() == x.data && shared.is_read_only()));
  CHECK(static_cast<f32*>(kept[0].data_ptr())[1] == 1);
  CHECK(kept[1].data_ptr() == x.data);
  CHECK(deletions == 0);
  kept = {};
  shared = {};
  CHECK(deletions == 2);
}

TEST_CASE("a call within a call has tensors of its own") {
  const auto size = wrap([](const ffi::Tensor& t) { return t.numel(); }).get<i64(Vector)>().value();
  const auto outer = wrap([&](const ffi::Tensor& t) {
    const i64 inner = size(Floats(5)).value();
    return (10 * inner) + t.numel();
  });
  CHECK(outer.get<i64(Vector)>().value()(Floats(2)).value() == 52);
}

TEST_CASE("an export brings its signature, so mistakes show at bind") {
  const Module module = library();
  const auto sums =
      module.get<Sums>("sums").value()(std::vector<KeyAndValue>{{{1, 2}, {10, 20}}}).value();
  CHECK(values_of(get<"sums">(sums)[0]) == Floats{11, 22});
  const Value counter = module.get("counter")->call().value();
  CHECK(*module.get("bump")->call({counter})->as<i64>() == 1);
  CHECK(says(module.get<void(Str, Vector)>("same"), "args[0]: the type is declared as str"));
  CHECK(says(module.get<void(Ndarray<f64, Dyn, Writable>)>("fill"),
             "declared as f64, but the callee's is f32"));
  CHECK(says(module.get("sum"), "libtvm_ffi_library.so: no function is named \"sum\""));
  CHECK(says(load_tvm_ffi("missing.so"), "missing.so: cannot open the file"));
  CHECK(says(load_tvm_ffi(truncated("libtvm_ffi_library.so", 9000)), "the library is truncated"));
  CHECK(wrap_tvm_ffi(ffi::Module::LoadFromFile(file("libtvm_ffi_library.so")))->get<Sums>("sums"));
}

TEST_CASE("failures keep their text, and wrong results are refused") {
  const Module failing = wrap([] { TVM_FFI_THROW(IndexError) << "no such row"; });
  CHECK(outcome(failing.get<void()>().value()()) == "f: IndexError: no such row");
  CHECK(says(failing.get()->call({1}), "Mismatched number of arguments"));
  CHECK(says(wrap_tvm_ffi(ffi::Function()), "expected a function, got null"));
  CHECK(cause(echo().get<i8(i32)>().value()(300)) ==
        "f: results[0]: must be -128 to 127, found 300");
  CHECK(cause(echo().get<Vector(Str)>().value()("x")) ==
        "f: results[0]: must be an array, found a string");
  CHECK(cause(echo().get<Results<i32, i32>(ListOf<i32>)>().value()(std::tuple(1))) ==
        "f: results: must have 2 results, found 1");
  CHECK(cause(echo().get<SDict<Field<"a", i32>>(DictOf<i32>)>().value()(std::tuple("b"_a = 1)))
            .starts_with("f: results[0]: unknown key \"b\""));
}

TEST_CASE("stream and allocator carry over in both directions") {
  TVMFFIEnvSetDLPackManagedTensorAllocator(nullptr, 1,
                                           nullptr);  // which tvm_ffi_kernel may have set
  const TaggingAllocator allocator;
  Sample x({2});
  void* const stream = &x;
  using Remote = Ndarray<f32, Dyn, AnyDevice>;
  const auto where = library().get<Results<i64, i32, bool>(Remote)>("where").value();
  const auto [seen, id, has_allocator] =
      where.with({.stream = stream, .allocator = &allocator})(x.on(cuda1)).value();
  CHECK(std::tuple(seen, id, has_allocator) ==
        std::tuple(reinterpret_cast<std::intptr_t>(stream), 1, true));
  CHECK(TVMFFIEnvGetStream(kDLCUDA, 1) == nullptr);
  CHECK(TVMFFIEnvGetDLPackManagedTensorAllocator() == nullptr);

  const Module like = wrap([](ffi::TensorView t) {
    return ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, t.shape(), t.dtype(), t.device());
  });
  const auto made = like.get<Remote(Remote)>()->with({.allocator = &allocator})(x.dl).value();
  CHECK(std::pair(made.device().device_id, made.size()) == std::pair(1, i64{2}));
  CHECK(says(like.get<Remote(Remote)>().value()(x.dl), "allocator is nullptr"));
}

TEST_CASE("an export can pass its Context on") {
  const TaggingAllocator allocator;
  const auto outer =
      wrap_tvm_ffi(ffi::Function::FromExternC(nullptr, __tvm_ffi_forward, nullptr))->get<i64()>();
  CHECK(outer->with({.allocator = &allocator})().value() == 1);
}

TEST_CASE("a call can be made as a thread ends") {
  const auto size = wrap([](const ffi::Tensor& t) { return t.numel(); }).get<i64(Vector)>().value();
  i64 total = 0;
  std::thread([&] {
    // Made first, and so destroyed after what tabi keeps for the thread.
    thread_local std::shared_ptr<void> last;
    last = {nullptr, [&](void*) { total += size(Floats(2)).value(); }};
    total += size(Floats(3)).value();
  }).join();
  CHECK(total == 5);
}

TEST_CASE("an observed function still takes its keys and results from the caller's signature") {
  const Module swap =
      wrap([](const ffi::Map<ffi::String, i64>& in) { return ffi::Array<i64>{in["b"], in["a"]}; });
  int seen = 0;
  const DynFunction f = observe(swap.get().value(), [&](const ObservedCall&) { ++seen; }).value();
  using In = SDict<Field<"b", i32>, Field<"a", i32>>;
  const auto [b, a] = f.as<Results<i32, i32>(In)>().value()(In(1, 2)).value();
  CHECK(std::tuple(b, a, seen) == std::tuple(1, 2, 1));
}

TEST_CASE("threads share a function, failed allocations leak nothing, and memory stays flat") {
  const auto same = echo().get<Vector(Vector)>().value();
  CHECK(on_threads(4, 200, [&](f32 i) { return same(Floats{i}).value()(0) == i; }) == 800);
  const auto lists = echo().get<ListOf<Vector>(ListOf<Vector>)>().value();
  Sample x({4});
  CHECK(fail_each_allocation([&] { return lists(std::tuple(x.dl, x.dl)); }) > 3);
  const auto sums = library().get<Sums>("sums").value();
  const std::vector<KeyAndValue> layers{{{1}, {2}}};
  const auto refuse = library().get<void()>("refuse").value();
  CHECK(growth([&](int i) {
          static_cast<void>(i % 50 == 0 ? sums(layers) && refuse() : static_cast<bool>(same(x.dl)));
        }) < 4096);
}

TEST_CASE("the manual's call runs") {
  const std::string path_of_library = file("libtvm_ffi_library.so");
#include <snippets/engines.tvm_ffi_call.inc>
  CHECK(values_of(y) == Floats{10, 26});
}

TEST_CASE("a signature over a plain function gives it checks, infer and prepared calls") {
  using Matrix = Ndarray<f32, Dyn, Dyn>;
  const Module kernels = Module::load(file("libtvm_ffi_library.so")).value();
  const auto norm = kernels.get<Matrix(Matrix, Ndarray<f32, Dyn>)>("rms_norm").value();
  Floats data{3, 3, 4, -4};
  Floats weight{1, 2};
  Floats y(4);
  const Matrix x(data.data(), 2, 2);
  CHECK(std::abs(norm(x, weight).value()(1, 1) + 2) < 1e-5);
  CHECK(cause(norm(x, data)).starts_with("rms_norm: args.weight: axis 0 (width) must be 2"));
  CHECK(cause(norm(Matrix(data.data(), 4, 1), Floats{1}))
            .starts_with("rms_norm: width % 2 == 0 fails"));
  CHECK(norm.infer(x, weight)->at(0).byte_size() == 16);
  PreparedCall call =
      norm.into(Ndarray<f32, Dyn, Dyn, Writable>(y.data(), 2, 2)).prepare(x, weight).value();
  weight[1] = 5;
  REQUIRE(call());
  CHECK(std::abs(y[3] + 5) < 1e-5);

  const auto shift =
      kernels
          .get<Results<i32, Vector>(Vector, Optional<Vector>, Str, DTypeOf<TypeVar<"T", f16, f64>>,
                                    ListOf<i64>)>("shift")
          .value();
  const auto [bits, shifted] =
      shift(weight, weight, "-", dtype_of<f16>, std::array{0, 100}).value();
  CHECK((bits == 16 && shifted(1) == 90));
  CHECK(shift(weight, nullptr, "?", dtype_of<f64>, std::array{0}).error().message() ==
        "shift: ValueError: no such sign");
  CHECK(kernels.get<Vector(Vector)>("misspelt").value()(weight).error().code() ==
        ErrorCode::not_found);
}

TEST_CASE("a function under a signature takes lists, any rank and any strides") {
  using Any3 = Ndarray<f32, AnyRank, Strided>;
  const auto f =
      make_function(tvm_ffi_kernel<i64(ListOf<Vector>, Any3, Ndarray<f32, 2, 3, ColumnMajor>)>(
          ffi::Function::FromTyped(
              [](const ffi::Array<ffi::Tensor>& all, ffi::TensorView x, ffi::TensorView y) {
                return (100 * all[1].size(0)) + (10 * x.stride(0)) + y.stride(1);
              })));
  const Sample sample({2, 4, 2});
  CHECK(f(std::vector<Floats>{{1}, {1}}, sample.dl, Ndarray<f32, 2, 3, ColumnMajor>(sample.data))
            .value() == 182);
}

TEST_CASE("a function under a signature can allocate, and must return what that says") {
  const auto f = make_function(tvm_ffi_kernel<i64(bool)>(ffi::Function::FromTyped([](bool fits) {
    const i64 size = 2;
    const auto made = ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, {&size, 1},
                                                dtype_of<f32>.dl(), {kDLCPU, 0});
    return fits ? ffi::Any(made.numel()) : ffi::Any(made);
  })));
  CHECK(f(true).value() == 2);
  CHECK(cause(f(false)) == "results[0]: must be a number, found tvm-ffi's ffi.Tensor");
}

TEST_CASE("a function under a signature gets the call's stream, and may not keep an argument") {
  using OnGpu = Ndarray<f32, 2, Cuda>;
  void* seen = nullptr;
  ffi::Optional<ffi::Tensor> kept;
  const auto f = make_function(tvm_ffi_kernel<void(OnGpu, Optional<Vector>)>(
      ffi::Function::FromTyped([&](const ffi::Tensor& x, const ffi::Optional<ffi::Tensor>& other) {
        seen = TVMFFIEnvGetStream(kDLCUDA, x.device().device_id);
        kept = other;
      })));
  Sample sample({2});
  REQUIRE(f.with({.stream = &sample})(sample.on(cuda1), nullptr));
  CHECK(seen == &sample);
  CHECK(f(sample.on(cuda1), Floats{7}).error().code() == ErrorCode::access);
  CHECK(*static_cast<const f32*>(kept.value().data_ptr()) == 7);
}

}  // namespace test
