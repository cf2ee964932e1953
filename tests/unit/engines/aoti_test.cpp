#include <complex>
#include <tabi/engines/aoti.hpp>
#include <tabi/hosts/torch.hpp>

#include "engine_support.hpp"
#include "warnings.hpp"

namespace test {
namespace {

inline constexpr auto S = Dim<"seq">;
using Batch = Ndarray<f32, N, S, 4>;
using Row = Ndarray<f32, 4>;
using Bias = Ndarray<f32, N, 1, 1>;
using Total = Ndarray<f32, 1, Writable>;

struct Extras {
  std::array<Bias, 1> bias;
  Row scale;
};
struct Outputs {
  Owned<Row> same;
  Owned<Batch> y;
  std::tuple<Owned<Ndarray<f32, N, 2 * S, 4>>, Owned<Ndarray<f32, S, N, 4>>> parts;
};
using Model = Outputs(Named<"shift", Row>, Named<"x", Batch>, Named<"extras", Extras>,
                      Named<"total", Ndarray<f32, 1, Writable>>);

const Module& with_signature() {
  static const Module module = load_aoti(file("signed.pt2")).value();
  return module;
}

struct Inputs {
  Sample x{{2, 2, 4}};
  Floats ones = Floats(16, 1);
  Floats bias{10, 20};
  Floats total{0};
  Extras extras{{Bias(bias.data(), 2)}, Row(ones.data())};
};

}  // namespace

TEST_CASE("a package that calls a module's operators runs once they are registered") {
  const auto scale = [](Vector x, f32 factor, Out<Vector> y) {
    for (i64 i = 0; i < x.size(); ++i) y(i) = factor * x(i);
  };
  const Module kernels =
      Module::of("kernels", {make_function(scale, "scale", "x"_a, "factor"_a = 2.0F).callee()})
          .value();
  const std::string path = file("calls_operator.pt2");
  CHECK(!load_aoti(path));
#include <snippets/pytorch.register.inc>
  CHECK(refused.empty());
  CHECK(model.get<Row(Row)>().value()(Floats{1, 2, 3, 4}).value()(3) == 12);

  const Warnings warnings;
  CHECK(register_torch_ops(kernels, "served")->size() == 1);
  CHECK(Warnings::all.at(0).starts_with("not registered: scale: torch.ops.served.scale exists"));
  CHECK(register_torch_ops(kernels, "aten").error().code() == ErrorCode::malformed);
}

TEST_CASE("a package's signature has its names, nesting, shared dims and their ranges") {
  CHECK(to_string(with_signature().get()->signature().value()) ==
        "(x: f32[b,s,4], extras: {scale: f32[4], bias: [f32[b,1,1]]}, total: writable f32[1], "
        "shift: f32[4]) -> (y: f32[b,s,4], parts: [f32[b,2*s,4], f32[s,b,4]], same: f32[4], "
        "calls: f32[1], weight: c64[2]) where b >= 1, b <= 8");
  const auto f = with_signature().get<Model>().value();
  Inputs in;
  Floats shift{1, 2, 3, 4};
  const Outputs out = f(shift, in.x.dl, in.extras, in.total).value();
  shift[0] = 9;
  CHECK((out.y(0, 0, 0) == 22 && out.y(1, 1, 3) == 78 && in.total[0] == 120 && out.same(0) == 1));
  CHECK((std::get<0>(out.parts)(1, 3, 0) == 12 && std::get<1>(out.parts)(1, 0, 1) == 5));
  CHECK(on_threads(3, 50, [&](f32 i) {
          Floats total{i};
          return f(shift, in.x.dl, in.extras, total) && total[0] == i + 120;
        }) == 150);

  using OnlyY = Named<"y", Batch>(Batch, Extras, Ndarray<f32, 1, Writable>, Row);
  Sample y({2, 2, 4});
  REQUIRE(outcome(with_signature().get<OnlyY>()->into(y.dl)(in.x.dl, in.extras, in.total, shift)) ==
          "ok");
  CHECK(y.data[15] == 78);
  CHECK(growth([&](int /*i*/) { static_cast<void>(f(shift, in.x.dl, in.extras, in.total)); }) <
        65536);
}

TEST_CASE("what the raw runner would misread is refused") {
  const DynFunction f = with_signature().get().value();
  const auto call = [&f](std::initializer_list<i64> x, i64 biases) {
    const auto zeros = [](std::initializer_list<i64> shape) {
      return Tensor::empty(dtype_of<f32>, shape).value();
    };
    return f.call({zeros(x), Dict{{"scale", zeros({4})}, {"bias", List{zeros({biases, 1, 1})}}},
                   zeros({1}), zeros({4})});
  };
  CHECK(outcome(call({1, 1, 4}, 1)) == "ok");
  CHECK(says(call({1, 2, 8}, 1), "args.x: axis 2 must be 4, found 8"));
  CHECK(says(call({2, 2, 4}, 3), "args.extras.bias[0]: axis 0 (b) must be 2"));
  CHECK(says(call({9, 2, 4}, 9), "b <= 8 fails: b = 9"));
  CHECK(says(with_signature().get<Named<"y", Batch>(Batch, Extras, Ndarray<f32, 1>, Row)>(),
             "declared as read-only, but the callee's is Writable"));
  Inputs in;
  CHECK(says(with_signature().get<Model>().value()(Floats(4), in.x.dl, in.extras,
                                                   std::span(in.bias.data(), 1)),
             "args.total: must overlap no other argument"));
}

TEST_CASE("a view of a weight outlives the model") {
  Inputs in;
  using Weight = Named<"weight", Ndarray<std::complex<f32>, 2>>(Batch, Extras, Total, Row);
  auto f = load_aoti(file("signed.pt2"))->get<Weight>().value();
  const auto first = f(in.x.dl, in.extras, in.total, Floats(4)).value();
  const auto second = f(in.x.dl, in.extras, in.total, Floats(4)).value();
  REQUIRE(first.data() != second.data());
  f = {};
  CHECK(first(1) == std::complex<f32>(2, 3));
}

TEST_CASE("runners never share a buffer that the model writes to") {
  CHECK(says(load_aoti(file("signed.pt2"), {.runners = 2}),
             "runners: must be 1, since the model writes to its own buffers"));
  const Warnings warnings;
  CHECK(outcome(load_aoti(file("score.pt2"), {.runners = 2})) == "ok");
  CHECK(Warnings::all.empty());

  using Count = Named<"calls", Ndarray<f32, 1>>(Batch, Extras, Total, Row);
  const auto count = load_aoti(file("signature_only.pt2"), {.runners = 2})->get<Count>().value();
  CHECK(Warnings::all.size() == 1);
  const auto next = [&count] {
    Inputs in;
    return count(in.x.dl, in.extras, in.total, Floats(4)).value()(0);
  };
  CHECK(on_threads(2, 2000, [&](f32 /*i*/) { return next() > 0; }) == 4000);
  CHECK(next() == 4001);
}

TEST_CASE("a package without a signature must be allowed, and writes only to what is Writable") {
  CHECK(says(load_aoti(file("unsigned.pt2")), "or load it with MissingSignature::allow"));
  const Module module =
      load_aoti(file("unsigned.pt2"), {.missing_signature = MissingSignature::allow}).value();
  Inputs in;
  const auto kept =
      module.get<Outputs(Batch, Extras, Null, Ndarray<f32, 1>, Named<"shift", Row>)>().value();
  CHECK(kept(in.x.dl, in.extras, nullptr, in.total, Floats{1, 2, 3, 4}).value().y(1, 1, 3) == 78);
  CHECK(in.total[0] == 0);
  const auto written =
      module.get<Outputs(Batch, Extras, Null, Ndarray<f32, 1, Writable>, Named<"shift", Row>)>()
          .value();
  CHECK((written(in.x.dl, in.extras, nullptr, in.total, Floats(4)) && in.total[0] == 120));
  CHECK(says(module.get<Outputs(Batch, Extras)>().value()(in.x.dl, in.extras), "AOTInductor: "));
}

TEST_CASE("a file that is missing, cut or foreign is an error") {
  CHECK(says(load_aoti("missing.pt2"), "missing.pt2: cannot open the file"));
  CHECK(says(load_aoti(truncated("signed.pt2", 5000)), "truncated-signed.pt2: AOTInductor: "));
  CHECK(says(load_aoti(__FILE__), "AOTInductor: "));
  CHECK(says(load_aoti(file("signed.pt2"), {.model_name = "other"}), "AOTInductor: "));
  CHECK(says(load_aoti(lfs_pointer("pointer.pt2")), "pointer.pt2: is a Git LFS pointer"));
  CHECK(says(wrap_aoti(nullptr), "expected a loader, got null"));
}

TEST_CASE("the manual's call runs") {
#include <snippets/engines.aoti_call.inc>
  CHECK(values_of(y) == Floats{10, 26});
}

TEST_CASE("a package for a GPU refuses an argument that its code would write to a copy of") {
  using Sig = void(Ndarray<f32, 1, Cuda, Writable>);
  const Callee callee =
      detail::aoti_callee({nullptr, signature_of<Sig>(), true, nullptr}, detail::fit_aoti).value();
  Sample x({1});
  x.dl.byte_offset = 4;
  CHECK(says(bind_function<Sig>(callee).value()(x.on(cuda0)), "must be aligned to 16 bytes"));
}

}  // namespace test
