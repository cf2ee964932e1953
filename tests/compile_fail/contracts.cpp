// Each #ifdef is a misuse, with the message that it must give. Its #else is the twin that builds.

#include "prelude.hpp"

constexpr auto N = Dim<"n">;
constexpr auto M = Dim<"m">;
using Vector = Ndarray<f32, N>;

template <class T>
void generic(Ndarray<T, N> /*x*/) {}

#ifdef EXPORTED_TEMPLATE  // tabi: a template or an overloaded function
TABI_EXPORT(generic);
#else
TABI_EXPORT_AS("generic", generic<f32>, "x"_a, Doc("Does nothing."));
#endif

int main() {
  const std::vector<f32> floats(2);

#ifdef MISSPELT_CONDITION  // tabi: a Where has a name that nothing binds
  signature_of<void(Vector, Where < M % 2 == 0 >)>();
#else
  signature_of<void(Vector, Where < N % 2 == 0 >)>();
#endif
#ifdef NAME_UNDER_FLOOR_DIV  // tabi: a Where has a name that nothing binds
  signature_of<void(Ndarray<f32, floor_div(N, 2)>, Where<N>)>();
#else
  signature_of<void(Ndarray<f32, N / 2>, Where<N>)>();
#endif
#ifdef MISSPELT_OUT  // tabi: an Out has a name that no argument binds
  signature_of<void(Vector, Out<Ndarray<f32, M>>)>();
#else
  signature_of<void(Extent<M>, Out<Ndarray<f32, M>>)>();
#endif
#ifdef OPEN_OUT  // tabi: the arguments must fix an Out
  signature_of<void(Vector, Out<Ndarray<f32, Dyn>>)>();
#endif
#ifdef UNTYPED_OUT  // tabi: an Out has a name that no argument binds
  signature_of<void(Vector, Out<Ndarray<TypeVar<"T">, N>>)>();
#else
  signature_of<void(Vector, DTypeOf<TypeVar<"T">>, Out<Ndarray<TypeVar<"T">, N>>)>();
#endif
#ifdef SCALAR_OUT  // tabi: Out takes an Ndarray
  signature_of<void(Out<f32>)>();
#endif
#ifdef NESTED_OUT  // tabi: Out and Where must be parameters
  signature_of<void(Vector, Optional<Out<Vector>>)>();
#else
  signature_of<void(Vector, Named<"y", Out<Vector>>)>();
#endif
#ifdef UNMENTIONED_NAME  // tabi: this Where does not mention that name
  make_function([](Ndarray<f32, N, M> /*x*/, Where<N> dims) { return dims[M]; });
#else
  make_function([](Ndarray<f32, N, M> /*x*/, Where<N, M> dims) { return dims[M]; });
#endif
#ifdef MEASURE_FROM_WHERE  // tabi: a Where gives only names of one axis
  make_function([](Ndarray<f32, Dims<"a">> /*x*/, Where<rank_of(Dims<"a">) == 1> dims) {
    return dims[size_of(Dims<"a">)];
  });
#endif
#ifdef CHAINED_COMPARISON  // tabi: comparisons do not chain
  signature_of<void(Vector, Where<(0 < N <= 4)>)>();
#endif
#ifdef BIT_OPERATOR  // tabi: dims have no bit operators
  signature_of<void(Vector, Where < (N & 7) == 0 >)>();
#endif
#ifdef HUGE_VALUE  // tabi: a OneOf's values must fit i64
  signature_of<void(OneOf<~u64{0}>)>();
#endif
#ifdef OUT_LIST_WITHOUT_LENGTH  // tabi: a ListOf in an Out is as long as
  signature_of<void(Vector, Out<ListOf<Vector>>)>();
#else
  signature_of<void(ListOf<Vector>, Out<ListOf<Vector>>)>();
#endif
#ifdef DIM_AS_CONDITION  // tabi: Where takes conditions
  signature_of<void(Vector, Where<N % 2>)>();
#endif
#ifdef CONDITION_AS_DIM  // tabi: a dim is an integer
  signature_of<void(Ndarray < f32, N == 2 >)>();
#endif
#ifdef TWO_DIMS  // tabi: an array has at most one Dims
  signature_of<void(Ndarray<f32, Dims<"a">, Dims<"b">>)>();
#endif
#ifdef ROWS_WITHOUT_DIMS  // tabi: rows.. folds the axes of a Dims
  Vector().rows();
#endif
#ifdef TOO_FEW_STRIDES  // tabi: Strides takes one for each dim
  signature_of<void(Ndarray<f32, N, M, Strides<1>>)>();
#else
  signature_of<void(Ndarray<f32, N, M, Strides<Dyn, 1>>)>();
#endif
#ifdef REPEATED_AXIS  // tabi: AxisOrder lists each axis once
  signature_of<void(Ndarray<f32, N, M, AxisOrder<1, 1>>)>();
#endif
#ifdef TWO_LAYOUTS  // tabi: repeated or conflicting options
  signature_of<void(Ndarray<f32, N, M, Strided, ColumnMajor>)>();
#endif
#ifdef UNCLEAR_EITHER  // tabi: only names tell the alternatives
  signature_of<void(ListOf<Either<Vector, Ndarray<f32, M>>>)>();
#else
  signature_of<void(ListOf<Either<Vector, Ndarray<f32, M, M>>>)>();
#endif
#ifdef NESTED_EITHER  // tabi: an Either cannot be inside another
  signature_of<void(Either<SList<Either<i32>>>)>();
#endif
#ifdef NO_ALTERNATIVE  // tabi: this slot is an Either
  ok(make_function([](Either<f32, Vector> /*x*/) {})("text"));
#else
  ok(make_function([](Either<f32, Vector> /*x*/) {})(floats));
#endif
#ifdef TOO_FEW_NAMES  // tabi: give one name for each parameter
  make_function([](i32 /*a*/, i32 /*b*/) {}, "f", "a"_a);
#else
  make_function([](i32 /*a*/, i32 /*b*/) {}, "f", "a"_a, "b"_a);
#endif
#ifdef BARE_DOC  // tabi: an annotation is
  make_function([] {}, "f", "Does nothing.");
#endif
#ifdef ARRAY_DEFAULT  // tabi: a default is null
  make_function([](Vector /*x*/) {}, "f", "x"_a = floats);
#else
  make_function([](Optional<Vector> /*x*/) {}, "f", "x"_a = nullptr);
#endif
#ifdef FLOAT_DEFAULT  // tabi: this slot is an integer
  make_function([](i32 /*x*/) {}, "f", "x"_a = 0.5);
#endif

#ifdef WRITE_TO_READ_ONLY  // tabi: this number is const
  make_function([](Ndarray<f16, N> x) { x(0) = 1; });
#else
  make_function([](Ndarray<f16, N, Writable> x) { x(0) = 1; });
#endif
#ifdef WRITE_TO_READ_ONLY_PACKED  // tabi: this number is const
  make_function([](Ndarray<i4, N> x) { x(0) = 1; });
#endif
#ifdef OPTIONAL_AS_NUMBER  // tabi: this is an Optional
  make_function([](Named<"s", Optional<f32>> s) { return 2 * *s; });
#else
  make_function([](Named<"s", Optional<f32>> s) { return s ? 2 * **s : s.value_or(1); });
#endif
#ifdef OPTIONAL_AS_ARRAY  // tabi: this is an Optional
  make_function([](Named<"bias", Optional<Vector>> bias) { return (*bias)(0); });
#endif

  // These need no *.
  ok(make_function([](Named<"x", Vector> x, Named<"n", Extent<N>> n, Named<"h", f16> h,
                      Named<"all", ListOf<i32>> all, Named<"mode", Str> mode,
                      Named<"pair", STuple<i32, i32>> pair) {
    const bool right = x.extent(0) == n && x.flat().size() == 2 && h * 2 == 3 &&
                       all[0] + *all.begin() == 8 && mode == "a" && get<1>(pair) == 6;
    return right ? Result<void>() : Error("wrong");
  })(floats, 2, 1.5, std::array{4}, "a", std::pair(5, 6)));
}
