#include <ATen/core/Tensor.h>
#include <ATen/ops/_make_dual_ops.h>
#include <c10/core/InferenceMode.h>

#include "torch_values.hpp"

namespace test {
namespace {

using Matrix = Ndarray<f32, Dyn, Dyn>;
using AnyMatrix = Ndarray<f32, Dyn, Dyn, Strided>;

at::Tensor without_storage() {
  const at::Tensor view = counting({3, 3}).slice(0, 1);
  view.storage().set_data_ptr_noswap({});
  return view;
}

}  // namespace

TEST_CASE("a borrowed at::Tensor costs no copy, no allocation and no count") {
  const at::Tensor x = counting({4, 6}).slice(0, 1, 3);
  const auto f = make_function(
      [&x](Matrix m) { return m.data() == x.data_ptr() && x.use_count() == 1 ? m(1, 2) : -1; });
  const Allocations allocations;
  const f32 found = f(x).value();
  CHECK(allocations.count() == 0);
  CHECK(found == 14);
  CHECK(as<Matrix>(x).value().data() == x.data_ptr());

  CHECK(cause(f(x.t())) ==
        "args[0]: axis 1 must have stride 1, found 6 in strides [1,6], which must be [2,1]");
  CHECK(make_function([](AnyMatrix m) { return m(2, 1); })(x.t()).value() == 14);
  CHECK(cause(f(x.to(at::kDouble))) == "args[0]: element type must be f32, found f64");
  CHECK(accepts<Matrix>()(counting({0, 3})));
  CHECK(as<Ndarray<f32, AnyRank>>(as<Tensor>(x[1][2]).value().dl()).value().rank() == 0);
}

TEST_CASE("each of torch's element types keeps its meaning, in both directions") {
  const std::pair<at::ScalarType, DType> types[] = {{at::kBool, dtype_of<bool>},
                                                    {at::kByte, dtype_of<u8>},
                                                    {at::kChar, dtype_of<i8>},
                                                    {at::kShort, dtype_of<i16>},
                                                    {at::kInt, dtype_of<i32>},
                                                    {at::kLong, dtype_of<i64>},
                                                    {at::kUInt16, dtype_of<u16>},
                                                    {at::kUInt64, dtype_of<u64>},
                                                    {at::kHalf, dtype_of<f16>},
                                                    {at::kBFloat16, dtype_of<bf16>},
                                                    {at::kDouble, dtype_of<f64>},
                                                    {at::kComplexFloat, dtype_of<c64>},
                                                    {at::kFloat8_e4m3fn, dtype_of<f8e4m3fn>},
                                                    {at::kFloat8_e5m2fnuz, dtype_of<f8e5m2fnuz>}};
  for (const auto& [theirs, ours] : types) {
    const Tensor in = as<Tensor>(counting({2}).to(theirs)).value();
    CHECK(in.dtype() == ours);
    const at::Tensor out = as<at::Tensor>(astype(in, ours).value()).value();
    CHECK(out.scalar_type() == theirs);
    CHECK(out.to(at::kComplexDouble).equal(counting({2}).to(at::kComplexDouble)));
  }
}

TEST_CASE("an at::Tensor that is no plain array is refused with its path and the reason") {
  const auto f = accepts<Named<"x", Ndarray<Any, AnyRank, Strided, AnyDevice>>>();
  const auto kept = accepts<Named<"x", Tensor>>();
  const at::Tensor x = counting({2, 2});
  const at::Tensor z = x.to(at::kComplexFloat);
  const std::pair<at::Tensor, std::string> cases[] = {
      {at::Tensor(), "got null"},
      {without_storage(), "no data that DLPack can point to>"},
      {x.to_sparse(), "sparse, nested or opaque>"},
      {z.conj(), "needs resolve_conj()>"},
      {x._neg_view(), "needs resolve_neg()>"},
      {counting({1}).view(std::vector<i64>(65, 1)), "more than 64 dims>"},
      {x.view(at::kFloat4_e2m1fn_x2), "quantized or packed elements>"},
      {x.view(at::kBits8), "quantized or packed elements>"},
      {x.to(at::kMeta), "no data that DLPack can point to>"}};
  for (const auto& [tensor, reason] : cases) {
    for (const std::string& message : {outcome(f(tensor)), outcome(kept(tensor))}) {
      INFO(message);
      CHECK((message.starts_with("args.x: must be an array") && message.ends_with(reason)));
    }
  }
  CHECK(accepts<Optional<Matrix>>()(at::Tensor()));
  CHECK(cause(make_function([&z] { return z.conj(); })()) ==
        "results[0]: must be an array, found a handle");
}

TEST_CASE("a callee writes to an at::Tensor, unless autograd is watching it") {
  const auto fill = make_function([](Ndarray<f32, Dyn, Writable> y) { y(1) = 7; });
  const at::Tensor y = counting({2}).requires_grad_();
  CHECK(fill(y).error().code() == ErrorCode::access);
  CHECK(accepts<Ndarray<f32, Dyn>>()(y));
  REQUIRE(fill(y.detach()));
  CHECK(y[1].item<f32>() == 7);
  const c10::AutoGradMode no_grad(false);
  CHECK(fill(y));

  const at::Tensor table = counting({2, 2});
  REQUIRE(make_function([] { return floats({8, 9}); }).into(table[1])());
  CHECK(table[1][1].item<f32>() == 9);
}

TEST_CASE("at::Tensors go in inside structs and containers, on both paths") {
  using Pair = SDict<Field<"key", Ndarray<f32, Past>>, Field<"value", Ndarray<f32, Past>>>;
  using Slots = SDict<Field<"cache", ListOf<Pair>>, Field<"extras", DictOf<Matrix>>,
                      Field<"mask", Optional<Ndarray<bool, Dyn>>>>;
  const auto f = make_function([](const Slots& state) {
    return get<"value">(get<"cache">(state)[1])(2) + get<"extras">(state).at("w").value()(1, 1);
  });
  State state{{{counting({3}), counting({3})}, {counting({3}), counting({3})}},
              {{"w", counting({2, 2})}},
              counting({2}).to(at::kBool)};
  const Allocations allocations;
  const f32 sum = f(state).value();
  CHECK(allocations.count() == 0);
  CHECK(sum == 5);

  state.extras["w"] = counting({2, 2}).to(at::kDouble).t();
  CHECK(cause(f(state)) == "args[0].extras[\"w\"]: element type must be f32, found f64");
  CHECK(DynFunction(f).call({to_value(state).value()})->as<f32>().value() == 5);
  CHECK(DynFunction(accepts<ListOf<Matrix>>()).call({List{counting({1, 1}), counting({2, 2})}}));
  CHECK(accepts<ListOf<Matrix>>()(at::TensorList{counting({1, 1})}));
}

TEST_CASE("a result becomes an at::Tensor that shares its data and frees it once") {
  Sample sample({2, 3});
  int deletions = 0;
  const auto make = make_function([&] { return counted(sample.dl, deletions); });
  const auto f = bind_function<at::Tensor()>(make.callee()).value();
  sample.with_strides({1, 2}).byte_offset = 8;
  {
    const at::Tensor row = f().value()[1];
    CHECK(row.data_ptr() == sample.data + 3);
    CHECK(row.sum().item<f32>() == 3 + 5 + 7);
    CHECK(deletions == 0);
  }
  CHECK(deletions == 1);

  sample.with_strides({1, -1});
  CHECK(outcome(f()) ==
        "at::Tensor: axis 1 must not have a negative stride, found -1; got f32[2,3]");
  sample.with_strides({3, 1}).dtype = dtype_of<i4>.dl();
  CHECK(outcome(as<at::Tensor>(make().value())) ==
        "at::Tensor: torch has no such element type; got i4[2,3]");
  sample.dl.dtype = dtype_of<f32>.dl();
  sample.on({kDLVulkan, 0});
  CHECK(outcome(f()).starts_with("torch: "));
  CHECK(deletions == 4);
}

TEST_CASE("an at::Tensor that is kept stays alive, and comes back as itself") {
  const auto same = make_function([](const Layer& layer) { return layer; });
  const Layer layer{counting({2, 3}), counting({4})};
  CHECK(same(layer)->key.is_same(layer.key));
  CHECK(layer.key.use_count() == 1);

  at::Tensor x = counting({2, 3});
  const Value kept = x;
  x.set_(counting({5}));
  const at::Tensor before = kept.as<at::Tensor>().value();
  CHECK(before.equal(counting({2, 3})));
}

TEST_CASE("returned containers make at::Tensors only as they are read") {
  const auto array = floats({1, 2});
  const List stored{Dict{{"y", array}}, Tensor::empty(dtype_of<i4>, {2}).value()};
  const auto get = make_function([&stored] { return Value(stored); });

  const Lazy<at::Tensor> lazy = bind_function<Lazy<at::Tensor>()>(get.callee()).value()().value();
  CHECK(lazy[0]["y"].tensor().value().data_ptr() == array.data());
  CHECK(lazy[1].tensor().error().code() == ErrorCode::type);
  CHECK(make_function([&stored](const Value& back) { return back.is_same(stored); })(lazy).value());

  const auto many =
      make_function([&] { return std::vector{array.tensor(), *stored[1].as<Tensor>()}; });
  const auto list = bind_function<ListOf<at::Tensor>()>(many.callee()).value()().value();
  CHECK(list[0].data_ptr() == array.data());
  CHECK_THROWS_AS(list[1], Error);
}

TEST_CASE("torch's allocator makes the results") {
  const Context context = torch_context();
  const auto make = make_function([](Context& own) { return empty<Matrix>(own, 2, 3); });
  const at::Tensor y = as<at::Tensor>(make.with(context)().value()).value();
  CHECK(y.resize_({100, 100}).numel() == 10000);  // torch does that only to memory of its own

  const auto page = empty<Ndarray<f32, Dyn, Aligned<4096>>>(context, 3).value();
  CHECK(reinterpret_cast<std::uintptr_t>(page.data()) % 4096 == 0);
  CHECK(empty<Ndarray<i4, Dyn>>(context, 5).value().size() == 5);
  CHECK(outcome(empty<Matrix>(context, i64{1} << 28, i64{1} << 28)).starts_with("torch: "));

  const Tensor from = as<Tensor>(counting({3, 2}).t()).value();
  const auto to = make().value();
  const auto& allocator = static_cast<const Allocator&>(*context.allocator);
  REQUIRE(allocator.copy(context, from.dl(), to.dl()));
  CHECK(values_of(to) == std::vector<f32>{0, 2, 4, 1, 3, 5});
}

TEST_CASE("a gradient that would lack a call's part is refused, on every path") {
  using Read = Ndarray<f32, N>;
  const auto twice = make_function([](Read x, Out<Read> y) {
    for (i64 i = 0; i < x.size(); ++i) y(i) = 2 * x(i);
  });
  // The gradient of x + step(x) at its first element, or the refusal.
  const auto gradient = [](const auto& step) -> std::string {
    const at::Tensor x = counting({2}).requires_grad_();
    try {
      x.add(step(x)).sum().backward();
      return std::to_string(x.grad()[0].item<int>());
    } catch (const c10::Error& error) {
      return std::string(error.what()).find("given to a tabi function") != std::string::npos
                 ? "refused"
                 : error.what();
    }
  };
  const auto typed = [&](const at::Tensor& x) { return as<at::Tensor>(twice(x).value()).value(); };
  CHECK(gradient(typed) == "refused");
  CHECK(gradient([&](const at::Tensor& x) { return typed(x.mul(3).flip(0)); }) == "refused");
  CHECK(gradient([&](const at::Tensor& x) { return typed(x.detach()); }) == "1");
  CHECK(gradient([&](const at::Tensor& x) {
          return DynFunction(twice).call({x})->as<at::Tensor>().value();
        }) == "refused");
  CHECK(gradient([&](const at::Tensor& x) {
          at::Tensor y = counting({2});
          return twice.into(y)(x).value(), y;
        }) == "refused");
  CHECK(gradient([&](const at::Tensor& x) {
          const c10::AutoGradMode no_grad(false);
          return typed(x);
        }) == "1");

  // Inference goes on as it would without grad mode, and leaves one mark.
  const at::Tensor weight = counting({2}).requires_grad_();
  const std::vector<at::Tensor> cache = counting({2, 2}).unbind(0);
  for (int step = 0; step < 3; ++step) REQUIRE(twice.into(cache[0])(weight));
  CHECK(cache[0].add(cache[1])[1].item<f32>() == 5);
  CHECK(torch::autograd::impl::hooks(weight).size() == 1);
}

TEST_CASE("a result in an argument's memory is a view of it, and a tangent or a trace is refused") {
  const auto tail = bind_function<at::Tensor(at::Tensor)>(
                        make_function([](const Tensor& x) { return x.slice(0, 1, 3); }).callee())
                        .value();
  const at::Tensor x = counting({3});
  const i64 version = x._version();
  tail(x).value().mul_(2);
  CHECK(x[2].item<f32>() == 4);
  CHECK(x._version() > version);

  const u64 level = torch::autograd::ForwardADLevel::get_next_idx();
  const std::string dual = outcome(tail(at::_ops::_make_dual::call(x, x.clone(), 0)));
  torch::autograd::ForwardADLevel::release_idx(level);
  CHECK(dual.find("with a tangent") != std::string::npos);
  const c10::impl::IncludeDispatchKeyGuard tracing(c10::DispatchKey::Tracer);
  CHECK(outcome(tail(x)).find("in a trace") != std::string::npos);
}

TEST_CASE("autograd sees a write to a Writable argument or an output, and no read") {
  using Written = Ndarray<f32, Dyn, Writable>;
  using Read = Ndarray<f32, Dyn>;
  const auto write = make_function([](Written x) { x(0) = 7; });
  const at::Tensor x = counting({2});
  const at::Tensor w = counting({2}).requires_grad_();
  const at::Tensor loss = w.mul(x).sum();
  const i64 version = x._version();
  REQUIRE(make_function([](Read, const Owned<Read>&, const Any&) {})(x, x, x));
  CHECK(x._version() == version);
  REQUIRE(write(x.slice(0, 1)));
  CHECK(x._version() == version + 1);
  try {
    loss.backward();
    FAIL("the gradient is of values that are gone");
  } catch (const c10::Error& error) {
    CHECK(std::string(error.what_without_backtrace()).find("modified by an inplace") !=
          std::string::npos);
  }
  REQUIRE(make_function([](ListOf<Owned<Written>>) {})(std::vector{x}));
  REQUIRE(make_function([] { return floats({1, 2}); }).into(x)());
  CHECK(x._version() == version + 3);

  CHECK(!write(w));
  CHECK(w._version() == 0);
  const at::Tensor inferred = [] {
    const c10::InferenceMode mode;
    return counting({2});
  }();
  CHECK(write(inferred).error().code() == ErrorCode::access);
  const c10::InferenceMode mode;
  CHECK(write(inferred));
}

TEST_CASE("a read-only tensor is copied on its way to torch") {
  const Tensor source = as<Tensor>(counting({2})).value();
  as<at::Tensor>(source.slice(0, 1, 2).value().read_only()).value().add_(5);
  CHECK(as<at::Tensor>(source).value()[1].item<f32>() == 1);
}

TEST_CASE("the manual's call runs") {
  const auto corner = [](Ndarray<f32, B, 4> a, Ndarray<f32, 4> b, Named<"scale", f32> scale,
                         Out<Ndarray<f32, B>> out) { out(0) = *scale * a(0, 3) * b(2); };
  const Module kernels = Module::of("", {make_function(corner, "score").callee()}).value();
  const at::Tensor x = counting({1, 4});
  const at::Tensor w = counting({4});
#include <snippets/tensors.torch.inc>
  CHECK(y->item<f32>() == 3);
}

}  // namespace test
