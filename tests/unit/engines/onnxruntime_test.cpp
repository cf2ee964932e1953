#include <cstring>

#include "onnxruntime_support.hpp"

namespace test {
namespace {

using Add = Results<Named<"difference", Vector>, Named<"sum", Vector>>(Named<"b", Vector>,
                                                                       Named<"a", Vector>);

}  // namespace

TEST_CASE("inputs and outputs bind by name, on both paths") {
  const DynFunction add = load("add").get("add").value();
  CHECK(to_string(add.signature().value()) ==
        "(a: f32[n], b: f32[n]) -> (sum: f32[n], difference: f32[n])");
  const auto [difference, sum] = add.as<Add>().value()(Floats{1, 2}, Floats{10, 20}).value();
  CHECK(std::pair(values_of(sum), values_of(difference)) ==
        std::pair(Floats{11, 22}, Floats{9, 18}));
  const List both = add.call({}, {{"b", List{1}}, {"a", List{5}}})->as<List>().value();
  CHECK(values_of(*both[1].as<Owned<Vector>>()) == Floats{4});
  CHECK(cause(add.as<Add>().value()(Floats{1}, Floats{1, 2})) ==
        "add: args.a: axis 0 (n) must be 1 as in args.b axis 0, found 2");
  CHECK(get<0>(add.as<Add>().value()(Floats{}, Floats{}).value()).size() == 0);
}

TEST_CASE("results outlive their session, and what they alias") {
  Owned<Vector> sum;
  {
    const Ort::Env environment;
    const auto add = wrap_onnxruntime(Ort::Session(environment, file("add.onnx").c_str(), {}))
                         ->get<Add>()
                         .value();
    sum = get<"sum">(add(Floats{1}, Floats{2}).value());
  }
  CHECK(values_of(sum) == Floats{3});

  // The output is the input, which also shows that it went in without a copy.
  const auto through = load("through").get<Vector(Vector)>().value();
  Sample x({2});
  int deletions = 0;
  const auto copy = through(x.dl).value();
  auto shared = through(counted(x.dl, deletions)).value();
  x.data[0] = 9;
  CHECK(values_of(copy) == Floats{0, 1});
  CHECK(values_of(shared) == Floats{9, 1});
  CHECK(deletions == 0);
  shared = {};
  CHECK(deletions == 1);
}

TEST_CASE("a result keeps only its own memory, with an arena or without") {
  const Floats x(20000, 3);
  const Value column = to_value(Ndarray<f32, Dyn, 1>(x.data(), std::ssize(x))).value();
  const Module other = load("add");  // the first session also sets ONNX Runtime up
  for (const bool has_arena : {true, false}) {
    Ort::SessionOptions options;
    if (!has_arena) options.DisableCpuMemArena();
    const i64 before = in_use();
    const List results =
        load_onnxruntime(file("heavy.onnx"), options)->get()->call({column})->as<List>().value();
    CHECK(in_use() - before < 1 << 20);
    for (std::size_t i = 0; i < 2; ++i)
      CHECK(values_of(results[i].as<Owned<Ndarray<f32, Dyn, 1>>>().value()) == x);
  }
}

TEST_CASE("into binds the caller's buffers") {
  const auto add = load("add").get<Add>().value();
  Sample out({2});
  const TabiValue args[] = {{TABI_TENSOR, 0, {.tensor = &out.dl}},
                            {TABI_TENSOR, 0, {.tensor = &out.dl}}};
  Sample sum({2});
  TabiValue results[] = {{}, {TABI_NULL, TABI_DESTINATION, {.tensor = &sum.dl}}};
  REQUIRE(call_raw(add.callee(), {args[0], args[1]}, results, 2) == "ok");
  CHECK(results[1].as.tensor == &sum.dl);
  CHECK(sum.data[1] == 2);
  tabi_release(tabi_object_of(results));

  Floats difference(2);
  Floats a{5, 7};
  REQUIRE(outcome(add.into(difference, a)(Floats{1, 2}, a)) == "ok");
  CHECK(std::pair(a, difference) == std::pair(Floats{6, 9}, Floats{4, 5}));
  REQUIRE(outcome(load("through").get<Vector(Vector)>()->into(difference)(a)) == "ok");
  CHECK(difference == a);
  using Free = Ndarray<f32, Dyn>;
  CHECK(says(
      load("lookup").get<Free(Free, Ndarray<i64, Dyn>)>()->into(a)(difference, std::vector<i64>{0}),
      "ONNX Runtime: "));
}

TEST_CASE("optional inputs and initializers may be left out") {
  const Module module = load("defaults");
  using Out = Results<Vector, Optional<Vector>>;
  const auto [y, none] = module.get<Out(Vector)>().value()(Floats{1}).value();
  CHECK(values_of(y) == Floats{11});
  CHECK(!none);
  const auto f = module
                     .get<Out(Vector, Named<"bias", Optional<Ndarray<f32, 1>>>,
                              Named<"extra", Optional<Vector>>)>()
                     .value();
  CHECK(values_of(get<0>(f(Floats{1}, Floats{2}).value())) == Floats{3});
  CHECK(values_of(get<1>(f(Floats{1}, "extra"_a = Floats{4}).value()).value()) == Floats{4});
}

TEST_CASE("sequences are lists, and an unknown rank is any") {
  using Free = Ndarray<f32, Dyn>;
  const auto insert = load("sequence").get<ListOf<Free>(ListOf<Free>, Free)>().value();
  const auto list = insert(std::vector<Floats>{{1, 2}}, Floats{3}).value();
  CHECK(std::pair(values_of(list[0]), values_of(list[1])) == std::pair(Floats{1, 2}, Floats{3}));
  CHECK(to_string(load("mixed").get()->signature().value()) ==
        "(ids: i64[n], x: f32[n,2], any: f64[...]) -> (y: f64[...])");
}

TEST_CASE("a sequence may be empty, and its items may have any shape") {
  using Free = Ndarray<f32, Dyn>;
  using Lists = std::vector<Floats>;
  const auto insert = load("sequence").get<ListOf<Free>(ListOf<Free>, Free)>().value();
  CHECK(values_of(insert(Lists{}, Floats{3}).value()[0]) == Floats{3});
  const auto erase = load("erase").get<ListOf<Free>(ListOf<Free>)>().value();
  CHECK(erase(Lists{{1, 2}}).value().empty());
  CHECK(values_of(erase(Lists{{1, 2, 3}, {4}}).value()[0]) == Floats{1, 2, 3});
  CHECK(load("nothing").get()->call()->as<List>().value().empty());
  CHECK(load("split").get<ListOf<Free>(Free)>().value()(Floats{}).value().empty());
  const List both = load("lists").get()->call({List{}})->as<List>().value();
  CHECK(both[0].as<List>().value().size() + both[1].as<List>().value().size() == 0);
  Lists none;
  CHECK(outcome(erase.into(none)(Lists{{1, 2}})) == "ok");
  Floats y(1);
  const auto partly = load("partly").get<Results<Free, ListOf<Free>>(Free)>().value();
  CHECK(outcome(partly.into(y, none)(Floats{1})) == "ok");
  CHECK(y == Floats{-1});
}

TEST_CASE("the shape that a graph declares for an output is shown and compared, but not enforced") {
  using Rows = Ndarray<f32, Dyn, 2>;
  Sample x({3, 2});
  const DynFunction stale = load("stale").get().value();
  CHECK(to_string(stale.signature().value()) == "(x: f32[n,2]) -> (y: f32[4,2])");
  CHECK(stale.call({Tensor::borrow(x.dl).value()})->as<Tensor>()->extent(0) == 3);
  const auto relu = stale.as<Rows(Rows)>().value();
  CHECK(values_of(relu(x.dl).value()) == Floats{0, 1, 2, 3, 4, 5});
  Floats out(6);
  REQUIRE(outcome(relu.into(Ndarray<f32, 3, 2, Writable>(out.data()))(x.dl)) == "ok");
  CHECK(out == Floats{0, 1, 2, 3, 4, 5});
  CHECK(
      says(stale.as<Ndarray<f32, 5, 2>(Rows)>(), "axis 0 is declared as 5, but the callee's is 4"));
  CHECK(says(stale.as<Ndarray<f32, 4, 2>(Rows)>().value()(x.dl), "axis 0 must be 4, found 3"));
  CHECK(says(stale.call({tensor_of<f32>({1, 1}, {1})}), "args.x: axis 1 must be 2, found 1"));

  using Whatever = Ndarray<f32, AnyRank>;
  CHECK(load("stale_rank").get<Whatever(Rows)>().value()(x.dl).value().size() == 6);
  CHECK(says(load("stale_rank").get<Rows(Rows)>(), "the rank is declared as 2"));
  CHECK(load("conflict").get<Rows(Rows)>().value()(x.dl).value().size() == 6);
}

TEST_CASE("infer on the runtime path gives what follows from the nodes, not what is declared") {
  using Shape = std::vector<i64>;
  const auto spec = [](const Shape& shape) { return TensorSpec(dtype_of<f32>, shape); };
  const TensorSpec times(dtype_of<i64>, {2});
  const DynFunction tiled = load("tiled").get().value();
  const std::vector<TensorSpec> all = tiled.infer({spec({2, 4}), times}).value();
  CHECK(all[0].shape() == Shape{-1, -1});
  CHECK(all[1].shape() == Shape{-1, 8});
  CHECK(all[2].shape() == Shape{2, 4});
  CHECK(tiled.only({"same"})->infer({spec({3, 4}), times}).value()[0].shape() == Shape{3, 4});
  CHECK(load("stale").get()->infer({spec({3, 2})}).value()[0].shape() == Shape{3, 2});
  const TensorSpec flag(dtype_of<bool>, {});
  CHECK(load("branch").get()->infer({flag, spec({2, 4}), times}).value()[0].shape() ==
        Shape{-1, -1});
  // Both are declared as [n], which a run does not enforce.
  CHECK(load("add").get()->infer({spec({1}), spec({5})}).value()[0].rank() == -1);
}

TEST_CASE("infer does not go by a file that has replaced the model's") {
  const std::string path = file("replaced.onnx");
  const auto overwrite = std::filesystem::copy_options::overwrite_existing;
  std::filesystem::copy_file(file("stale.onnx"), path, overwrite);
  const DynFunction relu = load_onnxruntime(path)->get().value();
  std::filesystem::copy_file(file("scalar.onnx"), path, overwrite);
  CHECK(relu.infer({TensorSpec(dtype_of<f32>, {3, 2})}).value()[0].rank() == -1);
}

TEST_CASE("an input of rank 0 is a scalar") {
  const DynFunction f = load("scalar").get().value();
  using Scalar = Ndarray<f32>;
  const f32 two = 2;
  CHECK(f.as<Scalar(Scalar)>().value()(Scalar(&two)).value()() == 2);
  CHECK(f.call({2.0})->as<Owned<Scalar>>().value()() == 2);
  CHECK(says(f.call({tensor_of<f32>({2}, {1, 2})}), "args.x: rank must be 0, found 1"));
  CHECK(says(f.as<Vector(Vector)>(), "the rank is declared as 1"));
}

TEST_CASE("an output may be listed twice, or be an initializer") {
  const auto twice =
      load("twice")
          .get<Results<Vector, Vector, Vector, ListOf<Vector>, ListOf<Vector>>(Vector)>()
          .value();
  const auto [y, again, z, list, list_again] = twice(Floats{-1, 2}).value();
  CHECK(std::tuple(values_of(y), values_of(again), values_of(z), values_of(list_again[0])) ==
        std::tuple(Floats{1, -2}, Floats{1, -2}, Floats{1, 2}, Floats{-1, 2}));
  CHECK(y.data() != again.data());
  std::vector<Floats> out(3, Floats(1));
  std::vector<Floats> items(1, Floats(1));
  std::vector<Floats> items_again = items;
  REQUIRE(outcome(twice.into(out[0], out[1], out[2], items, items_again)(Floats{3})) == "ok");
  CHECK(out == std::vector<Floats>{{-3}, {-3}, {3}});
  CHECK(items_again[0] == Floats{3});

  const auto weights = load("weights").get<Ndarray<f32, Dyn, Dyn>()>().value();
  CHECK(values_of(weights().value()) == Floats{1, 2, 3, 4, 5, 6});
  Sample transposed({3, 2});
  CHECK(says(weights.into(transposed.dl)(), "must be like the result"));
}

TEST_CASE("the element types whose numbers differ between ONNX and the C API") {
  const auto check = [](const std::string& name, DType dtype, u8 byte, const Floats& expected) {
    const Tensor x = Tensor::empty(dtype, {4}).value();
    std::memset(x.data(), byte, dtype.bits / 2U);
    const List out = load(name).get()->call({x})->as<List>().value();
    CHECK(values_of(*out[0].as<Owned<Vector>>()) == expected);
    CHECK(out[1].as<Tensor>()->dtype() == dtype);
  };
  check("int2", DType(kDLInt, 2), 0b11100100, {0, 1, -2, -1});
  check("uint2", DType(kDLUInt, 2), 0b11100100, {0, 1, 2, 3});
  const Result<Module> newer = load_onnxruntime(file("float8e8m0.onnx"));
  if (newer) {
    check("float8e8m0", DType(detail::code_f8e8m0fnu, 8), 128, {2, 2, 2, 2});
  } else {
    CHECK(says(newer, "tensor(float8e8m0) is not currently registered or supported"));
  }
}

TEST_CASE("mistakes show at load or bind, and ONNX Runtime's failures keep their text") {
  using Wide = Ndarray<f64, N>;
  CHECK(says(load("mixed").get<Wide(Ndarray<f32, N, 2>, Ndarray<i64, N>, Wide)>(),
             "args[0]: the element type is declared as f32, but the callee's is i64"));
  CHECK(says(load("through").get<Wide(Wide)>(), "declared as f64, but the callee's is f32"));
  CHECK(says(load("add").get("main"), "add.onnx: no function is named \"main\"; it has add"));
  CHECK(says(load("lookup").get()->call({List{1.0}, List{5}}), "out of data bounds"));
  CHECK(says(load_onnxruntime("missing.onnx"), "missing.onnx: cannot open the file"));
  CHECK(says(load_onnxruntime(lfs_pointer("pointer.onnx")), "pointer.onnx: is a Git LFS pointer"));
  CHECK(says(wrap_onnxruntime(Ort::Session(nullptr)), "expected a session, got null"));
  for (std::size_t size = 0; size < std::filesystem::file_size(file("add.onnx")); ++size) {
    CAPTURE(size);
    CHECK(
        says(load_onnxruntime(truncated("add.onnx", size)), "truncated-add.onnx: ONNX Runtime: "));
  }
}

// ONNX Runtime does not survive failures of its own allocations, so only tabi's fail.
TEST_CASE("failed allocations leak nothing") {
  const DynFunction add = load("add").get().value();
  const auto through = load("through").get<Vector(Vector)>().value();
  Sample x({4});
  const Value list = List{1, 2};
  CHECK(fail_each_allocation([&] { return add.call({list, list}); }, Failing::nothrow) > 3);
  CHECK(fail_each_allocation([&] { return through(x.dl); }, Failing::nothrow) > 1);
  using Free = Ndarray<f32, Dyn>;
  const auto insert = load("sequence").get<ListOf<Free>(ListOf<Free>, Free)>().value();
  CHECK(fail_each_allocation([&] { return insert(std::tuple(x.dl), x.dl); }, Failing::nothrow) > 2);
}

TEST_CASE("threads share a session, and 100,000 calls leave memory flat") {
  const auto add = load("add").get<Add>().value();
  CHECK(on_threads(4, 200, [&](f32 i) {
          return get<"sum">(add(Floats{i}, Floats{1}).value())(0) == i + 1;
        }) == 800);
  Sample x({4});
  CHECK(growth([&](int i) { static_cast<void>(add(x.dl, Vector(x.data, i % 50 == 0 ? 3 : 4))); }) <
        4096);
}

TEST_CASE("the manual's call runs") {
#include <snippets/onnxruntime.call.inc>
  CHECK(values_of(y) == Floats{10, 26});
}

}  // namespace test
