#include <random>
#include <tabi/trace.hpp>

#include "support/support.hpp"

namespace test::overload_test {
namespace {

using AnyVector = Ndarray<Any, N, Strided, AnyDevice>;

Module plugin() {
  return Module::load(TABI_TEST_PLUGIN_PREFIX "overloads_plugin" TABI_TEST_PLUGIN_SUFFIX).value();
}

Value value_of(const DLTensor& t) { return Tensor::borrow(t).value(); }

template <class... F>
Result<Module> merged(const F&... functions) {
  return Module::merge({Module::of("m", {functions.callee()}).value()...});
}

template <i64 Number, class... Parameters>
auto numbered() {
  return make_function([](Parameters... /*parameters*/) { return Number; }, "f");
}

TEST_CASE("overloads are capturable if each that may be on a GPU is, and an observed call is not") {
  const auto is_capturable = [](const Callee& callee) {
    return (callee.abi().flags & TABI_FUNCTION_CAPTURABLE) != 0;
  };
  const auto promised = make_function([](Ndarray<f32, N, Cuda> /*x*/) {}, "f", Capturable);
  const auto other = make_function([](Ndarray<f16, N, Cuda> /*x*/) {}, "f");
  const auto on_host = make_function([](Ndarray<f32, N> /*x*/) {}, "f");
  CHECK((is_capturable(promised.callee()) && !is_capturable(other.callee())));
  CHECK(is_capturable(bind_function<void(Ndarray<f32, 3, Cuda>)>(promised.callee())->callee()));
  CHECK(is_capturable(merged(promised, on_host).value().get()->callee()));
  CHECK(!is_capturable(merged(promised, other).value().get()->callee()));
  CHECK(!is_capturable(observe(promised.callee(), [](const ObservedCall& /*call*/) {}).value()));
}

TEST_CASE("the first overload that fits runs, on the typed and runtime paths and when prepared") {
  const auto typed = plugin().get<i64(AnyVector)>("which").value();
  const DynFunction dynamic = plugin().get("which").value();
  const auto which = [&](const DLTensor& x) {
    i64 prepared = -1;
    typed.into(prepared).prepare(x).value()().value();
    CHECK(dynamic.call({}, {{"x", value_of(x)}})->as<i64>().value() == prepared);
    CHECK(typed(x).value() == prepared);
    return prepared;
  };
  CHECK(which(Sample({3}).on(cuda0)) == 1);
  CHECK(which(Sample({3}).dl) == 2);
  Sample shifted({4});
  shifted.dl.byte_offset = 4;
  CHECK(which(shifted.dl) == 3);
  CHECK(which(Sample({3}, dtype_of<f16>).dl) == 4);
  CHECK(which(Sample({3}, dtype_of<f64>).with_strides({2})) == 5);
}

TEST_CASE("a refusal says why each overload failed, in a plan as in a call") {
  const auto f = plugin().get<i64(AnyVector)>("which").value();
  Sample x({3});
  x.with_strides({2});
  const std::string message = outcome(f(x.dl));
  CHECK(message.starts_with("which: args: must fit an overload\n  overload 0: args.x: must be "));
  CHECK(message.find("\n  overload 4: args.x: element type must be f64, found f32") !=
        std::string::npos);
  CHECK(outcome(f.infer(x.dl)) == message);
  CHECK(outcome(plugin().get("which")->with(Convert::never).call({value_of(x.dl)})) == message);
  i64 result = 0;
  CHECK(outcome(f.into(result).prepare(x.dl)) == message);
}

TEST_CASE(
    "the runtime path converts only if nothing fits, and then for the overload that loses least") {
  const DynFunction f = plugin().get("which").value();
  CHECK(f.call({value_of(Sample({3}).with_strides({2}))})->as<i64>().value() == 2);
  CHECK(f.call({value_of(Sample({3}, dtype_of<i32>).dl)})->as<i64>().value() == 5);
  CHECK(f.call({List{0.1, 0.2}})->as<i64>().value() == 5);

  const DynFunction wider_first =
      merged(numbered<0, Ndarray<f64, Dyn>>(), numbered<1, Ndarray<f32, Dyn>>())->get("f").value();
  CHECK(wider_first.call({value_of(Sample({3}).with_strides({2}))})->as<i64>().value() == 1);
}

TEST_CASE("binding drops the overloads that cannot fit, and one that is left is called directly") {
  const auto one = plugin().get<i64(Ndarray<f16, N>)>("which").value();
  CHECK(parse_signature(one.callee().reflection()).value() ==
        signature_of<i64(Named<"x", Ndarray<f16, N>>)>());
  const auto two = plugin().get<i64(Ndarray<f32, N>)>("which").value();
  CHECK(parse_signature(two.callee().reflection())->overloads().size() == 2);
  const auto none = plugin().get<i64(Ndarray<i8, N>)>("which");
  CHECK(none.error().code() == ErrorCode::signature);
  CHECK(outcome(none).find("overload 3: args[0]: the element type is declared as i8, but the "
                           "callee's is f16") != std::string::npos);
}

TEST_CASE("a declared signature still holds where an overload is looser") {
  const auto f = merged(numbered<0, Ndarray<f32, 2>, Ndarray<f32, 3>>(),
                        numbered<1, Ndarray<f32, 4>, Ndarray<f32, 4>>())
                     ->get<i64(Ndarray<f32, N>, Ndarray<f32, N>)>()
                     .value();
  CHECK(f(Sample({4}).dl, Sample({4}).dl).value() == 1);
  CHECK(f(Sample({2}).dl, Sample({3}).dl).error().code() == ErrorCode::shape);
}

TEST_CASE("when() is asked as the plugin loads") {
  CHECK(plugin().get("absent").error().code() == ErrorCode::not_found);
  CHECK(plugin().get<i64()>("alone").value()().value() == 1);
}

TEST_CASE("the reflection has each overload, and what they have in common") {
  const Signature signature = plugin().get("attend")->signature().value();
  CHECK(to_string(signature) == "(x: _1<f16|f32>[n,_2], scale: f32 = 1.0) -> _1<f16|f32>[n,_2]");
  CHECK(signature.doc() == "Attends.");
  CHECK(signature.results()[0].is_out());
  REQUIRE(signature.overloads().size() == 4);
  CHECK(to_string(signature.overloads()[2]) == "(x: f32[n,4], scale: f32 = 1.0) -> f32[n,4]");
  CHECK(parse_signature(to_json(signature)).value() == signature);
}

TEST_CASE("the arguments choose an overload with Outs, and the outputs do not") {
  using Heads = Ndarray<TypeVar<"T", f16, f32>, N, Dim<"d">>;
  const auto f = plugin().get<Heads(Heads)>("attend").value();
  for (const auto& [head, wanted] : {std::pair<i64, f32>{2, 6}, {4, 12}, {3, -1}}) {
    Sample x({2, head});
    const Sample y({2, head});
    x.data[0] = 3;
    CHECK(outcome(f.into(y.dl)(x.dl)) == "ok");
    CHECK(y.data[0] == wanted);
    CHECK(f.infer(x.dl).value()[0].shape() == std::vector<i64>{2, head});
    CHECK(f.scratch_bytes(x.dl).value() == (head == 3 ? 8 : 0));
    CHECK(outcome(f.into(x.dl)(x.dl)) == "ok");
    CHECK(x.data[0] == wanted);
  }
}

TEST_CASE("merge makes overloads of one name, in order, and keeps the rest") {
  const Callee first =
      make_function([](Ndarray<f16, N>) { return i64{7}; }, "which", "x"_a).callee();
  const Module all = Module::merge({Module::of("m", {first}).value(), plugin()}).value();
  CHECK(all.functions().size() == 3);
  const auto f = all.get<i64(AnyVector)>("which").value();
  CHECK(f(Sample({3}, dtype_of<f16>).dl).value() == 7);
  CHECK(f(Sample({3}).dl).value() == 2);
  CHECK(all.get("which")->signature().value().overloads().size() == 6);
}

TEST_CASE("an overload may be a callee that checks nothing, or one that is observed") {
  const Callee raw =
      raw_callee(R"({"a":[["ndarray","i8",1,null]],"r":["i64"]})", 1,
                 [](const TabiValue*, TabiValue* results) { *results = integer(9); });
  int calls = 0;
  const auto other = make_function([](Ndarray<f32, N>) { return i64{1}; }, "raw");
  const Module all =
      Module::merge({Module::of("c", {raw}).value(), Module::of("m", {other.callee()}).value()})
          .value();
  const DynFunction f = observe(*all.get(), [&calls](const ObservedCall&) { ++calls; }).value();
  CHECK(f.call({value_of(Sample({3}, dtype_of<i8>).dl)})->as<i64>().value() == 9);
  CHECK(f.call({value_of(Sample({3}).dl)})->as<i64>().value() == 1);
  CHECK(calls == 2);
}

TEST_CASE("overloads whose parameters differ are refused") {
  using Vector = Ndarray<f32, N>;
  const std::string start = "m + m: f: args";
  const std::string must = ": overloads must have the same parameters, found ";
  const auto plain = numbered<0, Vector>();
  CHECK(outcome(merged(plain, numbered<1, f32>())) == start + "[0]" + must + "f32[n] and f32");
  CHECK(outcome(merged(plain, numbered<1, Vector, f32>())) ==
        start + must + "(f32[n]) and (f32[n], f32)");
  CHECK(outcome(merged(plain, numbered<1, Named<"x", Vector>>())) ==
        start + "[0]" + must + "f32[n] and x: f32[n]");
  CHECK(!merged(plain, numbered<1, Ndarray<f32, N, Writable>>()));
  CHECK(!merged(plain, make_function([](Vector) {}, "f")));
  CHECK(!merged(make_function([](f32) {}, "f", "k"_a = 1),
                make_function([](f32) {}, "f", "k"_a = 2)));
}

TEST_CASE("the choice is that of trying each in turn, and what they have in common admits it") {
  constexpr auto D = Dim<"d">;
  using T = TypeVar<"T", f16, f32>;
  const std::vector<Callee> all{
      numbered<0, Ndarray<f16, N, 2>, Ndarray<f16, 2>, OneOf<1, 2>>().callee(),
      numbered<1, Ndarray<f32, N, D>, Ndarray<f32, D>, i64, Where<one_of(D, 1, 3)>>().callee(),
      numbered<2, Ndarray<T, N, D, Cuda>, Ndarray<T, N, Cuda>, Extent<N>>().callee(),
      numbered<3, Ndarray<T, N, N + 1>, Ndarray<Any, Dyn>, Extent<D>, Where<D == 3>>().callee(),
      numbered<4, Ndarray<f32, Dims<"all">>, Ndarray<f32, 1, AnyDevice>, i32>().callee(),
      numbered<5, Ndarray<f32, N, 2>, Ndarray<f16, N>, Extent<2>>().callee()};
  std::mt19937 random(1);
  const auto up_to = [&random](u32 most) { return static_cast<i64>(1 + (random() % most)); };
  int accepted = 0;
  for (int round = 0; round < 30; ++round) {
    std::vector<Module> modules;
    std::vector<DynFunction> each;
    for (i64 i = 1 + up_to(4); i != 0; --i) {
      const Callee& callee = all[random() % all.size()];
      modules.push_back(Module::of("m", {callee}).value());
      each.push_back(bind_function(callee)->with(Convert::never));
    }
    const DynFunction f = Module::merge(modules)->get()->with(Convert::never);
    const Signature signature = f.signature().value();
    for (int call = 0; call < 100; ++call) {
      const auto type = [&] { return up_to(2) == 1 ? dtype_of<f16> : dtype_of<f32>; };
      Sample x(up_to(6) == 1 ? std::vector{up_to(3)} : std::vector{up_to(2), up_to(3)}, type());
      Sample y({up_to(3)}, type());
      if (up_to(4) == 1) x.on(cuda0), y.on(cuda0);
      const std::vector<Value> args{value_of(x.dl), value_of(y.dl), up_to(3)};
      i64 wanted = -1;
      for (std::size_t i = each.size(); i-- != 0;) {
        if (const Result<Value> result = each[i].call(args)) wanted = *result->as<i64>();
      }
      const Result<Value> result = f.call(args);
      REQUIRE((result ? *result->as<i64>() : -1) == wanted);
      if (!result) continue;
      ++accepted;
      const auto* cells = reinterpret_cast<const TabiValue*>(args.data());
      REQUIRE(!detail::Ref(detail::check_args(detail::table_of(signature), nullptr, cells, 3)));
    }
  }
  CHECK(accepted > 200);
}

TEST_CASE("binding keeps an overload that takes only some calls: with no null, or narrow numbers") {
  using Vector = Ndarray<f32, N>;
  const auto biased = merged(numbered<0, Vector>(), numbered<1, Optional<Vector>>())
                          ->get<i64(Optional<Vector>)>()
                          .value();
  CHECK(biased(Sample({2}).dl).value() == 0);
  CHECK(biased(nullptr).value() == 1);
  const Module widths = merged(numbered<0, i32>(), numbered<1, i64>()).value();
  CHECK(widths.get<i64(i64)>().value()(1).value() == 0);
  CHECK(widths.get<i64(i64)>().value()(i64{1} << 40).value() == 1);
  CHECK(widths.get<i64(i32)>().value()(1).value() == 0);
  CHECK(widths.get<i64(i16)>().error().code() == ErrorCode::signature);
}

TEST_CASE("a planned workspace does for whichever overload the addresses choose") {
  using Vector = Ndarray<f32, N>;
  const auto f = merged(make_function([](Ndarray<f32, N, Aligned<64>>) {}, "f"),
                        make_function([](Vector, Scratch<Vector>) {}, "f"),
                        make_function([](Vector, Scratch<Ndarray<f64, N>>) {}, "f"))
                     ->get<void(Vector)>()
                     .value();
  CHECK(f.scratch_bytes(TensorSpec(dtype_of<f32>, {8})).value() == 32);
}

}  // namespace
}  // namespace test::overload_test
