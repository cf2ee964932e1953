// Each #ifdef is a misuse, with the message that it must give. Its #else is the twin that builds.

#include "prelude.hpp"

int main() {
  using Vector = Ndarray<f32, Dyn>;
  struct Views {
    Vector x;
  };
  const std::vector<f32> floats(2);

#ifdef VIEW_RESULT  // tabi: a view returned as a result
  ok(make_function([](Vector x) { return x; })(floats));
#else
  ok(make_function([](Vector x) { return empty<Vector>(x.size()); })(floats));
#endif
#ifdef NESTED_VIEW_RESULT  // tabi: a view returned as a result
  ok(make_function([] { return Results<i32, std::vector<Views>>(); })());
#else
  ok(make_function([] { return Results<i32, Owned<ListOf<Views>>>(); })());
#endif
#ifdef STRING_VIEW_RESULT  // tabi: a view returned as a result
  ok(make_function([] { return std::string_view("a"); })());
#else
  ok(make_function([] { return std::string("a"); })());
#endif
#ifdef REFERENCE_PARAMETER  // tabi: take parameters by value
  ok(make_function([](i32& /*x*/) {})(1));
#else
  ok(make_function([](const i32& /*x*/) {})(1));
#endif
#ifdef GENERIC_LAMBDA  // tabi: cannot deduce a signature
  make_function([](auto /*x*/) {});
#else
  make_function([](i32 /*x*/) {});
#endif
#ifdef REPEATED_FIELD  // tabi: repeated key in a signature
  signature_of<void(SDict<Field<"a", i32>, Field<"a", i32>>)>();
#else
  signature_of<void(SDict<Field<"a", i32>, Field<"b", i32>>)>();
#endif
#ifdef REPEATED_NAME  // tabi: repeated key in a signature
  signature_of<void(Named<"a", i32>, Named<"a", i32>)>();
#else
  signature_of<Named<"a", i32>(Named<"a", i32>)>();
#endif
  struct Derived : Views {
    i32 n;
  };
  struct WithArray {
    f32 pair[2];
  };
#ifdef BASE_CLASS  // tabi: this type has no descriptor
  signature_of<void(Derived)>();
#endif
#ifdef C_ARRAY_MEMBER  // tabi: this type has no descriptor
  signature_of<void(WithArray)>();
#else
  signature_of<void(Views)>();
#endif
#ifdef NEGATIVE_FACTOR  // tabi: a number in a dim cannot be negative
  signature_of<void(Ndarray<f32, Dim<"n"> * -2>)>();
#else
  signature_of<void(Ndarray<f32, Dim<"n"> * 2>)>();
#endif

  using Mixed = Ndarray<TypeVar<"T", f16, f32>, Dyn>;
#ifdef VISIT_OPTIONAL  // tabi: visit takes arrays
  make_function([](Mixed x, Optional<Mixed> y) { visit([](auto, auto) {}, x, y); });
#else
  make_function([](Named<"x", Mixed> x, Mixed y) { visit([](auto, auto) {}, x, y); });
#endif
#ifdef VISIT_FIRST_OPTIONAL  // tabi: visit takes arrays
  make_function([](Optional<Mixed> x) { visit([](auto) {}, x); });
#else
  make_function([](Optional<Mixed> x) { visit([](auto) {}, *x); });
#endif
#ifdef BODY_WITHOUT_PART  // tabi: the body of parallel_for takes
  Context().parallel_for(1, [](i64, i64) {});
#else
  Context().parallel_for(1, [](i64, i64, int) {});
#endif
#ifdef NO_DESCRIPTOR  // tabi: this type has no descriptor
  signature_of<void(SList<char*>)>();
#else
  signature_of<void(SList<Str>)>();
#endif
#ifdef NO_DESCRIPTOR_PARAMETER  // tabi: this type has no descriptor
  make_function([](f32* /*x*/) {});
#else
  make_function([](std::span<f32> /*x*/) {});
#endif
#ifdef NO_FIELD  // tabi: an SDict holds Fields
  signature_of<void(SDict<i32>)>();
#else
  signature_of<void(SList<i32>)>();
#endif
#ifdef NAME_INSIDE  // tabi: a name goes outermost
  signature_of<void(Optional<Named<"a", i32>>)>();
#else
  signature_of<void(Named<"a", Optional<i32>>)>();
#endif
#ifdef NEGATIVE_DIM  // tabi: a dim cannot be negative
  signature_of<void(Ndarray<f32, -1>)>();
#else
  signature_of<void(Ndarray<f32, 0>)>();
#endif
#ifdef ANY_RANK_WITH_DIMS  // tabi: AnyRank stands alone
  signature_of<void(Ndarray<f32, AnyRank, 4>)>();
#else
  signature_of<void(Ndarray<f32, AnyRank>)>();
#endif
#ifdef CONFLICTING_OPTIONS  // tabi: repeated or conflicting options
  signature_of<void(Ndarray<f32, Strided, InnerContiguous>)>();
#else
  signature_of<void(Ndarray<f32, Strided, Writable>)>();
#endif
#ifdef TYPE_VAR_DISAGREES  // tabi: a TypeVar needs a name, and the same
  signature_of<Ndarray<TypeVar<"T", f32>>(Ndarray<TypeVar<"T", f16>>)>();
#else
  signature_of<Ndarray<TypeVar<"U", f32>>(Ndarray<TypeVar<"T", f16>>)>();
#endif
#ifdef VIEW_AS_OWNED  // tabi: a view returned as a result
  make_function([](Vector x) -> Owned<Vector> { return x; });
#else
  make_function([](Owned<Vector> x) -> Owned<Vector> { return x; });
#endif
#ifdef TUPLE_OF_REFERENCES  // tabi: a tuple of references would dangle
  make_function([](std::pair<const std::string&, i32> /*x*/) {});
#else
  make_function([](const std::pair<std::string, i32>& /*x*/) {});
#endif
}
