// The matching rules in docs/binding.md.

#include "support/support.hpp"

namespace test::bind_test {
namespace {

template <auto Extent>
using V = Ndarray<f32, Extent>;
using Floats = std::vector<f32>;

template <class Sig, class F>
Result<Function<Sig>> rebind(F callable) {
  return bind_function<Sig>(make_function(callable, "f").callee());
}

struct MinMax {
  i32 min;
  i32 max;
};

// The first line of a refusal.
template <class Sig>
std::string refusal(const char* signature, u64 flags = 0) {
  const auto nothing = [](const TabiValue* /*args*/, TabiValue* /*results*/) {};
  const std::string message = outcome(bind_function<Sig>(
      raw_callee(signature, parse_signature(signature).value().result_count(), nothing, flags)));
  return message.substr(0, message.find('\n'));
}

}  // namespace

TEST_CASE("an exact match adds no wrapper, whatever the dims and slots are called") {
  const auto f = make_function([](Named<"x", V<N>> /*x*/, V<N + 1> /*y*/, SList<i32> /*z*/) {});
  const auto is_direct = [&f](const auto& bound) {
    return &bound.value().callee().abi() == &f.callee().abi();
  };
  CHECK(is_direct(bind_function<void(V<B>, Named<"y", V<B + 1>>, STuple<i32>)>(
      f.callee(), UncheckedNames::allow)));
  CHECK(is_direct(bind_function<void(V<Dyn>, V<Dyn>, Any)>(f.callee())));
  CHECK_FALSE(is_direct(bind_function<void(V<3>, V<Dyn>, SList<i32>)>(f.callee())));
}

TEST_CASE("names decide and order does not, at any depth and for results too") {
  using Theirs = SDict<Field<"p", i32>, Field<"q", i32>>;
  using Mine = SDict<Field<"q", i32>, Field<"p", i32>>;
  using Sig = Results<Named<"list", ListOf<Mine>>, Named<"sum", i32>>(
      Named<"b", DictOf<Optional<Mine>>>, i32, Named<"a", i32>);
  const auto f = rebind<Sig>([](Named<"a", i32> a, Named<"other", i32> other,
                                Named<"b", DictOf<Optional<Theirs>>> b) {
                   const Theirs pair = b->at("k").value().value_or(Theirs(0, 0));
                   return Owned<Results<Named<"sum", i32>, Named<"list", ListOf<Theirs>>>>(
                       (100 * *a) + (10 * *other) + get<"p">(pair), {Theirs(7, 8)});
                 }).value();
  const auto [list, sum] = f(std::tuple("k"_a = Mine(9, 3), "none"_a = nullptr), 2, 1).value();
  CHECK(sum == 123);
  CHECK(get<"p">(list[0]) == 7);
  CHECK(get<"q">(list[0]) == 8);
  CHECK(f(std::tuple("k"_a = nullptr), 2, 1LL << 40).error().path() == "args.a");
}

TEST_CASE("each call is held to both sides' constraints") {
  const auto f = rebind<V<3>(V<B>, V<B>, V<Dyn>)>([](V<Dyn> /*a*/, V<N> b, V<N> /*c*/) {
                   return empty<V<Dyn>>(b.size());
                 }).value();
  CHECK(outcome(f(Floats(3), Floats(3), Floats(3))) == "ok");
  CHECK(cause(f(Floats(2), Floats(3), Floats(3))) ==
        "f: args[1]: axis 0 (batch) must be 2 as in args[0] axis 0, found 3");
  CHECK(cause(f(Floats(3), Floats(3), Floats(2))) ==
        "f: args[2]: axis 0 (n) must be 3 as in args[1] axis 0, found 2");
  CHECK(cause(f(Floats(2), Floats(2), Floats(2))) == "f: results[0]: axis 0 must be 3, found 2");

  const auto narrower =
      rebind<void(V<Dyn>)>([](Ndarray<TypeVar<"T", f16, f32>, AnyRank, Strided> /*x*/) {}).value();
  CHECK(narrower(Sample({2}, dtype_of<f16>).dl).error().code() == ErrorCode::type);
  CHECK(narrower(Sample({2}).with_strides({2})).error().code() == ErrorCode::layout);
}

TEST_CASE("a refusal shows both signatures, the first difference and the callee's type") {
  const auto f =
      rebind<i32(V<B>, Named<"w", V<3>>)>([](V<N> /*x*/, Named<"w", V<4>> /*w*/) { return 0; });
  CHECK(outcome(f) ==
        "f: args.w: axis 0 is declared as 3, but the callee's is 4\n"
        "  declared: (f32[batch], w: f32[3]) -> i32\n"
        "  callee:   (f32[n], w: f32[4]) -> i32\n"
        "  in C++:   i32(Ndarray<f32, Dim<\"n\">>, Named<\"w\", Ndarray<f32, 4>>)");
  CHECK(f.error().code() == ErrorCode::signature);
  CHECK(f.error().path() == "args.w");
}

TEST_CASE("what can never fit is refused at bind time") {
  const char* array = R"({"a":[["ndarray","f32",1,null]],"r":[]})";
  CHECK(refusal<void(Ndarray<f64, Dyn>)>(array) ==
        "raw: args[0]: the element type is declared as f64, but the callee's is f32");
  CHECK(refusal<void(Ndarray<f32, Dyn, Dyn>)>(array) ==
        "raw: args[0]: the rank is declared as 2, but the callee's is 1");
  CHECK(refusal<void(Ndarray<f32, Dyn, Cuda>)>(array) ==
        "raw: args[0]: the device is declared as cuda, but the callee's is host");
  CHECK(refusal<void(f32)>(array) ==
        "raw: args[0]: the type is declared as f32, but the callee's is f32[?]");
  CHECK(refusal<void(Optional<V<Dyn>>)>(array) ==
        "raw: args[0]: the type is declared as optional f32[?], but the callee's is f32[?]");
  CHECK(refusal<void()>(array) == "raw: args[0]: the callee's f32[?] is not declared");
  CHECK(refusal<void(V<Dyn>, i32)>(array) ==
        "raw: args[1]: the callee has no place for it among its 1");
  CHECK(refusal<i32(V<Dyn>)>(array) ==
        "raw: results[0]: the callee has no place for it among its 0");
  CHECK(refusal<void(V<Dyn>)>(R"({"a":[["ndarray","f32",1,null,{"writable":true}]],"r":[]})") ==
        "raw: args[0]: the array is declared as read-only, but the callee's is Writable");

  const char* named =
      R"({"a":[["named","x","i32"],["sdict",["k","i32"]]],"r":[["optional","f32"]]})";
  using K = SDict<Field<"k", i32>>;
  CHECK(refusal<Optional<f32>(Named<"x", i32>, K)>(named) == "ok");
  CHECK(refusal<Optional<f32>(Named<"y", i32>, K)>(named) ==
        "raw: args.y: the callee has no \"y\"");
  CHECK(refusal<Optional<f32>(i32, SDict<Field<"j", i32>>)>(named) ==
        "raw: args[1].j: the callee has no \"j\"");
  CHECK(refusal<Optional<f32>(i32, SList<i32>)>(named) ==
        "raw: args[1]: the type is declared as [i32], but the callee's is {k: i32}");
  CHECK(refusal<Optional<f32>(u32, K)>(named) ==
        "raw: args[0]: the type is declared as u32, but the callee's is i32");
  CHECK(refusal<f32(i32, K)>(named) ==
        "raw: results[0]: the type is declared as f32, but the callee's is optional f32");
  CHECK(refusal<void(Handle<int, "a">)>(R"({"a":[["handle","b"]],"r":[]})")
            .ends_with("handle<a>, but the callee's is handle<b>"));
}

TEST_CASE("a callee's Optional parameters need not be declared") {
  const auto f = rebind<i32(Named<"b", i32>)>(
      [](Named<"a", Optional<i32>> a, Named<"b", i32> b, Optional<i32> c) {
        return a->value_or(100) + *b + c.value_or(20);
      });
  CHECK(f.value()(3).value() == 123);
}

TEST_CASE("a ListOf suits a list of fixed length") {
  const auto f = rebind<ListOf<i32>(ListOf<i32>)>([](SList<i32, i32> in) {
                   return STuple<i32, i32>(get<1>(in), get<0>(in));
                 }).value();
  CHECK(f(std::vector{1, 2}).value()[0] == 2);
  CHECK(cause(f(std::vector{1})) == "f: args[0]: must have 2 items, found 1");
  const auto g = rebind<SList<i32, i32>(i32)>([](i32 size) {
                   return std::vector<i32>(static_cast<std::size_t>(size), 4);
                 }).value();
  CHECK(get<1>(g(2).value()) == 4);
  CHECK(cause(g(3)) == "f: results[0]: must have 2 items, found 3");
}

TEST_CASE("without a callee signature, dict values travel sorted by key") {
  using Dict = SDict<Field<"z", i32>, Field<"a", i32>>;
  const auto body = [](const TabiValue* args, TabiValue* results) {
    results[0] = integer(args[0].as.list->items[0].as.integer + 10);
    results[1] = integer(args[0].as.list->items[1].as.integer + 20);
  };
  const Callee callee = raw_callee(nullptr, 2, body);
  CHECK(outcome(bind_function<Results<i32, i32>(Dict)>(callee))
            .starts_with("raw: args ({a: i32, z: i32}):"));
  const auto out = bind_function<Results<i32, i32>(Dict)>(callee, UncheckedNames::allow)
                       .value()(Dict(1, 2))
                       .value();
  CHECK(get<0>(out) == 12);
  CHECK(get<1>(out) == 21);
  CHECK(outcome(bind_function<i32()>(callee)) ==
        "raw: results: the declaration has (i32), but the callee returns 2 results");
  CHECK(cause(bind_function<Results<i32, f32>(Dict)>(callee, UncheckedNames::allow)
                  .value()(Dict(1, 2))) == "raw: results[1]: must be a float, found an integer");
}

TEST_CASE("a dict does not bind to Any, where its keys would be lost") {
  using Keyed = SList<SDict<Field<"k", i32>>>;
  CHECK(refusal<void(Keyed)>(R"({"a":["unknown"],"r":[]})") ==
        "raw: args[0]: the type is declared as [{k: i32}], but the callee's is any");
  CHECK(refusal<Any()>(R"({"a":[],"r":[["sdict",["k","i32"]]]})") ==
        "raw: results[0]: the type is declared as any, but the callee's is {k: i32}");
  const auto loose = rebind<SList<i32, i32>(Any)>([](Owned<Any> value) { return value; }).value();
  CHECK(get<1>(loose(std::tuple(1, 2)).value()) == 2);
  CHECK(cause(loose(1)) == "f: results[0]: must be a list, found an integer");
}

TEST_CASE("a read-only result cannot be declared Writable") {
  CHECK(refusal<Ndarray<f32, Writable>()>(R"({"a":[],"r":[["ndarray","f32",0]]})") ==
        "raw: results[0]: the array is declared as Writable, but the callee's is read-only");
}

TEST_CASE("a record of one container is spread too") {
  using Keyed = SDict<Field<"cache", ListOf<i32>>>;
  using Spread = Named<"cache", ListOf<i32>>;
  CHECK(get<0>(rebind<Keyed()>([] { return Owned<Spread>(Owned<ListOf<i32>>{4}); })
                   .value()()
                   .value())[0] == 4);
  CHECK(rebind<Spread()>([] { return Owned<Keyed>(Owned<ListOf<i32>>{5}); }).value()().value()[0] ==
        5);
}

TEST_CASE("signless integers suit both signs") {
  const char* signature =
      R"({"a":["i8",["ndarray","i8",1,null]],"r":["i8",["ndarray","i8",1,null]]})";
  using Sig = Results<u8, Ndarray<u8, Dyn>>(u8, Owned<Ndarray<u8, Dyn>>);
  CHECK(refusal<Sig>(signature) ==
        "raw: args[0]: the type is declared as u8, but the callee's is i8");
  i64 seen = 0;
  const auto body = [&seen](const TabiValue* args, TabiValue* results) {
    seen = args[0].as.integer;
    results[0] = args[0];
    results[1] = retained(args[1]);
  };
  const auto f = bind_function<Sig>(raw_callee(signature, 2, body, TABI_FUNCTION_SIGNLESS)).value();
  const auto bytes = empty<Ndarray<u8, Dyn>>(2);
  const auto [number, array] = f(200, bytes).value();
  CHECK(seen == -56);
  CHECK(number == 200);
  CHECK(array.data() == bytes.data());
  CHECK(array.tensor().dtype() == dtype_of<u8>);
  CHECK(f(-1, bytes).error().code() == ErrorCode::range);
}

TEST_CASE("loose dims are shown but not enforced") {
  const char* signature =
      R"({"a":[["ndarray","f32",1,"n"],["ndarray","f32",1,["sum","n",1]]],"r":[]})";
  const auto call = [&](u64 flags) {
    const Callee callee =
        raw_callee(signature, 0, [](const TabiValue* /*args*/, TabiValue* /*results*/) {}, flags);
    return static_cast<bool>(
        bind_function<void(V<Dyn>, V<Dyn>)>(callee).value()(Floats(1), Floats(5)));
  };
  CHECK_FALSE(call(0));
  CHECK(call(TABI_FUNCTION_LOOSE_DIMS));
}

TEST_CASE("a lone record is read spread or nested") {
  const auto spread = [](const TabiValue* /*args*/, TabiValue* results) {
    results[0] = integer(1);
    results[1] = integer(2);
  };
  const auto nested = [spread](const TabiValue* args, TabiValue* results) {
    spread(args, results[0].as.list->items);
  };
  const char* dict = R"({"a":[],"r":[["sdict",["a","i32"],["b","i32"]]]})";
  for (const Callee& callee :
       {raw_callee(dict, 2, spread), raw_callee(dict, 1, nested),
        raw_callee(R"({"a":[],"r":[["named","a","i32"],["named","b","i32"]]})", 2, spread)}) {
    CHECK(get<"b">(
              bind_function<SDict<Field<"b", i32>, Field<"a", i32>>()>(callee).value()().value()) ==
          2);
    CHECK(
        get<"b">(
            bind_function<Results<Named<"b", i32>, Named<"a", i32>>()>(callee).value()().value()) ==
        2);
    CHECK(get<1>(bind_function<Results<i32, i32>()>(callee).value()().value()) == 2);
  }

  // With one item the count does not tell which it is.
  const char* one = R"({"a":[],"r":[["stuple","i32"]]})";
  const auto read = [&](auto body) {
    return get<0>(bind_function<STuple<i32>()>(raw_callee(one, 1, body)).value()().value());
  };
  CHECK(read([](const TabiValue* /*args*/, TabiValue* results) { results[0] = integer(5); }) == 5);
  CHECK(read([](const TabiValue* /*args*/, TabiValue* results) {
          results[0].as.list->items[0] = integer(6);
        }) == 6);
}

TEST_CASE("a callee with flat names takes nested slots by path") {
  const char* flat =
      R"({"a":[["named","past.1.value","i32"],["named","past.0.key","i32"],["named","ids","i32"],
                              ["named","past.0.value","i32"],["named","past.1.key","i32"]],
                         "r":[["named","present.1.key","i32"],["named","present.0.key","i32"]]})";
  const Callee callee = raw_callee(flat, 2, [](const TabiValue* args, TabiValue* results) {
    i64 digits = 0;
    for (int i = 0; i < 5; ++i) digits = (10 * digits) + args[i].as.integer;
    results[0] = integer(digits);
    results[1] = integer(-1);
  });
  using Layer = SDict<Field<"key", i32>, Field<"value", i32>>;
  using Present = Named<"present", ListOf<SDict<Field<"key", i32>>>>;
  const auto f =
      bind_function<Present(Named<"ids", i32>, Named<"past", ListOf<Layer>>)>(callee).value();
  const auto present = f(9, std::vector<Layer>{{1, 2}, {3, 4}}).value();
  REQUIRE(present.size() == 2);
  CHECK(get<"key">(present[0]) == -1);
  CHECK(get<"key">(present[1]) == 41923);
  CHECK(cause(f(9, std::vector<Layer>(3))) ==
        "raw: args.past: must have 2 items to suit both signatures, found a list of 3 items");
  CHECK(refusal<Present(Named<"ids", i32>, Named<"past", ListOf<SDict<Field<"k", i32>>>>)>(flat) ==
        "raw: args.past[0].k: the callee has no \"past.0.k\"");
}

TEST_CASE("a callee that does not check is checked for, and its wrong results are released") {
  int deletions = 0;
  const Sample x({2});
  const Callee callee =
      raw_callee(R"({"a":[["ndarray","f32",1,"n"],"i32"],"r":[["ndarray","f32",1,"n"],"str"]})", 2,
                 [](const TabiValue* args, TabiValue* results) {
                   static TabiString borrowed{"text", 4};
                   results[0] = retained(args[0]);
                   if (args[1].as.integer == 1) {
                     results[1] = {TABI_STRING, 0, {.string = &borrowed}};
                   }
                   if (args[1].as.integer == 2) results[1] = {77, TABI_COUNTED, {.integer = 8}};
                 });
  const auto f = bind_function<Results<V<N>, Str>(V<N>, i32)>(callee).value();
  CHECK(f(Sample({2}, dtype_of<i32>).dl, 0).error().code() == ErrorCode::type);
  CHECK(cause(f(counted(x.dl, deletions), 0)) == "raw: results[1]: must be a string, found null");
  CHECK(cause(f(counted(x.dl, deletions), 1)) ==
        "raw: results[1]: must be counted, because it outlives the call, found a string that is "
        "borrowed");
  CHECK(cause(f(counted(x.dl, deletions), 2)) ==
        "raw: results[1]: must be a well-formed value, found a cell of kind 77 with flags 1");
  CHECK(deletions == 3);
}

TEST_CASE("bad reflection fails the bind") {
  CHECK(outcome(bind_function<void()>(
            raw_callee("{", 0, [](const TabiValue* /*args*/, TabiValue* /*results*/) {}))) ==
        "raw: reflection: line 1, column 2: expected a key in double quotes, found the end of the "
        "text");
}

TEST_CASE("a list from a ListOf or an Any leaks nothing, and cannot change under its caller") {
  List shared{1, 2};
  const auto open = make_function([] { return std::vector{1, 2}; });
  const auto any = make_function([&shared] { return Value(shared); });
  for (const Callee& callee : {open.callee(), any.callee()}) {
    const auto pair = bind_function<SList<i32, i32>()>(callee).value();
    const Allocations allocations;
    const i32 second = get<1>(pair().value());
    const std::ptrdiff_t leaked = allocations.live();
    CHECK(std::pair(second, leaked) == std::pair(2, std::ptrdiff_t{0}));
  }
  const auto list = bind_function<ListOf<i32>()>(any.callee()).value()().value();
  shared.set(0, 7);
  CHECK(list[0] == 1);
}

TEST_CASE("what only one side says is still enforced") {
  const Callee null = raw_callee(R"({"a":[],"r":["i32"]})", 1, [](const TabiValue*, TabiValue*) {});
  CHECK(cause(bind_function<Optional<i32>()>(null).value()()) ==
        "raw: results[0]: must be an integer, found null");

  const auto two_more = accepts<Ndarray<f32, N>, Ndarray<f32, N + 2>>();
  const auto one_more =
      bind_function<void(Ndarray<f32, N>, Ndarray<f32, N + 1>)>(two_more.callee());
  CHECK(cause(one_more.value()(Sample({2}).dl, Sample({4}).dl))
            .starts_with("args[1]: axis 0 (n+1) must be 3"));
}

TEST_CASE("names that the callee cannot confirm are refused, unless they are allowed") {
  static std::vector<std::string> warnings;
  const WarningHandler before =
      set_warning_handler([](std::string_view text) { warnings.emplace_back(text); });
  const Callee plain = make_function([](i32 a, i32 b) { return a - b; }, "plain").callee();
  using Named2 = i32(Named<"b", i32>, Named<"a", i32>);
  const std::string message =
      "plain: args (b: i32, a: i32): the callee has no names to check these against; check the "
      "order, then bind with UncheckedNames::allow";
  CHECK(outcome(bind_function<Named2>(plain)) == message);
  CHECK(outcome(bind_function(plain, signature_of<Named2>())) == message);
  CHECK(outcome(bind_function(plain)->as<Named2>()) == message);
  const Callee bare = raw_callee(nullptr, 2, [](const TabiValue*, TabiValue*) {});
  CHECK(bind_function<MinMax()>(bare).error().path() == "results");

  CHECK(bind_function<Named2>(plain, UncheckedNames::allow).value()(1, 2).value() == -1);
  CHECK(bind_function<i32(i32, i32)>(plain));
  CHECK(warnings.empty());
  CHECK(bind_function<Named2>(plain, UncheckedNames::warn));
  CHECK(warnings == std::vector{message});
  set_warning_handler(before);
}

TEST_CASE("one name of the callee's does not vouch for the others") {
  using Pair = SList<Named<"b", i32>, Named<"a", i32>>;
  const auto is_unchecked = [](const std::string& message) {
    return message.ends_with("UncheckedNames::allow");
  };
  const char* one_of_three = R"({"a":[["named","x","i32"],"i32",["optional","i32"]],"r":[]})";
  CHECK(
      is_unchecked(refusal<void(Named<"x", i32>, Named<"b", i32>, Named<"a", i32>)>(one_of_three)));
  CHECK(is_unchecked(refusal<void(Named<"x", i32>, Named<"b", i32>)>(one_of_three)));
  for (const std::string inner :
       {R"(["slist","i32","i32"])", R"(["py_homogeneous_list","i32"])", R"("unknown")"}) {
    const std::string json = R"({"a":[["named","x",)" + inner + R"(]],"r":[]})";
    CHECK(is_unchecked(refusal<void(Named<"x", Pair>)>(json.c_str())));
  }
  // The one slot that is left has no order.
  CHECK(refusal<void(Named<"y", i32>, Named<"x", i32>)>(
            R"({"a":[["named","x","i32"],"i32"],"r":[]})") == "ok");
}

TEST_CASE("unnamed results fill a struct in the order of its members") {
  const auto min_max = make_function([] { return Results<i32, i32>(1, 9); });
  const Callee bare = raw_callee(nullptr, 2, [](const TabiValue* /*args*/, TabiValue* results) {
    results[0] = integer(1);
    results[1] = integer(9);
  });
  for (const Callee& callee : {min_max.callee(), bare}) {
    CHECK(bind_function<MinMax()>(callee).error().code() == ErrorCode::signature);
    const MinMax found = bind_function<MinMax()>(callee, UncheckedNames::allow).value()().value();
    CHECK(std::pair(found.min, found.max) == std::pair(1, 9));
  }
}

TEST_CASE("a refusal folds what repeats, and is short whatever the signature") {
  const auto signature = [](const char* scalar, const auto& name_of) {
    std::string json = R"({"r":[],"a":[)";
    for (int i = 0; i < 120; ++i) {
      json += R"(["named",")" + name_of(i) + R"(",["ndarray","f16",4,"batch",3,"past",64]],)";
    }
    return json + R"(["named","step",")" + scalar + R"("]]})";
  };
  const auto refused = [&](const auto& name_of) {
    const Callee callee = raw_callee(signature("i32", name_of).c_str(), 0, [](auto...) {});
    CHECK(
        call_raw(
            bind_function(callee, parse_signature(signature("i32", name_of)).value())->callee(), {})
            .size() < 2000);
    return outcome(bind_function(callee, parse_signature(signature("f32", name_of)).value()));
  };
  const std::string folded = refused(
      [](int i) { return "past." + std::to_string(i / 2) + (i % 2 == 0 ? ".key" : ".value"); });
  CHECK(folded.starts_with("raw: args.step: the type is declared as f32, but the callee's is i32"));
  CHECK(folded.find(
            "past.1.value: f16[batch,3,past,64], ... 116 more like these, step: i32) -> ()") !=
        std::string::npos);
  CHECK(folded.size() < 1000);
  CHECK(refused([](int i) { return std::string(static_cast<std::size_t>(i + 1), 'x'); }).size() <
        2000);
}

}  // namespace test::bind_test
