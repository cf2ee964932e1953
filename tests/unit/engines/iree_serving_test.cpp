#include "iree_support.hpp"

namespace test {

TEST_CASE("a module reads its weights from files") {
  const auto load_with = [](std::vector<IreeParameters> files) {
    return load_iree(file("weighted.vmfb"),
                     {.driver = "local-sync", .parameters = std::move(files)});
  };
  const IreeParameters w{"model", file("w.safetensors")};
  const auto f = load_with({w, {"", file("b.irpa")}})->get<Unary>().value();
  CHECK(values_of(f(Floats{1, 2}).value()) == Floats{12, 26});
  CHECK(says(load_with({}), "no provider registered"));
  CHECK(says(load_with({w, {"", w.path}}), "no parameter found"));
  CHECK(says(load_with({{"", "missing.irpa"}}), "missing.irpa: cannot open the file"));
  CHECK(says(load_with({w, {"", truncated("b.irpa", 40)}}), "truncated-b.irpa: IREE: "));
  CHECK(says(load_with({{"", __FILE__}}), "iree_serving_test.cpp: IREE: "));
}

TEST_CASE("a signature that is attached is checked, and then verifies names") {
  const Module bare = load_iree(file("imported.vmfb"), {"local-sync"}).value();
  const Signature json =
      parse_signature(
          R"({"a": [["named", "a", ["ndarray", "f32", 1, 2]], ["named", "b", ["ndarray", "f32", 1, 2]]],
                                             "r": [["named", "y", ["ndarray", "f32", 1, 2]]]})")
          .value();
  for (const Signature& signature : {json, read_onnx_signature(file("subtract.onnx")).value()}) {
    const Module module = attach_signature(bare, signature).value();
    const auto swapped =
        module.get<Vector(Named<"b", Vector>, Named<"a", Vector>)>("", UncheckedNames::refuse)
            .value();
    CHECK(values_of(swapped(Floats{1, 2}, Floats{5, 7}).value()) == Floats{4, 5});
    CHECK(says(module.get<Vector(Named<"a", Vector>, Named<"c", Vector>)>(),
               R"(the callee has no "c")"));
    CHECK(says(swapped(Floats{1}, Floats{5}), "must be 2, found 1"));
    CHECK(module.get()->by_name().call({List{1, 2}, List{3, 4}})->as<Dict>()->contains("y"));
  }
  CHECK(says(attach_signature(bare, signature_of<Vector(Vector)>()),
             "main: args: the signature has"));
  CHECK(says(attach_signature(bare, signature_of<Vector(Vector, f32)>()),
             "args[1]: the signature has f32, but the compiled function has"));
  CHECK(says(attach_signature(bare, read_onnx_signature(file("add.onnx")).value()),
             "results: the signature has"));
  CHECK(says(attach_signature(bare, json, "other"), R"(no function is named "other")"));
  CHECK(says(attach_signature(Module::of("", {make_function([] {}, "f").callee()}).value(), json),
             "expected a function of IREE's"));
}

TEST_CASE("IREE takes its own run options, and stops between calls") {
  const auto f = load_iree(file("imported.vmfb"), {"local-sync"})->get<Add>().value();
  IreeRunOptions options;
  Cancellation stop;
  const auto call = f.with({.cancellation = &stop, .run_options = &options});
  CHECK(call(Floats{3, 3}, Floats{1, 2}).value()(1) == 1);
  stop.cancel();
  CHECK(call(Floats{3, 3}, Floats{1, 2}).error().code() == ErrorCode::cancelled);
  CHECK(says(f.with({.run_options = TabiHandle{"Ort::RunOptions", &options}})(Floats(2), Floats(2)),
             "must be IreeRunOptions"));
}

TEST_CASE("the manual's signature is attached") {
#include <snippets/iree.attach.inc>
  const auto subtract = named.get<Vector(Named<"b", Vector>, Named<"a", Vector>)>().value();
  CHECK(values_of(subtract(Floats{1, 2}, Floats{5, 7}).value()) == Floats{4, 5});
}

}  // namespace test
