// Calls that each differ by one thing from a plain one: two arrays, a number and an Out, through
// `into`. A seed chooses the sizes, and where the arrays lie.

#include <random>
#include <tabi/tabi.hpp>
#include <tabi/trace.hpp>
#include <tuple>

#include "harness.hpp"

namespace bench {
namespace {

constexpr auto B = Dim<"batch">;
using Target = Ndarray<f32, B, 4, Writable>;

u64 runs = 0;

struct Arrays {
  f32* a;
  f32* b;
  f32* y;
  i64 batch;
  i64 b_batch;  // the same, unless the call is to be refused

  Rows first() const { return Rows(a, batch); }
  Rows second() const { return Rows(b, b_batch); }
  Target target() const { return Target(y, batch); }
};

class Memory {
 public:
  explicit Memory(unsigned seed) : random_(seed), extra_(static_cast<i64>(random_() % 32)) {
    for (std::size_t i = 0; i < blocks_.size(); ++i) blocks_[i] = &floats_(i, 0);
    std::ranges::shuffle(blocks_, random_);
  }

  Arrays arrays(i64 n) const {
    const i64 batch = extra_ + (n < 0 ? 2 : n);
    return {blocks_[0], blocks_[1], blocks_[2], batch, n < 0 ? batch + 2 : batch};
  }

 private:
  std::mt19937 random_;
  i64 extra_;
  Owned<Ndarray<f32, 8, 512, Writable>> floats_ = empty<Ndarray<f32, 8, 512>>();
  std::array<f32*, 8> blocks_{};
};

template <class Call>
struct FromPointers {
  static i64 trip(const FromPointers& own, i64 n) {
    return own.call(own.memory->arrays(n)) ? n : -1;
  }

  std::shared_ptr<Memory> memory;
  Call call;
};

template <class Call>
struct FromValues {
  static i64 trip(const FromValues& own, i64 n) {
    const auto& [function, args] = own.sets[set_for(n)];
    return own.call(function, args) ? n : -1;
  }

  std::array<std::pair<DynFunction, std::vector<Value>>, 5> sets;
  Call call;
};

class Sweep {
 public:
  Sweep(Suite& suite, unsigned seed) : suite_(suite), memory_(std::make_shared<Memory>(seed)) {}

  // `call(arrays)` gives whether the call succeeded.
  template <class Call>
  void add(const char* workload, const char* name, Call call) {
    using State = FromPointers<Call>;
    suite_.add<State::trip>(workload, name,
                            std::make_shared<State>(State{memory_, std::move(call)}), &runs);
  }

  // On both paths. `pack(arrays)` gives a tuple of the output and the arguments.
  template <class Sig, class Pack>
  void vary(const char* name, const Function<Sig>& f, Pack pack) {
    add("varied, typed", name, [f, pack](const Arrays& in) {
      return std::apply([&f](const auto& y,
                             const auto&... args) { return static_cast<bool>(f.into(y)(args...)); },
                        pack(in));
    });
    vary_at_run_time(
        name, DynFunction(f), pack,
        [](const DynFunction& g, std::span<const Value> args) { return g.call(args); });
  }

  // The values are made beforehand.
  template <class Pack, class Call>
  void vary_at_run_time(const char* name, const DynFunction& f, Pack pack, Call call) {
    using State = FromValues<Call>;
    const auto state = std::make_shared<State>(State{{}, call});
    for (const i64 n : {2, 3, 4, 5, -2}) {
      state->sets[set_for(n)] = std::apply(
          [&f](const auto& y, const auto&... args) {
            return std::pair(f.into({to_value(y).value()}),
                             std::vector<Value>{to_value(args).value()...});
          },
          pack(memory_->arrays(n)));
    }
    suite_.add<State::trip>("varied, runtime", name, state, &runs);
  }

 private:
  Suite& suite_;
  std::shared_ptr<Memory> memory_;
};

template <class... Parameters>
auto kernel() {
  return make_function([](Parameters... /*parameters*/) { ++runs; });
}

const auto plain = [](const Arrays& in) {
  return std::tuple(in.target(), in.first(), in.second(), 2.0F);
};
const auto with = [](auto third) {
  return
      [third](const Arrays& in) { return std::tuple(in.target(), in.first(), in.second(), third); };
};

void vary_the_call(Sweep& sweep) {
  const auto f =
      make_function([](Rows, Rows, f32, Out<Rows>) { ++runs; }, "a"_a, "b"_a, "k"_a = 1.0F);
  const auto two = [](const Arrays& in) {
    return std::tuple(in.target(), in.first(), in.second());
  };
  sweep.vary("plain", f, plain);
  sweep.vary("a default left out", f, two);
  sweep.vary_at_run_time(
      "by keyword", DynFunction(f), two,
      [](const DynFunction& g, std::span<const Value> args) { return g.call(args, {{"k", 2.0}}); });
  sweep.vary_at_run_time("a new context", DynFunction(f), plain,
                         [](const DynFunction& g, std::span<const Value> args) {
                           return g.with({.stream = &runs}).call(args);
                         });
  sweep.vary("empty, with null data", f, [](const Arrays& in) {
    return std::tuple(Target(in.y, 0), Rows(static_cast<f32*>(nullptr), 0),
                      Rows(in.b, in.b_batch - in.batch), 2.0F);
  });
  sweep.vary("the output overlaps an input", f, [](const Arrays& in) {
    return std::tuple(Target(in.a, in.batch), in.first(), in.second(), 2.0F);
  });
  const auto timer = [](const ObservedCall& call) { runs += call.duration.count() < 0 ? 1 : 0; };
  sweep.vary("observed", observe(f, timer).value(), plain);
  sweep.add("inferring", "infer", [f](const Arrays& in) {
    return static_cast<bool>(f.infer(in.first(), in.second(), 2.0F));
  });
}

void vary_the_signature(Sweep& sweep) {
  using Y = Out<Rows>;
  using T = TypeVar<"T", f16, f32>;
  constexpr auto Leading = Dims<"leading">;
  sweep.vary("an Optional array", kernel<Rows, Optional<Rows>, f32, Y>(), plain);
  sweep.vary("a null", kernel<Rows, Rows, Optional<f32>, Y>(), with(Null{}));
  sweep.vary("an Either", kernel<Rows, Rows, Either<f32, Ndarray<f32, B>>, Y>(), plain);
  sweep.vary("an Any", kernel<Rows, Rows, Any, Y>(), plain);
  sweep.vary("a string", kernel<Rows, Rows, Choice<"sum", "mean">, Y>(),
             with(std::string_view("mean")));
  sweep.vary("a list", kernel<ListOf<Rows>, f32, Y>(), [](const Arrays& in) {
    return std::tuple(in.target(), std::array{in.first(), in.second()}, 2.0F);
  });
  using Pair = SDict<Field<"a", Rows>, Field<"b", Rows>>;
  sweep.vary("a record", kernel<Pair, f32, Y>(), [](const Arrays& in) {
    return std::tuple(in.target(), Pair(in.first(), in.second()), 2.0F);
  });
  const auto padded = [](const Arrays& in) {
    return std::tuple(in.target(), in.first(),
                      Ndarray<f32, B, 4, Strided>(in.b, {in.b_batch, 4}, {8, 1}), 2.0F);
  };
  sweep.vary("any strides", kernel<Rows, Ndarray<f32, B, 4, Strided>, f32, Y>(), padded);
  sweep.vary("named strides", kernel<Rows, Ndarray<f32, B, 4, Strides<Dim<"pitch">, 1>>, f32, Y>(),
             padded);
  sweep.vary("a type variable",
             kernel<Ndarray<T, B, 4>, Ndarray<T, B, 4>, f32, Out<Ndarray<T, B, 4>>>(), plain);
  sweep.vary("any element type", kernel<Rows, Ndarray<Any, B, 4>, f32, Y>(), plain);
  sweep.vary("any leading dims",
             kernel<Ndarray<f32, Leading, 4>, Ndarray<f32, Leading, 4>, f32,
                    Out<Ndarray<f32, Leading, 4>>>(),
             plain);
  sweep.vary("an expression", kernel<Rows, Ndarray<f32, B + 1, 4>, f32, Y>(), [](const Arrays& in) {
    return std::tuple(in.target(), in.first(), Rows(in.b, in.b_batch + 1), 2.0F);
  });
  sweep.vary("a condition", kernel<Rows, Rows, f32, Y, Where<(B > 1 && B % 64 != 0)>>(), plain);
  sweep.vary("Disjoint", kernel<Rows, Ndarray<f32, B, 4, Disjoint>, f32, Y>(), plain);
  // The kernel reads nothing, so no device is needed.
  using Remote = Ndarray<f32, B, 4, Cuda>;
  sweep.vary("a device", kernel<Remote, Remote, f32, Out<Remote>>(), [](const Arrays& in) {
    constexpr DLDevice gpu{kDLCUDA, 0};
    return std::tuple(Ndarray<f32, B, 4, Cuda, Writable>(gpu, in.y, in.batch),
                      Remote(gpu, in.a, in.batch), Remote(gpu, in.b, in.b_batch), 2.0F);
  });
}

template <class T, std::size_t>
using Each = T;

// With 63 arrays of type D, and then the second.
template <class D, class... Last, std::size_t... I>
void add_wide(Sweep& sweep, const char* name, auto make, std::index_sequence<I...> /*each*/) {
  sweep.add("64 arrays", name,
            [f = kernel<Each<D, I>..., Rows, Last...>(), make](const Arrays& in) {
              const auto x = make(in);
              return static_cast<bool>(f((static_cast<void>(I), x)..., in.second(), in.batch));
            });
}

void vary_the_width(Sweep& sweep) {
  constexpr std::make_index_sequence<63> each;
  const auto first = [](const Arrays& in) { return in.first(); };
  add_wide<Rows, i64>(sweep, "and an i64", first, each);
  add_wide<Rows, Extent<B>>(sweep, "and an Extent", first, each);
  add_wide<Ndarray<TypeVar<"T", f16, f32>, B, 4>, i64>(sweep, "a type variable", first, each);
  add_wide<Ndarray<f32, B + 1, 4>, i64>(
      sweep, "an expression", [](const Arrays& in) { return Rows(in.a, in.batch + 1); }, each);
  add_wide<Ndarray<f32, B, 4, Strided>, i64>(
      sweep, "any strides",
      [](const Arrays& in) { return Ndarray<f32, B, 4, Strided>(in.a, {in.batch, 4}, {8, 1}); },
      each);
  add_wide<Ndarray<f32, B, 4, Cuda>, i64>(
      sweep, "a device",
      [](const Arrays& in) { return Ndarray<f32, B, 4, Cuda>({kDLCUDA, 0}, in.a, in.batch); },
      each);
}

}  // namespace

void add_sweep(Suite& suite, unsigned seed) {
  Sweep sweep(suite, seed);
  vary_the_call(sweep);
  vary_the_signature(sweep);
  vary_the_width(sweep);
}

}  // namespace bench
