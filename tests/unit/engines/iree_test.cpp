#include "iree_support.hpp"
#include "trace/support.hpp"

namespace test {

TEST_CASE("both paths and both CPU drivers give the numbers of iree.runtime") {
  std::ifstream text(file("iree_numbers.txt"));
  const std::vector<f64> expected(std::istream_iterator<f64>(text), {});
  Floats a(12);
  for (std::size_t i = 0; i < a.size(); ++i) a[i] = static_cast<f32>(i) / 8;
  using Rows = Ndarray<f32, B, 4>;
  using Out = Results<Rows, Ndarray<i32, 4>, Ndarray<bool, 4>>;
  const auto numbers = [](const Owned<Out>& results) {
    std::vector<f64> all;
    const auto& [x, y, z] = results;
    for (const f32 number : x.flat()) all.push_back(number);
    for (const i32 number : y.flat()) all.push_back(number);
    for (const bool number : z.flat()) all.push_back(number ? 1 : 0);
    return all;
  };
  for (const char* driver : {"local-sync", "local-task"}) {
    const DynFunction mixed = load(Staging::as_needed, driver).get("mixed").value();
    CHECK(numbers(mixed.as<Out(Rows, Ndarray<i32, 4>)>()
                      .value()(Rows(a.data(), 3), std::array{-3, 0, 1, 7})
                      .value()) == expected);
    const List list =
        mixed.call({to_value(Rows(a.data(), 3)).value(), List{-3, 0, 1, 7}})->as<List>().value();
    CHECK(numbers({*list[0].as<Owned<Rows>>(), *list[1].as<Owned<Ndarray<i32, 4>>>(),
                   *list[2].as<Owned<Ndarray<bool, 4>>>()}) == expected);
  }
}

TEST_CASE("scalars of each width, and signless integers") {
  const Module module = load();
  const auto [a, b, c, d] = module.get<Results<i8, bool, f32, i64>(i8, bool, f32, i64)>("scalars")
                                .value()(100, false, 1.5, i64{1} << 40)
                                .value();
  CHECK(std::tuple(a, b, c, d) == std::tuple(-56, true, 3.0F, i64{1} << 41));
  CHECK(get<0>(module.get<Results<u8, bool, f32, i64>(u8, bool, f32, i64)>("scalars")
                   .value()(100, true, 0, 0)
                   .value()) == 200);

  using Pair = Ndarray<f16, 2>;
  const auto [sum, same] = module.get<Results<Pair, f16>(f16, Pair)>("halves")
                               .value()(0.5, std::array{f16(1), f16(2)})
                               .value();
  CHECK(Floats{sum(0), sum(1), same} == Floats{1.5, 2.5, 0.5});

  using Bytes = Ndarray<u8, 2>;
  const auto bytes = module.get<Bytes(Bytes, Ndarray<bool, 2>)>("bytes").value();
  CHECK(values_of(bytes(std::array<u8, 2>{100, 200}, std::array{true, false}).value()) ==
        std::vector<u8>{200, 200});
}

TEST_CASE("iree.abi gives keywords, spread results and nested lists") {
  const Module module = load();
  using Out = SDict<Field<"sum", i32>, Field<"difference", i32>>;
  const auto out =
      module.get<Out(Named<"b", i32>, Named<"a", i32>)>("keywords").value()(2, 7).value();
  CHECK(std::pair(get<"sum">(out), get<"difference">(out)) == std::pair(9, 5));
  CHECK(*module.get("keywords")
             ->call({}, {{"b", 2}, {"a", 7}})
             ->as<Dict>()
             .value()["difference"]
             .as<i32>() == 5);

  using In = SDict<Field<"xs", ListOf<Vector>>, Field<"n", i32>>;
  const auto nested = module.get<Results<ListOf<Vector>, i32>(In)>("nested").value();
  const auto [xs, n] =
      nested(std::tuple("n"_a = 3, "xs"_a = std::vector<Floats>{{1, 2}, {3, 4}})).value();
  CHECK(std::pair(values_of(xs[1]), n) == std::pair(Floats{3, 4}, 3));
}

TEST_CASE("with free text for a declaration, the calling convention is the signature") {
  const Module module = load();
  const DynFunction f = module.get("free_text").value();
  CHECK(to_string(f.signature().value()) == "(any, i32) -> (any, i32)");
  CHECK(f.call({tensor_of<i32>({2}, {1, 2}), 5})->as<List>().value()[0].as<Tensor>()->dtype() ==
        dtype_of<i32>);
  CHECK(says(f.call({tensor_of<f32>({2}, {1, 2}), 5}), "element type mismatch"));
  using Pair = Ndarray<u32, 2>;
  const auto [doubled, n] =
      f.as<Results<Pair, u8>(Pair, u8)>().value()(std::array{1U, 2U}, 200).value();
  CHECK(std::pair(values_of(doubled), n) == std::pair(std::vector{2U, 4U}, u8{200}));
  CHECK(outcome(f.as<Results<Pair, i32>(i32, Pair)>()) ==
        "free_text: args[0]: the declaration has i32, but the compiled function has any");
}

TEST_CASE("a module from ONNX gives its function, and says that it cannot check names") {
  using Subtract = Vector(Named<"a", Vector>, Named<"b", Vector>);
  const Module module = load_iree(file("imported.vmfb"), {"local-sync"}).value();
  REQUIRE(module.functions().size() == 2);
  CHECK(module.get()->callee().name() == "main");
  const auto subtract = module.get<Subtract>("", UncheckedNames::allow).value();
  CHECK(values_of(subtract(Floats{5, 7}, Floats{1, 2}).value()) == Floats{4, 5});
  CHECK(module.get<Add>());
  CHECK(says(module.get<Subtract>("", UncheckedNames::refuse), "has no names to check"));
  CHECK(says(load().get(), "expected the name of a function"));
}

TEST_CASE("elements of 2 and 4 bits are packed, and those that IREE pads are refused") {
  const Module module = load();
  const std::vector<i32> numbers{0, 1, -2, -1, 1, 1, 0, -2};
  const auto widened = [](const Value& value) {
    return values_of(*as<Owned<Ndarray<i32, AnyRank>>>(
        astype(value.as<Tensor>().value(), dtype_of<i32>).value()));
  };
  const Tensor wide = to_value(Ndarray<i32, 2, 4>(numbers.data()))->as<Tensor>().value();
  for (const int bits : {2, 4}) {
    const List out = module.get("widen_i" + std::to_string(bits))
                         ->call({astype(wide, DType(kDLInt, bits)).value()})
                         ->as<List>()
                         .value();
    CHECK(widened(out[0]) == numbers);
    CHECK(widened(out[1]) == numbers);
  }
  for (const int bits : {3, 6, 24}) {
    const std::string type = "i" + std::to_string(bits);
    const std::string cause =
        ": elements must have 2, 4, 8 or a higher power of two bits, because "
        "IREE pads any others, found " +
        type;
    CHECK(says(module.get("make_" + type)->call(), "results[0]" + cause));
    CHECK(says(module.get("keep")->call({Tensor::empty(DType(kDLInt, bits), {4}).value()}),
               "args[0]" + cause));
  }
  CHECK(
      says(module.get("keep")->call({Tensor::empty(DType(detail::code_f6e2m3fn, 6), {4}).value()}),
           "found f6e2m3fn"));
}

TEST_CASE("strings and other references go both ways") {
  const Module module = load();
  CHECK(module.get<std::string(Str)>("text").value()("hello").value() == "hello");
  const Value buffer = module.get("buffer_of")->call({floats({1, 2, 3})}).value();
  const DynFunction length = module.get("length_of").value();
  CHECK(*length.call({buffer})->as<i64>() == 12);
  CHECK(says(length.call({Handle<int, "hal.buffer">::make(1)}),
             "args[0]: must be a handle that IREE gave"));
}

TEST_CASE("aligned memory can be shared, and other memory is staged unless that is forbidden") {
  Sample x({4});
  const Vector aligned(x.data, 4);
  const Vector misaligned(x.data + 1, 4);
  CHECK(values_of(load(Staging::share).get<Add>("add").value()(aligned, misaligned).value()) ==
        Floats{1, 3, 5, 7});
  const auto strict = load(Staging::never).get<Add>("add").value();
  CHECK(values_of(strict(aligned, aligned).value()) == Floats{0, 2, 4, 6});
  CHECK(outcome(strict(aligned, misaligned)) ==
        "add: args[1]: must be usable without a copy, because of Staging::never, found its data 4 "
        "past a multiple of 64 bytes");
  CHECK(load().get<Unary>("same").value()(Floats{})->size() == 0);
}

TEST_CASE("no result dangles") {
  Sample x({2});
  int deletions = 0;
  Owned<Vector> copy;
  Owned<Vector> shared;
  Owned<Ndarray<f32, 4>> constant;
  {
    const Module module = load(Staging::share);
    const auto same = module.get<Unary>("same").value();
    copy = same(x.dl).value();
    shared = same(counted(x.dl, deletions)).value();
    constant = module.get<Ndarray<f32, 4>()>("constant").value()().value();
  }
  CHECK(copy.data() != x.data);
  CHECK(values_of(copy) == Floats{0, 1});
  CHECK(values_of(constant) == Floats{1, 2, 3, 4});
  CHECK(shared.data() == x.data);
  CHECK(deletions == 0);
  shared = {};
  CHECK(deletions == 1);
}

TEST_CASE("a module that keeps or updates a shared argument does not do so in silence") {
  Sample x({4});
  const Module module = load(Staging::share);
  CHECK(says(module.get("keep")->call({Tensor::borrow(x.dl).value()}),
             "the function has kept a borrowed f32[4]"));
  CHECK(says(module.get("buffer_of")->call({Tensor::borrow(x.dl).value()}), "has kept a borrowed"));
  CHECK(module.get("keep")->call({floats({7})}));
  CHECK(values_of(*module.get("kept_view")->call()->as<Owned<Vector>>()) == Floats{7});

  using Four = Ndarray<f32, 4>;
  const Floats patch{8, 9};
  CHECK(says(module.get<Four(Four, Vector)>("update").value()(x.dl, patch),
             "declare that one Writable"));
  CHECK(values_of(
            load(Staging::always).get<Four(Four, Vector)>("update").value()(x.dl, patch).value()) ==
        Floats{8, 9, 2, 3});
  CHECK(x.data[0] == 0);
  const Tensor own = module.get<Add>("add").value()(x.dl, x.dl)->tensor().read_only();
  CHECK(says(module.get<Four(Four, Vector)>("update").value()(own, patch), "declare that one"));
  const auto in_place = module.get<Four(Ndarray<f32, 4, Writable>, Vector)>("update").value();
  CHECK(in_place(x.dl, patch));
  CHECK(in_place(std::span(x.data + 5, 4), patch));
  CHECK(Floats(x.data, x.data + 8) == Floats{8, 9, 2, 3, 4, 8, 9, 7});
}

TEST_CASE("buffer views and results pass through, and reach the host only when read") {
  const Session session;
  Sample x({2});
  const Module module = session.wrap("module.same", Staging::share);
  const Tensor mapped = session.tensor(x.data, IREE_HAL_BUFFER_USAGE_MAPPING_PERSISTENT);
  const auto result = module.get<Unary>().value()(mapped).value();
  CHECK(to_iree(module.get<Unary>().value()(result)->tensor()) == to_iree(mapped));
  CHECK(to_iree(floats({1}).tensor()) == nullptr);

  using Anywhere = Ndarray<f32, N, AnyDevice>;
  const Tensor remote = session.tensor(x.data, IREE_HAL_BUFFER_USAGE_MAPPING_SCOPED);
  const Tensor left = module.get<Anywhere(Anywhere)>().value()(remote)->tensor();
  CHECK(left.device().device_type == kDLExtDev);
  CHECK(to_iree(left) == to_iree(remote));
  x.data[1] = 5;
  CHECK(values_of(as<Owned<Vector>>(download_iree(left).value()).value()) == Floats{0, 5});
  CHECK(values_of(module.get<Vector(Anywhere)>().value()(remote).value()) == Floats{0, 5});
  CHECK(
      says(module.get<Vector(Anywhere)>().value()(x.on(cuda0)), "args[0]: must be one of IREE's"));
}

TEST_CASE("state lasts between calls, under one lock for each context") {
  const Session session;
  const Function<Unary> twins[] = {
      session.wrap("module.accumulate").get<Unary>().value(),
      wrap_iree(iree_runtime_session_context(session.session), session.device)
          ->get<Unary>("accumulate")
          .value()};
  CHECK(on_threads(4, 200, [&](f32 i) {
          return static_cast<bool>(twins[static_cast<int>(i) % 2](Floats{1}));
        }) == 800);
  CHECK(twins[0](Floats{0}).value()(0) == 800);
}

TEST_CASE("an async function is waited for") {
  for (const char* driver : {"local-sync", "local-task"}) {
    const auto later = load(Staging::as_needed, driver).get<Unary>("later").value();
    CHECK(values_of(later(Floats(100000, 2)).value()) == Floats(100000, 4));
  }
}

TEST_CASE("iree.abi.output is given through into") {
  Sample out({2});
  const auto in = floats({1, 2});
  const auto strict = load(Staging::never).get<Unary>("stored").value();
  REQUIRE(outcome(strict.into(out.dl)(in)) == "ok");
  CHECK(Floats(out.data, out.data + 3) == Floats{2, 4, 2});
  CHECK(
      says(strict.into(std::span(out.data + 1, 2))(in), "into[0]: must be usable without a copy"));
  CHECK(says(strict(in), "into[0]: needs a row-major host buffer"));

  const Module module = load();
  REQUIRE(outcome(module.get<Unary>("stored")->into(std::span(out.data + 1, 2))(in)) == "ok");
  CHECK(Floats(out.data, out.data + 3) == Floats{2, 2, 4});
  CHECK(says(module.get<Ndarray<f32, Dyn>(Vector)>("stored")->into(std::span(out.data, 3))(in),
             "must be like the result"));
  CHECK(values_of(module.get<Unary>("stored_fixed").value()(in).value()) == Floats{2, 4});
}

TEST_CASE("mistakes show at load or bind, and IREE's failures keep their text") {
  const Module module = load();
  using Wide = Ndarray<f64, N>;
  CHECK(says(module.get<Wide(Wide)>("demoted"),
             "args[0]: the element type is declared as f64, but the callee's is f32"));
  CHECK(outcome(module.get<Wide(Wide)>("stale")) ==
        "stale: args[0]: iree.abi has f64[?], but the compiled function has f32[?]");
  CHECK(says(module.get("garbled"), "garbled: reflection: line 1"));
  CHECK(says(module.get<Ndarray<u8, 2>(Ndarray<bool, 2>, Ndarray<u8, 2>)>("bytes"),
             "args[0]: the element type is declared as bool"));
  CHECK(says(module.get("ad"),
             "functions.vmfb: no function is named \"ad\"; it has accumulate, add,"));
  CHECK(says(module.get<void(i32)>("failing").value()(3), "INVALID_ARGUMENT; the module says no"));
  CHECK(says(load_iree("missing.vmfb"), "missing.vmfb: cannot open the file"));
  CHECK(says(load_iree(file("functions.vmfb"), {"abacus"}), "abacus"));
  CHECK(says(wrap_iree(nullptr, nullptr), "got a null pointer"));
  const std::size_t size = std::filesystem::file_size(file("functions.vmfb"));
  for (const std::size_t part : {std::size_t{0}, std::size_t{3}, std::size_t{40}, std::size_t{200},
                                 size / 4, size / 2, size * 9 / 10}) {
    CAPTURE(part);
    CHECK(says(load_iree(truncated("functions.vmfb", part)), "truncated-functions.vmfb: IREE: "));
  }
}

TEST_CASE("a call to C++ replays on IREE, and so does one that updates its argument") {
  trace_test::Tape tape;
  const Module module = load();
  const auto add = [](f32 excess) {
    return make_function([excess](Vector a, Vector b) {
      auto sum = empty<Vector>(a.size());
      for (i64 i = 0; i < a.size(); ++i) sum(i) = a(i) + b(i) + (i == 1 ? excess : 0);
      return sum;
    });
  };
  const DynFunction other = module.get("add").value();
  CHECK(outcome(replay(tape.of(add(0), Floats{1, 2}, Floats{3, 4}), other)) == "ok");
  CHECK(says(replay(tape.of(add(1), Floats{1, 2}, Floats{3, 4}), other),
             "add: results[0][1]: must be 7, found 6"));

  using Four = Ndarray<f32, 4>;
  const auto update = module.get<Four(Ndarray<f32, 4, Writable>, Vector)>("update").value();
  Sample x({4});
  CHECK(outcome(replay(tape.of(update, x.dl, Floats{8, 9}), module.get("update").value())) == "ok");
}

TEST_CASE("failed allocations leak nothing, and 100,000 calls leave memory flat") {
  const Module module = load(Staging::share);
  const auto add = load().get<Add>("add").value();
  const auto same = module.get<Unary>("same").value();
  const DynFunction nested = module.get("nested").value();
  Sample x({4});
  const Value in = Dict{{"n", 1}, {"xs", List{Tensor::borrow(x.dl).value(), floats({1})}}};
  CHECK(fail_each_allocation([&] { return nested.call({in}); }) > 3);
  const auto later = module.get<Unary>("later").value();
  const auto stored = module.get<Unary>("stored").value();
  const Vector two(x.data, 2);
  CHECK(fail_each_allocation([&] { return same(x.dl); }) > 1);
  CHECK(fail_each_allocation([&] { return later(x.dl); }) > 0);
  CHECK(fail_each_allocation([&] { return stored.into(std::span(x.data + 17, 2))(two); }) > 0);
  CHECK(growth([&](int i) {
          static_cast<void>(i % 2 == 0 ? add(x.dl, Vector(x.data + 1, i % 50 == 0 ? 3 : 4))
                                       : same(x.dl));
        }) < 4096);
}

TEST_CASE("the manual's call runs") {
#include <snippets/iree.call.inc>
  CHECK(values_of(y) == Floats{10, 26});
}

}  // namespace test
